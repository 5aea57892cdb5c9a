//! Finding and reading the GPU code in programs, libraries and folders.

mod compressed;
mod inputs;
mod offloading;
pub(crate) mod reader;
pub(crate) mod scan;
mod tensile;
