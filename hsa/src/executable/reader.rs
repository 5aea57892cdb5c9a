//! Where the bytes of a code object come from.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{io, process};

use super::Programs;
use crate::abi::Status;
use crate::boundary::{Outcome, Ptr, bytes_at, lock, refuse, require};
use crate::handle::Tag;
use crate::runtime::Runtime;

pub(super) struct Reader {
    pub address: u64,
    pub length: usize,
    /// How tools name a code object.
    pub uri: String,
    /// What is at `address`, if it came from a file.
    _contents: Vec<u8>,
}

impl Reader {
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: they are `_contents`, or the C caller keeps them while it can name the reader.
        unsafe { bytes_at(self.address, self.length) }
    }

    /// With no range, all of the file.
    fn of_file(fd: i32, range: Option<(usize, usize)>) -> io::Result<Self> {
        if fd < 0 {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        // SAFETY: the C caller keeps it open during the call, and it is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) });
        let whole = file.metadata()?.len() as usize;
        let (offset, length) = range.unwrap_or((0, whole));
        if length == 0 || offset.saturating_add(length) > whole {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut contents = Vec::new();
        contents.try_reserve_exact(length)?;
        contents.resize(length, 0);
        file.read_exact_at(&mut contents, offset as u64)?;

        let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        let path = fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
        let path = String::from_iter(path.as_os_str().as_bytes().iter().map(escape));
        Ok(Self {
            address: contents.as_ptr().expose_provenance() as u64,
            length,
            uri: format!("file://{path}#offset={offset}&size={length}"),
            _contents: contents,
        })
    }
}

impl Programs {
    pub(super) fn reader(&self, handle: u64) -> Outcome<&Arc<Reader>> {
        let Some(reader) = self.readers.live.get(&handle) else {
            refuse!(
                Status::INVALID_CODE_OBJECT_READER,
                "{handle:#x} is no reader"
            );
        };
        Ok(reader)
    }
}

impl Runtime {
    fn add_reader(&self, reader: Reader, result: Ptr<u64>) -> Outcome {
        result.write(
            lock(&self.programs)
                .readers
                .add(Tag::Reader, Arc::new(reader)),
        )
    }

    pub(crate) fn read_memory(&self, address: u64, length: usize, result: Ptr<u64>) -> Outcome {
        require!(
            address != 0 && (1..=isize::MAX as usize).contains(&length),
            "the address is null, or there are no such bytes"
        );
        let reader = Reader {
            address,
            length,
            uri: format!(
                "memory://{}#offset={address:#x}&size={length}",
                process::id()
            ),
            _contents: Vec::new(),
        };
        self.add_reader(reader, result.required()?)
    }

    pub(crate) fn read_file(
        &self,
        fd: i32,
        range: Option<(usize, usize)>,
        result: Ptr<u64>,
    ) -> Outcome {
        result.required()?;
        match Reader::of_file(fd, range) {
            Ok(reader) => self.add_reader(reader, result),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                refuse!(Status::INVALID_CODE_OBJECT, "the file has no such bytes")
            }
            Err(error) => refuse!(Status::INVALID_FILE, "cannot read the code: {error}"),
        }
    }

    pub(crate) fn destroy_reader(&self, handle: u64) -> Outcome {
        let mut programs = lock(&self.programs);
        programs.reader(handle)?;
        programs.readers.live.remove(&handle);
        Ok(())
    }
}
