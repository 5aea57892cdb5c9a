//! A packet that did not complete, and where it was lost.

use super::StageResult;
use super::failure::REPORT;
use crate::knowledge::context::Context;
use crate::model::finding::{Finding, Id};
use crate::model::observation::{Stall, VramSignal};

pub(crate) fn verdict(context: Context<'_>, stall: &Stall) -> StageResult {
    let Stall {
        packet, read_index, ..
    } = *stall;
    let (line, mut finding) = match &stall.vram_signal {
        _ if stall.completed => ("the packet completed, but its event never fired", interrupt_lost(context)),
        VramSignal::NotNeeded => ("the GPU took the packet, but its signal never changed", signal_lost(context)),
        VramSignal::Ran => ("the GPU's writes to system memory do not arrive", writes_lost(context)),
        VramSignal::Silent => (
            "no sign that the GPU took the packet",
            doorbell_lost(context)
                .observed("A second packet's signal, in VRAM, did not change either.")
                .inferred("The GPU needs no bus to write to VRAM, so lost writes do not explain it. Either the doorbell does not reach the GPU, or the GPU cannot read the ring; this does not decide which."),
        ),
        VramSignal::FirstRanLate { requeued: true } => (
            "the GPU took the packet only when the driver requeued it",
            doorbell_lost(context)
                .observed("The packet completed after the CPU had touched VRAM through the small BAR.")
                .inferred("That makes the driver take the queue off the GPU and put it back, which starts it with no doorbell. So the ring and the GPU's writes work, and the doorbell is the likely loss."),
        ),
        VramSignal::FirstRanLate { requeued: false } => (
            "the packet completed only after a second doorbell",
            undecided(context, "The GPU was very slow to run a packet, or missed one doorbell.")
                .observed("The packet completed after the doorbell was rung for a second one.")
                .remedy("Stop other programs that use the GPU, and run the check again."),
        ),
        VramSignal::Unavailable(why) => (
            "no sign that the GPU took the packet",
            with_force_on_altra(context, undecided(context, "A packet did not complete, and the evidence does not say where it was lost."))
                .observed(format!("No signal in VRAM could be tried: {why}."))
                .inferred("A lost doorbell and lost writes to system memory look the same without one."),
        ),
    };
    let signal = if stall.completed {
        "had reached 0"
    } else {
        "was still 1"
    };
    finding.evidence.insert(0, format!(
        "{} s after the doorbell for packet {packet}, the read pointer was {read_index} and the packet's signal, in system memory, {signal}.",
        stall.waited.as_secs()
    ));
    StageResult::fail(
        line,
        finding
            .remedy(REPORT)
            .fact("packet", packet)
            .fact("read_index", read_index),
    )
}

fn with_force_on_altra(context: Context<'_>, finding: Finding) -> Finding {
    match context.host.corrupts_write_combining() {
        true => finding.caution(crate::findings::remedies::FORCE_ON_ALTRA).remedy(
            "If this kernel has the workaround for the Altra's erratum, run again with --force.",
        ),
        false => finding,
    }
}

fn undecided(context: Context<'_>, summary: &str) -> Finding {
    Finding::error(Id::QueueStalled, summary).remedies(context.try_as_root())
}

fn doorbell_lost(context: Context<'_>) -> Finding {
    Finding::error(
        Id::DoorbellLost,
        "The doorbell was rung, but the GPU shows no sign of having fetched the packet.",
    )
    .remedies(context.try_as_root())
    .remedy(format!(
        "{}, to rule out power saving on the link and the card.",
        context.boot_with("pcie_aspm=off amdgpu.runpm=0")
    ))
    .remedies(context.try_passthrough())
}

fn writes_lost(context: Context<'_>) -> Finding {
    Finding::error(Id::DmaWritesLost, "The GPU ran the packet, but its writes to system memory never arrived.")
        .observed("A later packet's signal, in VRAM, reached 0.")
        .inferred("So the doorbell works and the GPU can read the ring. Its writes are dropped on the way, or the CPU is reading stale cache lines.")
        .remedies(context.try_as_root())
        .remedies(context.try_passthrough())
        .remedy("Find out from the board's maker whether its PCIe is cache-coherent. amdgpu assumes so.")
}

fn signal_lost(context: Context<'_>) -> Finding {
    let finding = undecided(context, "The GPU took the packet, but never changed its signal.")
        .inferred("The read pointer is in system memory too, so plain writes arrive. A signal is changed with a PCIe atomic, unless the firmware knows that there are none.");
    match context.gpu.and_then(|gpu| gpu.atomics) {
        Some(false) => finding
            .observed("KFD marks the GPU's link as having no atomics.")
            .remedy(
                "Install current linux-firmware, or try a slot whose root port completes atomics.",
            ),
        _ => finding
            .remedy("Look for AER errors in dmesg, and try the card without a riser or switch."),
    }
}

fn interrupt_lost(context: Context<'_>) -> Finding {
    Finding::error(Id::InterruptLost, "The packet completed, but its interrupt never woke the waiting thread.")
        .observed("The signal's event did not fire.")
        .inferred("The packet ran and its signal arrived. What is lost is the interrupt, or the GPU's record of it, between the card and the driver.")
        .remedies(context.try_as_root())
        .remedy("See whether amdgpu's count in /proc/interrupts rises during a check. If not, the board's MSI routing is at fault.")
        .remedy(format!("{}, to use the legacy interrupt line.", context.boot_with("amdgpu.msi=0")))
        .remedy("Meanwhile, HSA_ENABLE_INTERRUPT=0 makes ROCm poll instead, at the cost of a busy CPU.")
}
