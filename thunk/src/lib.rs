//! A pure-Rust userspace for AMD's `/dev/kfd`, fit to build a GPU runtime on.
//!
//! It needs no ROCm, libdrm or C compiler, and runs on arm64 with any page size.
//!
//! ```
//! use std::time::Duration;
//!
//! # fn main() -> kfd_thunk::Result<()> {
//! # let kfd = kfd_sim::open("x86-desktop")?; /*
//! let kfd = kfd_thunk::Kfd::open()?;
//! # */
//! let gpu = kfd.acquire(0)?;
//! let queue = gpu.queue()?;
//!
//! // The GPU waits for one signal, and then counts another down.
//! let (start, finished) = (gpu.signal(1)?, gpu.signal(1)?);
//! queue.batch().after_all([&start])?.decrement(&finished)?.submit()?;
//! start.store(0)?;
//! finished.wait(Duration::from_secs(10))?;
//! # Ok(())
//! # }
//! ```
//!
//! Without a GPU, `kfd_sim::open("x86-desktop")` from the `kfd-sim` crate can replace the first line.
//!
//! # Ownership
//!
//! Every kernel object has one owner, which releases it when dropped. A queue owns its buffers and
//! its unfinished work, so safe code cannot free what the GPU is using. If the driver will not
//! confirm a release, the memory is leaked rather than reused. The crate never prints or exits.
//!
//! # Tracing
//!
//! Every call to the kernel is a [`tracing`] event with the target `kfd_thunk::call`, and carries
//! its decoded arguments, result and duration.

#[cfg(not(all(
    target_os = "linux",
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("KFD serves only 64-bit, little-endian Linux processes");

mod barrier;
mod chips;
mod clock;
pub mod code;
pub mod door;
mod driver;
mod error;
mod event;
mod fault;
pub mod fixes;
mod fork;
mod gfx;
mod gpu;
mod launch;
mod memory;
mod module;
mod process;
mod queue;
pub mod raw;
mod release;
pub mod rules;
mod runtime;
mod signal;
pub mod topology;
mod wait;

pub use clock::Clocks;
pub use error::{Error, Refusal, Result};
pub use event::Event;
pub use fault::{GpuReset, MemoryFault, QueueFault};
pub use gfx::{Gfx, ParseGfxError};
pub use gpu::Gpu;
pub use kfd_sys as sys;
pub use kfd_sys::Errno;
pub use launch::Launch;
pub use memory::{Buffer, BufferInfo, DmabufInfo, Hdp, Memory, Pages};
pub use module::{Kernel, Module};
pub use process::Kfd;
pub use queue::{Batch, Completion, CopyBatch, CopyQueue, Dependency, Packet, Queue, QueueOptions};
pub use release::{Hazard, KernelChange, KernelVersion};
pub use signal::Signal;

/// The GPU's page size, whatever the CPU's is.
pub const GPU_PAGE_BYTES: u64 = 4096;
