//! What the PCIe path lacks: room for a BAR, or atomics.

use super::remedies::NEW_FIRMWARE;
use super::{Cause, Context, Finding, Id};
use crate::model::units;

entries! {
    BarUnassigned "bar-unassigned" {
        "A memory BAR got no address, so the driver cannot reach the card",
        "The host bridge's windows have no room for one of the card's BARs. A failure to assign \
         an I/O window, or a BAR that is assigned afterwards, is no fault.",
        "Widen the PCIe controller's ranges in the device tree, or turn on 64-bit decoding in the \
         firmware."
    }
    SmallBar "small-bar" {
        "The CPU sees only part of VRAM",
        "The card's BAR could not grow to cover its memory. The card works, but the driver refuses \
         VRAM that the CPU must always be able to reach, so data gets there by copies.",
        "Turn on Resizable BAR and 64-bit decoding in the firmware, if the board has a PCIe window \
         that is large enough.",
        example: "kfdprobe --sim rk3588 --until memory"
    }
    PcieAtomicsMissing "pcie-atomics-missing" {
        "The PCIe path has no atomics, and the GPU needs them",
        "The root port must complete 32- and 64-bit AtomicOps, and each switch must route them. \
         Without that, KFD skips gfx8 cards, and gfx10 and later ones whose firmware is old. The \
         line \"PCIE atomic ops is not supported\" is no fault by itself.",
        "Install current linux-firmware, or move the card to a slot that is wired to the CPU."
    }
}

/// The device, the BAR's index and its size.
pub(crate) struct BarUnassigned<'a>(pub Option<&'a str>, pub u8, pub Option<u64>);

impl Cause for BarUnassigned<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let Self(device, bar, bytes) = self;
        let device = device.unwrap_or("the GPU");
        let size = bytes.map_or(String::new(), |n| format!(" ({})", units::bytes(n)));
        Id::BarUnassigned.error(format!("BAR {bar}{size} of {device} got no address."))
            .inferred("The host bridge's windows probably have no room for it, and without it the driver cannot reach the card.")
            .remedy("Widen the PCIe controller's ranges in the device tree, or turn on 64-bit decoding (\"Above 4G\") in the firmware.")
            .remedy(cx.boot_with("pci=realloc") + ", so that Linux lays out the windows afresh.")
    }
}

pub(crate) enum SmallBar<'a> {
    /// KFD's topology shows it for this GPU. With whether the card offers a larger BAR.
    Private(&'a str, bool),
    NotResized,
    /// The sizes of the BAR and of VRAM, in MiB.
    Sizes(u64, u64),
    /// It has cost a program an allocation.
    Refused,
}

impl Cause for SmallBar<'_> {
    fn finding(self, _: Context<'_>) -> Finding {
        let note = |summary: String| {
            Id::SmallBar
                .note(summary)
                .inferred("That does not stop compute. Data reaches the rest of VRAM by copies.")
        };
        let finding = match self {
            Self::Private(gpu, _) => note(format!(
                "The CPU sees only part of the VRAM of the GPU at {gpu}."
            )),
            Self::NotResized => note("The BAR could not grow to cover VRAM.".into()),
            Self::Sizes(bar, vram) => {
                note(format!("The CPU sees {bar} MiB of the GPU's {vram} MiB."))
            }
            Self::Refused => Id::SmallBar.error(
                "The program wants VRAM that the CPU can reach, and the BAR is too small for that.",
            ),
        };
        match self {
            Self::Private(_, false) => finding,
            _ => finding.remedy("For a larger BAR, if the board has a window that is large enough, turn on Resizable BAR and 64-bit decoding in the firmware, or widen the PCIe controller's ranges in the device tree."),
        }
    }
}

pub(crate) enum NoAtomics {
    /// With the MEC firmware's version, and the first that does without them. That is 0 if none does.
    GpuSkipped([Option<u64>; 2]),
    Hostcall,
}

impl Cause for NoAtomics {
    fn finding(self, _: Context<'_>) -> Finding {
        let id = Id::PcieAtomicsMissing;
        let skipped = id.error("KFD skipped the GPU, because its PCIe path has no atomics.");
        let finding = match self {
            Self::GpuSkipped([_, Some(0)]) => skipped
                .inferred("This chip needs them whatever its firmware. Graphics and Vulkan still work.")
                .remedy("Use a GPU of gfx9 or later, or compute through Vulkan."),
            Self::GpuSkipped([Some(has), Some(wanted)]) => skipped
                .inferred(format!("Its MEC firmware is version {has}. From {wanted} it does without them."))
                .remedy(NEW_FIRMWARE),
            Self::GpuSkipped(_) => skipped
                .remedy("Install current linux-firmware: from gfx10 on, newer MEC firmware does without atomics."),
            Self::Hostcall => id.error("HIP refused a launch, because the PCIe path has no atomics.")
                .inferred("The kernel calls back to the host, as for printf or assert, and that needs them.")
                .remedy("Build the kernel without printf, assert and malloc, or with -mprintf-kind=buffered and -DNDEBUG."),
        };
        finding.remedy("Or move the card to a slot whose root port completes atomics.")
    }
}
