//! The lists of folders and files that variables and ELF files hold.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::{Captures, Match, Regex};

use super::elf::{Cpu, Needs};

/// A folder to search, or a file in it.
#[derive(Clone, Debug)]
pub(super) enum Place {
    /// A path on this machine.
    Here(PathBuf),
    /// A path on the system that would run the program, which `--root` may stand for.
    System(PathBuf),
}

impl Place {
    pub(super) fn path(self) -> PathBuf {
        let (Self::Here(path) | Self::System(path)) = self;
        path
    }

    pub(super) fn join(&self, name: &OsStr) -> Self {
        match self {
            Self::Here(folder) => Self::Here(folder.join(name)),
            Self::System(folder) => Self::System(folder.join(name)),
        }
    }
}

/// The entries of `LD_PRELOAD`, which has no way to quote a space or a colon.
pub(crate) fn preloads(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    (entries(list.as_bytes(), b" :").filter(|entry| !entry.is_empty())).map(OsStr::from_bytes)
}

/// An empty entry is the working directory, but an empty list is nothing.
pub(super) fn entries<'a>(list: &'a [u8], separators: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    (list.split(|byte| separators.contains(byte))).filter(|_| !list.is_empty())
}

/// The folders of a file's `DT_RPATH`, which is ignored beside a `DT_RUNPATH`.
pub(super) fn rpath(needs: &Needs, file: &Path) -> Vec<Place> {
    let list = needs.rpath.as_ref().filter(|_| needs.runpath.is_none());
    list.map_or(Vec::new(), |list| expand(list, needs, file))
}

/// The folders in a file's own list, such as `$ORIGIN/../lib:/opt/rocm/lib`.
pub(super) fn expand(list: &str, needs: &Needs, file: &Path) -> Vec<Place> {
    let folders = |entry: &[u8]| {
        let place = match entry.starts_with(b"/") && origins(entry).next().is_none() {
            true => Place::System,
            false => Place::Here,
        };
        substitute(entry, needs, file).into_iter().map(place)
    };
    entries(list.as_bytes(), b":").flat_map(folders).collect()
}

/// `$ORIGIN` or `$LIB`, with or without braces.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\$((ORIGIN|LIB)\b|\{(ORIGIN|LIB)\})").expect("it is a valid pattern")
});

fn is_origin(token: &[u8]) -> bool {
    matches!(token, b"$ORIGIN" | b"${ORIGIN}")
}

fn origins(entry: &[u8]) -> impl Iterator<Item = Match<'_>> {
    (TOKEN.find_iter(entry)).filter(|token| is_origin(token.as_bytes()))
}

/// What an entry may stand for, with the `$ORIGIN` and the `$LIB` of this file.
pub(super) fn substitute(entry: &[u8], needs: &Needs, file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().filter(|folder| *folder != Path::new(""));
    let mut origin = folder.unwrap_or(Path::new(".")).to_owned();
    // The user's own spelling of the folder is good only as the first part of a path.
    let is_first_part =
        |token: Match<'_>| token.start() == 0 && matches!(entry[token.end()..], [] | [b'/', ..]);
    if !origins(entry).all(is_first_part) {
        origin = fs::canonicalize(&origin).unwrap_or(origin);
    }
    let with = |lib: &str| {
        let value = |token: &Captures<'_>| match is_origin(&token[0]) {
            true => origin.as_os_str().as_bytes(),
            false => lib.as_bytes(),
        };
        PathBuf::from(OsStr::from_bytes(&TOKEN.replace_all(entry, value)))
    };
    let mut paths = Vec::from(Cpu::lib_folders(Some(needs.cpu)).map(with));
    paths.dedup();
    paths
}
