//! What is made of one call.

use serde::Serialize;

use super::ledger::Weight;
use crate::model::Finding;

/// What is said beside one call.
#[derive(Debug, Serialize)]
pub(crate) struct Reason {
    pub why: String,
    /// The queue rules that it may have broken: one, unless the arguments cannot decide.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<&'static str>,
}

pub(super) struct Explained {
    pub reason: Reason,
    pub weight: Weight,
    pub finding: Option<Finding>,
}

impl Explained {
    pub(super) fn new(
        weight: Weight,
        why: impl Into<String>,
        finding: impl Into<Option<Finding>>,
    ) -> Self {
        let (why, rules, finding) = (why.into(), Vec::new(), finding.into());
        Self {
            reason: Reason { why, rules },
            weight,
            finding,
        }
    }

    /// For a refusal that is worth no finding.
    pub(super) fn expected(why: &str) -> Self {
        Self::new(Weight::Expected, why, None)
    }
}
