//! Why a traced CREATE_QUEUE was refused.

use kfd_thunk::rules::{self, Formula, Rule, RuleSet, Violation};
use kfd_thunk::sys::kfd::{CreateQueue, QueueType};
use kfd_thunk::topology::Node;
use kfd_thunk::{Errno, Gfx};

use super::caller::Caller;
use super::ledger::Weight;
use super::reason::Explained;
use crate::findings::Cause;
use crate::findings::pages::LargePages;
use crate::findings::queue_size::{self, Certainty, Origin};
use crate::findings::refusal::QueueRefused;
use crate::knowledge::releases::Release;
use crate::model::trace::Call;
use crate::model::{Finding, OVERRIDE, SaveArea, Size, WrongSize};
use crate::rules::calls;

pub(super) fn refusal(
    caller: Caller<'_>,
    call: &Call,
    args: &CreateQueue,
    errno: Errno,
) -> Explained {
    let cx = caller.context(Some(args.gpu_id));
    let broken = broken_rules(caller, args, errno);
    let listed = broken.iter().map(ToString::to_string).collect::<Vec<_>>();
    let why = match (&listed[..], rules::other_cause(errno)) {
        ([], None) if !caller.saw_everything() => "the trace lacks what would show why".into(),
        ([], Some(cause)) => format!("the arguments break no rule; {errno:?} means that {cause}"),
        ([], None) => "no known rule explains it".into(),
        (listed, _) => listed.join("; or "),
    };

    let mut finding = match broken[..] {
        [violation] => wrong_size(caller, args, violation)
            .unwrap_or_else(|| QueueRefused::By(&violation.to_string()).finding(cx))
            .fact("rule", violation.rule.name())
            .fact("sent", violation.sent)
            .fact("wanted", violation.wanted.value()),
        _ => calls::scheduler_timeout(cx, errno, true, &call.log)
            .unwrap_or_else(|| QueueRefused::Undecided(Some(errno)).finding(cx)),
    };
    finding.gpu = caller.position(args.gpu_id);
    (finding.inference).insert(0, format!("From the arguments and the errno: {why}."));
    let (process, kind) = (&caller.space.process, args.queue_type);
    let posing = process.environment.get(OVERRIDE);
    let finding = finding
        .inferred_all((!caller.saw_everything()).then_some("The trace does not show all of this process's mappings, so the rules on them were not applied."))
        .observed(format!("CREATE_QUEUE for a {kind:?} queue failed with {errno}."))
        .observed_all(process.runtime.as_ref().map(|runtime| {
            let version = runtime.thunk.as_deref().unwrap_or("of unknown version");
            format!("The program has loaded thunk {version} ({}).", runtime.library)
        }))
        .observed_all(posing.map(|value| format!("It was started with {OVERRIDE}={value}.")))
        .fact("gfx", cx.gfx)
        .fact("kernel", cx.kernel())
        .fact("thunk", cx.thunk.map(|version| version.to_string()))
        .fact("override", posing.cloned());
    // All processes share a few SDMA queues. Without one, ROCr copies with a shader.
    let computes = [QueueType::COMPUTE, QueueType::COMPUTE_AQL].contains(&kind);
    let weight = match errno {
        Errno::ENOMEM if !computes => Weight::Ordinary,
        _ => Weight::Vital,
    };
    let mut explained = Explained::new(weight, why, finding);
    explained.reason.rules = broken.iter().map(|broken| broken.rule.name()).collect();
    explained
}

fn broken_rules(caller: Caller<'_>, args: &CreateQueue, errno: Errno) -> Vec<Violation> {
    let (space, mappings) = (caller.space, caller.space.mappings(args));
    let rules = caller.kernel().map(RuleSet::of_kernel).unwrap_or_default();
    let node = caller.node(args.gpu_id);
    let mut context = rules::Context::new(node, &mappings, caller.header.page_size, rules);
    context.address_bits = caller.header.address_bits;
    context.vm_acquired = space.acquired.contains(&args.gpu_id) || !caller.saw_everything();
    let on_gpu = |queue: &&CreateQueue| queue.gpu_id == args.gpu_id;
    context.queues = space.queues.values().filter(on_gpu).count() as u32;
    let mut broken = rules::explain(args, &context, errno);
    // What was not seen is no evidence: neither a topology that could not be read, nor a mapping.
    broken.retain(|violation| match violation.rule {
        Rule::GpuId => !caller.header.gpus.is_empty(),
        Rule::WritePointerMapping
        | Rule::ReadPointerMapping
        | Rule::RingMapping
        | Rule::EopMapping
        | Rule::CwsrMapping => caller.saw_everything() || violation.wanted.value().is_some(),
        _ => true,
    });
    broken
}

/// Where a wrong size came from. A cause is named only if it gives the very number that was sent.
fn wrong_size(caller: Caller<'_>, args: &CreateQueue, violation: Violation) -> Option<Finding> {
    let cx = caller.context(Some(args.gpu_id));
    let (node, page) = (caller.node(args.gpu_id)?, caller.page());
    let (sent, wanted) = (violation.sent, violation.wanted.value()?);
    let rounded_up = sent > wanted && wanted.checked_next_multiple_of(page) == Some(sent);
    let mut area = SaveArea {
        sent: args.ctx_save_restore_size,
        needed: wanted as u32,
        sized_for: None,
        chip_underestimated: false,
    };
    let by_old_rounding = Formula::new(node.gfx()?, page as usize).apply(node);
    let (large_pages, has_rocm) = (
        cx.large_pages().is_some(),
        caller.space.process.runtime.is_some(),
    );
    let not_rocms = |part, origin, sent, wanted| {
        queue_size::WrongSize(part, origin, Certainty::Refused(sent, wanted)).finding(cx)
    };
    let (size, sent, accepted) = match violation.rule {
        // Here it is the mapping that was measured, and the ring's size that it should have had.
        Rule::RingMapping if rounded_up && wanted == 4096 && has_rocm => (Size::Ring, wanted, sent),
        Rule::RingMapping if rounded_up && large_pages => {
            let finding = not_rocms(Size::Ring, Origin::LargePages, wanted, sent);
            return Some(finding.fact("page_size", page));
        }
        Rule::EopMapping if rounded_up && large_pages => return Some(LargePages::Eop.finding(cx)),
        Rule::ControlStackSize
            if large_pages && by_old_rounding?.control_stack == args.ctl_stack_size =>
        {
            (Size::ControlStack, sent, wanted)
        }
        Rule::CwsrSize => {
            let by_pages =
                large_pages && by_old_rounding.is_some_and(|sizes| sizes.context_save == area.sent);
            if !by_pages && !blame_chip(caller, node, &mut area) {
                let (sent, needed) = (area.sent.into(), area.needed.into());
                let finding = not_rocms(Size::ContextSave, Origin::NoOverride, sent, needed);
                return Some(
                    finding
                        .fact("actual_bytes", sent)
                        .fact("expected_bytes", needed),
                );
            }
            (Size::ContextSave, sent, wanted)
        }
        _ => return None,
    };
    let (sent, accepted) = (sent as u32, accepted as u32);
    let wrong = WrongSize {
        size,
        sent,
        accepted,
    };
    Some(calls::wrong_size(cx, &area, wrong))
}

/// Whether the override, or this thunk's idea of the chip, accounts for the area's size.
fn blame_chip(caller: Caller<'_>, node: &Node, area: &mut SaveArea) -> bool {
    let Some(real) = node.gfx() else { return false };
    let (page, sent) = (caller.header.page_size, area.sent);
    let gives_it = |formula: Formula| {
        formula
            .apply(node)
            .is_some_and(|sizes| sizes.context_save == sent)
    };
    let version = caller.context(None).thunk;
    let may_obey = version.is_none_or(|thunk| !thunk.is_known() || thunk.sizes_by_override());
    if let Some(thunk) = version.and_then(Release::of) {
        let own = thunk.formula(real, None, page);
        area.chip_underestimated = own != Formula::new(real, page) && gives_it(own);
    }
    let posing = caller.space.process.environment.get(OVERRIDE);
    area.sized_for = (posing.and_then(|value| Gfx::from_override(value)))
        .filter(|_| !area.chip_underestimated && may_obey)
        .filter(|&other| other != real && gives_it(Formula::new(other, page)))
        .map(|other| other.to_string());
    area.chip_underestimated || area.sized_for.is_some()
}
