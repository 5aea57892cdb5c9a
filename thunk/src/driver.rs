//! The open `/dev/kfd`, which every object holds on to.
#![allow(unsafe_code)]

use std::os::fd::RawFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kfd_sys::kfd::{self, GetVersion};
use kfd_sys::{Ioctl, Request};

use crate::door::{Door, Traced};
use crate::fork::Generation;
use crate::{Error, Result};

/// The ioctl interface's minor version from which the driver has a feature.
#[derive(Clone, Copy)]
pub(crate) enum Since {
    Svm = 5,
    AvailableMemory = 9,
    ExportDmabuf = 12,
    RuntimeEnable = 13,
    EventAge = 14,
}

#[derive(Debug)]
pub(crate) struct Driver {
    pub door: Traced<Arc<dyn Door>>,
    /// Never closed: that would not end the KFD process, which lasts until exit or exec.
    pub fd: RawFd,
    pub page_size: usize,
    pub minor_version: u32,
    generation: Generation,
}

impl Driver {
    pub(crate) fn open(door: Arc<dyn Door>) -> Result<Self> {
        let door = Traced(door);
        let mut driver = Self {
            generation: Generation::current(),
            page_size: door.0.page_size(),
            fd: door.open(Path::new("/dev/kfd"))?,
            minor_version: 0,
            door,
        };
        // SAFETY: the call only fills in its argument.
        let error = match unsafe { driver.call(GetVersion::default()) } {
            Ok(version) if version.major_version == kfd::MAJOR_VERSION => {
                driver.minor_version = version.minor_version;
                return Ok(driver);
            }
            Ok(version) => Error::Unsupported(format!(
                "the driver speaks KFD {}.{}, and only version {} is known",
                version.major_version,
                version.minor_version,
                kfd::MAJOR_VERSION
            )),
            Err(error) => error,
        };
        Err(driver.abandon(error))
    }

    /// Closes the descriptor of a driver that nothing has been built on.
    pub(crate) fn abandon(self, error: Error) -> Error {
        // SAFETY: this value owns the descriptor, and ends here.
        unsafe { self.door.close(self.fd) };
        error
    }

    pub(crate) fn has(&self, feature: Since) -> bool {
        self.minor_version >= feature as u32
    }

    pub(crate) fn require(&self, feature: Since, name: &str) -> Result<()> {
        if self.has(feature) {
            return Ok(());
        }
        let (needed, minor) = (feature as u32, self.minor_version);
        Err(Error::Unsupported(format!(
            "{name} needs KFD 1.{needed}, and this driver is 1.{minor}"
        )))
    }

    /// Comes before any ioctl, any touch of mapped memory, and any lock.
    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        self.generation.check()
    }

    /// Makes an ioctl, and returns the arguments as the driver left them.
    ///
    /// # Safety
    ///
    /// Any pointer in `args` is good for what the call does with it, and the call takes away
    /// nothing that is still relied on.
    pub(crate) unsafe fn call<T: Ioctl>(&self, mut args: T) -> Result<T> {
        // SAFETY: a `T` has the size that its request states; the rest is the caller's duty.
        unsafe { self.call_in_place(T::REQUEST, &raw mut args) }?;
        Ok(args)
    }

    /// # Safety
    ///
    /// As [`call`](Self::call), and `args` points to `request.size()` bytes that begin with a `T`.
    pub(crate) unsafe fn call_in_place<T: Ioctl>(
        &self,
        request: Request,
        args: *mut T,
    ) -> Result<()> {
        self.check_process()?;
        // SAFETY: the caller has the same duty.
        unsafe { self.door.ioctl(self.fd, request, args) }
    }
}

/// The address of something that the driver will read or write during a call.
pub(crate) fn user_pointer<T>(items: &mut [T]) -> u64 {
    items.as_mut_ptr().expose_provenance() as u64
}

/// Locks without regard to poison: no state in this crate is left half-changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reports what a destructor could not release. In a forked child there is nothing to release.
pub(crate) fn report_leak(what: &str, result: Result<()>) {
    match result {
        Ok(()) | Err(Error::Forked) => {}
        Err(error) => tracing::warn!(%error, "leaking {what}, which the GPU may still use"),
    }
}
