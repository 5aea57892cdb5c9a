//! Request numbers, and the system call that takes them.

#![allow(unsafe_code)]

use std::{ffi::c_void, fmt, os::fd::RawFd};

use nix::{request_code_none, request_code_read, request_code_readwrite, request_code_write};

use crate::{Described, Errno, Layout, Plain};

/// An ioctl's request code: a direction, the argument's size, the driver's letter and a number.
///
/// KFD and DRM both dispatch on [`number`](Self::number) alone, so that an argument can grow.
/// Whatever stands in for them, or decodes their calls, should do likewise.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request(pub u32);

impl Request {
    /// The largest argument that a request code can describe.
    pub const MAX_SIZE: usize = (Self::SIZE_MASK >> Self::SIZE_SHIFT) as usize;

    // The width of the size field depends on the architecture; nix knows it.
    const SIZE_MASK: u32 = Self::read(0, 0, usize::MAX).0 ^ Self::read(0, 0, 0).0;
    const SIZE_SHIFT: u32 = Self::SIZE_MASK.trailing_zeros();

    /// `_IO`, which ignores the size.
    pub(crate) const fn none(kind: u8, number: u8, _size: usize) -> Self {
        Self(request_code_none!(kind, number) as u32)
    }

    /// `_IOR`.
    pub(crate) const fn read(kind: u8, number: u8, size: usize) -> Self {
        Self(request_code_read!(kind, number, size) as u32)
    }

    /// `_IOW`.
    pub(crate) const fn write(kind: u8, number: u8, size: usize) -> Self {
        Self(request_code_write!(kind, number, size) as u32)
    }

    /// `_IOWR`.
    pub(crate) const fn read_write(kind: u8, number: u8, size: usize) -> Self {
        Self(request_code_readwrite!(kind, number, size) as u32)
    }

    /// Which of its driver's calls this is.
    pub const fn number(self) -> u8 {
        self.0 as u8
    }

    /// The driver's letter: `b'K'` for KFD, `b'd'` for DRM.
    pub const fn kind(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// How many bytes of argument the driver copies.
    pub const fn size(self) -> usize {
        ((self.0 & Self::SIZE_MASK) >> Self::SIZE_SHIFT) as usize
    }

    /// The same call with an argument of `size` bytes, or of [`MAX_SIZE`](Self::MAX_SIZE) if that
    /// is less. [`Svm`](crate::kfd::Svm) needs this, as its attributes count toward its size.
    #[must_use]
    pub const fn with_size(self, size: usize) -> Self {
        let size = if size < Self::MAX_SIZE {
            size
        } else {
            Self::MAX_SIZE
        };
        Self(self.0 & !Self::SIZE_MASK | (size as u32) << Self::SIZE_SHIFT)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({:#010x})", self.0)
    }
}

/// The argument of an ioctl, tied to its request code.
///
/// # Safety
///
/// `REQUEST` is the code whose argument is `Self`, and its size is `size_of::<Self>()`.
pub unsafe trait Ioctl: Plain + fmt::Debug {
    /// The C name without its prefix, such as `"CREATE_QUEUE"`.
    const NAME: &'static str;
    /// The request code.
    const REQUEST: Request;
}

/// An ioctl as data, for code that learns only at run time which call it has.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call {
    /// As [`Ioctl::NAME`].
    pub name: &'static str,
    /// As [`Ioctl::REQUEST`]. A client built with other headers may send another size.
    pub request: Request,
    /// The argument's fields.
    pub layout: Layout,
}

impl Call {
    pub(crate) const fn of<T: Ioctl + Described>() -> Self {
        Self {
            name: T::NAME,
            request: T::REQUEST,
            layout: T::LAYOUT,
        }
    }
}

/// Makes one ioctl, through libc so that preloaded tools see it. Nothing is retried.
///
/// # Errors
///
/// The driver's `errno`. KFD copies the argument back even when it fails.
///
/// # Safety
///
/// `argument` is valid for reads and writes of `request.size()` bytes. Every address inside it is
/// valid for what the call does there, for as long as the driver or the GPU keeps it.
pub unsafe fn ioctl(fd: RawFd, request: Request, argument: *mut c_void) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the argument and for all that it points to.
    match unsafe { libc::ioctl(fd, request.0 as libc::Ioctl, argument) } {
        -1 => Err(Errno::last()),
        _ => Ok(()),
    }
}
