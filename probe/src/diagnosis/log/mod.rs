//! What a log means: one rule for each topic, and then the order of cause and effect.

mod access;
mod case;
mod chain;
mod crash;
mod faults;
mod iommu;
mod memory;
mod queues;
mod software;
mod start;

pub(crate) use case::Naming;

use crate::catalogue::Id;
use crate::facts::Rocm;
use crate::finding::{Finding, Severity};
use crate::log::{Digest, Record, Topic};
use case::Case;

/// What is wrong in a kernel log, cause first. A finding about one card has the fact `bdf`.
pub(crate) fn findings_in(lines: &[String], rocm: Option<&Rocm>) -> Vec<Finding> {
    let digest = Digest::of_lines(lines);
    let mut case = Case::new(&digest, Naming::KernelLog);
    case.installed = rocm.map(Rocm::swap);
    faults(&case)
}

/// A line that looks alarming and is not.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Harmless {
    pub place: String,
    pub text: String,
    pub why: &'static str,
}

/// All that there is to say of some pasted logs. There is always a finding.
pub(crate) fn explain(digest: &Digest, naming: Naming<'_>) -> (Vec<Finding>, Vec<Harmless>) {
    let case = Case::new(digest, naming);
    let mut findings = faults(&case);
    let harmless = |record: &Record| {
        let why = match record.topic {
            Topic::Harmless(why) => why,
            _ => start::excuse(&case, record)?,
        };
        let quote = record.quotes.first()?;
        Some(Harmless {
            place: case.place(quote.place),
            text: quote.text.clone(),
            why,
        })
    };
    // A line about a device shows a GPU only if the device is known to be one.
    let mut of_no_device = digest
        .records
        .iter()
        .filter(|record| record.device.is_none());
    let has_drivers_line = of_no_device.any(|record| harmless(record).is_some());
    let harmless: Vec<_> = digest.records.iter().filter_map(harmless).collect();
    if findings
        .iter()
        .all(|found| found.severity == Severity::Note)
    {
        // A BAR that the driver tried and failed to resize says more than "no fault".
        let at = usize::from(digest.has(Topic::BarNotResized)).min(findings.len());
        findings.insert(at, all_clear(&case, has_drivers_line));
    }
    (findings, harmless)
}

fn faults(case: &Case<'_>) -> Vec<Finding> {
    let records = case.digest.records.iter().enumerate();
    let mut items: Vec<_> = records
        .filter_map(|(index, record)| Some(chain::Item::of(index, record, rule(case, record)?)))
        .collect();
    let found: Vec<_> = items.iter().map(|item| item.finding.id).collect();
    let inferred = [
        access::causes(case, &found),
        queues::causes(case, &found),
        start::causes(case, &found),
    ];
    items.extend(inferred.into_iter().flatten().map(chain::Item::inferred));
    let findings = chain::order(items).into_iter();
    findings.map(|found| case.with_setting(found)).collect()
}

fn rule(case: &Case<'_>, record: &Record) -> Option<Finding> {
    use Topic::*;
    let finding = match record.topic {
        Iommu => return iommu::finding(case, record),
        Crash => crash::kernel(case, record),
        BusError => crash::program(case, record)?,

        BarFailed | Firmware | PspRefusal if start::excuse(case, record).is_some() => return None,
        BarFailed => start::bar_unassigned(case, record),
        BarNotResized => start::bar_not_resized(case, record)?,
        Firmware => start::firmware(record),
        Psp => start::psp(record),
        PspRefusal => start::psp_refusal(case, record)?,
        RingTest => start::ring_test(record),
        InitFailed => start::init_failed(record),
        ResumeFailed => start::resume_failed(case, record),
        NoAtomics | Hostcall => start::no_atomics(record),
        UnsupportedChip => start::unsupported(record),
        NotAdded => start::not_added(record),

        Unreachable | LinkError => faults::unreachable(case, record)?,
        PageFault => faults::page_fault(record),
        RuntimeFault => faults::reported_page_fault(record),
        Mes => faults::mes(record),
        Hiq => faults::hiq(),
        RingTimeout => faults::ring_timeout(record),
        InterruptLate => faults::interrupt_late(case, record),
        Reset | RuntimeReset => faults::reset(record),
        QueueAborted => faults::queue_aborted(case, record),

        QueueFailed | RuntimeQueue => queues::failed(case, record),
        SaveAreaSize | StackSize | MappingSize => queues::wrong_size(case, record),
        QueueRule => queues::rule_broken(),
        BadOverride => queues::bad_override(record),

        MemoryLimit => memory::limit(case),
        Eviction => memory::evictions(record),
        MemoryInUse => memory::in_use(record),
        OutOfMemory => memory::exhausted(case, record)?,
        SmallApu => memory::apu_skipped(case, record),
        NoAddresses => memory::no_addresses(case),

        NotLoaded => access::not_loaded(record),
        NotBuilt => access::not_built(),
        Open => access::cannot_open(case, record),
        Runtime | NoDevice => access::runtime_failed(case, record),

        NoCode => software::no_code(case, record)?,
        NoTensile => software::no_tensile(case, record),
        UnknownChip => software::unknown_chip(case, record),
        X86Only => software::x86_only(record),
        Reported => software::reported(case, record)?,

        BarAssigned | CrashDetail | CrashOver | Device | Boot | Gpu | NewCard | Card
        | CardStarted | FaultDetail | Recovered | AnyError | Available | Setting | Harmless(_) => {
            return None;
        }
    };
    Some(case.with_evidence(finding, record))
}

fn all_clear(case: &Case<'_>, has_drivers_line: bool) -> Finding {
    let cards = case.digest.cards.all();
    let knows_gpu = match case.digest.has(Topic::AnyError) {
        true => case.says("kfd_added"),
        false => has_drivers_line || !cards.is_empty() || !case.chips().is_empty(),
    };
    let finding = match knows_gpu {
        true => Finding::new(Severity::Note, Id::NoFault, "Nothing in the input shows a fault.")
            .observed_all(cards.iter().filter_map(|card| {
                Some(format!("It has lines about the GPU at {}.", card.address.as_ref()?))
            }))
            .remedy("If something does fail, add the program's own error, or run `kfdprobe report` on the machine."),
        false => Finding::new(Severity::Note, Id::NothingRecognised, "The input shows no fault that kfdprobe knows, and no healthy GPU either.")
            .inferred("That does not show that the machine is healthy.")
            .remedy("Collect the kernel's log (sudo dmesg, or after a lock-up journalctl -k -b -1), rocminfo's output, and the program's own with AMD_LOG_LEVEL=3.")
            .remedy("Or run `kfdprobe report` on the machine."),
    };
    let mentions = case.digest.mentions.iter().map(|quote| {
        let place = case.place(quote.place);
        format!("{place}: a sentence mentions \"{}\", which is no evidence of it. If it was printed, paste it on a line of its own.", quote.text)
    });
    let errors = (case
        .digest
        .of(Topic::AnyError)
        .flat_map(|record| &record.quotes))
    .map(|quote| {
        format!(
            "An error for which kfdprobe has no rule, at {}",
            case.quote(quote)
        )
    });
    case.with_setting(finding.observed_all(errors).observed_all(mentions))
}
