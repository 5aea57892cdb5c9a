//! A buffer that is written out in whole lines, so that they do not mix with the program's.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use serde::Serialize;

use crate::render::file::OutputFile;

const FULL: usize = 32 << 10;

pub(crate) struct Sink {
    /// `None` for standard error.
    file: Option<OutputFile>,
    durable: bool,
    buffer: Vec<u8>,
    /// A write has failed. The program is not made to suffer for that.
    broken: bool,
}

impl Sink {
    pub(crate) fn new(mut file: Option<OutputFile>, durable: bool) -> Self {
        file.iter_mut().for_each(OutputFile::watch);
        Self {
            file,
            durable,
            buffer: Vec::new(),
            broken: false,
        }
    }

    /// After a lock-up, a durable trace must be where its user looks for it.
    pub(crate) fn begin(&mut self) {
        let file = self.file.as_mut().filter(|_| self.durable);
        if let Some(Err(error)) = file.map(OutputFile::take_name) {
            self.give_up(&error);
        }
    }

    pub(crate) fn is_standard_error(&self) -> bool {
        self.file.is_none()
    }

    pub(crate) fn line(&mut self, text: impl Display) {
        _ = write!(self.buffer, "{text}");
        self.end_line();
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) {
        _ = serde_json::to_writer(&mut self.buffer, value);
        self.end_line();
    }

    fn end_line(&mut self) {
        self.buffer.push(b'\n');
        if self.buffer.len() >= FULL {
            self.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        if !self.broken
            && !self.buffer.is_empty()
            && let Err(error) = self.write()
        {
            self.give_up(&error);
        }
        self.buffer.clear();
    }

    /// A trace that could not be written whole does not replace an older one.
    pub(crate) fn finish(mut self) {
        self.flush();
        let file = self.file.take().filter(|_| !self.broken);
        if let Some(Err(error)) = file.map(OutputFile::finish) {
            _ = writeln!(io::stderr(), "kfdprobe: {error}");
        }
    }

    fn give_up(&mut self, error: &io::Error) {
        self.broken = true;
        if error.kind() != ErrorKind::BrokenPipe {
            _ = writeln!(io::stderr(), "kfdprobe: the trace stops here: {error}");
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else {
            return io::stderr().write_all(&self.buffer);
        };
        file.write(&self.buffer)?;
        if self.durable { file.sync() } else { Ok(()) }
    }
}
