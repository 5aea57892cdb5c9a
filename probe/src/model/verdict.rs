//! What a command makes of all that it found.

use std::process::ExitCode;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::finding::{Finding, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// There is evidence that it works, and no sign of failure is left unexplained.
    Healthy,
    /// There is a finding of severity `error`.
    Fault,
    Undecided,
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Healthy => Self::SUCCESS,
            Verdict::Fault => Self::from(1),
            Verdict::Undecided => Self::from(3),
        }
    }
}

/// A verdict and its grounds.
#[derive(Debug)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    /// The ids of the errors, each once.
    pub faults: Vec<&'static str>,
    /// What could not be judged, in whole sentences. It is empty unless that decides the verdict.
    pub doubts: Vec<String>,
}

impl Judgement {
    /// The caller answers for the evidence: where there is none, that is one of the `doubts`.
    pub(crate) fn new(findings: &[Finding], doubts: impl IntoIterator<Item = String>) -> Self {
        let faults = ids(findings.iter().filter(|finding| finding.is_error()));
        let doubts = doubts.into_iter().filter(|_| faults.is_empty());
        let doubts = doubts.unique().collect_vec();
        let verdict = match (faults.len(), doubts.len()) {
            (0, 0) => Verdict::Healthy,
            (0, _) => Verdict::Undecided,
            _ => Verdict::Fault,
        };
        Self {
            verdict,
            faults,
            doubts,
        }
    }

    /// The last line of a diagnosis: its first words, with a `qualifier`, and the rest.
    pub(crate) fn words(&self, qualifier: &str) -> (String, String) {
        let (faults, doubts) = (self.faults.join(", "), self.doubts.join(" "));
        match self.verdict {
            Verdict::Healthy => (format!("No fault found{qualifier}."), String::new()),
            Verdict::Fault => (format!("Fault found{qualifier}:"), format!(" {faults}.")),
            Verdict::Undecided => (format!("Undecided{qualifier}."), format!(" {doubts}")),
        }
    }

    pub(crate) fn line(&self) -> String {
        let (start, rest) = self.words("");
        start + &rest
    }
}

/// The doubt that the warnings among these findings raise.
pub(crate) fn warned<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Option<String> {
    let is_warning = |finding: &&Finding| finding.severity == Severity::Warning;
    let ids = ids(findings.into_iter().filter(is_warning));
    (!ids.is_empty()).then(|| format!("A fault is not ruled out: {}.", ids.join(", ")))
}

fn ids<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<&'static str> {
    findings.map(|finding| finding.id.name()).unique().collect()
}
