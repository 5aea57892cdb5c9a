//! What became of one run of the user's own ROCr or HIP.
//!
//! A bundle stores these types as they are: add variants and optional fields, and rename none.

use serde::{Deserialize, Serialize};

use super::facts::Library;
use super::rocm::is_runtime;
use super::trace::{Header, Outcome, Record};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    /// Under `sudo`, the id of the user that it ran as.
    pub user: Option<u32>,
    /// kfdprobe set `HSA_USE_SVM=0` for it, which the user's own programs do not get.
    pub svm_turned_off: bool,
    /// `ulimit -v`, in bytes.
    pub address_limit: Option<u64>,
    /// Those of ROCm's libraries that it had loaded.
    pub libraries: Vec<Library>,
    /// If it did not show the GPU: whether ROCr's file has the name of the chip that it is, or poses as.
    pub names_chip: Option<bool>,
    pub progress: Progress,
    pub outcome: Outcome,
    /// How long its last step was allowed.
    pub limit_seconds: u64,
    /// It ran out of time, and then would not die.
    pub is_unkillable: bool,
    /// The last lines that it printed.
    pub last_words: Vec<String>,
    pub header: Header,
    pub records: Vec<Record>,
}

/// What the program that drove the runtime told of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The runtime started, and showed this GPU.
    pub found_gpu: bool,
    /// What it called the chip.
    pub chip: Option<String>,
    /// The size of its last try at reserving addresses, if that was refused.
    pub unreserved: Option<u64>,
    /// `None` if it crashed or hung first.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ending {
    Computed,
    /// `function` is `dlopen` or `dlsym` where `status` is the loader's.
    Error {
        function: String,
        status: String,
    },
    /// The runtime shows so many GPUs, and this is not among them.
    Absent(u32),
    /// kfdprobe has no code for the chip.
    NoKernel,
    /// The first wrong word that `what` left.
    Wrong {
        what: String,
        index: u32,
        found: u32,
        expected: u32,
    },
}

impl Run {
    pub(crate) fn has_worked(&self) -> bool {
        self.progress.ending == Some(Ending::Computed) && self.outcome == Outcome::Exited(0)
    }

    /// Of two runtimes that are loaded, the first is the one in use.
    pub(crate) fn is_on_our_runtime(&self) -> bool {
        let runtime = self.libraries.iter().find(|it| is_runtime(&it.path));
        runtime.is_some_and(Library::is_our_runtime)
    }

    /// Leaves out the calls that succeeded.
    pub(crate) fn abridge(&mut self) {
        (self.records).retain(|record| !matches!(record, Record::Call(call) if call.succeeded()));
        self.records.insert(0, Record::Abridged(true));
    }
}
