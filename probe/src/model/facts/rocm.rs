//! The installed ROCm runtime, and the thunk that it uses.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::rocm::{Ours, Swap, Version, is_hip, is_thunk};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rocm {
    /// The library that holds the thunk. `None` if the version was given, not found.
    pub library: Option<String>,
    /// The release of AMD's thunk.
    pub thunk: Option<Version>,
    pub runtime: Option<Version>,
    /// The thunk takes a queue's sizes from sysfs, which its release does not.
    pub patched: bool,
    /// The thunk has the patch that turns SVM off where the kernel cannot map it.
    pub avoids_svm: bool,
    /// The version of our own thunk, if that is the one.
    pub ours: Option<String>,
    /// The version of our own runtime, if that is the one. It has no thunk, and no release of AMD's.
    pub our_runtime: Option<String>,
    /// `None` if the runtime's file was not looked at for this.
    pub fit: Option<Swap>,
    /// The runtime's file has the text of [`ALIGNMENT_ASSERTION`]. `None` if it was not looked for.
    pub asserts_alignment: Option<bool>,
    /// Why a program gets this one.
    pub chosen_by: Option<ChosenBy>,
    /// The ROCrs that are installed besides.
    pub others: Vec<Library>,
}

/// What leads to a runtime's folder, in the order of the search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ChosenBy {
    Program,
    Preload,
    /// The HIP that was found loads it.
    Hip,
    LibraryPath,
    RocmPath,
    LdSoConf,
    System,
    UsualFolder,
}

/// One of ROCm's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Library {
    pub path: String,
    /// Such as `6.4.3` or `7.0 or later`, and `kfd-hsakmt 0.1.0` or `kfd-hsa 0.1.0` for ours.
    pub release: Option<String>,
}

impl Library {
    pub(crate) fn is_our_runtime(&self) -> bool {
        Ours::Runtime.has_release(self.release.as_deref())
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.path {
            path if is_hip(path) => "HIP",
            path if is_thunk(path) => "thunk",
            _ if self.is_our_runtime() => "runtime",
            _ => "ROCr",
        };
        let release = self.release.as_deref().unwrap_or("of unknown version");
        write!(f, "{name} {release} ({})", self.path)
    }
}

/// What ROCr's allocator asserts, unless it was built with `NDEBUG`.
pub(crate) const ALIGNMENT_ASSERTION: &str = "alignment <= 4096";

impl Rocm {
    pub(crate) fn assumed(version: Version) -> Self {
        Self {
            thunk: Some(version),
            runtime: Some(version),
            ..Self::default()
        }
    }

    /// Whether it is our code that makes the calls to the driver.
    pub(crate) fn is_ours(&self) -> bool {
        self.ours.is_some() || self.our_runtime.is_some()
    }

    /// Such as `6.2.4`, or `kfd-hsakmt 0.1.0` or `kfd-hsa 0.1.0` for ours.
    pub(crate) fn thunk_name(&self) -> Option<String> {
        let ours = |which: Ours, version: &Option<String>| Some(which.release(version.as_ref()?));
        (ours(Ours::Runtime, &self.our_runtime))
            .or_else(|| ours(Ours::Thunk, &self.ours))
            .or_else(|| Some(self.thunk?.to_string()))
    }
}
