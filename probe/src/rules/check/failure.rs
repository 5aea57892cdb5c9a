//! A step that gave an error, or never came back.

use kfd_thunk::Errno;
use kfd_thunk::rules::Rule;

use super::result::StageResult;
use crate::collect;
use crate::findings::Cause;
use crate::findings::access::HiddenBy;
use crate::findings::gpu_fault::{PageFault, Reset};
use crate::findings::memory::Memory;
use crate::findings::pages::{LargePages, NoAddresses};
use crate::findings::refusal::QueueRefused;
use crate::findings::steps::BadStep;
use crate::findings::work::{Lost, QueueException};
use crate::knowledge::context::Context;
use crate::model::log::Topic;
use crate::model::{Attempt, BrokenRule, Failure, FailureKind, Finding, Observation, Stage};
use crate::rules::calls;

pub(super) fn result(
    cx: Context<'_>,
    failure: &Failure,
    attempt: &Attempt,
    log: &[String],
) -> StageResult {
    use FailureKind::{QueueNotDestroyed, QueueRefused, TrapAreaHazard};

    let on_queue = matches!(failure.kind, QueueRefused(_) | QueueNotDestroyed);
    let step = attempt.step.as_ref().map(|step| step.action.as_str());
    let during = step.map_or(String::new(), |step| format!("In the step \"{step}\": "));
    let finding = (failure.errno)
        .and_then(|errno| calls::scheduler_timeout(cx, Errno(errno), on_queue, log))
        .unwrap_or_else(|| finding(cx, failure))
        .observed_first([during + &failure.message])
        .fact("errno", failure.errno.map(|errno| -errno))
        .fact("step", step);
    // The rest of a refusal's message is its explanation, which the finding has.
    let line = match (&failure.kind, failure.errno) {
        (QueueRefused(_), Some(errno)) => format!("CREATE_QUEUE failed: {}", Errno(errno)),
        (TrapAreaHazard, _) => "not tried, since it can oops this kernel".into(),
        _ => failure.message.clone(),
    };
    StageResult::fail(line, finding)
}

pub(super) fn finding(cx: Context<'_>, failure: &Failure) -> Finding {
    match &failure.kind {
        FailureKind::Open { path, access } => {
            calls::cannot_open(cx, path, Errno(failure.errno.unwrap_or(0)), access.as_ref())
        }
        FailureKind::TrapAreaHazard => LargePages::TrapArea.finding(cx).fact("kernel", cx.kernel()),
        FailureKind::NoAddresses => NoAddresses.finding(cx),
        FailureKind::QueueRefused(broken) => refusal(cx, broken),
        FailureKind::MemoryFault { address } => PageFault::InProbe(*address).finding(cx),
        FailureKind::GpuReset => Reset::InStage.finding(cx),
        FailureKind::QueueFault => QueueException::InProbe.finding(cx),
        FailureKind::Timeout => Lost::Somewhere.finding(cx),
        FailureKind::Mismatch => Memory::Mismatch.finding(cx),
        FailureKind::Other if cx.gpu.is_some_and(|gpu| gpu.hidden) => {
            HiddenBy::Cgroup(1).finding(cx)
        }
        FailureKind::QueueNotDestroyed | FailureKind::Other => BadStep::Failed.finding(cx),
    }
}

/// The driver has refused sizes that were computed for the real chip.
fn refusal(cx: Context<'_>, broken: &[BrokenRule]) -> Finding {
    let [rule] = broken else {
        return QueueRefused::Undecided(None).finding(cx).inferred(match broken {
            [] => "The arguments break no rule that is known.",
            _ => "Kernels differ, and the arguments alone do not decide which of those rules this one has.",
        });
    };
    match cx.large_pages().is_some() && (rule.is(Rule::EopMapping) || rule.is(Rule::EopSize)) {
        true => LargePages::Eop.finding(cx),
        false => QueueRefused::By(&format!("rule {}", rule.name)).finding(cx)
            .inferred("The rule is worked out from the arguments and the errno: the driver does not name it."),
    }
    .fact("rule", &*rule.name)
    .fact("sent", rule.sent)
    .fact("wanted", rule.wanted)
}

/// The worker hung or died.
pub(super) fn lost(cx: Context<'_>, stage: Stage, attempt: &Attempt) -> StageResult {
    let (step, how) = (attempt.step.as_ref(), attempt.observation.loss());
    let name = step.map_or(format!("the start of {stage}"), ToString::to_string);
    let what = &format!("{name} {}", how.unwrap_or_default());
    let finding = match &attempt.observation {
        Observation::Crashed { stderr, .. } => (BadStep::Crashed { what }.finding(cx))
            .observed_all(
                stderr
                    .lines()
                    .map(|line| format!("The worker said: {line}")),
            ),
        _ => {
            let after_oops = collect::log::digest(&attempt.log).has(Topic::Crash);
            BadStep::Hung { what, after_oops }.finding(cx)
        }
    };
    let finding = finding
        .fact("stage", stage.to_string())
        .fact("step", step.map(|step| &*step.action))
        .fact("call", step.and_then(|step| step.call.as_deref()));
    StageResult::fail(what, finding)
}
