//! Trying our own runtime where the user's has failed.

use super::state::{Check, Pass};
use crate::collect::worker::protocol::Command;
use crate::knowledge::context::Context;
use crate::model::{Attempt, Stage, Status};
use crate::rules::check::StageResult;
use crate::rules::check::runtime::retry;

impl<'a> Check<'a> {
    /// What comes of it goes into the stage's first error. The stage has failed either way.
    pub(super) fn retry(
        &mut self,
        pass: &mut Pass<'a>,
        failed: Stage,
        attempt: &Attempt,
        verdict: &mut StageResult,
    ) {
        let cx = Context::new(&self.host, pass.gpu);
        let is_due = verdict.status == Status::Fail && pass.passed.contains(&Stage::Shader);
        if !is_due || !retry::is_safe(cx, attempt, &verdict.findings, self.options.device.force) {
            return;
        }
        // A program needs HIP to work on it too, and HIP does all that the `hsa` stage does.
        let has_hip = self.is_wanted(Stage::Hip)
            && self.lacks_runtime(Stage::Hip).is_none()
            && !self.is_barred(pass, Stage::Hip);
        let stage = if has_hip { Stage::Hip } else { failed };
        // Trouble with a worker must not cost the finding that is in hand.
        let Ok(child) = self.executor(pass) else {
            return;
        };
        let second = self.ask(pass, child, Command::Retry(failed, stage));
        self.dismiss(pass);
        let cx = Context::new(&self.host, pass.gpu);
        if let Some(first) = verdict.findings.iter_mut().find(|it| it.is_error()) {
            *first = retry::judged(cx, first.clone(), stage, &second);
        }
    }
}
