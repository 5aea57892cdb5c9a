//! Finding and reading the GPU code in programs, libraries and folders.

mod code;
pub(crate) mod compare;
pub(crate) mod gpus;
pub(crate) mod inputs;
mod offloading;
pub(crate) mod reader;
pub(crate) mod scan;
pub(crate) mod tensile;
