//! The door into the simulator.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{fmt, mem, process};

use kfd_sys::{Errno, Request};
use kfd_thunk::door::{Backing, Door, Files, Linux};

use crate::driver::Driver;
use crate::files::{Content, Tree};
use crate::host::{AddressSpace, Caller, Map};
use crate::machine::Machine;
use crate::{Board, Error, Fault, Outcome, engine, ensure};

/// A simulated machine, and one KFD process on it. A program may have any number.
///
/// Its GPUs run on one thread, which sleeps when they have no work and ends when this is dropped.
///
/// A client can notice that it differs from Linux:
///
/// - The numbers that [`open`](Door::open) returns mean something only to this `Sim`. A dma-buf is
///   a real descriptor, to be closed as usual, but it cannot be mapped.
/// - Where the host's pages are larger than the board's, [`map`](Door::map) must start at one of
///   the host's. Every reservation does.
/// - In a forked child every call on a device gives `EBADF`, even `open`.
/// - A buffer that has been freed reads as zeros, even if the CPU still has it mapped.
/// - No signal interrupts a call, so none gives `EINTR`.
pub struct Sim {
    driver: Arc<Driver>,
    tree: Tree,
    space: AddressSpace,
    gpu: Option<JoinHandle<()>>,
    pid: u32,
}

impl Sim {
    /// Boots a board that has these faults.
    pub fn new(board: &Board, faults: &[Fault]) -> Result<Self, Error> {
        let driver = Arc::new(Driver::new(Machine::new(board, faults)?)?);
        let shared = Arc::clone(&driver);
        let gpu = thread::Builder::new().name("kfd-sim gpu".to_owned());
        Ok(Self {
            tree: Tree::of(&driver.machine),
            space: AddressSpace::new(board.page_size),
            gpu: Some(
                gpu.spawn(move || engine::run(&shared))
                    .map_err(Errno::from)?,
            ),
            pid: process::id(),
            driver,
        })
    }

    /// How many instructions its GPUs' waves have run.
    pub fn wave_instructions(&self) -> u64 {
        self.driver.instructions()
    }

    /// A forked child has no GPU thread, and may have inherited a lock that is held.
    fn driver(&self) -> Outcome<&Driver> {
        ensure(process::id() == self.pid, Errno::EBADF)?;
        Ok(&self.driver)
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let gpu = self.gpu.take();
        match self.driver() {
            Ok(driver) => {
                driver.power_off();
                _ = gpu.map(JoinHandle::join);
            }
            // The thread's share of the driver then stays, and with it the parent's buffers.
            Err(_) => mem::forget(gpu),
        }
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sim")
            .field(&self.driver.machine.board.name)
            .finish()
    }
}

impl Files for Sim {
    fn read(&self, path: &Path) -> Outcome<Vec<u8>> {
        match self.tree.content(path)? {
            Content::Bytes(bytes) => Ok(bytes.clone()),
            Content::Refused(errno) => Err(*errno),
            Content::KernelLog => Ok(self.driver.log.records()),
            Content::Kfd | Content::Render(_) => Err(Errno::EINVAL),
        }
    }

    fn list(&self, path: &Path) -> Outcome<Vec<String>> {
        self.tree.list(path)
    }

    fn resolve(&self, path: &Path) -> Outcome<PathBuf> {
        self.tree.resolve(path)
    }
}

// SAFETY: `Machine::new` admits only real page sizes. Reservations and mappings are the host's own,
// and a buffer's file never shrinks. Calls write through `Caller` only where the ABI says, and the
// GPU reaches memory only through the driver's page tables.
unsafe impl Door for Sim {
    fn page_size(&self) -> usize {
        self.driver.machine.board.page_size
    }

    fn open(&self, path: &Path) -> Outcome<RawFd> {
        match self.tree.content(path)? {
            Content::Kfd => self.driver()?.open_kfd(),
            Content::Render(card) => self.driver()?.open_render(*card),
            _ => Err(Errno::EACCES),
        }
    }

    unsafe fn close(&self, fd: RawFd) {
        if let Ok(driver) = self.driver() {
            driver.process().close(fd);
        }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: Request, argument: *mut c_void) -> Outcome {
        // SAFETY: this is that ioctl, and its caller has the same duty.
        let caller = unsafe { Caller::vouches() };
        self.driver()?
            .ioctl(caller, fd, request, argument.expose_provenance() as u64)
    }

    fn reserve(&self, hint: usize, bytes: usize) -> Outcome<usize> {
        self.space.reserve(hint, bytes)
    }

    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Outcome {
        // SAFETY: the caller has the same duty.
        unsafe { self.map_with(Linux::map, address, bytes, backing) }
    }

    unsafe fn map_inaccessible(&self, address: usize, bytes: usize, backing: Backing) -> Outcome {
        // SAFETY: the caller has the same duty.
        unsafe { self.map_with(Linux::map_inaccessible, address, bytes, backing) }
    }

    unsafe fn release(&self, address: usize, bytes: usize) -> Outcome {
        // While this lock is held, the GPU is not in the middle of an access to the range.
        let mut process = self.driver().ok().map(Driver::process);
        // SAFETY: the caller has the same duty.
        unsafe { self.space.release(address, bytes) }?;
        if let Some(process) = &mut process {
            let bytes = bytes.next_multiple_of(self.page_size());
            process.forget_svm(address as u64..(address + bytes) as u64);
        }
        Ok(())
    }
}

impl Sim {
    /// # Safety
    ///
    /// As for [`Door::map`].
    unsafe fn map_with(&self, map: Map, address: usize, bytes: usize, backing: Backing) -> Outcome {
        let memory = match backing {
            Backing::Anonymous => None,
            Backing::Device { fd, offset } => {
                Some(self.driver()?.mmap(fd, offset, bytes as u64)?)
            }
        };
        let backing = match &memory {
            // A userptr has nothing that could be mapped.
            Some(memory) => memory.backing().ok_or(Errno::EPERM)?,
            None => Backing::Anonymous,
        };
        // SAFETY: the caller has the same duty, and the driver has held `bytes` against the size.
        unsafe { self.space.map(map, address, bytes, backing) }
    }
}
