//! What can go wrong. Errors state facts, and keep the errno.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use kfd_sys::Errno;
use kfd_sys::kfd::CreateQueue;

use crate::code::CodeError;
use crate::rules::{self, Violation};
use crate::{GpuReset, Hazard, MemoryFault, QueueFault, Trap};

/// A result whose error is this crate's by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure of this crate.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A device would not open.
    #[error("cannot open {}: {errno}", path.display())]
    Open {
        /// `/dev/kfd` or a render node.
        path: PathBuf,
        /// The kernel's answer.
        errno: Errno,
    },
    /// The topology, or a file of GPU code, could not be read.
    #[error("cannot read {}: {errno}", path.display())]
    Read {
        /// The file or the folder.
        path: PathBuf,
        /// The kernel's answer.
        errno: Errno,
    },
    /// An ioctl or an mmap failed.
    #[error("{name} failed: {errno}")]
    Call {
        /// The ioctl's name, such as `ACQUIRE_VM`, or the system call's.
        name: &'static str,
        /// The kernel's answer.
        errno: Errno,
    },
    /// CREATE_QUEUE failed.
    #[error(transparent)]
    QueueRefused(Box<Refusal>),
    /// The call was not made, because it could crash the kernel.
    #[error(transparent)]
    Hazard(Hazard),
    /// The process has fewer GPUs than that.
    #[error("there is no GPU {index}: this process can see {count}")]
    NoSuchGpu {
        /// The position that was asked for.
        index: usize,
        /// How many there are.
        count: usize,
    },
    /// No free range of the process's addresses lies inside the GPU's aperture.
    #[error("no {bytes:#x} free addresses between {base:#x} and {limit:#x}, the GPU's aperture")]
    NoAddresses {
        /// The length that was needed.
        bytes: usize,
        /// The aperture's first address.
        base: u64,
        /// Its last address.
        limit: u64,
    },
    /// An argument makes no sense. Nothing was done.
    #[error("{0}")]
    Invalid(String),
    /// This driver or GPU cannot do it.
    #[error("{0}")]
    Unsupported(String),
    /// The ring has no room. Nothing was submitted.
    #[error("the queue's ring is full")]
    QueueFull,
    /// The queue needs more scratch, and earlier work is still using what it has. Nothing was
    /// submitted.
    #[error("the queue's scratch cannot grow while earlier work uses it")]
    ScratchBusy,
    /// GPU code is damaged, is for another GPU, or lacks what was asked of it.
    #[error(transparent)]
    Code(#[from] CodeError),
    /// The time ran out. The work may still complete.
    #[error("not complete after {0:?}")]
    Timeout(Duration),
    /// The GPU touched an address that it may not. The driver has stopped this process's queues
    /// on that GPU for good.
    #[error(transparent)]
    MemoryFault(Box<MemoryFault>),
    /// The GPU was reset, and this process's work on it is lost.
    #[error(transparent)]
    GpuReset(GpuReset),
    /// The GPU stopped a queue over one of its packets.
    #[error(transparent)]
    QueueFault(QueueFault),
    /// A kernel trapped, and its queue runs nothing more.
    #[error(transparent)]
    Trap(Box<Trap>),
    /// A queue was destroyed before it had done the work, or work that this waits for. In the
    /// second case this may yet run: see [`Completion::wait`](crate::Completion::wait).
    #[error("the queue was destroyed before the work completed")]
    QueueDestroyed,
    /// The object belongs to the process that this one was forked from.
    #[error("this belongs to the parent process: after a fork, open KFD again")]
    Forked,
}

impl Error {
    /// The kernel's answer, if the failure was the kernel's.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Open { errno, .. } | Self::Read { errno, .. } | Self::Call { errno, .. } => {
                Some(*errno)
            }
            Self::QueueRefused(refusal) => Some(refusal.errno),
            _ => None,
        }
    }
}

/// Returns [`Error::Invalid`] with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// A CREATE_QUEUE that the driver refused, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The driver's answer.
    pub errno: Errno,
    /// What was sent.
    pub args: CreateQueue,
    /// The rule that it broke, as [`rules::explain`] gives it: usually one, none if the arguments
    /// are not to blame, and several if they alone do not decide.
    pub broken: Vec<Violation>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CREATE_QUEUE failed: {}: ", self.errno)?;
        let Some((first, others)) = self.broken.split_first() else {
            return match rules::other_cause(self.errno) {
                Some(cause) => write!(f, "the arguments break no rule; it means that {cause}"),
                None => write!(f, "no known rule explains it"),
            };
        };
        write!(f, "{first}")?;
        others
            .iter()
            .try_for_each(|other| write!(f, "; or {other}"))
    }
}

impl std::error::Error for Refusal {}
