//! A size in CREATE_QUEUE on which the runtime and the driver disagree.

use itertools::chain;

use super::pages::{avoid_svm, beyond_the_queue, larger_ring, older_rocr, whole_pages};
use super::remedies::{FOUR_K, UNTRIED};
use super::{Cause, Context, Finding, Id};
use crate::knowledge::{kernels, releases};
use crate::model::{OVERRIDE, SaveArea, Severity, Size, Version};

entries! {
    CwsrSizeMismatch "cwsr-size-mismatch" {
        "Runtime and kernel disagree on the size of a queue's context-save area",
        "Each queue has an area in which preempted waves are saved, and its size follows from the \
         chip's register file. Thunks up to ROCm 6.2 compute it for the chip in \
         HSA_OVERRIDE_GFX_VERSION. Since Linux 6.12 the driver refuses an area that is too small, \
         and one that is too large unless the kernel is Linux 6.12.59, 6.17.9, 6.18 or later. ROCm then says only \"Queue create \
         failed at hsaKmtCreateQueue\". Older kernels accept a small area, and the GPU overruns it. \
         Thunks also get some chips wrong with no override, such as gfx1151. ROCm 7.2 takes the size \
         from the kernel instead, but only on Linux 6.12.64, 6.18.4, 6.19 or later.",
        "Drop the override and build for the real chip, or use ROCm 6.3 to 7.2, or a kernel that \
         accepts a larger area. Where ROCr 6.1 or 6.2 loads its thunk as a library, `kfdprobe run \
         -- PROGRAM` fixes it with no change to the system. For any other ROCr it uses kfdprobe's own \
         runtime, which has not run on a physical GPU.",
        example: "HSA_OVERRIDE_GFX_VERSION=11.0.0 kfdprobe --sim orion-o6"
    }
}

/// `check` finds it by experiment, `trace` in a call's arguments, and `explain` in the driver's
/// debug messages or from the versions alone.
pub(crate) struct WrongSize<'a>(pub Size, pub Origin<'a>, pub Certainty);

/// Where the size came from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    LargePages,
    /// The thunk has a wrong idea of the chip, from the override or of its own.
    Chip(&'a SaveArea),
    /// Whether an override is set is not known.
    PerhapsOverride,
    /// No override can be seen, and the thunk's version does not give the size.
    NoOverride,
    /// It is the area's mapping that does not fit.
    Mapping,
    Unknown,
}

/// Each pair is the size that was sent, and the one that the driver wants.
#[derive(Clone, Copy)]
pub(crate) enum Certainty {
    /// The origin gives the very size that was refused.
    Proven(u64, u64),
    /// The size was refused, and the origin is inferred.
    Refused(u64, u64),
    /// The same, but even the part is a guess from the sizes.
    Guessed(u64, u64),
    /// A queue was refused, and no size is known.
    Likely,
    /// The driver accepts an area that the GPU would overrun.
    Accepted(u64, u64),
}

impl WrongSize<'_> {
    fn summary(&self, cx: Context<'_>) -> String {
        let part = match self.0 {
            Size::Ring => "ring",
            Size::ControlStack => "control stack",
            Size::ContextSave => "context-save area",
        };
        let refused = |who, sent: u64, wanted: u64| {
            format!(
                "{who} cannot create a queue: it asks for a {part} of {sent:#x} bytes, and the driver wants {wanted:#x}."
            )
        };
        match (self.2, self.1) {
            (Certainty::Proven(sent, wanted), _) => refused("ROCm", sent, wanted),
            (Certainty::Refused(sent, wanted), _) => refused("A program", sent, wanted),
            (Certainty::Guessed(sent, wanted), _) => format!(
                "The driver refused a queue: a buffer, likely its {part}, is declared as {sent:#x} bytes and mapped as {wanted:#x}."
            ),
            (Certainty::Likely, Origin::LargePages) => format!(
                "ROCm cannot create a queue, likely because of the kernel's {}.",
                cx.pages()
            ),
            (Certainty::Likely, _) => format!(
                "ROCm cannot create a queue, likely because the override has it size the {part} for another chip."
            ),
            (Certainty::Accepted(sent, needed), _) => format!(
                "ROCm's {part} of {sent:#x} bytes is too small: this GPU needs {needed:#x}."
            ),
        }
    }
}

impl Cause for WrongSize<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let Self(part, origin, certainty) = self;
        let (pages, gfx) = (cx.pages(), cx.gfx.unwrap_or("chip"));
        let from_kernel = cx.sizes_from_kernel(cx.page_size().map(|size| size > 4096));
        let is_larger = match (origin, certainty) {
            (Origin::Chip(area), _) => area.sent > area.needed,
            (_, Certainty::Refused(sent, wanted)) => sent > wanted,
            _ => false,
        };
        let finding = match origin {
            Origin::LargePages => Id::PageSizeMismatch,
            Origin::Unknown => Id::QueueRuleBroken,
            _ => Id::CwsrSizeMismatch,
        }
        .error(self.summary(cx));

        let finding = match origin {
            Origin::LargePages if part == Size::Ring => {
                let ring = match certainty {
                    Certainty::Refused(..) => "The ring is smaller than a page.",
                    Certainty::Guessed(..) => "A ring can be smaller than a page.",
                    _ => "ROCr makes a ring of 4096 bytes for itself.",
                };
                finding
                    .inferred(format!("{ring} With {pages} its buffer is larger, and this kernel wants the two to be equal."))
                    .page_remedies(cx, &larger_ring())
                    .remedies(beyond_the_queue(cx))
            }
            Origin::LargePages => finding
                .inferred(format!("With {pages}, this thunk and this kernel round the size differently."))
                .page_remedies(cx, &cx.sizes_from_kernel(Some(true))),
            Origin::Chip(area) => {
                let finding = finding.inferred(match &area.sized_for {
                    Some(other) => format!("{OVERRIDE} makes this thunk size the area for {other}. The driver sizes it for the real {gfx}."),
                    None => format!("This thunk has too small a register file for {gfx}."),
                });
                match area.chip_underestimated {
                    // Dropping the override would only swap one wrong size for another.
                    true => finding.remedies(cx.kfdprobe_run("Use")).remedy(from_kernel),
                    false => finding.remedies(without_override(cx)),
                }
                .remedies(is_larger.then(larger_area))
            }
            Origin::PerhapsOverride => finding
                .inferred(format!("The usual reason is {OVERRIDE}, under which thunks up to 6.2 size the area for the other chip."))
                .remedies(without_override(cx))
                .remedies(is_larger.then(larger_area))
                .remedy(format!("If no override is set: {from_kernel}")),
            Origin::NoOverride => finding
                .inferred("Neither the variables that it was started with nor its thunk's version gives that size.")
                .remedy(format!("See whether the program sets {OVERRIDE} itself, which a trace cannot show."))
                .remedies(cx.kfdprobe_run("Use"))
                .remedy(from_kernel),
            Origin::Mapping => finding
                .remedy("Use another release of ROCm, such as the last that worked with this kernel: the two must work out the same size for this chip.")
                .remedy(from_kernel)
                .remedies(cx.kfdprobe_run("Or use"))
                .remedy(format!("Kernels before {} do not check the size.", kernels::BUFFERS_CHECKED.series())),
            Origin::Unknown => finding.remedy(from_kernel),
        };
        match certainty {
            Certainty::Proven(..) => finding
                .inferred("ROCm reports such a refusal as \"Queue create failed at hsaKmtCreateQueue\". The request never reaches the GPU, so neither the CPU's architecture nor the IOMMU is the cause.")
                .caution(UNTRIED),
            Certainty::Refused(..) | Certainty::Guessed(..) => finding.caution(UNTRIED),
            Certainty::Likely => finding
                .inferred(format!("A kernel of that version refuses a size that is too {}. This is likely, not proven: the input has neither size.", if is_larger { "large" } else { "small" }))
                .remedies(cx.find_the_rule())
                .caution(UNTRIED),
            Certainty::Accepted(..) => finding
                .observed("The driver accepts it.")
                .inferred("The GPU can overrun the area when it preempts a busy queue.")
                .with_severity(Severity::Warning),
        }
    }
}

fn larger_area() -> String {
    format!(
        "Or use a kernel that accepts a larger area: {}.",
        kernels::LARGER_SAVE_AREA
    )
}

/// After 7.2, the thunk's own formula has too large a register file for some chips.
fn without_override(cx: Context<'_>) -> impl Iterator<Item = String> + use<> {
    let newer = format!(
        "Or use ROCm {}, whose thunk leaves the override out of this size, or a thunk with patches/thunk-6.2.4/0002-size-queues-for-the-real-chip.patch.",
        releases::span(|release| !release.sizes_by_override())
    );
    chain!(
        [cx.unset_override(OVERRIDE)],
        cx.kfdprobe_run("Or use"),
        [newer]
    )
}

/// What is left for a ROCr that `kfdprobe run` cannot help, by finding.
pub(crate) fn without_ours(cx: Context<'_>) -> [(Id, Vec<String>); 2] {
    let release = cx.thunk;
    let area = match release.is_none_or(Version::sizes_by_override) {
        true => without_override(cx).chain([larger_area()]).collect(),
        false => vec![cx.sizes_from_kernel(None)],
    };
    let mut pages = vec![FOUR_K.into()];
    if release.is_some_and(Version::asserts_alignment) {
        pages.extend(chain!([older_rocr()], avoid_svm(cx)));
    } else {
        pages.extend(
            release
                .is_none_or(Version::assumes_4k_pages)
                .then(whole_pages),
        );
        pages.extend([larger_ring(), cx.sizes_from_kernel(Some(true))]);
        pages.extend(beyond_the_queue(cx));
    }
    [(Id::CwsrSizeMismatch, area), (Id::PageSizeMismatch, pages)]
}

#[test]
fn the_catalogue_names_the_versions_that_the_tables_have() {
    use kernels::*;
    let entries = chain!(ENTRIES, super::pages::ENTRIES);
    let text = String::from_iter(entries.flat_map(|entry| [entry.explanation, entry.remedy]));
    let fixes = [
        TRAP_AREA,
        STACK_IN_GPU_PAGES,
        LARGER_SAVE_AREA,
        SIZES_IN_SYSFS,
    ];
    let spans = [
        |it: Version| !it.sizes_by_override(),
        Version::fits_our_thunk,
    ];
    for words in chain!(fixes.map(|fix| fix.to_string()), spans.map(releases::span)) {
        assert!(text.contains(&words), "no {words:?}");
    }
}

#[test]
fn svm_is_advised_against_unless_the_kernel_has_the_fix() {
    let mut host = crate::knowledge::context::Host::default();
    for (kernel, is_advised) in [(None, true), (Some("6.19.3"), true), (Some("7.0.1"), false)] {
        host.platform.kernel = kernel.map(String::from);
        let [_, (_, remedies)] = without_ours(Context::new(&host, None));
        assert_eq!(remedies.concat().contains("HSA_USE_SVM=0"), is_advised);
    }
}
