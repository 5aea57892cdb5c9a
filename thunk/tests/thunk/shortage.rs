//! Running out of descriptors or memory while sysfs is being read.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use kfd_sim::Sim;
use kfd_thunk::door::{Backing, Door, Files};
use kfd_thunk::sys::Request;
use kfd_thunk::topology::{CpuCache, Processor, Topology};
use kfd_thunk::{Errno, Error, Kfd};

use crate::harness::assert_fails;
use crate::machines::two_gpus;

/// A machine on which one read or listing fails.
#[derive(Debug)]
struct Short {
    sim: Sim,
    /// How many succeed before it.
    left: AtomicIsize,
    errno: Errno,
}

impl Short {
    fn of(errno: Errno) -> Self {
        let (sim, left) = (Sim::new(&two_gpus(), &[]).unwrap(), AtomicIsize::new(-1));
        Self { sim, left, errno }
    }

    fn admit(&self) -> Result<(), Errno> {
        match self.left.fetch_sub(1, Ordering::Relaxed) {
            0 => Err(self.errno),
            _ => Ok(()),
        }
    }

    /// Fails each read of `action` in turn, and returns what it gives when none fails.
    fn fail_each_read<T: std::fmt::Debug>(&self, action: impl Fn() -> Result<T, Error>) -> T {
        let attempt = |reads| {
            self.left.store(reads, Ordering::Relaxed);
            let result = action();
            if self.left.load(Ordering::Relaxed) >= 0 {
                assert!(reads > 10);
                return Some(result.unwrap());
            }
            assert_fails!(result, Error::Read { errno, .. } if errno == self.errno);
            None
        };
        (0..).find_map(attempt).unwrap()
    }
}

impl Files for Short {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        // The caches are many and alike.
        if !path.iter().any(|name| name == "caches") {
            self.admit()?;
        }
        self.sim.read(path)
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        self.admit().and_then(|()| self.sim.list(path))
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        self.sim.resolve(path)
    }
}

// SAFETY: every call goes unchanged to a door that keeps the promises.
unsafe impl Door for Short {
    fn page_size(&self) -> usize {
        self.sim.page_size()
    }

    fn open(&self, path: &Path) -> Result<RawFd, Errno> {
        self.sim.open(path)
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller has the same duty.
        unsafe { self.sim.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: Request, args: *mut c_void) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { self.sim.ioctl(fd, request, args) }
    }

    fn reserve(&self, hint: usize, bytes: usize) -> Result<usize, Errno> {
        self.sim.reserve(hint, bytes)
    }

    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { self.sim.map(address, bytes, backing) }
    }

    unsafe fn release(&self, address: usize, bytes: usize) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { self.sim.release(address, bytes) }
    }
}

#[test]
fn opening_fails_with_the_cause_and_then_finds_every_gpu() {
    for errno in [Errno::EMFILE, Errno::ENFILE, Errno::ENOMEM] {
        let machine = Arc::new(Short::of(errno));
        let kfd = machine.fail_each_read(|| Kfd::with_door(machine.clone()));
        assert_eq!(kfd.gpus().len(), 2);
    }
}

#[test]
fn a_shortage_is_no_gap_in_the_topology() {
    let machine = Short::of(Errno::EMFILE);
    let topology = machine.fail_each_read(|| Topology::read(&machine));
    assert_eq!(topology, Topology::read(&machine.sim).unwrap());
}

#[test]
fn a_shortage_does_not_pass_for_a_machine_without_processors() {
    let machine = Short::of(Errno::EMFILE);
    let fails = |read: &dyn Fn() -> Option<Error>| {
        machine.left.store(0, Ordering::Relaxed);
        assert_eq!(read().and_then(|error| error.errno()), Some(Errno::EMFILE));
        assert!(read().is_none());
    };
    fails(&|| Processor::read_all(&machine).err());
    fails(&|| CpuCache::read_all(&machine, 0).err());
    fails(&|| Topology::platform(&machine).err());
}
