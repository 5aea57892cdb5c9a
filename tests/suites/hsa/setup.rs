//! The two runtimes, and how a program is put on one of them.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use harness::fixture::{self, LIBRARIES};
use harness::{Guest, Output, captures, quote};

/// The runtime that a program runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Runtime {
    Amds,
    Ours,
}

/// A part of a test's name, the runtime, and the page size in KiB.
pub(crate) type Setting = (&'static str, Runtime, u64);
pub(crate) const SETTINGS: [Setting; 3] = [
    ("amds-4k", Runtime::Amds, 4),
    ("ours-4k", Runtime::Ours, 4),
    ("ours-16k", Runtime::Ours, 16),
];

impl Runtime {
    /// Its folder in the guest. Ours is in none that the loader searches unasked.
    pub(super) fn folder(self) -> String {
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

    /// Installs it, and gives `body` the variables that put a program on it. It then fails unless
    /// the loader took this library for those programs, and never the other.
    pub(crate) fn witnessed<T>(
        self,
        guest: &mut Guest,
        body: impl FnOnce(&mut Guest, &str) -> Result<T>,
    ) -> Result<T> {
        self.install(guest)?;
        let folder = self.folder();
        let start = format!("LD_LIBRARY_PATH={folder} LD_DEBUG=files LD_DEBUG_OUTPUT=/tmp/loader");
        let result = body(guest, &start)?;
        let said = guest
            .succeed("grep -h 'calling init: .*libhsa-runtime' /tmp/loader.*; rm /tmp/loader.*")?;
        let loaded = BTreeSet::from_iter(captures("calling init: (.*)", &said)?);
        let wanted = format!("{folder}/libhsa-runtime64.so.1");
        ensure!(loaded == [&*wanted].into(), "it loaded {loaded:?}");
        Ok(result)
    }

    /// Runs one program, [`Self::witnessed`].
    pub(crate) fn run_witnessed(self, guest: &mut Guest, program: &str) -> Result<Output> {
        self.witnessed(guest, |guest, start| {
            guest.run(format!("{start} {program}"))
        })
    }
}
