//! Error numbers.

use std::{error, fmt, io};

/// An error number, positive as in C's `errno`. Numbers with no name here are kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Errno(pub i32);

macro_rules! errnos {
    ($($name:ident)*) => {
        impl Errno {
            $(
                #[doc = concat!("C's `", stringify!($name), "`.")]
                pub const $name: Self = Self(libc::$name);
            )*

            /// The symbolic name, such as `"EINVAL"`.
            pub const fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    Self::ERESTARTSYS => Some("ERESTARTSYS"),
                    Self::ENOTSUPP => Some("ENOTSUPP"),
                    _ => None,
                }
            }
        }
    };
}

errnos! {
    EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT
    ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG
    ENOSPC ESPIPE EROFS EMLINK EPIPE EDOM ERANGE EDEADLK ENAMETOOLONG ENOSYS ENOTEMPTY ELOOP
    ENODATA ETIME ENOLINK EPROTO EBADMSG EOVERFLOW EBADFD EILSEQ EOPNOTSUPP EADDRINUSE
    EADDRNOTAVAIL ENOBUFS ETIMEDOUT EALREADY EINPROGRESS ESTALE EDQUOT ECANCELED EHWPOISON
}

impl Errno {
    /// A signal interrupted the call and the kernel will restart it. Only a tracer sees this.
    pub const ERESTARTSYS: Self = Self(512);
    /// The kernel's internal "not supported", which CREATE_QUEUE lets out. libc has no name for it.
    pub const ENOTSUPP: Self = Self(524);

    /// The calling thread's `errno`.
    pub fn last() -> Self {
        Self(nix::errno::Errno::last_raw())
    }

    /// The same words under every libc and locale, unlike `strerror`'s.
    fn description(self) -> &'static str {
        match self {
            Self::ERESTARTSYS => "Interrupted, to be restarted",
            Self::ENOTSUPP => "Operation is not supported",
            Self::ENOTTY => "Inappropriate ioctl for device",
            Self::EOPNOTSUPP => "Operation not supported",
            Self(number) => match nix::errno::Errno::from_raw(number) {
                nix::errno::Errno::UnknownErrno => "Unknown error",
                known => known.desc(),
            },
        }
    }
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "errno {}", self.0),
        }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?} ({})", self.description())
    }
}

impl error::Error for Errno {}

/// An error that did not come from the operating system becomes `EIO`.
impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::EIO, Self)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}
