//! The folders of `ld.so.conf`, from which `ldconfig` makes the loader's cache.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use kfd_thunk::door::Files;

/// It also bounds how deep includes can nest.
const MOST_FILES: usize = 1000;

pub(super) fn folders(files: &dyn Files) -> Vec<PathBuf> {
    read(files, Path::new("/etc/ld.so.conf"), &mut HashSet::new())
}

fn read(files: &dyn Files, file: &Path, seen: &mut HashSet<PathBuf>) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    // A file may include itself.
    if seen.len() == MOST_FILES || !files.resolve(file).is_ok_and(|real| seen.insert(real)) {
        return folders;
    }
    for line in files.text(file).unwrap_or_default().lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        let mut words = line.split_whitespace();
        if line.starts_with('/') {
            folders.push(line.into());
        } else if words.next() == Some("include") {
            let included = words.flat_map(|word| matching(files, &file.with_file_name(""), word));
            folders.extend(included.flat_map(|file| read(files, &file, seen)));
        }
    }
    folders
}

/// The paths that a pattern names in `base`, with at most one `*` in each of its parts. A part
/// without one is not looked for.
pub(crate) fn matching(files: &dyn Files, base: &Path, pattern: &str) -> Vec<PathBuf> {
    let in_folder = |folder: &Path, part: &str| {
        let Some((start, end)) = part.split_once('*') else {
            return vec![folder.join(part)];
        };
        let mut names = files.list(folder).unwrap_or_default();
        // As in a shell, `*` does not match a leading dot.
        names.retain(|name| !(start.is_empty() && name.starts_with('.')));
        names.retain(|name| (name.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)));
        names.sort();
        names.iter().map(|name| folder.join(name)).collect()
    };
    let parts = Path::new(pattern).iter().filter_map(OsStr::to_str);
    parts.fold(vec![base.to_owned()], |folders, part| {
        Vec::from_iter(folders.iter().flat_map(|folder| in_folder(folder, part)))
    })
}
