//! Why the driver did not bring a card up.

use super::case::{Case, facts};
use crate::findings::remedies;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::log::{Record, Topic};
use crate::model::units;

const NEW_FIRMWARE: &str = "Install current linux-firmware (firmware-amd-graphics on Debian and \
    Raspberry Pi OS), rebuild the initramfs, and reboot.";
const COLD_START: &str =
    "Cut the power, so that the card starts cold, and update linux-firmware and the kernel.";
const FIRST_DMA: &str = "On an ARM board the usual reason is PCIe that does not snoop the CPU's \
    caches, so that the GPU reads stale memory. These lines alone do not show that.";
const CHECK_HOST: &str = "Run kfdprobe on the machine: it says what is known of the host's PCIe. A \
    Raspberry Pi or a Rockchip board needs a kernel with its amdgpu patches.";

/// A GPU's VRAM BAR is prefetchable, and no smaller than this.
const SMALLEST_VRAM_BAR: u64 = 128 << 20;

/// Why a failure to load a file or to place a BAR did not matter, if it did not.
pub(super) fn excuse(case: &Case<'_>, record: &Record) -> Option<&'static str> {
    let went_on = record.was_overcome && !record.was_fatal;
    match record.topic {
        Topic::Firmware if record.fields.text("firmware").is_some_and(is_optional) => {
            Some("the driver tries this optional file, and does without it")
        }
        Topic::Firmware
            if !record.was_fatal
                && record.fields.text("firmware").is_some_and(is_seldom_needed) =>
        {
            Some("most kernels start the GPU without this file")
        }
        Topic::PspRefusal => (record
            .fields
            .text("component")?
            .starts_with("RLC_RESTORE_LIST"))
        .then_some("many healthy APUs refuse it, and the driver goes on"),
        Topic::Firmware => went_on.then_some("the driver went on without it"),
        Topic::BarFailed if went_on => Some("the BAR got an address afterwards"),
        Topic::BarFailed => match case.digest.cards.is_gpu(record.device.as_deref()?) {
            Some(false) => Some("the device is no AMD GPU"),
            Some(true) => (case.digest.has(Topic::BarNotResized) && !record.was_fatal)
                .then_some("it is of a resize, after which the old BAR is put back"),
            None => (!is_like_vram(record)).then_some("the BAR is too small to be a GPU's memory"),
        },
        _ => None,
    }
}

/// The digits of an IP version also end in `_2`: `vcn_4_0_2.bin` is required.
fn is_optional(file: &str) -> bool {
    let ends = [
        "pfp_2",
        "me_2",
        "ce_2",
        "mec_2",
        "mec2_2",
        "mes_2",
        "mec2",
        "cap",
        "ip_discovery",
    ];
    let name = file.strip_suffix(".bin").unwrap_or(file);
    ends.iter().any(|end| name.ends_with(end))
}

/// An older chip's trusted applications, the backlight's controller, and the camera's.
fn is_seldom_needed(file: &str) -> bool {
    file.ends_with("_ta.bin") && !file.starts_with("psp_")
        || file.ends_with("_dmcu.bin")
        || file.starts_with("isp_")
}

fn bar_bytes(record: &Record) -> Option<u64> {
    let number = |name| record.fields.number(name);
    number("bar_bytes").or_else(|| number("end")?.checked_sub(number("start")?)?.checked_add(1))
}

fn is_like_vram(record: &Record) -> bool {
    bar_bytes(record) >= Some(SMALLEST_VRAM_BAR)
        && (record.fields.text("flags")).is_some_and(|flags| flags.contains("pref"))
}

pub(super) fn bar_unassigned(case: &Case<'_>, record: &Record) -> Finding {
    let bar = record
        .fields
        .text("bar")
        .and_then(|bar| bar.parse::<u8>().ok());
    let device = record.device.as_deref().unwrap_or_default();
    let size = bar_bytes(record).map_or("size unknown".into(), units::bytes);
    let summary = format!(
        "BAR {} ({size}) of {device} got no address.",
        bar.unwrap_or(0)
    );
    let finding = no_address(summary)
        .fact("bar", bar)
        .fact("bar_bytes", bar_bytes(record));
    match case.digest.cards.is_gpu(device) {
        Some(_) => finding,
        None => finding.inferred("The input does not say that the device is the GPU. The BAR has the size and kind of a GPU's."),
    }
}

fn no_address(summary: String) -> Finding {
    Finding::error(Id::BarUnassigned, summary)
        .inferred("No later line assigns it. The host bridge's windows are too small, and without it the driver cannot reach the card.")
        .remedy("On a board with a device tree, widen the PCIe controller's `ranges` until the BAR fits.")
        .remedy("Elsewhere, turn on 64-bit decoding (\"Above 4G\") in the firmware, or boot with pci=realloc.")
}

fn small_bar(summary: String) -> Finding {
    Finding::new(Severity::Note, Id::SmallBar, summary)
        .inferred("The card works. Data reaches the rest of VRAM by copies.")
        .remedy("For a larger BAR, turn on Resizable BAR and 64-bit decoding in the firmware, if the board has a window that is large enough.")
}

/// The sizes say it better, if the input has them.
pub(super) fn bar_not_resized(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let card = case.digest.cards.find(record.device.as_deref());
    let has_sizes = card.is_some_and(|card| card.fields.get("bar_mib").is_some());
    (!has_sizes).then(|| small_bar("The BAR could not grow to cover VRAM.".into()))
}

pub(super) fn firmware(record: &Record) -> Finding {
    let file = (record.fields.text("firmware")).map(|name| format!("amdgpu/{name}"));
    let summary = match &file {
        Some(file) => format!("The driver could not load {file}."),
        None => "The driver's firmware files are not installed.".into(),
    };
    let finding = Finding::error(Id::FirmwareMissing, summary)
        .remedy(NEW_FIRMWARE)
        .remedy("If the file is in /lib/firmware, the initramfs lacks it, or the kernel cannot unpack its .zst or .xz form.")
        .fact("firmware", file);
    let finding = facts(finding, &record.fields, &["errno"]);
    match record.was_fatal {
        true => finding,
        false => finding.inferred("The input ends before it shows whether the driver gave up."),
    }
}

pub(super) fn psp(record: &Record) -> Finding {
    let summary = "The GPU's security processor (PSP) failed to load its firmware.";
    let finding = Finding::error(Id::PspLoadFailed, summary)
        .inferred(format!(
            "The files were found. The PSP fetches them from system memory. {FIRST_DMA}"
        ))
        .remedy(CHECK_HOST)
        .remedy(COLD_START);
    facts(finding, &record.fields, &["component"])
}

/// The driver only warns of this. If it then gives up, that says more.
pub(super) fn psp_refusal(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let component = record.fields.text("component")?;
    let gave_up = [Topic::Psp, Topic::InitFailed, Topic::ResumeFailed];
    let summary =
        format!("The GPU's security processor (PSP) did not load the firmware {component}.");
    (!gave_up.iter().any(|&topic| case.digest.has(topic))).then(|| {
        Finding::new(Severity::Warning, Id::PspLoadFailed, summary)
            .inferred("The driver goes on after a refusal, but that part of the GPU may not work.")
            .remedy("Try another release of linux-firmware, and rebuild the initramfs.")
            .fact("component", component)
    })
}

pub(super) fn ring_test(record: &Record) -> Finding {
    let ring =
        (record.fields.text("ring")).map_or("A ring".into(), |ring| format!("The ring {ring}"));
    let finding = Finding::error(
        Id::RingTestFailed,
        format!("{ring} did not run its test packet."),
    )
    .inferred(format!("The ring is in system memory. {FIRST_DMA}"))
    .remedy(CHECK_HOST)
    .remedy(COLD_START);
    facts(finding, &record.fields, &["ring", "errno"])
}

pub(super) fn init_failed(record: &Record) -> Finding {
    let finding = match (record.fields.text("stage"), record.fields.text("ip_block")) {
        (Some("hw"), Some("psp")) => psp(record),
        (_, block) => {
            let place = block.map_or(String::new(), |block| format!(", in its block {block}"));
            Finding::error(
                Id::DriverInitFailed,
                format!("amdgpu gave up on the card{place}."),
            )
            .inferred("No line before it gives a reason that kfdprobe knows.")
            .remedy("Read amdgpu's first error in the whole log of that boot.")
            .remedy(COLD_START)
        }
    };
    facts(finding, &record.fields, &["ip_block", "errno"])
}

pub(super) fn resume_failed(case: &Case<'_>, record: &Record) -> Finding {
    let boot = case.context().boot_with("amdgpu.runpm=0");
    let finding = Finding::error(
        Id::ResumeFailed,
        "The GPU did not come back from power saving or suspend.",
    )
    .remedy(format!(
        "{boot}, if it happens without a suspend. The GPU then stays powered when idle."
    ))
    .remedy("Reboot, and update linux-firmware and the kernel together.");
    facts(finding, &record.fields, &["ip_block", "errno"])
}

pub(super) fn no_atomics(record: &Record) -> Finding {
    let finding = match record.topic {
        Topic::Hostcall => Finding::error(Id::PcieAtomicsMissing, "HIP refused a launch, because the PCIe path has no atomics.")
            .inferred("The kernel calls back to the host, as for printf or assert, and that needs them.")
            .remedy("Build the kernel without printf, assert and malloc, or with -mprintf-kind=buffered and -DNDEBUG."),
        _ => {
            let finding = Finding::error(Id::PcieAtomicsMissing, "KFD skipped the GPU, because its PCIe path has no atomics.");
            match ["mec_version", "mec_wanted"].map(|name| record.fields.number(name)) {
                [_, Some(0)] => finding
                    .inferred("This chip needs them whatever its firmware. Graphics and Vulkan still work.")
                    .remedy("Use a GPU of gfx9 or later, or compute through Vulkan."),
                [Some(has), Some(wanted)] => finding
                    .inferred(format!("Its MEC firmware is version {has}. From {wanted} it does without them."))
                    .remedy(NEW_FIRMWARE),
                _ => finding.remedy("Install current linux-firmware: from gfx10 on, newer MEC firmware does without atomics."),
            }
        }
    };
    facts(finding, &record.fields, &["pci_id"])
        .remedy("Or move the card to a slot whose root port completes atomics.")
}

pub(super) fn unsupported(record: &Record) -> Finding {
    let finding = Finding::error(
        Id::KfdUnsupportedGpu,
        "This kernel's KFD does not support the GPU.",
    )
    .remedy("For a recent chip, use a newer kernel. Chips before gfx7 have no KFD support.");
    facts(finding, &record.fields, &["asic", "gc_ip"])
}

pub(super) fn not_added(record: &Record) -> Finding {
    let finding = Finding::error(Id::KfdNoGpu, "KFD failed to set the GPU up, and left it out.")
        .remedy("Read the lines of kfd's just before it, which name the step that failed.")
        .remedy("For an APU on a kernel before 6.6, turn the IOMMU on in the firmware, or use a newer kernel.");
    facts(finding, &record.fields, &["pci_id"])
}

/// What the board and the cards' sizes add to the faults that were found.
pub(super) fn causes(case: &Case<'_>, found: &[Id]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let board = case.text("board").unwrap_or_default();
    let named = || case.cite("board", &format!("the board is {board}"));
    if found.contains(&Id::PspLoadFailed) || found.contains(&Id::RingTestFailed) {
        findings.extend(case.context().incoherence().map(|how| {
            Finding::error(Id::PcieNotCoherent, "The GPU's first DMA went wrong, most likely because this host's PCIe is not cache-coherent.")
                .observed_all(named())
                .inferred(format!("{how} That is the likely cause, not a proven one: the kernel may have patches for it."))
                .remedies(remedies::COHERENCE.map(String::from))
        }));
    }
    let suspects = [
        Id::RingTestFailed,
        Id::RingTimeout,
        Id::GpuPageFault,
        Id::MesTimeout,
    ];
    if case.context().host.corrupts_write_combining()
        && suspects.iter().any(|id| found.contains(id))
    {
        let summary = "On an Ampere Altra, erratum 82288 may be behind the GPU's faults.";
        findings.push(
            Finding::new(Severity::Warning, Id::AltraWriteCombine, summary)
                .observed_all(named())
                .inferred("Write-combined stores to VRAM can land at the wrong address there. The input does not show whether the kernel has the workaround; mainline does not.")
                .remedy("Use a kernel with the workaround for PCIE_65."),
        );
    }
    for card in case.digest.cards.all() {
        if let [Some(bar), Some(vram)] =
            ["bar_mib", "vram_mib"].map(|name| card.fields.number(name))
            && bar < vram
        {
            let summary = format!("The CPU sees {bar} MiB of the GPU's {vram} MiB.");
            let finding = match bar {
                0 if found.contains(&Id::BarUnassigned) => continue,
                0 => no_address(summary)
                    .observed("The driver found a BAR of no size.")
                    .fact("bar", 0),
                _ => small_bar(summary),
            };
            findings.push(finding.fact("bdf", card.address.clone()));
        }
    }
    findings
}
