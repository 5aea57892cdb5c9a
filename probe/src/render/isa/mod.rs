//! The output of `kfdprobe isa`.

pub(crate) mod json;
pub(crate) mod text;
