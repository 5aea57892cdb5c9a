//! Reading logs into a [`Digest`].
//!
//! ```text
//! file ─► input ─► prefilter ─► tidy ─► scan ───────────────► aggregate
//!         gzip,    skips quiet  mail,   messages, by their    repeats folded,
//!         UTF-16   stretches    colour  patterns; no prose    in bounded memory
//!                                         └─► signs: what looks wrong, though no rule has it
//! ```

mod aggregate;
pub(crate) mod input;
pub(crate) mod kmsg;
mod messages;
mod pattern;
mod prefilter;
mod prose;
mod scan;
pub(crate) mod selection;
mod signs;
mod starts;
pub(crate) mod subject;
mod suspect;
mod tidy;
mod timestamp;

use std::io::{self, Read};

use crate::model::log::Digest;
use aggregate::Aggregator;
use scan::Scanner;

/// Reads any number of inputs into one digest.
#[derive(Default)]
pub(crate) struct Reader {
    aggregator: Aggregator,
    inputs: usize,
}

impl Reader {
    /// Adds one more input. What comes before an error is kept.
    pub(crate) fn read(&mut self, text: &mut dyn Read) -> io::Result<()> {
        let mut scanner = Scanner::new(&mut self.aggregator, self.inputs);
        self.inputs += 1;
        let end = prefilter::scan_all(text, &mut scanner);
        scanner.flush();
        self.aggregator.end_input();
        end
    }

    pub(crate) fn digest(&self) -> &Digest {
        &self.aggregator.digest
    }
}

/// The digest of lines that are in memory already.
pub(crate) fn digest(lines: &[String]) -> Digest {
    let mut reader = Reader::default();
    // Reading from memory cannot fail.
    _ = reader.read(&mut lines.join("\n").as_bytes());
    reader.aggregator.digest
}
