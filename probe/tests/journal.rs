//! Surviving a run that dies.

#[path = "common/command.rs"]
mod command;
mod common;

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use command::{checked, kfdprobe, run};
use common::{Checked, OVERRIDE, mentions};

fn check(journal: &Path, options: &str) -> Checked {
    checked(
        kfdprobe(&format!("--sim orion-o6 {options}"))
            .arg("--journal")
            .arg(journal),
    )
}

/// Starts a run that locks up, and returns once it is in the step that does so.
fn lock_up(journal: &Path) -> Child {
    let mut command = kfdprobe(&format!("{OVERRIDE}=11.0.0 --sim orion-o6 --inject lockup"));
    let mut child = command
        .arg("--journal")
        .arg(journal)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let step = r#""step":"create an AQL queue","call":"CREATE_QUEUE"}"#;
    while !fs::read_to_string(journal).is_ok_and(|text| text.trim_end().ends_with(step)) {
        assert!(
            child.try_wait().unwrap().is_none(),
            "it never reached the step"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

fn reboot(journal: &Path) {
    let text = fs::read_to_string(journal).unwrap();
    fs::write(
        journal,
        text.replace(r#""boot_id":""#, r#""boot_id":"earlier-"#),
    )
    .unwrap();
}

/// Leaves the journal as if the machine had died in this step of a healthy run.
fn die_at(journal: &Path, step: &str) {
    check(journal, "").assert_healthy(&[]);
    let text = fs::read_to_string(journal).unwrap();
    fs::write(journal, &text[..text.find(step).unwrap() + step.len()]).unwrap();
    reboot(journal);
}

#[test]
fn after_a_kill_the_step_is_named_once_and_tried_again() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("new/folder/journal");
    kill(lock_up(&journal));

    let next = check(&journal, "");
    next.assert_healthy(&[]);
    let facts = &next.finding("previous-run-died")["facts"];
    assert_eq!(
        (&facts["call"], &facts["rebooted"]),
        (&"CREATE_QUEUE".into(), &false.into())
    );
    assert!(
        !check(&journal, "")
            .ids("warning")
            .contains(&"previous-run-died")
    );
}

#[test]
fn after_a_reboot_the_stage_needs_force() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    kill(lock_up(&journal));
    reboot(&journal);

    for _ in 0..2 {
        let held = check(&journal, "");
        assert_eq!(
            (held.status, held.ids("error")),
            (1, vec!["previous-run-died"])
        );
        assert_eq!(held.stages("not-run")[..2], ["queue", "doorbell"]);
        assert!(mentions(
            held.finding("previous-run-died"),
            "evidence",
            "cwsr-size-mismatch"
        ));
    }
    assert_eq!(
        fs::read_to_string(&journal)
            .unwrap()
            .matches(r#"AQL queue","call":null"#)
            .count(),
        1
    );
    assert_eq!(check(&journal, "--until rocm").status, 0);

    check(&journal, "--force").assert_healthy(&[]);
    check(&journal, "").assert_healthy(&[]);
}

#[test]
fn teardown_is_journalled_too() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    die_at(
        &journal,
        r#""stage":"queue","step":"destroy the queue","call":"DESTROY_QUEUE"}"#,
    );

    let held = check(&journal, "");
    assert_eq!(
        held.finding("previous-run-died")["facts"]["call"],
        "DESTROY_QUEUE"
    );
    assert_eq!(held.stages("not-run")[0], "queue");
}

#[test]
fn bench_obeys_the_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    die_at(
        &journal,
        r#""step":"ring the doorbell for a kernel","call":null}"#,
    );

    let held = check(&journal, "bench");
    assert_eq!(
        (held.status, held.ids("error")),
        (1, vec!["previous-run-died"])
    );
    assert_eq!(held.stages("not-run"), ["latency", "rate", "bandwidth"]);
    assert_eq!(check(&journal, "bench --force").measured().len(), 6);
    assert!(
        fs::read_to_string(&journal)
            .unwrap()
            .contains("time copies to VRAM")
    );
}

#[test]
fn a_death_in_the_rocm_stage_holds_back_our_own_queue() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    die_at(&journal, r#"percentage 0","call":"CREATE_QUEUE"}"#);
    assert_eq!(
        check(&journal, "").stages("not-run")[..2],
        ["rocm", "queue"]
    );
}

#[test]
fn skipping_the_fatal_stage_does_not_let_another_repeat_it() {
    for (stage, step, others) in [
        ("dma", "create an SDMA queue", &["coherence"][..]),
        (
            "signal",
            "create a signal in system memory",
            &["interrupt", "shader"],
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("journal");
        die_at(
            &journal,
            &format!(r#""stage":"{stage}","step":"{step}","call":null}}"#),
        );
        for (index, other) in others.iter().enumerate() {
            let skipped = [&[stage], &others[..index]].concat().join(",");
            let held = check(&journal, &format!("--skip {skipped}"));
            assert_eq!(held.stages("not-run").first(), Some(other));
        }
    }
}

#[test]
fn no_call_is_left_to_take_the_blame_for_a_doorbell() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    check(&journal, "").assert_healthy(&[]);
    let text = fs::read_to_string(&journal).unwrap();
    let lines: Vec<_> = text.lines().collect();
    let rings = |line: &str| line.contains(r#""copy from"#) || line.contains("ring the doorbell");
    let has_call = |line: &str| !line.ends_with(r#""call":null}"#);
    let calls = lines
        .windows(2)
        .filter(|pair| rings(pair[0]) && has_call(pair[0]));
    let next: Vec<_> = calls.map(|pair| pair[1]).collect();
    assert!(!next.is_empty());
    for line in next {
        assert!(rings(line) && !has_call(line), "{line}");
    }
}

#[test]
fn a_journal_that_fills_up_is_reported_before_the_next_stage() {
    let folder = tempfile::tempdir().unwrap();
    // Of one block, this leaves room to start a run, and none for its first step.
    fs::write(folder.path().join("journal"), [b'\n'; 512 - 150]).unwrap();
    let script = r#"trap '' XFSZ; ulimit -f 1; exec "$0" --until platform --journal journal"#;
    let (_, text, _) = run(Command::new("/bin/sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_kfdprobe")])
        .current_dir(&folder));
    let at = |words| text.find(words).expect(&text);
    assert!(at("os error 27") < at("skipped"), "{text}");
}

#[test]
fn a_card_that_has_moved_is_a_warning_until_forced() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    die_at(&journal, r#""call":"ACQUIRE_VM"}"#);
    fs::write(
        &journal,
        fs::read_to_string(&journal)
            .unwrap()
            .replace("0000:c1:", "0000:09:"),
    )
    .unwrap();
    for (options, warns) in [("", true), ("--force", true), ("", false)] {
        let checked = check(&journal, options);
        checked.assert_healthy(&[]);
        assert_eq!(checked.ids("warning").contains(&"previous-run-died"), warns);
    }
}

#[test]
fn output_never_overwrites_the_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let (status, _, error) = run(kfdprobe("--sim orion-o6 --journal")
        .arg(&journal)
        .arg("-o")
        .arg(&journal));
    assert!(status == 2 && error.contains("overwrite"), "{error}");
}

#[test]
fn two_runs_do_not_share_a_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let first = lock_up(&journal);
    let (status, _, error) = run(kfdprobe("--sim orion-o6 --journal").arg(&journal));
    kill(first);
    assert!(status == 2 && error.contains("another kfdprobe"), "{error}");
}

#[test]
fn another_kind_of_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let notes = folder.path().join("notes");
    // JSON starts as a journal does whose first line was cut short.
    for text in ["my notes\n", "{\n  \"a\": 1\n}\n"] {
        fs::write(&notes, text).unwrap();
        for path in [&notes, folder.path()] {
            let (status, _, error) = run(kfdprobe("--sim orion-o6 --journal").arg(path));
            assert!(
                status == 2 && error.contains("not a kfdprobe journal"),
                "{error}"
            );
        }
        assert_eq!(fs::read_to_string(&notes).unwrap(), text);
    }
}

#[test]
fn a_simulation_never_touches_the_real_journal() {
    let state = tempfile::tempdir().unwrap();
    let real = state.path().join("kfdprobe/journal.jsonl");
    let in_state = |line| {
        let mut command = kfdprobe(line);
        command.env("XDG_STATE_HOME", state.path());
        command
    };
    checked(&mut in_state("--sim orion-o6")).assert_healthy(&[]);
    assert_eq!(run(in_state("--sim orion-o6 --journal").arg(&real)).0, 2);
    assert!(!real.exists());

    checked(&mut in_state("--until platform"));
    assert!(
        fs::read_to_string(real)
            .unwrap()
            .contains(r#""machine":"live""#)
    );
}

#[test]
fn doing_without_a_journal_is_a_warning() {
    let checked = command::check("--until platform");
    assert_eq!(
        (checked.status, checked.ids("warning")),
        (0, vec!["journal-unavailable"])
    );
}
