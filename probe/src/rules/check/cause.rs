//! Putting what is known of the host's DMA before the symptom that it would explain.

use super::StageResult;
use crate::findings::remedies;
use crate::knowledge::context::Context;
use crate::model::finding::{Finding, Id};
use crate::model::observation::{Observation, Stall, VramSignal};
use crate::model::stage::Status;

/// How a stage's first finding stands to broken DMA.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Symptom {
    /// DMA cannot cause it, as it cannot cause a refused call.
    Unrelated,
    /// An IOMMU fault could. Stale caches could not, or are what it is about already.
    OfIommu,
    /// Either could.
    OfDma,
    /// It is only a guess at where data was lost, which either would replace.
    Guess,
}

impl Symptom {
    fn of(id: Id, observation: &Observation) -> Self {
        // The GPU has been seen both to read the ring and to write system memory.
        if let Observation::Stalled(Stall {
            vram_signal: VramSignal::NotNeeded | VramSignal::FirstRanLate { .. },
            ..
        }) = observation
        {
            return Self::OfIommu;
        }
        match id {
            Id::DoorbellLost | Id::DmaWritesLost | Id::QueueStalled => match observation {
                Observation::Miscopied(_) => Self::OfIommu,
                _ => Self::Guess,
            },
            Id::MesTimeout | Id::HiqTimeout | Id::GpuPageFault | Id::QueueException => Self::OfDma,
            Id::DmaMismatch | Id::PcieNotCoherent | Id::ShaderWrongResult => Self::OfIommu,
            Id::GpuReset | Id::StepHung | Id::StepCrashed => Self::OfIommu,
            _ => Self::Unrelated,
        }
    }
}

/// Adds the stage's IOMMU findings to the verdict, each in its place.
pub(crate) fn put_first(
    verdict: &mut StageResult,
    context: Context<'_>,
    observation: &Observation,
    iommu: Vec<Finding>,
) {
    let (mut causes, bystanders): (Vec<_>, Vec<_>) = iommu.into_iter().partition(Finding::is_error);
    let first = verdict
        .findings
        .first()
        .filter(|finding| finding.is_error());
    let symptom = first.map_or(Symptom::Unrelated, |first| {
        Symptom::of(first.id, observation)
    });
    let crowded_out = causes.is_empty() && !bystanders.is_empty() && context.is_translated();
    if symptom >= Symptom::OfDma && causes.is_empty() {
        causes.extend(context.incoherence().map(|how| not_coherent(context, how)));
    }

    match causes.first_mut() {
        Some(cause) if symptom == Symptom::Guess => {
            let guess = verdict.findings.remove(0);
            cause.evidence.extend(guess.evidence);
            cause.facts.insert("symptom".into(), guess.id.name().into());
        }
        Some(cause) if verdict.status != Status::Fail => {
            verdict.status = Status::Fail;
            verdict.line += ", but the IOMMU refused some of the GPU's DMA";
            cause.inference.push("The stage itself completed.".into());
        }
        _ => {}
    }
    let at = if symptom == Symptom::Unrelated {
        verdict.findings.len()
    } else {
        0
    };
    verdict.findings.splice(at..at, causes);
    if let Some(first) = verdict
        .findings
        .first_mut()
        .filter(|_| crowded_out && symptom != Symptom::Unrelated)
    {
        first.inference.push(
            "Whether the IOMMU refused the GPU too is unknown: the kernel logs only ten events in five seconds, and another device was causing some.".into(),
        );
    }
    verdict.findings.extend(bystanders);
}

fn not_coherent(context: Context<'_>, how: String) -> Finding {
    Finding::error(Id::PcieNotCoherent, "The GPU's DMA went wrong, most likely because this host's PCIe is not cache-coherent.")
        .observed(how)
        .inferred("amdgpu assumes that the GPU sees what is in the CPU's caches, and maps system memory cached. Here the GPU would read stale packets, and the CPU stale results. That is the likely cause, not a proven one.")
        .remedies(context.try_as_root())
        .remedies(remedies::COHERENCE.map(String::from))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::knowledge::context::Host;
    use crate::model::facts::Gpu;
    use crate::model::observation::Attempt;
    use crate::model::stage::Stage;
    use crate::rules::check::of_stage;

    const OWN_EVENT: &str =
        "arm-smmu-v3 s: event: F_TRANSLATION client: 0000:01:00.0 sid: 0x100 ssid: 0x0";

    /// The findings for a stall on a Raspberry Pi.
    fn ids(vram_signal: VramSignal, completed: bool, log: &[&str]) -> Vec<Id> {
        let mut host = Host::default();
        host.platform.compatible = vec!["brcm,bcm2712".into()];
        host.gpus.list = vec![Gpu {
            address: Some("0000:01:00.0".into()),
            ..Gpu::default()
        }];
        let stall = Stall {
            waited: Duration::ZERO,
            packet: 0,
            read_index: 0,
            completed,
            vram_signal,
        };
        let log = log.iter().map(|&line| line.into()).collect();
        let attempt = Attempt {
            observation: Observation::Stalled(stall),
            step: None,
            log,
        };
        let verdict = of_stage(Context::new(&host, Some(0)), Stage::Signal, &attempt);
        verdict.findings.iter().map(|finding| finding.id).collect()
    }

    #[test]
    fn coherence_is_blamed_only_where_the_evidence_allows_it() {
        assert_eq!(ids(VramSignal::Silent, false, &[]), [Id::PcieNotCoherent]);
        assert_eq!(ids(VramSignal::Ran, false, &[]), [Id::PcieNotCoherent]);
        assert_eq!(
            ids(VramSignal::FirstRanLate { requeued: true }, false, &[]),
            [Id::DoorbellLost]
        );
        assert_eq!(ids(VramSignal::NotNeeded, false, &[]), [Id::QueueStalled]);
        assert_eq!(ids(VramSignal::NotNeeded, true, &[]), [Id::InterruptLost]);
    }

    #[test]
    fn the_gpus_own_iommu_fault_comes_first() {
        assert_eq!(
            ids(VramSignal::Silent, false, &[OWN_EVENT]),
            [Id::SmmuFault]
        );
        assert_eq!(
            ids(VramSignal::NotNeeded, true, &[OWN_EVENT]),
            [Id::SmmuFault, Id::InterruptLost]
        );
    }
}
