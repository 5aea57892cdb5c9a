//! The `hsa` and `hip` stages: whether to run the user's ROCm, and what a run shows.

mod causes;
pub(crate) mod retry;
mod words;

use itertools::Itertools;

use super::result::StageResult;
use super::rocm;
use crate::findings::gfx_override::{BadOverride, Flaw};
use crate::knowledge::chips::{self, Safety};
use crate::knowledge::context::{Context, Host};
use crate::model::journal::Step;
use crate::model::runtime::{Ending, Run};
use crate::model::trace::Outcome;
use crate::model::{Finding, Id, Severity, Stage, Status};
use crate::rules::trace::Analysis;

/// Why there is no runtime for this stage to run, if there is none.
pub(crate) fn absence(host: &Host, stage: Stage, is_simulated: bool) -> Option<&'static str> {
    let process = &host.process;
    Some(match (&process.rocm, &process.rocr) {
        _ if is_simulated => "ROCm cannot run on a simulated board",
        (_, Some(_)) if stage == Stage::Hip && process.hip.is_none() => "no HIP found",
        (_, Some(_)) => return None,
        (None, None) => "no ROCm found",
        (Some(rocm), None) if rocm.library.is_none() => "--rocm assumes a ROCm, and runs none",
        (Some(_), None) => "the bundle is older than this stage",
    })
}

/// The result in place of a run that could do harm. A runtime refuses a chip that does not exist,
/// so that can be tried.
pub(crate) fn hazard(cx: Context<'_>, may_write_vram: bool) -> Option<StageResult> {
    let is_hopeless = |it: &chips::Override| {
        it.safety == Safety::Impossible && chips::known().any(|chip| chip == it.posing_as)
    };
    if let Some(judged) = cx.judged_override().filter(is_hopeless) {
        let (variable, value) = cx.gfx_override()?;
        let finding = (BadOverride(&variable, Flaw::Hopeless(&judged)).set_to(value, cx))
            .fact("gfx", cx.gfx)
            .fact("override", value);
        let line = "not tried, since another generation's code can hang the GPU";
        return Some(StageResult::fail(line, finding));
    }
    (!may_write_vram)
        .then(|| StageResult::not_run("ROCm has the CPU write to VRAM, which here needs --force"))
}

pub(super) fn result(cx: Context<'_>, stage: Stage, run: &Run, step: Option<&Step>) -> StageResult {
    let what = what_happened(stage, run, step);
    let (setting, traced) = (setting(cx, stage, run), traced(cx, run));
    let mut result = if run.has_worked() {
        // Of what was refused on the way, only this is known to matter later.
        let lasts = |it: &Finding| it.id == Id::PageSizeMismatch && it.severity != Severity::Note;
        let warn = |it: Finding| it.with_severity(Severity::Warning);
        StageResult::pass(what).with(traced.into_iter().filter(lasts).map(warn))
    } else if let Some(variable) = causes::hider(cx, stage, run) {
        StageResult::skipped(format!("{variable} hides this GPU"))
    } else if run.progress.ending == Some(Ending::NoKernel) {
        StageResult::skipped(what)
    } else {
        let complete = |finding: Finding| {
            let said = run
                .last_words
                .iter()
                .map(|line| format!("It printed: {line}"));
            (finding.observed_first([format!("Tried {setting}."), format!("{what}.")]))
                .observed_all(said)
                .fact("stage", stage.to_string())
                .fact("step", step.map(|step| &*step.action))
                .or_fact("gfx", cx.gfx)
                .or_fact("override", cx.gfx_override().map(|(_, value)| value))
        };
        let findings = causes::of(cx, stage, run, &what, traced)
            .into_iter()
            .map(complete);
        StageResult::new(Status::Fail, &what).with(findings)
    };
    result.line = format!("{setting}: {}", result.line);
    result.with(svm_warning(cx, run))
}

/// The libraries, and whatever else differed from this process.
fn setting(cx: Context<'_>, stage: Stage, run: &Run) -> String {
    let libraries = run.libraries.iter().map(ToString::to_string);
    let process = &cx.host.process;
    let unloaded = if stage == Stage::Hip {
        &process.hip
    } else {
        &process.rocr
    };
    let none = (unloaded.clone()).filter(|_| run.libraries.is_empty());
    let user = run.user.map(|id| format!("as user {id}"));
    let svm = run.svm_turned_off.then(|| "with HSA_USE_SVM=0".into());
    libraries.chain(none).chain(user).chain(svm).join(", ")
}

fn what_happened(stage: Stage, run: &Run, step: Option<&Step>) -> String {
    let name = match stage {
        Stage::Hip => "HIP",
        _ if run.is_on_our_runtime() => "kfdprobe's runtime",
        _ => "ROCr",
    };
    let step = step.map_or("its start".into(), |step| format!("the step {step}"));
    let chip = run.progress.chip.as_deref().unwrap_or("the chip");
    match (&run.progress.ending, run.outcome) {
        _ if run.has_worked() && stage == Stage::Hip => {
            format!("a fill, a {chip} kernel and copies gave the right results")
        }
        _ if run.has_worked() => format!("a {chip} kernel gave the right result"),
        (Some(Ending::Error { function, status }), _) => format!("{function} gave {status}"),
        (Some(Ending::Absent(0)), _) => format!("{name} shows no GPU"),
        (Some(Ending::Absent(_)), _) => format!("{name} shows other GPUs, and not this one"),
        (Some(Ending::NoKernel), _) => format!("no built-in kernel for {chip}"),
        (
            Some(Ending::Wrong {
                what,
                index,
                found,
                expected,
            }),
            _,
        ) => {
            format!("After {what}, word {index} was {found:#x}, not {expected:#x}")
        }
        (_, Outcome::TimedOut) => {
            format!(
                "{name} hung: {step} did not return within {} s",
                run.limit_seconds
            )
        }
        (_, outcome) => format!("{name} {outcome} in {step}"),
    }
}

/// What `kfdprobe trace` would say of the run.
fn traced(cx: Context<'_>, run: &Run) -> Vec<Finding> {
    let mut analysis = Analysis::in_check(run.header.clone(), cx.host);
    run.records
        .iter()
        .for_each(|record| _ = analysis.take(record));
    let mut findings = analysis.findings();
    // A process's id means nothing once it has gone.
    findings
        .iter_mut()
        .for_each(|it| _ = it.facts.shift_remove("pid"));
    findings
}

fn svm_warning(cx: Context<'_>, run: &Run) -> Option<Finding> {
    run.svm_turned_off.then_some(())?;
    let finding = rocm::hazardous_svm(cx, cx.host.process.rocm.as_ref()?)?;
    Some(
        finding
            .observed("kfdprobe ran the runtime with HSA_USE_SVM=0. Your programs need the same."),
    )
}
