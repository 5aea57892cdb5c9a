//! Remedies that a check, a trace and a log all give. Patches are named as the repository has them.

use crate::model::finding::Id;
use crate::model::rocm::{OVERRIDE, Swap, Version};

pub(crate) const BUILD_KFD: &str = "Install or build a kernel with CONFIG_HSA_AMD=y \
    (patches/rocm-arm64.config has all that ROCm needs). Debian's arm64 kernels 6.1 and 6.12 lack \
    it; 7.3, in trixie-backports, has it.";
pub(crate) const PASS_DEVICES: &str =
    "Start the container with --device /dev/kfd --device /dev/dri.";
pub(crate) const ALLOW_DEVICES: &str = "Allow /dev/kfd and the GPU's render node: --device for \
    Docker and Podman, lxc.cgroup2.devices.allow for LXC, DeviceAllow= for a systemd service.";
pub(crate) const DRIVER_DEBUG: &str = "Have the driver log its reason, then run this again as root: \
    echo 'file kfd_* +p' | sudo tee /proc/dynamic_debug/control. With \
    patches/linux-*/0001-log-why-a-queue-is-refused.patch it always does for a queue.";

pub(crate) const COHERENCE: [&str; 2] = [
    "Use a kernel that maps the GPU's system memory uncached; for the Raspberry Pi, see \
     https://github.com/raspberrypi/linux/pull/7072. It is not known to cover the ordinary pages \
     (userptr) that ROCm also uses.",
    "Or move the card to a host with coherent PCIe. No barrier or ROCm setting can make up for it.",
];

/// The caution for whatever cures a refused queue.
pub(crate) const UNTRIED: &str = "Each remedy lets ROCm's queue reach the GPU, a path not yet tried \
    on this board, which may lock the machine. Save your work, and see first whether kfdprobe's \
    stages from `queue` on pass.";
pub(crate) const FORCE_ON_ALTRA: &str = "Without the workaround, --force can corrupt memory.";

pub(crate) const FOUR_K: &str = "Boot a kernel with 4K pages.";
/// The kernels that have `cwsr_size` and `ctl_stack_size` in sysfs.
const STATES_SIZES: &str = "Linux 6.12.64, 6.18.4, 6.19 or later";
/// For a ROCr that asserts that a page has at most 4096 bytes.
pub(crate) const ALIGNMENT: [&str; 2] = [
    FOUR_K,
    "Or use ROCr 6.4.3 as cross/rocm builds it, with the patches for large pages, under the HIP of \
     ROCm 6.2 to 6.4.",
];
const RING: [&str; 2] = [
    "Use Linux 7.0 or later, which rounds the ring up to a page, or a ROCr with \
     patches/rocr-*/*-ring-of-at-least-a-page.patch.",
    FOUR_K,
];
const FIXED_PAGE: [&str; 2] = [
    "Use ROCm 6.2 to 6.4, or a ROCr with patches/rocr-6.1.2/0004-allocate-whole-cpu-pages.patch. \
     From 7.0, ROCr can abort with large pages too.",
    FOUR_K,
];
/// What is still wrong with large pages once ROCr starts and has a queue.
const BEYOND_THE_QUEUE: &str = "With large pages, ROCr 6.1 and 6.4 also need \
    patches/rocr-*/*-scratch-in-cpu-pages.patch and *-svm-ranges-in-cpu-pages.patch. cross/rocm builds a \
    ROCr with all its patches.";
const AVOID_SVM: &str = "Before Linux 7.0, also set HSA_USE_SVM=0: with large pages, SVM can crash \
    the kernel.";
const SCRATCH: [&str; 2] = [
    "Use a ROCr with patches/rocr-*/*-scratch-in-cpu-pages.patch.",
    FOUR_K,
];
const DOORBELLS: [&str; 2] = [
    "Use the thunk of ROCm 6.2 to 6.4, or one with \
     patches/thunk-6.1.2/0001-doorbells-in-cpu-pages.patch.",
    FOUR_K,
];
pub(crate) const SVM_RANGES: [&str; 2] = [
    "Use a ROCr with patches/rocr-*/*-svm-ranges-in-cpu-pages.patch on Linux 7.0 or later. With \
     large pages, older kernels map an SVM range at the wrong address, and can crash.",
    FOUR_K,
];
/// For a kernel that maps SVM ranges in CPU pages. The first is no cure for a program's own calls.
pub(crate) const SVM_MAPPING: [&str; 3] = [
    "Set HSA_USE_SVM=0, so that ROCm does without SVM. A thunk with \
     patches/*/*-no-svm-where-it-crashes.patch does so by itself.",
    "Use Linux 7.0 or later, or 6.12 with patches/linux-6.12/0002-svm-in-gpu-pages.patch.",
    FOUR_K,
];
pub(crate) const X86_ONLY: &str = "For ROCr, apply patches/rocr-*/0001-x86-intrinsics.patch and the \
    two after it; for HIP, patches/clr-*/0001-x86-fences.patch. cross/rocm builds a patched ROCr.";

/// After 7.2, the thunk's own formula has too large a register file for some chips.
const REAL_CHIP: &str = "Or use ROCm 6.3 to 7.2, whose thunk leaves the override out of this size, \
    or a thunk with patches/thunk-6.2.4/0002-size-queues-for-the-real-chip.patch.";
pub(crate) const LARGER_AREA: &str = "Or use a kernel that accepts a larger area: Linux 6.17.9, 6.18 \
    or later, or 6.12.59 or later in that series.";

/// For a context-save area that an override has sized for another chip.
pub(crate) fn sized_by_override(gfx: &str, swap: Swap) -> impl Iterator<Item = String> + use<> {
    let unset = format!("Unset {OVERRIDE}, and build for the real chip: --offload-arch={gfx}.");
    let cures = [Some(unset), offer("Or use", swap), Some(REAL_CHIP.into())];
    cures.into_iter().flatten()
}

/// For a size that this release of the thunk works out wrongly. The pages may be of unknown size.
pub(crate) fn sizes_from_kernel(thunk: Option<Version>, has_large_pages: Option<bool>) -> String {
    if thunk.is_some_and(|thunk| thunk.series >= (7, 2)) {
        return format!(
            "If the GPU's properties in /sys/class/kfd have no cwsr_size, use {STATES_SIZES}: this \
             thunk then takes the sizes from the kernel, instead of working them out."
        );
    }
    let release = match has_large_pages {
        Some(true) => "",
        Some(false) => ", or ROCm 7.2",
        None => ", or with 4K pages ROCm 7.2",
    };
    format!(
        "Use a ROCm with patches/*/*-queue-sizes-from-sysfs.patch applied{release}. That takes \
         the sizes from the kernel, which must be {STATES_SIZES}."
    )
}

/// For a ring that is smaller than a page.
pub(crate) fn ring(swap: Swap) -> impl Iterator<Item = String> {
    after_our_thunk(swap, RING).chain([BEYOND_THE_QUEUE, AVOID_SVM].map(String::from))
}

/// For a ROCr that allocates in units of 4096 bytes.
pub(crate) fn fixed_page(swap: Swap) -> impl Iterator<Item = String> {
    after_our_thunk(swap, FIXED_PAGE).chain([BEYOND_THE_QUEUE, AVOID_SVM].map(String::from))
}

/// For a piece of scratch memory that starts inside a page.
pub(crate) fn scratch(swap: Swap) -> impl Iterator<Item = String> {
    after_our_thunk(swap, SCRATCH)
}

/// For a thunk that asks for less than a page of doorbells.
pub(crate) fn doorbells(swap: Swap) -> impl Iterator<Item = String> {
    after_our_thunk(swap, DOORBELLS)
}

fn after_our_thunk(swap: Swap, others: [&str; 2]) -> impl Iterator<Item = String> + use<> {
    our_thunk(swap).into_iter().chain(others.map(String::from))
}

pub(crate) fn our_thunk(swap: Swap) -> Option<String> {
    offer("Use", swap)
}

fn offer(verb: &str, swap: Swap) -> Option<String> {
    let condition = match swap {
        Swap::Possible => "",
        Swap::Unknown => {
            " It needs a ROCr 6.1 or 6.2 that loads libhsakmt.so.1, as Debian 13's does; AMD's \
             own packages have their thunk linked in."
        }
        Swap::LinkedIn | Swap::OtherRelease | Swap::Made => return None,
    };
    Some(format!(
        "{verb} `kfdprobe run -- PROGRAM`, which gives the program a thunk that gets this right, \
         and changes nothing on the system.{condition}"
    ))
}

/// What is left for a ROCr of this release that cannot use our thunk, by finding.
pub(crate) fn without_our_thunk(release: Option<Version>) -> [(Id, Vec<String>); 2] {
    let is_before = |series| release.is_none_or(|release| release.series < series);
    let area = match is_before((6, 3)) {
        true => {
            (sized_by_override("gfxNNNN", Swap::LinkedIn).chain([LARGER_AREA.into()])).collect()
        }
        false => vec![sizes_from_kernel(release, None)],
    };
    let fixed = is_before((6, 2)).then_some(FIXED_PAGE[0]);
    let sizes = sizes_from_kernel(release, Some(true));
    let pages = match is_before((7, 0)) {
        true => [FOUR_K]
            .into_iter()
            .chain(fixed)
            .chain([RING[0], &sizes, BEYOND_THE_QUEUE])
            .collect(),
        false => Vec::from(ALIGNMENT),
    };
    let pages = pages.into_iter().chain([AVOID_SVM]).map(String::from);
    [
        (Id::CwsrSizeMismatch, area),
        (Id::PageSizeMismatch, pages.collect()),
    ]
}
