//! A program's calls to the GPU driver, and the state that they build.

pub(crate) mod pointees;
pub(crate) mod record;
pub(crate) mod space;
