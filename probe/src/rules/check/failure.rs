//! A step that gave an error, or never came back.

use kfd_thunk::rules::Rule;
use kfd_thunk::{Errno, Gfx};

use super::{StageResult, access};
use crate::collect;
use crate::findings::remedies::DRIVER_DEBUG;
use crate::knowledge::context::Context;
use crate::knowledge::kernels;
use crate::model::finding::{Finding, Id, Severity, hex};
use crate::model::log::Topic;
use crate::model::observation::{Attempt, BrokenRule, Failure, FailureKind, Observation};
use crate::model::stage::Stage;

const UPDATE: &str = "Update linux-firmware and the kernel together, and reboot: the scheduler \
    may not recover by itself.";
pub(crate) const REPORT: &str = "If that does not help, report the output of `sudo kfdprobe -v`.";

pub(crate) fn verdict(
    context: Context<'_>,
    failure: &Failure,
    attempt: &Attempt,
    log: &[String],
) -> StageResult {
    let on_queue = matches!(
        failure.kind,
        FailureKind::QueueRefused(_) | FailureKind::QueueNotDestroyed
    );
    let mut finding = (failure.errno)
        .and_then(|errno| scheduler_timeout(context, Errno(errno), on_queue, log))
        .unwrap_or_else(|| finding(context, failure));
    let step = attempt.step.as_ref().map(|step| step.action.as_str());
    let during = step.map_or(String::new(), |step| format!("In the step \"{step}\": "));
    finding
        .evidence
        .insert(0, format!("{during}{}", failure.message));
    let finding = finding
        .fact("errno", failure.errno.map(|errno| -errno))
        .fact("step", step);
    // The rest of a refusal's message is its explanation, which the finding has.
    let line = match (&failure.kind, failure.errno) {
        (FailureKind::QueueRefused(_), Some(errno)) => {
            format!("CREATE_QUEUE failed: {}", Errno(errno))
        }
        (FailureKind::TrapAreaHazard, _) => "not tried, since it can oops this kernel".into(),
        _ => failure.message.clone(),
    };
    StageResult::fail(line, finding)
}

/// The driver accepted the request, and then the GPU's scheduler did not answer. Without a line in
/// the log, that is believed only of a call `on_queue`.
pub(crate) fn scheduler_timeout(
    context: Context<'_>,
    errno: Errno,
    on_queue: bool,
    log: &[String],
) -> Option<Finding> {
    let digest = collect::log::digest(log);
    let message = (digest.of(Topic::Mes)).find_map(|record| record.fields.text("message"));
    let has_mes = context
        .gfx()
        .and_then(|gfx| gfx.parse().ok())
        .map(Gfx::has_mes);
    let mes = || {
        Finding::error(
            Id::MesTimeout,
            "The GPU's MES scheduler did not answer the driver.",
        )
        .fact("message", message)
    };
    let finding = match (errno, has_mes) {
        (Errno::ETIME | Errno::ETIMEDOUT, _) if message.is_some() => mes(),
        (Errno::ETIMEDOUT, Some(true)) if on_queue => mes(),
        (Errno::ETIME, Some(false)) if on_queue => Finding::error(
            Id::HiqTimeout,
            "The GPU's hardware scheduler did not answer the driver.",
        ),
        _ => return None,
    };
    let finding = finding
        .inferred("The arguments are not to blame. Either the firmware has hung, or it cannot read the driver's request or write its answer, which are both in system memory.")
        .remedies(context.try_as_root())
        .remedy(UPDATE)
        .remedies(context.try_passthrough());
    Some(finding.fact("bdf", context.gpu.and_then(|gpu| gpu.address.clone())))
}

pub(crate) fn finding(context: Context<'_>, failure: &Failure) -> Finding {
    match &failure.kind {
        FailureKind::Open { path, access } => {
            access::cannot_open(context, path, Errno(failure.errno.unwrap_or(0)), access.as_ref())
        }
        FailureKind::TrapAreaHazard => Finding::error(
            Id::PageSizeMismatch,
            "At this page size, acquiring the GPU can oops this kernel, so it was not tried.",
        )
        .inferred("This goes by the kernel's version alone. Any ROCm program, even rocminfo, makes the same call.")
        .caution("Without the fix, --force can crash the kernel.")
        .remedy(format!("Use {}, or boot a kernel with 4K pages.", kernels::TRAP_AREA))
        .remedy("If this kernel has the fix (commit 4487571ef17a) despite its version, run again with --force.")
        .fact("page_size", context.host.platform.page_size)
        .fact("kernel", context.kernel()),
        FailureKind::NoAddresses => {
            Finding::error(Id::VaSpaceTooSmall, "This process has no free addresses that the GPU can use.")
                .remedy("Lift any limit on address space (ulimit -v), or use a kernel with 48-bit addresses.")
        }
        FailureKind::QueueRefused(broken) => refusal(context, broken),
        FailureKind::MemoryFault { address } => {
            Finding::error(Id::GpuPageFault, format!("The GPU's MMU refused an access at {address:#x}."))
                .inferred("The probe's packets name only mapped memory. So the GPU saw other page tables, or other packets, than the CPU wrote.")
                .remedies(context.try_as_root())
                .remedy("Update linux-firmware and the kernel together.")
                .remedy(REPORT)
                .fact("address", hex(*address))
        }
        FailureKind::GpuReset => Finding::error(Id::GpuReset, "The GPU was reset during this stage.")
            .inferred("Any process's hang can cause a reset, so this step need not be what did.")
            .remedy("Read what dmesg has before \"GPU reset begin\".")
            .remedy("Stop other programs that use the GPU, and run the check again."),
        FailureKind::QueueFault => Finding::error(Id::QueueException, "The GPU stopped the queue over one of the probe's packets.")
            .inferred("Either the packet is wrong for this firmware, which is a fault of kfdprobe's, or the GPU read something other than the CPU wrote.")
            .remedy("Update linux-firmware and the kernel together.")
            .remedy(REPORT),
        FailureKind::Timeout => Finding::error(Id::QueueStalled, "Work did not complete, and the evidence does not say where it was lost.")
            .remedies(context.try_as_root())
            .remedy("Stop other programs that use the GPU, and run the check again.")
            .remedies(context.try_passthrough())
            .remedy(REPORT),
        FailureKind::Mismatch => {
            Finding::error(Id::MemoryMismatch, "The CPU read back something other than it wrote.")
                .inferred("No GPU work had touched the buffer. In VRAM, all ones means that the card is not answering.")
                .remedy("Look at the link with `sudo lspci -vv`, and for AER errors in dmesg.")
                .remedy("Reseat the card or its riser, or set a lower PCIe speed in the firmware.")
        }
        FailureKind::Other if context.gpu.is_some_and(|gpu| gpu.hidden) => access::hidden(Severity::Error, 1),
        FailureKind::QueueNotDestroyed | FailureKind::Other => Finding::error(Id::StepFailed, "A step failed, and the evidence does not show why.")
            .remedies(context.try_as_root())
            .remedy(DRIVER_DEBUG)
            .remedy(REPORT),
    }
}

/// The driver has refused sizes that were computed for the real chip.
pub(crate) fn refusal(context: Context<'_>, broken: &[BrokenRule]) -> Finding {
    let [rule] = broken else {
        let undecided = match broken {
            [] => "The arguments break no rule that is known.",
            _ => {
                "Kernels differ, and the arguments alone do not decide which of those rules this one has."
            }
        };
        return Finding::error(
            Id::QueueCreateFailed,
            "The driver refused a queue, and the evidence does not decide why.",
        )
        .inferred(undecided)
        .remedy(DRIVER_DEBUG)
        .remedy(REPORT);
    };
    let finding = match context
        .large_pages()
        .filter(|_| rule.is(Rule::EopMapping) || rule.is(Rule::EopSize))
    {
        Some(pages) => Finding::error(
            Id::PageSizeMismatch,
            format!("With {pages}, this kernel refuses every compute queue."),
        )
        .inferred(
            "It wants an EOP buffer of exactly 4096 bytes, and cannot allocate one that small.",
        )
        .remedy("Use Linux 6.12.75, 6.18.16, 6.19.6, 7.0 or later, or boot a kernel with 4K pages.")
        .fact("page_size", context.host.platform.page_size),
        None => Finding::error(
            Id::QueueRuleBroken,
            format!("The driver refused a queue, by its rule {}.", rule.name),
        )
        .inferred(
            "The rule is worked out from the arguments and the errno: the driver does not name it.",
        )
        .remedy(DRIVER_DEBUG)
        .remedy(REPORT),
    };
    finding
        .fact("rule", rule.name.clone())
        .fact("sent", rule.sent)
        .fact("wanted", rule.wanted)
}

/// The worker hung or died.
pub(crate) fn lost(stage: Stage, attempt: &Attempt) -> StageResult {
    let how = attempt.observation.loss().unwrap_or_default();
    let step = attempt
        .step
        .as_ref()
        .map_or(format!("the start of {stage}"), ToString::to_string);
    let summary = format!("The step {step} {how}.");
    let finding = match &attempt.observation {
        Observation::Crashed { stderr, .. } => Finding::error(Id::StepCrashed, summary)
            .observed_all(stderr.lines().map(|line| format!("The worker said: {line}")))
            .inferred("SIGBUS at an access to the card means that the bus refused it. SIGKILL comes from a person, or from the kernel when memory runs out.")
            .remedy("Read the end of dmesg.")
            .remedy(REPORT),
        _ => Finding::error(Id::StepHung, summary)
            .observed("That is longer than any of the driver's own timeouts. The worker has been abandoned.")
            .inferred(match collect::log::digest(&attempt.log).has(Topic::Crash) {
                true => "The kernel oopsed during the step, and has probably killed the thread that took it.",
                false => "This shows where it stops, not why. A thread that is stuck in the driver cannot be killed.",
            })
            .remedy("Save what the kernel knows while the machine is up: echo w | sudo tee /proc/sysrq-trigger; sudo dmesg > hang.log")
            .remedy("Reboot before using the GPU again, and report that log with this output."),
    };
    let finding = finding
        .fact("stage", stage.to_string())
        .fact(
            "step",
            attempt.step.as_ref().map(|step| step.action.clone()),
        )
        .fact(
            "call",
            attempt.step.as_ref().and_then(|step| step.call.clone()),
        );
    StageResult::fail(format!("{step} {how}"), finding)
}
