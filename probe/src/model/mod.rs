//! Data, and pure functions of it. Nothing here reads a file or gives advice.

mod error;
pub(crate) mod facts;
pub(crate) mod finding;
pub(crate) mod isa;
pub(crate) mod journal;
pub(crate) mod log;
pub(crate) mod observation;
pub(crate) mod origin;
pub(crate) mod rocm;
pub(crate) mod stage;
mod text;
pub(crate) mod trace;
pub(crate) mod transcript;
pub(crate) mod units;
pub(crate) mod verdict;

pub(crate) use error::Fatal;
pub(crate) use text::{file_name, printable};
