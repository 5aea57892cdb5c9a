//! A folder that stands for `/`.

use std::fs;
use std::path::{Component, Path, PathBuf};

use kfd_sys::Errno;

use super::{Files, Linux};

/// As many as Linux follows.
const MAX_LINKS: u32 = 40;

/// Another machine's files, copied into a folder.
///
/// Symbolic links resolve as they would after `chroot`, so none leads out of the folder. Only
/// regular files are read: this is no [`Door`](super::Door), and it never opens a device.
#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    /// Fails unless `folder` is a folder that can be listed.
    pub fn new(folder: impl Into<PathBuf>) -> Result<Self, Errno> {
        let folder = folder.into();
        fs::read_dir(&folder)?;
        Ok(Self(folder))
    }

    /// Follows `path` from `at`, which is relative to the folder and free of links.
    fn walk(&self, at: &mut PathBuf, path: &Path, links: &mut u32) -> Result<(), Errno> {
        for component in path.components() {
            match component {
                Component::RootDir => at.clear(),
                Component::ParentDir => _ = at.pop(),
                Component::Normal(name) => {
                    let real = self.0.join(&at).join(name);
                    if !fs::symlink_metadata(&real)?.is_symlink() {
                        at.push(name);
                        continue;
                    }
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(Errno(libc::ELOOP));
                    }
                    self.walk(at, &fs::read_link(real)?, links)?;
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    fn relative(&self, path: &Path) -> Result<PathBuf, Errno> {
        let mut at = PathBuf::new();
        self.walk(&mut at, path, &mut 0)?;
        Ok(at)
    }
}

impl Files for Root {
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        let real = self.0.join(self.relative(path)?);
        if !fs::metadata(&real)?.is_file() {
            return Err(Errno::EINVAL);
        }
        Linux.read(&real)
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        Linux.list(&self.0.join(self.relative(path)?))
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        Ok(Path::new("/").join(self.relative(path)?))
    }
}
