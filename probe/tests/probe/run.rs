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

    fn shell(&self, script: &str) -> Command {
        let mut command = self.ours("sh -c");
        command.arg(script);
        command
    }
}

#[track_caller]
fn assert_prints(command: &mut Command, text: &str) {
    assert_eq!(run(command), (0, format!("{text}\n"), String::new()));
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
    let outcome = run(shell.stdin(input("in\n")));
    assert_eq!(outcome, (7, "in\n".into(), "--json -v\n".into()));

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
fn a_thunk_that_is_linked_in_cannot_be_helped() {
    let machine = Machine::with_rocr("1.15.0", ROCR_WITH_THUNK);
    let patch = "queue-sizes-from-sysfs.patch";
    let parts = ["cannot help", "ROCr 6.4 (", "linked in", patch];
    let errors = assert_not_started(&mut machine.ours("./app"), &parts);
    assert!(!errors.contains(OVERRIDE), "{errors}");

    let machine = Machine::with_rocr("1.18.70200", ROCR_WITH_THUNK);
    let errors = assert_not_started(&mut machine.ours("./app"), &["ROCr 7.2.0 (", "4K pages"]);
    assert!(!errors.contains("Use ROCm"), "{errors}");
    let machine = Machine::with_rocr("1.18.70002", ROCR_WITH_THUNK);
    let errors = assert_not_started(&mut machine.ours("./app"), &["with 4K pages ROCm 7.2"]);
    let (_, for_pages) = errors.split_once("For page-size-mismatch").unwrap();
    assert!(for_pages.contains("ROCr 6.4.3") && !for_pages.contains("7.2"));

    // AMD's own package.
    let machine = Machine::with_rocr("1.13.60102", ROCR_WITH_THUNK);
    let (rocr, pages) = ("ROCr 6.1.2 (", "4K pages");
    let parts = ["cannot help", rocr, "linked in", OVERRIDE, pages];
    assert_not_started(&mut machine.ours("./app"), &parts);

    // It is the program's ROCr that counts, and not the machine's.
    let other = Machine::new();
    let mut command = other.ours("./app");
    assert_prints(command.env("ROCM_PATH", machine.path("rocm")), "ours");
    command.env("LD_PRELOAD", machine.path("rocm/lib/libhsa-runtime64.so.1"));
    assert_not_started(&mut command, &parts);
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
    assert_not_started(command.env("LD_LIBRARY_PATH", list), &["cannot help", &bad]);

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
            match is_bad {
                true => _ = assert_not_started(&mut command, &["cannot help", "linked in"]),
                false => assert_prints(&mut command, "ours"),
            }
        }
    }

    machine.compile("bin/late", LATE, "-ldl");
    let mut late = machine.ours("bin/late libhsa-runtime64.so.1");
    let (_, printed, errors) = run(late.env("LD_LIBRARY_PATH", "$ORIGIN/bad"));
    assert_eq!(printed, "linked in\n");
    assert_contains(&errors, "will not be used");
}

#[test]
fn only_6_1_and_6_2_have_our_structs() {
    for (version, release) in [("1.5.0", ""), ("1.12.60002", " 6.0.2"), ("1.15.0", " 6.4")] {
        let machine = Machine::with_rocr(version, ROCR);
        let parts = ["cannot help", &format!("ROCr{release} ("), "6.1 or 6.2"];
        assert_not_started(&mut machine.ours("./app"), &parts);
    }
    let machine = Machine::with_rocr("1.14.60204", ROCR);
    assert_prints(&mut machine.ours("./app"), "ours");
}

#[test]
fn a_program_that_loads_rocr_later_is_warned_and_run() {
    for (version, source, printed, warning) in [
        ("1.15.0", ROCR_WITH_THUNK, "linked in\n", "will not be used"),
        ("1.5.0", ROCR, "ours\n", "may crash"),
    ] {
        let machine = Machine::with_rocr(version, source);
        machine.compile("late", LATE, "-ldl");
        let (status, said, errors) =
            run(&mut machine.ours("./late rocm/lib/libhsa-runtime64.so.1"));
        assert_eq!((status, &*said), (0, printed));
        assert!(
            errors.contains("may not help") && errors.contains(warning),
            "{errors}"
        );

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

/// Whether the finding offers `run`, and if so, whether on a condition.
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
