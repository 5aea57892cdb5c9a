//! Whose an IOMMU event is, when only the log can say.

use super::case::Case;
use crate::model::finding::{Finding, Severity};
use crate::model::log::{Event, Record, Topic};
use crate::rules::check::iommu::{self, Owner};

pub(super) fn finding(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let event = record.event.as_ref()?;
    let has_source = |event: &Event| event.stream_id.is_some() || event.client.is_some();
    let mut events = case
        .digest
        .of(Topic::Iommu)
        .filter_map(|record| record.event.as_ref());
    // Every event starts out with no source.
    if !has_source(event) && events.any(has_source) {
        return None;
    }

    let cards = &case.digest.cards;
    let by_name = event.device().map(|client| {
        let knows_a_gpu = cards.addresses().next().is_some();
        cards.is_gpu(client).or(knows_a_gpu.then_some(false))
    });
    let requester = event.requester();
    let by_stream =
        (cards.addresses()).find(|at| requester.as_ref().is_some_and(|r| at.ends_with(r)));
    let judged = |severity, owner| iommu::finding(event, record.count(), severity, owner);
    let cures = || iommu::cures(case.context(), event);
    let look_up = "Find the device before blaming the GPU: `kfdprobe` on the machine knows the GPU's stream id, and `lspci` the rest.";
    let mut finding = match (by_name, by_stream) {
        (Some(Some(true)), _) => (judged(Severity::Error, Owner::Gpu).remedies(cures()))
            .fact("bdf", event.client.clone()),
        (Some(Some(false)), _) => judged(Severity::Warning, Owner::Other),
        (None, Some(gpu)) => judged(Severity::Error, Owner::Unknown)
            .inferred(format!("The stream id's low bits are the PCI address of the GPU at {gpu}, so it is likely the GPU's."))
            .remedies(cures())
            .fact("bdf", gpu),
        (None, None) if requester.is_some() && cards.addresses().next().is_some() => {
            judged(Severity::Warning, Owner::Unknown)
                .inferred("The stream id's low bits are not the PCI address of a GPU in the input, so it is likely another device's.")
                .remedy(look_up)
        }
        _ => judged(Severity::Error, Owner::Unknown).remedy(look_up).remedies(cures()),
    };
    if case.digest.has(Topic::RuntimeQueue) && !case.digest.has(Topic::Mes) {
        finding = finding.inferred("It is separate from the queue's failure: an IOMMU fault makes a queue stall, and cannot make the driver refuse one at once.");
    }
    let place = case.place(record.place);
    finding.evidence.splice(
        ..0,
        event
            .lines
            .iter()
            .enumerate()
            .map(|(index, line)| match index {
                0 => format!("{place}: {line}"),
                _ => format!("then: {line}"),
            }),
    );
    Some(case.with_place(finding, record))
}
