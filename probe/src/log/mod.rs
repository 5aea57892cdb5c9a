//! The kernel log: reading it, and making sense of its lines.

mod iommu;
mod kmsg;

pub(crate) use iommu::{Event, Events, Unit};
pub(crate) use kmsg::{Follower, read};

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
