//! Remedies that a check, a trace and a log all give. Patches are named as the repository has them.

use crate::thunks::OVERRIDE;

pub(super) const BUILD_KFD: &str = "Install or build a kernel with CONFIG_HSA_AMD=y \
    (patches/rocm-arm64.config has all that ROCm needs). Debian's arm64 kernels 6.1 and 6.12 lack \
    it; 7.3, in trixie-backports, has it.";
pub(super) const PASS_DEVICES: &str =
    "Start the container with --device /dev/kfd --device /dev/dri.";
pub(super) const ALLOW_DEVICES: &str = "Allow /dev/kfd and the GPU's render node: --device for \
    Docker and Podman, lxc.cgroup2.devices.allow for LXC, DeviceAllow= for a systemd service.";
pub(super) const DRIVER_DEBUG: &str = "Have the driver log its reason, then run this again as root: \
    echo 'file kfd_* +p' | sudo tee /proc/dynamic_debug/control. With \
    patches/linux-*/0001-log-why-a-queue-is-refused.patch it always does for a queue.";

pub(super) const COHERENCE: [&str; 2] = [
    "Use a kernel that maps the GPU's system memory uncached; for the Raspberry Pi, see \
     https://github.com/raspberrypi/linux/pull/7072. It is not known to cover the ordinary pages \
     (userptr) that ROCm also uses.",
    "Or move the card to a host with coherent PCIe. No barrier or ROCm setting can make up for it.",
];

pub(super) const FOUR_K: &str = "Boot a kernel with 4K pages.";
pub(super) const SIZES_FROM_KERNEL: &str = "Use ROCm 7.2 or later, which takes the sizes from the \
    kernel, or an older one with patches/*/*-queue-sizes-from-sysfs.patch.";
pub(super) const RING: [&str; 2] = [
    "Use Linux 7.0 or later, which rounds the ring up to a page, or a ROCr with \
     patches/rocr-*/*-ring-of-at-least-a-page.patch.",
    FOUR_K,
];
pub(super) const FIXED_PAGE: [&str; 2] = [
    "Use ROCm 6.2 or later, or a ROCr with patches/rocr-6.1.2/0004-allocate-whole-cpu-pages.patch.",
    FOUR_K,
];
pub(super) const X86_ONLY: &str = "For ROCr, apply patches/rocr-*/0001-x86-intrinsics.patch and the \
    two after it; for HIP, patches/clr-*/0001-x86-fences.patch. cross/rocm builds a patched ROCr.";

const REAL_CHIP: &str = "Or use ROCm 6.3 or later, whose thunk leaves the override out of this size, \
    or a thunk with patches/thunk-6.2.4/0002-size-queues-for-the-real-chip.patch.";
pub(super) const LARGER_AREA: &str = "Or use a kernel that accepts a larger area: Linux 6.17.9, 6.18 \
    or later, or 6.12.59 or later in that series.";

/// For a context-save area that an override has sized for another chip.
pub(super) fn sized_by_override(gfx: &str) -> [String; 2] {
    let unset = format!("Unset {OVERRIDE}, and build for the real chip: --offload-arch={gfx}.");
    [unset, REAL_CHIP.into()]
}
