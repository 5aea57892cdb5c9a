//! Data, and pure functions of it. Nothing here reads a file or gives advice.

mod error;
mod facts;
mod finding;
pub(crate) mod isa;
pub(crate) mod journal;
pub(crate) mod log;
mod observation;
mod origin;
pub(crate) mod plan;
mod rocm;
pub(crate) mod run;
pub(crate) mod runtime;
mod sort;
mod stage;
mod text;
pub(crate) mod trace;
mod transcript;
pub(crate) mod units;
mod verdict;
pub(crate) mod vitals;

pub(crate) use error::Fatal;
pub(crate) use facts::*;
pub(crate) use finding::*;
pub(crate) use observation::*;
pub(crate) use origin::*;
pub(crate) use rocm::*;
pub(crate) use sort::sort_by_key;
pub(crate) use stage::*;
pub(crate) use text::{file_name, printable};
pub(crate) use transcript::*;
pub(crate) use verdict::*;
