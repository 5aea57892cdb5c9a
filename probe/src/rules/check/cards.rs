//! Why an AMD card on the PCI bus has no node in KFD's topology.

use super::remarks;
use crate::knowledge::context::Context;
use crate::model::facts::Card;
use crate::model::finding::{Finding, Id, Severity};

/// Faults that can end a card's start, and that the log may give without naming the card.
const AT_START: [Id; 11] = [
    Id::BarUnassigned,
    Id::DeviceMemoryAlignment,
    Id::DriverInitFailed,
    Id::FirmwareMissing,
    Id::KernelOops,
    Id::KfdUnsupportedGpu,
    Id::PcieAtomicsMissing,
    Id::PcieNotCoherent,
    Id::PspLoadFailed,
    Id::RingTestFailed,
    Id::Serror,
];

/// The findings for each card that has no node, cause first.
pub(crate) fn without_nodes(context: Context<'_>, severity: Severity) -> Vec<Finding> {
    let host = context.host;
    // A hidden GPU gives no address, so it may be any card that amdgpu drives.
    let some_hidden = host
        .gpus
        .list
        .iter()
        .any(|gpu| gpu.hidden || gpu.address.is_none());
    let cards = (host.cards_without_nodes())
        .filter(|card| !(some_hidden && card.driver.as_deref() == Some("amdgpu")));
    let mut findings = Vec::new();
    for card in cards {
        let mut causes = causes(context, card);
        if let Some(first) = causes.first_mut() {
            first.evidence.push(describe(card));
            first
                .facts
                .entry("bdf")
                .or_insert(card.address.clone().into());
        }
        findings.extend(causes);
    }
    for finding in &mut findings {
        finding.severity = finding.severity.max(severity);
    }
    findings
}

/// The logged faults of any card's start. They are all there is if the bus cannot be listed.
pub(crate) fn logged_at_start(context: Context<'_>) -> Vec<Finding> {
    let at_start = |finding: &&Finding| finding.is_error() && AT_START.contains(&finding.id);
    context
        .host
        .logged
        .iter()
        .filter(at_start)
        .cloned()
        .collect()
}

pub(crate) fn describe(card: &Card) -> String {
    let id = card
        .device_id
        .map_or(String::new(), |id| format!(" (1002:{id:04x})"));
    let driver = card.driver.as_deref().unwrap_or("no driver");
    format!("The AMD GPU at {}{id} is bound to {driver}.", card.address)
}

fn causes(context: Context<'_>, card: &Card) -> Vec<Finding> {
    if let Some(other) = card.driver.as_deref().filter(|&driver| driver != "amdgpu") {
        return vec![taken(card, other)];
    }
    let is_its_own = |finding: &&Finding| match finding.facts.get("bdf").and_then(|b| b.as_str()) {
        Some(bdf) => bdf == card.address,
        None => AT_START.contains(&finding.id),
    };
    let logged = (context.host.logged.iter()).filter(|finding| finding.is_error());
    let mut logged: Vec<_> = logged.filter(is_its_own).cloned().collect();
    // A card that once had a page fault, and has since been unbound, did not lose its node to that.
    if !(logged.iter()).any(|f| AT_START.contains(&f.id) || f.id == Id::GpuUnreachable) {
        logged.clear();
    }
    // "It gave up, and nothing shows why" is no match for a cause that the files show.
    let is_vague = logged.iter().all(|f| f.id == Id::DriverInitFailed);
    if is_vague && let Some(cause) = shown_by_files(context, card) {
        logged.insert(0, cause);
    }
    if logged.is_empty() {
        logged.push(unexplained(context, card));
    }
    let deepened = logged.into_iter().map(|f| with_files(context, card, f));
    deepened.collect()
}

fn taken(card: &Card, driver: &str) -> Finding {
    let summary = format!(
        "The GPU at {} belongs to {driver}, not to amdgpu.",
        card.address
    );
    Finding::error(Id::KfdNoGpu, summary)
        .remedy(match driver {
            "radeon" => "radeon has no KFD. For a gfx7 chip, boot with radeon.cik_support=0 amdgpu.cik_support=1; older ones have no KFD support.",
            _ => "If it is not meant for a virtual machine, take it out of that driver's ids on the kernel's command line and in /etc/modprobe.d, and reboot.",
        })
        .fact("driver", driver)
}

fn shown_by_files(context: Context<'_>, card: &Card) -> Option<Finding> {
    if card.is_silent() {
        return Some(remarks::unreachable(context, card, Severity::Error));
    }
    card.driver.is_none().then_some(())?;
    if card.bars.is_some() && card.vram_bar().is_none() {
        let summary = format!("The GPU at {} has no address for its VRAM.", card.address);
        let finding = Finding::error(Id::BarUnassigned, summary)
            .observed("sysfs shows BAR 0 as unassigned.")
            .inferred("The host bridge's windows probably have no room for it.")
            .remedy("Widen the PCIe controller's ranges in the device tree, or turn on 64-bit decoding in the firmware.")
            .remedy(format!("{}, so that Linux lays out the windows afresh.", context.boot_with("pci=realloc")));
        return Some(finding.fact("bar", 0));
    }
    (context.host.driver.firmware_installed == Some(false)).then(|| {
        Finding::error(Id::FirmwareMissing, "amdgpu did not take the GPU, most likely because its firmware is not installed.")
            .observed("There is no /lib/firmware/amdgpu.")
            .remedy("Install linux-firmware (firmware-amd-graphics on Debian), rebuild the initramfs, and reboot.")
            .remedies(context.try_as_root())
    })
}

fn unexplained(context: Context<'_>, card: &Card) -> Finding {
    let (what, reasons) = match card.driver {
        Some(_) => (
            "amdgpu drives the GPU, but KFD has no node for it",
            "KFD passes over a chip that it does not know, and one that needs PCIe atomics on a path without them.",
        ),
        None => (
            "amdgpu has not taken the GPU",
            "Either this kernel does not know the chip, or its start failed.",
        ),
    };
    let log = match &context.host.driver.log_unreadable {
        Some(why) => format!("Kernel log: unknown ({why})."),
        None => "The kernel log shows no known cause. Its oldest lines may be gone.".into(),
    };
    Finding::error(Id::KfdNoGpu, format!("At {}, {what}.", card.address))
        .observed(log)
        .inferred(reasons)
        .remedies(context.try_as_root())
        .remedy(
            "Read amdgpu's first error in the whole boot log: journalctl -k -b | kfdprobe explain",
        )
}

/// Adds what the log alone cannot know.
fn with_files(context: Context<'_>, card: &Card, finding: Finding) -> Finding {
    let needs_atomics =
        finding.id == Id::PcieAtomicsMissing || finding.id == Id::KfdNoGpu && card.driver.is_some();
    match finding.id {
        _ if needs_atomics => {
            let blocker = card.atomics_blocker();
            let line = blocker.and_then(|hop| {
                let does = hop.atomics?.words();
                Some(format!("The {} at {} {does}.", hop.role, hop.address))
            });
            (finding.observed_all(line)).fact("blocked_at", blocker.map(|hop| &*hop.address))
        }
        Id::PspLoadFailed | Id::RingTestFailed => match context.host.incoherence(Some(card)) {
            Some(how) => finding.observed(how).inferred(
                "This is the GPU's first use of system memory, so that is the likely reason.",
            ),
            None => finding,
        },
        Id::FirmwareMissing if context.host.driver.firmware_installed == Some(true) => finding
            .observed("/lib/firmware has an amdgpu folder.")
            .inferred("So it is too old for this chip, or the initramfs lacks the file."),
        _ => finding,
    }
}
