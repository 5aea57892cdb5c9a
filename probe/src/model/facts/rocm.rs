//! The installed ROCm runtime, and the thunk that it uses.

use serde::{Deserialize, Serialize};

use crate::model::rocm::{Swap, Version};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rocm {
    /// The library that holds the thunk. `None` if the version was given, not found.
    pub library: Option<String>,
    /// The release of AMD's thunk.
    pub thunk: Option<Version>,
    pub runtime: Option<Version>,
    /// The thunk takes a queue's sizes from sysfs, which its release does not.
    #[serde(default)]
    pub patched: bool,
    /// The thunk has the patch that turns SVM off where the kernel cannot map it.
    #[serde(default)]
    pub avoids_svm: bool,
    /// The version of our own thunk, if that is the one.
    #[serde(default)]
    pub ours: Option<String>,
    /// `None` if the runtime's file was not looked at for this.
    #[serde(default)]
    pub fit: Option<Swap>,
    /// The runtime's file has the text of [`ALIGNMENT_ASSERTION`]. `None` if it was not looked for.
    #[serde(default)]
    pub asserts_alignment: Option<bool>,
}

/// What ROCr's allocator asserts, unless it was built with `NDEBUG`.
pub(crate) const ALIGNMENT_ASSERTION: &str = "alignment <= 4096";

impl Rocm {
    pub(crate) fn assumed(version: Version) -> Self {
        Self {
            library: None,
            thunk: Some(version),
            runtime: Some(version),
            patched: false,
            avoids_svm: false,
            ours: None,
            fit: None,
            asserts_alignment: None,
        }
    }

    /// Such as `6.2.4`, or `kfd-hsakmt 0.1.0` for ours.
    pub(crate) fn thunk_name(&self) -> Option<String> {
        let ours = self.ours.as_ref().map(|ours| format!("kfd-hsakmt {ours}"));
        ours.or_else(|| Some(self.thunk?.to_string()))
    }
}
