//! What the check expects of ROCm. It is held back while ROCm itself may yet be run, and is
//! reported only if that does not happen.

use std::mem;

use itertools::Itertools;

use super::state::{Check, Pass, Prediction};
use crate::knowledge::variables::{self, OF_ROCR};
use crate::model::{Finding, Id, Observation, Stage, Status};
use crate::rules::check::StageResult;

impl Check<'_> {
    /// Takes out of a stage's result whatever a run would settle, if one is to come.
    pub(super) fn put_off(
        &mut self,
        pass: &Pass<'_>,
        seen: &Observation,
        verdict: &mut StageResult,
        doubt: &mut Option<String>,
    ) {
        let lists = variables::lists(|name| self.host.process.variable(name).map(Into::into));
        let (settled_by, is_settled): (_, fn(&mut Finding) -> bool) = match seen {
            Observation::Topology(_) => {
                let is_rocrs = lists.iter().all(|&(name, _)| name == OF_ROCR);
                let stage = if is_rocrs { Stage::Hsa } else { Stage::Hip };
                (stage, |it| it.id == Id::GpusMasked)
            }
            // One small kernel cannot show that a save area is too small for a busy queue.
            Observation::Rocm(_) => (Stage::Hsa, |it| {
                it.is_error() || it.id != Id::CwsrSizeMismatch
            }),
            _ => return,
        };
        let will_run = self.suite.stages().contains(&settled_by) && self.is_wanted(settled_by);
        if !will_run || !self.has_devices || self.lacks_runtime(settled_by).is_some() {
            return;
        }
        let findings = verdict.findings.extract_if(.., is_settled).collect_vec();
        let failure = (pass.gpu.is_some() && verdict.status == Status::Fail).then(|| {
            let errors = findings.iter().filter(|it| it.is_error());
            let ids = errors.map(|it| it.id.name()).unique().join(" or ");
            let line = format!(
                "{}; the hsa stage will show whether that means {ids}",
                verdict.line
            );
            verdict.status = Status::Skipped;
            mem::replace(&mut verdict.line, line)
        });
        self.predictions.push(Prediction {
            gpu: pass.gpu,
            settled_by,
            failure,
            findings,
            doubt: doubt.take(),
        });
    }

    /// Drops the predictions that this result replaces.
    pub(super) fn settle(&mut self, pass: &Pass<'_>, stage: Stage, verdict: &StageResult) {
        let has_passed = verdict.status == Status::Pass;
        let is_masked = (verdict.findings.iter()).any(|it| it.id == Id::GpusMasked);
        // A runtime that sees no GPU has not shown what it would do with one.
        let has_failed = verdict.status == Status::Fail && !is_masked;
        self.predictions.retain(|prediction| match prediction.gpu {
            None => {
                !(stage.runs_rocm() && is_masked || stage == prediction.settled_by && has_passed)
            }
            gpu => {
                !(gpu == pass.gpu && stage == prediction.settled_by && (has_passed || has_failed))
            }
        });
    }

    /// Reports those that are left for this GPU, or for the host.
    pub(super) fn make_predictions(&mut self, gpu: Option<usize>) {
        for prediction in (self.predictions.extract_if(.., |it| it.gpu == gpu)).collect_vec() {
            if let Some(line) = &prediction.failure {
                self.report.stage(Stage::Rocm, gpu, Status::Fail, line);
            }
            self.announce(gpu, prediction.findings);
            self.doubts.extend(prediction.doubt);
        }
    }
}
