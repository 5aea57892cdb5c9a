//! The user behind `sudo`.
//!
//! `sudo` gives root a fresh environment, and sudo-rs does so even with `-E`. Its own process still
//! has the one that it was started with, which root can read.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use itertools::Itertools;
use nix::unistd::{Gid, Uid, geteuid, getppid, getuid, setgid, setgroups, setuid};

/// The programs that make a user root, as the kernel names their processes.
const SWITCHERS: [&str; 5] = ["sudo", "sudo-rs", "sudo.ws", "su", "doas"];
/// More than any real chain of shells has.
const MOST_ANCESTORS: usize = 64;

/// How a process outside this user namespace looks.
const UNMAPPED: u32 = 65534;

// Fields of `/etc/passwd`.
const NAME: usize = 0;
const ID: usize = 2;
const GROUP: usize = 3;
const HOME: usize = 5;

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

/// Nearest first, and only if this process is root's.
fn ancestors() -> impl Iterator<Item = i32> {
    let parent = |&pid: &i32| status(pid, "PPid:")?.parse().ok();
    let first = geteuid().is_root().then(|| getppid().as_raw());
    iter::successors(first, parent).take(MOST_ANCESTORS)
}

fn is_switcher(pid: &i32) -> bool {
    status(*pid, "Name:").is_some_and(|name| SWITCHERS.contains(&&*name))
}

/// This process's ancestors that made a user root, nearest first.
fn switchers() -> impl Iterator<Item = i32> {
    ancestors().filter(is_switcher)
}

/// Someone other than root.
pub(crate) struct User {
    pub id: Uid,
    pub group: Gid,
    pub groups: Vec<Gid>,
}

impl User {
    /// The one for whom root runs this: whoever a variable names, or else the owner of its nearest
    /// ancestor that is not root's. A switcher may have become this process, and be gone.
    ///
    /// Their shell has the groups that their programs get. `/etc/group` may have more by now, so it
    /// is read only if that shell is gone.
    pub(crate) fn calling() -> Option<Self> {
        geteuid().is_root().then_some(())?;
        let variable = |name| env::var(name).ok();
        let by_doas = || account(&variable("DOAS_USER")?, ID);
        let named = (variable("SUDO_UID").or_else(|| variable("PKEXEC_UID"))).or_else(by_doas);
        let named = named.filter(|id| id != "0");
        let is_caller = |user: &Self| match &named {
            Some(id) => *id == user.id.to_string(),
            None => user.id.as_raw() != UNMAPPED,
        };
        let mut users = ancestors().filter_map(Self::of_process);
        (users.find(is_caller)).or_else(|| Self::of_account(named.as_ref()?))
    }

    /// `None` for a process with any of root's ids, as a switcher has.
    fn of_process(pid: i32) -> Option<Self> {
        let ids = |key| -> Option<Vec<u32>> {
            let text = status(pid, key)?;
            text.split_whitespace().map(|id| id.parse().ok()).collect()
        };
        let users = ids("Uid:").filter(|ids| !ids.contains(&0))?;
        Some(Self {
            id: Uid::from_raw(*users.first()?),
            group: Gid::from_raw(*ids("Gid:")?.first()?),
            groups: ids("Groups:")?.into_iter().map(Gid::from_raw).collect(),
        })
    }

    fn of_account(id: &str) -> Option<Self> {
        let name = account(id, NAME);
        let groups = fs::read_to_string("/etc/group").unwrap_or_default();
        let joined = |line: &str| {
            let (id, members) = line.split(':').skip(2).next_tuple()?;
            (members.split(',').find(|&it| Some(it) == name.as_deref())).and(id.parse().ok())
        };
        let group = account(id, GROUP).or_else(|| env::var("SUDO_GID").ok());
        Some(Self {
            id: Uid::from_raw(id.parse().ok()?),
            group: Gid::from_raw(group.as_deref().unwrap_or(id).parse().ok()?),
            groups: Vec::from_iter(groups.lines().filter_map(joined).map(Gid::from_raw)),
        })
    }

    pub(crate) fn home(&self) -> Option<String> {
        account(&self.id.to_string(), HOME)
    }

    pub(crate) fn is_in(&self, group: u32) -> bool {
        (self.groups.iter().chain([&self.group])).any(|own| own.as_raw() == group)
    }

    /// Makes this process theirs for good. It only makes system calls.
    pub(crate) fn assume(&self) -> nix::Result<()> {
        setgroups(&self.groups)?;
        setgid(self.group)?;
        setuid(self.id)
    }
}

/// The variables of the shell in which `sudo kfdprobe` was typed, with any wrapper between the two.
/// Root only looks at them.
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

fn home_of(user: &str) -> Option<PathBuf> {
    account(user, HOME).map(PathBuf::from)
}

/// By a name or an id. Not `getpwuid`, which in a static program loads libraries that may not match it.
fn account(user: &str, field: usize) -> Option<String> {
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    let mut accounts = accounts.lines().map(|it| Vec::from_iter(it.split(':')));
    let is_theirs =
        |it: &Vec<&str>| matches!(it[..], [name, _, id, ..] if user == name || user == id);
    Some(accounts.find(is_theirs)?.get(field)?.to_string())
}
