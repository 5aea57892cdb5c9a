//! What `kfdprobe run` needs to start a program on our library.

pub(crate) mod environment;
pub(crate) mod library;
pub(crate) mod program;
