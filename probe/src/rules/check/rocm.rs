//! Whether the installed ROCm would get its queue.

use kfd_thunk::{Errno, Gfx};

use super::failure;
use super::result::StageResult;
use crate::findings::code::RuntimeTooOld;
use crate::findings::gfx_override::{BadOverride, Flaw};
use crate::findings::pages::{Abort, LargePages};
use crate::findings::queue_size::{self, Certainty};
use crate::findings::{Cause, undecided};
use crate::knowledge::chips::{self, Safety};
use crate::knowledge::context::Context;
use crate::knowledge::variables::{self, USE_SVM};
use crate::model::{
    ALIGNMENT_ASSERTION, Failure, Finding, OVERRIDE, Rocm, RocmAnswer, RocmTrial, SaveArea, Size,
    Status, Swap, WrongSize,
};
use crate::rules::calls;

const BY_VERSION: &str =
    "This goes by the runtime's version alone: it was not run, and may have been patched.";

pub(super) fn result(cx: Context<'_>, trial: &RocmTrial) -> StageResult {
    let cx = cx.with_rocm(trial.rocm.thunk, trial.rocm.swap());
    let mut result = answer(cx, trial);
    let abort = aborts(cx, &trial.rocm);
    if abort.is_some() && result.status != Status::Fail {
        result.status = Status::Fail;
        result.line += "; but the runtime is expected to abort at this page size";
    }
    result = (result.with(abort))
        .with(hazardous_svm(cx, &trial.rocm))
        .with(unknown_chip(cx, trial));
    if result.status != Status::Skipped
        && let Some(cause) = impossible_override(cx, trial)
    {
        result.findings.insert(0, cause);
        if result.status == Status::Pass {
            result.status = Status::Fail;
            result.line += ", but the override cannot work on this chip";
        }
    }
    let with_facts = |finding: Finding| {
        (finding.fact("gfx", cx.gfx).fact("kernel", cx.kernel()))
            .fact("thunk", cx.thunk.map(|version| version.to_string()))
            .fact("override", trial.gfx_override.clone())
    };
    result.findings = result.findings.into_iter().map(with_facts).collect();
    result
}

/// What the driver said to its request.
fn answer(cx: Context<'_>, trial: &RocmTrial) -> StageResult {
    let assumed = assumptions(trial);
    let result = |status, what: &str| StageResult::new(status, format!("{assumed}: {what}"));
    let assumption = || [format!("Assumed: {assumed}.")];
    match &trial.answer {
        RocmAnswer::Unknown => result(Status::Skipped, why_unknown(&trial.rocm)),
        RocmAnswer::BadOverride => {
            let value = trial.gfx_override.as_deref().unwrap_or_default();
            let finding = BadOverride(&trial.variable, Flaw::NoVersion).set_to(value, cx);
            result(Status::Fail, "not a version").with([finding])
        }
        RocmAnswer::Accepted(area) => result(Status::Pass, "the driver accepts its queue")
            .with(undersized(cx, area).map(|finding| finding.observed_all(assumption()))),
        RocmAnswer::Refused {
            area,
            refusal,
            wrong,
        } => {
            let errno = refusal.errno.map(|errno| -errno);
            let complete = |found: Finding| found.observed_first(assumption()).fact("errno", errno);
            let findings = refused(cx, area, refusal, wrong).into_iter().map(complete);
            result(Status::Fail, "the driver refuses its queue").with(findings)
        }
    }
}

/// The library and the variable that the answer holds for.
fn assumptions(trial: &RocmTrial) -> String {
    let version = (trial.rocm.thunk_name()).unwrap_or_else(|| "of unknown version".into());
    let library = trial.rocm.library.as_deref().unwrap_or("--rocm");
    let variable = match &trial.gfx_override {
        Some(value) => format!("{}={value}", trial.variable),
        None if trial.under_sudo => {
            format!("no {OVERRIDE} ({})", undecided::DROPPED_BY_SUDO)
        }
        None => format!("no {OVERRIDE}"),
    };
    let kind = (trial.rocm.our_runtime.as_ref()).map_or("thunk", |_| "runtime");
    format!("{kind} {version} ({library}), {variable}")
}

fn why_unknown(rocm: &Rocm) -> &'static str {
    match (rocm.swap(), rocm.fit()) {
        (Swap::Made, Swap::OtherRelease) => "it is not made for this ROCr, which may crash on it",
        (Swap::Made, _) => "it sizes a queue as the next stage does",
        _ if rocm.patched => undecided::PATCHED,
        _ => undecided::UNKNOWN_THUNK,
    }
}

/// A finding for each size that an experiment showed to be wrong.
fn refused(
    cx: Context<'_>,
    area: &SaveArea,
    refusal: &Failure,
    wrong: &[WrongSize],
) -> Vec<Finding> {
    if wrong.is_empty() {
        let seen = format!(
            "{}. Sizes for the real chip do not explain it.",
            refusal.message
        );
        return vec![failure::finding(cx, refusal).observed(seen)];
    }
    let errno = Errno(refusal.errno.unwrap_or(0));
    let tried = |&wrong: &WrongSize| {
        let (argument, sent, accepted) = (calls::argument(wrong.size), wrong.sent, wrong.accepted);
        calls::wrong_size(cx, area, wrong).observed(format!("CREATE_QUEUE with {argument} {sent:#x} fails with {errno:?}. With {accepted:#x}, and nothing else changed, it succeeds."))
    };
    wrong.iter().map(tried).collect()
}

/// An area that the driver lets through, and that the GPU would overrun.
fn undersized(cx: Context<'_>, area: &SaveArea) -> Option<Finding> {
    let origin = calls::wrong_chip(area).filter(|_| area.sent < area.needed)?;
    let certainty = Certainty::Accepted(area.sent.into(), area.needed.into());
    let cause = queue_size::WrongSize(Size::ContextSave, origin, certainty);
    let finding = cause.finding(cx).fact("actual_bytes", area.sent);
    Some(finding.fact("expected_bytes", area.needed))
}

/// With large pages, ROCr would not get as far as a queue.
fn aborts(cx: Context<'_>, rocm: &Rocm) -> Option<Finding> {
    let (rocr, pages) = (rocm.runtime?, cx.large_pages()?);
    let finding = match rocm.asserts_alignment {
        _ if rocr.assumes_4k_pages() && !rocm.patched && rocm.ours.is_none() => {
            LargePages::FixedUnit(Abort::Expected(rocr)).finding(cx).inferred(BY_VERSION)
        }
        Some(true) if rocr.asserts_alignment() => LargePages::Alignment(Abort::Expected(rocr)).finding(cx)
            .observed(format!("The runtime's file has the assertion `{ALIGNMENT_ASSERTION}`."))
            .inferred("The runtime was not run, and may have been patched."),
        None if rocr.asserts_alignment() && rocr.is_known() => LargePages::Alignment(Abort::Expected(rocr)).finding(cx)
            .inferred("This goes by the runtime's version alone. Debian's build has the assertion, and one made with NDEBUG does not."),
        _ => return None,
    };
    Some(finding.observed_first([format!("This kernel has {pages}.")]))
}

/// AMD's thunk keeps a save area in SVM wherever the driver offers it. The trial does not.
pub(super) fn hazardous_svm(cx: Context<'_>, rocm: &Rocm) -> Option<Finding> {
    let is_on = variables::uses_svm(rocm, cx.host.process.variable(USE_SVM));
    (is_on && cx.gpu?.offers_svm).then_some(())?;
    let finding = calls::svm_hazard(cx, "ROCm would use", true)?;
    Some(finding.observed("The driver offers SVM on this GPU, and HSA_USE_SVM is not 0."))
}

fn impossible_override(cx: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let value = trial.gfx_override.as_deref()?;
    let judged = chips::judge(cx.gpu?.chip()?, Gfx::from_override(value)?, cx.thunk);
    (judged.safety == Safety::Impossible)
        .then(|| BadOverride(&trial.variable, Flaw::Hopeless(&judged)).set_to(value, cx))
}

fn unknown_chip(cx: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let (real, rocr) = (cx.gpu?.chip()?, trial.rocm.runtime?);
    let gfx = (trial.gfx_override.as_deref().and_then(Gfx::from_override)).unwrap_or(real);
    rocr.lacks(gfx).then(|| {
        (RuntimeTooOld::Predicted(rocr, gfx).finding(cx))
            .observed(format!("The runtime is {rocr}."))
            .inferred(BY_VERSION)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::host::{fixture, rocm};
    use crate::knowledge::context::Host;
    use crate::model::RUNTIME;

    /// For a runtime of this release and with these contents, whose queue the driver accepts.
    fn status(release: &str, contents: &str, page_size: usize) -> Status {
        let link = format!("/opt/rocm/lib/{RUNTIME}");
        let file = format!("{link}.18.{release}");
        let (_folder, root) = fixture(&[(&file, contents.as_bytes())], &[(&link, &file)]);
        let trial = RocmTrial {
            rocm: rocm::find(&root, |_| None).unwrap(),
            variable: OVERRIDE.into(),
            gfx_override: None,
            under_sudo: false,
            answer: RocmAnswer::Accepted(SaveArea {
                sent: 0xaa4000,
                needed: 0xaa4000,
                sized_for: None,
                chip_underestimated: false,
            }),
        };
        let mut host = Host::default();
        host.platform.page_size = Some(page_size);
        result(Context::new(&host, None), &trial).status
    }

    #[test]
    fn only_a_rocr_7_that_has_the_assertion_fails_on_it() {
        let assertion = "\0alignment <= 4096\0";
        assert_eq!(status("70204", assertion, 16384), Status::Fail);
        assert_eq!(status("100100", assertion, 65536), Status::Fail);
        assert_eq!(status("70204", assertion, 4096), Status::Pass);
        assert_eq!(status("70204", "", 16384), Status::Pass);
        assert_eq!(status("60403", assertion, 16384), Status::Pass);
    }

    #[test]
    fn a_rocr_before_6_2_fails_with_large_pages() {
        assert_eq!(status("60102", "", 16384), Status::Fail);
        assert_eq!(status("60102", "", 4096), Status::Pass);
    }
}
