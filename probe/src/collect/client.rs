//! The program in `client/`, which loads a runtime where a static kfdprobe cannot.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::loader;

const CLIENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/client"));

/// Its file, which is in memory and is closed on exec.
pub(super) fn file() -> io::Result<File> {
    let mut file = File::from(memfd_create("kfdprobe", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(CLIENT)?;
    Ok(file)
}

/// The words that start it, in a process that has inherited `file`.
///
/// The system's loader is run on it, since a file in memory may not be executable, and since NixOS
/// has its loader elsewhere than the client says.
pub(super) fn words(file: &File) -> Option<[OsString; 2]> {
    let shell = loader::map("/bin/sh".as_ref());
    let loader = (shell.ok().and_then(|shell| loader::interpreter(&shell)))
        .or_else(|| loader::interpreter(CLIENT))?;
    Some([loader, format!("/proc/self/fd/{}", file.as_raw_fd()).into()])
}
