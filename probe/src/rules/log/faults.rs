//! What goes wrong on a GPU that had started.

use kfd_thunk::GPU_PAGE_BYTES;

use super::case::{Case, facts};
use crate::findings::remedies;
use crate::knowledge::registers::{self, FaultStatus};
use crate::model::finding::{Finding, Id, Severity, hex};
use crate::model::log::{Record, Topic};

const UPDATE: &str = "Update linux-firmware and the kernel together, and reboot.";
const FIND_THE_KERNEL: [&str; 2] = [
    "Run the program under `kfdprobe trace --failed`, which names the buffer at that address.",
    "AMD_SERIALIZE_KERNEL=3 with AMD_LOG_LEVEL=3 shows which of a HIP program's kernels it was.",
];

/// `None` if the device is known not to be a GPU, or is a function beside it.
pub(super) fn unreachable(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let cards = &case.digest.cards;
    let finding = match (
        record.device.as_deref().map(|at| cards.is_gpu(at)),
        record.topic,
    ) {
        (Some(Some(true)) | None, Topic::Unreachable) => {
            Finding::error(Id::GpuUnreachable, "The GPU stopped answering on the bus.")
        }
        (Some(Some(true)), _) => {
            Finding::error(Id::GpuUnreachable, "The GPU's link had a fatal error.")
        }
        (_, Topic::LinkError) => {
            let summary = "A PCIe link had a fatal error; whether it is the GPU's is unknown.";
            Finding::new(Severity::Warning, Id::GpuUnreachable, summary)
                .remedy("See with `lspci -t` whether the GPU is below that port.")
        }
        _ => return None,
    };
    let boot = case.context().boot_with("pcie_aspm=off amdgpu.runpm=0");
    Some(
        finding
            .remedy("Cut the power, and check the card's supply, its slot and any riser.")
            .remedy(format!(
                "{boot}, which rules out power saving and costs idle power."
            )),
    )
}

pub(super) fn page_fault(record: &Record) -> Finding {
    let fields = &record.fields;
    let (new, old) = (fields.number("status"), fields.number("old_status"));
    let status = (new.and_then(FaultStatus::from_gfx9)).or(old.and_then(FaultStatus::from_gfx8));
    let by_page = || fields.number("page")?.checked_mul(GPU_PAGE_BYTES);
    let address = fields.number("address").or_else(by_page);
    let access = match &status {
        Some(status) => Some(if status.is_write { "write" } else { "read" }),
        None => fields.text("access"),
    };
    // An empty status reads as client 0, and the kernel names that too.
    let named = fields.text("client").filter(|_| new != Some(0));
    let is_gfxhub =
        |register| register == "GCVM" || fields.text("hub").is_some_and(|h| h.starts_with("gfx"));
    let decoded = || {
        let register = fields
            .text("register")
            .filter(|&register| is_gfxhub(register))?;
        registers::gfxhub_client(status.as_ref()?.client_id, register == "GCVM")
    };
    let client = named.map(str::trim).or_else(decoded);

    let mut summary = format!(
        "The GPU's MMU refused {}",
        access.map_or("an access".into(), |a| format!("a {a}"))
    );
    summary.extend(address.map(|address| format!(" at {address:#x}")));
    summary.extend(fields.text("process").map(|name| format!(", for {name}")));
    let mut finding = Finding::error(Id::GpuPageFault, summary + ".");
    if let Some((name, role)) = client.and_then(|name| Some((name, registers::client_role(name)?)))
    {
        finding = finding.inferred(format!("The client, {name}, is {role}."));
    }
    if let Some(reason) = status.as_ref().and_then(FaultStatus::reason) {
        finding = finding.inferred(format!("The status says that {reason}."));
    }
    let is_anothers = client.is_some_and(|name| name.starts_with("CB") || name.starts_with("VCN"));
    let finding = finding
        .remedies(
            FIND_THE_KERNEL
                .iter()
                .filter(|_| !is_anothers)
                .map(|&line| line.into()),
        )
        .remedy("If correct programs do it too, update the runtime, linux-firmware and the kernel.")
        .fact("address", address.map(hex))
        .fact("access", access)
        .fact("client", client)
        .fact("status", new.or(old).map(hex));
    let finding = facts(finding, fields, &["hub", "pasid", "process", "vmid"]);
    let Some(status) = status else { return finding };
    finding
        .fact("client_id", status.client_id)
        .or_fact("vmid", status.vmid)
        .fact("more_faults", status.more_faults)
        .fact("walker_error", status.walker_error)
        .fact("permission_faults", status.permission_faults)
        .fact("mapping_error", status.mapping_error)
        .fact("protections", status.protections)
}

pub(super) fn reported_page_fault(record: &Record) -> Finding {
    let address = hex(record.fields.number("address").unwrap_or(0));
    let finding = Finding::error(
        Id::GpuPageFault,
        format!("The GPU's MMU refused an access at {address}."),
    )
    .remedies(FIND_THE_KERNEL.map(String::from))
    .remedy("Add the kernel's log, which says what kind of access it was.")
    .fact("address", address);
    facts(finding, &record.fields, &["reason"])
}

pub(super) fn mes(record: &Record) -> Finding {
    let finding = Finding::error(Id::MesTimeout, "The GPU's MES scheduler did not answer the driver.")
        .inferred("No fault comes just before it in the input. A hung shader, broken DMA and a bug in the firmware all look like this.")
        .remedy(UPDATE)
        .remedy("If it happens as queues are removed, amdgpu.cwsr_enable=0 is a reported workaround. Running shaders can then not be preempted.");
    facts(finding, &record.fields, &["message", "doorbell"])
}

pub(super) fn hiq() -> Finding {
    Finding::error(
        Id::HiqTimeout,
        "The GPU's hardware scheduler could not preempt its queues.",
    )
    .inferred("It usually stays stuck, so the cause is whatever ran before the first timeout.")
    .remedy("Reboot, and look for the workload or fault that came just before.")
    .remedy(UPDATE)
}

pub(super) fn ring_timeout(record: &Record) -> Finding {
    let ring = record.fields.text("ring").unwrap_or_default();
    let whose =
        (record.fields.text("process")).map_or(String::new(), |name| format!(" of {name}'s"));
    let finding = Finding::error(Id::RingTimeout, format!("A job{whose} on the ring {ring} did not finish in time."))
        .inferred("The kernel's rings run graphics, Vulkan, video and its own copies. ROCm's queues are not among them, but suffer the reset.")
        .remedy("Update that program's driver (usually Mesa), linux-firmware and the kernel.")
        .remedy("If the job is only long, raise amdgpu.lockup_timeout.");
    facts(finding, &record.fields, &["ring", "process"])
}

pub(super) fn interrupt_late(case: &Case<'_>, record: &Record) -> Finding {
    let summary = "Work finished on a kernel ring, but its interrupt did not come.";
    let finding = Finding::new(Severity::Warning, Id::InterruptLost, summary)
        .inferred("The driver found out by polling. Once is harmless; if it goes on, the GPU's MSIs are lost.")
        .remedy("Check that amdgpu's count in /proc/interrupts rises.")
        .remedy(format!("{}, to try a wired interrupt.", case.context().boot_with("amdgpu.msi=0")));
    facts(finding, &record.fields, &["ring"])
}

pub(super) fn reset(record: &Record) -> Finding {
    let summary = match (record.topic, record.fields.get("failed")) {
        (Topic::RuntimeReset, _) => "The runtime was told that the GPU had hung.",
        (_, Some(_)) => "The GPU was reset, and the reset failed.",
        (_, None) => "The GPU was reset.",
    };
    Finding::error(Id::GpuReset, summary)
        .inferred("The input does not show why. Any process's hang can cause a reset.")
        .remedy("Add what the kernel logged before \"GPU reset begin\".")
}

pub(super) fn queue_aborted(case: &Case<'_>, record: &Record) -> Finding {
    let status = record.fields.text("hsa_status").unwrap_or_default();
    let finding = match status.trim_start_matches("HSA_STATUS_ERROR_") {
        "MEMORY_APERTURE_VIOLATION" | "MEMORY_FAULT" => {
            Finding::error(Id::GpuPageFault, "A shader used an address that the GPU cannot reach.")
                .remedy(FIND_THE_KERNEL[1])
        }
        "OUT_OF_RESOURCES" => no_scratch(case),
        _ => Finding::error(Id::QueueException, format!("The GPU stopped a queue with {status}."))
            .inferred("Code for another chip does that, as under an override; so does a failed assert in a kernel.")
            .remedy(FIND_THE_KERNEL[1]),
    };
    finding.fact("hsa_status", status)
}

fn no_scratch(case: &Case<'_>) -> Finding {
    let summary = "The runtime stopped a queue for want of resources.";
    let finding = Finding::error(Id::OutOfMemory, summary)
        .inferred("Usually there was no VRAM left for a kernel's scratch memory.")
        .remedy("Leave more VRAM free.");
    match case.page_size() > Some(4096) {
        true => finding
            .inferred("With pages as large as this kernel's, ROCr says the same when a piece of scratch starts inside a page, however much is free. `kfdprobe trace --failed -- PROGRAM` tells the two apart.")
            .remedies(remedies::scratch(case.swap())),
        false => finding,
    }
}
