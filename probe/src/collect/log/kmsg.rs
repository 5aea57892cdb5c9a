//! Reading `/dev/kmsg`, which most distributions keep for root.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use kfd_thunk::Errno;
use kfd_thunk::door::{Files, MAX_FILE_BYTES};

use super::pattern::words;
use super::{input, tidy, timestamp};

const KMSG: &str = "/dev/kmsg";
/// The most records to take at one go, so that a storm cannot keep a reader for ever.
const BURST: usize = 4096;
/// Of a log with more than twice as many lines, only this many are kept from each end.
const LINES_AT_EACH_END: usize = 50_000;

/// The whole log, as `dmesg` would print it.
pub(crate) fn read(files: &dyn Files) -> Result<Vec<String>, Errno> {
    let (file, mut log) = (files.read(Path::new(KMSG))?, Vec::new());
    match input::text(&file[..])
        .and_then(|text| text.take(MAX_FILE_BYTES + 1).read_to_end(&mut log))
    {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(lines(&log)),
        _ => Err(Errno(libc::EBADMSG)),
    }
}

/// Hands out the lines that have been logged since it was made.
pub(crate) enum Follower {
    Device(File),
    /// A log that can only be read whole, and the number of its lines that are old.
    Rereading(Arc<dyn Files>, usize),
}

impl Follower {
    pub(crate) fn of_this_kernel() -> Option<Self> {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let mut file = options.open(KMSG).ok()?;
        file.seek(SeekFrom::End(0)).ok()?;
        Some(Self::Device(file))
    }

    pub(crate) fn of(files: Arc<dyn Files>) -> Option<Self> {
        let seen = read(&*files).ok()?.len();
        Some(Self::Rereading(files, seen))
    }

    pub(crate) fn new_lines(&mut self) -> Vec<String> {
        match self {
            Self::Device(file) => {
                let (mut found, mut record) = (Vec::new(), [0; 8192]);
                for _ in 0..BURST {
                    match file.read(&mut record) {
                        Ok(length @ 1..) => found.extend(lines(&record[..length])),
                        // The kernel has overwritten a record before we read it.
                        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                        _ => break,
                    }
                }
                found
            }
            Self::Rereading(files, seen) => {
                let all = read(&**files).unwrap_or_default();
                let new: Vec<_> = all.into_iter().skip(*seen).collect();
                *seen += new.len();
                new
            }
        }
    }
}

/// A copy of a machine's files may have a saved log in place of the device's records.
fn lines(log: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(log);
    let is_raw = text.lines().next().and_then(record).is_some();
    let mut all = text.lines().filter_map(|line| match record(line) {
        // From 8 up, the facility is not the kernel's: a program wrote the line.
        Some((priority, line)) => (priority < 8).then_some(line),
        None if is_raw && !line.starts_with('[') => None,
        None => saved(line),
    });
    let mut kept: Vec<_> = all.by_ref().take(LINES_AT_EACH_END).collect();
    let last: Vec<_> = all.rev().take(LINES_AT_EACH_END).collect();
    kept.extend(last.into_iter().rev());
    kept
}

/// A record is `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT`, and indented lines may follow it.
fn record(line: &str) -> Option<(u64, String)> {
    let (header, text) = line.split_once(';')?;
    let mut numbers = header.split(',').map(|field| field.parse::<u64>().ok());
    let (priority, time) = (numbers.next()??, numbers.nth(1)??);
    let (seconds, micros) = (time / 1_000_000, time % 1_000_000);
    let text = text.replace("\\x09", " ").replace("\\x0a", " ");
    let line = format!("[{seconds:5}.{micros:06}] {}", text.trim_end());
    Some((priority, line))
}

/// A line of `dmesg`, the journal or syslog, as plain `dmesg` has it. A time of day is dropped.
fn saved(line: &str) -> Option<String> {
    let mut tidy = Vec::new();
    tidy::append(&mut tidy, line.as_bytes());
    (!tidy.is_empty()).then_some(())?;
    let prefix = timestamp::SAVED_PREFIX.captures(&tidy)?;
    let stamp = prefix.name("stamp");
    let is_clean = || {
        line.split_ascii_whitespace()
            .eq(words(&tidy).split_ascii_whitespace())
    };
    if line.starts_with('[') && is_clean() && stamp.is_some_and(|stamp| stamp.start() == 0) {
        return Some(line.trim_end().to_owned());
    }
    let time = stamp.or(prefix.name("time"));
    let time = time.map_or("[0.0]".into(), |time| words(time.as_bytes()));
    let message = words(&tidy[prefix.get_match().end()..]);
    Some(format!("{time} {message}"))
}

#[test]
fn only_the_kernels_own_records_count() {
    let records = b"3,812,7471040,-,caller=T1;smmu: \\x090x10; more\n SUBSYSTEM=platform\n\
        14,813,7471050,-;a program says: MES failed to respond\nrubbish\n3,x;y\n";
    assert_eq!(lines(records), ["[    7.471040] smmu:  0x10; more"]);
}

#[test]
fn a_saved_dmesg_reads_as_it_is_and_a_flood_keeps_its_ends() {
    let flood = "[2.0] again\n".repeat(3 * LINES_AT_EACH_END);
    let kept = lines(format!("[1.0] first; really\r\n{flood}[3.0] last").as_bytes());
    assert_eq!(kept.len(), 2 * LINES_AT_EACH_END);
    assert_eq!(kept[0], "[1.0] first; really");
    assert_eq!(kept[kept.len() - 1], "[3.0] last");
}
