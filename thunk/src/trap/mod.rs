//! Kernels that cannot go on: the handler that catches them, and the error that names them.

mod handler;
mod site;

use std::fmt;

use kfd_sys::kfd::ExceptionCode;

use crate::QueueFault;
pub(crate) use handler::{Installed, Record, TrapHandler};
pub use site::Site;
pub(crate) use site::{Directory, Symbols};

/// A kernel that stopped its queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// What it did.
    pub cause: TrapCause,
    /// Where.
    pub site: Site,
    /// The services that it declares and the library lacks, if its memory violation may have been a
    /// use of one.
    pub lacking: Vec<String>,
    /// What the queue reported.
    pub queue: QueueFault,
}

/// What a kernel did to stop its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrapCause {
    /// It called `abort` or `__builtin_trap`.
    Abort,
    /// It failed an `assert`.
    Assertion,
    /// It ran `s_trap` with a number that means nothing here.
    Breakpoint,
    /// It raised an arithmetic exception that it had enabled.
    MathError,
    /// The GPU has no such instruction.
    IllegalInstruction,
    /// It used an address that no mapping could make valid. One that is merely unmapped is a
    /// [`MemoryFault`](crate::MemoryFault).
    MemoryViolation,
    /// It called a `printf` that was not built to be buffered.
    HostPrintf,
    /// It called `malloc` or `new`.
    Malloc,
    /// It called on the host for the service with this number.
    Hostcall(u32),
}

impl TrapCause {
    /// The gravest of these exceptions, if any is a wave's.
    pub(crate) fn of(exceptions: u64) -> Option<Self> {
        let causes = [
            (
                ExceptionCode::QUEUE_WAVE_APERTURE_VIOLATION,
                Self::MemoryViolation,
            ),
            (
                ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION,
                Self::MemoryViolation,
            ),
            (
                ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION,
                Self::IllegalInstruction,
            ),
            (ExceptionCode::QUEUE_WAVE_ABORT, Self::Abort),
            (ExceptionCode::QUEUE_WAVE_MATH_ERROR, Self::MathError),
            (ExceptionCode::QUEUE_WAVE_TRAP, Self::Breakpoint),
        ];
        let mut raised = (causes.into_iter()).filter(|(code, _)| exceptions & code.mask() != 0);
        Some(raised.next()?.1)
    }
}

impl fmt::Display for TrapCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Abort => "an abort",
            Self::Assertion => "a failed assert",
            Self::Breakpoint => "a trap",
            Self::MathError => "an arithmetic exception",
            Self::IllegalInstruction => "an illegal instruction",
            Self::MemoryViolation => "a memory violation",
            Self::HostPrintf => "an unbuffered printf",
            Self::Malloc => "a malloc",
            Self::Hostcall(service) => return write!(f, "hostcall {service}"),
        })
    }
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} stopped {}", self.cause, self.site)?;
        match self.cause {
            TrapCause::HostPrintf => write!(f, ": build it with -mprintf-kind=buffered"),
            TrapCause::Malloc => write!(f, ": there is no device heap here"),
            TrapCause::Hostcall(_) => write!(f, ": nothing here answers a hostcall"),
            _ if self.lacking.is_empty() => Ok(()),
            _ => write!(
                f,
                ": it may have used a grid barrier or device enqueue, which are not provided \
                 (it declares {})",
                self.lacking.join(", ")
            ),
        }
    }
}

impl std::error::Error for Trap {}
