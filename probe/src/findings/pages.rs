//! Pages that are larger than 4K, and addresses that are too few. `queue_size` has the sizes that
//! large pages make wrong.

use std::fmt;

use kfd_thunk::{Hazard, KernelVersion};

use super::remedies::FOUR_K;
use super::{Cause, Context, Finding, Id};
use crate::knowledge::{kernels, releases};
use crate::model::Version;

entries! {
    PageSizeMismatch "page-size-mismatch" {
        "The driver or the runtime assumes 4K pages",
        "With 16K or 64K pages, ACQUIRE_VM can oops kernels from 6.9 on. That is fixed in Linux 6.12.81, \
         6.18.22, 6.19.12, 7.0 or later. Before 7.0, SVM maps ranges at the wrong address and can oops too; HSA_USE_SVM=0 keeps \
         ROCm's own memory out of it. \
         ROCr before 6.2 aborts in hsa_init. Later ones make a 4096-byte ring, which kernels from \
         6.12 to 6.19 refuse, and round the control stack in a way that Linux 6.18.24, 6.19.14, 7.0 or later can \
         refuse. From 7.0, a ROCr that is built with assertions, as Debian's is, aborts in \
         hsa_queue_create. ROCr 6.1 and 6.4 misplace scratch memory and SVM ranges, and a thunk before 6.2 maps doorbells \
         for the CPU alone, so a GPU that rings one faults.",
        "Boot a kernel with 4K pages. Where the fault is the runtime's, build ROCr 6.1 or 6.4 with cross/rocm; \
         or use `kfdprobe run -- PROGRAM`. That gives a ROCr 6.1 or 6.2 that loads its thunk as a library a \
         better one, and replaces any other that gets no queue with kfdprobe's own runtime, which has not run \
         on a physical GPU.",
        example: "kfdprobe --sim rpi5 --rocm 6.4.3 --until rocm"
    }
    VaSpaceTooSmall "va-space-too-small" {
        "The process has no free addresses that the GPU can use",
        "A buffer needs the same address on the CPU and the GPU, inside the GPU's aperture. No such \
         range could be reserved. ROCr reserves many GiB as it starts, however little it uses.",
        "Lift any limit on address space (ulimit -v), or use a kernel with 48-bit addresses.",
        log: "Failed to reserve SVM address range. Giving up."
    }
}

pub(super) const SCRATCH: &str = "Use a ROCr with patches/rocr-*/*-scratch-in-cpu-pages.patch.";

pub(super) fn whole_pages() -> String {
    format!(
        "Use ROCm {}, or a ROCr with patches/rocr-6.1.2/0004-allocate-whole-cpu-pages.patch. Later ones can abort with large pages too.",
        releases::span(Version::starts_with_large_pages)
    )
}

pub(super) fn older_rocr() -> String {
    format!(
        "Or use ROCr 6.4.3 as cross/rocm builds it, with the patches for large pages, under the HIP of ROCm {}.",
        releases::span(Version::starts_with_large_pages)
    )
}

/// What is still wrong with large pages once ROCr starts and has a queue.
pub(super) fn beyond_the_queue(cx: Context<'_>) -> impl Iterator<Item = String> + use<> {
    let patches = "With large pages, ROCr 6.1 and 6.4 also need \
        patches/rocr-*/*-scratch-in-cpu-pages.patch and *-svm-ranges-in-cpu-pages.patch. \
        cross/rocm builds a ROCr with all its patches.";
    [patches.into()].into_iter().chain(avoid_svm(cx))
}

/// Unless the kernel is known to have the fix. 16K stands for any large page.
pub(super) fn avoid_svm(cx: Context<'_>) -> Option<String> {
    let fixed = kernels::SVM_IN_GPU_PAGES.series();
    Hazard::of_svm(16 << 10, cx.kernel().and_then(KernelVersion::parse))?;
    Some(format!(
        "Before Linux {fixed}, also set HSA_USE_SVM=0: with large pages, SVM can crash the kernel."
    ))
}

pub(super) fn larger_ring() -> String {
    let kernel = kernels::RING_ROUNDED_UP;
    format!(
        "Use {kernel}, which rounds the ring up to a page, or a ROCr with patches/rocr-*/*-ring-of-at-least-a-page.patch."
    )
}

impl Finding {
    /// `kfdprobe run`, then this fix, then 4K pages.
    pub(super) fn page_remedies(self, cx: Context<'_>, fix: &str) -> Self {
        self.remedies(cx.kfdprobe_run("Use"))
            .remedies([fix, FOUR_K])
    }

    /// For a kernel that maps SVM ranges in CPU pages.
    pub(super) fn svm_remedies(self, can_avoid: bool) -> Self {
        self.remedies(can_avoid.then_some("Set HSA_USE_SVM=0, so that ROCm does without SVM. A thunk with patches/*/*-no-svm-where-it-crashes.patch does so by itself."))
            .remedy(format!("Use {}, or 6.12 with patches/linux-6.12/0002-svm-in-gpu-pages.patch.", kernels::SVM_IN_GPU_PAGES))
            .remedy(FOUR_K)
    }
}

/// Something in the kernel or the runtime that assumes 4K pages.
pub(crate) enum LargePages<'a> {
    /// ACQUIRE_VM would overrun the trap handler's area.
    TrapArea,
    TrapAreaOops,
    /// The same area was refused, since it runs into the next.
    TrapAreaOverlap,
    Eop,
    /// With who uses it, as in `The program uses`, and whether HSA_USE_SVM can stop that.
    Svm(Hazard, &'a str, bool),
    /// This ROCr allocates in units of 4096 bytes.
    FixedUnit(Abort),
    /// This ROCr aligns a queue's descriptor to a CPU page, and asserts that no alignment is above 4096.
    Alignment(Abort),
}

/// A ROCr that does not survive large pages.
#[derive(Clone, Copy)]
pub(crate) enum Abort {
    Expected(Version),
    Seen(Option<Version>),
}

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expected(rocr) => {
                write!(f, "ROCr {rocr} assumes 4K pages, and is expected to abort")
            }
            Self::Seen(Some(rocr)) => write!(f, "ROCr {rocr} assumes 4K pages, and aborts"),
            Self::Seen(None) => f.write_str("This ROCr assumes 4K pages, and aborts"),
        }
    }
}

impl Cause for LargePages<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let (id, pages) = (Id::PageSizeMismatch, cx.pages());
        let or_4k = |fix| format!("Use {fix}, or boot a kernel with 4K pages.");
        match self {
            Self::TrapAreaOops => id.error(format!("KFD crashed the kernel as a process started, likely because of its {pages}."))
                .inferred("It was making the trap handler's area, which takes two CPU pages where 8 KiB are reserved.")
                .remedy(or_4k(kernels::TRAP_AREA)),
            Self::TrapAreaOverlap => id.error(format!("KFD could not set a process up, likely because of the kernel's {pages}."))
                .inferred("The buffer has the size of two large pages, and starts 8 KiB below the next: that is the trap handler's area.")
                .remedy(or_4k(kernels::TRAP_AREA)),
            Self::TrapArea => id.error("At this page size, acquiring the GPU can oops this kernel, so it was not tried.")
                .inferred("This goes by the kernel's version alone. Any ROCm program, even rocminfo, makes the same call.")
                .caution("Without the fix, --force can crash the kernel.")
                .remedy(or_4k(kernels::TRAP_AREA))
                .remedy("If this kernel has the fix (commit 4487571ef17a) despite its version, run again with --force."),
            Self::Eop => id.error(format!("With {pages}, this kernel refuses every compute queue."))
                .inferred("It wants an EOP buffer of exactly 4096 bytes, and cannot allocate one that small.")
                .caution_untried(cx)
                .remedy(or_4k(kernels::EOP_BUFFER)),
            Self::Svm(hazard, user, can_avoid) => id.warning(format!("{user} SVM, which this kernel is likely to get wrong with {pages}."))
                .inferred(format!("Unless {}'s fix has been backported: {hazard}.", kernels::SVM_IN_GPU_PAGES.series()))
                .svm_remedies(can_avoid),
            Self::FixedUnit(abort) => id.error(format!("{abort} in hsa_init with {pages}."))
                .inferred("It allocates in units of 4096 bytes, which its thunk rejects without asking the driver.")
                .page_remedies(cx, &whole_pages())
                .remedies(beyond_the_queue(cx)),
            Self::Alignment(abort) => id.error(format!("{abort} in hsa_queue_create."))
                .inferred("It asks its allocator for memory that is aligned to a page, and the allocator asserts that no alignment is above 4096.")
                .remedy(FOUR_K)
                .remedies(cx.our_runtime("Or use"))
                .remedy(older_rocr()),
        }
        .fact("page_size", cx.page_size())
    }
}

/// A call that is refused only because pages are larger than 4K.
#[derive(Clone, Copy)]
pub(crate) enum PartOfPage {
    Scratch,
    Mmio,
    Doorbells,
    SvmRange,
    RingUpdate,
}

impl PartOfPage {
    pub(crate) fn why(self) -> &'static str {
        match self {
            Self::Scratch => "a buffer cannot be mapped at an address inside a page",
            Self::Mmio => "the driver offers no MMIO page",
            Self::Doorbells => "the doorbells take a whole page, not 8192 bytes",
            Self::SvmRange => "this SVM range is not made of whole pages",
            Self::RingUpdate => "a ring that is smaller than a page cannot be updated",
        }
    }
}

impl Cause for PartOfPage {
    fn finding(self, cx: Context<'_>) -> Finding {
        let finding = Id::PageSizeMismatch.error(format!("With {}, {}.", cx.pages(), self.why()));
        match self {
            Self::Scratch => finding
                .inferred("It is probably scratch memory, which ROCr cuts from its pool in units of 4096 bytes. ROCr takes the failure for a lack of memory.")
                .page_remedies(cx, SCRATCH),
            Self::Mmio => finding.inferred("Runtimes go on without the HDP flush register."),
            Self::Doorbells => finding
                .inferred("A thunk before 6.2 then maps them for the CPU alone. Queues work until the GPU rings a doorbell itself, as in device-side enqueue, and that is a memory fault.")
                .page_remedies(cx, &format!("Use the thunk of ROCm {}, or one with patches/thunk-6.1.2/0001-doorbells-in-cpu-pages.patch.", releases::span(Version::starts_with_large_pages))),
            Self::SvmRange => finding
                .inferred("The runtime has probably rounded it to 4096 bytes.")
                .remedy(format!("Use a ROCr with patches/rocr-*/*-svm-ranges-in-cpu-pages.patch on {}. With large pages, older kernels map an SVM range at the wrong address, and can crash.", kernels::SVM_IN_GPU_PAGES))
                .remedy(FOUR_K),
            Self::RingUpdate => finding
                .inferred("The driver wants the ring's size to equal its mapping's.")
                .remedy(FOUR_K),
        }
        .fact("page_size", cx.page_size())
    }
}

pub(crate) struct NoAddresses;

impl Cause for NoAddresses {
    fn finding(self, cx: Context<'_>) -> Finding {
        let may_be_narrow = (cx.host.platform.address_bits).is_none_or(|bits| bits < 47);
        Id::VaSpaceTooSmall
            .error("The process could not reserve addresses that the GPU can use.")
            .remedy("Lift any limit on address space (ulimit -v).")
            .remedies(
                may_be_narrow
                    .then_some("Use a kernel with 48-bit addresses (CONFIG_ARM64_VA_BITS_48)."),
            )
    }
}

#[test]
fn the_probe_does_not_advise_itself_of_a_queue_that_it_was_refused() {
    use crate::knowledge::context::Source::{Check, Trace};
    let eop = |source| LargePages::Eop.finding(Context::of(source, &Default::default(), None));
    assert!(eop(Check).caution.is_none() && eop(Trace).caution.is_some());
}
