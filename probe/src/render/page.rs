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
const MOST_COLUMNS: usize = 100;

/// Standard output, or the file that `-o` names.
pub(crate) struct Page {
    file: Option<OutputFile>,
    colour: bool,
    /// Lines are wrapped only for a person: a terminal, or wherever `COLUMNS` is exported.
    columns: Option<usize>,
    /// Whether the last thing written was a blank line, or nothing.
    spaced: bool,
    /// The first write that failed. The steps go on, since a queue must still be torn down.
    trouble: Option<io::Error>,
}

impl Page {
    pub(crate) fn open(output: Option<&Path>, protected: &Protected) -> Result<Self, Fatal> {
        let open = |path| OutputFile::open("-o", path, protected);
        Ok(Self::new(output.map(open).transpose()?))
    }

    pub(crate) fn standard_output() -> Self {
        Self::new(None)
    }

    fn new(file: Option<OutputFile>) -> Self {
        let terminal = file.is_none() && io::stdout().is_terminal();
        let columns = env::var("COLUMNS")
            .ok()
            .and_then(|columns| columns.parse().ok());
        Self {
            colour: terminal && AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            columns: (columns.or(terminal.then(textwrap::termwidth)))
                .map(|c| c.clamp(40, MOST_COLUMNS)),
            file,
            spaced: true,
            trouble: None,
        }
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.file.is_none() && io::stdout().is_terminal()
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
        let options = textwrap::Options::new(self.columns.unwrap_or(usize::MAX))
            .initial_indent(label)
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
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
        let written = match &mut self.file {
            Some(file) => file.write(text.as_bytes()).and_then(|()| file.sync()),
            None => (io::stdout().write_all(text.as_bytes())).and_then(|()| io::stdout().flush()),
        };
        self.trouble = written.err();
    }

    /// Only now is an older file replaced. A reader that has gone away is no error.
    pub(crate) fn close(self) -> Result<(), Fatal> {
        match self.trouble.or_else(|| self.file?.finish().err()) {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Fatal(format!("cannot write the output: {error}")))
            }
            _ => Ok(()),
        }
    }
}
