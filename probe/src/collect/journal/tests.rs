use super::replay::replay;
use super::{Error, parse};

fn run(boot: &str) -> String {
    format!(
        r#"{{"event":"run","kfdprobe_journal":1,"machine":"live","boot_id":"{boot}","unix_time":0}}"#
    )
}

/// A step in a stage of the same name.
fn begin(step: &str) -> String {
    format!(r#"{{"event":"begin","gpu":"g","stage":"{step}","step":"{step}","call":null}}"#)
}

fn done() -> String {
    r#"{"event":"done","gpu":"g"}"#.into()
}

/// Each unfinished step, and whether the machine restarted after it.
fn left(lines: &[String], boot_now: &str) -> Vec<(String, bool)> {
    let records = parse(lines.join("\n").as_bytes()).unwrap();
    let found = replay(&records, "live", Some(boot_now)).into_iter();
    found
        .map(|u| (u.step.action, u.rebooted.unwrap()))
        .collect()
}

#[test]
fn a_kill_is_told_from_a_reboot() {
    let died = [run("a"), begin("one"), begin("two")];
    assert_eq!(left(&died, "a"), [("two".into(), false)]);
    assert_eq!(left(&died, "b"), [("two".into(), true)]);
    assert_eq!(left(&[run("a"), begin("one"), done()], "b"), []);
}

#[test]
fn a_kill_is_reported_once() {
    assert_eq!(
        left(
            &[run("a"), begin("two"), run("a"), begin("one"), done()],
            "b"
        ),
        []
    );
}

#[test]
fn a_suspect_step_stays_until_a_run_survives_its_stage() {
    let mut lines = vec![run("a"), begin("two"), run("b"), begin("one"), done()];
    assert_eq!(left(&lines, "b"), [("two".into(), true)]);
    lines.extend([run("b"), begin("two")]);
    assert_eq!(
        left(&lines, "b"),
        [("two".into(), true)],
        "killed in it, not past it"
    );
    lines.push(done());
    assert_eq!(left(&lines, "c"), []);
}

#[test]
fn a_hang_is_remembered_through_later_runs_of_the_same_boot() {
    let hung = r#"{"event":"lost","gpu":"g","how":"hung"}"#.to_owned();
    let mut lines = vec![run("a"), begin("two"), hung, run("a"), begin("one"), done()];
    assert_eq!(left(&lines, "a"), [("two".into(), false)]);
    assert_eq!(left(&lines, "b"), [("two".into(), true)]);
    lines.extend([run("a"), begin("two"), done()]);
    assert_eq!(left(&lines, "b"), []);
}

#[test]
fn a_death_in_teardown_needs_a_run_with_as_much_to_tear_down() {
    let mut lines = vec![run("a"), begin("one"), begin("two"), begin("one")];
    lines.extend([run("b"), begin("one"), done()]);
    assert_eq!(left(&lines, "b"), [("one".into(), true)]);
    lines.extend([run("b"), begin("one"), begin("two"), done()]);
    assert_eq!(left(&lines, "b"), []);
}

#[test]
fn a_simulated_run_says_nothing_of_the_real_machine() {
    let simulated = run("b").replace("live", "sim:rpi5");
    assert_eq!(left(&[simulated.clone(), begin("two")], "c"), []);
    let lines = [run("a"), begin("two"), simulated, begin("two"), done()];
    assert_eq!(left(&lines, "b"), [("two".into(), true)]);
}

#[test]
fn a_journal_cut_anywhere_still_reads() {
    let whole = [run("a"), begin("one"), begin("two")].join("\n");
    let first_step_ends = whole.rfind('\n').unwrap();
    for length in 0..whole.len() {
        let expected = (length >= first_step_ends).then(|| ("one".to_owned(), true));
        let cut = format!("{}\0\0\0", &whole[..length]);
        assert_eq!(left(&[cut], "b"), expected.as_slice());
    }
}

#[test]
fn format_1_still_opens() {
    let records = parse(include_bytes!("../../../tests/data/journal-v1.jsonl")).unwrap();
    let [unfinished] = &replay(&records, "sim:orion-o6", Some("later"))[..] else {
        panic!()
    };
    assert_eq!(
        unfinished.step.to_string(),
        "\"create an AQL queue\" (CREATE_QUEUE)"
    );
    assert!(unfinished.how.is_some() && unfinished.is_suspect());
    assert!(unfinished.found[0].starts_with("cwsr-size-mismatch: "));
}

#[test]
fn other_files_are_refused() {
    assert!(matches!(parse(b"shopping list\n"), Err(Error::Foreign)));
    let newer = br#"{"event":"run","kfdprobe_journal":2}"#;
    assert!(matches!(parse(newer), Err(Error::Newer(2))));
}
