//! What the probe concludes.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How much a finding matters. Only an error is a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub id: Id,
    pub severity: Severity,
    /// The GPU whose stages led to it.
    pub gpu: Option<usize>,
    /// The earlier finding that this one is taken to be an effect of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<Id>,
    /// One sentence that stands alone.
    pub summary: String,
    /// What was observed.
    pub evidence: Vec<String>,
    /// What is made of that, and how sure it is.
    pub inference: Vec<String>,
    /// What must be known before any remedy is tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caution: Option<String>,
    /// What to do, best first.
    pub remedy: Vec<String>,
    pub facts: Map<String, Value>,
}

impl Finding {
    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub(crate) fn observed(self, line: impl Into<String>) -> Self {
        self.observed_all([line])
    }

    pub(crate) fn observed_all(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.evidence.extend(lines.into_iter().map(Into::into));
        self
    }

    /// Puts these lines before the evidence that it has.
    pub(crate) fn observed_first(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.evidence.splice(..0, lines.into_iter().map(Into::into));
        self
    }

    pub(crate) fn inferred(self, line: impl Into<String>) -> Self {
        self.inferred_all([line])
    }

    pub(crate) fn inferred_all(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inference.extend(lines.into_iter().map(Into::into));
        self
    }

    /// A value that is not known is left out.
    pub(crate) fn fact(mut self, key: &str, value: impl Into<Value>) -> Self {
        match value.into() {
            Value::Null => {}
            value => _ = self.facts.insert(key.to_owned(), value),
        }
        self
    }

    /// The same, unless the key has a value already.
    pub(crate) fn or_fact(self, key: &str, value: impl Into<Value>) -> Self {
        match self.facts.contains_key(key) {
            true => self,
            false => self.fact(key, value),
        }
    }

    /// Takes those of another's facts that it does not have.
    pub(crate) fn adopt_facts(&mut self, other: &Self) {
        for (key, value) in &other.facts {
            self.facts.entry(key).or_insert_with(|| value.clone());
        }
    }
}

/// How `facts` gives addresses and registers.
pub(crate) fn hex(value: impl Into<u64>) -> String {
    format!("{:#x}", value.into())
}

/// Names an entry of the catalogue, which has a constant for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Id(pub &'static str);

impl Id {
    pub(crate) fn name(self) -> &'static str {
        self.0
    }
}
