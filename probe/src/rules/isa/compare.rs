//! Kernels that are worse than in an older build.

use std::path::Path;

use crate::model::finding::{Finding, Id, Severity};
use crate::model::isa::{Change, Comparison};
use crate::model::units;

pub(crate) fn regression(comparison: &Comparison, old: &Path) -> Option<Finding> {
    let worst = comparison.worse.first()?;
    let regressions = comparison
        .worse
        .iter()
        .filter(|change| change.is_regression())
        .count();
    let (severity, count, what) = match regressions {
        0 => (
            Severity::Warning,
            comparison.worse.len(),
            "grew or spilled more scalar registers",
        ),
        count => (
            Severity::Error,
            count,
            "lost occupancy, spilled more or took more scratch",
        ),
    };
    let (kernels, old) = (units::count(count, "kernel"), old.display());
    let summary = format!(
        "{kernels} of {} {what}, against {old}.",
        comparison.compared
    );
    let finding = Finding::new(severity, Id::KernelRegression, summary)
            .observed_all(comparison.worse.iter().take(count.min(3)).map(Change::describe))
            .inferred("This is static evidence from the code objects, not a timing. Such kernels are often slower, but not always.")
            .remedy("Time these kernels in both builds, for instance with rocprofv3 --kernel-trace.")
            .remedy("Compare the compilers and their options. -Rpass-analysis=kernel-resource-usage prints these figures during a build.")
            .remedy("If a new compiler unrolls loops differently, try #pragma unroll with a count, or -mllvm --amdgpu-unroll-threshold-local=600, which cured llama.cpp on gfx1151.")
            .fact("gfx", &*worst.gfx)
            .fact("kernel", worst.kernel.name())
            .fact("regressions", regressions)
            .fact("compared", comparison.compared);
    Some(finding)
}
