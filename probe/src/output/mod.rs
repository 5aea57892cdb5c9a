//! Text for people and JSON for scripts.

pub(crate) mod catalogue;
mod page;
mod report;
pub(crate) mod topology;

pub(crate) use report::Report;

/// The version of the JSON. Keys may be added to it, but none is renamed or removed.
const SCHEMA: u32 = 1;
