//! The distribution, and what is installed of the things that a plan has steps for.

use serde::{Deserialize, Serialize};

/// One that is made from another comes before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Distribution {
    NixOs,
    Ubuntu,
    Debian,
    Fedora,
    Arch,
}

/// A bundle stores this as it is, and none of the files that it comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct System {
    /// This one, or the one that it is made from.
    pub distribution: Option<Distribution>,
    /// As in 13, or the year of Ubuntu's 24.04. `None` for a derivative with numbers of its own.
    pub release: Option<u32>,
    pub month: Option<u32>,
    pub is_derivative: bool,
    /// Debian testing or sid.
    pub is_rolling: bool,
    pub is_raspberry_pi_os: bool,
    pub is_armbian: bool,
    /// apt's sources have these.
    pub has_backports: bool,
    pub has_firmware_source: bool,
    pub has_hipcc: bool,
    /// It is in `/opt/rocm/bin`, and not on the `PATH`.
    pub has_hipcc_in_opt: bool,
    /// The `libhsakmt.so.1` of our package.
    pub has_our_thunk: bool,
    /// Its `libhsa-runtime64.so.1`.
    pub has_our_runtime: bool,
    pub has_blas_headers: bool,
    pub has_podman: bool,
    pub has_vulkan_driver: bool,
    pub has_llama: bool,
    /// ggml's back ends, as Debian installs them.
    pub has_ggml_hip: bool,
    pub has_ggml_vulkan: bool,
    /// The user's tags of [`IMAGE`].
    pub images: Vec<String>,
    /// Whether the user may open a GPU, or is in the group that will be allowed to.
    pub has_access: Option<bool>,
}

/// The name that a plan gives the `Containerfile`'s image.
pub(crate) const IMAGE: &str = "kfdprobe-rocm";
