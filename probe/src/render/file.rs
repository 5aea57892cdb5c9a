//! The one place where an output file is opened, so that none destroys what the user has.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::collect::paths::{self, Protected, sync_folder};
use crate::model::{Fatal, printable};

/// A file that is being written. An older one stays whole until [`finish`](Self::finish).
#[derive(Debug)]
pub(crate) struct OutputFile {
    file: File,
    /// With links followed, so that they lead to the new file too.
    path: PathBuf,
    state: State,
    /// Tells whether anything opens the file by its name meanwhile.
    watch: Option<Inotify>,
}

#[derive(Debug)]
enum State {
    /// Nothing is left to do: it is finished, or it is a pipe, a device or an empty file.
    InPlace,
    /// There was no such file.
    New,
    /// It is written under this name, beside the older file.
    Beside(PathBuf),
    /// It has taken the name of the older file, which has this one for now.
    OlderAt(PathBuf),
}

impl OutputFile {
    /// `option` is the one that names the file.
    pub(crate) fn open(option: &str, path: &Path, protected: &Protected) -> Result<Self, Fatal> {
        let name = printable(&path.display().to_string());
        if let Some(what) = protected.describe(path) {
            return Err(Fatal(format!(
                "{option} {name} would overwrite {what}: name another file"
            )));
        }
        Self::create(path).map_err(|error| Fatal(format!("cannot write {name}: {error}")))
    }

    fn create(named: &Path) -> io::Result<Self> {
        let path = paths::resolve(named);
        let (file, state) = match File::options().append(true).open(named) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // Appending spares whatever a traced program writes to the same name.
                (
                    File::options().append(true).create_new(true).open(&path)?,
                    State::New,
                )
            }
            Err(error) => return Err(error),
            Ok(file) => match file.metadata()? {
                older if older.is_file() && older.len() > 0 && !paths::is_stream(named) => {
                    let partial = unused(&path, "partial");
                    (create_like(&partial, &older)?, State::Beside(partial))
                }
                _ => (file, State::InPlace),
            },
        };
        sync_folder(&path);
        Ok(Self {
            file,
            path,
            state,
            watch: None,
        })
    }

    /// A program may need a file that its command does not name. So if anything opens this one from
    /// now on, the older file is kept.
    pub(crate) fn watch(&mut self) {
        if matches!(self.state, State::Beside(_) | State::OlderAt(_)) {
            let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
            let events = AddWatchFlags::IN_OPEN;
            self.watch = watch.filter(|watch| watch.add_watch(&self.path, events).is_ok());
        }
    }

    /// For a file that must be found under its own name if the machine locks up.
    pub(crate) fn take_name(&mut self) -> io::Result<()> {
        if let State::Beside(partial) = &self.state {
            let (partial, older) = (partial.clone(), unused(&self.path, "old"));
            fs::rename(&self.path, &older)?;
            self.state = State::OlderAt(older);
            fs::rename(partial, &self.path)?;
            self.watch();
            sync_folder(&self.path);
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        match self.file.sync_data() {
            // A pipe or a serial line cannot be synced, and need not be.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result,
        }
    }

    /// The output is complete, and replaces the older file.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        if matches!(self.state, State::Beside(_) | State::OlderAt(_)) {
            self.sync()?;
        }
        let is_in_use = (self.watch.as_ref()).is_some_and(|watch| watch.read_events().is_ok());
        match std::mem::replace(&mut self.state, State::InPlace) {
            State::Beside(partial) if is_in_use => return Err(self.both_kept(&partial)),
            State::OlderAt(older) if is_in_use => {
                let partial = unused(&self.path, "partial");
                fs::rename(&self.path, &partial)?;
                fs::rename(older, &self.path)?;
                return Err(self.both_kept(&partial));
            }
            State::InPlace | State::New => return Ok(()),
            State::Beside(partial) => fs::rename(&partial, &self.path).map_err(|error| {
                io::Error::other(format!("{error}; it is in {}", partial.display()))
            })?,
            State::OlderAt(older) => fs::remove_file(older)?,
        }
        sync_folder(&self.path);
        Ok(())
    }

    fn both_kept(&self, partial: &Path) -> io::Error {
        let (path, partial) = (self.path.display(), partial.display());
        io::Error::other(format!(
            "{path} was opened meanwhile, so it stays, and the new output is in {partial}"
        ))
    }
}

impl Drop for OutputFile {
    /// The run has failed, so the older file is the one to keep.
    fn drop(&mut self) {
        let is_empty = || self.file.metadata().is_ok_and(|file| file.len() == 0);
        _ = match &self.state {
            State::New if is_empty() => fs::remove_file(&self.path),
            State::New | State::InPlace => Ok(()),
            State::Beside(partial) => fs::remove_file(partial),
            State::OlderAt(older) => fs::rename(older, &self.path),
        };
    }
}

/// `PATH.EXTENSION`, numbered if an earlier run has left that behind.
fn unused(path: &Path, extension: &str) -> PathBuf {
    paths::unused(|number| {
        let mut name = OsString::from(path);
        name.push(format!(".{extension}{number}"));
        name.into()
    })
}

/// A private file stays private, and under `sudo` a user's file stays theirs.
fn create_like(path: &Path, older: &Metadata) -> io::Result<File> {
    let mut options = File::options();
    let file = (options.write(true).create_new(true).mode(0o600).open(path))
        .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
    // Only root can give a file away, and not every file system has owners and modes.
    _ = fchown(&file, Some(older.uid()), Some(older.gid()));
    _ = file.set_permissions(older.permissions());
    Ok(file)
}
