//! A record of each step, on disk before the step is taken, for when the machine does not survive.
//!
//! The file is JSON Lines, and is only appended to. `docs/journal.md` describes the format.

pub(crate) mod recorder;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::statfs::{self, FsType};
use nix::unistd::geteuid;

use super::{caller, paths};
use crate::model::Stage;
use crate::model::journal::{IN_STATE_FOLDER, Record, STATE_FOLDER, Step, Subject, Unfinished};
use replay::replay;

const VERSION: u32 = 1;
/// How every journal starts, whatever its version.
const MAGIC: &[u8] = br#"{"event":"run","kfdprobe_journal":"#;
/// Beyond this, a journal that has nothing left to tell is started afresh.
const COMPACT_BYTES: usize = 1 << 20;
const MAX_BYTES: u64 = 64 << 20;
const RAMFS_MAGIC: FsType = FsType(0x8584_58f6);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("another kfdprobe is using it")]
    InUse,
    #[error("it is not a kfdprobe journal, and has been left as it is")]
    Foreign,
    #[error("a newer kfdprobe wrote it (format {0}), and it has been left as it is")]
    Newer(u32),
}

pub(crate) struct Journal {
    file: File,
    pub path: PathBuf,
    survivals: BTreeMap<Subject, Stage>,
}

impl Journal {
    /// In the XDG state folder, if the environment says where that is. Under `sudo` it is the
    /// calling user's, so that their runs and root's know of each other.
    pub(crate) fn default_path() -> Option<PathBuf> {
        match caller::folders() {
            Some((home, state)) => in_state_folder(own_state_folder().or(state), Some(home)),
            None => Self::own_path(),
        }
    }

    /// Where it would be if root had logged in.
    pub(crate) fn own_path() -> Option<PathBuf> {
        in_state_folder(own_state_folder(), caller::own_home())
    }

    /// Starts a run, and returns what earlier runs on this machine left unfinished.
    pub(crate) fn open(path: &Path, machine: &str) -> Result<(Self, Vec<Unfinished>), Error> {
        let path = std::path::absolute(path)?;
        let mut file = create_durably(&path)?;
        // A file system that cannot lock is no reason to do without a journal.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::InUse);
        }
        let contents = read(&file)?;
        let (records, boot_id) = (parse(&contents)?, boot_id());
        let unfinished = replay(&records, machine, boot_id.as_deref());
        let only_ours =
            (records.iter()).all(|r| !matches!(r, Record::Run { machine: m, .. } if m != machine));
        let starts_afresh = contents.len() > COMPACT_BYTES && unfinished.is_empty() && only_ours;
        if starts_afresh {
            file.set_len(0)?;
        } else if contents.last().is_some_and(|&byte| byte != b'\n') {
            file.write_all(b"\n")?;
        }

        let survivals = replay::survivals(&records, machine);
        let mut journal = Self {
            file,
            path,
            survivals,
        };
        journal.start_run(machine, boot_id)?;
        if starts_afresh {
            for (gpu, stage) in journal.survivals.clone() {
                journal.write(&Record::Survived { gpu, stage })?;
            }
        }
        Ok((journal, unfinished))
    }

    fn start_run(&mut self, machine: &str, boot_id: Option<String>) -> io::Result<()> {
        self.write(&Record::Run {
            kfdprobe_journal: VERSION,
            machine: machine.to_owned(),
            boot_id,
            unix_time: (SystemTime::UNIX_EPOCH.elapsed()).map_or(0, |time| time.as_secs()),
        })
    }

    /// Takes over a suspect step from another journal, as a run of an unknown boot that ended in it.
    pub(crate) fn adopt(&mut self, machine: &str, unfinished: &Unfinished) -> io::Result<()> {
        self.start_run(machine, None)?;
        let last = unfinished.step.clone();
        let reached = Step {
            stage: unfinished.reached.clone(),
            ..last.clone()
        };
        for step in [last.clone(), reached, last] {
            let gpu = unfinished.gpu.clone();
            self.write(&Record::Begin { gpu, step })?;
        }
        self.start_run(machine, boot_id())
    }

    /// What earlier runs left unfinished, for when the journal can be read but not written: it may
    /// be root's, or the disk may be full, or read-only after the crash.
    pub(crate) fn read_unfinished(path: &Path, machine: &str) -> Result<Vec<Unfinished>, Error> {
        let records = parse(&read(&File::open(path)?)?)?;
        Ok(replay(&records, machine, boot_id().as_deref()))
    }

    /// The last whole runs, for a bundle.
    pub(crate) fn latest(path: &Path, most_records: usize) -> Result<Vec<Record>, Error> {
        let mut records = parse(&read(&File::open(path)?)?)?;
        let earliest = records.len().saturating_sub(most_records);
        let starts_run = |record: &Record| matches!(record, Record::Run { .. });
        let start = records[earliest..].iter().position(starts_run);
        Ok(records.split_off(start.map_or(records.len(), |start| earliest + start)))
    }

    /// Returns once the record is on the disk.
    pub(crate) fn write(&mut self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        self.file.write_all(&line)?;
        self.file.sync_data()
    }

    /// Whether a reboot would lose it.
    pub(crate) fn is_volatile(&self) -> bool {
        statfs::fstatfs(&self.file).is_ok_and(|found| {
            [statfs::TMPFS_MAGIC, RAMFS_MAGIC].contains(&found.filesystem_type())
        })
    }
}

fn own_state_folder() -> Option<PathBuf> {
    env::var_os("XDG_STATE_HOME").map(PathBuf::from)
}

fn in_state_folder(state: Option<PathBuf>, home: Option<PathBuf>) -> Option<PathBuf> {
    let absolute = |path: &PathBuf| path.is_absolute();
    let usual = || Some(home.filter(absolute)?.join(STATE_FOLDER));
    Some((state.filter(absolute).or_else(usual)?).join(IN_STATE_FOLDER))
}

fn read(file: &File) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut contents)?;
    Ok(contents)
}

fn boot_id() -> Option<String> {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(id.trim().to_owned())
}

/// A new file survives a crash only if the folders that lead to it are synced too.
fn create_durably(path: &Path) -> Result<File, Error> {
    if path.exists() && !path.is_file() {
        return Err(Error::Foreign);
    }
    let missing = path.ancestors().take_while(|path| !path.exists()).count();
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut options = File::options();
    let file = options.read(true).append(true).create(true).open(path)?;
    // Under `sudo` this is the user's home, where their own runs must be able to follow.
    let existing = path.ancestors().nth(missing);
    if let Some(Ok(owner)) = existing.filter(|_| geteuid().is_root()).map(Path::metadata) {
        for made in path.ancestors().take(missing) {
            _ = chown(made, Some(owner.uid()), Some(owner.gid()));
        }
    }
    path.ancestors().take(missing).for_each(paths::sync_folder);
    Ok(file)
}

/// What a journal that is in memory leaves unfinished, on the machine of the sample journal.
#[cfg(any(test, fuzzing))]
pub(crate) fn unfinished_in(contents: &[u8]) -> Result<Vec<Unfinished>, Error> {
    Ok(replay::replay(&parse(contents)?, "sim:orion-o6", None))
}

/// A crash can leave a line cut short, or a run of NULs. Such lines are passed over.
fn parse(contents: &[u8]) -> Result<Vec<Record>, Error> {
    let lines = contents.split(|&byte| byte == b'\n' || byte == 0);
    let lines = lines.filter(|line| !line.is_empty());
    let first_whole = lines.clone().find(|line| !MAGIC.starts_with(line));
    if first_whole.is_some_and(|line| !line.starts_with(MAGIC)) {
        return Err(Error::Foreign);
    }
    let version = |line: &[u8]| {
        let rest = str::from_utf8(line.strip_prefix(MAGIC)?).ok()?;
        rest.split([',', '}']).next()?.parse::<u32>().ok()
    };
    match lines.clone().filter_map(version).max() {
        Some(newer) if newer > VERSION => Err(Error::Newer(newer)),
        _ => Ok(lines.flat_map(serde_json::from_slice).collect()),
    }
}
