//! A copy in memory of those of a machine's files that were looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use kfd_thunk::Errno;
use kfd_thunk::door::Files;
use serde::{Deserialize, Serialize};

/// The errno of a file that is known only to exist.
pub(crate) const NOT_READ: i32 = libc::ENODATA;
/// As many as Linux follows.
const MAX_LINKS: u32 = 40;
/// Links can make a few entries look like billions. So reading is metered, in bytes, with a
/// charge for each name. The largest real topology takes about a tenth of this.
const MAX_WORK: u64 = 1 << 30;
const WORK_OF_A_NAME: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    Folder(BTreeSet<String>),
    File(Vec<u8>),
    /// The target is absolute.
    Link(String),
    /// It exists, and reading it gave this errno.
    Unread(i32),
}

/// Paths are absolute, and pass through no link.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    entries: BTreeMap<String, Entry>,
    #[serde(skip)]
    work: AtomicU64,
}

impl Snapshot {
    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = (&String, &Entry)> {
        self.entries.iter()
    }

    /// Adds the folders above it too. What is already known is not lost to what is less so.
    pub(crate) fn insert(&mut self, path: &str, entry: Entry) {
        match (self.entries.get(path), &entry) {
            (Some(Entry::Folder(_)), _) | (Some(_), Entry::Unread(NOT_READ)) => return,
            (_, Entry::Folder(_)) => self.entries.insert(path.into(), Entry::Folder([].into())),
            _ => self.entries.insert(path.into(), entry),
        };
        let mut path = path;
        while let Some((parent, name)) = path.rsplit_once('/').filter(|(_, n)| !n.is_empty()) {
            path = if parent.is_empty() { "/" } else { parent };
            if let Some(Entry::Folder(names)) = self.entries.get_mut(path) {
                names.insert(name.into());
                break;
            }
            (self.entries).insert(path.into(), Entry::Folder([name.into()].into()));
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        for (path, entry) in other.entries {
            self.insert(&path, entry);
        }
    }

    /// Whether any reading since the last call was refused for being too much.
    pub(crate) fn was_overworked(&self) -> bool {
        self.work.swap(0, Relaxed) > MAX_WORK
    }

    fn charge(&self, bytes: usize) -> Result<(), Errno> {
        let before = self.work.fetch_add(bytes as u64, Relaxed);
        (before <= MAX_WORK).then_some(()).ok_or(Errno(libc::E2BIG))
    }

    /// Follows `path` from the root, as after `chroot`.
    fn find(&self, path: &Path, links: &mut u32) -> Result<PathBuf, Errno> {
        let mut at = PathBuf::from("/");
        for component in path.components() {
            self.charge(WORK_OF_A_NAME)?;
            match component {
                Component::Normal(name) => at.push(name),
                Component::ParentDir => _ = at.pop(),
                _ => continue,
            }
            if let Entry::Link(target) = self.entry(&at)? {
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Errno(libc::ELOOP));
                }
                at = self.find(Path::new(target), links)?;
            }
        }
        Ok(at)
    }

    fn entry(&self, real: &Path) -> Result<&Entry, Errno> {
        (self.entries.get(&*real.to_string_lossy())).ok_or(Errno::ENOENT)
    }
}

impl Files for Snapshot {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        match self.entry(&self.resolve(path)?)? {
            Entry::File(bytes) => self.charge(bytes.len()).map(|()| bytes.clone()),
            Entry::Unread(errno) => Err(Errno(*errno)),
            _ => Err(Errno::EISDIR),
        }
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        match self.entry(&self.resolve(path)?)? {
            Entry::Folder(names) => {
                self.charge(names.len() * WORK_OF_A_NAME)?;
                Ok(names.iter().cloned().collect())
            }
            Entry::Unread(errno) => Err(Errno(*errno)),
            _ => Err(Errno::ENOTDIR),
        }
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        self.find(path, &mut 0)
    }
}

/// Reads a machine's files, and keeps a snapshot that would give the same answers.
#[derive(Debug)]
pub(crate) struct Copier<'a> {
    files: &'a dyn Files,
    copy: Mutex<Snapshot>,
    /// Where each name that has been seen leads.
    seen: Mutex<BTreeMap<PathBuf, PathBuf>>,
}

impl<'a> Copier<'a> {
    pub(crate) fn new(files: &'a dyn Files) -> Self {
        Self {
            files,
            copy: Mutex::default(),
            seen: Mutex::default(),
        }
    }

    pub(crate) fn into_snapshot(self) -> Snapshot {
        (self.copy.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, real: &Path, entry: Entry) {
        let mut copy = self.copy.lock().unwrap_or_else(PoisonError::into_inner);
        copy.insert(&real.to_string_lossy(), entry);
    }

    /// Resolves one name at a time, which shows where the links are.
    fn follow(&self, path: &Path) -> Result<PathBuf, Errno> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let mut at = PathBuf::from("/");
        for component in path.components() {
            let next = match component {
                Component::Normal(name) => at.join(name),
                Component::ParentDir => at.parent().unwrap_or(&at).to_owned(),
                _ => continue,
            };
            if let Some(real) = seen.get(&next) {
                at.clone_from(real);
                continue;
            }
            at = self.files.resolve(&next)?;
            self.keep(&at, Entry::Unread(NOT_READ));
            if at != next {
                self.keep(&next, Entry::Link(at.to_string_lossy().into_owned()));
            }
            seen.insert(next, at.clone());
        }
        Ok(at)
    }
}

impl Files for Copier<'_> {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        let real = self.follow(path)?;
        let contents = self.files.read(path);
        let entry = (contents.clone()).map_or_else(|errno| Entry::Unread(errno.0), Entry::File);
        self.keep(&real, entry);
        contents
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        let real = self.follow(path)?;
        let names = self.files.list(path);
        match &names {
            Ok(_) => self.keep(&real, Entry::Folder([].into())),
            Err(errno) => self.keep(&real, Entry::Unread(errno.0)),
        }
        for name in names.iter().flatten() {
            self.keep(&real.join(name), Entry::Unread(NOT_READ));
        }
        names
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        self.follow(path)
    }
}
