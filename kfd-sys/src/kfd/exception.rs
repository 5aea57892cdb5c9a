//! Exceptions, as the driver reports them to a runtime or a debugger.

use std::fmt;

abi! {
    /// One exception.
    enum ExceptionCode(u32, "EC_") {
        /// No exception.
        NONE = 0,
        /// A wave aborted.
        QUEUE_WAVE_ABORT = 1,
        /// A wave trapped.
        QUEUE_WAVE_TRAP = 2,
        /// A wave raised an arithmetic exception.
        QUEUE_WAVE_MATH_ERROR = 3,
        /// A wave met an illegal instruction.
        QUEUE_WAVE_ILLEGAL_INSTRUCTION = 4,
        /// A wave made a bad memory access.
        QUEUE_WAVE_MEMORY_VIOLATION = 5,
        /// A wave used an address outside every aperture.
        QUEUE_WAVE_APERTURE_VIOLATION = 6,
        /// A dispatch had bad dimensions.
        QUEUE_PACKET_DISPATCH_DIM_INVALID = 16,
        /// A dispatch asked for too much LDS.
        QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID = 17,
        /// A dispatch had no valid kernel.
        QUEUE_PACKET_DISPATCH_CODE_INVALID = 18,
        /// A packet error with no assigned meaning.
        QUEUE_PACKET_RESERVED = 19,
        /// A packet had an unknown type.
        QUEUE_PACKET_UNSUPPORTED = 20,
        /// A dispatch had a bad work-group size.
        QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID = 21,
        /// A dispatch needed too many registers.
        QUEUE_PACKET_DISPATCH_REGISTER_INVALID = 22,
        /// A vendor packet had an unknown format.
        QUEUE_PACKET_VENDOR_UNSUPPORTED = 23,
        /// A queue could not be preempted.
        QUEUE_PREEMPTION_ERROR = 30,
        /// A queue was created.
        QUEUE_NEW = 31,
        /// A queue was destroyed.
        DEVICE_QUEUE_DELETE = 32,
        /// The GPU had a memory fault.
        DEVICE_MEMORY_VIOLATION = 33,
        /// The GPU had a hardware error.
        DEVICE_RAS_ERROR = 34,
        /// The GPU halted.
        DEVICE_FATAL_HALT = 35,
        /// A GPU appeared.
        DEVICE_NEW = 36,
        /// The runtime was enabled or disabled.
        PROCESS_RUNTIME = 48,
        /// A GPU went away.
        PROCESS_DEVICE_REMOVE = 49,
    }
}

impl ExceptionCode {
    /// This exception's bit in an [`ExceptionMask`]; zero for `NONE` and for codes above 64.
    pub const fn mask(self) -> u64 {
        match self.0 {
            code @ 1..=64 => 1 << (code - 1),
            _ => 0,
        }
    }
}

/// A set of exceptions, with code `n` in bit `n - 1`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct ExceptionMask(pub u64);

integer_wrapper!(ExceptionMask);

impl ExceptionMask {
    /// The exceptions in the set, lowest code first.
    pub fn codes(self) -> impl Iterator<Item = ExceptionCode> {
        (1..=64)
            .map(ExceptionCode)
            .filter(move |code| self.0 & code.mask() != 0)
    }
}

impl fmt::Debug for ExceptionMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut unnamed = self.0;
        let mut separator = "";
        for code in self.codes().filter(|code| code.name().is_some()) {
            write!(f, "{separator}{code:?}")?;
            unnamed &= !code.mask();
            separator = " | ";
        }
        if unnamed != 0 || self.0 == 0 {
            write!(f, "{separator}{unnamed:#x}")?;
        }
        Ok(())
    }
}
