//! `libhsakmt.so.1`: the C interface of ROCm 6.1's and 6.2's thunk, on [`kfd_thunk::raw`].
//!
//! AMD's headers declare it, and `docs/hsakmt.md` says where it differs from AMD's library. It has
//! no Rust interface: Rust programs use `kfd-thunk`.
//!
//! `exports.rs` lists every C function with the method of `Library` that does its work. What this
//! crate adds to the thunk is what the C interface implies: node numbers, finding objects by
//! address, statuses, and the `HSA_*` variables. Pointers, panics and the log are [`kfd_boundary`]'s.

mod abi;
mod boundary;
mod device;
mod event;
mod exports;
mod libdrm;
mod library;
mod loans;
mod machine;
mod memory;
mod queue;
mod ring;
mod settings;
#[cfg(test)]
mod tests;
mod topology;
