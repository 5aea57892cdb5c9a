//! The error that ends a command.

/// Why a command could not do its job: bad usage, or input that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Fatal(pub String);
