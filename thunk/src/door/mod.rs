//! The one way to the operating system.
//!
//! Every open, ioctl, mmap and sysfs read of this crate goes through a [`Door`]. There are two:
//! [`Linux`], and the simulator in the `kfd-sim` crate. A doorbell is mapped memory, so publishing
//! a packet never comes this way. Nor does [`Gpu::load_file`](crate::Gpu::load_file), which opens
//! and maps the caller's own file.
#![allow(unsafe_code)]

mod linux;
mod root;
mod shortage;
mod text;
mod traced;

use std::ffi::c_void;
use std::fmt::Debug;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use kfd_sys::{Errno, Request};

pub use linux::Linux;
pub use root::Root;
pub(crate) use shortage::unless_short;
pub(crate) use text::{cut, decimal};
pub(crate) use traced::Traced;

/// The most that [`Files::read`] returns. A longer file is `EFBIG`.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// A machine's files, for reading. Paths are absolute.
pub trait Files: Debug + Send + Sync {
    /// The whole of a file.
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno>;

    /// The names in a folder, in any order.
    fn list(&self, path: &Path) -> Result<Vec<String>, Errno>;

    /// The path with every symbolic link resolved. It succeeds only if the file exists.
    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno>;

    /// A file as text, less trailing white space and NULs. Stray bytes become U+FFFD.
    fn text(&self, path: &Path) -> Result<String, Errno> {
        let bytes = self.read(path)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text
            .trim_end_matches(|c: char| c == '\0' || c.is_whitespace())
            .to_owned())
    }
}

/// What [`Door::map`] puts behind a range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Zeroed private pages.
    Anonymous,
    /// A shared mapping of an open device.
    Device {
        /// `/dev/kfd` or a render node.
        fd: RawFd,
        /// The offset that the driver handed out. It may have its top bit set.
        offset: u64,
    },
}

/// What [`Door::advise`] asks of anonymous pages that have not been touched yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Use transparent huge pages.
    HugePages,
    /// Take them from this NUMA node, or else from another.
    PreferNode(u32),
    /// Take them from this NUMA node only.
    RequireNode(u32),
}

/// A kernel with the KFD driver in it.
///
/// # Safety
///
/// An implementation must treat the process's memory as Linux does. In particular:
///
/// - [`page_size`](Self::page_size) is a power of two, at least 4096, and never changes;
/// - [`reserve`](Self::reserve) returns page-aligned addresses that nothing else is using;
/// - after [`map`](Self::map) the range can be read and written until it is unmapped, and if that
///   fails the range is still reserved;
/// - after [`map_inaccessible`](Self::map_inaccessible) the range is still reserved;
/// - a descriptor that an ioctl returns is a real one, which nothing else owns;
/// - an ioctl writes only to its argument and to what the ABI says that the argument points to;
/// - its GPU touches only memory that has been mapped to it.
pub unsafe trait Door: Files {
    /// The CPU's page size in bytes.
    fn page_size(&self) -> usize;

    /// Opens a device for reading and writing, closed on exec.
    fn open(&self, path: &Path) -> Result<RawFd, Errno>;

    /// Closes what [`open`](Self::open) returned.
    ///
    /// # Safety
    ///
    /// The caller owns `fd`, and does not use it again.
    unsafe fn close(&self, fd: RawFd);

    /// Makes one ioctl, without retrying.
    ///
    /// # Safety
    ///
    /// `argument` points to `request.size()` writable bytes, any pointer among them is good for
    /// what the call does with it, and the call takes away nothing that is still relied on.
    unsafe fn ioctl(&self, fd: RawFd, request: Request, argument: *mut c_void)
    -> Result<(), Errno>;

    /// Reserves addresses with nothing behind them: at `hint` if that is free, else anywhere.
    fn reserve(&self, hint: usize, bytes: usize) -> Result<usize, Errno>;

    /// Makes reserved addresses readable and writable. A forked child does not inherit them.
    ///
    /// # Safety
    ///
    /// The range lies in a reservation that the caller owns, and nothing refers to it.
    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Result<(), Errno>;

    /// Changes what is behind reserved addresses, and leaves them closed to the process. A debugger
    /// then finds a device's buffer there, which a forked child does not inherit.
    /// [`Backing::Anonymous`] makes them a plain reservation again. A door may do nothing.
    ///
    /// # Safety
    ///
    /// As for [`map`](Self::map).
    unsafe fn map_inaccessible(
        &self,
        _address: usize,
        _bytes: usize,
        _backing: Backing,
    ) -> Result<(), Errno> {
        Ok(())
    }

    /// Says where pages should come from. It changes no contents, so a door may ignore it.
    fn advise(&self, _address: usize, _bytes: usize, _advice: Advice) -> Result<(), Errno> {
        Ok(())
    }

    /// Gives a whole reservation back, with whatever is mapped in it.
    ///
    /// # Safety
    ///
    /// The caller owns the reservation, and nothing touches it afterwards.
    unsafe fn release(&self, address: usize, bytes: usize) -> Result<(), Errno>;
}
