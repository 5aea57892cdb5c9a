//! The ioctls of `/dev/kfd`, as in `linux/kfd_ioctl.h`.
//!
//! Each call is a structure named after it, with the C field names. A field is an input unless it
//! says "Out" or "In and out". A `gpu_id` is the number in a topology node's `gpu_id` file, not
//! the node's index.

use crate::Call;

pub(crate) mod criu;
pub(crate) mod debug;
pub(crate) mod event;
pub(crate) mod exception;
pub(crate) mod memory;
pub(crate) mod monitor;
pub(crate) mod process;
pub(crate) mod queue;
pub(crate) mod svm;

pub use self::{
    criu::*, debug::*, event::*, exception::*, memory::*, monitor::*, process::*, queue::*, svm::*,
};

constants! {
    /// The letter in every KFD request code.
    pub IOCTL_KIND: u8 = b'K' => "AMDKFD_IOCTL_BASE";
    /// The major version of the interface. A driver that reports another is not compatible.
    pub MAJOR_VERSION: u32 = 1 => "KFD_IOCTL_MAJOR_VERSION";
    /// The newest minor version that this crate describes.
    pub MINOR_VERSION: u32 = 23 => "KFD_IOCTL_MINOR_VERSION";
    /// Stands for no file descriptor.
    pub INVALID_FD: u32 = u32::MAX => "KFD_INVALID_FD";
}

/// Every call, in order of number.
pub const CALLS: &[Call] = &[
    Call::of::<GetVersion>(),
    Call::of::<CreateQueue>(),
    Call::of::<DestroyQueue>(),
    Call::of::<SetMemoryPolicy>(),
    Call::of::<GetClockCounters>(),
    Call::of::<GetProcessApertures>(),
    Call::of::<UpdateQueue>(),
    Call::of::<CreateEvent>(),
    Call::of::<DestroyEvent>(),
    Call::of::<SetEvent>(),
    Call::of::<ResetEvent>(),
    Call::of::<WaitEvents>(),
    Call::of::<DbgRegisterDeprecated>(),
    Call::of::<DbgUnregisterDeprecated>(),
    Call::of::<DbgAddressWatchDeprecated>(),
    Call::of::<DbgWaveControlDeprecated>(),
    Call::of::<SetScratchBackingVa>(),
    Call::of::<GetTileConfig>(),
    Call::of::<SetTrapHandler>(),
    Call::of::<GetProcessAperturesNew>(),
    Call::of::<AcquireVm>(),
    Call::of::<AllocMemoryOfGpu>(),
    Call::of::<FreeMemoryOfGpu>(),
    Call::of::<MapMemoryToGpu>(),
    Call::of::<UnmapMemoryFromGpu>(),
    Call::of::<SetCuMask>(),
    Call::of::<GetQueueWaveState>(),
    Call::of::<GetDmabufInfo>(),
    Call::of::<ImportDmabuf>(),
    Call::of::<AllocQueueGws>(),
    Call::of::<SmiEvents>(),
    Call::of::<Svm>(),
    Call::of::<SetXnackMode>(),
    Call::of::<CriuOp>(),
    Call::of::<AvailableMemory>(),
    Call::of::<ExportDmabuf>(),
    Call::of::<RuntimeEnable>(),
    Call::of::<DbgTrap>(),
    Call::of::<CreateProcess>(),
    Call::of::<Profiler>(),
];

/// The call with this [number](crate::Request::number).
pub fn call(number: u8) -> Option<&'static Call> {
    CALLS.iter().find(|call| call.request.number() == number)
}

/// The name of the call with this [number](crate::Request::number), such as `"CREATE_QUEUE"`.
pub fn name_of(number: u8) -> Option<&'static str> {
    call(number).map(|call| call.name)
}
