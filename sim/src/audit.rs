//! A door that keeps books on another, and can make its calls fail.
#![allow(unsafe_code)]

mod ledger;

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{ptr, slice};

use kfd_sys::kfd::{
    self, AllocMemoryOfGpu, CreateEvent, CreateQueue, DestroyEvent, DestroyQueue, FreeMemoryOfGpu,
    ImportDmabuf, MapMemoryToGpu, SetTrapHandler, UnmapMemoryFromGpu,
};
use kfd_sys::{Errno, Ioctl, Plain, Request};
use kfd_thunk::door::{Advice, Backing, Door, Files};

use crate::{Outcome, lock};
pub use ledger::Ledger;

/// The calls that give something back.
const RELEASES: [&str; 5] = [
    "munmap",
    UnmapMemoryFromGpu::NAME,
    FreeMemoryOfGpu::NAME,
    DestroyEvent::NAME,
    DestroyQueue::NAME,
];

/// A wrapper around any [`Door`], the real one included, for finding leaks on error paths.
///
/// It keeps a [`Ledger`] from the calls that it sees. A call that it fails never reaches the door
/// behind it. Calls are named as in the thunk's tracing: `open`, `reserve`, `mmap`, `munmap`, and
/// each ioctl. Reading a file, closing a descriptor and advice are neither counted nor failed.
///
/// An ioctl that sleeps or never returns, as under [`Fault::Lockup`](crate::Fault::Lockup), holds
/// up no other thread. The exceptions are those that map, unmap, free or destroy: like `open`,
/// `reserve`, `mmap` and `munmap` they run one at a time, so that the ledger has them in order.
///
/// ```
/// use std::sync::Arc;
///
/// use kfd_sim::{Audit, Board, Outage, Sim};
/// use kfd_thunk::{Errno, Kfd};
///
/// let sim = Sim::new(&Board::named("x86-desktop").unwrap(), &[])?;
/// let audit = Arc::new(Audit::new(Arc::new(sim)));
/// let kfd = Kfd::with_door(audit.clone())?;
///
/// audit.fail_nth(12, Errno::ENOMEM, Outage::Once);
/// let error = kfd.acquire(0)?.queue().unwrap_err();
/// assert_eq!(error.errno(), Some(Errno::ENOMEM));
/// assert_eq!(audit.ledger().leaks(), Default::default());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Audit {
    door: Arc<dyn Door>,
    state: Mutex<State>,
}

/// What becomes of the calls after one that an [`Audit`] has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outage {
    /// They work.
    Once,
    /// They fail too, unless they give something back: the machine has run out.
    Exhausted,
    /// They all fail: the driver has died.
    Total,
}

#[derive(Debug, Default)]
struct State {
    ledger: Ledger,
    calls: Vec<&'static str>,
    failed: Vec<&'static str>,
    plan: Option<(Trigger, Errno, Outage)>,
}

#[derive(Clone, Copy, Debug)]
enum Trigger {
    /// The call that makes [`State::calls`] this long.
    Count(usize),
    Name(&'static str),
    /// It has gone off, and the outage lasts.
    Past,
}

impl Audit {
    /// Wraps a door through which nothing has been opened yet.
    pub fn new(door: Arc<dyn Door>) -> Self {
        let state = Mutex::default();
        Self { door, state }
    }

    /// Fails the `n`th call from now. The next is the first. This replaces any earlier plan.
    pub fn fail_nth(&self, n: usize, errno: Errno, outage: Outage) {
        let mut state = lock(&self.state);
        let trigger = Trigger::Count(state.calls.len().saturating_add(n));
        state.plan = Some((trigger, errno, outage));
    }

    /// Fails the next call of this name, once. This replaces any earlier plan.
    pub fn fail_next(&self, name: &'static str, errno: Errno) {
        lock(&self.state).plan = Some((Trigger::Name(name), errno, Outage::Once));
    }

    /// Fails nothing more.
    pub fn recover(&self) {
        lock(&self.state).plan = None;
    }

    /// The name of every call so far.
    pub fn calls(&self) -> Vec<&'static str> {
        lock(&self.state).calls.clone()
    }

    /// The names of those that were failed on purpose.
    pub fn failed_calls(&self) -> Vec<&'static str> {
        lock(&self.state).failed.clone()
    }

    /// What is live now.
    pub fn ledger(&self) -> Ledger {
        lock(&self.state).ledger.clone()
    }

    /// Makes a call under the lock, so that an id is struck off before another thread can get it.
    fn book<T>(
        &self,
        name: &'static str,
        call: impl FnOnce(&mut Ledger) -> Outcome<T>,
    ) -> Outcome<T> {
        let mut state = lock(&self.state);
        state.admit(name, RELEASES.contains(&name))?;
        call(&mut state.ledger)
    }
}

impl State {
    fn admit(&mut self, name: &'static str, is_release: bool) -> Outcome {
        self.calls.push(name);
        let Some((trigger, errno, outage)) = self.plan else {
            return Ok(());
        };
        let fails = match trigger {
            Trigger::Count(count) => self.calls.len() == count,
            Trigger::Name(wanted) => name == wanted,
            Trigger::Past => outage == Outage::Total || !is_release,
        };
        if !fails {
            return Ok(());
        }
        self.plan = (outage != Outage::Once).then_some((Trigger::Past, errno, outage));
        self.failed.push(name);
        Err(errno)
    }
}

impl Files for Audit {
    fn read(&self, path: &Path) -> Outcome<Vec<u8>> {
        self.door.read(path)
    }

    fn list(&self, path: &Path) -> Outcome<Vec<String>> {
        self.door.list(path)
    }

    fn resolve(&self, path: &Path) -> Outcome<PathBuf> {
        self.door.resolve(path)
    }
}

// SAFETY: a call either fails with no effect, or goes unchanged to a door that keeps the promises.
unsafe impl Door for Audit {
    fn page_size(&self) -> usize {
        self.door.page_size()
    }

    fn open(&self, path: &Path) -> Outcome<RawFd> {
        self.book("open", |ledger| {
            let fd = self.door.open(path)?;
            ledger.descriptors.insert(fd, path.to_owned());
            Ok(fd)
        })
    }

    unsafe fn close(&self, fd: RawFd) {
        lock(&self.state).ledger.close(fd);
        // SAFETY: the caller has the same duty.
        unsafe { self.door.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: Request, argument: *mut c_void) -> Outcome {
        let known = kfd::call(request.number()).filter(|_| request.kind() == kfd::IOCTL_KIND);
        let name = known.map_or("ioctl", |call| call.name);
        let bytes = || match request.size() {
            0 => Vec::new(),
            // SAFETY: the caller vouches for that many bytes, and no call is running on them.
            size => unsafe { slice::from_raw_parts(argument.cast::<u8>(), size) }.to_vec(),
        };
        // SAFETY: the caller has the same duty.
        let call = || unsafe { self.door.ioctl(fd, request, argument) };

        if name == CreateEvent::NAME {
            // Even a failed call may have taken the page, so offering it gives it up.
            let page = CreateEvent::from_bytes(&bytes()).event_page_offset;
            let ledger = &mut lock(&self.state).ledger;
            ledger.event_page = ledger.event_page.or((page != 0).then_some(page));
        }
        if matches!(name, MapMemoryToGpu::NAME | UnmapMemoryFromGpu::NAME) {
            // The two have one layout, and either may fail after it has done some of its GPUs.
            let args = || MapMemoryToGpu::from_bytes(&bytes());
            return self.book(name, |ledger| {
                let (before, outcome) = (args(), call());
                let array = before.device_ids_array_ptr as usize;
                let array = ptr::with_exposed_provenance::<u32>(array);
                for index in before.n_success..args().n_success {
                    // SAFETY: the caller vouches for the array, and the call has read this entry.
                    let gpu = unsafe { array.add(index as usize).read_unaligned() };
                    match name {
                        MapMemoryToGpu::NAME => _ = ledger.mappings.insert((before.handle, gpu)),
                        _ => ledger.unmap(before.handle, gpu),
                    }
                }
                outcome
            });
        }
        if RELEASES.contains(&name) {
            return self.book(name, |ledger| {
                call().map(|()| enter(ledger, name, &bytes()))
            });
        }
        // It may never return. No other thread learns of what it makes until that is entered.
        let removes_handler =
            name == SetTrapHandler::NAME && SetTrapHandler::from_bytes(&bytes()).tba_addr == 0;
        lock(&self.state).admit(name, removes_handler)?;
        call()?;
        enter(&mut lock(&self.state).ledger, name, &bytes());
        Ok(())
    }

    fn reserve(&self, hint: usize, bytes: usize) -> Outcome<usize> {
        self.book("reserve", |ledger| {
            let address = self.door.reserve(hint, bytes)?;
            ledger.reservations.insert(address as u64, bytes as u64);
            Ok(address)
        })
    }

    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Outcome {
        // SAFETY: the caller has the same duty.
        let map = || unsafe { self.door.map(address, bytes, backing) };
        self.book("mmap", |_| map())
    }

    unsafe fn map_inaccessible(&self, address: usize, bytes: usize, backing: Backing) -> Outcome {
        // SAFETY: the caller has the same duty.
        let map = || unsafe { self.door.map_inaccessible(address, bytes, backing) };
        self.book("mmap", |_| map())
    }

    fn advise(&self, address: usize, bytes: usize, advice: Advice) -> Outcome {
        self.door.advise(address, bytes, advice)
    }

    unsafe fn release(&self, address: usize, bytes: usize) -> Outcome {
        self.book("munmap", |ledger| {
            // SAFETY: the caller has the same duty.
            unsafe { self.door.release(address, bytes) }?;
            ledger.release(address as u64, bytes as u64);
            Ok(())
        })
    }
}

/// Enters an ioctl that succeeded.
fn enter(ledger: &mut Ledger, name: &str, args: &[u8]) {
    // The driver does not look at a buffer's address until it is mapped.
    let span = |start: u64, bytes| start..start.saturating_add(bytes);
    match name {
        AllocMemoryOfGpu::NAME => {
            let args = AllocMemoryOfGpu::from_bytes(args);
            (ledger.handles).insert(args.handle, span(args.va_addr, args.size));
        }
        ImportDmabuf::NAME => {
            // The call does not tell the size.
            let args = ImportDmabuf::from_bytes(args);
            (ledger.handles).insert(args.handle, span(args.va_addr, 1));
        }
        FreeMemoryOfGpu::NAME => ledger.free(FreeMemoryOfGpu::from_bytes(args).handle),
        CreateEvent::NAME => _ = ledger.events.insert(CreateEvent::from_bytes(args).event_id),
        DestroyEvent::NAME => _ = (ledger.events).remove(&DestroyEvent::from_bytes(args).event_id),
        CreateQueue::NAME => {
            let args = CreateQueue::from_bytes(args);
            ledger.queues.insert(args.queue_id, args);
        }
        DestroyQueue::NAME => _ = (ledger.queues).remove(&DestroyQueue::from_bytes(args).queue_id),
        _ => {}
    }
}
