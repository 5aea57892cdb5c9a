//! Whose fault an IOMMU event is. Some boards have storms of them from other devices.

use kfd_thunk::topology::PciAddress;

use crate::findings::Cause;
use crate::findings::iommu::{DmaRefused, Owner};
use crate::knowledge::context::Context;
use crate::model::log::Event;
use crate::model::{Finding, Severity, hex};

/// One finding for each device that had events.
pub(super) fn findings(cx: Context<'_>, events: &[Event]) -> Vec<Finding> {
    let source = |event: &Event| match event.stream_id {
        Some(id) => Some((event.smmu.clone(), hex(id))),
        None => Some((None, event.client.clone()?)),
    };
    let mut groups: Vec<(_, Vec<&Event>)> = Vec::new();
    // An event that was cut off before it named its source says nothing.
    for (source, event) in events.iter().filter_map(|it| Some((source(it)?, it))) {
        match groups.iter_mut().find(|(known, _)| *known == source) {
            Some((_, group)) => group.push(event),
            None => groups.push((source, vec![event])),
        }
    }
    let fullest = |group: &[&Event]| {
        let event = group.iter().rev().max_by_key(|event| event.lines.len())?;
        Some(judge(cx, event, group.len()))
    };
    Vec::from_iter(groups.iter().filter_map(|(_, group)| fullest(group)))
}

fn gpu_address(cx: Context<'_>) -> Option<&str> {
    let address = cx.card().map(|card| &*card.address);
    address.or_else(|| cx.gpu?.address.as_deref())
}

fn owner(cx: Context<'_>, event: &Event) -> Owner {
    let is = |gpu| if gpu { Owner::Gpu } else { Owner::Other };
    let Some(address) = gpu_address(cx) else {
        return Owner::NoStreamId;
    };
    if let Some(client) = event.device() {
        return is(client == address);
    }
    let iommu = cx.iommu();
    let smmus = iommu
        .and_then(|iommu| iommu.smmu.as_ref())
        .zip(event.smmu.as_ref());
    if cx.iommu_domain() == "none" || smmus.is_some_and(|(ours, theirs)| ours != theirs) {
        return Owner::Other;
    }
    match iommu.and_then(|iommu| iommu.stream_id) {
        Some(id) => is(event.stream_id == Some(id)),
        None => Owner::NoStreamId,
    }
}

fn judge(cx: Context<'_>, event: &Event, count: usize) -> Finding {
    let owner = owner(cx, event);
    let mut finding = DmaRefused(event, count, owner).finding(cx);
    if owner == Owner::Other {
        finding.severity = Severity::Note;
    } else if owner == Owner::NoStreamId {
        let requester = gpu_address(cx).and_then(PciAddress::parse);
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
        let needs_root = cx.iommu().is_some_and(|iommu| iommu.stream_id_needs_root);
        let own = if needs_root {
            "needs root"
        } else {
            "is unknown"
        };
        finding = (finding.with_severity(severity)).inferred(format!(
            "The GPU's own stream id {own}. This one's low bits {odds}."
        ));
    }
    // Another device's storm is not worth the screen.
    let is_quoted = finding.severity != Severity::Note;
    let lines = event.lines.iter().filter(|_| is_quoted);
    finding.observed_all(lines.map(|line| format!("Kernel log: {line}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::knowledge::context::Host;
    use crate::model::log::Events;
    use crate::model::{Card, Gpu, Iommu};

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
            assert!(matches!(accesses[..], [Some(false), .., Some(true)]));
            let facts = &judge(log, "0000:01:00.0", Some(("9050000.smmuv3", Some(0x100))))[0].facts;
            let found =
                ["event_name", "stream_id", "access", "stage", "is_gpu"].map(|key| &facts[key]);
            let expected = json!(["F_TRANSLATION", "0x10", "read", 1, false]);
            assert_eq!(json!(found), expected);
        }
    }

    #[test]
    fn the_gpu_is_blamed_only_for_its_own_stream() {
        let smmu = "9050000.smmuv3";
        for log in [RAW, WORDED] {
            let with_stream = |address, id| severity(log, address, Some((smmu, Some(id))));
            assert_eq!(with_stream("0000:01:00.0", 0x100), Severity::Note);
            assert_eq!(with_stream("0000:00:02.0", 0x10), Severity::Error);
        }
        let same_number = Some(("another.smmu", Some(0x10)));
        assert_eq!(severity(RAW, "0000:00:02.0", same_number), Severity::Note);
        // Behind no IOMMU.
        assert_eq!(severity(RAW, "0000:00:02.0", None), Severity::Note);
    }

    #[test]
    fn a_likely_stream_is_a_warning_and_no_fault() {
        let unknown = Some(("9050000.smmuv3", None));
        assert_eq!(severity(RAW, "0000:00:02.0", unknown), Severity::Warning);
        assert_eq!(severity(RAW, "0000:01:00.0", unknown), Severity::Note);
    }
}
