//! Our own HSA runtime, as a remedy.

use super::{Context, Finding, Id};
use crate::knowledge::context::Source;
use crate::knowledge::releases;
use crate::model::Stage;

const COMMAND: &str = "`kfdprobe run --runtime kfd -- PROGRAM`";
const WHAT_IT_IS: &str =
    "which puts kfdprobe's own HSA runtime in place of ROCr, and changes nothing on the system";

impl Context<'_> {
    /// Where nothing can be run. A check tries it instead, and offers it as a [`Retry`].
    pub(super) fn our_runtime(self, verb: &str) -> Option<String> {
        let chip = self.gfx.and_then(|gfx| gfx.parse().ok());
        (self.source != Source::Check && chip.is_none_or(releases::our_runtime_knows))
            .then(|| format!("{verb} {COMMAND}, {WHAT_IT_IS}. It has not run on a physical GPU; `kfdprobe` on the machine tries it."))
    }
}

/// What came of a check's second try, with the stage that was taken and what happened in it.
pub(crate) enum Retry {
    Passed(Stage, String),
    Failed(Stage, String),
    NotInstalled,
}

impl Retry {
    pub(crate) fn added_to(self, mut finding: Finding) -> Finding {
        let tried = |stage, how, what| {
            format!("On kfdprobe's own runtime, the {stage} stage {how}: {what}.")
        };
        match self {
            Self::Passed(stage, what) => {
                // AMD's runtime comes first: after the best remedy, and after the one that keeps it.
                let thunk = (finding.remedy.iter()).position(|it| it.contains("kfdprobe run"));
                let at = finding.remedy.len().min(thunk.unwrap_or(0) + 1);
                let remedy = format!("Or use {COMMAND}, {WHAT_IT_IS}. It has just passed here, but has not run on a physical GPU in kfdprobe's own testing.");
                finding.remedy.insert(at, remedy);
                (finding.observed(tried(stage, "passed", what))).fact("kfd_hsa", "passed")
            }
            Self::Failed(stage, what) => {
                (finding.observed(tried(stage, "failed too", what))).fact("kfd_hsa", "failed")
            }
            // Only of these is it known that ours avoids them.
            Self::NotInstalled if matches!(finding.id, Id::PageSizeMismatch | Id::CwsrSizeMismatch) => finding
                .observed("kfdprobe's own runtime was not tried, since it is not installed. The packages have it."),
            Self::NotInstalled => finding,
        }
    }
}
