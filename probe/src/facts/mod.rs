//! What a machine's files say. Facts carry no advice, and what cannot be read is `None`.

mod access;
mod driver;
mod gpus;
mod iommu;
mod pci;
mod platform;
mod rocm;

use std::path::Path;

use kfd_thunk::door::Files;

pub(crate) use access::Access;
pub(crate) use driver::Driver;
pub(crate) use gpus::{Gpu, Gpus};
pub(crate) use iommu::Iommu;
pub(crate) use pci::Card;
pub(crate) use platform::Platform;
pub(crate) use rocm::Rocm;

/// Reading, for when the reason that a file cannot be read does not matter.
trait Look: Files {
    fn line(&self, path: impl AsRef<Path>) -> Option<String> {
        self.text(path.as_ref())
            .ok()
            .filter(|text| !text.is_empty())
    }

    fn hex(&self, path: impl AsRef<Path>) -> Option<u64> {
        u64::from_str_radix(self.line(path)?.trim_start_matches("0x"), 16).ok()
    }

    fn has(&self, path: impl AsRef<Path>) -> bool {
        self.resolve(path.as_ref()).is_ok()
    }

    fn names(&self, path: impl AsRef<Path>) -> Vec<String> {
        let mut names = self.list(path.as_ref()).unwrap_or_default();
        names.sort();
        names
    }
}

impl Look for dyn Files + '_ {}

/// The last part of a path.
fn file_name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_string_lossy().into_owned())
}

/// A folder of made-up files.
#[cfg(test)]
pub(crate) fn fixture(
    files: &[(&str, &[u8])],
    links: &[(&str, &str)],
) -> (tempfile::TempDir, kfd_thunk::door::Root) {
    let folder = tempfile::tempdir().unwrap();
    let place = |name: &str| {
        let path = folder.path().join(name.trim_start_matches('/'));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    for (name, contents) in files {
        std::fs::write(place(name), contents).unwrap();
    }
    for (name, target) in links {
        std::os::unix::fs::symlink(target, place(name)).unwrap();
    }
    let root = kfd_thunk::door::Root::new(folder.path()).unwrap();
    (folder, root)
}
