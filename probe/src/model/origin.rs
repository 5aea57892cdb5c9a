//! What kind of machine a result is of.

use serde::{Deserialize, Serialize};

/// What kind of machine the results are of, even when they come out of a bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Origin {
    Live,
    Simulated { board: String, faults: Vec<String> },
    Folder,
}

impl Origin {
    pub(crate) fn is_simulated(&self) -> bool {
        matches!(self, Self::Simulated { .. })
    }

    pub(crate) fn caveat(&self) -> Option<String> {
        match self {
            Self::Live => None,
            Self::Simulated { board, faults } => {
                let faults = match faults.is_empty() {
                    true => String::new(),
                    false => format!(", with {} injected", faults.join(" and ")),
                };
                Some(format!(
                    "Simulated: a model of {board}{faults}. No real driver or GPU is involved."
                ))
            }
            Self::Folder => Some("Only a copy of the files was read. No device was opened.".into()),
        }
    }
}
