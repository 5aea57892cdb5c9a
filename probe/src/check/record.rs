//! The journal as a check uses it: which file, and what to do when there is none.

use std::path::Path;

use crate::Fatal;
use crate::diagnosis;
use crate::finding::Finding;
use crate::journal::{self, Journal, Record, Unfinished};
use crate::machine::Source;

/// A check goes on without a journal rather than not at all, but says so.
#[derive(Default)]
pub(super) struct Recorder {
    journal: Option<Journal>,
    /// What earlier runs did not get past.
    pub unfinished: Vec<Unfinished>,
    /// Trouble with the journal itself, which has not been reported yet.
    pub warnings: Vec<Finding>,
}

impl Recorder {
    pub(super) fn open(
        source: &Source,
        chosen: Option<&Path>,
        output: Option<&Path>,
    ) -> Result<Self, Fatal> {
        let default = Journal::default_path();
        if let Some(output) =
            output.filter(|o| is_same(o, chosen) || is_same(o, default.as_deref()))
        {
            return Err(Fatal(format!(
                "-o would overwrite the journal {}",
                output.display()
            )));
        }
        let machine = match (source, chosen) {
            (Source::Live, _) => "live".to_owned(),
            (Source::Folder(_), Some(_)) => {
                return Err(Fatal(
                    "--root takes no steps, so it keeps no --journal".into(),
                ));
            }
            (Source::Folder(_) | Source::Simulated { .. }, None) => return Ok(Self::default()),
            (Source::Simulated { .. }, Some(path)) if is_same(path, default.as_deref()) => {
                let path = path.display();
                return Err(Fatal(format!(
                    "{path} is this machine's own journal: give --sim another"
                )));
            }
            (Source::Simulated { board, .. }, Some(_)) => format!("sim:{board}"),
        };
        let Some(path) = chosen.or(default.as_deref()) else {
            return Ok(Self::without(
                "neither XDG_STATE_HOME nor HOME names a folder",
            ));
        };
        match Journal::open(path, &machine) {
            Ok((journal, unfinished)) => Ok(Self {
                warnings: Vec::from_iter(
                    (journal.is_volatile()).then(|| diagnosis::journal::volatile(path)),
                ),
                journal: Some(journal),
                unfinished,
            }),
            Err(journal::Error::Io(error)) if chosen.is_none() => Ok(Self {
                unfinished: Journal::look_back(path, &machine).unwrap_or_default(),
                ..Self::without(&format!("{}: {error}", path.display()))
            }),
            Err(error) => Err(Fatal(format!(
                "cannot use the journal {}: {error}",
                path.display()
            ))),
        }
    }

    fn without(reason: &str) -> Self {
        Self {
            warnings: vec![diagnosis::journal::unavailable(reason)],
            ..Self::default()
        }
    }

    pub(super) fn write(&mut self, record: &Record) {
        if let Some(journal) = &mut self.journal
            && let Err(error) = journal.write(record)
        {
            let reason = format!("{}: {error}", journal.path.display());
            self.warnings.push(diagnosis::journal::unavailable(&reason));
            self.journal = None;
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        Some(&self.journal.as_ref()?.path)
    }
}

fn is_same(path: &Path, other: Option<&Path>) -> bool {
    let real = |path: &Path| {
        path.canonicalize()
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    other.is_some_and(|other| real(path) == real(other))
}
