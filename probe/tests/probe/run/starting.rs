//! How the program is started, and how our library reaches it.

use super::*;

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
