//! The sources that `patches/sources` pins. `cross/rocm` builds from the same cache, so its
//! functions do the fetching, patching and building.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use harness::fixture::{bash, once};
use harness::{Run, cache, checkout, quote, skip, test_folder};

/// What Debian's stable release has. The rest can leave the archive any day, so CI does without.
pub(super) fn is_stable(name: &str) -> bool {
    matches!(name, "thunk-6.2.4" | "rocr-6.1.2") || name.ends_with("-5.7.1")
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the checkout has its patches");
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.sort();
    paths
}

pub(super) fn every_series() -> impl Iterator<Item = &'static str> {
    let folders = listing(&checkout().join("patches")).into_iter();
    let folders = folders.filter(|path| path.is_dir());
    folders.filter_map(|path| Some(&*path.file_name()?.display().to_string().leak()))
}

pub(super) fn patch_files(series: &str) -> Vec<PathBuf> {
    let mut files = listing(&checkout().join("patches").join(series));
    files.retain(|file| file.extension().is_some_and(|end| end == "patch"));
    files
}

/// Calls functions of `cross/lib/sources.sh` or `rocm.sh`, holding a lock in the cache.
fn locked(lock: &str, line: &str) -> Result<String> {
    let line = format!(r#"mkdir -p "$downloads"; exec 8>"$cache/{lock}"; flock 8; {line}"#);
    let printed = bash(&["sources", "rocm"], &line).succeed()?;
    Ok(printed.trim_end().into())
}

/// Patches or builds, taking turns with `cross/rocm`. A build holds this lock for minutes.
pub(super) fn call(line: &str) -> Result<String> {
    let mut prepare = bash(&["sources", "rocm"], "prepare_host; prepare_sysroot");
    once("the sysroot", || prepare.succeed().map(|_| cache()))?;
    locked("rocm/lock", line)
}

/// A source that cannot be had fails the test, or skips it if Debian may have dropped the file.
fn fetch(name: &str) -> Result<()> {
    match locked("downloads/lock", &format!("fetch_source {name} || true"))? {
        why if why.is_empty() => Ok(()),
        why if is_stable(name) => bail!(why),
        why => Err(skip(why)),
    }
}

/// A folder with the source as it came, which nothing may change.
pub(crate) fn pristine(name: &str) -> Result<PathBuf> {
    once(name, || {
        fetch(name)?;
        Ok(locked("downloads/lock", &format!("unpacked {name}"))?.into())
    })
}

/// Unpacks a source into a new folder of the test's.
pub(super) fn unpack(name: &str, folder: &str) -> Result<PathBuf> {
    fetch(name)?;
    let tree = test_folder().join(folder);
    call(&format!("unpack_source {name} {}", quote(&tree)))?;
    Ok(tree)
}

/// The source of a series, with its first `count` patches.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub(super) series: &'static str,
    pub(super) count: usize,
}

impl Source {
    pub(super) fn version(self) -> &'static str {
        self.series.rsplit('-').next().unwrap_or_default()
    }

    /// Puts it in the test's folder.
    pub(super) fn check_out(self) -> Result<PathBuf> {
        let (Self { series, count }, tree) = (self, test_folder().join("tree"));
        pristine(series)?;
        call(&format!("check_out {series} {count} {}", quote(&tree)))?;
        Ok(tree)
    }
}

/// The headers of the arm64 libraries that ROCm builds against.
pub(super) fn system_headers() -> PathBuf {
    cache().join("rocm/sysroot/usr/include")
}
