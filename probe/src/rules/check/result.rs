//! What is made of one stage.

use crate::model::{Finding, Status};

#[derive(Debug)]
pub(crate) struct StageResult {
    pub status: Status,
    /// Its one line of output.
    pub line: String,
    /// Cause first.
    pub findings: Vec<Finding>,
}

impl StageResult {
    pub(super) fn new(status: Status, line: impl Into<String>) -> Self {
        Self {
            status,
            line: line.into(),
            findings: Vec::new(),
        }
    }

    pub(super) fn pass(line: impl Into<String>) -> Self {
        Self::new(Status::Pass, line)
    }

    pub(super) fn fail(line: impl Into<String>, finding: Finding) -> Self {
        Self::new(Status::Fail, line).with([finding])
    }

    pub(crate) fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, reason)
    }

    pub(crate) fn not_run(reason: impl Into<String>) -> Self {
        Self::new(Status::NotRun, reason)
    }

    pub(super) fn with(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }
}
