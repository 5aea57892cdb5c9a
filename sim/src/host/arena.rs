//! Where buffers come from: pieces of one sparse memfd.
//!
//! The driver and the GPU map each piece for themselves, so nothing that the client unmaps can
//! take it from them. One file serves all, so that buffers do not count against the limit on
//! descriptors.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;

use kfd_sys::Errno;
use kfd_thunk::door::{Backing, Door, Linux};

use super::Memory;
use crate::{Outcome, ensure};

#[derive(Debug)]
pub(crate) struct Arena {
    file: Arc<File>,
    /// Offsets are never used again, so a stale mapping cannot reach a later buffer.
    end: u64,
}

impl Arena {
    pub(crate) fn new() -> Outcome<Self> {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"kfd-sim".as_ptr(), libc::MFD_CLOEXEC) };
        ensure(fd >= 0, Errno::last())?;
        // SAFETY: the descriptor is new, and nothing else knows of it.
        let file = Arc::new(unsafe { File::from_raw_fd(fd) });
        Ok(Self { file, end: 0 })
    }

    /// Zeroed memory, which costs the host nothing until it is touched.
    pub(crate) fn allocate(&mut self, bytes: u64) -> Outcome<Memory> {
        let mut allocate = || {
            let length = bytes.checked_next_multiple_of(super::page_size() as u64)?;
            let (offset, end) = (self.end, self.end.checked_add(length)?);
            self.file.set_len(end).ok()?;
            self.end = end;
            let length = usize::try_from(length).ok()?;
            let start = Linux.reserve(0, length).ok()?;
            let pages = Pages {
                file: Arc::clone(&self.file),
                offset,
                start,
                length,
            };
            // SAFETY: the reservation is new, and `pages` owns it.
            unsafe { Linux.map(start, length, pages.backing()) }.ok()?;
            Some(Memory::of_pages(pages, bytes))
        };
        allocate().ok_or(Errno::ENOMEM)
    }
}

/// A piece of an arena, which is mapped at `start` for as long as this lives.
#[derive(Debug)]
pub(super) struct Pages {
    file: Arc<File>,
    offset: u64,
    start: usize,
    length: usize,
}

impl Pages {
    pub(super) fn start(&self) -> usize {
        self.start
    }

    pub(super) fn length(&self) -> usize {
        self.length
    }

    pub(super) fn backing(&self) -> Backing {
        Backing::Device {
            fd: self.file.as_raw_fd(),
            offset: self.offset,
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // The file keeps its size, so a mapping that the client still has reads zeros.
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        let (offset, length) = (self.offset as libc::off_t, self.length as libc::off_t);
        // SAFETY: the call takes no pointer, and the range belongs to this piece alone.
        unsafe { libc::fallocate(self.file.as_raw_fd(), mode, offset, length) };
        // SAFETY: every `Memory` that points into the reservation holds on to `self`.
        _ = unsafe { Linux.release(self.start, self.length) };
    }
}
