//! This library's side of [`kfd_boundary`]: its statuses, its log and its state.

use std::{env, fmt};

use kfd_boundary::{Argument, Log, Verbosity};
pub(crate) use kfd_boundary::{Explain, refuse, require};
use kfd_thunk::raw::{PerProcess, notice_fork};

use crate::abi::{MemFlags, Status};
use crate::library::Library;

pub(crate) type Failure = kfd_boundary::Failure<Status>;
pub(crate) type Outcome<T = ()> = kfd_boundary::Outcome<T, Status>;
pub(crate) type Ptr<T> = kfd_boundary::Ptr<T, Status>;

pub(crate) const LOG: Log = Log {
    name: "libhsakmt",
    // Also how `kfdprobe` tells this library from AMD's.
    identity: concat!("@(#)kfd-hsakmt ", env!("CARGO_PKG_VERSION"), "\0"),
    verbosity,
    trace: |message| tracing::debug!(target: "hsakmt", "{message}"),
};

impl kfd_boundary::Status for Status {
    const SUCCESS: Self = Status::SUCCESS;
    const ERROR: Self = Status::ERROR;
    const INVALID_PARAMETER: Self = Status::INVALID_PARAMETER;
    const NO_MEMORY: Self = Status::NO_MEMORY;
    const NOT_SUPPORTED: Self = Status::NOT_SUPPORTED;
    const LOG: Log = LOG;
}

/// The levels are those of AMD's library.
fn verbosity() -> Verbosity {
    let level = env::var("HSAKMT_DEBUG_LEVEL").ok();
    match level.and_then(|text| text.trim().parse::<u32>().ok()) {
        Some(7..) => Verbosity::EveryCall,
        Some(3..) => Verbosity::EveryReason,
        _ => Verbosity::NewReasons,
    }
}

/// The state that `function` works on. A forked child starts with one that has not been opened.
#[inline]
pub(crate) fn library(function: &str) -> &'static Library {
    static LIBRARY: PerProcess<Library> = PerProcess::new();
    if function == "hsaKmtOpenKFD" {
        notice_fork();
    }
    LIBRARY.get()
}

impl Argument for MemFlags {
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_empty() {
            true => f.write_str("0"),
            false => bitflags::parser::to_writer(self, f),
        }
    }
}
