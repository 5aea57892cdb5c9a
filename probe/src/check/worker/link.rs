//! A worker's end of the conversation with its parent.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io::{self, Write};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Arc, Mutex, PoisonError};

use kfd_thunk::Errno;
use kfd_thunk::door::{Backing, Door, Files};
use kfd_thunk::sys::{Request, drm, kfd};
use serde::de::DeserializeOwned;

use crate::check::Stage;
use crate::check::protocol::{self, Command, Message};
use crate::journal::Step;

/// The step that the parent last let us take.
static CURRENT: Mutex<Option<Step>> = Mutex::new(None);

pub(super) fn send(message: &Message) {
    if protocol::send(&mut io::stdout().lock(), message).is_err() {
        orphaned();
    }
}

pub(super) fn receive<T: DeserializeOwned>() -> Option<T> {
    protocol::receive(&mut io::stdin().lock())
}

/// With nobody to journal a step, none may be taken: not even a destructor's.
pub(super) fn orphaned() -> ! {
    process::exit(1)
}

/// Says what is about to be done, and returns once that is on the disk.
pub(super) fn step(stage: Stage, action: impl Into<String>) {
    announce(|_| {
        Some(Step {
            stage: stage.to_string(),
            action: action.into(),
            call: None,
        })
    });
}

/// A call that is repeated, as a poll is, counts as one step.
fn announce(next: impl FnOnce(Option<&Step>) -> Option<Step>) {
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(next) = next(current.as_ref()).filter(|next| Some(next) != current.as_ref()) {
        send(&Message::Step(next.clone()));
        let Some(Command::Proceed) = receive() else {
            orphaned()
        };
        *current = Some(next);
    }
}

/// Passes trace lines to the parent, so that each is out before the next step is taken.
pub(super) struct TraceWriter;

impl Write for TraceWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        send(&Message::Trace(String::from_utf8_lossy(line).into_owned()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A door that makes a step of each ioctl.
#[derive(Debug)]
pub(super) struct Announcing(pub Arc<dyn Door>);

impl Files for Announcing {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        self.0.read(path)
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        self.0.list(path)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        self.0.resolve(path)
    }
}

// SAFETY: every call goes to another door unchanged.
unsafe impl Door for Announcing {
    fn page_size(&self) -> usize {
        self.0.page_size()
    }

    fn open(&self, path: &Path) -> Result<RawFd, Errno> {
        self.0.open(path)
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller has the same duty.
        unsafe { self.0.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: Request, args: *mut c_void) -> Result<(), Errno> {
        let name_of = if request.kind() == b'K' {
            kfd::name_of
        } else {
            drm::name_of
        };
        let call = name_of(request.number()).map(str::to_owned);
        announce(|step| {
            Some(Step {
                call,
                ..step?.clone()
            })
        });
        // SAFETY: the caller has the same duty.
        unsafe { self.0.ioctl(fd, request, args) }
    }

    fn reserve(&self, hint: usize, bytes: usize) -> Result<usize, Errno> {
        self.0.reserve(hint, bytes)
    }

    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Result<(), Errno> {
        announce(|step| {
            Some(Step {
                call: Some("mmap".into()),
                ..step?.clone()
            })
        });
        // SAFETY: the caller has the same duty.
        unsafe { self.0.map(address, bytes, backing) }
    }

    unsafe fn release(&self, address: usize, bytes: usize) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { self.0.release(address, bytes) }
    }
}
