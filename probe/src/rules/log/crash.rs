//! Oopses, panics and bus errors.

use kfd_thunk::{Hazard, KernelVersion};

use super::case::{Case, facts};
use crate::findings::remedies::{FOUR_K, SVM_MAPPING};
use crate::knowledge::registers::Esr;
use crate::model::finding::{Finding, Id, Severity, hex};
use crate::model::log::Record;
use crate::model::units;

/// How the driver's functions start, for a kernel that has it built in.
const DRIVER: [&str; 5] = ["amdgpu_", "kfd_", "kgd2kfd_", "svm_range_", "gmc_v"];
/// Where ACQUIRE_VM makes the trap handler's area.
const TRAP_AREA: [&str; 2] = [
    "kfd_process_device_init_cwsr_dgpu",
    "kfd_process_alloc_gpuvm",
];
/// Where the `BUG_ON` is that an SVM range can hit. The second is usually inlined in the first.
const RANGE_WALK: [&str; 2] = ["amdgpu_vm_update_range", "amdgpu_res_next"];

pub(super) fn kernel(case: &Case<'_>, record: &Record) -> Finding {
    let fields = &record.fields;
    // Only arm64 prints a syndrome, and BUG() puts a smaller number in its place.
    let esr = fields.number("esr").map(Esr).filter(|esr| esr.0 > 0xffff);
    let fsc = esr.and_then(Esr::fsc).or(fields.number("fsc"));
    let frames = || record.items.iter();
    let in_driver = fields.get("in_amdgpu").is_some()
        || frames().any(|frame| DRIVER.iter().any(|start| frame.starts_with(start)));
    let place = fields
        .text("pc")
        .map_or(String::new(), |pc| format!(" in {pc}"));
    let at_trap_area = frames().any(|frame| TRAP_AREA.contains(&&**frame));

    let finding = if esr.is_some_and(|esr| esr.class() == Esr::SERROR)
        || fields.get("serror").is_some()
    {
        serror(case, record, &place)
    } else if fsc == Some(Esr::ALIGNMENT) {
        Finding::error(Id::DeviceMemoryAlignment, format!("The kernel took an alignment fault{place}."))
            .inferred("Memory that is mapped as Device takes no unaligned access and no cache-zeroing store, and memset and memcpy make both. Some boards map the GPU's buffers that way.")
            .remedy("Use a kernel with your board's amdgpu patches, in which such buffers are written with memset_io and memcpy_toio.")
    } else if let Some(size) = case.page_size().filter(|&size| size > 4096 && at_trap_area) {
        let pages = units::pages(size as usize);
        Finding::error(Id::PageSizeMismatch, format!("KFD crashed the kernel as a process started, likely because of its {pages}."))
            .inferred("It was making the trap handler's area, which takes two CPU pages where 8 KiB are reserved.")
            .remedy("Use Linux 6.12.81, 6.18.22, 6.19.12, 7.0 or later, which reserve enough.")
            .remedy(FOUR_K)
    } else if let Some(finding) = svm_mapping(case, record, esr) {
        finding
    } else {
        let (severity, summary) = match in_driver {
            true => (
                Severity::Error,
                format!("The kernel crashed{place}, with amdgpu on the stack."),
            ),
            false => (Severity::Warning, format!("The kernel crashed{place}.")),
        };
        Finding::new(severity, Id::KernelOops, summary)
            .remedy("Reboot, and try a current kernel. If it happens again, report the whole oops to the kernel's maintainers.")
    };

    let mut finding =
        finding.observed_all(esr.map(|esr| format!("ESR {:#x} is {}.", esr.0, esr.describe())));
    let calls = ["pc", "lr"].map(|name| fields.text(name));
    if let [Some(pc), Some(lr)] = calls {
        finding = finding.observed(format!("The CPU was in {pc}, called from {lr}."));
    }
    if !in_driver {
        finding = finding.inferred(match record.items.is_empty() {
            true => "The input has no call trace, so it does not show that the GPU's driver was involved.",
            false => "No function of amdgpu's is in the call trace, so the GPU may have no part in it.",
        });
    }
    let access = esr
        .and_then(Esr::is_write)
        .map(|is_write| if is_write { "write" } else { "read" });
    let finding = finding
        .fact("esr", esr.map(|esr| hex(esr.0)))
        .fact("esr_class", esr.map(|esr| hex(esr.class())))
        .fact("fsc", fsc.map(hex))
        .fact("access", access);
    facts(
        finding,
        fields,
        &["address", "access", "pc", "lr", "process", "kernel"],
    )
}

/// A `BUG_ON` while an SVM range is mapped, on a kernel that may lack the fix for large pages.
fn svm_mapping(case: &Case<'_>, record: &Record, esr: Option<Esr>) -> Option<Finding> {
    let fields = &record.fields;
    let is_bug = fields.get("bug").is_some() || esr.map(Esr::class) == Some(Esr::BREAKPOINT);
    let place = fields
        .text("pc")
        .or(record.items.first().map(|frame| &**frame))?;
    let for_svm = (record.items.iter()).any(|frame| frame.starts_with("svm_range_"));
    (is_bug && for_svm && RANGE_WALK.contains(&place)).then_some(())?;
    let page_size = case.page_size();
    // Only arm64 prints a syndrome, and its pages may be of any size.
    let largest = page_size.or(esr.map(|_| 64 << 10))?;
    let kernel = fields.text("kernel").or(case.text("kernel"));
    Hazard::of_svm(largest as usize, kernel.and_then(KernelVersion::parse))?;
    let crashed = "KFD crashed the kernel as it mapped an SVM range";
    let fault = "before 7.0 takes the CPU's page numbers for the GPU's, and some lengths of range then hit a BUG_ON.";
    let finding = match page_size.map(|size| units::pages(size as usize)) {
        Some(pages) => Finding::error(Id::PageSizeMismatch, format!("{crashed}, likely because of its {pages}."))
            .inferred(format!("Linux {fault}")),
        None => Finding::error(Id::KernelOops, format!("{crashed}."))
            .inferred(format!("The input does not give the page size. If it is above 4K, the likely cause is that Linux {fault}"))
            .remedy("Run getconf PAGESIZE. If it says 4096, report the whole oops to the kernel's maintainers; the rest is for larger pages."),
    };
    Some(finding.remedies(SVM_MAPPING.map(String::from)))
}

fn serror(case: &Case<'_>, record: &Record, place: &str) -> Finding {
    let at_flush = record.items.iter().any(|frame| frame.contains("flush_hdp"));
    let boot = case.context().boot_with("pcie_aspm=off");
    Finding::error(Id::Serror, format!("The CPU took a bus error (SError){place}."))
        .inferred("A device or the bus refused an access. The error arrives late, so the access may be an earlier one.")
        .remedies(at_flush.then(|| "Use a kernel from after April 2025. For some months before, the HDP flush read its own register back, which some hosts answer with this error.".into()))
        .remedy("Update the kernel and the board's firmware.")
        .remedy(format!("{boot}, which rules out link power saving and costs idle power."))
}

/// `None` for a bare SIGBUS, unless the machine is one on which alignment can cause it.
pub(super) fn program(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let is_certain = ["address", "esr"]
        .iter()
        .any(|name| record.fields.get(name).is_some());
    let (severity, summary) = match is_certain {
        true => (
            Severity::Error,
            "A program was killed for an unaligned access.",
        ),
        false if case.says("arm64") || case.context().incoherence().is_some() => (
            Severity::Warning,
            "A program was killed by SIGBUS, which on arm64 may be for an unaligned access.",
        ),
        false => return None,
    };
    let finding = Finding::new(severity, Id::DeviceMemoryAlignment, summary)
        .inferred("If the address is in a GPU buffer, that buffer is mapped as Device memory, where memcpy and memset are not allowed. The input does not show what the address is.")
        .remedy("Use a kernel with your board's patch that emulates such accesses.");
    Some(facts(
        finding,
        &record.fields,
        &["address", "process", "esr"],
    ))
}
