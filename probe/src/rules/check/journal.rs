//! What the journal says of earlier runs, and what is wrong with the journal itself.

use std::path::Path;

use crate::model::finding::{Finding, Id, Severity};
use crate::model::journal::Trouble;
use crate::model::journal::Unfinished;

const ON_A_DISK: &str = "Pass --journal FILE, with a file on a disk.";

/// `held_back` says that this run will leave out a stage because of it.
pub(crate) fn earlier_run(unfinished: &Unfinished, held_back: bool) -> Finding {
    let Unfinished {
        gpu,
        step,
        reached,
        rebooted,
        how,
        found,
    } = unfinished;
    let stage = &step.stage;
    let severity = if held_back {
        Severity::Error
    } else {
        Severity::Warning
    };
    let on = gpu
        .as_ref()
        .map_or(String::new(), |gpu| format!(", on the GPU at {gpu}"));
    let summary =
        format!("An earlier run never got past the step {step} of the {stage} stage{on}.");
    let finding = Finding::new(severity, Id::PreviousRunDied, summary)
        .observed("That is the last step that it wrote to the journal.")
        .observed_all(
            how.iter()
                .map(|how| format!("That run saw that the step {how}.")),
        )
        .observed_all(
            found
                .iter()
                .map(|fault| format!("Before that, it had found {fault}")),
        )
        .observed(match rebooted {
            Some(true) => "The boot id has changed: the machine was rebooted.",
            Some(false) => "The boot id is the same: the machine stayed up.",
            None => "The boot id is unknown.",
        });
    let finding = match (unfinished.is_suspect(), how) {
        (false, None) => finding.inferred("That run was killed or interrupted, so the step will be tried again."),
        (false, Some(_)) => finding.inferred("The step will be tried again, but the GPU may still be stuck."),
        (true, _) => finding
            .inferred("That step may have locked or crashed the machine. The journal shows where, not why; a power cut, or a kill followed by a restart, looks the same.")
            .caution("--force takes that step again, and may lock the machine again. Save your work first.")
            .remedy("Look for the kernel's last words: `journalctl -k -b -1`, and /sys/fs/pstore. If there are none, attach a serial console or netconsole.")
            .remedy(format!("Then run with --force, as far as the {reached} stage. Until such a run has survived, the {stage} stage is left out on that GPU; if the GPU is gone, --force forgets it.")),
    };
    finding
        .fact("stage", stage.clone())
        .fact("step", step.action.clone())
        .fact("call", step.call.clone())
        .fact("bdf", gpu.clone())
        .fact("rebooted", *rebooted)
}

pub(crate) fn trouble(trouble: &Trouble) -> Finding {
    match trouble {
        Trouble::Volatile(path) => volatile(Path::new(path)),
        Trouble::Unavailable(reason) => unavailable(reason),
    }
}

fn volatile(path: &Path) -> Finding {
    let summary =
        "The journal is on a tmpfs: if a step locks the machine, the next run cannot say which.";
    Finding::new(Severity::Warning, Id::JournalVolatile, summary)
        .observed(format!("{} is kept in memory.", path.display()))
        .remedy(ON_A_DISK)
        .fact("path", path.display().to_string())
}

fn unavailable(reason: &str) -> Finding {
    let summary =
        "No journal is being kept: if a step locks the machine, the next run cannot say which.";
    Finding::new(Severity::Warning, Id::JournalUnavailable, summary)
        .observed(reason)
        .remedy(ON_A_DISK)
}
