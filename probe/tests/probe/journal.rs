//! Surviving a run that dies.

use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::support::*;

const DIED: &str = "previous-run-died";

/// Checks a simulated board, with the file `journal` in this folder.
fn journalled(folder: &Folder, options: &str) -> Checked {
    folder.check(&format!("--sim orion-o6 {options} --journal journal"))
}

/// Starts a run that locks up, and returns once it is in the step that does so.
fn lock_up(folder: &Folder, journal: &str) -> Child {
    let line = format!("{OVERRIDE}=11.0.0 --sim orion-o6 --inject lockup --journal {journal}");
    let mut child = folder.command(&line).stdout(Stdio::null()).spawn().unwrap();
    let step = r#""step":"create an AQL queue","call":"CREATE_QUEUE"}"#;
    while !(folder.path(journal).exists() && folder.read(journal).trim_end().ends_with(step)) {
        assert_eq!(child.try_wait().unwrap(), None, "it never reached the step");
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

fn reboot(folder: &Folder) {
    folder.replace("journal", r#""boot_id":""#, r#""boot_id":"earlier-"#);
}

/// A folder whose journal is as if the machine had died in this step of a healthy run.
fn died_at(step: &str) -> Folder {
    let folder = Folder::new();
    journalled(&folder, "").assert_healthy(&[]);
    let text = folder.read("journal");
    reboot(folder.write("journal", &text[..text.find(step).unwrap() + step.len()]));
    folder
}

#[test]
fn after_a_kill_the_step_is_named_once_and_tried_again() {
    let folder = Folder::new();
    kill(lock_up(&folder, "new/folder/journal"));

    let again = || folder.check("--sim orion-o6 --journal new/folder/journal");
    let next = again();
    next.assert_healthy(&[]);
    let facts = pick(next.facts(DIED), "call rebooted");
    assert_eq!(facts, json!(["CREATE_QUEUE", false]));
    assert!(!again().ids("warning").contains(&DIED));
}

#[test]
fn after_a_reboot_the_stage_needs_force() {
    let folder = Folder::new();
    kill(lock_up(&folder, "journal"));
    reboot(&folder);

    for _ in 0..2 {
        let held = journalled(&folder, "");
        held.assert_ids(1, "error", &[DIED]);
        assert_eq!(held.stages("not-run")[..2], ["queue", "doorbell"]);
        held.assert_says(DIED, "evidence", "cwsr-size-mismatch");
    }
    let step = r#"AQL queue","call":null"#;
    assert_eq!(folder.read("journal").matches(step).count(), 1);
    assert_eq!(journalled(&folder, "--until rocm").status, 0);

    journalled(&folder, "--force").assert_healthy(&[]);
    journalled(&folder, "").assert_healthy(&[]);
}

#[test]
fn teardown_is_journalled_too() {
    let folder = died_at(r#""stage":"queue","step":"destroy the queue","call":"DESTROY_QUEUE"}"#);
    let held = journalled(&folder, "");
    assert_eq!(held.facts(DIED)["call"], "DESTROY_QUEUE");
    assert_eq!(held.stages("not-run")[0], "queue");
}

#[test]
fn bench_obeys_the_journal() {
    let folder = died_at(r#""step":"ring the doorbell for a kernel","call":null}"#);
    let held = journalled(&folder, "bench");
    held.assert_ids(1, "error", &[DIED]);
    assert_eq!(held.stages("not-run"), ["latency", "rate", "bandwidth"]);
    assert_eq!(journalled(&folder, "bench --force").measured().len(), 9);
    assert_contains(&folder.read("journal"), "time copies to VRAM");
}

#[test]
fn a_death_in_the_rocm_stage_holds_back_our_own_queue() {
    let held = journalled(&died_at(r#"percentage 0","call":"CREATE_QUEUE"}"#), "");
    assert_eq!(held.stages("not-run")[..2], ["rocm", "queue"]);
}

#[test]
fn skipping_the_fatal_stage_does_not_let_another_repeat_it() {
    for (step, stages) in [
        ("create an SDMA queue", &["dma", "coherence"][..]),
        (
            "create a signal in system memory",
            &["signal", "interrupt", "shader"],
        ),
    ] {
        let fatal = format!(r#""stage":"{}","step":"{step}","call":null}}"#, stages[0]);
        let folder = died_at(&fatal);
        for next in 1..stages.len() {
            let held = journalled(&folder, &format!("--skip {}", stages[..next].join(",")));
            assert_eq!(held.stages("not-run")[0], stages[next]);
        }
    }
}

#[test]
fn no_call_is_left_to_take_the_blame_for_a_doorbell() {
    let folder = Folder::new();
    journalled(&folder, "").assert_healthy(&[]);
    let text = folder.read("journal");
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
    let folder = Folder::new();
    // Of one block, this leaves room to start a run, and none for its first step.
    folder.write("journal", [b'\n'; 512 - 150]);
    let script = r#"trap '' XFSZ; ulimit -f 1; exec "$0" --until platform --journal journal"#;
    let (_, text, _) = run(&mut folder.shell(script));
    let at = |words| text.find(words).expect(&text);
    assert!(at("os error 27") < at("skipped"), "{text}");
}

#[test]
fn a_card_that_has_moved_is_a_warning_until_forced() {
    let folder = died_at(r#""call":"ACQUIRE_VM"}"#);
    folder.replace("journal", "0000:c1:", "0000:09:");
    for (options, warns) in [("", true), ("--force", true), ("", false)] {
        let checked = journalled(&folder, options);
        checked.assert_healthy(&[]);
        assert_eq!(checked.ids("warning").contains(&DIED), warns);
    }
}

#[test]
fn output_never_overwrites_the_journal() {
    let outcome = Folder::new().run("--sim orion-o6 --journal journal -o journal");
    assert_refused(outcome, "overwrite");
}

#[test]
fn two_runs_do_not_share_a_journal() {
    let folder = Folder::new();
    let first = lock_up(&folder, "journal");
    let second = folder.run("--sim orion-o6 --journal journal");
    kill(first);
    assert_refused(second, "another kfdprobe");
}

#[test]
fn another_kind_of_file_is_left_alone() {
    let folder = Folder::new();
    // JSON starts as a journal does whose first line was cut short.
    for text in ["my notes\n", "{\n  \"a\": 1\n}\n"] {
        folder.write("notes", text);
        for path in ["notes", "."] {
            let outcome = folder.run(&format!("--sim orion-o6 --journal {path}"));
            assert_refused(outcome, "not a kfdprobe journal");
        }
        assert_eq!(folder.read("notes"), text);
    }
}

#[test]
fn a_simulation_never_touches_the_real_journal() {
    let (state, real) = (Folder::new(), "kfdprobe/journal.jsonl");
    let variable = format!("XDG_STATE_HOME={}", state.path("").display());
    let simulated = format!("{variable} --sim orion-o6");
    state.check(&simulated).assert_healthy(&[]);
    let line = format!("{simulated} --journal {}", state.path(real).display());
    assert_eq!(state.run(&line).0, 2);
    assert!(!state.path(real).exists());

    state.check(&format!("{variable} --until platform"));
    assert_contains(&state.read(real), r#""machine":"live""#);
}

#[test]
fn doing_without_a_journal_is_a_warning() {
    check("--until platform").assert_ids(0, "warning", &["journal-unavailable"]);
}
