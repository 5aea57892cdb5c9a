//! The installed ROCm runtime, and the thunk that it uses.

use serde::{Deserialize, Serialize};

use crate::model::rocm::{Swap, Version};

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
    /// `None` if the runtime's file was not looked at for this.
    pub fit: Option<Swap>,
    /// The runtime's file has the text of [`ALIGNMENT_ASSERTION`]. `None` if it was not looked for.
    pub asserts_alignment: Option<bool>,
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

    /// Such as `6.2.4`, or `kfd-hsakmt 0.1.0` for ours.
    pub(crate) fn thunk_name(&self) -> Option<String> {
        let ours = self.ours.as_ref().map(|ours| format!("kfd-hsakmt {ours}"));
        ours.or_else(|| Some(self.thunk?.to_string()))
    }
}
