//! Whatever reads or runs something. It observes, and draws no conclusion.

pub(crate) mod binary;
pub(crate) mod bundle;
pub(crate) mod caller;
pub(crate) mod choice;
mod client;
pub(crate) mod host;
pub(crate) mod journal;
pub(crate) mod loader;
pub(crate) mod log;
pub(crate) mod machine;
pub(crate) mod paths;
pub(crate) mod preload;
pub(crate) mod ptrace;
pub(crate) mod share;
pub(crate) mod worker;
