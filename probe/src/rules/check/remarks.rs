//! What the machine's files and variables say of a GPU, before any step is taken on it.
//!
//! Only a list that leaves ROCm no GPU is a fault. The rest has not been seen to break anything.

use crate::findings::remedies::COHERENCE;
use crate::knowledge::chips::{Safety, is_apu};
use crate::knowledge::context::Context;
use crate::knowledge::variables::{self, Masked};
use crate::model::facts::{Card, Gpu};
use crate::model::finding::{Finding, Id, Severity};
use crate::model::units;

pub(crate) const ONE_QUEUE: &str = "GPU_MAX_HW_QUEUES";

/// Remarks that no later stage can settle.
pub(crate) fn on_gpu(context: Context<'_>) -> Vec<Finding> {
    let Some(gpu) = context.gpu else {
        return Vec::new();
    };
    let silent = context.card().filter(|card| card.is_silent());
    let remarks = [
        silent.map(|card| unreachable(context, card, Severity::Warning)),
        small_bar(context, gpu),
        shared_memory(context, gpu),
        stuck_load(context, gpu),
    ];
    let about = |finding: Finding| finding.fact("bdf", gpu.address.clone());
    remarks.into_iter().flatten().map(about).collect()
}

/// Doubts that the GPU's stages would have settled. `said` is what those stages found.
pub(crate) fn unsettled(
    context: Context<'_>,
    said: &[&Finding],
    seen_coherent: bool,
) -> Vec<Finding> {
    let coherence_settled = seen_coherent || said.iter().any(|f| f.id == Id::PcieNotCoherent);
    let override_blamed = said
        .iter()
        .any(|f| f.is_error() && f.facts.contains_key("override"));
    let doubts = [
        (context.incoherence().filter(|_| !coherence_settled)).map(not_coherent),
        doubtful_override(context).filter(|_| !override_blamed),
    ];
    doubts.into_iter().flatten().collect()
}

fn not_coherent(how: String) -> Finding {
    let summary = "This host's PCIe is not cache-coherent, which amdgpu assumes that it is.";
    Finding::new(Severity::Warning, Id::PcieNotCoherent, summary)
        .observed(how)
        .inferred("Expect stalled queues and stale data, unless this kernel has been patched. The coherence stage, which would show it, has not passed.")
        .remedies(COHERENCE.map(String::from))
}

fn doubtful_override(context: Context<'_>) -> Option<Finding> {
    let ((name, value), real) = (context.gfx_override()?, context.gfx()?);
    let safety = context.judged_override().map(|j| j.safety.to_string());
    let (summary, why) = match context.judged_override() {
        None => (
            format!("{name} is not a version, so ROCm will find no GPU."),
            "The thunk wants three decimal numbers: gfx1100 is 11.0.0.".to_owned(),
        ),
        Some(judged) => {
            let outlook = match judged.safety {
                Safety::Safe => return None,
                Safety::Risky => "which may not work",
                Safety::Impossible => "whose code it cannot run",
            };
            let other = judged.posing_as;
            let summary = format!("{name} has this {real} pose as {other}, {outlook}.");
            (summary, judged.why)
        }
    };
    let finding = Finding::new(Severity::Warning, Id::GfxOverrideMismatch, summary)
        .observed(format!("Its value is {value:?}."))
        .inferred(why)
        .remedy(format!(
            "Unset {name}, and build for the real chip: --offload-arch={real}."
        ));
    Some(
        finding
            .fact("gfx", real)
            .fact("override", value)
            .fact("safety", safety),
    )
}

/// The hardware is coherent, and the device tree does not say so.
pub(crate) fn device_tree(context: Context<'_>) -> Option<Finding> {
    let board = (context.host.board()).filter(|board| board.coherent == Some(true))?;
    let mut cards = context.host.driver.cards().iter();
    let card = cards.find(|card| card.tree_says_coherent == Some(false))?;
    let summary = "The device tree does not mark the GPU's PCIe controller as dma-coherent.";
    let finding = Finding::new(Severity::Warning, Id::DeviceTreeNotCoherent, summary)
        .observed(format!("No node above {} has the property.", card.address))
        .inferred(format!("The {}'s PCIe is reported to be coherent, so this is an omission in the device tree, not a verdict on the hardware.", board.name))
        .inferred("Linux then maps the driver's DMA buffers uncached while the GPU snoops them, which can be slow or stale. The coherence stage tests what matters to ROCm.")
        .remedy("Add dma-coherent to the controller's node, or boot with ACPI if the firmware offers it.");
    Some(finding.fact("bdf", card.address.clone()))
}

pub(crate) fn unreachable(context: Context<'_>, card: &Card, severity: Severity) -> Finding {
    let summary = format!("The GPU at {} does not answer on the bus.", card.address);
    Finding::new(severity, Id::GpuUnreachable, summary)
        .observed("Its configuration space reads as all ones.")
        .remedy("Check the card's power and riser, and cut the power before the next boot.")
        .remedy(format!(
            "{}, to rule out power saving. The machine then draws more when idle.",
            context.boot_with("pcie_aspm=off amdgpu.runpm=0")
        ))
}

fn small_bar(context: Context<'_>, gpu: &Gpu) -> Option<Finding> {
    // An APU's memory is not behind the BAR.
    (gpu.large_bar == Some(false) && !gpu.chip().is_some_and(is_apu)).then_some(())?;
    let summary = format!(
        "The CPU sees only part of the VRAM of the GPU at {}.",
        gpu.identity()
    );
    let bar = context.card().and_then(Card::vram_bar);
    let sizes = bar.zip(gpu.vram_bytes).map(|(bar, vram)| {
        let (bar, vram) = (units::bytes(bar.bytes), units::bytes(vram));
        format!("BAR 0 is {bar}, for {vram} of VRAM.")
    });
    let could_grow = bar.is_some_and(|bar| bar.sizes.last().copied() > Some(bar.bytes));
    let finding = Finding::new(Severity::Note, Id::SmallBar, summary)
        .observed("KFD lists its VRAM as private, as it does when the BAR is smaller.")
        .observed_all(sizes)
        .inferred("Compute works. Data reaches VRAM by copies.")
        .remedies(could_grow.then(|| "The card offers a larger BAR. Make room for it: turn on Resizable BAR and 64-bit decoding in the firmware, or widen the PCIe controller's ranges in the device tree.".into()))
        .fact("bar_bytes", bar.map(|bar| bar.bytes))
        .fact("vram_bytes", gpu.vram_bytes);
    Some(finding)
}

fn shared_memory(context: Context<'_>, gpu: &Gpu) -> Option<Finding> {
    gpu.chip().is_some_and(is_apu).then_some(())?;
    let reported = gpu.vram_bytes?;
    let carve_out = context.card().and_then(|card| card.vram_bytes);
    let ram = (context.host.platform.memory_bytes).or(context.host.gpus.system_bytes);
    // TTM counts RAM at another moment than we do.
    let is_half = ram.is_some_and(|ram| reported.abs_diff(ram / 2) <= ram / 100);
    carve_out
        .map_or(is_half, |own| reported > own)
        .then_some(())?;

    let share = if is_half { "half" } else { "a share" };
    let summary = format!(
        "Runtimes report {} for this APU. That is {share} of RAM, not the firmware's carve-out.",
        units::bytes(reported)
    );
    let size = |bytes: Option<u64>| bytes.map_or("unknown".into(), units::bytes);
    let finding = Finding::new(Severity::Note, Id::ApuMemoryShared, summary)
        .observed(format!("RAM is {}, and the carve-out is {}.", size(ram), size(carve_out)))
        .inferred("On an APU, KFD serves VRAM requests from system memory, and reports the limit on that: ttm.pages_limit, by default half of RAM. It is expected.")
        .remedy(format!("{} for a limit of N pages, if you need another. What the GPU takes cannot be swapped out.", context.boot_with("ttm.pages_limit=N")))
        .fact("reported_bytes", reported)
        .fact("carve_out_bytes", carve_out)
        .fact("ram_bytes", ram);
    Some(finding)
}

fn stuck_load(context: Context<'_>, gpu: &Gpu) -> Option<Finding> {
    (gpu.load == Some(100) && context.host.process.variable(ONE_QUEUE) != Some("1")).then(|| {
        let summary = format!("The gfx12 GPU at {} is at 100% load.", gpu.identity());
        Finding::new(Severity::Note, Id::GpuLoadStuck, summary)
            .observed("gpu_busy_percent read 100 before kfdprobe gave it any work.")
            .inferred("That is right if a program is using it. If all are idle, it fits reports that the MES firmware keeps the GPU busy while a process holds several queues.")
            .remedy(format!("Start those programs with {ONE_QUEUE}=1. It is a reported workaround, and makes their streams share one queue."))
            .remedy("Update linux-firmware.")
    })
}

/// A variable that leaves ROCm none of the `count` GPUs.
pub(crate) fn masked(context: Context<'_>, count: usize) -> Option<Finding> {
    let variable = |name: &str| context.host.process.variable(name).map(String::from);
    let Masked {
        variable: name,
        value,
        choice,
    } = variables::visible(vec![(); count], variable).err()?;
    let summary = format!("{name} hides every GPU from ROCm programs.");
    let finding = Finding::error(Id::GpusMasked, summary)
        .observed(format!(
            "Its value is {value:?}, and there is a choice of {}, counting from 0.",
            units::count(choice, "GPU")
        ))
        .inferred("kfdprobe itself ignores the variable.")
        .remedy(format!("Unset {name}."));
    Some(finding.fact("variable", name))
}
