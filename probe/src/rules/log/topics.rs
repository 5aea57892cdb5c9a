//! The cause behind each topic of message.

use super::case::{Case, facts};
use super::{access, code, crash, faults, iommu, queues, start};
use crate::findings::code::RuntimeTooOld;
use crate::findings::gfx_override::{BadOverride, Flaw};
use crate::findings::gpu_fault::{PageFault, Reset};
use crate::findings::hang::{RingTimeout, SchedulerTimeout};
use crate::findings::inputs::InLog;
use crate::findings::kfd::{NoGpu, NotBuilt};
use crate::findings::memory::Memory;
use crate::findings::pages::NoAddresses;
use crate::findings::pcie::NoAtomics;
use crate::findings::refusal::QueueRefused;
use crate::findings::runtime::RuntimeFailed;
use crate::findings::software::X86Only;
use crate::findings::start::{NotLoaded, StartFailed};
use crate::findings::work::InterruptLate;
use crate::findings::{Cause, catalogue};
use crate::model::log::{Record, Topic as T};
use crate::model::{Finding, OVERRIDE};

/// Each row has the finding, and the message's fields that become its facts.
#[rustfmt::skip]
pub(super) fn rule(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let (cx, fields) = (case.context(), &record.fields);
    let (text, number) = (|name| fields.text(name), |name| fields.number(name));
    let (finding, names): (_, &[&str]) = match record.topic {
        T::Iommu => return iommu::finding(case, record),
        T::Crash => (crash::kernel(case, record), &["address", "access", "pc", "lr", "process", "kernel"]),
        T::BusError => (crash::program(case, record)?, &["address", "process", "esr"]),

        T::BarFailed | T::Firmware | T::PspRefusal if start::excuse(case, record).is_some() => return None,
        T::BarFailed => (start::bar_unassigned(case, record), &[]),
        T::BarNotResized => (start::bar_not_resized(case, record)?, &[]),
        T::Firmware => (start::firmware(case, record), &["errno"]),
        T::Psp => (StartFailed::Psp.finding(cx), &["component"]),
        T::PspRefusal => (start::psp_refusal(case, record)?, &["component"]),
        T::RingTest => (StartFailed::RingTest(text("ring")).finding(cx), &["ring", "errno"]),
        T::InitFailed => match (text("stage"), text("ip_block")) {
            (Some("hw"), Some("psp")) => (StartFailed::Psp.finding(cx), &["component", "ip_block", "errno"]),
            (_, block) => (StartFailed::Unexplained(block).finding(cx), &["ip_block", "errno"]),
        },
        T::ResumeFailed => (StartFailed::Resume.finding(cx), &["ip_block", "errno"]),
        T::NoAtomics => (NoAtomics::GpuSkipped(["mec_version", "mec_wanted"].map(number)).finding(cx), &["pci_id"]),
        T::Hostcall => (NoAtomics::Hostcall.finding(cx), &["pci_id"]),
        T::UnsupportedChip => (NoGpu::Unsupported.finding(cx), &["asic", "gc_ip"]),
        T::NotAdded => (NoGpu::SetUpFailed.finding(cx), &["pci_id"]),

        T::Unreachable | T::LinkError => (faults::unreachable(case, record)?, &[]),
        T::PageFault => (faults::page_fault(case, record), &[]),
        T::RuntimeFault => (PageFault::Reported(number("address").unwrap_or(0)).finding(cx), &["reason"]),
        T::Mes => (SchedulerTimeout::Mes.finding(cx), &["message", "doorbell"]),
        T::Hiq => (SchedulerTimeout::Hiq.finding(cx), &[]),
        T::RingTimeout => (RingTimeout { ring: text("ring").unwrap_or_default(), process: text("process") }.finding(cx), &["ring", "process"]),
        T::InterruptLate => (InterruptLate.finding(cx), &["ring"]),
        T::Reset if fields.get("failed").is_some() => (Reset::Failed.finding(cx), &[]),
        T::Reset => (Reset::Logged.finding(cx), &[]),
        T::RuntimeReset => (Reset::Reported.finding(cx), &[]),
        T::QueueAborted => (faults::queue_aborted(case, record), &[]),

        T::QueueFailed | T::RuntimeQueue => (queues::failed(case, record), &["errno"]),
        T::SaveAreaSize | T::StackSize | T::MappingSize => (queues::wrong_size(case, record), &[]),
        T::QueueRule => (QueueRefused::SomeArgument.finding(cx), &[]),
        T::BadOverride => (BadOverride(OVERRIDE, Flaw::NoVersion).finding(cx), &["override"]),

        T::OutOfMemory | T::NoCode if !code::is_about_amd(case, record) => return None,
        T::OutOfMemory => (faults::out_of_memory(case, record), &[]),
        T::MemoryLimit => (Memory::ResidentLimit.finding(cx), &[]),
        T::Eviction => (faults::evictions(case, record), &[]),
        T::MemoryInUse => (Memory::InUseAbort.finding(cx), &["address"]),
        T::SmallApu => (faults::apu_skipped(case, record), &[]),
        T::NoAddresses => {
            let bits = case.number("va_bits").map(|bits| format!("addresses have {bits} bits"));
            (NoAddresses.finding(cx).observed_all(bits.and_then(|bits| case.cite("va_bits", &bits))), &[])
        }

        T::NotLoaded if text("reason").is_some_and(|why| why.contains("Key was rejected")) => (NotLoaded::KeyRejected.finding(cx), &[]),
        T::NotLoaded => (NotLoaded::Unknown.finding(cx), &[]),
        T::NotBuilt => (NotBuilt::Certainly.finding(cx), &[]),
        T::Open => (access::cannot_open(case, record), &[]),
        T::Runtime => (RuntimeFailed::Error(text("hsa_status")).finding(cx), &["hsa_status"]),
        T::NoDevice => (RuntimeFailed::NoDevice.finding(cx), &["hsa_status"]),

        T::NoCode | T::NoTensile => (code::missing(case, record), &[]),
        T::UnknownChip => match case.posing_as() {
            Some(other) => (BadOverride(OVERRIDE, Flaw::UnknownChip(other)).finding(cx), &["gfx"]),
            None => (RuntimeTooOld::Reported.finding(cx), &["gfx"]),
        },
        T::X86Only => (X86Only(&record.items).finding(cx), &[]),
        T::Reported => {
            let (entry, is_simulated) = (catalogue::find(text("id")?)?, case.text("simulated").is_some());
            (InLog::Reported { entry, is_simulated }.finding(cx), &[])
        }

        T::BarAssigned | T::CrashDetail | T::CrashOver | T::Device | T::Boot | T::Gpu | T::NewCard
        | T::Card | T::CardStarted | T::FaultDetail | T::Recovered | T::Available | T::Setting
        | T::Harmless(_) | T::Inconclusive(_) | T::Reached(_) | T::Routine | T::RoutineAtStart => return None,
    };
    Some(case.with_evidence(facts(finding, fields, names), record))
}
