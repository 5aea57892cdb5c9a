//! Asking before work reaches the GPU, on a board that is reported to lock up when it does.

use std::io::{self, IsTerminal, Write};

use super::state::{Check, Pass};
use crate::collect::machine::Source;
use crate::findings::undecided;
use crate::knowledge::boards::Board;
use crate::model::journal::Record;
use crate::model::{Stage, Status};
use crate::rules::check::StageResult;

/// The stage that has to have been survived for this one to be safe, if it reaches the GPU's scheduler.
fn risk(stage: Stage) -> Option<Stage> {
    match stage {
        _ if stage.is_measurement() => Some(Stage::Dma),
        _ => (stage >= Stage::Queue).then_some(stage),
    }
}

impl Check<'_> {
    fn risky_board(&self) -> Option<&'static Board> {
        self.host.board().filter(|board| board.locks_up)
    }

    /// The result of a stage that the user does not allow.
    pub(super) fn without_consent(&mut self, pass: &Pass<'_>, stage: Stage) -> Option<StageResult> {
        let (board, gpu) = (self.risky_board()?.name, pass.gpu?);
        let is_allowed = match self.bundle {
            Some(bundle) => !bundle.transcript.withheld.contains(&(gpu, stage)),
            None => {
                self.job.source != Source::Live
                    || self.options.device.force
                    || risk(stage) <= self.recorder.survived(&pass.subject)
                    || *self.consent.get_or_insert_with(|| ask(board, stage))
            }
        };
        (!is_allowed).then(|| {
            self.transcript.withheld.push((gpu, stage));
            self.doubts.push(undecided::not_allowed(board, stage));
            StageResult::not_run("it may lock this board; --force tries it")
        })
    }

    /// A queue that was refused, or a runtime that gave up, may never have reached the GPU. And a
    /// stage stands for all before it, so none of those may have been left out.
    pub(super) fn note_survival(&self, pass: &mut Pass<'_>, stage: Stage, verdict: &StageResult) {
        let makes_a_queue = stage == Stage::Queue || stage == Stage::Hsa;
        let has_gap = (self.options.skip.iter()).any(|it| (Stage::Queue..stage).contains(it));
        if !pass.is_lost && !has_gap && (verdict.status == Status::Pass || !makes_a_queue) {
            pass.survived = pass.survived.max(risk(stage));
        }
    }

    pub(super) fn record_survival(&mut self, pass: &Pass<'_>) {
        let gpu = pass.subject.clone();
        let is_news = self.risky_board().is_some() && pass.survived > self.recorder.survived(&gpu);
        if let Some(stage) = pass
            .survived
            .filter(|_| is_news && self.job.source == Source::Live)
        {
            self.recorder.write(&Record::Survived { gpu, stage });
        }
    }
}

/// Only a yes from someone at a terminal counts.
fn ask(board: &str, stage: Stage) -> bool {
    let (input, mut output, mut answer) = (io::stdin(), io::stderr(), String::new());
    let warning = undecided::may_lock_up(board, stage);
    input.is_terminal()
        && output.is_terminal()
        && write!(output, "\n{warning}\nSave your work first. Go on? [y/N] ").is_ok()
        && input.read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
}
