//! A broken rule, with the value sent and the value wanted.

use std::fmt;

use kfd_sys::Errno;

/// One of the driver's demands on CREATE_QUEUE, in the order in which it checks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// The percentage is at most 100.
    Percentage,
    /// The priority is at most 15.
    Priority,
    /// Every address is in user space.
    UserAddress,
    /// The ring's size is a power of two.
    RingSize,
    /// So is the metadata ring's.
    MetadataRingSize,
    /// The queue's type is one that the driver knows.
    QueueType,
    /// The GPU exists, and is not hidden from the process.
    GpuId,
    /// ACQUIRE_VM has been called for the GPU.
    VmAcquired,
    /// The chosen SDMA engine exists.
    SdmaEngine,
    /// The write pointer is in the first 4 KiB of a one-page mapping.
    WritePointerMapping,
    /// So is the read pointer.
    ReadPointerMapping,
    /// The ring is one whole mapping.
    RingMapping,
    /// The EOP buffer has the node's size.
    EopSize,
    /// The EOP buffer is one whole mapping.
    EopMapping,
    /// The control stack has exactly the node's size.
    ControlStackSize,
    /// The context-save area has the node's size.
    CwsrSize,
    /// The context-save area is one whole mapping, or always-mapped SVM memory.
    CwsrMapping,
    /// The process has room for another queue on the GPU.
    QueueCount,
    /// With MES, the write pointer's buffer belongs to the queue's GPU.
    WritePointerDevice,
    /// With MES, the write pointer's buffer can be pinned in GTT.
    WritePointerMemory,
}

impl Rule {
    /// A name that stays the same from release to release, such as `cwsr-size`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Percentage => "percentage",
            Self::Priority => "priority",
            Self::UserAddress => "user-address",
            Self::RingSize => "ring-size",
            Self::MetadataRingSize => "metadata-ring-size",
            Self::QueueType => "queue-type",
            Self::GpuId => "gpu-id",
            Self::VmAcquired => "vm-acquired",
            Self::SdmaEngine => "sdma-engine",
            Self::WritePointerMapping => "write-pointer-mapping",
            Self::ReadPointerMapping => "read-pointer-mapping",
            Self::RingMapping => "ring-mapping",
            Self::EopSize => "eop-size",
            Self::EopMapping => "eop-mapping",
            Self::ControlStackSize => "control-stack-size",
            Self::CwsrSize => "cwsr-size",
            Self::CwsrMapping => "cwsr-mapping",
            Self::QueueCount => "queue-count",
            Self::WritePointerDevice => "write-pointer-device",
            Self::WritePointerMemory => "write-pointer-memory",
        }
    }

    /// What the driver answers when this rule is broken.
    pub const fn errno(self) -> Errno {
        match self {
            Self::UserAddress => Errno::EFAULT,
            Self::QueueType => Errno::ENOTSUPP,
            Self::VmAcquired => Errno::ESRCH,
            Self::QueueCount => Errno::ENOSPC,
            Self::WritePointerMemory => Errno::EPERM,
            _ => Errno::EINVAL,
        }
    }
}

/// What a rule wants of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wanted {
    /// This value.
    Exactly(u64),
    /// This value or more.
    AtLeast(u64),
    /// This value or less.
    AtMost(u64),
    /// Something that is no one number.
    That(&'static str),
}

impl Wanted {
    /// The number, if there is one.
    pub const fn value(self) -> Option<u64> {
        match self {
            Self::Exactly(value) | Self::AtLeast(value) | Self::AtMost(value) => Some(value),
            Self::That(_) => None,
        }
    }

    pub(super) fn admits(self, sent: u64) -> bool {
        match self {
            Self::Exactly(value) => sent == value,
            Self::AtLeast(value) => sent >= value,
            Self::AtMost(value) => sent <= value,
            Self::That(_) => false,
        }
    }
}

/// A rule that a CREATE_QUEUE breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub rule: Rule,
    /// What was measured: an argument's name, or the length of the mapping that one points into.
    pub what: &'static str,
    /// Its value.
    pub sent: u64,
    /// What it should have been.
    pub wanted: Wanted,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Rule::{Percentage, Priority, QueueCount, QueueType, SdmaEngine};
        let number = |value: u64| match self.rule {
            Percentage | Priority | QueueCount | QueueType | SdmaEngine => value.to_string(),
            _ => format!("{value:#x}"),
        };
        let wanted = match self.wanted {
            Wanted::Exactly(value) => format!("exactly {}", number(value)),
            Wanted::AtLeast(value) => format!("at least {}", number(value)),
            Wanted::AtMost(value) => format!("at most {}", number(value)),
            Wanted::That(text) => text.to_owned(),
        };
        let (rule, what, sent) = (self.rule.name(), self.what, number(self.sent));
        write!(
            f,
            "rule {rule}: {what} is {sent}, and the driver wants {wanted}"
        )
    }
}
