//! A machine's files in a folder, to change and then to check with `--root`.
#![allow(
    dead_code,
    unreachable_pub,
    reason = "each test program uses a part of this"
)]

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::command::{checked, kfdprobe, run};
use crate::common::Checked;

/// Where a simulated board's first GPU is in KFD's topology.
pub const NODE: &str = "/sys/class/kfd/kfd/topology/nodes/1";

pub fn unpack(archive: &Path) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let tar = flate2::read::GzDecoder::new(File::open(archive).unwrap());
    tar::Archive::new(tar).unpack(folder.path()).unwrap();
    folder
}

pub struct Folder(TempDir);

impl Folder {
    /// Those of a simulated board, out of its bundle.
    pub fn of(board: &str) -> Self {
        let bundle = tempfile::NamedTempFile::new().unwrap();
        let line = format!("report --sim {board} --until topology -o");
        assert_eq!(run(kfdprobe(&line).arg(bundle.path())).0, 0);
        Self(unpack(bundle.path()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("kfdprobe-report/files{name}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        _ = fs::remove_file(&path);
        fs::write(path, contents).unwrap();
        self
    }

    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{old:?} is not in {text}");
        self.write(name, text.replace(old, new))
    }

    #[track_caller]
    pub fn remove(&self, name: &str) -> &Self {
        let path = self.path(name);
        (fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))).unwrap();
        self
    }

    pub fn link(&self, name: &str, target: &str) -> &Self {
        _ = fs::remove_file(self.path(name));
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = kfdprobe(line);
        command.arg("--root").arg(self.path(""));
        command
    }

    pub fn check(&self, line: &str) -> Checked {
        checked(&mut self.command(line))
    }

    pub fn text(&self, line: &str) -> String {
        run(&mut self.command(line)).1
    }
}
