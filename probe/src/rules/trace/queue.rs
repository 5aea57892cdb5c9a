//! Why a traced CREATE_QUEUE was refused.

use kfd_thunk::rules::{self, Formula, Rule, RuleSet, Violation};
use kfd_thunk::sys::kfd::{CreateQueue, QueueType};
use kfd_thunk::topology::Node;
use kfd_thunk::{Errno, Gfx};

use super::ledger::Weight;
use super::{Explained, Setting};
use crate::findings::remedies::{self, DRIVER_DEBUG};
use crate::knowledge::context::Context;
use crate::knowledge::releases::Release;
use crate::model::finding::{Finding, Id};
use crate::model::observation::{BrokenRule, SaveArea, Size, WrongSize};
use crate::model::rocm::OVERRIDE;
use crate::model::trace::record::Call;
use crate::rules::check::{failure, rocm};

pub(super) fn refusal(
    setting: Setting<'_>,
    call: &Call,
    args: &CreateQueue,
    errno: Errno,
) -> Explained {
    let context = setting.context(Some(args.gpu_id));
    let broken = broken_rules(setting, args, errno);
    let listed = broken.iter().map(ToString::to_string).collect::<Vec<_>>();
    let why = match (&listed[..], rules::other_cause(errno)) {
        ([], None) if !setting.saw_everything() => "the trace lacks what would show why".into(),
        ([], Some(cause)) => format!("the arguments break no rule; {errno:?} means that {cause}"),
        ([], None) => "no known rule explains it".into(),
        (listed, _) => listed.join("; or "),
    };

    let mut finding = match broken[..] {
        [violation] => origin(setting, context, args, violation)
            .map(|finding| finding.caution(remedies::UNTRIED))
            .unwrap_or_else(|| {
                Finding::error(
                    Id::QueueRuleBroken,
                    format!("The driver refused a queue, by its {violation}."),
                )
                .remedy(DRIVER_DEBUG)
            })
            .fact("rule", violation.rule.name())
            .fact("sent", violation.sent)
            .fact("wanted", violation.wanted.value()),
        _ => failure::scheduler_timeout(context, errno, true, &call.log).unwrap_or_else(|| {
            let summary = format!(
                "The driver refused a queue with {errno:?}, and the trace does not decide why."
            );
            Finding::error(Id::QueueCreateFailed, summary).remedy(DRIVER_DEBUG)
        }),
    };
    finding.gpu = setting.position(args.gpu_id);
    finding
        .inference
        .insert(0, format!("From the arguments and the errno: {why}."));
    if !setting.saw_everything() {
        finding = finding.inferred("The trace does not show all of this process's mappings, so the rules on them were not applied.");
    }
    let process = &setting.space.process;
    let posing = process.environment.get(OVERRIDE);
    let finding = finding
        .observed(format!(
            "CREATE_QUEUE for a {:?} queue failed with {errno}.",
            args.queue_type
        ))
        .observed_all(process.runtime.as_ref().map(|runtime| {
            let version = runtime.thunk.as_deref().unwrap_or("of unknown version");
            format!(
                "The program has loaded thunk {version} ({}).",
                runtime.library
            )
        }))
        .observed_all(posing.map(|value| format!("It was started with {OVERRIDE}={value}.")))
        .fact("gfx", context.gfx())
        .fact("kernel", context.kernel())
        .fact("thunk", setting.thunk().map(|version| version.to_string()))
        .fact("override", posing.cloned());
    // All processes share a few SDMA queues. Without one, ROCr copies with a shader.
    let computes = [QueueType::COMPUTE, QueueType::COMPUTE_AQL].contains(&args.queue_type);
    let weight = match errno {
        Errno::ENOMEM if !computes => Weight::Ordinary,
        _ => Weight::Vital,
    };
    let mut explained = Explained::new(weight, why, Some(finding));
    explained.reason.rules = broken
        .iter()
        .map(|violation| violation.rule.name())
        .collect();
    explained
}

fn broken_rules(setting: Setting<'_>, args: &CreateQueue, errno: Errno) -> Vec<Violation> {
    let (space, mappings) = (setting.space, setting.space.mappings(args));
    let rules = setting.kernel().map(RuleSet::of_kernel).unwrap_or_default();
    let mut context = rules::Context::new(
        setting.node(args.gpu_id),
        &mappings,
        setting.header.page_size,
        rules,
    );
    context.address_bits = setting.header.address_bits;
    context.vm_acquired = space.acquired.contains(&args.gpu_id) || !setting.saw_everything();
    context.queues = space
        .queues
        .values()
        .filter(|queue| queue.gpu_id == args.gpu_id)
        .count() as u32;
    let mut broken = rules::explain(args, &context, errno);
    // What was not seen is no evidence: neither a topology that could not be read, nor a mapping.
    broken.retain(|violation| match violation.rule {
        Rule::GpuId => !setting.header.gpus.is_empty(),
        Rule::WritePointerMapping
        | Rule::ReadPointerMapping
        | Rule::RingMapping
        | Rule::EopMapping
        | Rule::CwsrMapping => setting.saw_everything() || violation.wanted.value().is_some(),
        _ => true,
    });
    broken
}

/// Where a wrong size came from. A cause is named only if it gives the very number that was sent.
fn origin(
    setting: Setting<'_>,
    context: Context<'_>,
    args: &CreateQueue,
    violation: Violation,
) -> Option<Finding> {
    let (node, page) = (setting.node(args.gpu_id)?, setting.page());
    let (sent, wanted) = (violation.sent, violation.wanted.value()?);
    let rounded_up = sent > wanted && wanted.checked_next_multiple_of(page) == Some(sent);
    let mut area = SaveArea {
        sent: args.ctx_save_restore_size,
        needed: wanted as u32,
        sized_for: None,
        chip_underestimated: false,
    };
    let by_old_rounding = Formula::new(node.gfx()?, page as usize).apply(node);
    let large_pages = context.large_pages().is_some();
    let wrong = |size, sent: u64, accepted: u64| WrongSize {
        size,
        sent: sent as u32,
        accepted: accepted as u32,
    };
    let wrong = match violation.rule {
        // Here it is the mapping that was measured, and the ring's size that it should have had.
        Rule::RingMapping
            if rounded_up && wanted == 4096 && setting.space.process.runtime.is_some() =>
        {
            wrong(Size::Ring, wanted, sent)
        }
        Rule::RingMapping if rounded_up && large_pages => {
            let summary = format!(
                "A ring of {wanted:#x} bytes is smaller than a page, which this kernel refuses."
            );
            let finding = Finding::error(Id::PageSizeMismatch, summary)
                .remedies(remedies::ring(setting.swap()));
            return Some(finding.fact("page_size", page));
        }
        Rule::EopMapping if rounded_up && large_pages => {
            let name = violation.rule.name().into();
            return Some(failure::refusal(
                context,
                &[BrokenRule {
                    name,
                    sent,
                    wanted: Some(wanted),
                }],
            ));
        }
        Rule::ControlStackSize
            if large_pages && by_old_rounding?.control_stack == args.ctl_stack_size =>
        {
            wrong(Size::ControlStack, sent, wanted)
        }
        Rule::CwsrSize => {
            let by_pages =
                large_pages && by_old_rounding.is_some_and(|sizes| sizes.context_save == area.sent);
            if !by_pages && !blame_chip(setting, node, &mut area) {
                return Some(unknown_area(setting, context, &area));
            }
            wrong(Size::ContextSave, sent, wanted)
        }
        _ => return None,
    };
    Some(rocm::wrong_size(
        context,
        &area,
        &wrong,
        setting.thunk(),
        setting.swap(),
    ))
}

/// Whether the override, or this thunk's idea of the chip, accounts for the area's size.
fn blame_chip(setting: Setting<'_>, node: &Node, area: &mut SaveArea) -> bool {
    let Some(real) = node.gfx() else { return false };
    let (page, sent) = (setting.header.page_size, area.sent);
    let gives_it = |formula: Formula| {
        formula
            .apply(node)
            .is_some_and(|sizes| sizes.context_save == sent)
    };
    let thunk = setting.thunk().and_then(Release::of);
    if let Some(thunk) = thunk {
        let own = thunk.formula(real, None, page);
        area.chip_underestimated = own != Formula::new(real, page) && gives_it(own);
    }
    let posing = setting
        .space
        .process
        .environment
        .get(OVERRIDE)
        .and_then(|value| Gfx::from_override(value));
    area.sized_for = posing
        .filter(|_| {
            !area.chip_underestimated
                && setting
                    .thunk()
                    .is_none_or(|thunk| !thunk.is_known() || thunk.sizes_by_override())
        })
        .filter(|&other| other != real && gives_it(Formula::new(other, page)))
        .map(|other| other.to_string());
    area.chip_underestimated || area.sized_for.is_some()
}

fn unknown_area(setting: Setting<'_>, context: Context<'_>, area: &SaveArea) -> Finding {
    let SaveArea { sent, needed, .. } = *area;
    let summary = format!(
        "The program asks for a context-save area of {sent:#x} bytes, and the driver wants {needed:#x}."
    );
    Finding::error(Id::CwsrSizeMismatch, summary)
        .inferred("Neither the variables that it was started with nor its thunk's version gives that size.")
        .remedy(format!("See whether the program sets {OVERRIDE} itself, which a trace cannot show."))
        .remedies(remedies::our_thunk(setting.swap()))
        .remedy(rocm::sizes_from_kernel(context, setting.thunk()))
        .fact("actual_bytes", sent)
        .fact("expected_bytes", needed)
}
