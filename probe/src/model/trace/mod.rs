//! A program's calls to the GPU driver, and the state that they build.

pub(crate) mod pointees;
mod record;
mod space;

pub(crate) use record::*;
pub(crate) use space::*;
