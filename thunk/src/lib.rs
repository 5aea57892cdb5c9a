//! A pure-Rust userspace for AMD's `/dev/kfd`, fit to build a GPU runtime on.
//!
//! It needs no ROCm, libdrm or C compiler, and runs on arm64 with any page size.
//!
//! This is a whole program. It adds two vectors on the GPU, and then adds the second again and again
//! by replaying a recording.
//!
//! ```
//! use kfd_thunk::{Kfd, Launch, Result};
//!
//! // kernel void vector_add(global const float *a, global const float *b, global float *c, uint n)
//! const CODE: &[u8] = include_bytes!("../examples/kernels/vector_add.hsaco");
//!
//! fn main() -> Result<()> {
//! #   let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?; /*
//!     let gpu = Kfd::open()?.acquire(0)?;
//! #   */
//!     let add = gpu.load(CODE)?.kernel("vector_add")?;
//!     let mut stream = gpu.stream()?;
//!
//!     let a = stream.upload(&[1.0f32, 2.0, 3.0])?;
//!     let b = stream.upload(&[10.0f32, 20.0, 30.0])?;
//!     let sum = stream.zeros::<f32>(3)?;
//!     let plus_b = |x| Launch::new(&add, [3], [64]).array(x).array(&b).array(&sum).value(3u32);
//!
//!     // SAFETY: the kernel touches the first three floats of each array.
//!     unsafe { stream.launch(plus_b(&a)) }?;
//!     assert_eq!(stream.read(&sum)?, [11.0, 22.0, 33.0]);
//!
//!     let mut recording = stream.recording();
//!     // SAFETY: likewise.
//!     unsafe { recording.launch(&plus_b(&sum)) }?;
//!     for _ in 0..9 {
//!         stream.replay(&mut recording)?;
//!     }
//!     assert_eq!(stream.read(&sum)?, [101.0, 202.0, 303.0]);
//!     Ok(())
//! }
//! ```
//!
//! Without a GPU, `kfd_sim::open("x86-desktop")` from the `kfd-sim` crate can replace `Kfd::open()`.
//!
//! A [`Stream`] is for one thread. Below it are [`Queue`], [`CopyQueue`] and [`Signal`], which threads
//! can share, and below those is [`raw`].
//!
//! # Ownership
//!
//! Every kernel object has one owner, which releases it when dropped. A queue owns its buffers and
//! its unfinished work, so safe code cannot free what the GPU is using. If the driver will not
//! confirm a release, the memory is leaked rather than reused. The crate never exits, and prints
//! only what [kernels print](Module::print_to).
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
mod blit;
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
mod printf;
mod process;
mod queue;
pub mod raw;
mod release;
pub mod rules;
mod runtime;
mod services;
mod signal;
pub mod topology;
mod trap;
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
pub use memory::{Array, Buffer, BufferInfo, DmabufInfo, Hdp, Memory, Pages};
pub use module::{Kernel, Module};
pub use process::Kfd;
pub use queue::{
    Batch, Completion, CopyBatch, CopyQueue, Dependency, Packet, Queue, QueueOptions, Recording,
    Slot, Step, Stream,
};
pub use release::{Hazard, KernelChange, KernelVersion};
pub use signal::Signal;
pub use trap::{Site, Trap, TrapCause};

/// The GPU's page size, whatever the CPU's is.
pub const GPU_PAGE_BYTES: u64 = 4096;
