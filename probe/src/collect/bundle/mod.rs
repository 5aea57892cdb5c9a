//! A check's recording, packed so that someone else can diagnose it.

pub(crate) mod archive;
pub(crate) mod scrub;
pub(crate) mod select;
pub(crate) mod snapshot;
