//! Logs: reading them, and making sense of their lines. What they mean is `diagnosis::log`'s.
//!
//! ```text
//! file ─► input ─► sieve ─► tidy ─► scan ──────────────► digest
//!         gzip,    skips    mail,   messages, by their   repeats folded,
//!         UTF-16   quiet    colour  patterns; no prose   in bounded memory
//!                                     └─► health: what works, and what looks wrong
//! ```

pub(crate) mod input;
pub(crate) mod kmsg;
mod messages;
pub(crate) mod pattern;
pub(crate) mod prefilter;
mod prose;
pub(crate) mod scan;
pub(crate) mod selection;
pub(crate) mod subject;
pub(crate) mod suspect;
mod tidy;

use crate::model::log::Digest;

/// What is kept of lines that are in memory already.
pub(crate) fn digest(lines: &[String]) -> Digest {
    let mut digest = Digest::default();
    // Reading from memory cannot fail.
    _ = digest.read(&mut lines.join("\n").as_bytes());
    digest
}
