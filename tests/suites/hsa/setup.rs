//! The two runtimes, and how a program is put on one of them.

use anyhow::Result;
use harness::fixture::{self, LIBRARIES};
use harness::{Guest, Output, quote};

/// The runtime that a program runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Runtime {
    Amds,
    Ours,
}

impl Runtime {
    /// Its folder in the guest. Ours is in none that the loader searches unasked.
    fn folder(self) -> String {
        match self {
            Self::Amds => format!("/{LIBRARIES}"),
            Self::Ours => "/opt/kfd-hsa".into(),
        }
    }

    /// Makes it ready for [`Self::command`].
    pub(crate) fn install(self, guest: &mut Guest) -> Result<()> {
        if self == Self::Amds {
            // AMD's thunk gives the GPU the CPU's addresses for memory that it pins.
            guest.provokes("is above the GPU's 47-bit aperture");
            return Ok(());
        }
        let (library, folder) = (quote(fixture::libhsa_runtime()?), self.folder());
        let copy = format!("mkdir -p {folder} && cp {library} {folder}");
        guest.succeed(copy).map(drop)
    }

    /// A command line whose programs all run on it.
    pub(crate) fn command(self, line: &str) -> String {
        format!("export LD_LIBRARY_PATH={}; {line}", self.folder())
    }

    /// Installs it, and runs a line on it.
    pub(crate) fn run(self, guest: &mut Guest, line: &str) -> Result<Output> {
        self.install(guest)?;
        guest.run(self.command(line))
    }
}
