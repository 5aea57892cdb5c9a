//! Whether amdgpu and its KFD half are there, and what they said of the cards.

use std::fmt;

use kfd_thunk::Errno;
use serde::{Deserialize, Serialize};

use super::pci::Card;
use super::platform::Config;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Driver {
    /// Whether `/dev/kfd` exists. `None` for a copy of the files that has no `/dev`.
    pub device_node: Option<bool>,
    /// KFD has registered itself in sysfs.
    pub registered: bool,
    /// `None` if sysfs lists no modules at all.
    pub amdgpu_loaded: Option<bool>,
    /// Only a driver from outside the kernel's tree has one.
    pub amdgpu_version: Option<String>,
    /// What keeps amdgpu from loading, if it is not loaded.
    pub ban: Option<Ban>,
    pub config: Option<Config>,
    /// Whether amdgpu's firmware folder is installed. `None` if these are not the files that the
    /// kernel loads from, as in most containers.
    pub firmware_installed: Option<bool>,
    /// WSL's way to the GPU, `/dev/dxg`, exists.
    pub has_dxg: bool,
    /// AMD's display and accelerator functions. `None` if the PCI bus cannot be listed.
    pub cards: Option<Vec<Card>>,
    /// Why the kernel log cannot be read, if that has been tried and failed.
    pub log_unreadable: Option<LogError>,
    /// The kernel log up to now.
    pub log: Vec<String>,
}

/// The errno from reading the kernel log.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LogError(pub i32);

impl LogError {
    /// Whether the log is there, and so may hide a fault.
    pub(crate) fn is_damage(self) -> bool {
        matches!(self.0, libc::EBADMSG | libc::EFBIG)
    }
}

impl fmt::Display for LogError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match Errno(self.0) {
            Errno::EPERM | Errno::EACCES => "needs root",
            Errno::ENOENT => "there is no /dev/kmsg",
            Errno::EINVAL => "/dev/kmsg is not a saved log",
            _ if self.is_damage() => "/dev/kmsg is damaged, too long, or not text",
            other => return other.fmt(f),
        })
    }
}

/// A setting that keeps amdgpu away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ban {
    pub setting: String,
    /// `None` for the kernel's command line.
    pub file: Option<String>,
}

impl Driver {
    pub(crate) fn cards(&self) -> &[Card] {
        self.cards.as_deref().unwrap_or_default()
    }
}
