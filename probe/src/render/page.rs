//! Where results are written, and how text is laid out there.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use serde_json::Value;

use super::file::OutputFile;
use crate::collect::paths::Protected;
use crate::model::{Fatal, printable};

/// Wider than this, prose is hard to read.
pub(super) const MOST_COLUMNS: usize = 100;

enum Destination {
    StandardOutput,
    /// The file that `-o` names.
    File(OutputFile),
    Memory(String),
}

pub(crate) struct Page {
    destination: Destination,
    pub is_terminal: bool,
    colour: bool,
    /// Lines are wrapped only for a person: a terminal, or wherever `COLUMNS` is exported.
    columns: Option<usize>,
    /// Whether the last thing written was a blank line, or nothing.
    spaced: bool,
    /// The first write that failed. The steps go on, since a queue must still be torn down.
    trouble: Option<io::Error>,
}

/// Lines break only between words, so that paths and options stay whole.
pub(super) fn wrapping<'a>(columns: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(columns)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false)
}

impl Default for Page {
    /// In memory, for text that is to be pasted whatever this terminal's width.
    fn default() -> Self {
        Self {
            columns: Some(MOST_COLUMNS),
            ..Self::new(Destination::Memory(String::new()))
        }
    }
}

impl Page {
    pub(crate) fn open(output: Option<&Path>, protected: &Protected) -> Result<Self, Fatal> {
        Ok(Self::new(match output {
            Some(path) => Destination::File(OutputFile::open("-o", path, protected)?),
            None => Destination::StandardOutput,
        }))
    }

    pub(crate) fn standard_output() -> Self {
        Self::new(Destination::StandardOutput)
    }

    fn new(destination: Destination) -> Self {
        let terminal =
            matches!(destination, Destination::StandardOutput) && io::stdout().is_terminal();
        let columns = env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
        Self {
            is_terminal: terminal,
            colour: terminal && AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            columns: (columns.or(terminal.then(textwrap::termwidth)))
                .map(|c| c.clamp(40, MOST_COLUMNS)),
            destination,
            spaced: true,
            trouble: None,
        }
    }

    pub(crate) fn blank(&mut self) {
        self.write("\n");
    }

    /// A blank line, unless there is one already.
    pub(crate) fn gap(&mut self) {
        if !self.spaced {
            self.blank();
        }
    }

    /// Writes one line as it is.
    pub(crate) fn line(&mut self, text: &str) {
        self.write(&format!("{}\n", printable(text).trim_end()));
    }

    /// Writes `label` in a style, and then `text`, which wraps under itself.
    pub(crate) fn item(&mut self, style: Style, label: &str, text: &str) {
        self.hanging(style, label, label.len(), text);
    }

    /// The same, with later lines indented by `indent`.
    pub(crate) fn hanging(&mut self, style: Style, label: &str, indent: usize, text: &str) {
        let (text, indent) = (printable(text), " ".repeat(indent));
        let options = wrapping(self.columns.unwrap_or(usize::MAX))
            .initial_indent(label)
            .subsequent_indent(&indent);
        let filled = textwrap::fill(&text, options);
        let rest = filled.strip_prefix(label).unwrap_or_default();
        let style = if self.colour { style } else { Style::new() };
        self.write(&format!("{style}{label}{style:#}{rest}\n"));
    }

    pub(crate) fn json(&mut self, value: &Value) {
        self.write(&format!("{value:#}\n"));
    }

    /// Each piece is out before the next step is taken, in case the machine does not survive it.
    fn write(&mut self, text: &str) {
        self.spaced = text == "\n";
        if self.trouble.is_some() {
            return;
        }
        let written = match &mut self.destination {
            Destination::Memory(kept) => return kept.push_str(text),
            Destination::File(file) => file.write(text.as_bytes()).and_then(|()| file.sync()),
            Destination::StandardOutput => {
                (io::stdout().write_all(text.as_bytes())).and_then(|()| io::stdout().flush())
            }
        };
        self.trouble = written.err();
    }

    /// Only now is an older file replaced. A reader that has gone away is no error.
    pub(crate) fn close(self) -> Result<(), Fatal> {
        self.finish().map(drop)
    }

    /// The same, and returns the text of a page in memory.
    pub(super) fn finish(self) -> Result<String, Fatal> {
        let trouble = match self.destination {
            Destination::Memory(text) => return Ok(text),
            Destination::File(file) if self.trouble.is_none() => file.finish().err(),
            _ => self.trouble,
        };
        match trouble.filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            Some(error) => Err(Fatal(format!("cannot write the output: {error}"))),
            None => Ok(String::new()),
        }
    }
}
