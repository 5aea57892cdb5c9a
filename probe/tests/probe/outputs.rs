//! No output destroys a file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const LOG: &str = "amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=ADD_QUEUE\n";
const OLDER: &str = "an older output\n";

/// A folder with a file of each kind that a command reads.
fn desk() -> Folder {
    let desk = Folder::new();
    desk.write("a.log", LOG)
        .write("older", OLDER)
        .write("bundle", include_bytes!("../data/bundle-v1.tar.gz"))
        .write("journal", include_bytes!("../data/journal-v1.jsonl"))
        .write("lib.so", include_bytes!("../kernels/libkernels.so"));
    desk.sh(r"printf '#!/bin/sh\necho ran\n' >job; chmod 755 job; ln -s job soft; ln job hard");
    desk
}

/// Runs `kfdprobe LINE` in a shell, after `setup`.
fn shell(desk: &Folder, setup: &str, line: &str) -> Outcome {
    let mut shell = desk.shell(&format!("{setup}\n\"$0\" {line}"));
    let home = desk.path("");
    let path = format!("/usr/bin:/bin:{}", home.display());
    run(shell.env_clear().env("PATH", path).env("HOME", home))
}

fn files(desk: &Folder) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(desk.path("")).unwrap().map(Result::unwrap);
    let file = |entry: fs::DirEntry| Some((entry.file_name(), fs::read(entry.path()).ok()?));
    entries.filter_map(file).collect()
}

#[test]
fn a_file_that_the_command_reads_names_or_writes_is_refused() {
    let desk = desk();
    let before = files(&desk);
    for line in [
        "trace -o job -- sh job",
        "trace --timeline job -- sh job",
        "trace -o job -- ./job",
        "trace -o soft -- sh hard",
        "trace -o hard -- sh -c 'true && sh \"job\";'",
        "trace -o job -- sh -c 'cd / && sh ~/job'",
        "report --sim rpi5 -o /dev/stdout",
        "trace -o a.log -- grep --file=a.log x",
        "trace -o a.log -- grep -fa.log x",
        "trace -o a.log -- cat < a.log",
        "trace -o a.log -- true >> a.log",
        "trace -o new.txt -- touch new.txt",
        "trace -o new --timeline ./new -- true",
        "trace -o older --timeline older -- true",
        "explain -o a.log < a.log",
        "explain -o /dev/stdin < a.log",
        "explain -o ./a.log older a.log",
        "isa lib.so -o lib.so",
        "isa . -o lib.so",
        "isa job --against lib.so -o lib.so",
        "--from bundle -o bundle",
        "topology --from bundle -o bundle",
        "report --from bundle -o bundle",
        "report --sim rpi5 -o older >> older",
        "report --sim rpi5 --journal journal -o journal",
        "bench --sim rpi5 --journal journal -o journal",
        "findings -o .local/state/kfdprobe/journal.jsonl",
    ] {
        assert_refused(shell(&desk, "", line), "would overwrite");
        assert!(files(&desk) == before, "{line}");
    }
    assert_refused(
        shell(&desk, "cd /", "trace -o \"$HOME/job\" -- job"),
        "a program",
    );
}

#[test]
fn so_is_a_file_that_is_piped_in() {
    let desk = desk();
    shell(
        &desk,
        "cat job older a.log > b.log; seq 9999 > long; seq -s x 999 > wide; gzip -k a.log",
        "--version",
    );
    let before = files(&desk);
    for (filter, file) in [
        ("cat", "a.log"),
        ("grep -E 'sh|amdgpu'", "b.log"),
        ("tail -n 5000", "long"),
        ("cat", "wide"),
        ("zcat", "a.log.gz"),
    ] {
        let (pipe, line) = (format!("{filter} {file} |"), format!("explain -o {file}"));
        assert_refused(shell(&desk, &pipe, &line), "would overwrite");
        assert!(files(&desk) == before, "{filter}");
    }
    // An older output only quotes the log.
    for _ in 0..2 {
        assert_eq!(shell(&desk, "cat a.log |", "explain -o older").0, 1);
    }
}

#[test]
fn so_is_a_file_of_the_machine_that_is_read() {
    let folder = Folder::of("rpi5");
    let before = folder.read("/proc/cmdline");
    for command in ["check", "report", "topology"] {
        assert_refused(
            folder.run(&format!("{command} -o proc/cmdline")),
            "machine's own",
        );
    }
    assert_eq!(folder.read("/proc/cmdline"), before);

    folder
        .write("/saved.log", LOG)
        .link("/dev/kmsg", "../saved.log");
    assert_refused(folder.run("-o saved.log"), "machine's own");
}

#[test]
fn a_failed_run_leaves_an_older_output_whole_and_nothing_else() {
    let desk = desk();
    let before = files(&desk);
    let full_disk = "trap '' XFSZ; ulimit -f 0";
    for (setup, line) in [
        ("", "--sim rpi5 --gpu 7 -o older"),
        ("", "--sim rpi5 --journal a.log -o older"),
        ("", "report --sim rpi5 --gpu 7 -o older"),
        ("", "report --sim rpi5 --gpu 7"),
        ("", "report --sim rpi5 --until driver -o older > /dev/full"),
        ("", "explain absent -o older"),
        ("", "explain absent -o new"),
        ("", "isa a.log -o older"),
        ("", "isa lib.so absent -o older"),
        ("", "trace -o older --timeline new -- absent"),
        ("", "trace --sync -o older -- absent"),
        ("", "trace -o older --timeline nowhere/new -- true"),
        (full_disk, "findings -o older"),
        (full_disk, "report --sim rpi5 --until driver -o older"),
        (full_disk, "trace -o older -- sh -c 'exit 2'"),
    ] {
        let (status, _, error) = shell(&desk, setup, line);
        assert!(status == 2 && !error.is_empty(), "{line}: {error}");
        assert!(files(&desk) == before, "{line}: {:?}", files(&desk).keys());
    }
}

#[test]
fn a_killed_run_leaves_both_outputs() {
    let desk = desk();
    let kill = "sh -c 'kill -9 $PPID'";
    for partial in ["older.partial", "older.partial-2"] {
        shell(&desk, "", &format!("trace --json -o older -- {kill}"));
        assert_eq!(desk.read("older"), OLDER);
        assert!(desk.read(partial).starts_with(r#"{"schema":1"#));
    }
    // This one is for after a lock-up.
    shell(
        &desk,
        "",
        &format!("trace --json --sync -o older -- {kill}"),
    );
    assert_eq!(desk.read("older.old"), OLDER);
    assert!(desk.read("older").starts_with(r#"{"schema":1"#));
}

#[test]
fn a_file_that_the_program_opens_unnamed_is_kept() {
    for options in ["", "--sync"] {
        let desk = desk();
        let line = format!("trace {options} -o older -- sh -c 'cat old*r'");
        let (status, _, error) = shell(&desk, "", &line);
        assert!(status == 0 && error.contains("so it stays"), "{error}");
        assert_eq!(desk.read("older"), OLDER);
        assert_contains(&desk.read("older.partial"), "exited with status 0");
    }
    let desk = desk();
    shell(
        &desk,
        "echo 'echo result > new' > job",
        "trace -o new -- sh job",
    );
    assert!(desk.read("new").starts_with("result\n"));
}

#[test]
fn a_finished_run_replaces_the_older_output_and_keeps_its_mode_and_links() {
    for (line, part) in [
        ("explain a.log -o link", "mes-timeout"),
        ("trace -o link -- true", "exited with status 0"),
        ("trace --sync -o link -- true", "exited with status 0"),
    ] {
        let desk = desk();
        let before = files(&desk).len();
        shell(&desk, "chmod 640 older; ln -s older link", line);
        let text = desk.read("older");
        assert!(text.contains(part) && !text.contains(OLDER));
        assert_eq!(files(&desk).len(), before + 1);
        let [link, file] = ["link", "older"].map(|name| desk.path(name));
        assert!(link.is_symlink());
        assert_eq!(file.metadata().unwrap().permissions().mode(), 0o100_640);
    }
}

#[test]
fn a_plain_word_names_no_file_that_is_not_there() {
    let desk = desk();
    assert_eq!(shell(&desk, "", "trace -o new -- echo new").0, 0);
    assert!(desk.read("new").contains("exited with status 0"));
}

#[test]
fn a_stream_is_written_where_it_stands() {
    let desk = desk();
    shell(&desk, "", "trace -o /dev/stdout -- ./job >> older");
    let text = &desk.read("older");
    assert!(text.starts_with(&format!("{OLDER}ran\n")) && text.contains("status 0"));
    assert_eq!(shell(&desk, "", "findings -o /dev/null < /dev/null").0, 0);
}
