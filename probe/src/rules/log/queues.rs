//! Why a queue was refused, and what an override has to do with it.

use kfd_thunk::rules::{RuleSet, Switch};
use kfd_thunk::{Gfx, KernelVersion};

use super::access;
use super::case::{Case, facts};
use crate::findings::remedies::{self, FOUR_K};
use crate::knowledge::chips::{self, Safety};
use crate::knowledge::releases::{Release, SMALLEST_RING};
use crate::model::finding::{Finding, Id, Severity};
use crate::model::log::{Record, Topic};
use crate::model::rocm::OVERRIDE;
use crate::model::units;

const FIND_OUT: &str = "Run `kfdprobe` on the machine with the same variables, or `kfdprobe trace \
    --failed -- PROGRAM`. Either names the rule that the driver applied.";
/// No ring, and no page of pointers, is as large as the smallest context-save area.
const SMALLEST_SAVE_AREA: u64 = 512 << 10;

pub(super) fn failed(case: &Case<'_>, record: &Record) -> Finding {
    let mut finding = Finding::error(Id::QueueCreateFailed, "A queue could not be created.")
        .inferred("The input does not show why.")
        .remedy(FIND_OUT)
        .fact("errno", access::errno(record).map(|errno| -errno.0))
        .fact("pasid", record.fields.number("pasid"));
    let needed = [
        ("kernel", "the kernel's version"),
        ("rocm", "ROCm's version"),
        ("gfx", "the chip"),
    ];
    let missing = needed
        .iter()
        .filter(|(setting, _)| case.text(setting).is_none());
    let missing: Vec<_> = missing.map(|&(_, words)| words).collect();
    if case.posing_as().is_some() && !missing.is_empty() {
        let missing = missing.join(" and ");
        finding = finding.inferred(format!("{OVERRIDE} is set, which can cause cwsr-size-mismatch. To tell, the input would have to give {missing}."));
    }
    facts(finding, &record.fields, &["errno"])
}

pub(super) fn rule_broken() -> Finding {
    Finding::error(
        Id::QueueRuleBroken,
        "The driver refused a queue for one of its arguments.",
    )
    .remedy(FIND_OUT)
}

/// The driver's debug messages, which give both sizes.
pub(super) fn wrong_size(case: &Case<'_>, record: &Record) -> Finding {
    let [actual, expected] =
        ["actual_bytes", "expected_bytes"].map(|name| record.fields.number(name).unwrap_or(0));
    let refused = |id, part| {
        Finding::error(
            id,
            format!(
                "The driver refused a queue: its {part} has {actual:#x} bytes, and the driver wants {expected:#x}."
            ),
        )
    };
    let may_have_large_pages = case.page_size() != Some(4096);
    let is_large_page = |size| may_have_large_pages && [16 << 10, 64 << 10].contains(&size);
    let is_rounded_up =
        actual % (16 << 10) == 0 && actual > expected && actual - expected < 64 << 10;
    // Only a patched kernel names the buffer.
    let buffer = record.fields.text("buffer");
    let sizes = remedies::sizes_from_kernel(case.rocm(), case.page_size().map(|size| size > 4096));
    let finding = match record.topic {
        Topic::StackSize if case.page_size() > Some(4096) || may_have_large_pages && is_rounded_up => {
            refused(Id::PageSizeMismatch, "control stack")
                .inferred("The runtime has likely rounded it up to a large CPU page, and this kernel rounds it to 4K.")
                .remedies(remedies::our_thunk(case.swap()))
                .remedy(remedies::sizes_from_kernel(case.rocm(), Some(true)))
                .remedy(FOUR_K)
        }
        Topic::StackSize => refused(Id::QueueRuleBroken, "control stack").remedy(sizes),
        Topic::MappingSize if expected < actual && is_large_page(actual) && buffer.is_none_or(|name| name == "ring") => {
            refused(Id::PageSizeMismatch, "buffer")
                .inferred("The buffer has likely been rounded up to one large CPU page, and this kernel wants it to be as large as was declared.")
                .remedies(remedies::ring(case.swap()))
        }
        Topic::MappingSize if buffer.is_some() || expected < SMALLEST_SAVE_AREA || expected.is_power_of_two() => {
            refused(Id::QueueRuleBroken, buffer.unwrap_or("buffer")).remedy(FIND_OUT)
        }
        Topic::MappingSize => refused(Id::CwsrSizeMismatch, "context-save area")
            .inferred("The line does not name the buffer. Only the context-save area has such a size.")
            .remedies(remedies::our_thunk(case.swap()))
            .remedy(sizes)
            .remedy("Kernels before 6.12 do not check the size."),
        _ => refused(Id::CwsrSizeMismatch, "context-save area")
            .inferred(format!("The usual reason is {OVERRIDE}, under which thunks up to 6.2 size the area for the other chip."))
            .remedies(override_cures(case, actual > expected))
            .remedy(format!("If no override is set: {sizes}")),
    };
    finding
        .caution(remedies::UNTRIED)
        .fact("actual_bytes", actual)
        .fact("expected_bytes", expected)
}

fn chip_name(case: &Case<'_>) -> String {
    case.real_chip()
        .map_or("gfxNNNN".into(), |chip| chip.to_string())
}

pub(super) fn bad_override(record: &Record) -> Finding {
    facts(no_version(Severity::Error), &record.fields, &["override"])
}

/// The thunk says so only when it is asked to, but the command line shows it too.
fn malformed_override(case: &Case<'_>, found: &[Id]) -> Option<Finding> {
    let is_open = !case.says("override") && !found.contains(&Id::GfxOverrideMismatch);
    let value = case.text("bad_override").filter(|_| is_open)?;
    let severity = match found.contains(&Id::RuntimeFailed) {
        true => Severity::Error,
        false => Severity::Warning,
    };
    let cited = cite_all(case, &[("bad_override", OVERRIDE)]);
    Some(
        no_version(severity)
            .observed_all(cited)
            .fact("override", value),
    )
}

fn no_version(severity: Severity) -> Finding {
    Finding::new(
        severity,
        Id::GfxOverrideMismatch,
        format!("{OVERRIDE} is not a version, so ROCm finds no GPU."),
    )
    .remedy("Unset it, or write it as MAJOR.MINOR.STEPPING: gfx1100 is 11.0.0.")
}

/// What the versions, the chip and the override make of the faults that were found.
pub(super) fn causes(case: &Case<'_>, found: &[Id]) -> Vec<Finding> {
    let has_any = |ids: &[Id]| ids.iter().any(|id| found.contains(id));
    let is_explained = has_any(&[
        Id::CwsrSizeMismatch,
        Id::PageSizeMismatch,
        Id::QueueRuleBroken,
        Id::MesTimeout,
        Id::HiqTimeout,
    ]);
    let refusal = (case.digest.has(Topic::RuntimeQueue) && !is_explained)
        .then(|| likely_save_area(case).or_else(|| likely_ring(case)));
    let ran_badly = has_any(&[
        Id::QueueException,
        Id::GpuPageFault,
        Id::MesTimeout,
        Id::HiqTimeout,
    ]);
    let wrong_chip = wrong_chip(case, ran_badly).or_else(|| malformed_override(case, found));
    refusal.flatten().into_iter().chain(wrong_chip).collect()
}

fn kernel_rules(case: &Case<'_>) -> Option<RuleSet> {
    let rules = RuleSet::of_kernel(KernelVersion::parse(case.text("kernel")?)?);
    (rules.get(Switch::BuffersChecked) == Some(true)).then_some(rules)
}

fn cite_all(case: &Case<'_>, settings: &[(&str, &str)]) -> Vec<String> {
    let cite = |&(setting, name): &(&str, &str)| {
        case.cite(setting, &format!("{name} is {}", case.text(setting)?))
    };
    settings.iter().filter_map(cite).collect()
}

fn likely_save_area(case: &Case<'_>) -> Option<Finding> {
    let (rules, real, posing_as) = (kernel_rules(case)?, case.real_chip()?, case.posing_as()?);
    let thunk = Release::of(case.rocm().filter(|rocm| rocm.sizes_by_override())?)?;
    let sent = thunk.formula(real, Some(posing_as), 4096).vgpr_bytes_per_cu;
    let is_larger = sent > real.vgpr_bytes_per_cu();
    let is_refused = sent < real.vgpr_bytes_per_cu()
        || is_larger && rules.get(Switch::LargerCwsrAllowed) == Some(false);
    let summary = "ROCm cannot create a queue, likely because the override has it size the context-save area for another chip.";
    let size = if is_larger { "larger" } else { "smaller" };
    is_refused.then(|| {
        Finding::error(Id::CwsrSizeMismatch, summary)
            .observed_all(cite_all(case, &[("kernel", "the kernel"), ("rocm", "ROCm"), ("override", OVERRIDE)]))
            .observed_all(case.cite("gfx", &format!("the chip is {real}")))
            .inferred(format!("That thunk sizes the area for {posing_as}, whose register file is {size} than {real}'s, and a kernel of that version refuses it. This is likely, not proven: the input has neither size."))
            .remedies(override_cures(case, is_larger))
            .remedy(FIND_OUT)
            .caution(remedies::UNTRIED)
    })
}

fn likely_ring(case: &Case<'_>) -> Option<Finding> {
    let (rules, page_size) = (kernel_rules(case)?, case.page_size()?);
    let ring = Release::of(case.rocm()?).and(Some(SMALLEST_RING))?;
    let is_refused =
        u64::from(ring) < page_size && rules.get(Switch::RingRoundedToPage) == Some(false);
    let pages = units::pages(page_size as usize);
    is_refused.then(|| {
        Finding::error(Id::PageSizeMismatch, format!("ROCm cannot create a queue, likely because of the kernel's {pages}."))
            .observed_all(cite_all(case, &[("kernel", "the kernel"), ("rocm", "ROCm")]))
            .inferred("That ROCr makes a ring of 4096 bytes, and a kernel of that version wants it to fill its page.")
            .caution(remedies::UNTRIED)
            .remedies(remedies::ring(case.swap()))
    })
}

/// An override that cannot work is a warning until something has gone wrong under it.
fn wrong_chip(case: &Case<'_>, ran_badly: bool) -> Option<Finding> {
    let posing_as: Gfx = case.posing_as()?;
    let is_bad_code = |record: &Record| {
        let status = record.fields.text("hsa_status").unwrap_or_default();
        status.ends_with("ILLEGAL_INSTRUCTION") || status.ends_with("INVALID_ISA")
    };
    let hit_bad_code = case.digest.of(Topic::QueueAborted).any(is_bad_code);
    let judged = (case.real_chip()).map(|real| chips::judge(real, posing_as, case.rocm()));
    let why = match judged {
        Some(judged) if judged.safety == Safety::Impossible => judged.why,
        Some(judged) if judged.safety == Safety::Risky && hit_bad_code => judged.why,
        None if hit_bad_code => {
            "The GPU met code that it cannot run. The input does not name the real chip.".into()
        }
        _ => return None,
    };
    let (severity, summary) = match ran_badly {
        true => (
            Severity::Error,
            format!("The GPU likely failed because {OVERRIDE} has it pose as {posing_as}."),
        ),
        false => (
            Severity::Warning,
            format!("{OVERRIDE} names {posing_as}, which this GPU cannot stand in for."),
        ),
    };
    let finding = Finding::new(severity, Id::GfxOverrideMismatch, summary)
        .observed_all(cite_all(case, &[("override", OVERRIDE)]))
        .inferred(why)
        .remedy(format!(
            "Unset it, and build for the real chip: --offload-arch={}.",
            chip_name(case)
        ));
    Some(finding)
}

fn override_cures(case: &Case<'_>, is_larger: bool) -> impl Iterator<Item = String> {
    let kernel = is_larger.then(|| remedies::LARGER_AREA.into());
    remedies::sized_by_override(&chip_name(case), case.swap()).chain(kernel)
}
