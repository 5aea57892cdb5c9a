//! What the probe can find, and how it is put into words.
//!
//! Each file has one subject: its entries in the catalogue, the causes behind them, and their
//! remedies. A rule hands over a [`Cause`], and adds only what it observed and how it reasoned.

/// A command as it is, or one that explains a log.
macro_rules! example {
    (example $command:literal) => {
        $command
    };
    (log $lines:literal) => {
        concat!("kfdprobe explain <<'END'\n", $lines, "\nEND")
    };
}

/// Declares a subject's entries, and a constant of [`Id`] for each.
macro_rules! entries {
    ($($name:ident $id:literal {
        $title:literal, $explanation:literal, $remedy:literal, $kind:ident: $example:literal
    })+) => {
        #[expect(non_upper_case_globals, reason = "they are used as an enum's variants are")]
        impl Id { $(pub(crate) const $name: Self = Self($id);)+ }

        pub(super) const ENTRIES: &[super::Entry] = &[$(super::Entry {
            id: $id,
            title: $title,
            explanation: $explanation,
            remedy: $remedy,
            example: example!($kind $example),
        }),+];
    };
}

pub(crate) mod access;
mod applications;
pub(crate) mod arm64;
pub(crate) mod catalogue;
pub(crate) mod code;
pub(crate) mod coherence;
pub(crate) mod crash;
pub(crate) mod gfx_override;
pub(crate) mod gpu_fault;
pub(crate) mod hang;
pub(crate) mod inputs;
pub(crate) mod iommu;
pub(crate) mod kfd;
pub(crate) mod launch;
pub(crate) mod libraries;
pub(crate) mod link;
pub(crate) mod memory;
pub(crate) mod our_runtime;
pub(crate) mod pages;
pub(crate) mod pcie;
pub(crate) mod queue_size;
pub(crate) mod refusal;
mod remedies;
pub(crate) mod runtime;
pub(crate) mod setup;
pub(crate) mod software;
pub(crate) mod start;
pub(crate) mod steps;
pub(crate) mod undecided;
pub(crate) mod work;
pub(crate) mod wrong_build;

use crate::knowledge::context::Context;
use crate::model::{Finding, Id, Severity};

/// Why something went wrong, with the values that its wording needs.
pub(crate) trait Cause {
    /// Words it, with remedies that fit the machine.
    fn finding(self, cx: Context<'_>) -> Finding;
}

/// A finding in general, as `kfdprobe findings` shows it.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Entry {
    /// It is stable: add new ones, and never rename one.
    pub id: &'static str,
    /// One line.
    pub title: &'static str,
    /// What goes wrong, and how the probe tells.
    pub explanation: &'static str,
    /// What usually helps. A finding's own remedies are fitted to the machine.
    #[serde(rename = "cure")]
    pub remedy: &'static str,
    /// A shell command that gives it on any machine, which the tests run.
    pub example: &'static str,
}

impl Id {
    fn error(self, summary: impl Into<String>) -> Finding {
        Finding {
            id: self,
            severity: Severity::Error,
            gpu: None,
            follows: None,
            summary: summary.into(),
            evidence: Vec::new(),
            inference: Vec::new(),
            caution: None,
            remedy: Vec::new(),
            facts: Default::default(),
        }
    }

    fn warning(self, summary: impl Into<String>) -> Finding {
        self.error(summary).with_severity(Severity::Warning)
    }

    fn note(self, summary: impl Into<String>) -> Finding {
        self.error(summary).with_severity(Severity::Note)
    }
}

impl Finding {
    fn caution(mut self, line: &str) -> Self {
        self.caution = Some(line.into());
        self
    }

    fn remedy(self, line: impl Into<String>) -> Self {
        self.remedies([line])
    }

    fn remedies(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.remedy.extend(lines.into_iter().map(Into::into));
        self
    }
}
