//! Whether the installed ROCm would get its queue.

use kfd_thunk::{Errno, Gfx};

use super::{StageResult, failure, svm};
use crate::findings::remedies;
use crate::knowledge::chips;
use crate::knowledge::chips::Safety;
use crate::knowledge::context::Context;
use crate::model::facts::ALIGNMENT_ASSERTION;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::observation::{Failure, RocmAnswer, RocmTrial, SaveArea, Size, WrongSize};
use crate::model::rocm::{OVERRIDE, Swap, Version};
use crate::model::stage::Status;

pub(crate) fn verdict(context: Context<'_>, trial: &RocmTrial) -> StageResult {
    let (assumed, swap) = (assumptions(trial), trial.rocm.swap());
    let thunk = trial.rocm.thunk;
    let mut verdict = match &trial.answer {
        RocmAnswer::Unknown if swap == Swap::Made => StageResult::skipped(match trial.rocm.fit() {
            Swap::OtherRelease => format!(
                "{assumed}: it is made for ROCr 6.1 and 6.2, and this is another, which may crash on it"
            ),
            _ => format!("{assumed}: it sizes a queue as the next stage does"),
        }),
        RocmAnswer::Unknown if trial.rocm.patched => StageResult::skipped(format!(
            "{assumed}: it is patched, so its version does not say what it sends; `kfdprobe trace` shows that"
        )),
        RocmAnswer::Unknown => StageResult::skipped(format!(
            "{assumed}: what it sends is not known; --rocm VERSION assumes another"
        )),
        RocmAnswer::BadOverride => StageResult::fail(
            format!("{assumed}: not a version"),
            bad_override(
                &trial.variable,
                trial.gfx_override.as_deref().unwrap_or_default(),
                context.gfx(),
            ),
        ),
        RocmAnswer::Accepted(area) => {
            StageResult::pass(format!("{assumed}: the driver accepts its queue")).with(
                undersized(context, area, thunk, swap)
                    .map(|finding| finding.observed(format!("Assumed: {assumed}."))),
            )
        }
        RocmAnswer::Refused {
            area,
            refusal,
            wrong,
        } => {
            let mut findings: Vec<_> = wrong
                .iter()
                .map(|wrong| {
                    tried(
                        wrong_size(context, area, wrong, thunk, swap),
                        wrong,
                        refusal,
                    )
                })
                .collect();
            if findings.is_empty() {
                let message = format!(
                    "{}. Sizes for the real chip do not explain it.",
                    refusal.message
                );
                findings.push(failure::finding(context, refusal).observed(message));
            }
            let findings = findings.into_iter().map(|mut finding| {
                finding.evidence.insert(0, format!("Assumed: {assumed}."));
                finding.fact("errno", refusal.errno.map(|errno| -errno))
            });
            StageResult::new(
                Status::Fail,
                format!("{assumed}: the driver refuses its queue"),
            )
            .with(findings)
        }
    };
    let abort = fixed_page_size(context, trial).or_else(|| asserted_alignment(context, trial));
    if abort.is_some() && verdict.status != Status::Fail {
        verdict.status = Status::Fail;
        verdict.line += "; but the runtime is expected to abort at this page size";
    }
    let mut verdict = verdict
        .with(abort)
        .with(hazardous_svm(context, trial))
        .with(unknown_chip(context, trial));
    if verdict.status != Status::Skipped
        && let Some(cause) = impossible_override(context, trial)
    {
        verdict.findings.insert(0, cause);
        if verdict.status == Status::Pass {
            verdict.status = Status::Fail;
            verdict.line += ", but the override cannot work on this chip";
        }
    }
    for finding in &mut verdict.findings {
        *finding = (finding
            .clone()
            .fact("gfx", context.gfx())
            .fact("kernel", context.kernel()))
        .fact("thunk", trial.rocm.thunk.map(|version| version.to_string()))
        .fact("override", trial.gfx_override.clone());
    }
    verdict
}

/// The library and the variable that the answer holds for.
fn assumptions(trial: &RocmTrial) -> String {
    let version = (trial.rocm.thunk_name()).unwrap_or_else(|| "of unknown version".into());
    let library = trial.rocm.library.as_deref().unwrap_or("--rocm");
    let variable = match &trial.gfx_override {
        Some(value) => format!("{}={value}", trial.variable),
        None if trial.under_sudo => {
            format!("no {OVERRIDE} (sudo drops it; use sudo env {OVERRIDE}=… kfdprobe)")
        }
        None => format!("no {OVERRIDE}"),
    };
    format!("thunk {version} ({library}), {variable}")
}

pub(crate) fn bad_override(variable: &str, value: &str, real: Option<&str>) -> Finding {
    Finding::error(
        Id::GfxOverrideMismatch,
        format!("{variable} is not a version, so ROCm will find no GPU."),
    )
    .observed(format!("Its value is {value:?}."))
    .inferred("The thunk wants three decimal numbers, and gives up on anything else.")
    .remedy(format!(
        "Unset it, and build for {}.",
        real.unwrap_or("the real chip")
    ))
    .remedy("Or write it as MAJOR.MINOR.STEPPING: gfx1100 is 11.0.0.")
}

/// How to speak of a size, and its argument's name.
fn names(size: Size) -> (&'static str, &'static str) {
    match size {
        Size::Ring => ("ring", "ring_size"),
        Size::ControlStack => ("control stack", "ctl_stack_size"),
        Size::ContextSave => ("context-save area", "ctx_save_restore_size"),
    }
}

/// Adds the experiment that showed the size to be wrong.
fn tried(finding: Finding, wrong: &WrongSize, refusal: &Failure) -> Finding {
    let (WrongSize { sent, accepted, .. }, (_, argument)) = (wrong, names(wrong.size));
    let errno = Errno(refusal.errno.unwrap_or(0));
    finding
        .observed(format!("CREATE_QUEUE with {argument} {sent:#x} fails with {errno:?}. With {accepted:#x}, and nothing else changed, it succeeds."))
        .caution(remedies::UNTRIED)
}

pub(crate) fn wrong_size(
    context: Context<'_>,
    area: &SaveArea,
    wrong: &WrongSize,
    thunk: Option<Version>,
    swap: Swap,
) -> Finding {
    let WrongSize {
        size,
        sent,
        accepted,
    } = *wrong;
    let (part, argument) = names(size);
    let summary = format!(
        "ROCm cannot create a queue: it asks for a {part} of {sent:#x} bytes, and the driver wants {accepted:#x}."
    );
    let for_wrong_chip = area.sized_for.is_some() || area.chip_underestimated;
    let finding = match (size, context.large_pages()) {
        (Size::Ring, Some(pages)) => Finding::error(Id::PageSizeMismatch, summary)
            .inferred(format!("ROCr makes a ring of 4096 bytes for itself. With {pages} its buffer is larger, and this kernel wants the two to be equal."))
            .remedies(remedies::ring(swap)),
        (Size::ContextSave, _) | (Size::ControlStack, None) if for_wrong_chip => {
            wrong_chip(context, Severity::Error, summary, area, thunk, swap)
        }
        (_, Some(pages)) => Finding::error(Id::PageSizeMismatch, summary)
            .inferred(format!("With {pages}, this thunk and this kernel round the size differently."))
            .remedies(remedies::our_thunk(swap))
            .remedy(sizes_from_kernel(context, thunk))
            .remedy(remedies::FOUR_K),
        (_, None) => Finding::error(Id::QueueRuleBroken, summary)
            .remedy(sizes_from_kernel(context, thunk)),
    };
    let page_size = context
        .host
        .platform
        .page_size
        .filter(|_| finding.id == Id::PageSizeMismatch);
    finding
        .inferred("ROCm reports such a refusal as \"Queue create failed at hsaKmtCreateQueue\". The request never reaches the GPU, so neither the CPU's architecture nor the IOMMU is the cause.")
        .fact("actual_bytes", sent)
        .fact("expected_bytes", accepted)
        .fact("argument", argument)
        .fact("page_size", page_size)
}

pub(crate) fn sizes_from_kernel(context: Context<'_>, thunk: Option<Version>) -> String {
    let page_size = context.host.platform.page_size;
    remedies::sizes_from_kernel(thunk, page_size.map(|size| size > 4096))
}

/// An area that the driver lets through, and that the GPU would overrun.
fn undersized(
    context: Context<'_>,
    area: &SaveArea,
    thunk: Option<Version>,
    swap: Swap,
) -> Option<Finding> {
    let SaveArea { sent, needed, .. } = *area;
    (sent < needed && (area.sized_for.is_some() || area.chip_underestimated)).then(|| {
        let summary = format!(
            "ROCm's context-save area of {sent:#x} bytes is too small: this GPU needs {needed:#x}."
        );
        wrong_chip(context, Severity::Warning, summary, area, thunk, swap)
            .observed("The driver accepts it.")
            .inferred("The GPU can overrun the area when it preempts a busy queue.")
            .fact("actual_bytes", sent)
            .fact("expected_bytes", needed)
    })
}

fn wrong_chip(
    context: Context<'_>,
    severity: Severity,
    summary: String,
    area: &SaveArea,
    thunk: Option<Version>,
    swap: Swap,
) -> Finding {
    let gfx = context.gfx().unwrap_or("the real chip");
    let finding = Finding::new(severity, Id::CwsrSizeMismatch, summary);
    let finding = match &area.sized_for {
        Some(other) => finding.inferred(format!("{OVERRIDE} makes this thunk size the area for {other}. The driver sizes it for the real {gfx}.")),
        None => finding.inferred(format!("This thunk has too small a register file for {gfx}.")),
    };
    let finding = match area.chip_underestimated {
        // Dropping the override would only swap one wrong size for another.
        true => finding
            .remedies(remedies::our_thunk(swap))
            .remedy(sizes_from_kernel(context, thunk)),
        false => finding.remedies(remedies::sized_by_override(gfx, swap)),
    };
    finding.remedies((area.sent > area.needed).then(|| remedies::LARGER_AREA.into()))
}

/// ROCr would not get as far as a queue.
fn fixed_page_size(context: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let rocm = &trial.rocm;
    let is_cured = rocm.patched || rocm.ours.is_some();
    let runtime = (rocm.runtime).filter(|version| version.assumes_4k_pages() && !is_cured)?;
    let pages = context.large_pages()?;
    let summary = format!("ROCr {runtime} assumes 4K pages, and is expected to abort in hsa_init.");
    let finding = Finding::error(Id::PageSizeMismatch, summary)
        .observed(format!("This kernel has {pages}."))
        .inferred(
            "This goes by the runtime's version alone: it was not run, and may have been patched.",
        )
        .remedies(remedies::fixed_page(rocm.swap()));
    Some(finding.fact("page_size", context.host.platform.page_size))
}

/// From 7.0, ROCr aligns a queue's descriptor to a CPU page, and its allocator asserts that no
/// alignment is above 4096.
fn asserted_alignment(context: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let runtime = (trial.rocm.runtime).filter(|version| version.asserts_alignment())?;
    let pages = context.large_pages()?;
    let summary =
        format!("ROCr {runtime} assumes 4K pages, and is expected to abort in hsa_queue_create.");
    let finding = Finding::error(Id::PageSizeMismatch, summary)
        .observed(format!("This kernel has {pages}."))
        .inferred("From 7.0, ROCr asks its allocator for memory that is aligned to a page, and the allocator asserts that no alignment is above 4096. No thunk can cure that.");
    let finding = match trial.rocm.asserts_alignment {
        Some(true) => finding
            .observed(format!("The runtime's file has the assertion `{ALIGNMENT_ASSERTION}`."))
            .inferred("The runtime was not run, and may have been patched."),
        None if runtime.is_known() => finding.inferred(
            "This goes by the runtime's version alone. Debian's build has the assertion, and one made with NDEBUG does not.",
        ),
        _ => return None,
    };
    let finding = finding.remedies(remedies::ALIGNMENT.map(String::from));
    Some(finding.fact("page_size", context.host.platform.page_size))
}

/// AMD's thunk keeps a save area in SVM wherever the driver offers it. The trial does not.
fn hazardous_svm(context: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let is_on = match context.host.process.variable(svm::VARIABLE) {
        None | Some("") => !trial.rocm.avoids_svm,
        Some(value) => value != "0",
    };
    (is_on && context.offers_svm() && trial.rocm.ours.is_none()).then_some(())?;
    let finding = svm::hazard(context, "ROCm would use")?;
    let finding = finding.remedies(remedies::SVM_MAPPING.map(String::from));
    Some(finding.observed("The driver offers SVM on this GPU, and HSA_USE_SVM is not 0."))
}

fn chips(context: Context<'_>, trial: &RocmTrial) -> Option<(Gfx, Option<Gfx>)> {
    let posing_as = trial.gfx_override.as_deref().and_then(Gfx::from_override);
    Some((context.gfx()?.parse().ok()?, posing_as))
}

fn impossible_override(context: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let (real, posing_as) = chips(context, trial)?;
    let other = posing_as?;
    let judged = chips::judge(real, other, trial.rocm.thunk);
    (judged.safety == Safety::Impossible).then_some(())?;
    let variable = &trial.variable;
    let summary = format!("{variable} has this {real} pose as {other}, whose code it cannot run.");
    let finding = Finding::error(Id::GfxOverrideMismatch, summary)
        .observed(format!("Its value is {}.", trial.gfx_override.as_deref()?))
        .inferred(format!(
            "{} ROCm would load the other chip's kernels: expect faults or hangs.",
            judged.why
        ))
        .remedy(format!(
            "Unset {variable}, and build for the real chip: --offload-arch={real}."
        ))
        .caution(remedies::UNTRIED);
    Some(finding)
}

fn unknown_chip(context: Context<'_>, trial: &RocmTrial) -> Option<Finding> {
    let ((real, posing_as), runtime) = (chips(context, trial)?, trial.rocm.runtime?);
    let gfx = posing_as.unwrap_or(real);
    runtime.lacks(gfx).then(|| {
        let summary = format!("ROCr {runtime} is older than {gfx}, and is expected to fail in hsa_init.");
        Finding::new(Severity::Warning, Id::RocmTooOld, summary)
            .observed(format!("The runtime is {runtime}."))
            .inferred("This goes by the runtime's version alone: it was not run, and may have been patched.")
            .remedy("Use ROCm 6.4 or later.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::host::fixture;
    use crate::knowledge::context::Host;
    use crate::model::facts::Rocm;
    use crate::model::rocm::RUNTIME;

    /// For a runtime of this release and with these contents, whose queue the driver accepts.
    fn status(release: &str, contents: &str, page_size: usize) -> Status {
        let link = format!("/opt/rocm/lib/{RUNTIME}");
        let file = format!("{link}.18.{release}");
        let (_folder, root) = fixture(&[(&file, contents.as_bytes())], &[(&link, &file)]);
        let trial = RocmTrial {
            rocm: Rocm::find(&root, |_| None).unwrap(),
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
        verdict(Context::new(&host, None), &trial).status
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
