//! Whether amdgpu and its KFD half are there, and what they said of the cards.

use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use kfd_thunk::Errno;
use kfd_thunk::door::Files;
use serde::{Deserialize, Serialize};

use super::{Card, Look};
use crate::log;

/// Far more than any kernel's configuration takes.
const MAX_CONFIG_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Driver {
    /// Whether `/dev/kfd` exists. `None` for a copy of the files that has no `/dev`.
    pub device_node: Option<bool>,
    /// KFD has registered itself in sysfs.
    pub registered: bool,
    /// `None` if sysfs lists no modules at all.
    pub amdgpu_loaded: Option<bool>,
    pub config: Option<Config>,
    /// AMD's display and accelerator functions. `None` if the PCI bus cannot be listed.
    pub cards: Option<Vec<Card>>,
    pub log_readable: bool,
    /// Why the kernel log cannot be read, if that has been tried and failed.
    pub log_unreadable: Option<String>,
    /// The lines in which KFD turned a GPU down.
    pub rejections: Vec<String>,
}

/// The kernel's build configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Config {
    pub path: String,
    pub has_kfd: bool,
}

impl Driver {
    pub(crate) fn read(files: &dyn Files) -> Self {
        let log = log::read(files);
        let rejects = |line: &&String| log::rejection(line).is_some();
        Self {
            device_node: files.has("/dev").then(|| files.has("/dev/kfd")),
            registered: files.has("/sys/class/kfd") || files.has("/sys/devices/virtual/kfd"),
            amdgpu_loaded: (files.has("/sys/module")).then(|| files.has("/sys/module/amdgpu")),
            config: Config::read(files),
            cards: Card::all(files),
            rejections: log.iter().flatten().filter(rejects).cloned().collect(),
            log_readable: log.is_ok(),
            log_unreadable: log.err().map(|errno| match errno {
                Errno::EPERM | Errno::EACCES => "needs root".to_owned(),
                Errno::ENOENT => "there is no /dev/kmsg".to_owned(),
                other => other.to_string(),
            }),
        }
    }
}

impl Config {
    fn read(files: &dyn Files) -> Option<Self> {
        let built_in = || {
            let path = "/proc/config.gz";
            let packed = files.read(Path::new(path)).ok()?;
            let mut text = String::new();
            let mut reader = GzDecoder::new(&packed[..]).take(MAX_CONFIG_BYTES);
            reader.read_to_string(&mut text).ok()?;
            Some((path.to_owned(), text))
        };
        let installed = || {
            let path = format!("/boot/config-{}", files.line("/proc/sys/kernel/osrelease")?);
            files.line(&path).map(|text| (path, text))
        };
        let (path, text) = built_in().or_else(installed)?;
        let has_kfd = text.lines().any(|line| line.trim() == "CONFIG_HSA_AMD=y");
        Some(Self { path, has_kfd })
    }
}
