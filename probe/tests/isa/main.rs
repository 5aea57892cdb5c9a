//! `kfdprobe isa` on the committed kernels, and on programs that the C compiler wraps them in.

#[path = "../common/bundles.rs"]
mod bundles;
#[path = "../common/command.rs"]
mod command;
#[path = "../common/mod.rs"]
mod common;

mod containers;
mod damage;
mod fit;
mod kernels;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use common::Checked;

/// One kernel, for gfx1030 and gfx1151.
const TILE: &[u8] = include_bytes!("../kernels/tile.hsaco");
/// The same, built so that it spills, and compressed by clang.
const SPILLING: &[u8] = include_bytes!("../kernels/tile-spilling.hsaco");
/// An aarch64 library with two bundles, each for gfx1030, gfx1100 and gfx90a:xnack-.
const LIBRARY: &[u8] = include_bytes!("../kernels/libkernels.so");
const GFX1102: &[u8] = include_bytes!("../../../thunk/tests/kernels/ids-v5.co");
const GFX803: &[u8] = include_bytes!("../../../thunk/tests/kernels/ids-gfx803.co");
const GENERIC: &[u8] = include_bytes!("../../../thunk/tests/kernels/ids-generic.co");

/// A folder to run in, which starts with the three fixtures.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("tile.hsaco", TILE);
        folder.write("spilling.hsaco", SPILLING);
        folder.write("libkernels.so", LIBRARY);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// `line` has variables, `isa` and its arguments. Unless it names a machine, that is one with
    /// no GPU, whatever this one has.
    fn command(&self, line: &str) -> Command {
        let mut command = command::kfdprobe(line);
        if !line.contains("--sim") && !line.contains("--root") {
            fs::create_dir_all(self.path(".machine")).unwrap();
            command.args(["--root", ".machine"]);
        }
        command.current_dir(self.0.path());
        command
    }

    fn json(&self, line: &str) -> Checked {
        command::checked(&mut self.command(line))
    }

    fn run(&self, line: &str) -> (i32, String, String) {
        command::run(&mut self.command(line))
    }

    #[track_caller]
    fn assert_refused(&self, line: &str, why: &str) {
        let (status, _, complaint) = self.run(line);
        assert!(
            status == 2 && complaint.contains(why),
            "{line}: {status}, {complaint}"
        );
    }

    /// Runs a line of shell.
    #[track_caller]
    fn sh(&self, line: &str) {
        let mut shell = Command::new("sh");
        let (status, _, complaint) =
            command::run(shell.args(["-ec", line]).current_dir(self.0.path()));
        assert_eq!(status, 0, "{line}: {complaint}");
    }

    /// Makes an object for this machine's CPU, with `section` as its `.hip_fatbin`.
    fn object(&self, name: &str, section: &[u8]) {
        self.write("section", section);
        let source = ".section .hip_fatbin,\"a\"\n.balign 4096\n.incbin \"section\"\n";
        self.write("section.s", source.as_bytes());
        self.sh(&format!("cc -Wa,--noexecstack -c section.s -o {name}"));
    }
}
