//! A worker's end of the conversation with its parent.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io::{self, Write};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};

use kfd_thunk::door::{Advice, Backing, Door, Files};
use kfd_thunk::sys::{Ioctl, Request, drm, kfd};
use kfd_thunk::{Errno, Error};
use serde::de::DeserializeOwned;

use super::protocol::{self, Command, Message};
use crate::model::Stage;
use crate::model::journal::Step;

/// The step that the parent recorded last.
static CURRENT: Mutex<Option<Step>> = Mutex::new(None);

/// Whether that step has the CPU touch the card between its calls.
static TOUCHES_CARD: AtomicBool = AtomicBool::new(false);
/// The first release that has failed since the last look. A destructor cannot return it.
static FAILED_RELEASE: Mutex<Option<Error>> = Mutex::new(None);

/// How often a long step tells the parent that it is still going on.
pub(super) const BEAT: Duration = Duration::from_secs(1);

const RELEASES: [&str; 5] = [
    kfd::UnmapMemoryFromGpu::NAME,
    kfd::FreeMemoryOfGpu::NAME,
    kfd::DestroyEvent::NAME,
    kfd::DestroyQueue::NAME,
    "munmap",
];

/// A panic on another thread leaves these values whole.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
    TOUCHES_CARD.store(false, Ordering::Relaxed);
    let step = Step {
        stage: stage.to_string(),
        action: action.into(),
        call: None,
    };
    journal(|_| Some(step));
}

/// A step in which the CPU touches the card. The journal also has the end of each of its calls,
/// so that no call is blamed for what follows it.
pub(super) fn card_step(stage: Stage, action: &str) {
    step(stage, action);
    TOUCHES_CARD.store(true, Ordering::Relaxed);
}

pub(super) fn take_failed_release() -> Option<Error> {
    lock(&FAILED_RELEASE).take()
}

/// Journals that the step has come to this call, or is past it.
pub(super) fn at_call(call: Option<&str>) {
    let call = call.map(str::to_owned);
    journal(|step| step.cloned().map(|step| Step { call, ..step }));
}

/// Keeps the parent waiting for work that touches no device, and takes as long as the disk does.
pub(super) fn patiently<T>(work: impl FnOnce() -> T) -> T {
    let (working, done) = mpsc::channel::<()>();
    _ = thread::Builder::new().spawn(move || {
        while done.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
            send(&Message::Alive);
        }
    });
    let result = work();
    drop(working);
    result
}

fn call(name: &'static str, make: impl FnOnce() -> Result<(), Errno>) -> Result<(), Errno> {
    at_call(Some(name));
    let result = make();
    if let Err(errno) = result
        && RELEASES.contains(&name)
        && !matches!(errno, Errno::EINTR | Errno::EAGAIN)
    {
        lock(&FAILED_RELEASE).get_or_insert(Error::Call { name, errno });
    }
    if TOUCHES_CARD.load(Ordering::Relaxed) {
        at_call(None);
    }
    result
}

/// A call that is repeated, as a poll is, counts as one step.
fn journal(next: impl FnOnce(Option<&Step>) -> Option<Step>) {
    let mut current = lock(&CURRENT);
    if let Some(next) = next(current.as_ref()).filter(|next| Some(next) != current.as_ref()) {
        send(&Message::Step(next.clone()));
        let Some(Command::Proceed) = receive() else {
            orphaned()
        };
        *current = Some(next);
    }
}

/// Passes trace lines to the parent, so that each is out before the next step is taken.
pub(crate) struct TraceWriter;

impl Write for TraceWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        send(&Message::Trace(String::from_utf8_lossy(line).into_owned()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A door that makes a step of each ioctl, mmap and munmap.
#[derive(Debug)]
pub(super) struct JournalledDoor(pub Arc<dyn Door>);

impl Files for JournalledDoor {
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
unsafe impl Door for JournalledDoor {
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
        let name = match request.kind() {
            kfd::IOCTL_KIND => kfd::name_of(request.number()),
            _ => drm::name_of(request.number()),
        };
        // SAFETY: the caller has the same duty.
        let make = || unsafe { self.0.ioctl(fd, request, args) };
        call(name.unwrap_or("ioctl"), make)
    }

    fn reserve(&self, hint: usize, bytes: usize) -> Result<usize, Errno> {
        self.0.reserve(hint, bytes)
    }

    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        call("mmap", || unsafe { self.0.map(address, bytes, backing) })
    }

    unsafe fn map_inaccessible(
        &self,
        address: usize,
        bytes: usize,
        backing: Backing,
    ) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        let make = || unsafe { self.0.map_inaccessible(address, bytes, backing) };
        call("mmap", make)
    }

    fn advise(&self, address: usize, bytes: usize, advice: Advice) -> Result<(), Errno> {
        self.0.advise(address, bytes, advice)
    }

    unsafe fn release(&self, address: usize, bytes: usize) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        call("munmap", || unsafe { self.0.release(address, bytes) })
    }
}

#[test]
fn a_failed_release_is_remembered_once_and_other_failures_are_not() {
    let fail = |name, errno| assert_eq!(call(name, || Err(errno)), Err(errno));
    fail(kfd::CreateQueue::NAME, Errno::EINVAL);
    fail(kfd::FreeMemoryOfGpu::NAME, Errno::EINTR);
    assert!(take_failed_release().is_none());
    fail(kfd::FreeMemoryOfGpu::NAME, Errno::EBUSY);
    assert_eq!(take_failed_release().unwrap().errno(), Some(Errno::EBUSY));
    assert!(take_failed_release().is_none());
}

#[test]
fn advice_reaches_the_kernel() {
    let (door, unaligned) = (JournalledDoor(Arc::new(kfd_thunk::door::Linux)), 1);
    let answer = door.advise(unaligned, 1, Advice::HugePages);
    assert_eq!(answer, Err(Errno::EINVAL));
}
