//! Small reads of a machine's files.

use std::path::Path;

use kfd_thunk::door::Files;

/// Reading, for when the reason that a file cannot be read does not matter.
pub(crate) trait FilesExt: Files {
    fn line(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = self.text(path.as_ref()).ok()?;
        (!text.is_empty()).then_some(text)
    }

    fn hex(&self, path: impl AsRef<Path>) -> Option<u64> {
        hex(&self.line(path)?)
    }

    fn number(&self, path: impl AsRef<Path>) -> Option<u64> {
        self.line(path)?.parse().ok()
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

impl FilesExt for dyn Files + '_ {}

pub(crate) fn kernel_release(files: &dyn Files) -> Option<String> {
    files.line("/proc/sys/kernel/osrelease")
}

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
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
