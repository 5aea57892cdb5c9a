//! Too little memory, or too few addresses.

use super::case::{Case, facts};
use crate::knowledge::chips::is_apu;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::log::{Record, Topic};

/// The kernel warns of a slow worker from its fourth time, which a healthy machine can reach.
const STORM_TIMES: u64 = 16;

pub(super) fn limit(case: &Case<'_>) -> Finding {
    let boot = case.context().boot_with("amdgpu.no_system_mem_limit=1");
    Finding::error(Id::ResidentMemoryLimit, "KFD refused to map more system memory for the GPU.")
        .inferred("The limit is somewhat less than RAM, is shared by all processes, and counts mapped files too.")
        .remedy("Use less memory, or stop memory-mapping the files that the GPU reads.")
        .remedy(format!("{boot}. The machine can then run out of memory instead."))
}

pub(super) fn evictions(record: &Record) -> Finding {
    let times = record.fields.number("times").unwrap_or(0);
    let severity = if times >= STORM_TIMES {
        Severity::Error
    } else {
        Severity::Warning
    };
    Finding::new(severity, Id::SvmEvictionStorm, "KFD keeps evicting and restoring host pages.")
        .observed(format!("The kernel's count for one worker reached {times}."))
        .inferred("Each time, the process's queues are stopped until the pages are mapped again, so work crawls. Memory pressure and compaction are what move the pages.")
        .remedy("Free system memory, and stop memory-mapping large files that the GPU reads.")
        .remedy("If it began with a new kernel, go back to the last one that worked.")
        .fact("workers", record.items.clone())
}

pub(super) fn in_use(record: &Record) -> Finding {
    let finding = Finding::error(
        Id::MemoryInUse,
        "The runtime aborted, because KFD would not free a buffer.",
    )
    .inferred("Since Linux 6.12 a queue's buffers cannot be unmapped while the queue exists.")
    .remedy("Use a current ROCm.")
    .remedy("`kfdprobe trace --failed -- PROGRAM` shows the call, and what holds the buffer.");
    facts(finding, &record.fields, &["address"])
}

/// Such as `512.0 MiB`.
fn total_mib(record: &Record) -> Option<u64> {
    let (number, unit) = record.fields.text("total")?.split_once(' ')?;
    let scale = if unit == "GiB" { 1024.0 } else { 1.0 };
    Some((number.parse::<f64>().ok()? * scale) as u64)
}

fn apu_memory(severity: Severity, summary: &str, record: &Record) -> Finding {
    Finding::new(severity, Id::ApuMemorySmall, summary)
        .inferred("An APU's VRAM is only the firmware's carve-out. It can use more of RAM as GTT, by default up to half.")
        .remedy("Raise the UMA frame buffer in the firmware setup, or use a build of the program that counts GTT.")
        .remedy("From Linux 6.10 KFD allocates from GTT on an APU, and ttm.pages_limit raises that limit.")
        .fact("vram_mib", total_mib(record))
}

pub(super) fn apu_skipped(case: &Case<'_>, record: &Record) -> Finding {
    let severity = match case.digest.has(Topic::NoDevice) || case.chips().is_empty() {
        true => Severity::Error,
        // It has found another GPU.
        false => Severity::Warning,
    };
    apu_memory(
        severity,
        "The program turned down an integrated GPU for having too little VRAM.",
        record,
    )
}

pub(super) fn exhausted(case: &Case<'_>, record: &Record) -> Option<Finding> {
    if !super::software::is_about_amd(case, record) {
        return None;
    }
    // No card that ROCm supports has so little.
    let is_carve_out = total_mib(record).is_some_and(|total| total < 1024);
    Some(match is_carve_out || case.real_chip().is_some_and(is_apu) {
        true => apu_memory(
            Severity::Error,
            "An allocation failed on an APU, likely at a limit that is lower than its RAM.",
            record,
        ),
        false => Finding::error(Id::OutOfMemory, "The program ran out of GPU memory.")
            .remedy("Use less memory, or stop other programs that use the GPU.")
            .fact("vram_mib", total_mib(record)),
    })
}

pub(super) fn no_addresses(case: &Case<'_>) -> Finding {
    let bits = case.number("va_bits");
    Finding::error(
        Id::VaSpaceTooSmall,
        "The runtime could not reserve its range of addresses.",
    )
    .observed_all(
        bits.and_then(|bits| case.cite("va_bits", &format!("addresses have {bits} bits"))),
    )
    .remedy("Lift any limit on address space (ulimit -v).")
    .remedy("Use a kernel with 48-bit addresses (CONFIG_ARM64_VA_BITS_48).")
}
