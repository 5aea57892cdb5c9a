//! ROCm's releases, and the libraries that make up its runtime.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::file_name;

pub(crate) const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// A ROCm release. A library's contents may show only its first two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Version {
    pub series: (u32, u32),
    pub patch: Option<u32>,
}

impl Version {
    pub(crate) const fn series(major: u32, minor: u32) -> Self {
        Self {
            series: (major, minor),
            patch: None,
        }
    }
}

impl FromStr for Version {
    type Err = &'static str;

    /// Also takes a package's version, such as `6.2.4+ds-1` or `6.1.2-119`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.trim().split(['-', '+', '~']).next().unwrap_or("");
        let numbers: Result<Vec<u32>, _> = numbers.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[major, minor, ref rest @ ..]) => Ok(Self {
                series: (major, minor),
                patch: rest.first().copied(),
            }),
            _ => Err("expected a ROCm version such as 6.1.2"),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.series.0, self.series.1)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

/// Whether our `libhsakmt.so.1` can take the place of a ROCr's thunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Swap {
    Possible,
    Unknown,
    LinkedIn,
    /// The soname is the same in every release, and the structs are not.
    OtherRelease,
    /// The thunk is ours already, or the whole runtime is.
    Made,
}

pub(crate) const RUNTIME: &str = "libhsa-runtime64.so.1";

pub(crate) const THUNK: &str = "libhsakmt.so.1";

/// One of the two libraries that can take the place of AMD's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ours {
    Thunk,
    Runtime,
}

impl Ours {
    pub(crate) fn soname(self) -> &'static str {
        match self {
            Self::Thunk => THUNK,
            Self::Runtime => RUNTIME,
        }
    }

    /// Its crate, which is also the name in its mark.
    pub(crate) fn package(self) -> &'static str {
        match self {
            Self::Thunk => "kfd-hsakmt",
            Self::Runtime => "kfd-hsa",
        }
    }

    /// What stands where a library of AMD's has its release, as in `kfd-hsa 0.1.0`.
    pub(crate) fn release(self, version: &str) -> String {
        format!("{} {version}", self.package())
    }

    pub(crate) fn has_release(self, release: Option<&str>) -> bool {
        release.is_some_and(|release| release.starts_with(&self.release("")))
    }
}

/// By its name, in which a Python wheel may have put a hash.
pub(crate) fn is_runtime(path: impl AsRef<Path>) -> bool {
    // Cargo writes ours with an underscore.
    let is_its = |name: String| name.replace('_', "-").starts_with("libhsa-runtime64");
    file_name(path.as_ref()).is_some_and(is_its)
}

pub(crate) fn is_hip(path: impl AsRef<Path>) -> bool {
    file_name(path.as_ref()).is_some_and(|name| name.starts_with("libamdhip64"))
}

pub(crate) fn is_thunk(path: impl AsRef<Path>) -> bool {
    file_name(path.as_ref()).is_some_and(|name| name.starts_with("libhsakmt"))
}
