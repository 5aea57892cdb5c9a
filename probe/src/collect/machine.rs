//! The machine that is being looked at.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kfd_sim::{Board, Fault, Sim};
use kfd_thunk::Errno;
use kfd_thunk::door::{Door, Files, Linux, Root};
use serde::{Deserialize, Serialize};

use super::bundle::archive::Bundle;
use super::host::path::CONFIG_BYTES;
use crate::model::{Fatal, Origin};

/// Which machine, in a form that can be passed to a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Live,
    Simulated { board: String, faults: Vec<String> },
    Folder(OsString),
    Bundle(OsString),
}

/// Its files, and its devices if they can be opened.
///
/// This is all that the probe has of the simulator, so it cannot ask what was injected.
pub(crate) struct Machine {
    pub files: Arc<dyn Files>,
    pub door: Option<Arc<dyn Door>>,
    pub bundle: Option<Bundle>,
    pub origin: Origin,
    /// What the reader must know before trusting the output, if it is not of this machine.
    pub caveat: Option<String>,
}

impl Source {
    /// For a command that keeps no [`Machine`].
    pub(crate) fn is_simulated(&self) -> bool {
        (self.connect()).is_ok_and(|machine| machine.origin.is_simulated())
    }

    pub(crate) fn caveat(&self) -> Option<String> {
        self.connect().ok()?.caveat
    }

    /// Opens no device yet.
    pub(crate) fn connect(&self) -> Result<Machine, Fatal> {
        let with_door = |files, door, origin: Origin| Machine {
            files,
            door: Some(door),
            bundle: None,
            caveat: origin.caveat(),
            origin,
        };
        Ok(match self {
            Self::Live => with_door(Arc::new(LiveFiles), Arc::new(Linux), Origin::Live),
            Self::Simulated { board, faults } => {
                let sim = Arc::new(simulate(board, faults)?);
                let (board, faults) = (board.clone(), faults.clone());
                with_door(sim.clone(), sim, Origin::Simulated { board, faults })
            }
            Self::Folder(folder) => {
                let name = folder.display();
                let root = Root::new(folder)
                    .map_err(|errno| Fatal(format!("cannot read the folder {name}: {errno}")))?;
                Machine {
                    files: Arc::new(root),
                    door: None,
                    bundle: None,
                    origin: Origin::Folder,
                    caveat: Some(format!("Reading the files in {name}. No device is opened.")),
                }
            }
            Self::Bundle(file) => {
                let bundle = Bundle::open(Path::new(file))?;
                let (name, origin) = (file.display(), bundle.manifest.machine.clone());
                let also = origin.caveat().map_or(String::new(), |c| format!(" {c}"));
                Machine {
                    files: bundle.files.clone(),
                    door: None,
                    bundle: Some(bundle),
                    origin,
                    caveat: Some(format!("From the bundle {name}, not this machine.{also}")),
                }
            }
        })
    }
}

/// This machine's files, with no more of a PCI function's configuration space than is needed:
/// each word of it is a bus access, and some chips lock up at registers that they do not have.
#[derive(Debug)]
struct LiveFiles;

impl Files for LiveFiles {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        if !(path.starts_with("/sys") && path.ends_with("config")) {
            return Linux.read(path);
        }
        let mut start = Vec::with_capacity(CONFIG_BYTES);
        (File::open(path)?.take(CONFIG_BYTES as u64)).read_to_end(&mut start)?;
        Ok(start)
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        Linux.list(path)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        Linux.resolve(path)
    }
}

fn simulate(board: &str, faults: &[String]) -> Result<Sim, Fatal> {
    let fatal = |error: &dyn std::fmt::Display| Fatal(format!("cannot simulate {board}: {error}"));
    let model = Board::named(board).ok_or_else(|| fatal(&"there is no such board"))?;
    let faults: Result<Vec<Fault>, _> = faults.iter().map(|name| name.parse()).collect();
    Sim::new(&model, &faults.map_err(|error| fatal(&error))?).map_err(|error| fatal(&error))
}
