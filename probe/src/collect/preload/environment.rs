//! The variables that make the loader take a library of ours.
//!
//! `LD_LIBRARY_PATH` would not do: a `DT_RPATH` comes before it, and conda's ROCr has one. But the
//! loader searches for no soname that it has loaded already, so `LD_PRELOAD` comes before both.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use super::library;
use super::program::{LIBDRM, Program};
use crate::collect::loader;
use crate::model::{Fatal, Ours, RUNTIME, is_runtime, is_thunk};

#[derive(Clone)]
pub(crate) struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    pub(crate) fn inherited() -> Self {
        Self(env::vars_os().collect())
    }

    /// Adds the library to the user's own. Theirs stay first, as a sanitizer's runtime must,
    /// except for another of its kind.
    pub(crate) fn preload(
        &mut self,
        which: Ours,
        library: &Path,
        program: &Program,
    ) -> Result<(), Fatal> {
        let ours = self.entry_for(which, library, program).map_err(|why| {
            let (library, option) = (library.display(), library::option(which));
            Fatal(format!(
                "cannot preload {library}: {why}. Make a link to it elsewhere, and name that with {option}."
            ))
        })?;
        self.add_preload(ours, |entry| match which {
            Ours::Thunk => is_thunk(entry),
            Ours::Runtime => is_runtime(entry),
        });
        Ok(())
    }

    /// Leaves only these of the user's preloads.
    pub(crate) fn keep_preloads(&mut self, entries: &[OsString]) {
        self.set("LD_PRELOAD", entries.join(OsStr::new(":")));
    }

    /// Ours opens libdrm only once it is called, which is too late for a ROCr that binds at once.
    pub(crate) fn preload_libdrm(&mut self, path: &Path) {
        // A relative path would mean another file, or none, to a child in another folder.
        let absolute = path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let mut paths = [absolute.as_os_str(), path.as_os_str()].into_iter();
        let whole = paths.find(|path| !has(path, b" :$"));
        self.add_preload(whole.unwrap_or(LIBDRM.as_ref()), |_| false);
    }

    fn add_preload(&mut self, ours: &OsStr, before: impl Fn(&&OsStr) -> bool) {
        let theirs = self.get("LD_PRELOAD").unwrap_or_default().to_owned();
        let mut list = Vec::from_iter(loader::preloads(&theirs).filter(|&entry| entry != ours));
        let at = list.iter().position(before).unwrap_or(list.len());
        list.insert(at, ours);
        self.set("LD_PRELOAD", list.join(OsStr::new(":")));
    }

    /// `LD_PRELOAD` splits at a space, and `LD_LIBRARY_PATH` does not. So such a folder goes there,
    /// and the file is preloaded by its name alone.
    fn entry_for<'a>(
        &mut self,
        which: Ours,
        library: &'a Path,
        program: &Program,
    ) -> Result<&'a OsStr, String> {
        let whole = library.as_os_str();
        if has(whole, b":$") {
            return Err("to the loader, a colon or a dollar sign in a path is syntax".into());
        } else if !has(whole, b" ") {
            return Ok(whole);
        }
        let (folder, name) = (library.parent().zip(library.file_name()))
            .filter(|&(folder, name)| !has(folder.as_os_str(), b";") && !has(name, b" "))
            .ok_or("the loader would split its path at the space")?;
        if let Some(other) = program.loader.in_rpath(name, &program.path) {
            return Err(format!(
                "the loader would split its path at the space, and find {} by its name alone",
                other.display()
            ));
        }
        let folder = match which {
            Ours::Thunk => without_runtime(folder, name)?,
            Ours::Runtime => folder.to_owned(),
        };
        // An empty entry would mean the working directory.
        let theirs = self.get("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
        let list = Vec::from_iter([folder.as_os_str()].into_iter().chain(theirs));
        self.set("LD_LIBRARY_PATH", list.join(OsStr::new(":")));
        Ok(name)
    }

    /// Has the library trace its calls, as `-v` has this program's.
    pub(crate) fn trace(&mut self, verbose: u8) {
        if self.get("RUST_LOG").is_none() {
            let level = if verbose > 1 { "trace" } else { "debug" };
            self.set("RUST_LOG", level.into());
        }
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Each as `NAME=VALUE`.
    pub(crate) fn settings(self) -> Vec<OsString> {
        let setting = |(name, value): (OsString, OsString)| [name, value].join(OsStr::new("="));
        self.0.into_iter().map(setting).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        Some(&self.0.iter().find(|(known, _)| known == name)?.1)
    }

    pub(crate) fn set(&mut self, name: &str, value: OsString) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), value));
    }
}

/// A folder in which to search for the thunk. `cross/build` has a link to it in `thunk`, away from
/// the runtime that it leaves beside it.
fn without_runtime(folder: &Path, name: &OsStr) -> Result<PathBuf, String> {
    let file = |folder: &Path| folder.join(name).canonicalize().ok();
    [folder.to_owned(), folder.join("thunk")]
        .into_iter()
        .find(|it| !it.join(RUNTIME).exists() && file(it) == file(folder))
        .ok_or(format!(
            "the loader would split its path at the space, and searching its folder instead would bring in the {RUNTIME} there"
        ))
}

fn has(text: &OsStr, any: &[u8]) -> bool {
    text.as_bytes().iter().any(|byte| any.contains(byte))
}
