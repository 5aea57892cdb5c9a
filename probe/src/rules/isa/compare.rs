//! Kernels that are worse than in an older build.

use std::path::Path;

use crate::findings::Cause;
use crate::findings::software::Regression;
use crate::knowledge::context::Context;
use crate::model::Finding;
use crate::model::isa::{Change, Comparison};

pub(crate) fn regression(comparison: &Comparison, old_build: &Path) -> Option<Finding> {
    let (worse, worst) = (&comparison.worse, comparison.worse.first()?);
    let regressions = worse.iter().filter(|change| change.is_regression()).count();
    let cause = Regression {
        regressions,
        worse: worse.len(),
        compared: comparison.compared,
        old_build,
    };
    let shown = if regressions == 0 {
        3
    } else {
        regressions.min(3)
    };
    let finding = (cause.finding(Context::unknown()))
        .observed_all(worse.iter().take(shown).map(Change::describe))
        .fact("gfx", &*worst.gfx);
    Some(finding.fact("kernel", worst.kernel.name()))
}
