//! A `tracing` event for every call, with its arguments, result and duration.
//!
//! The target is `kfd_thunk::call`. Device calls are at the debug level; file reads, which are
//! many and dull, are at the trace level.

use std::ffi::c_void;
use std::fmt::{self, Debug};
use std::ops::Deref;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::ptr;
use std::time::Instant;

use kfd_sys::{Errno, Ioctl, Request};
use tracing::Level;

use super::{Advice, Backing, Door, Files};
use crate::{Error, Result};

/// Runs `$call`, and reports it with `$fields` evaluated afterwards. `$show` words a success.
macro_rules! traced {
    ($level:expr, $name:expr, $call:expr, $show:expr, $($fields:tt)+) => {{
        let start = tracing::enabled!(target: "kfd_thunk::call", $level).then(Instant::now);
        let result = $call;
        if let Some(duration) = start.map(|start| start.elapsed()) {
            let outcome = match &result {
                Ok(value) => $show(value),
                Err(errno) => format!("{errno:?}"),
            };
            tracing::event!(
                target: "kfd_thunk::call", $level,
                $($fields)+, result = %outcome, ?duration, "{}", $name
            );
        }
        result
    }};
}

/// A door, or just its files, with every call reported.
#[derive(Debug)]
pub(crate) struct Traced<D>(pub D);

impl<'a, D> Files for Traced<D>
where
    D: Deref<Target: Files + 'a> + Debug + Send + Sync,
{
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        let size = |bytes: &Vec<u8>| format!("{} bytes", bytes.len());
        traced!(Level::TRACE, "read", self.0.read(path), size, ?path)
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        let count = |names: &Vec<String>| format!("{} names", names.len());
        traced!(Level::TRACE, "list", self.0.list(path), count, ?path)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        let show = |to: &PathBuf| to.display().to_string();
        traced!(Level::TRACE, "resolve", self.0.resolve(path), show, ?path)
    }
}

impl<D: Deref<Target = dyn Door>> Traced<D> {
    pub(crate) fn open(&self, path: &Path) -> Result<RawFd> {
        let result = traced!(
            Level::DEBUG,
            "open",
            self.0.open(path),
            RawFd::to_string,
            ?path
        );
        result.map_err(|errno| Error::Open {
            path: path.to_owned(),
            errno,
        })
    }

    /// # Safety
    ///
    /// As [`Door::close`].
    pub(crate) unsafe fn close(&self, fd: RawFd) {
        let close = || {
            // SAFETY: the caller has the same duty.
            unsafe { self.0.close(fd) };
            Ok::<(), Errno>(())
        };
        _ = traced!(Level::DEBUG, "close", close(), ok, fd);
    }

    /// Makes a call, again for as long as it is interrupted. The driver leaves its progress in
    /// the arguments, so they are sent back as they are.
    ///
    /// # Safety
    ///
    /// As [`Door::ioctl`], where `args` points to `request.size()` bytes that begin with a `T`.
    pub(crate) unsafe fn ioctl<T: Ioctl>(
        &self,
        fd: RawFd,
        request: Request,
        args: *mut T,
    ) -> Result<()> {
        // SAFETY: the pointer is to a `T`, of which any bytes make a valid value.
        let decoded = fmt::from_fn(|f| unsafe { ptr::read(args) }.fmt(f));
        // SAFETY: the caller has the same duty.
        unsafe { self.any_ioctl(T::NAME, fd, request, args.cast(), &decoded) }
    }

    /// One copy serves every type of call.
    ///
    /// # Safety
    ///
    /// As [`Door::ioctl`].
    #[inline(never)]
    unsafe fn any_ioctl(
        &self,
        name: &'static str,
        fd: RawFd,
        request: Request,
        args: *mut c_void,
        decoded: &dyn Debug,
    ) -> Result<()> {
        loop {
            // SAFETY: the caller has the same duty.
            let call = || unsafe { self.0.ioctl(fd, request, args) };
            match traced!(Level::DEBUG, name, call(), ok, args = ?decoded) {
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                result => return result.map_err(failed(name)),
            }
        }
    }

    pub(crate) fn reserve(&self, hint: usize, bytes: usize) -> Result<usize> {
        let call = || self.0.reserve(hint, bytes);
        let show = |address: &usize| format!("{address:#x}");
        traced!(Level::DEBUG, "reserve", call(), show, hint = ?Hex(hint), bytes = ?Hex(bytes))
            .map_err(failed("mmap"))
    }

    /// # Safety
    ///
    /// As [`Door::map`].
    pub(crate) unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Result<()> {
        // SAFETY: the caller has the same duty.
        let call = || unsafe { self.0.map(address, bytes, backing) };
        Self::trace_map(address, bytes, backing, call)
    }

    /// # Safety
    ///
    /// As [`Door::map_inaccessible`].
    pub(crate) unsafe fn map_inaccessible(
        &self,
        address: usize,
        bytes: usize,
        backing: Backing,
    ) -> Result<()> {
        // SAFETY: the caller has the same duty.
        let call = || unsafe { self.0.map_inaccessible(address, bytes, backing) };
        Self::trace_map(address, bytes, backing, call)
    }

    fn trace_map(
        address: usize,
        bytes: usize,
        backing: Backing,
        call: impl Fn() -> Result<(), Errno>,
    ) -> Result<()> {
        let (fd, offset) = match backing {
            Backing::Anonymous => (None, None),
            Backing::Device { fd, offset } => (Some(fd), Some(Hex(offset as usize))),
        };
        let offset = offset.map(tracing::field::debug);
        let (address, bytes) = (Hex(address), Hex(bytes));
        traced!(
            Level::DEBUG,
            "mmap",
            call(),
            ok,
            ?address,
            ?bytes,
            fd,
            offset
        )
        .map_err(failed("mmap"))
    }

    pub(crate) fn advise(&self, address: usize, bytes: usize, advice: Advice) -> Result<()> {
        let call = || self.0.advise(address, bytes, advice);
        let name = match advice {
            Advice::HugePages => "madvise",
            Advice::PreferNode(_) | Advice::RequireNode(_) => "mbind",
        };
        traced!(Level::DEBUG, name, call(), ok, address = ?Hex(address), ?advice)
            .map_err(failed(name))
    }

    /// # Safety
    ///
    /// As [`Door::release`].
    pub(crate) unsafe fn release(&self, address: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller has the same duty.
        let call = || unsafe { self.0.release(address, bytes) };
        traced!(Level::DEBUG, "munmap", call(), ok, address = ?Hex(address), bytes = ?Hex(bytes))
            .map_err(failed("munmap"))
    }
}

fn ok(_: &()) -> String {
    "ok".to_owned()
}

fn failed(name: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| Error::Call { name, errno }
}

struct Hex(usize);

impl Debug for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}
