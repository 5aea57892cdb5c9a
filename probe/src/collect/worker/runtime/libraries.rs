//! The files that a runtime loaded, and their releases.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kfd_thunk::Gfx;
use kfd_thunk::door::Linux;
use memchr::memmem;

use crate::collect::host::rocm;
use crate::collect::loader;
use crate::model::{Library, file_name, is_hip, is_runtime, is_thunk, sort_by_key};

/// HIP comes first, then ROCr, then the thunk. Of two copies of one, the first is the one in use.
pub(super) fn describe(files: &[String], hip_version: Option<u32>) -> Vec<Library> {
    let real = files.iter().filter_map(|file| fs::canonicalize(file).ok());
    let mut files = real.unique().collect_vec();
    sort_by_key(&mut files, |file| (!is_hip(file), !is_runtime(file)));
    let rocr = files.iter().find(|file| is_runtime(file));
    let release = |file: &PathBuf| match file {
        _ if is_hip(file) => hip_release(file, hip_version),
        _ if is_thunk(file) => rocm::at(&Linux, rocr?, Some(file))?.thunk_name(),
        _ => rocm::release_name(&Linux, &loader::Library::at(&Linux, file)?),
    };
    let library = |file: &PathBuf| Library {
        path: file.display().to_string(),
        release: release(file),
    };
    files.iter().map(library).collect()
}

/// By what it says, or if it did not start, by a name such as `libamdhip64.so.6.4.43484`. The third
/// number counts builds, and is no part of the release.
fn hip_release(file: &Path, version: Option<u32>) -> Option<String> {
    let said = version.map(|it| format!("{}.{}", it / 10_000_000, it / 100_000 % 100));
    said.or_else(|| {
        let name = file_name(file)?;
        let (major, minor) = name.split_once(".so.")?.1.split('.').next_tuple()?;
        Some(format!("{major}.{minor}"))
    })
}

/// ROCr's table of chips has each one's name. A file without the first chip's has no such table.
pub(super) fn names(libraries: &[Library], chip: Gfx) -> Option<bool> {
    let rocr = libraries.iter().find(|library| is_runtime(&library.path))?;
    (!rocr.is_our_runtime()).then_some(())?;
    let file = loader::map(rocr.path.as_ref()).ok()?;
    let has = |name: &str| memmem::find(&file, name.as_bytes()).is_some();
    has("gfx900").then(|| has(&chip.to_string()))
}
