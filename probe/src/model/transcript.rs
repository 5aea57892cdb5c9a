//! All that a check's diagnosis drew on, apart from the machine's files.

use serde::{Deserialize, Serialize};

use super::facts::Process;
use super::journal::{Step, Trouble, Unfinished};
use super::observation::{Attempt, MOST_LOG_LINES, Observation};
use super::runtime::Run;
use super::stage::Stage;
use super::vitals::Readings;

/// A bundle's `observations.json`. It holds no advice, so whoever reads it draws their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Transcript {
    pub until: Option<Stage>,
    pub skip: Vec<Stage>,
    pub gpu: Option<usize>,
    pub force: bool,
    /// Whether there was a `--program`.
    pub program: bool,
    pub process: Process,
    /// Where the journal was kept.
    pub journal: Option<String>,
    pub journal_trouble: Vec<Trouble>,
    pub earlier_runs: Vec<Unfinished>,
    /// On a board with a reported lock-up, each GPU with the stage that the user did not allow.
    pub withheld: Vec<(usize, Stage)>,
    pub answers: Vec<Answer>,
    pub vitals: Vec<Readings>,
}

/// What a worker said of one stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub gpu: Option<usize>,
    /// `None` for the teardown.
    pub stage: Option<Stage>,
    /// The stage had failed, and this is its second try, on our runtime.
    #[serde(default)]
    pub is_retry: bool,
    pub observation: Observation,
    pub step: Option<Step>,
    pub log: Vec<String>,
}

impl Transcript {
    /// What the host's stages saw is left out: it is read again from the files.
    pub(crate) fn note(
        &mut self,
        gpu: Option<usize>,
        stage: Option<Stage>,
        is_retry: bool,
        attempt: &Attempt,
    ) {
        match &attempt.observation {
            Observation::Platform(_, process) => self.process = *process.clone(),
            other if other.is_of_host() => {}
            _ => self.answers.push(Answer {
                gpu,
                stage,
                is_retry,
                observation: attempt.observation.clone(),
                step: attempt.step.clone(),
                log: attempt.log.clone(),
            }),
        }
    }

    pub(crate) fn runs(&mut self) -> impl Iterator<Item = &mut Run> {
        let observations = self.answers.iter_mut().map(|it| &mut it.observation);
        observations.filter_map(|observation| match observation {
            Observation::Runtime(run) => Some(&mut **run),
            _ => None,
        })
    }

    pub(crate) fn answer(
        &self,
        gpu: Option<usize>,
        stage: Option<Stage>,
        is_retry: bool,
    ) -> Option<Attempt> {
        let mut answers = self.answers.iter().filter(|a| !a.observation.is_of_host());
        let answer = answers.find(|a| (a.gpu, a.stage, a.is_retry) == (gpu, stage, is_retry))?;
        Some(Attempt {
            observation: answer.observation.clone(),
            step: answer.step.clone(),
            log: answer.log.iter().take(MOST_LOG_LINES).cloned().collect(),
        })
    }
}
