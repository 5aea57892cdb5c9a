//! From evidence to findings, for a check, a log, a trace and a binary.

pub(crate) mod check;
pub(crate) mod history;
pub(crate) mod isa;
pub(crate) mod log;
pub(crate) mod trace;
