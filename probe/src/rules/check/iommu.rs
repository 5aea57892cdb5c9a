//! Whose fault an IOMMU event is. Some boards have storms of them from other devices.

use kfd_thunk::topology::PciAddress;

use crate::knowledge::context::Context;
use crate::model::finding::{Finding, Id, Severity, hex};
use crate::model::log::{Event, Unit};
use crate::model::units;

/// F_BAD_ATS_TREQ and F_TRANSL_FORBIDDEN.
const ATS_EVENTS: [Option<u8>; 2] = [Some(0x05), Some(0x07)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Owner {
    Gpu,
    Other,
    /// The GPU's stream id is not known. On most boards its low bits are the requester id.
    Unknown,
}

/// One finding for each device that had events.
pub(crate) fn findings(context: Context<'_>, events: &[Event]) -> Vec<Finding> {
    let source = |event: &Event| match event.stream_id {
        Some(id) => Some((event.smmu.clone(), hex(id))),
        None => Some((None, event.client.clone()?)),
    };
    let mut groups: Vec<(_, Vec<&Event>)> = Vec::new();
    // An event that was cut off before it named its source says nothing.
    for (source, event) in events
        .iter()
        .filter_map(|event| Some((source(event)?, event)))
    {
        match groups.iter_mut().find(|(known, _)| *known == source) {
            Some((_, group)) => group.push(event),
            None => groups.push((source, vec![event])),
        }
    }
    let fullest = |group: &[&Event]| {
        let event = group.iter().rev().max_by_key(|event| event.lines.len())?;
        Some(judge(context, event, group.len()))
    };
    groups
        .iter()
        .filter_map(|(_, group)| fullest(group))
        .collect()
}

fn gpu_address(context: Context<'_>) -> Option<&str> {
    let address = context.card().map(|card| &*card.address);
    address.or_else(|| context.gpu?.address.as_deref())
}

fn owner(context: Context<'_>, event: &Event) -> Owner {
    let is = |gpu| if gpu { Owner::Gpu } else { Owner::Other };
    let Some(address) = gpu_address(context) else {
        return Owner::Unknown;
    };
    if let Some(client) = event.device() {
        return is(client == address);
    }
    let iommu = context.iommu();
    let smmus = iommu
        .and_then(|iommu| iommu.smmu.as_ref())
        .zip(event.smmu.as_ref());
    if context.iommu_domain() == "none" || smmus.is_some_and(|(ours, theirs)| ours != theirs) {
        return Owner::Other;
    }
    match iommu.and_then(|iommu| iommu.stream_id) {
        Some(id) => is(event.stream_id == Some(id)),
        None => Owner::Unknown,
    }
}

fn judge(context: Context<'_>, event: &Event, count: usize) -> Finding {
    let owner = owner(context, event);
    let judged = |severity| finding(event, count as u64, severity, owner);
    let finding = match owner {
        Owner::Gpu => judged(Severity::Error).remedies(cures(context, event)),
        Owner::Other => judged(Severity::Note),
        Owner::Unknown => {
            let requester = gpu_address(context).and_then(PciAddress::parse);
            let stream = event.stream_id.map(|id| id as u16);
            let (severity, odds) = match requester.is_some_and(|at| Some(at.requester) == stream) {
                true => (
                    Severity::Warning,
                    "match the GPU's PCI address, so it may well be the GPU",
                ),
                false => (
                    Severity::Note,
                    "do not match the GPU's PCI address, so it is probably another device",
                ),
            };
            let needs_root = (context.iommu()).is_some_and(|iommu| iommu.stream_id_needs_root);
            let own = if needs_root {
                "needs root"
            } else {
                "is unknown"
            };
            judged(severity)
                .inferred(format!(
                    "The GPU's own stream id {own}. This one's low bits {odds}."
                ))
                .remedies(needs_root.then(|| {
                    "Run `sudo kfdprobe`, which can read the GPU's stream id from ACPI.".into()
                }))
        }
    };
    // Another device's storm is not worth the screen.
    let lines = (event.lines.iter()).filter(|_| finding.severity != Severity::Note);
    let lines: Vec<_> = lines.map(|line| format!("Kernel log: {line}")).collect();
    finding.observed_all(lines)
}

/// What the event itself says, once it is settled whose it is.
pub(crate) fn finding(event: &Event, count: u64, severity: Severity, owner: Owner) -> Finding {
    let (id, unit) = match event.unit {
        Unit::X86 => (Id::IommuFault, "IOMMU"),
        Unit::SmmuV2 | Unit::SmmuV3 => (Id::SmmuFault, "SMMU"),
    };
    let stream = event.stream_id.map(|id| format!("stream {id:#x}"));
    let names: Vec<_> = [event.client.clone(), stream]
        .into_iter()
        .flatten()
        .collect();
    let who = match names.join(", ") {
        who if who.is_empty() => "a device that the log does not name".into(),
        who => who,
    };
    let summary = match owner {
        Owner::Gpu => format!("The {unit} refused the GPU's DMA ({who})."),
        Owner::Other => {
            format!("The {unit} refused DMA from another device ({who}), not from the GPU.")
        }
        Owner::Unknown => {
            format!("The {unit} refused DMA from {who}; whether that is the GPU is unknown.")
        }
    };
    let events = units::count(count as usize, "event");
    Finding::new(severity, id, summary)
        .observed(format!("{events}. {}", describe(event)))
        .fact("event", event.code.map(|code| format!("{code:#04x}")))
        .fact("event_name", event.meaning().map(|(name, _)| name))
        .fact("stream_id", event.stream_id.map(hex))
        .fact("requester", event.requester())
        .fact("client", event.client.clone())
        .fact("address", event.address.map(hex))
        .fact("access", access(event))
        .fact("stage", event.stage)
        .fact("stall", event.stall)
        .fact("domain", event.domain.map(hex))
        .fact("flags", event.flags.map(hex))
        .fact("status", event.status.map(hex))
        .fact(
            "is_gpu",
            (owner != Owner::Unknown).then_some(owner == Owner::Gpu),
        )
}

fn access(event: &Event) -> Option<&'static str> {
    event
        .write
        .map(|write| if write { "write" } else { "read" })
}

fn describe(event: &Event) -> String {
    let at = event
        .address
        .map(|address| format!("{} at {address:#x}", access(event).unwrap_or("access")));
    match (event.meaning(), at) {
        (Some((name, meaning)), Some(at)) => format!("{name} for a DMA {at}: {meaning}."),
        (Some((name, meaning)), None) => format!("{name}: {meaning}."),
        (None, Some(at)) => format!("A DMA {at} was refused."),
        (None, None) => match access(event) {
            Some(access) => format!("A DMA {access} was refused."),
            None => "The log does not say of what kind.".into(),
        },
    }
}

pub(crate) fn cures(context: Context<'_>, event: &Event) -> Vec<String> {
    let no_ats = ATS_EVENTS.contains(&event.code).then(|| {
        format!(
            "{}, so that the GPU sends no translated requests.",
            context.boot_with("pci=noats")
        )
    });
    let passthrough = (context.iommu_domain() != "identity").then(|| context.passthrough());
    let update =
        "Update the board's firmware, which describes the IOMMU, and the kernel.".to_owned();
    no_ats
        .into_iter()
        .chain(passthrough)
        .chain([update])
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::knowledge::context::Host;
    use crate::model::facts::{Card, Gpu, Iommu};
    use crate::model::log::Events;

    /// What the real SMMU driver logged for QEMU's `edu` device, which is stream 0x10.
    const RAW: &str = include_str!("../../../tests/data/edu-6.12.log");
    const WORDED: &str = include_str!("../../../tests/data/edu-7.3.log");

    fn judge(log: &str, address: &str, iommu: Option<(&str, Option<u32>)>) -> Vec<Finding> {
        let mut host = Host::default();
        host.gpus.list = vec![Gpu {
            address: Some(address.into()),
            ..Gpu::default()
        }];
        let iommu = iommu.map(|(smmu, stream_id)| Iommu {
            domain_type: Some("DMA".into()),
            smmu: Some(smmu.into()),
            stream_id,
            ..Iommu::default()
        });
        host.driver.cards = Some(vec![Card {
            address: address.into(),
            iommu,
            ..Card::default()
        }]);
        let events = Events::decode(&log.lines().map(str::to_owned).collect::<Vec<_>>()).events;
        findings(Context::new(&host, Some(0)), &events)
    }

    fn severity(log: &str, address: &str, iommu: Option<(&str, Option<u32>)>) -> Severity {
        let [finding] = &judge(log, address, iommu)[..] else {
            panic!("one device, one finding")
        };
        finding.severity
    }

    #[test]
    fn real_events_decode_alike_in_both_wordings() {
        for log in [RAW, WORDED] {
            let events = Events::decode(&log.lines().map(str::to_owned).collect::<Vec<_>>()).events;
            let accesses: Vec<_> = events.iter().map(|event| event.write).collect();
            assert_eq!(
                (accesses[0], accesses[accesses.len() - 1]),
                (Some(false), Some(true))
            );
            let facts = &judge(log, "0000:01:00.0", Some(("9050000.smmuv3", Some(0x100))))[0].facts;
            let found =
                ["event_name", "stream_id", "access", "stage", "is_gpu"].map(|key| &facts[key]);
            assert_eq!(
                json!(found),
                json!(["F_TRANSLATION", "0x10", "read", 1, false])
            );
        }
    }

    #[test]
    fn the_gpu_is_blamed_only_for_its_own_stream() {
        let smmu = "9050000.smmuv3";
        for log in [RAW, WORDED] {
            assert_eq!(
                severity(log, "0000:01:00.0", Some((smmu, Some(0x100)))),
                Severity::Note
            );
            assert_eq!(
                severity(log, "0000:00:02.0", Some((smmu, Some(0x10)))),
                Severity::Error
            );
        }
        let same_number = Some(("another.smmu", Some(0x10)));
        assert_eq!(severity(RAW, "0000:00:02.0", same_number), Severity::Note);
        assert_eq!(
            severity(RAW, "0000:00:02.0", None),
            Severity::Note,
            "behind no IOMMU"
        );
    }

    #[test]
    fn a_likely_stream_is_a_warning_and_no_fault() {
        let unknown = Some(("9050000.smmuv3", None));
        assert_eq!(severity(RAW, "0000:00:02.0", unknown), Severity::Warning);
        assert_eq!(severity(RAW, "0000:01:00.0", unknown), Severity::Note);
    }
}
