//! A record of each step, on disk before the step is taken, for when the machine does not survive.
//!
//! The file is JSON Lines, and is only appended to. `docs/journal.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fmt};

use nix::sys::statfs::{self, FsType};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// How every journal starts, whatever its version.
const MAGIC: &[u8] = br#"{"event":"run","kfdprobe_journal":"#;
/// Beyond this, a journal that has nothing left to tell is started afresh.
const COMPACT_BYTES: usize = 1 << 20;
const MAX_BYTES: u64 = 64 << 20;
const RAMFS_MAGIC: FsType = FsType(0x8584_58f6);

/// One thing that is done to the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Step {
    /// The stage that it belongs to. For teardown, the stage that made the object.
    pub stage: String,
    /// Such as "create an AQL queue".
    #[serde(rename = "step")]
    pub action: String,
    /// The ioctl within the action, if it has come to one.
    pub call: Option<String>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.action)?;
        self.call.iter().try_for_each(|call| write!(f, " ({call})"))
    }
}

/// A GPU's PCI address, or `None` for the stages that look at the host.
pub(crate) type Subject = Option<String>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Record {
    Run {
        kfdprobe_journal: u32,
        /// `live`, or `sim:` and a board. Runs on one say nothing about another.
        machine: String,
        boot_id: Option<String>,
        unix_time: u64,
    },
    Begin {
        gpu: Subject,
        #[serde(flatten)]
        step: Step,
    },
    /// A fault, in case its report never reaches the screen.
    Found { id: String, summary: String },
    /// The probe outlived the step, but its worker did not come back.
    Lost { gpu: Subject, how: String },
    /// The worker has exited.
    Done { gpu: Subject },
}

/// The last step that an earlier run began and did not get past.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unfinished {
    pub gpu: Subject,
    pub step: Step,
    /// Whether the machine restarted before the next run. `None` if a boot id is missing.
    pub rebooted: Option<bool>,
    /// What that run itself saw of it.
    pub how: Option<String>,
    /// The faults that it had found by then.
    pub found: Vec<String>,
}

impl Unfinished {
    /// Whether the step may have taken the machine down.
    pub(crate) fn is_suspect(&self) -> bool {
        self.rebooted != Some(false)
    }
}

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
}

impl Journal {
    /// In the XDG state folder, if the environment says where that is.
    pub(crate) fn default_path() -> Option<PathBuf> {
        let absolute = |path: &PathBuf| path.is_absolute();
        let state = (env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(absolute))
        .or_else(|| Some(env::home_dir().filter(absolute)?.join(".local/state")))?;
        Some(state.join("kfdprobe/journal.jsonl"))
    }

    /// Starts a run, and returns what earlier runs on this machine left unfinished.
    pub(crate) fn open(path: &Path, machine: &str) -> Result<(Self, Vec<Unfinished>), Error> {
        let path = std::path::absolute(path)?;
        let mut file = create_durably(&path)?;
        // A file system that cannot lock is no reason to do without a journal.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::InUse);
        }
        let mut contents = Vec::new();
        (&file).take(MAX_BYTES).read_to_end(&mut contents)?;
        let records = parse(&contents)?;

        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        let boot_id = boot_id.map(|id| id.trim().to_owned());
        let unfinished = replay(&records, machine, boot_id.as_deref());
        let only_ours =
            (records.iter()).all(|r| !matches!(r, Record::Run { machine: m, .. } if m != machine));
        if contents.len() > COMPACT_BYTES && unfinished.is_empty() && only_ours {
            file.set_len(0)?;
        } else if contents.last().is_some_and(|&byte| byte != b'\n') {
            file.write_all(b"\n")?;
        }

        let mut journal = Self { file, path };
        journal.write(&Record::Run {
            kfdprobe_journal: VERSION,
            machine: machine.to_owned(),
            boot_id,
            unix_time: SystemTime::UNIX_EPOCH
                .elapsed()
                .map_or(0, |time| time.as_secs()),
        })?;
        Ok((journal, unfinished))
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

/// A new file survives a crash only if the folders that lead to it are synced too.
fn create_durably(path: &Path) -> Result<File, Error> {
    match fs::metadata(path) {
        Ok(existing) if !existing.is_file() => return Err(Error::Foreign),
        _ => {}
    }
    let missing = path.ancestors().take_while(|path| !path.exists()).count();
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    for folder in path.ancestors().skip(1).take(missing) {
        // Not every file system can sync a folder.
        _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    Ok(file)
}

/// A crash can leave a line cut short, or a run of NULs. Such lines are passed over.
fn parse(contents: &[u8]) -> Result<Vec<Record>, Error> {
    let lines = || {
        contents
            .split(|&byte| byte == b'\n' || byte == 0)
            .filter(|l| !l.is_empty())
    };
    if lines()
        .next()
        .is_some_and(|first| !first.starts_with(MAGIC) && !MAGIC.starts_with(first))
    {
        return Err(Error::Foreign);
    }
    let version = |line: &[u8]| {
        let rest = str::from_utf8(line.strip_prefix(MAGIC)?).ok()?;
        rest.split([',', '}']).next()?.parse::<u32>().ok()
    };
    match lines().filter_map(version).max() {
        Some(newer) if newer > VERSION => Err(Error::Newer(newer)),
        _ => Ok(lines()
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()),
    }
}

/// What the last run left unfinished, and each suspect step whose stage no run has survived since.
fn replay(records: &[Record], machine: &str, boot_now: Option<&str>) -> Vec<Unfinished> {
    let mut state = Replay::default();
    let mut ours = false;
    for record in records {
        match record {
            Record::Run {
                machine: theirs,
                boot_id,
                ..
            } => {
                ours = theirs == machine;
                if ours {
                    state.next_run(boot_id.as_deref());
                }
            }
            _ if !ours => {}
            Record::Begin { gpu, step } => {
                state.stages_begun.insert((gpu, &step.stage));
                state.open.insert(gpu, (step, None));
            }
            Record::Done { gpu } => state.survived(gpu),
            Record::Lost { gpu, how } => {
                state
                    .open
                    .entry(gpu)
                    .and_modify(|(_, seen)| *seen = Some(how));
            }
            Record::Found { id, summary } => state.found.push(format!("{id}: {summary}")),
        }
    }
    state.next_run(boot_now);
    state.unfinished
}

#[derive(Default)]
struct Replay<'a> {
    unfinished: Vec<Unfinished>,
    // The rest is of the run being read.
    boot_id: Option<&'a str>,
    open: BTreeMap<&'a Subject, (&'a Step, Option<&'a String>)>,
    stages_begun: BTreeSet<(&'a Subject, &'a String)>,
    found: Vec<String>,
}

impl<'a> Replay<'a> {
    fn next_run(&mut self, boot_id: Option<&'a str>) {
        // A step that was merely interrupted is reported once.
        self.unfinished.retain(Unfinished::is_suspect);
        for (gpu, (step, how)) in std::mem::take(&mut self.open) {
            let rebooted = self.boot_id.zip(boot_id).map(|(then, now)| then != now);
            let known = |old: &Unfinished| (&old.gpu, &old.step) == (gpu, step);
            if !self.unfinished.iter().any(known) {
                self.unfinished.push(Unfinished {
                    gpu: gpu.clone(),
                    step: step.clone(),
                    rebooted,
                    how: how.cloned(),
                    found: self.found.clone(),
                });
            }
        }
        self.stages_begun.clear();
        self.found.clear();
        self.boot_id = boot_id;
    }

    /// The stage is cleared, not the step: a healthy run may never take that step again.
    fn survived(&mut self, gpu: &Subject) {
        self.open.remove(gpu);
        let retried = |old: &Unfinished| self.stages_begun.contains(&(gpu, &old.step.stage));
        self.unfinished
            .retain(|old| old.gpu != *gpu || !retried(old));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(boot: &str) -> String {
        format!(
            r#"{{"event":"run","kfdprobe_journal":1,"machine":"live","boot_id":"{boot}","unix_time":0}}"#
        )
    }

    /// A step in a stage of the same name.
    fn begin(step: &str) -> String {
        format!(r#"{{"event":"begin","gpu":"g","stage":"{step}","step":"{step}","call":null}}"#)
    }

    fn done() -> String {
        r#"{"event":"done","gpu":"g"}"#.into()
    }

    /// Each unfinished step, and whether the machine restarted after it.
    fn left(lines: &[String], boot_now: &str) -> Vec<(String, bool)> {
        let records = parse(lines.join("\n").as_bytes()).unwrap();
        let found = replay(&records, "live", Some(boot_now)).into_iter();
        found
            .map(|u| (u.step.action, u.rebooted.unwrap()))
            .collect()
    }

    #[test]
    fn a_kill_is_told_from_a_reboot() {
        let died = [run("a"), begin("one"), begin("two")];
        assert_eq!(left(&died, "a"), [("two".into(), false)]);
        assert_eq!(left(&died, "b"), [("two".into(), true)]);
        assert_eq!(left(&[run("a"), begin("one"), done()], "b"), []);
    }

    #[test]
    fn a_kill_is_reported_once() {
        assert_eq!(
            left(
                &[run("a"), begin("two"), run("a"), begin("one"), done()],
                "b"
            ),
            []
        );
    }

    #[test]
    fn a_suspect_step_stays_until_a_run_survives_its_stage() {
        let mut lines = vec![run("a"), begin("two"), run("b"), begin("one"), done()];
        assert_eq!(left(&lines, "b"), [("two".into(), true)]);
        lines.extend([run("b"), begin("two")]);
        assert_eq!(
            left(&lines, "b"),
            [("two".into(), true)],
            "killed in it, not past it"
        );
        lines.push(done());
        assert_eq!(left(&lines, "c"), []);
    }

    #[test]
    fn a_simulated_run_says_nothing_of_the_real_machine() {
        let simulated = run("b").replace("live", "sim:rpi5");
        assert_eq!(left(&[simulated.clone(), begin("two")], "c"), []);
        let lines = [run("a"), begin("two"), simulated, begin("two"), done()];
        assert_eq!(left(&lines, "b"), [("two".into(), true)]);
    }

    #[test]
    fn a_journal_cut_anywhere_still_reads() {
        let whole = [run("a"), begin("one"), begin("two")].join("\n");
        let first_step_ends = whole.rfind('\n').unwrap();
        for length in 0..whole.len() {
            let expected = (length >= first_step_ends).then(|| ("one".to_owned(), true));
            let cut = format!("{}\0\0\0", &whole[..length]);
            assert_eq!(left(&[cut], "b"), expected.as_slice());
        }
    }

    #[test]
    fn format_1_still_opens() {
        let records = parse(include_bytes!("../tests/data/journal-v1.jsonl")).unwrap();
        let [unfinished] = &replay(&records, "sim:orion-o6", Some("later"))[..] else {
            panic!()
        };
        assert_eq!(
            unfinished.step.to_string(),
            "\"create an AQL queue\" (CREATE_QUEUE)"
        );
        assert!(unfinished.how.is_some() && unfinished.is_suspect());
        assert!(unfinished.found[0].starts_with("cwsr-size-mismatch: "));
    }

    #[test]
    fn other_files_are_refused() {
        assert!(matches!(parse(b"shopping list\n"), Err(Error::Foreign)));
        let newer = br#"{"event":"run","kfdprobe_journal":2}"#;
        assert!(matches!(parse(newer), Err(Error::Newer(2))));
    }
}
