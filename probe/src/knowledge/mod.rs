//! Tables of what is known: boards, chips, ROCm's releases and variables, and registers.

pub(crate) mod boards;
pub(crate) mod chips;
pub(crate) mod context;
mod occupancy;
pub(crate) mod registers;
pub(crate) mod releases;
pub(crate) mod variables;
