//! The boundary between C and a library that is built on `kfd-thunk`.
//!
//! A library implements [`Status`] for its own status type, and defines each function with
//! [`export!`]. The function's work is then ordinary Rust, which returns an [`Outcome`]:
//!
//! - A pointer arrives as a [`Ptr`], which refuses null and needs no alignment.
//! - An error of the thunk's becomes a [`Failure`] through `?` or [`Explain`]. A failure is a
//!   status with a reason, and the reason is printed the first time that it occurs.
//! - A panic becomes [`Status::ERROR`], and never reaches C.
//!
//! `tests/library.rs` is a whole library in a few lines.

mod abi;
mod call;
mod failure;
#[cfg(feature = "headers")]
pub mod headers;
mod log;
mod pointer;

use std::fmt::Debug;

pub use call::{Argument, call, call_for_value, lock};
pub use failure::{Explain, Failure, Outcome, Reason, Rule};
pub use log::{Log, Verbosity};
pub use pointer::Ptr;

/// What a library's functions return, with the values that this crate answers on its behalf.
pub trait Status: Copy + Debug {
    /// The work returned `Ok`.
    const SUCCESS: Self;
    /// A panic, or an error of the thunk's that has no better status.
    const ERROR: Self;
    /// A null pointer, or a [`require!`] that does not hold.
    const INVALID_PARAMETER: Self;
    /// An array from C that is too large to copy.
    const NO_MEMORY: Self;
    /// What the thunk says that the kernel or the chip cannot do.
    const NOT_SUPPORTED: Self;
    /// Where the reasons for the library's statuses go.
    const LOG: Log;
}
