//! The driver's objects one at a time, for a runtime that lays out its own memory and writes its
//! own packets. `libhsakmt.so.1` and `libhsa-runtime64.so.1` are built on this module.
//!
//! Each object still has one owner, addresses still suit every GPU, sizes still come from the real
//! chip, and a refused queue still names its rule. But a queue keeps neither its ring nor what its
//! packets name alive: the caller orders its own teardown.
//!
//! ```
//! use kfd_thunk::raw::{Placement, QueueRequest};
//! use kfd_thunk::sys::kfd::{AllocFlags, QueueType};
//!
//! # let kfd = kfd_sim::open("x86-desktop")?;
//! let gpu = kfd.acquire(0)?;
//! let addresses = kfd.reserve(1 << 16, &Placement::default())?;
//! let flags = AllocFlags::GTT | AllocFlags::WRITABLE | AllocFlags::COHERENT;
//! let mut ring = gpu.object(flags, 1 << 16, Some(addresses))?;
//! ring.map_for_cpu()?;
//! ring.map_on(&[gpu.id()])?;
//!
//! let request = QueueRequest::new(QueueType::SDMA, ring.address(), 1 << 16);
//! // SAFETY: the ring holds no work, and outlives the queue.
//! let queue = unsafe { gpu.raw_queue(&request, &[ring.mapping()]) }?;
//! queue.destroy()?;
//! # Ok::<(), kfd_thunk::Error>(())
//! ```
#![allow(unsafe_code)]

mod addresses;
mod code;
mod copier;
mod event;
mod object;
mod queue;
mod registers;

pub use addresses::Addresses;
pub use code::Code;
pub use copier::{Copier, Order, Rows, Span};
pub use event::Event;
pub use object::Object;
pub use queue::{Queue, QueueRequest, SavedWaves};
pub use registers::TileConfig;

pub use crate::barrier::{observe, publish};
pub use crate::fork::{PerProcess, notice_fork};
pub use crate::memory::Placement;
