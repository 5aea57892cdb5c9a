//! `kfdprobe run` on this machine's loader, with small libraries that stand in for ROCm's.

mod choosing;
mod reports;
mod starting;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::*;

const OURS: &str = r#"const char mark[] = "@(#)kfd-hsakmt 9.8.7";
    const char *hsaKmtOpenKFD(void) { return "ours"; }"#;
const OUR_RUNTIME: &str = r#"const char mark[] = "@(#)kfd-hsa 9.8.7";
    const char *hsa_init(void) { return "our runtime"; }"#;
const AMDS: &str = r#"const char *hsaKmtOpenKFD(void) { return "AMD's"; }"#;
const ROCR: &str = "const char *hsaKmtOpenKFD(void);
    const char *hsa_init(void) { return hsaKmtOpenKFD(); }";
const ROCR_WITH_THUNK: &str = r#"const char *hsa_init(void) { return "linked in"; }"#;
const HIP: &str = "const char *hsa_init(void); const char *hipInit(void) { return hsa_init(); }";
const APP: &str = "#include <stdio.h>
    const char *hipInit(void); int main(void) { puts(hipInit()); }";
/// As Python does.
const LATE: &str = r#"#include <dlfcn.h>
    #include <stdio.h>
    int main(int argc, char **argv) {
        const char *(*init)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "hsa_init");
        puts(init());
    }"#;

/// The kind of search path that comes before `LD_LIBRARY_PATH`, as in conda's packages.
const RPATH: &str = "-Wl,--disable-new-dtags,-rpath";

/// `rocm/lib` has HIP, ROCr and AMD's thunk. `app` needs HIP, and prints whose thunk it reached.
struct Machine(Folder);

impl Machine {
    fn new() -> Self {
        Self::with_rocr("1.13.0", ROCR)
    }

    fn with_rocr(version: &str, source: &str) -> Self {
        // On the program's own file system, so that it can be linked there.
        let machine = Self(
            tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))
                .unwrap()
                .into(),
        );
        let rocr = format!("libhsa-runtime64.so.{version}");
        let beside = format!("-Lrocm/lib {RPATH},$ORIGIN");
        let thunk = if source == ROCR {
            "-l:libhsakmt.so.1"
        } else {
            ""
        };
        machine.library("ours/libhsakmt.so.1", OURS, "");
        machine.library("ours/hsa/libhsa-runtime64.so.1", OUR_RUNTIME, "");
        machine.library("rocm/lib/libhsakmt.so.1", AMDS, "");
        let soname = "libhsa-runtime64.so.1";
        let options = format!("{beside} {thunk} -Wl,-soname,{soname}");
        machine.library(&format!("rocm/lib/{rocr}"), source, &options);
        symlink(rocr, machine.path("rocm/lib/libhsa-runtime64.so.1")).unwrap();
        let options = format!("{beside} -l:{soname}");
        machine.library("rocm/lib/libamdhip64.so.6", HIP, &options);
        let options =
            "-Lrocm/lib -l:libamdhip64.so.6 -Wl,--enable-new-dtags,-rpath,$ORIGIN/rocm/lib";
        machine.compile("app", APP, options);
        machine
    }

    /// Its folder exists.
    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Its soname is its file's name, unless the options give another.
    fn library(&self, name: &str, source: &str, options: &str) {
        let soname = name.rsplit('/').next().unwrap();
        let options = format!("-shared -fPIC -Wl,-soname,{soname} {options}");
        self.compile(name, source, &options);
    }

    fn compile(&self, name: &str, source: &str, options: &str) {
        self.0.write("source.c", source);
        let mut cc = Command::new("cc");
        cc.current_dir(self.path("")).args(["source.c", "-o"]);
        let (status, _, errors) = run(cc.arg(self.path(name)).args(options.split_whitespace()));
        assert_eq!(status, 0, "{errors}");
    }

    fn copy_ours(&self, name: &str) {
        fs::copy(self.path("ours/libhsakmt.so.1"), self.path(name)).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.0.command(line);
        command.env("ROCM_PATH", self.path("rocm"));
        command
    }

    /// `kfdprobe run`, on the stand-in for our library.
    fn ours(&self, program: &str) -> Command {
        self.command(&format!("run --library ours/libhsakmt.so.1 -- {program}"))
    }

    /// The same, with the stand-in for our runtime too.
    fn both(&self, rest: &str) -> Command {
        let libraries =
            "--library ours/libhsakmt.so.1 --runtime-library ours/hsa/libhsa-runtime64.so.1";
        self.command(&format!("run {libraries} {rest}"))
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = self.ours("sh -c");
        command.arg(script);
        command
    }
}

/// Returns the one line in which `run` says what it chose, if the command is a `run`.
#[track_caller]
fn assert_prints(command: &mut Command, text: &str) -> String {
    let (status, printed, errors) = run(command);
    assert_eq!((status, printed), (0, format!("{text}\n")), "{errors}");
    let is_run = command.get_args().any(|word| word == "run");
    assert_eq!(errors.lines().count(), usize::from(is_run), "{errors}");
    assert_eq!(errors.starts_with("kfdprobe: using "), is_run, "{errors}");
    errors
}

/// The program was not started, and standard error has all of these.
#[track_caller]
fn assert_not_started(command: &mut Command, parts: &[&str]) -> String {
    let (status, printed, errors) = run(command);
    assert_eq!((status, &*printed), (2, ""), "{errors}");
    for part in parts {
        assert_contains(&errors, part);
    }
    errors
}
