//! Remedies that several subjects give. Patches are named as the repository has them.

use super::{Context, Finding};
use crate::knowledge::context::Source;
use crate::knowledge::{kernels, releases};
use crate::model::{Swap, Version};

pub(super) const UPDATE: &str = "Update linux-firmware and the kernel together.";
pub(super) const FIRST_ERROR: &str =
    "Read amdgpu's first error in the whole log of that boot: journalctl -k -b | kfdprobe explain";
pub(super) const FOUR_K: &str = "Boot a kernel with 4K pages.";
pub(super) const STOP_OTHERS: &str =
    "Stop other programs that use the GPU, and run the check again.";
pub(super) const SAVE_STATE: &str = "Save what the kernel knows while the machine is up: echo w | \
    sudo tee /proc/sysrq-trigger; sudo dmesg > hang.log";
pub(super) const SERIALIZE: &str = "Run the program with AMD_SERIALIZE_KERNEL=3 AMD_LOG_LEVEL=3: the last kernel that it logs is the one.";
pub(super) const DRIVER_DEBUG: &str = "Have the driver log its reason, then run this again as root: \
    echo 'file kfd_* +p' | sudo tee /proc/dynamic_debug/control. With \
    patches/linux-*/0001-log-why-a-queue-is-refused.patch it always does for a queue.";

/// The caution for whatever gets a refused queue through.
pub(super) const UNTRIED: &str = "Each remedy lets ROCm's queue reach the GPU, a path not yet tried \
    on this board, which may lock the machine. Save your work, and see first whether kfdprobe's \
    stages from `queue` on pass.";

impl Context<'_> {
    /// Such as `Boot with pci=noats (usually set in /boot/firmware/cmdline.txt)`.
    pub(super) fn boot_with(self, argument: &str) -> String {
        format!("Boot with {argument} {}", self.boot_arguments())
    }

    /// Where a kernel argument is, as the end of a sentence.
    pub(super) fn boot_arguments(self) -> String {
        match self.host.boot_file() {
            Some(file) => format!("(usually set in {file})"),
            None => "on the kernel's command line".into(),
        }
    }

    pub(super) fn without_power_saving(self) -> String {
        // `pcie_aspm=off` would leave on whatever the firmware has turned on.
        let boot = self.boot_with("pcie_aspm.policy=performance amdgpu.aspm=0 amdgpu.runpm=0");
        format!("{boot}, to rule out power saving on the link and the card.")
    }

    pub(super) fn passthrough(self) -> String {
        let boot = self.boot_with("iommu.passthrough=1");
        format!("{boot}. This gives up DMA isolation: any device can then reach all memory.")
    }

    /// The experiment that rules the IOMMU out, if there is one to rule out.
    pub(super) fn try_passthrough(self) -> Option<String> {
        self.is_translated().then(|| self.passthrough())
    }

    /// The first thing to do when the log could have decided the matter.
    pub(super) fn try_as_root(self) -> Option<&'static str> {
        self.host.driver.log_unreadable.is_some().then_some(
            "Run `sudo kfdprobe`, so that it can watch the kernel log: without that, IOMMU \
            faults and the driver's own errors are unknown.",
        )
    }

    /// The last resort, where it was the probe's own work that failed.
    pub(super) fn report(self) -> Option<&'static str> {
        (self.source == Source::Check)
            .then_some("If that does not help, report the output of `sudo kfdprobe -v`.")
    }

    /// How to learn why the driver refuses a queue.
    pub(super) fn find_the_rule(self) -> impl Iterator<Item = &'static str> + use<> {
        let first = match self.source {
            Source::Log => {
                "Run `kfdprobe` on the machine with the same variables, or `kfdprobe trace --failed -- PROGRAM`. Either names the rule that the driver applied."
            }
            _ => DRIVER_DEBUG,
        };
        [first].into_iter().chain(self.report())
    }

    /// The end of a remedy that drops an override.
    pub(super) fn build_for_real_chip(self) -> String {
        let gfx = self.gfx.unwrap_or("gfxNNNN");
        format!("build for the real chip: --offload-arch={gfx}.")
    }

    pub(super) fn unset_override(self, variable: &str) -> String {
        format!("Unset {variable}, and {}", self.build_for_real_chip())
    }

    /// For a failure of the ROCm in use, if another is installed.
    pub(super) fn other_rocm(self) -> Option<String> {
        let other = self.host.process.rocm.as_ref()?.others.first()?;
        Some(format!(
            "Try {other}, which is installed too: put its folder first in LD_LIBRARY_PATH."
        ))
    }

    /// Our thunk where it fits, and our runtime where that may not. `verb` starts the sentence.
    pub(super) fn kfdprobe_run(self, verb: &str) -> Option<String> {
        let condition = match self.swap {
            Swap::Possible => String::new(),
            Swap::Unknown => format!(
                " It needs a ROCr {} that loads libhsakmt.so.1, as Debian 13's does; AMD's own packages have their thunk linked in.{}",
                releases::span(Version::fits_our_thunk),
                self.our_runtime(" With any other, use").unwrap_or_default()
            ),
            Swap::LinkedIn | Swap::OtherRelease => return self.our_runtime(verb),
            Swap::Made => return None,
        };
        Some(format!(
            "{verb} `kfdprobe run -- PROGRAM`, which gives the program a thunk that gets this right, and changes nothing on the system.{condition}"
        ))
    }

    /// For a size that this release of the thunk works out wrongly.
    pub(super) fn sizes_from_kernel(self, has_large_pages: Option<bool>) -> String {
        let kernels = kernels::SIZES_IN_SYSFS;
        if self.thunk.is_some_and(Version::reads_sysfs) {
            return format!(
                "If the GPU's properties in /sys/class/kfd have no cwsr_size, use {kernels}: this thunk then takes the sizes from the kernel, instead of working them out."
            );
        }
        let newer = releases::span(Version::reads_sysfs);
        let release = match has_large_pages {
            Some(true) => String::new(),
            Some(false) => format!(", or ROCm {newer}"),
            None => format!(", or with 4K pages ROCm {newer}"),
        };
        format!(
            "Use a ROCm with patches/*/*-queue-sizes-from-sysfs.patch applied{release}. That takes the sizes from the kernel, which must be {kernels}."
        )
    }
}

impl Finding {
    /// For a refusal that the probe's own `queue` stage meets too. There the caution would be circular.
    pub(super) fn caution_untried(self, cx: Context<'_>) -> Self {
        match cx.source {
            Source::Check => self,
            _ => self.caution(UNTRIED),
        }
    }

    /// For any cause that leaves a machine without a GPU.
    pub(crate) fn suggest_simulation(self) -> Self {
        self.remedy(
            "To see kfdprobe at work with no GPU, use a simulated board: kfdprobe --sim orion-o6",
        )
    }

    /// For a fault of the host, in a log that shows no AMD GPU.
    pub(crate) fn without_amdgpu(mut self) -> Self {
        self.remedy.retain(|remedy| !remedy.contains("amdgpu"));
        self.remedy("If the machine has an AMD GPU, add its driver's lines: sudo dmesg.")
    }

    /// With no card on the bus, that comes before any other remedy.
    pub(crate) fn suggest_lspci_first(mut self) -> Self {
        let check = "Check that `lspci` shows the card. If not, look at its power, its slot or \
            riser, and whether the firmware has that slot turned on.";
        self.remedy.insert(0, check.into());
        self
    }
}
