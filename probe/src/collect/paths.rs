//! Keeping an output off the files that a command needs.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
/// What stands around a file's name in an option or in a shell's command.
const SEPARATORS: &[u8] = b" \t\n=,:;&|<>()'\"`@";
const NAMED: &str = "a file that the program's command names";
/// What a check reads of a machine starts with one of these.
const MACHINES_FILES: [&str; 12] = [
    "boot/",
    "dev/k",
    "etc/",
    "lib/",
    "lib64/",
    "opt/rocm",
    "proc/",
    "run/systemd/",
    "sys/",
    "usr/lib",
    "usr/local/lib",
    "var/lib/dpkg/",
];

/// The files that a command reads, names or writes, each with the words for it.
#[derive(Debug, Default)]
pub(crate) struct Protected {
    files: Vec<(PathBuf, &'static str)>,
    /// The folder that stands for `/` on the machine that is looked at.
    root: Option<PathBuf>,
    /// The arguments that a shell may take for commands.
    scripts: Vec<Vec<u8>>,
}

impl Protected {
    pub(crate) fn file(&mut self, path: impl Into<PathBuf>, what: &'static str) -> &mut Self {
        self.files.push((path.into(), what));
        self
    }

    pub(crate) fn machine(&mut self, root: &Path) {
        self.root = Some(resolve(root));
        // Users put this one there themselves, perhaps as a link.
        self.file(root.join("dev/kmsg"), "the machine's own log");
    }

    /// A program, and all that could be a file's name in its arguments.
    pub(crate) fn command(&mut self, words: &[impl AsRef<OsStr>]) {
        let folders = env::var_os("PATH").unwrap_or_default();
        for word in words.iter().map(AsRef::as_ref) {
            if word.as_bytes().contains(&b' ') {
                self.scripts.push(word.as_bytes().into());
            }
            let pieces = word.as_bytes().split(|byte| SEPARATORS.contains(byte));
            let after_option = word.as_bytes().strip_prefix(b"-").and_then(|w| w.get(1..));
            let names = pieces.chain([word.as_bytes()]).chain(after_option);
            for name in names.map(OsStr::from_bytes).map(Path::new) {
                // A plain word is no file's name until there is such a file.
                if name.exists() || name.extension().is_some() || name.iter().count() > 1 {
                    self.file(name, NAMED);
                }
            }
            for program in env::split_paths(&folders).map(|folder| folder.join(word)) {
                if program.exists() {
                    self.file(program, "a program that the command names");
                }
            }
        }
    }

    /// What writing to this path would destroy.
    pub(crate) fn describe(&self, output: &Path) -> Option<&'static str> {
        // Whoever names a standard stream means to share it.
        let is_shared = |file: &Path| is_stream(output) && is_stream(file) && file != STDIN;
        let mut files = self.files.iter();
        let file = files.find(|(file, _)| is_same_file(file, output) && !is_shared(file));
        let is_machines = || {
            let output = resolve(output);
            let inside = output.strip_prefix(self.root.as_ref()?).ok()?.to_str()?;
            let is_read = MACHINES_FILES.iter().any(|start| inside.starts_with(start));
            (is_read && output.is_file()).then_some("one of the machine's own files")
        };
        let is_named = || self.is_in_a_script(output).then_some(NAMED);
        (file.map(|&(_, what)| what).or_else(is_machines)).or_else(is_named)
    }

    /// Where a shell's command looks for a file cannot be known, so its name is enough.
    fn is_in_a_script(&self, output: &Path) -> bool {
        let Some(name) = output.file_name().filter(|_| output.is_file()) else {
            return false;
        };
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|b| *b == b'/' || SEPARATORS.contains(b));
        self.scripts.iter().any(|script| {
            memchr::memmem::find_iter(script, name.as_bytes())
                .any(|at| is_edge(script[..at].last()) && is_edge(script.get(at + name.len())))
        })
    }
}

/// Standard input, unless it is piped from the file `output`, as by `cat`, `tail` or `grep`. A pipe does
/// not say where it comes from, so the sign is that the file has all of its first lines. A file that is
/// no text, such as a compressed log, cannot be compared, and is no older output either.
pub(crate) fn standard_input(output: Option<&Path>) -> io::Result<impl Read + use<>> {
    const SAMPLE_BYTES: usize = 1024;
    let (mut input, mut start) = (io::stdin().lock(), Vec::new());
    let is_cut =
        (input.by_ref().take(SAMPLE_BYTES as u64)).read_to_end(&mut start)? == SAMPLE_BYTES;
    let mut unseen = Vec::from_iter(start.split(|&byte| byte == b'\n').filter(|l| !l.is_empty()));
    let older = output.filter(|path| path.is_file() && !is_stream(path) && !unseen.is_empty());
    if let Some(older) = older.and_then(|path| fs::File::open(path).ok()) {
        for line in BufReader::new(older).split(b'\n').map_while(Result::ok) {
            unseen.retain(|&piped| line != piped && !(is_cut && line.starts_with(piped)));
            if unseen.is_empty() || str::from_utf8(&line).is_err() {
                let refusal = "-o would overwrite a file that it may come from: name another file";
                return Err(io::Error::other(refusal));
            }
        }
    }
    Ok(Cursor::new(start).chain(input))
}

/// The device and the inode, if there is such a file.
pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Whether two names are of one stream, be it a file, a pipe or a terminal.
pub(crate) fn is_same_stream(one: &Path, other: &Path) -> bool {
    is_stream(one) && identity(one) == identity(other)
}

pub(crate) const STDIN: &str = "/dev/fd/0";
pub(crate) const STDOUT: &str = "/dev/fd/1";
pub(crate) const STDERR: &str = "/dev/fd/2";

/// Whether it names a descriptor of this process.
pub(crate) fn is_stream(path: &Path) -> bool {
    let names = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    names.iter().any(|name| path.starts_with(name))
}

/// Whether writing to one would destroy the other, be it there already or still to be made.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    match [one, other].map(identity) {
        [None, None] => resolve(one) == resolve(other),
        [first, second] => first == second && one.is_file(),
    }
}

/// Where a path leads, whether or not there is a file yet.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let mut path = path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    (path.canonicalize().ok().or_else(in_folder)).unwrap_or(path)
}

/// The first name that nothing has. `name` is given "", then "-2", "-3" and so on.
pub(crate) fn unused(name: impl Fn(&str) -> PathBuf) -> PathBuf {
    let mut path = name("");
    for number in 2u32.. {
        if fs::symlink_metadata(&path).is_err() {
            break;
        }
        path = name(&format!("-{number}"));
    }
    path
}

/// A file outlives a crash only if its name does. Not every file system can sync a folder.
pub(crate) fn sync_folder(file: &Path) {
    _ = (file.parent()).map(|folder| fs::File::open(folder).and_then(|folder| folder.sync_all()));
}

#[test]
fn a_file_is_itself_under_any_name_and_a_device_is_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("file"), "").unwrap();
    fs::write(at("other"), "").unwrap();
    fs::hard_link(at("file"), at("hard")).unwrap();
    std::os::unix::fs::symlink("file", at("soft")).unwrap();
    std::os::unix::fs::symlink("new", at("dangling")).unwrap();
    std::os::unix::fs::symlink(".", at("here")).unwrap();
    for (one, other, expected) in [
        ("new", "dangling", true),
        ("new", "here/new", true),
        ("file", "hard", true),
        ("file", "soft", true),
        ("new", "./new", true),
        ("file", "other", false),
        ("file", "new", false),
        ("/dev/null", "/dev/null", false),
    ] {
        assert_eq!(is_same_file(&at(one), &at(other)), expected, "{other}");
    }
}
