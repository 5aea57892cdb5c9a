//! The user behind `sudo`.
//!
//! `sudo` gives root a fresh environment, and sudo-rs does so even with `-E`. Its own process still
//! has the one that it was started with, which root can read.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use nix::unistd::{geteuid, getppid, getuid};

/// The programs that make a user root, as the kernel names their processes.
const SWITCHERS: [&str; 5] = ["sudo", "sudo-rs", "sudo.ws", "su", "doas"];
/// More than any real chain of shells has.
const MOST_ANCESTORS: usize = 64;

pub(crate) type Environment = BTreeMap<String, String>;

/// A file of `/proc/PID`, or nothing if it cannot be read. Names and arguments need not be UTF-8.
pub(crate) fn proc_file(pid: i32, name: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn environment_of(pid: i32) -> Environment {
    let text = proc_file(pid, "environ");
    let settings = text.split('\0').filter_map(|text| text.split_once('='));
    (settings.map(|(name, value)| (name.into(), value.into()))).collect()
}

/// One field of `/proc/PID/status`.
pub(crate) fn status(pid: i32, key: &str) -> Option<String> {
    let text = proc_file(pid, "status");
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim().to_owned())
}

/// This process's ancestors that made a user root, nearest first.
fn switchers() -> impl Iterator<Item = i32> {
    let parent = |&pid: &i32| status(pid, "PPid:")?.parse().ok();
    let first = geteuid().is_root().then(|| getppid().as_raw());
    let ancestors = iter::successors(first, parent).take(MOST_ANCESTORS);
    ancestors.filter(|&pid| status(pid, "Name:").is_some_and(|name| SWITCHERS.contains(&&*name)))
}

/// The variables of the shell in which `sudo kfdprobe` was typed, with any wrapper between the two.
/// They are only ever looked at.
///
/// It is empty in a root shell, whose own variables are those that its programs get.
pub(crate) fn variables() -> Environment {
    let of_caller = |pid| {
        let command = proc_file(pid, "cmdline");
        let own_path = PathBuf::from(env::args_os().next()?);
        let own_name = own_path.file_name()?.to_str()?;
        command.contains(own_name).then_some(())?;
        let mut environment = environment_of(pid);
        // One that the command names, as `env -u NAME` does, is as the user wants it.
        environment.retain(|name, _| !command.split(['\0', ' ', '=']).any(|word| word == name));
        Some(environment)
    };
    switchers().next().and_then(of_caller).unwrap_or_default()
}

/// The `HOME` and `XDG_STATE_HOME` of the user for whom root runs this, if it does so for one.
pub(crate) fn folders() -> Option<(PathBuf, Option<PathBuf>)> {
    let variable = |name| env::var(name).ok();
    let named = variable("SUDO_UID").or_else(|| variable("SUDO_USER"));
    let own_home = own_home();
    // `su -` leaves no variable of its own. Any other home was chosen on purpose.
    (geteuid().is_root() && (named.is_some() || own_home == home_of("0"))).then_some(())?;

    let mut callers = switchers().map(|pid| {
        let mut environment = environment_of(pid);
        let mut folder = |name| environment.remove(name).map(PathBuf::from);
        Some((folder("HOME")?, folder("XDG_STATE_HOME")))
    });
    let by_name = || {
        let home = (own_home.filter(|home| is_users(home))).or_else(|| home_of(&named?))?;
        is_users(&home).then_some((home, None))
    };
    (callers.find_map(|folders| folders.filter(|(home, _)| is_users(home)))).or_else(by_name)
}

/// As `env::home_dir`, but through [`home_of`].
pub(crate) fn own_home() -> Option<PathBuf> {
    let named = env::var_os("HOME").filter(|home| !home.is_empty());
    (named.map(PathBuf::from)).or_else(|| home_of(&getuid().to_string()))
}

fn is_users(home: &Path) -> bool {
    home.is_absolute() && home.metadata().is_ok_and(|home| home.uid() != 0)
}

/// By a name or an id. Not `getpwuid`, which in a static program loads libraries that may not match it.
fn home_of(user: &str) -> Option<PathBuf> {
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    accounts
        .lines()
        .find_map(|account| match Vec::from_iter(account.split(':'))[..] {
            [name, _, id, _, _, home, ..] if user == name || user == id => Some(home.into()),
            _ => None,
        })
}
