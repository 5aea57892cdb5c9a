//! The journal as a check uses it: which file, and what to do when there is none.

use std::path::Path;

use super::{Error, Journal};
use crate::collect::machine::Source;
use crate::collect::paths::is_same_file;
use crate::model::journal::{Record, Subject, Trouble, Unfinished};
use crate::model::{Fatal, Stage};

/// A check goes on without a journal rather than not at all, but says so.
#[derive(Default)]
pub(crate) struct Recorder {
    journal: Option<Journal>,
    /// Under `sudo`, root's own, while it has a step that no run has got past.
    roots: Option<Journal>,
    /// What earlier runs did not get past.
    pub unfinished: Vec<Unfinished>,
    /// Trouble with the journal itself, which has not been reported yet.
    pub warnings: Vec<Trouble>,
}

impl Recorder {
    pub(crate) fn open(source: &Source, chosen: Option<&Path>) -> Result<Self, Fatal> {
        let default = Journal::default_path();
        let is_default = |path: &Path| default.as_ref().is_some_and(|own| is_same_file(path, own));
        let machine = match (source, chosen) {
            (Source::Live, _) => "live".to_owned(),
            (Source::Folder(_) | Source::Bundle(_), Some(_)) => {
                let why = "--root and --from take no steps, so they keep no --journal";
                return Err(Fatal(why.into()));
            }
            (_, None) => return Ok(Self::default()),
            (Source::Simulated { .. }, Some(path)) if is_default(path) => {
                let path = path.display();
                let why = format!("{path} is this machine's own journal: give --sim another");
                return Err(Fatal(why));
            }
            (Source::Simulated { board, .. }, Some(_)) => format!("sim:{board}"),
        };
        let Some(path) = chosen.or(default.as_deref()) else {
            let reason = "neither XDG_STATE_HOME nor HOME names a folder";
            return Ok(Self::without(reason));
        };
        let name = path.display();
        let mut recorder = match Journal::open(path, &machine) {
            Ok((journal, unfinished)) => {
                let volatile = (journal.is_volatile()).then(|| Trouble::Volatile(name.to_string()));
                Self {
                    journal: Some(journal),
                    ..Self::recalling(unfinished, Vec::from_iter(volatile))
                }
            }
            Err(Error::Io(error)) if chosen.is_none() => Self {
                unfinished: Journal::read_unfinished(path, &machine).unwrap_or_default(),
                ..Self::without(&format!("{name}: {error}"))
            },
            Err(error) => return Err(Fatal(format!("cannot use the journal {name}: {error}"))),
        };
        if let Some(own) = Journal::own_path().filter(|own| chosen.is_none() && !is_default(own)) {
            recorder.obey_too(&own, &machine);
        }
        Ok(recorder)
    }

    /// The user's journal takes over its steps. This run is recorded there too, so that surviving a
    /// step clears it in both.
    fn obey_too(&mut self, path: &Path, machine: &str) {
        let mut unfinished = Journal::read_unfinished(path, machine).unwrap_or_default();
        if !unfinished.is_empty() {
            let opened = Journal::open(path, machine).ok();
            self.roots = opened.map(|(journal, _)| journal);
            let is_same = |a: &Unfinished, b: &Unfinished| (&a.gpu, &a.step) == (&b.gpu, &b.step);
            unfinished.retain(|new| !self.unfinished.iter().any(|old| is_same(old, new)));
            for suspect in unfinished.iter().filter(|step| step.is_suspect()) {
                // A write that fails is reported at the run's first step.
                _ = (self.journal.as_mut()).map(|journal| journal.adopt(machine, suspect));
            }
            self.unfinished.extend(unfinished);
        }
    }

    /// For a replay: what the journal had told the check then.
    pub(crate) fn recalling(unfinished: Vec<Unfinished>, warnings: Vec<Trouble>) -> Self {
        Self {
            unfinished,
            warnings,
            ..Self::default()
        }
    }

    fn without(reason: &str) -> Self {
        Self::recalling(Vec::new(), vec![Trouble::Unavailable(reason.to_owned())])
    }

    pub(crate) fn write(&mut self, record: &Record) {
        // The user's journal is the one that guards later runs.
        _ = self.roots.as_mut().map(|journal| journal.write(record));
        if let Some(journal) = &mut self.journal
            && let Err(error) = journal.write(record)
        {
            let reason = format!("{}: {error}", journal.path.display());
            self.warnings.push(Trouble::Unavailable(reason));
            self.journal = None;
        }
    }

    /// The furthest stage on this GPU that an earlier run is recorded to have outlived.
    pub(crate) fn survived(&self, gpu: &Subject) -> Option<Stage> {
        self.journal.as_ref()?.survivals.get(gpu).copied()
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        Some(&self.journal.as_ref()?.path)
    }
}
