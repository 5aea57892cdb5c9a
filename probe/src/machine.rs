//! The machine that is being looked at.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use kfd_sim::{Board, Fault, Sim};
use kfd_thunk::door::{Door, Files, Linux, Root};
use serde::{Deserialize, Serialize};

use crate::Fatal;

/// Which machine, in a form that can be passed to a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Live,
    Simulated { board: String, faults: Vec<String> },
    Folder(OsString),
}

/// Its files, and its devices if they can be opened.
///
/// This is all that the probe has of the simulator, so it cannot ask what was injected.
pub(crate) struct Machine {
    pub files: Arc<dyn Files>,
    pub door: Option<Arc<dyn Door>>,
}

impl Source {
    /// Opens no device yet.
    pub(crate) fn connect(&self) -> Result<Machine, Fatal> {
        let door: Arc<dyn Door> = match self {
            Self::Live => Arc::new(Linux),
            Self::Simulated { board, faults } => Arc::new(simulate(board, faults)?),
            Self::Folder(folder) => {
                let folder = Path::new(folder);
                let root = Root::new(folder).map_err(|errno| {
                    Fatal(format!(
                        "cannot read the folder {}: {errno}",
                        folder.display()
                    ))
                })?;
                let (files, door) = (Arc::new(root), None);
                return Ok(Machine { files, door });
            }
        };
        let (files, door) = (door.clone(), Some(door));
        Ok(Machine { files, door })
    }

    pub(crate) fn is_simulated(&self) -> bool {
        matches!(self, Self::Simulated { .. })
    }

    /// What the reader must know before trusting the output, if it is not of this machine.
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
            Self::Folder(folder) => Some(format!(
                "Reading the files in {}. No device is opened.",
                folder.display()
            )),
        }
    }
}

fn simulate(board: &str, faults: &[String]) -> Result<Sim, Fatal> {
    let fatal = |error: &dyn std::fmt::Display| Fatal(format!("cannot simulate {board}: {error}"));
    let model = Board::named(board).ok_or_else(|| fatal(&"there is no such board"))?;
    let faults: Result<Vec<Fault>, _> = faults.iter().map(|name| name.parse()).collect();
    Sim::new(&model, &faults.map_err(|error| fatal(&error))?).map_err(|error| fatal(&error))
}
