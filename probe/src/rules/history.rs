//! What the kernel had logged before a check. The stages say whether the GPU works now.

use crate::model::{Finding, Severity};

/// Those of the `logged` findings that no stage has brought up, as warnings at worst.
pub(crate) fn unreported(logged: &[Finding], reported: &[Finding]) -> Vec<Finding> {
    let repeats = |new: &Finding, old: &Finding| {
        let are_notes = new.severity == Severity::Note && old.severity == Severity::Note;
        new.id == old.id && (are_notes || new.gpu.is_none() && new.summary == old.summary)
    };
    let is_news = |old: &&Finding| !reported.iter().any(|new| repeats(new, old));
    let past = |old: &Finding| Finding {
        severity: old.severity.max(Severity::Warning),
        ..old.clone()
    };
    logged.iter().filter(is_news).map(past).collect()
}
