//! The machine's files: a tree that is built once, and never changes.

mod pci;
mod platform;
mod topology;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use kfd_sys::Errno;
pub(crate) use topology::node_of;

use crate::machine::Machine;
use crate::{Outcome, ensure};

// The versions of every card's firmware.
const MEC_FIRMWARE: u64 = 2400;
const SDMA_FIRMWARE: u64 = 21;

/// What a file holds.
#[derive(Debug)]
pub(crate) enum Content {
    Bytes(Vec<u8>),
    /// It is there, but reading it fails.
    Refused(Errno),
    KernelLog,
    Kfd,
    /// The render node of the card with this index.
    Render(u8),
}

#[derive(Debug)]
enum Entry {
    Folder,
    File(Content),
    /// Its target is absolute, and passes through no other link.
    Link(PathBuf),
}

#[derive(Debug, Default)]
pub(crate) struct Tree(BTreeMap<PathBuf, Entry>);

impl Tree {
    pub(crate) fn of(machine: &Machine) -> Self {
        let mut tree = Self::default();
        platform::add(&mut tree, machine);
        pci::add(&mut tree, machine);
        topology::add(&mut tree, machine);
        tree
    }

    pub(crate) fn resolve(&self, path: &Path) -> Outcome<PathBuf> {
        ensure(path.is_absolute(), Errno::ENOENT)?;
        let mut at = PathBuf::from("/");
        for component in path.components() {
            ensure(self.is_folder(&at), Errno::ENOTDIR)?;
            match component {
                Component::Normal(name) => at.push(name),
                Component::ParentDir => _ = at.pop(),
                _ => {}
            }
            if let Entry::Link(target) = self.0.get(&at).ok_or(Errno::ENOENT)? {
                at.clone_from(target);
            }
        }
        Ok(at)
    }

    pub(crate) fn content(&self, path: &Path) -> Outcome<&Content> {
        match self.0.get(&self.resolve(path)?) {
            Some(Entry::File(content)) => Ok(content),
            _ => Err(Errno::EISDIR),
        }
    }

    pub(crate) fn list(&self, path: &Path) -> Outcome<Vec<String>> {
        let folder = self.resolve(path)?;
        ensure(self.is_folder(&folder), Errno::ENOTDIR)?;
        let below = self.0.range(folder.clone()..).map(|(path, _)| path);
        let names = (below.take_while(|path| path.starts_with(&folder)))
            .filter(|path| path.parent() == Some(&folder))
            .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        Ok(names.collect())
    }

    fn is_folder(&self, path: &Path) -> bool {
        matches!(self.0.get(path), Some(Entry::Folder))
    }

    fn insert(&mut self, path: &Path, entry: Entry) {
        for folder in path.ancestors().skip(1) {
            if self.0.insert(folder.to_owned(), Entry::Folder).is_some() {
                break;
            }
        }
        self.0.insert(path.to_owned(), entry);
    }

    fn folder(&mut self, path: impl AsRef<Path>) {
        self.insert(path.as_ref(), Entry::Folder);
    }

    fn file(&mut self, path: impl AsRef<Path>, content: Content) {
        self.insert(path.as_ref(), Entry::File(content));
    }

    fn bytes(&mut self, path: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) {
        self.file(path, Content::Bytes(bytes.into()));
    }

    /// A file of one value and a newline, as sysfs has them.
    fn line(&mut self, path: impl AsRef<Path>, value: impl Display) {
        self.bytes(path, format!("{value}\n"));
    }

    /// A link that never dangles: a target that is not there yet becomes a folder.
    fn link(&mut self, path: impl AsRef<Path>, target: impl AsRef<Path>) {
        if !self.0.contains_key(target.as_ref()) {
            self.folder(&target);
        }
        self.insert(path.as_ref(), Entry::Link(target.as_ref().to_owned()));
    }
}
