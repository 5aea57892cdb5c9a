//! From what was observed to what it means. Every function here is pure.

pub(crate) mod access;
mod cards;
mod cause;
pub(crate) mod doubts;
pub(crate) mod failure;
pub(crate) mod host;
pub(crate) mod iommu;
pub(crate) mod journal;
pub(crate) mod quotes;
pub(crate) mod remarks;
pub(crate) mod rocm;
mod stall;
pub(crate) mod svm;
mod work;

use crate::knowledge::context::{Context, Host};
use crate::model::finding::Finding;
use crate::model::log::Events;
use crate::model::observation::{Attempt, Observation};
use crate::model::stage::{Stage, Status};
use crate::rules::log;

/// What is made of one stage.
#[derive(Debug)]
pub(crate) struct StageResult {
    pub status: Status,
    /// Its one line of output.
    pub line: String,
    /// Cause first.
    pub findings: Vec<Finding>,
}

impl StageResult {
    fn new(status: Status, line: impl Into<String>) -> Self {
        Self {
            status,
            line: line.into(),
            findings: Vec::new(),
        }
    }

    fn pass(line: impl Into<String>) -> Self {
        Self::new(Status::Pass, line)
    }

    fn fail(line: impl Into<String>, finding: Finding) -> Self {
        Self::new(Status::Fail, line).with([finding])
    }

    pub(crate) fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, reason)
    }

    pub(crate) fn not_run(reason: impl Into<String>) -> Self {
        Self::new(Status::NotRun, reason)
    }

    fn with(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }
}

pub(crate) fn of_stage(context: Context<'_>, stage: Stage, attempt: &Attempt) -> StageResult {
    let Events {
        events,
        other_lines,
    } = Events::decode(&attempt.log);
    let iommu = iommu::findings(context, &events);
    let mut verdict = match &attempt.observation {
        Observation::Platform(..) => return host::platform(context),
        Observation::Driver(_) => return host::driver(context),
        Observation::Topology(_) => return host::topology(context),
        Observation::Worked(line) => StageResult::pass(line),
        Observation::NotApplicable(reason) => StageResult::skipped(reason),
        Observation::Rocm(trial) => rocm::verdict(context, trial),
        Observation::Failed(failure) => failure::verdict(context, failure, attempt, &other_lines),
        Observation::Stalled(stall) => stall::verdict(context, stall),
        Observation::Miscopied(miscopies) => work::miscopied(context, miscopies),
        Observation::WrongResult(output) => work::wrong_result(context, output),
        Observation::Measured(figures, remark) => work::measured(figures, remark.as_deref()),
        Observation::Hung(_) | Observation::Crashed { .. } => failure::lost(stage, attempt),
    };
    if let Some(symptom) = verdict
        .findings
        .iter_mut()
        .find(|finding| finding.is_error())
    {
        quotes::of_stage(symptom, context, &other_lines);
        symptom.inference.extend(unreliable_sdma(context, stage));
    }
    cause::put_first(&mut verdict, context, &attempt.observation, iommu);
    verdict
}

/// A failure that may say nothing of ROCm.
fn unreliable_sdma(context: Context<'_>, stage: Stage) -> Option<String> {
    let uses_sdma = matches!(stage, Stage::Dma | Stage::Coherence | Stage::Bandwidth);
    let chip = (context.gpu?.chip()).filter(|chip| uses_sdma && !chip.has_reliable_sdma())?;
    Some(format!(
        "This stage uses SDMA, which ROCm holds to be unreliable on {chip} and does without. ROCm may work all the same."
    ))
}

/// Keeps what one of the host's stages saw.
pub(crate) fn learn(host: &mut Host, observation: &Observation) {
    match observation {
        Observation::Platform(platform, process) => {
            (host.platform, host.process) = (*platform.clone(), *process.clone());
        }
        Observation::Driver(driver) => {
            host.logged = log::findings_in(&driver.log, host.process.rocm.as_ref());
            host.driver = *driver.clone();
        }
        Observation::Topology(gpus) => host.gpus = gpus.clone(),
        _ => {}
    }
}

#[test]
fn a_failed_copy_is_qualified_where_rocm_avoids_sdma() {
    for (gfx, stage, expected) in [
        ("gfx1013", Stage::Dma, true),
        ("gfx1013", Stage::Queue, false),
        ("gfx1102", Stage::Dma, false),
    ] {
        let mut host = Host::default();
        host.gpus.list.push(crate::model::facts::Gpu {
            gfx: Some(gfx.into()),
            ..Default::default()
        });
        let hung = Observation::Hung(std::time::Duration::ZERO).into();
        let found = of_stage(Context::new(&host, Some(0)), stage, &hung).findings;
        assert_eq!(found[0].inference.concat().contains("SDMA"), expected);
    }
}
