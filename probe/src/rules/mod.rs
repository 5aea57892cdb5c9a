//! From evidence to a cause, for a check, a log, a trace, a binary and `run`. Every function is pure.

mod calls;
pub(crate) mod check;
pub(crate) mod history;
pub(crate) mod isa;
pub(crate) mod log;
mod quotes;
pub(crate) mod run;
pub(crate) mod trace;
