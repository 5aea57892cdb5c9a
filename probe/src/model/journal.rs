//! What the journal records, and what it tells of earlier runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::stage::Stage;

/// XDG's state folder in a home folder, and the journal in that.
pub(crate) const STATE_FOLDER: &str = ".local/state";
pub(crate) const IN_STATE_FOLDER: &str = "kfdprobe/journal.jsonl";

/// One thing that is done to the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Step {
    /// The stage that it belongs to. For teardown, the stage that made the object.
    pub stage: String,
    /// Such as "create an AQL queue".
    #[serde(rename = "step")]
    pub action: String,
    /// The ioctl within the action, if it has come to one.
    pub call: Option<String>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.action)?;
        self.call.iter().try_for_each(|call| write!(f, " ({call})"))
    }
}

/// A GPU's PCI address, or `None` for the stages that look at the host.
pub(crate) type Subject = Option<String>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Record {
    Run {
        kfdprobe_journal: u32,
        /// `live`, or `sim:` and a board. Runs on one say nothing about another.
        machine: String,
        boot_id: Option<String>,
        unix_time: u64,
    },
    Begin {
        gpu: Subject,
        #[serde(flatten)]
        step: Step,
    },
    /// A fault, in case its report never reaches the screen.
    Found { id: String, summary: String },
    /// The probe outlived the step, but its worker did not come back.
    Lost { gpu: Subject, how: String },
    /// The worker has exited.
    Done { gpu: Subject },
    /// On a board with a reported lock-up, the machine has outlived the stages up to this one.
    Survived { gpu: Subject, stage: Stage },
    /// A forced run found no such GPU any more, so what was unfinished on it is forgotten.
    Gone { gpu: Subject },
}

/// The last step that an earlier run began and did not get past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub gpu: Subject,
    pub step: Step,
    /// The last stage that the run had begun. It is later than the step's if that is teardown.
    pub reached: String,
    /// Whether the machine has restarted. `None` if a boot id is missing.
    pub rebooted: Option<bool>,
    /// What that run itself saw of it.
    pub how: Option<String>,
    /// The faults that it had found by then.
    pub found: Vec<String>,
}

impl Unfinished {
    /// Whether the step may have taken the machine down.
    pub(crate) fn is_suspect(&self) -> bool {
        self.rebooted != Some(false)
    }

    /// Whether `stage` could take the machine down again. The whole stage is held back, since an
    /// object cannot be made without being torn down.
    pub(crate) fn holds_back(&self, stage: Stage) -> bool {
        let died_in = |stage: Stage| self.step.stage == stage.to_string();
        let repeats = match stage {
            _ if died_in(stage) => true,
            // It makes the same calls as `rocm`, and in earnest.
            Stage::Queue => died_in(Stage::Rocm) && self.step.call.is_some(),
            // These repeat an earlier stage's work, which `--skip` alone would let them do.
            Stage::Interrupt | Stage::Shader => died_in(Stage::Signal),
            Stage::Coherence => died_in(Stage::Dma),
            // A runtime does what each stage before it does.
            Stage::Hsa | Stage::Hip => (Stage::all().take_while(|&it| it < stage)).any(died_in),
            // A measurement does much of what any stage does, many times over.
            _ => stage.is_measurement(),
        };
        self.is_suspect() && repeats
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Trouble {
    /// The journal at this path is in memory.
    Volatile(String),
    /// There is no journal, for this reason.
    Unavailable(String),
}
