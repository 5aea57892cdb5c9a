//! What `kfdprobe run` needs to choose a program's runtime, and to start it on one of our libraries.

pub(crate) mod environment;
pub(crate) mod layout;
pub(crate) mod library;
pub(crate) mod machine;
pub(crate) mod program;
pub(crate) mod trial;
