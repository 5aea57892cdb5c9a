//! The verdict on all the files together.

use crate::findings::undecided;
use crate::model::isa::{Gpu, Inputs, Outcome};
use crate::model::{Finding, Id, Judgement, warned};

/// The system's and the runtime's own libraries, which a machine that only builds may well lack.
const WITHOUT_CODE: &str = "libamd_comgr libamdhip64 libatomic libc libc++ libc++abi libdl libgcc_s \
    libgomp libhiprtc libhsa-runtime64 libm libpthread librt libstdc++ libutil";

/// `masked` is a variable that hides the machine's GPUs.
pub(crate) fn judge(
    outcome: &Outcome<'_>,
    gpus: &[Gpu],
    masked: Option<&str>,
    has_failed: bool,
) -> Option<Judgement> {
    let (comparison, findings) = (&outcome.comparison, &outcome.findings);
    (!gpus.is_empty() || masked.is_some() || comparison.is_some()).then_some(())?;
    let failure = match comparison {
        _ if !outcome.errors.is_empty() => "Not every file could be read.",
        Some(comparison) if comparison.compared == 0 => "Nothing was compared.",
        _ => "No kernel was looked at.",
    };
    // A comparison leaves out the libraries that both builds load.
    let is_incomplete = !gpus.is_empty() && lacks_a_library(outcome.inputs);
    let doubts = [
        has_failed.then(|| failure.into()),
        masked.map(undecided::hides_all),
        is_incomplete.then(|| undecided::LIBRARY_NOT_FOUND.into()),
        warned(findings.iter().filter(|finding| is_open(finding))),
    ];
    Some(Judgement::new(findings, doubts.into_iter().flatten()))
}

/// Whether a warning leaves open if the program finds its code.
fn is_open(finding: &Finding) -> bool {
    let is_about_running = [Id::KernelRegression, Id::GfxOverrideMismatch].contains(&finding.id);
    !is_about_running && !finding.facts.contains_key("optional")
}

/// Whether a library that was not found could have changed the verdict.
pub(crate) fn lacks_a_library(inputs: &Inputs) -> bool {
    let is_known = |name: &str| {
        let stem = name.split(".so").next().unwrap_or(name);
        stem.starts_with("ld-linux") || WITHOUT_CODE.split(' ').any(|known| known == stem)
    };
    inputs.missing.iter().any(|name| !is_known(name))
}
