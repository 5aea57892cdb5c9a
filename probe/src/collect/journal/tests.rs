use super::replay::replay;
use super::{Error, parse};

/// A record for each word. A capital letter starts a run in the boot of that name, and `SIM` a
/// simulated one. Any word but `done` and `hung` is a step, in a stage of the same name.
fn journal(words: &str) -> String {
    let run = |machine: &str, boot: &str| {
        format!(
            r#""run","kfdprobe_journal":1,"machine":"{machine}","boot_id":"{boot}","unix_time":0"#
        )
    };
    let event = |word| match word {
        "A" | "B" => run("live", word),
        "SIM" => run("sim:rpi5", "B"),
        "done" => r#""done","gpu":"g""#.into(),
        "hung" => r#""lost","gpu":"g","how":"hung""#.into(),
        step => format!(r#""begin","gpu":"g","stage":"{step}","step":"{step}","call":null"#),
    };
    let line = |word| format!(r#"{{"event":{}}}"#, event(word));
    Vec::from_iter(words.split(' ').map(line)).join("\n")
}

/// Each unfinished step, and whether the machine restarted after it.
fn left(journal: &str, boot_now: &str) -> Vec<(String, bool)> {
    let records = parse(journal.as_bytes()).unwrap();
    let found = replay(&records, "live", Some(boot_now)).into_iter();
    Vec::from_iter(found.map(|u| (u.step.action, u.rebooted.unwrap())))
}

#[test]
fn earlier_runs_leave_what_they_did_not_get_past() {
    #[rustfmt::skip]
    let cases = [
        // A kill is told from a reboot, and is reported once.
        ("A one two",                               "A", Some(("two", false))),
        ("A one two",                               "B", Some(("two", true))),
        ("A one done",                              "B", None),
        ("A two A one done",                        "B", None),
        // A suspect step stays until a run survives its stage. One that is killed in it has not.
        ("A two B one done",                        "B", Some(("two", true))),
        ("A two B one done B two",                  "B", Some(("two", true))),
        ("A two B one done B two done",             "C", None),
        // A hang is remembered through later runs of the same boot.
        ("A two hung A one done",                   "A", Some(("two", false))),
        ("A two hung A one done",                   "B", Some(("two", true))),
        ("A two hung A one done A two done",        "B", None),
        // A death in teardown needs a run with as much to tear down.
        ("A one two one B one done",                "B", Some(("one", true))),
        ("A one two one B one done B one two done", "B", None),
        // A simulated run says nothing of the real machine.
        ("SIM two",                                 "C", None),
        ("A two SIM two done",                      "B", Some(("two", true))),
    ];
    for (words, boot_now, expected) in cases {
        let expected = expected.map(|(step, rebooted)| (step.to_owned(), rebooted));
        let found = left(&journal(words), boot_now);
        assert_eq!(found, expected.as_slice(), "{words}, in boot {boot_now}");
    }
}

#[test]
fn a_journal_cut_anywhere_still_reads() {
    let whole = journal("A one two");
    let first_step_ends = whole.rfind('\n').unwrap();
    for length in 0..whole.len() {
        let expected = (length >= first_step_ends).then(|| ("one".to_owned(), true));
        let cut = format!("{}\0\0\0", &whole[..length]);
        assert_eq!(left(&cut, "B"), expected.as_slice());
    }
}

#[test]
fn format_1_still_opens() {
    let records = parse(include_bytes!("../../../tests/data/journal-v1.jsonl")).unwrap();
    let [unfinished] = &replay(&records, "sim:orion-o6", Some("later"))[..] else {
        panic!()
    };
    let step = unfinished.step.to_string();
    assert_eq!(step, "\"create an AQL queue\" (CREATE_QUEUE)");
    assert!(unfinished.how.is_some() && unfinished.is_suspect());
    assert!(unfinished.found[0].starts_with("cwsr-size-mismatch: "));
}

#[test]
fn other_files_are_refused() {
    assert!(matches!(parse(b"shopping list\n"), Err(Error::Foreign)));
    let newer = br#"{"event":"run","kfdprobe_journal":2}"#;
    assert!(matches!(parse(newer), Err(Error::Newer(2))));
}

#[test]
fn survival_outlasts_a_fresh_start() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let survived = r#"{"event":"survived","gpu":"g","stage":"hip"}"#;
    let old = [journal("A"), survived.into()].join("\n")
        + &format!("\n{}", journal("A one done")).repeat(9000);
    std::fs::write(&file, old).unwrap();
    for _ in 0..2 {
        let (journal, _) = super::Journal::open(file.path(), "live").unwrap();
        assert_eq!(
            journal.survivals[&Some("g".into())],
            crate::model::Stage::Hip
        );
    }
    assert!(file.path().metadata().unwrap().len() < 1000);
}
