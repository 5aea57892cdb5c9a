//! `kfdprobe run` on this machine's loader, with small libraries that stand in for ROCm's.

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

#[test]
fn ours_is_taken_where_the_library_path_would_lose() {
    let machine = Machine::new();
    let mut plain = Command::new(machine.path("app"));
    assert_prints(plain.env("LD_LIBRARY_PATH", machine.path("ours")), "AMD's");
    assert_prints(&mut machine.ours("./app"), "ours");
    assert_prints(machine.ours("app").env("PATH", machine.path("")), "ours");
    assert_prints(&mut machine.shell("cd rocm && ../app"), "ours");

    machine.compile("late", LATE, "-ldl");
    let late = "./late rocm/lib/libhsa-runtime64.so.1";
    assert_prints(&mut machine.ours(late), "ours");
}

/// As conda's ROCr 6.1 does.
#[test]
fn a_rocr_keeps_the_libdrm_that_it_had_through_amds_thunk() {
    let machine = Machine::new();
    let beside = format!("-Lrocm/lib {RPATH},$ORIGIN -Wl,--no-as-needed,-z,now");
    let rocr =
        format!("int amdgpu_query(void); int query(void) {{ return amdgpu_query(); }} {ROCR}");
    let libdrm = "int amdgpu_query(void) { return 0; }";
    for (name, source, needs) in [
        ("libdrm_amdgpu.so.1", libdrm, ""),
        ("libhsakmt.so.1", AMDS, "-l:libdrm_amdgpu.so.1"),
        ("libhsa-runtime64.so.1", &rocr, "-l:libhsakmt.so.1"),
    ] {
        let options = format!("{beside} {needs}");
        machine.library(&format!("rocm/lib/{name}"), source, &options);
    }
    let mut bare = Command::new(machine.path("app"));
    let errors = run(bare.env("LD_PRELOAD", machine.path("ours/libhsakmt.so.1"))).2;
    assert_contains(&errors, "undefined symbol: amdgpu_query");
    assert_prints(&mut machine.ours("./app"), "ours");

    machine.compile("python", LATE, &format!("-ldl {RPATH},$ORIGIN/rocm/lib"));
    let mut python = machine.ours("./python libhsa-runtime64.so.1");
    assert_prints(python.env_remove("ROCM_PATH"), "ours");

    // Named by a relative path, it starts a child in another folder.
    let mover = r#"#include <stdlib.h>
        const char *hipInit(void); int main(void) { return !hipInit() || system("cd rocm && ../app"); }"#;
    let options = format!("-Lrocm/lib -l:libamdhip64.so.6 {RPATH},$ORIGIN/rocm/lib");
    machine.compile("mover", mover, &options);
    assert_prints(&mut machine.ours("./mover"), "ours");
}

#[test]
fn the_streams_and_the_end_are_the_programs() {
    let machine = Machine::new();

    let mut shell = machine.shell("cat; echo \"$0 $1\" >&2; exit 7");
    shell.args(["--json", "-v"]);
    let (status, printed, errors) = run(shell.stdin(input("in\n")));
    let (_choice, own) = errors.split_once('\n').unwrap();
    assert_eq!((status, &*printed, own), (7, "in\n", "--json -v\n"));

    // Rust ignores SIGPIPE, and a program would inherit that.
    for signal in [libc::SIGTERM, libc::SIGPIPE] {
        let status = machine.shell(&format!("kill -{signal} $$")).status();
        assert_eq!(status.unwrap().signal(), Some(signal));
    }
}

#[test]
fn a_program_that_cannot_start_is_reported_as_by_trace() {
    let machine = Machine::new();
    for program in ["no-such-program", "./missing", "./source.c", "./rocm"] {
        let traced = run(&mut machine.command(&format!("trace -- {program}")));
        let errors = assert_not_started(&mut machine.ours(program), &["cannot run", program]);
        assert_eq!((traced.0, traced.2), (2, errors));
    }
    for options in ["--sim orion-o6", "--root /", "--json", "-o out"] {
        let mut command = machine.command(&format!("run {options} -- ./app"));
        let option = options.split(' ').next().unwrap();
        assert_not_started(&mut command, &["does not take", option]);
    }
}

#[test]
fn the_users_variables_are_kept() {
    let machine = Machine::new();
    machine.library("theirs.so", "int theirs;", "");
    let [ours, theirs, amds] = [
        "ours/libhsakmt.so.1",
        "theirs.so",
        "rocm/lib/libhsakmt.so.1",
    ]
    .map(|name| machine.path(name).display().to_string());
    for (before, after) in [
        (String::new(), ours.clone()),
        (theirs.clone(), format!("{theirs}:{ours}")),
        (
            format!("{theirs} {amds}"),
            format!("{theirs}:{ours}:{amds}"),
        ),
        (format!("{ours}:{theirs}"), format!("{theirs}:{ours}")),
    ] {
        let mut shell = machine.shell("echo $LD_PRELOAD $LD_LIBRARY_PATH $OTHER $(./app)");
        shell.envs([("LD_LIBRARY_PATH", "/mine"), ("OTHER", "a=b")]);
        let expected = format!("{after} /mine a=b ours");
        assert_prints(shell.env("LD_PRELOAD", before), &expected);
    }
}

#[test]
fn the_library_is_found_in_each_of_its_places() {
    let machine = Machine::new();
    for (home, library) in [
        ("dist", "dist/libhsakmt.so.1"),
        ("release", "release/libhsakmt.so"),
        ("usr/bin", "usr/lib/kfdprobe/libhsakmt.so.1"),
        ("my files/bin", "my files/lib/kfdprobe/libhsakmt.so.1"),
    ] {
        let program = machine.path(&format!("{home}/kfdprobe"));
        fs::hard_link(KFDPROBE, &program).unwrap();
        machine.0.link("link", program.to_str().unwrap());
        let mut command = Command::new(machine.path("link"));
        command.env_clear().arg("run").arg(machine.path("app"));
        assert_not_started(
            &mut command,
            &["neither beside", "-p kfd-hsakmt", "--library"],
        );
        machine.copy_ours(library);
        assert_prints(&mut command, "ours");
    }
}

#[test]
fn a_path_that_the_loader_would_split_is_never_passed_on() {
    let machine = Machine::new();
    let from = |folder: &str, program: &[&str]| {
        let library = format!("{folder}/libhsakmt.so.1");
        machine.copy_ours(&library);
        let mut command = machine.command("run --library");
        command.arg(library).args(program);
        command
    };
    let script = ["sh", "-c", "echo $LD_LIBRARY_PATH $(./app)"];
    let spaced = machine.path("a b").display().to_string();
    for (before, kept) in [("", ""), ("/mine", ":/mine")] {
        let mut command = from("a b", &script);
        command.env("LD_LIBRARY_PATH", before);
        assert_prints(&mut command, &format!("{spaced}{kept} ours"));
    }
    for folder in ["a:b", "$LIB", "a ;b"] {
        assert_not_started(&mut from(folder, &["./app"]), &["cannot preload", "link"]);
    }
    let options = format!("-Lrocm/lib -l:libamdhip64.so.6 {RPATH},$ORIGIN/rocm/lib");
    machine.compile("conda", APP, &options);
    assert_not_started(&mut from("a b", &["./conda"]), &["rocm/lib/libhsakmt.so.1"]);

    // Searching that folder would replace ROCr too.
    machine.library("c d/libhsa-runtime64.so.1", OUR_RUNTIME, "");
    assert_not_started(&mut from("c d", &["./app"]), &["would bring in", "link"]);
    // As `cross/build` leaves them.
    let alone = machine.path("c d/thunk");
    fs::create_dir(&alone).unwrap();
    symlink("../libhsakmt.so.1", alone.join("libhsakmt.so.1")).unwrap();
    let mut command = from("c d", &script);
    command.env("LD_LIBRARY_PATH", "");
    assert_prints(&mut command, &format!("{} ours", alone.display()));

    // The advice is good.
    symlink("a:b/libhsakmt.so.1", machine.path("link")).unwrap();
    assert_prints(&mut machine.command("run --library link ./conda"), "ours");
}

#[test]
fn a_file_that_would_not_do_is_refused() {
    let machine = Machine::new();
    let ours = fs::read(machine.path("ours/libhsakmt.so.1")).unwrap();
    let mut foreign = ours.clone();
    foreign[18] = 243;
    fs::write(machine.path("foreign"), foreign).unwrap();
    fs::write(machine.path("cut"), &ours[..2000]).unwrap();
    fs::write(machine.path("empty"), "").unwrap();
    machine.library("renamed", OURS, "");
    for (file, why) in [
        ("missing", "No such file"),
        ("ours", "not a file"),
        ("/dev/null", "not a file"),
        ("source.c", "not a 64-bit shared library"),
        ("empty", "not a 64-bit shared library"),
        ("cut", "not all of one"),
        ("foreign", "it is for riscv64"),
        ("renamed", "not kfdprobe's"),
        ("rocm/lib/libhsakmt.so.1", "not kfdprobe's"),
    ] {
        let mut command = machine.command(&format!("run --library {file} ./app"));
        assert_not_started(&mut command, &[file, why]);
    }
}

#[test]
fn a_rocr_with_nothing_against_it_is_kept() {
    let machine = Machine::with_rocr("1.18.70200", ROCR_WITH_THUNK);
    for mut command in [machine.both("./app"), machine.command("run ./app")] {
        let line = assert_prints(&mut command, "linked in");
        assert_contains(&line, "using AMD's ROCr 7.2.0 (");
    }

    // It is the program's ROCr that counts, and not the machine's.
    let other = Machine::new();
    let mut command = other.both("./app");
    let line = assert_prints(command.env("ROCM_PATH", machine.path("rocm")), "ours");
    assert_contains(&line, "on kfdprobe's thunk");
    command.env("LD_PRELOAD", machine.path("rocm/lib/libhsa-runtime64.so.1"));
    assert_contains(&assert_prints(&mut command, "linked in"), "ROCr 7.2.0 (");
}

#[test]
fn the_option_decides_however_the_program_reaches_its_runtime() {
    let machine = Machine::new();
    machine.compile("late", LATE, "-ldl");
    let options = format!("-Lrocm/lib -l:libamdhip64.so.6 {RPATH},$ORIGIN/rocm/lib");
    machine.compile("conda", APP, &options);
    machine.0.write("script", "#!/bin/sh\ncd rocm && ../app\n");
    fs::set_permissions(machine.path("script"), Permissions::from_mode(0o755)).unwrap();
    let [ours, amds] =
        ["ours/hsa", "rocm/lib"].map(|it| machine.path(it).join("libhsa-runtime64.so.1"));
    for program in [
        "./app",
        "./conda",
        "./script",
        "./late rocm/lib/libamdhip64.so.6",
    ] {
        for (wish, other, printed, words) in [
            ("kfd", &amds, "our runtime", "has not run on a physical GPU"),
            ("amd", &ours, "ours", "using AMD's ROCr 6.1"),
        ] {
            let mut command = machine.both(&format!("--runtime {wish} {program}"));
            let line = assert_prints(&mut command, printed);
            assert_contains(&line, words);
            assert_contains(&line, &format!("--runtime {wish} asks"));
            assert_prints(command.env("LD_PRELOAD", other), printed);
        }
    }
    let mut shell = machine.both("--runtime kfd printenv LD_PRELOAD");
    assert_prints(&mut shell, ours.to_str().unwrap());

    fs::copy(ours, amds).unwrap();
    assert_contains(
        &assert_prints(&mut machine.both("./app"), "our runtime"),
        "already",
    );
    assert_not_started(
        &mut machine.both("--runtime amd ./app"),
        &["is kfdprobe's own"],
    );
}

#[test]
fn ours_stands_in_for_a_rocr_that_cannot_be_loaded() {
    let machine = Machine::with_rocr("1.15.0", ROCR_WITH_THUNK);
    machine.library("rocm/lib/libgone.so", "int gone;", "");
    let (rocr, needs) = (
        "rocm/lib/libhsa-runtime64.so.1",
        "-Lrocm/lib -Wl,--no-as-needed -lgone",
    );
    machine.library(rocr, ROCR_WITH_THUNK, needs);
    for (file, why) in [
        ("rocm/lib/libgone.so", "needs libgone.so"),
        (rocr, "so.1 is missing"),
    ] {
        fs::remove_file(machine.path(file)).unwrap();
        assert_contains(
            &assert_prints(&mut machine.both("./app"), "our runtime"),
            why,
        );
        let parts = [why, "neither beside", "-p kfd-hsa`", "--runtime-library"];
        assert_not_started(&mut machine.ours("./app"), &parts);
    }
    // Only HIP shows that a script will want it, so one is started all the same.
    let line = assert_prints(&mut machine.both("sh -c ./app"), "our runtime");
    assert_contains(&line, "is missing");
    assert_prints(&mut machine.ours("echo started"), "started");
}

#[test]
fn our_runtime_is_found_in_each_of_its_places_and_must_be_ours() {
    let machine = Machine::new();
    for (home, library) in [
        ("dist", "dist/libhsa-runtime64.so.1"),
        ("release", "release/libhsa_runtime64.so"),
        ("usr/bin", "usr/lib/kfdprobe/hsa/libhsa-runtime64.so.1"),
        ("a b/bin", "a b/lib/kfdprobe/hsa/libhsa-runtime64.so.1"),
    ] {
        let program = machine.path(&format!("{home}/kfdprobe"));
        fs::hard_link(KFDPROBE, &program).unwrap();
        let mut command = Command::new(program);
        command
            .env_clear()
            .args(["run", "--runtime", "kfd"])
            .arg(machine.path("app"));
        assert_not_started(&mut command, &["neither beside", "--only runtime"]);
        fs::copy(
            machine.path("ours/hsa/libhsa-runtime64.so.1"),
            machine.path(library),
        )
        .unwrap();
        assert_prints(&mut command, "our runtime");
    }
    for file in ["rocm/lib/libhsa-runtime64.so.1", "ours/libhsakmt.so.1"] {
        let mut command = machine.command(&format!("run --runtime-library {file} ./app"));
        assert_not_started(&mut command, &[file, "not kfdprobe's libhsa-runtime64"]);
    }
}

#[test]
fn a_back_ends_own_rocr_is_the_one_that_is_judged() {
    let (machine, other) = (
        Machine::new(),
        Machine::with_rocr("1.15.0", ROCR_WITH_THUNK),
    );
    let folder = other.path("rocm/lib").display().to_string();
    let options = format!("-L{folder} -Wl,--no-as-needed -l:libamdhip64.so.6 {RPATH},{folder}");
    machine.library("lib/ollama/rocm/libggml-hip.so", "int ggml;", &options);
    machine.compile("bin/ollama", LATE, "-ldl");
    let mut command = machine.both("bin/ollama lib/ollama/rocm/libggml-hip.so");
    assert_contains(&assert_prints(&mut command, "linked in"), "ROCr 6.4 (");
}

#[test]
fn the_rocr_that_is_judged_is_the_one_that_the_loader_takes() {
    let machine = Machine::new();
    let other = Machine::with_rocr("1.15.0", ROCR_WITH_THUNK);
    let [good, bad] = [&machine, &other].map(|it| it.path("rocm/lib").display().to_string());
    let needs = "-Lrocm/lib -l:libamdhip64.so.6";

    machine.compile("plain", APP, needs);
    let list = format!("/nowhere;{bad}:{good}");
    let mut plain = Command::new(machine.path("plain"));
    assert_prints(plain.env("LD_LIBRARY_PATH", &list), "linked in");
    let mut command = machine.ours("./plain");
    assert_contains(
        &assert_prints(command.env("LD_LIBRARY_PATH", list), "linked in"),
        &bad,
    );

    // An empty `DT_RPATH` is not the working directory.
    machine.compile("blank", APP, &format!("{needs} {RPATH}="));
    let mut command = machine.command("run --library");
    command.args(["ours/libhsakmt.so.1", "blank"].map(|name| machine.path(name)));
    assert_prints(
        command.current_dir(bad).env("LD_LIBRARY_PATH", good),
        "ours",
    );
}

#[test]
fn the_library_path_is_expanded_as_the_loader_does() {
    let machine = Machine::new();
    let other = Machine::with_rocr("1.15.0", ROCR_WITH_THUNK);
    // HIP has no search path of its own here, and lies in another folder than the program.
    let needs = "-Lrocm/lib -l:libhsa-runtime64.so.1";
    machine.library("hip/libamdhip64.so.6", HIP, needs);
    machine.compile("bin/plain", APP, "-Lrocm/lib -l:libamdhip64.so.6");
    symlink("bin/plain", machine.path("link")).unwrap();
    for folder in ["bin/bad", "bin-bad", "binbad"] {
        symlink(other.path("rocm/lib"), machine.path(folder)).unwrap();
    }
    let [hip, good] = ["hip", "rocm/lib"].map(|name| machine.path(name).display().to_string());

    for (entry, is_bad) in [
        ("$ORIGIN/bad", true),
        ("${ORIGIN}/bad", true),
        ("/nowhere;$ORIGIN/../bin/bad", true),
        ("/$ORIGIN/bad", true),
        ("$ORIGIN-bad", true),
        ("${ORIGIN}bad", true),
        ("$ORIGINbad", false),
        ("${ORIGIN/bad", false),
        ("$ORIGIN/bin/bad", false),
    ] {
        for (folder, program) in [("", "bin/plain"), ("", "./link"), ("bin", "./plain")] {
            println!("{program} with {entry}");
            let mut plain = Command::new(machine.path(folder).join(program));
            let mut command = machine.command("run --library");
            (command.arg(machine.path("ours/libhsakmt.so.1"))).arg(program);
            for each in [&mut plain, &mut command] {
                each.current_dir(machine.path(folder));
                each.env("LD_LIBRARY_PATH", format!("{hip}:{entry}:{good}"));
            }
            assert_prints(&mut plain, if is_bad { "linked in" } else { "AMD's" });
            let line = assert_prints(&mut command, if is_bad { "linked in" } else { "ours" });
            assert_contains(&line, if is_bad { "ROCr 6.4 (" } else { "ROCr 6.1 (" });
        }
    }

    machine.compile("bin/late", LATE, "-ldl");
    let mut late = machine.ours("bin/late libhsa-runtime64.so.1");
    let line = assert_prints(late.env("LD_LIBRARY_PATH", "$ORIGIN/bad"), "linked in");
    assert_contains(&line, "ROCr 6.4 (");
}

#[test]
fn only_6_1_and_6_2_have_our_structs() {
    for (version, release) in [
        ("1.5.0", "of unknown version"),
        ("1.12.60002", "6.0.2"),
        ("1.15.0", "6.4"),
    ] {
        let machine = Machine::with_rocr(version, ROCR);
        let line = assert_prints(&mut machine.ours("./app"), "AMD's");
        assert_contains(&line, &format!("ROCr {release} ("));
    }
    let machine = Machine::with_rocr("1.14.60204", ROCR);
    assert_prints(&mut machine.ours("./app"), "ours");
}

#[test]
fn a_program_that_loads_rocr_later_is_judged_by_the_machines() {
    for (version, source, printed) in [
        ("1.15.0", ROCR_WITH_THUNK, "linked in"),
        ("1.5.0", ROCR, "AMD's"),
    ] {
        let machine = Machine::with_rocr(version, source);
        machine.compile("late", LATE, "-ldl");
        let mut late = machine.ours("./late rocm/lib/libhsa-runtime64.so.1");
        assert_contains(&assert_prints(&mut late, printed), version);
        // The user may know that it brings a ROCr that fits our thunk.
        let thunk = machine.path("ours/libhsakmt.so.1").display().to_string();
        assert_prints(
            &mut machine.both("--runtime amd printenv LD_PRELOAD"),
            &thunk,
        );
        // Without our thunk, it starts all the same.
        let mut bare = machine.command("run --runtime amd ./late rocm/lib/libhsa-runtime64.so.1");
        assert_prints(&mut bare, printed);

        // One that calls the thunk itself has no use for the machine's ROCr.
        let options = "-DhipInit=hsaKmtOpenKFD -Lrocm/lib -l:libhsakmt.so.1";
        machine.compile("direct", APP, options);
        assert_prints(&mut machine.ours("./direct"), "ours");
    }
}

#[test]
fn a_program_that_changes_its_user_is_refused() {
    let machine = Machine::new();
    let app = machine.path("app");
    let set_mode = |mode| fs::set_permissions(&app, Permissions::from_mode(mode)).unwrap();
    set_mode(0o6755);
    assert_prints(&mut machine.ours("./app"), "ours");

    let mount = nix::sys::statvfs::statvfs(&app).unwrap().flags();
    if mount.contains(nix::sys::statvfs::FsFlags::ST_NOSUID)
        || nix::sys::prctl::get_no_new_privs().unwrap()
        || chown(&app, Some(65534), Some(65534)).is_err()
    {
        return skip("no set-user-ID program can be made here");
    }
    for (mode, word) in [(0o4755, "set-user-ID"), (0o2755, "set-group-ID")] {
        set_mode(mode);
        assert_not_started(&mut machine.ours("./app"), &[word, "sudo"]);
    }
}

#[test]
fn our_library_is_recognised_installed_or_preloaded() {
    let machine = Machine::new();
    let rocm = |variables: &str| {
        let checked = checked(&mut machine.command(&format!("{variables} --until platform")));
        pick(&checked.json["rocm"], "runtime thunk kfd_hsakmt")
    };
    assert_eq!(rocm(""), json!(["6.1", "6.1", null]));
    let ours = json!(["6.1", null, "9.8.7"]);
    let preload = machine.path("ours/libhsakmt.so.1");
    assert_eq!(rocm(&format!("LD_PRELOAD={}", preload.display())), ours);
    machine.copy_ours("rocm/lib/libhsakmt.so.1");
    assert_eq!(rocm(""), ours);
    let text = run(&mut machine.command("--until platform")).1;
    assert_contains(&text, "6.1 with thunk kfd-hsakmt 9.8.7");
}

#[test]
fn our_runtime_is_recognised_installed_or_preloaded() {
    let machine = Machine::with_rocr("1.18.70200", ROCR_WITH_THUNK);
    let rocm = |variables: &str| {
        let checked = checked(&mut machine.command(&format!("{variables} --until platform")));
        pick(&checked.json["rocm"], "runtime thunk kfd_hsakmt kfd_hsa")
    };
    assert_eq!(rocm(""), json!(["7.2.0", "7.2.0", null, null]));
    let ours = json!([null, null, null, "9.8.7"]);
    let file = machine.path("ours/hsa/libhsa-runtime64.so.1");
    let preload = format!("LD_PRELOAD={}", file.display());
    assert_eq!(rocm(&preload), ours);
    fs::remove_file(machine.path("rocm/lib/libamdhip64.so.6")).unwrap();
    assert_eq!(rocm(&preload), ours);
    fs::copy(file, machine.path("rocm/lib/libhsa-runtime64.so.1")).unwrap();
    assert_eq!(rocm(""), ours);
    let text = run(&mut machine.command("--until platform")).1;
    assert_contains(&text, "kfdprobe's own runtime, kfd-hsa 9.8.7");
}

#[test]
fn our_runtime_is_offered_for_a_log_or_a_trace_where_our_thunk_may_not_fit() {
    let offers = |text: &str| {
        mentions(
            explain(text).finding("cwsr-size-mismatch"),
            "remedy",
            "--runtime kfd",
        )
    };
    let log = "amdgpu: queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000\n";
    assert!(offers(log) && offers(&format!("ROCm 6.4.1\n{log}")));
    let trace = include_str!("../data/trace-v1.jsonl");
    assert!(!offers(trace));
    assert!(offers(
        &trace.replace("libhsakmt.so.1.0.6", "libhsa-runtime64.so.1.14.0")
    ));
    // A check offers only what it has seen pass.
    let predicted = check("--sim rpi5 --rocm 7.2.4 --until rocm");
    assert!(!mentions(
        predicted.finding("page-size-mismatch"),
        "remedy",
        "--runtime kfd"
    ));
}

/// Whether the finding offers our thunk, and if so, whether on a condition.
fn offer(checked: Checked, id: &str) -> Option<bool> {
    let said = |text| mentions(checked.finding(id), "remedy", text);
    said("kfdprobe run -- PROGRAM").then(|| said("It needs a ROCr 6.1 or 6.2"))
}

#[test]
fn the_remedies_offer_it_only_where_it_can_help() {
    let [area, pages] = ["cwsr-size-mismatch", "page-size-mismatch"];
    // The simulated boards have AMD's own packages.
    for (line, id, expected) in [
        ("--sim orion-o6", area, None),
        ("--sim orion-o6 --rocm 6.2.4", area, Some(true)),
        ("--sim rpi5 --rocm 6.1.2", pages, Some(true)),
        ("--sim rpi5 --rocm 6.4.3", pages, None),
    ] {
        let line = format!("{OVERRIDE}=11.0.0 {line} --until rocm");
        assert_eq!(offer(check(&line), id), expected, "{line}");
    }

    let explained = |text: &str, id| offer(explain(text), id);
    let save_area = "queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000";
    let stack = "queue ctl stack size 0xc000 not equal to node ctl stack size 0xa000";
    let ring = "expected size 0x1000 not equal to mapping addr 0x7f0000 size 0x4000";
    for (line, id) in [(save_area, area), (stack, pages), (ring, pages)] {
        for (rocm, expected) in [
            ("", Some(true)),
            ("ROCm 6.2.4", Some(true)),
            ("ROCm 6.4.1", None),
        ] {
            let log = format!("{rocm}\namdgpu: {line}\n");
            assert_eq!(explained(&log, id), expected, "{log}");
        }
    }
    let trace = include_str!("../data/trace-v1.jsonl");
    assert_eq!(explained(trace, area), Some(false));
    let linked_in = trace.replace("libhsakmt.so.1.0.6", "libhsa-runtime64.so.1.14.0");
    assert_eq!(explained(&linked_in, area), None);
}
