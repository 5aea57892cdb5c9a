//! Which ROCr is judged, and which runtime the program gets.

use super::*;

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
