//! Working out from a journal's records what earlier runs did not get past.

use std::collections::BTreeMap;
use std::mem;

use crate::model::Stage;
use crate::model::journal::{Record, Step, Subject, Unfinished};

/// What the last run left unfinished, and each step that has hung or is suspect, unless a run has
/// survived its stage since.
pub(crate) fn replay(records: &[Record], machine: &str, boot_now: Option<&str>) -> Vec<Unfinished> {
    let mut state = Replay::default();
    let mut ours = false;
    for record in records {
        match record {
            Record::Run {
                machine: theirs,
                boot_id,
                ..
            } => {
                ours = theirs == machine;
                if ours {
                    state.next_run(boot_id.as_deref());
                }
            }
            _ if !ours => {}
            Record::Begin { gpu, step } => {
                let pass = state.passes.entry(gpu).or_default();
                pass.step = Some(step);
                if !pass.stages.contains(&&step.stage) {
                    pass.stages.push(&step.stage);
                }
            }
            Record::Lost { gpu, how } => state.passes.entry(gpu).or_default().how = Some(how),
            Record::Done { gpu } => state.survived(gpu),
            Record::Survived { .. } => {}
            Record::Gone { gpu } => state.unfinished.retain(|old| old.gpu != *gpu),
            Record::Found { id, summary } => state.found.push(format!("{id}: {summary}")),
        }
    }
    state.next_run(boot_now);
    state.unfinished
}

/// For each GPU, the furthest stage that this machine is recorded to have outlived.
pub(crate) fn survivals(records: &[Record], machine: &str) -> BTreeMap<Subject, Stage> {
    let (mut furthest, mut ours) = (BTreeMap::new(), false);
    for record in records {
        match record {
            Record::Run {
                machine: theirs, ..
            } => ours = theirs == machine,
            Record::Survived { gpu, stage } if ours => _ = furthest.insert(gpu.clone(), *stage),
            _ => {}
        }
    }
    furthest
}

#[derive(Default)]
struct Replay<'a> {
    unfinished: Vec<Unfinished>,
    // The rest is of the run being read.
    boot_id: Option<&'a str>,
    passes: BTreeMap<&'a Subject, Pass<'a>>,
    found: Vec<String>,
}

/// A worker that has not been seen to exit.
#[derive(Default)]
struct Pass<'a> {
    /// In the order in which they were first begun.
    stages: Vec<&'a String>,
    step: Option<&'a Step>,
    how: Option<&'a String>,
}

impl<'a> Replay<'a> {
    fn next_run(&mut self, boot_id: Option<&'a str>) {
        // A step that was merely interrupted is reported once.
        self.unfinished
            .retain(|old| old.is_suspect() || old.how.is_some());
        for (gpu, pass) in mem::take(&mut self.passes) {
            let (Some(step), Some(&reached)) = (pass.step, pass.stages.last()) else {
                continue;
            };
            let is_same = |old: &Unfinished| (&old.gpu, &old.step) == (gpu, step);
            if !self.unfinished.iter().any(is_same) {
                self.unfinished.push(Unfinished {
                    gpu: gpu.clone(),
                    step: step.clone(),
                    reached: reached.clone(),
                    rebooted: Some(false),
                    how: pass.how.cloned(),
                    found: self.found.clone(),
                });
            }
        }
        for recent in self.unfinished.iter_mut().filter(|old| !old.is_suspect()) {
            recent.rebooted = self.boot_id.zip(boot_id).map(|(then, now)| then != now);
        }
        self.found.clear();
        self.boot_id = boot_id;
    }

    /// It goes by stages, not steps: a healthy run may never take the same step again.
    fn survived(&mut self, gpu: &'a Subject) {
        let stages = self.passes.remove(gpu).unwrap_or_default().stages;
        let retried =
            |old: &Unfinished| stages.contains(&&old.step.stage) && stages.contains(&&old.reached);
        self.unfinished
            .retain(|old| old.gpu != *gpu || !retried(old));
    }
}
