//! What a compute queue's firmware reads: AQL packets, and the queue, signal and kernel structures
//! that they refer to.
//!
//! Addresses are the GPU's. A signal's handle is the address of its [`AmdSignal`], or zero for
//! none. These types describe bytes: memory that the GPU shares still needs volatile or atomic
//! access, and a packet's first four bytes go into the ring last, in one store.

pub(crate) mod descriptor;
pub(crate) mod header;
pub(crate) mod packet;
pub(crate) mod pm4;
pub(crate) mod queue;

pub use self::{descriptor::*, header::*, packet::*, pm4::*, queue::*};
