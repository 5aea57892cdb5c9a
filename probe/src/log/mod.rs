//! Logs: reading them, and making sense of their lines. What they mean is `diagnosis::log`'s.
//!
//! ```text
//! file ─► input ─► sieve ─► tidy ─► scan ──────────────► digest
//!         gzip,    skips    mail,   messages, by their   repeats folded,
//!         UTF-16   quiet    colour  patterns; no prose   in bounded memory
//! ```

mod cards;
mod digest;
pub(crate) mod input;
mod iommu;
mod kmsg;
mod messages;
mod pattern;
mod prose;
mod record;
pub(crate) mod registers;
mod scan;
mod sieve;
mod tidy;

pub(crate) use digest::Digest;
pub(crate) use iommu::{Event, Events, Unit};
pub(crate) use kmsg::{Follower, read};
pub(crate) use messages::Topic;
pub(crate) use pattern::{Field, Fields};
pub(crate) use record::{Place, Quote, Record};

/// Why KFD gave a card no node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rejection {
    NoAtomics,
    UnsupportedChip,
}

pub(crate) fn rejection(line: &str) -> Option<Rejection> {
    if line.contains("PCI rejects atomics") {
        return Some(Rejection::NoAtomics);
    }
    (line.contains("not supported in kfd")).then_some(Rejection::UnsupportedChip)
}

/// The request that MES left unanswered, such as `ADD_QUEUE`.
pub(crate) fn mes_timeout(line: &str) -> Option<&str> {
    line.contains("MES").then_some(())?;
    word_after(line, "failed to respond to msg=")
        .or_else(|| word_after(line, "failed to response msg="))
}

pub(crate) fn is_oops(line: &str) -> bool {
    [
        "Internal error: ",
        "Oops: ",
        "BUG: kernel NULL",
        "Unable to handle kernel ",
    ]
    .iter()
    .any(|sign| line.contains(sign))
}

/// What follows `key`, up to the next space, comma or bracket.
fn word_after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = line.split_once(key)?;
    rest.split([' ', ',', ']', ';'])
        .next()
        .filter(|word| !word.is_empty())
}

fn hex_after(line: &str, key: &str) -> Option<u64> {
    u64::from_str_radix(word_after(line, key)?.trim_start_matches("0x"), 16).ok()
}
