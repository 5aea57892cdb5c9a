//! What the loader will make of a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kfd_thunk::Errno;
use kfd_thunk::door::Linux;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, getgid, getuid};

use crate::collect::host::rocm;
use crate::collect::loader::{self, Loader, Needed};
use crate::model::{RUNTIME, Rocm, is_runtime, is_thunk};

pub(crate) const LIBDRM: &str = "libdrm_amdgpu.so.1";

pub(crate) struct Program {
    pub path: PathBuf,
    pub loader: Loader<'static>,
}

/// The ROCr that a program is to be judged by.
pub(crate) struct Runtime {
    /// Its `library` is the runtime's own file.
    pub rocm: Rocm,
    /// It is loaded before the program starts. Otherwise the program may load this one or any other.
    pub is_needed: bool,
    /// The libdrm that it calls without asking for it, and has only because AMD's thunk does ask.
    pub borrowed: Option<PathBuf>,
}

impl Program {
    /// As `execvp` finds it.
    pub(crate) fn find(name: &OsStr) -> Result<Self, Errno> {
        Self::find_in(name, env::var_os("PATH"))
    }

    /// The same, with this value of `PATH`.
    pub(crate) fn find_in(name: &OsStr, folders: Option<OsString>) -> Result<Self, Errno> {
        let runnable = |path: PathBuf| {
            access(&path, AccessFlags::X_OK).map_err(|errno| Errno(errno as i32))?;
            path.is_file().then_some(()).ok_or(Errno::EACCES)?;
            let loader = Loader::at(&Linux, Path::new("/"));
            Ok(Self { path, loader })
        };
        if name.is_empty() || name.as_bytes().contains(&b'/') {
            return runnable(name.into());
        }
        let mut errno = Errno::ENOENT;
        for folder in env::split_paths(&folders.unwrap_or("/bin:/usr/bin".into())) {
            match runnable(folder.join(name)) {
                Ok(program) => return Ok(program),
                Err(Errno::EACCES) => errno = Errno::EACCES,
                Err(_) => {}
            }
        }
        Err(errno)
    }

    /// What would put the loader in its secure mode, where it drops our variables.
    pub(crate) fn privilege(&self) -> Option<&'static str> {
        let is_disarmed = nix::sys::prctl::get_no_new_privs() == Ok(true)
            || statvfs(&self.path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID));
        // The kernel grants a script nothing.
        let is_script = loader::map(&self.path).is_ok_and(|file| file.starts_with(b"#!"));
        let file = (fs::metadata(&self.path).ok()).filter(|_| !is_disarmed && !is_script)?;
        let has = |bits| file.mode() & bits == bits;
        if has(libc::S_ISUID) && file.uid() != getuid().as_raw() {
            Some("is set-user-ID")
        } else if has(libc::S_ISGID | libc::S_IXGRP) && file.gid() != getgid().as_raw() {
            Some("is set-group-ID")
        } else {
            (!getuid().is_root() && self.has_capabilities()).then_some("has file capabilities")
        }
    }

    fn has_capabilities(&self) -> bool {
        rustix::fs::getxattr_query(&self.path, "security.capability").is_ok_and(|size| size > 0)
    }

    /// `None` if there is no ROCr, or if the program calls the thunk itself.
    pub(crate) fn runtime(&self) -> Option<Runtime> {
        let (loader, preloaded) = (&self.loader, &self.loader.preloaded);
        let libraries = loader.libraries(&self.path, preloaded);
        if let Some(rocr) = libraries.iter().find(|needed| is_runtime(&needed.name)) {
            return Runtime::at(rocr.path.as_ref()?, true, &libraries);
        }
        let mut own = (libraries.iter()).filter(|needed| !preloaded.contains(&needed.name));
        if own.any(|needed| is_thunk(&needed.name)) {
            return None;
        }
        let name = OsStr::new(RUNTIME);
        // The Python of a conda environment has that environment's libraries in its `DT_RPATH`.
        let rocr = (loader.in_rpath(name, &self.path))
            .or_else(|| Some(loader.rocm_library(name, None, Some(&self.path))?.path))?;
        Runtime::at(&rocr, false, &loader.libraries_of(&rocr, &self.path))
    }
}

impl Runtime {
    fn at(path: &Path, is_needed: bool, libraries: &[Needed]) -> Option<Self> {
        let is_borrowed = |needed: &&Needed| needed.name == LIBDRM && is_thunk(&needed.by);
        Some(Self {
            rocm: rocm::at(&Linux, path, None)?,
            is_needed,
            borrowed: (libraries.iter().find(is_borrowed)).and_then(|needed| needed.path.clone()),
        })
    }
}
