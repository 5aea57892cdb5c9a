//! A buffer that is written out in whole lines, so that they do not mix with the program's.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use crate::Fatal;

const FULL: usize = 32 << 10;

pub(super) struct Sink {
    /// `None` for standard error.
    file: Option<File>,
    durable: bool,
    buffer: Vec<u8>,
    /// A write has failed. The program is not made to suffer for that.
    broken: bool,
}

impl Sink {
    /// The file keeps what it has until `empty`.
    pub(super) fn open(path: Option<&Path>, durable: bool) -> Result<Self, Fatal> {
        let create = |path: &Path| {
            let file = (File::options().append(true).create(true).open(path))
                .map_err(|error| Fatal(format!("cannot write {}: {error}", path.display())))?;
            // A new file outlives a crash only if its name does.
            if durable && let Ok(whole) = path.canonicalize() {
                _ = File::open(whole.parent().unwrap_or(&whole))
                    .and_then(|folder| folder.sync_all());
            }
            Ok(file)
        };
        let file = path.map(create).transpose()?;
        Ok(Self {
            file,
            durable,
            buffer: Vec::new(),
            broken: false,
        })
    }

    pub(super) fn empty(&self) {
        // A pipe or a device cannot be, and need not be.
        _ = self.file.as_ref().map(|file| file.set_len(0));
    }

    /// What tells one ordinary file from another.
    pub(super) fn identity(&self) -> Option<(u64, u64)> {
        let file = self.file.as_ref()?.metadata().ok()?;
        file.is_file().then(|| (file.dev(), file.ino()))
    }

    pub(super) fn is_standard_error(&self) -> bool {
        self.file.is_none()
    }

    pub(super) fn line(&mut self, text: impl Display) {
        _ = write!(self.buffer, "{text}");
        self.end_line();
    }

    pub(super) fn json(&mut self, value: &impl Serialize) {
        _ = serde_json::to_writer(&mut self.buffer, value);
        self.end_line();
    }

    fn end_line(&mut self) {
        self.buffer.push(b'\n');
        if self.buffer.len() >= FULL {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        if !self.broken
            && !self.buffer.is_empty()
            && let Err(error) = self.write()
        {
            self.broken = true;
            if error.kind() != ErrorKind::BrokenPipe {
                _ = writeln!(io::stderr(), "kfdprobe: the trace stops here: {error}");
            }
        }
        self.buffer.clear();
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else {
            return io::stderr().write_all(&self.buffer);
        };
        file.write_all(&self.buffer)?;
        match self.durable.then(|| file.sync_data()) {
            // A pipe or a serial line cannot be synced, and need not be.
            Some(Err(error)) if error.kind() != ErrorKind::InvalidInput => Err(error),
            _ => Ok(()),
        }
    }
}
