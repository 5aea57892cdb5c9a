//! Telling a file that a machine lacks from one that this process was in no state to read.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use kfd_sys::Errno;

use super::Files;
use crate::{Error, Result};

/// They say nothing about the file, and the next try may succeed.
const SHORTAGES: [Errno; 3] = [Errno::EMFILE, Errno::ENFILE, Errno::ENOMEM];

/// Runs a reader that passes over what it cannot read, and fails if that was for lack of
/// descriptors or memory.
pub(crate) fn unless_short<T>(files: &dyn Files, read: impl FnOnce(&dyn Files) -> T) -> Result<T> {
    let first = OnceLock::new();
    let watched = Watched { files, first };
    let value = read(&watched);
    watched.first.into_inner().map_or(Ok(value), Err)
}

#[derive(Debug)]
struct Watched<'a> {
    files: &'a dyn Files,
    first: OnceLock<Error>,
}

impl Watched<'_> {
    fn note<T>(&self, path: &Path, result: Result<T, Errno>) -> Result<T, Errno> {
        if let Err(errno) = result
            && SHORTAGES.contains(&errno)
        {
            let path = path.to_owned();
            _ = self.first.set(Error::Read { path, errno });
        }
        result
    }
}

impl Files for Watched<'_> {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        self.note(path, self.files.read(path))
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        self.note(path, self.files.list(path))
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        self.note(path, self.files.resolve(path))
    }
}
