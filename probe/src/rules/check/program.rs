//! Whether the code of `--program` fits the GPUs, by the rules of `kfdprobe isa`.

use itertools::Itertools;

use super::result::StageResult;
use crate::findings::libraries::Unloadable;
use crate::findings::{Cause, undecided};
use crate::knowledge::context::Context;
use crate::knowledge::variables;
use crate::model::isa::{Gpu, Summary, UnmetVersion};
use crate::model::{Finding, Id, Rocm, Status, units};
use crate::rules::isa::{fit, judge};

pub(super) fn result(cx: Context<'_>, code: &Summary) -> StageResult {
    if let Some(UnmetVersion {
        user,
        library,
        version,
    }) = code.unmet_versions.first()
    {
        let finding = (Unloadable::Version(library, version).finding(cx))
            .observed(format!("{user} needs symbols of that version."));
        return StageResult::fail("it is built for another ROCm", finding);
    }
    let (inputs, gpus) = (code.inputs(), gpus(cx));
    let surveys = code.surveys(&inputs);
    if surveys.is_empty() {
        return StageResult::skipped("no AMD GPU code was found");
    }
    let mut findings = fit::findings(&inputs, &surveys, &gpus);
    // The GPU's own stages judge the override.
    findings.retain(|finding| finding.id != Id::GfxOverrideMismatch);
    let chips = gpus.iter().map(Gpu::name).join(", ");
    let files = match &surveys[..] {
        [only] => only.unit.path.display().to_string(),
        all => units::count(all.len(), "file"),
    };
    let (status, what) = match (findings.iter().any(Finding::is_error), findings.is_empty()) {
        (true, _) => (Status::Fail, "does not fit"),
        (false, true) => (Status::Pass, "fits"),
        (false, false) => (Status::Pass, "may fit"),
    };
    StageResult::new(status, format!("the code in {files} {what} {chips}")).with(findings)
}

/// Those that the program would see, or all if a variable hides every one.
fn gpus(cx: Context<'_>) -> Vec<Gpu> {
    let process = &cx.host.process;
    let gpu = |index| {
        let cx = Context::new(cx.host, Some(index));
        let gpu = cx.gpu.filter(|gpu| !gpu.hidden)?;
        let set = cx.gfx_override().map(|(name, value)| (name, value.into()));
        let (xnack, thunk) = (process.variable("HSA_XNACK"), process.rocm.as_ref());
        Some(Gpu::of_machine(
            gpu.chip()?,
            gpu.has_sramecc,
            set,
            xnack,
            thunk.and_then(Rocm::sizes_as),
        ))
    };
    let all = Vec::from_iter((0..cx.host.gpus.list.len()).filter_map(gpu));
    let visible = variables::visible(all.clone(), |name| process.variable(name).map(Into::into));
    Gpu::kinds(visible.unwrap_or(all))
}

pub(super) fn doubt(code: &Summary) -> Option<String> {
    let inputs = code.inputs();
    if let Some(error) = code.errors.first().filter(|_| !inputs.units.is_empty()) {
        Some(format!("Not all of the program could be read ({error})."))
    } else if judge::lacks_a_library(&inputs) {
        Some(format!(
            "{} {}.",
            undecided::NOT_LOADED,
            inputs.missing.iter().join(", ")
        ))
    } else {
        inputs.units.is_empty().then(|| undecided::NO_CODE.into())
    }
}
