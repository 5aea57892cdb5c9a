//! Working out from a journal's records what earlier runs did not get past.

use std::collections::BTreeMap;
use std::mem;

use crate::model::journal::{Record, Step, Subject, Unfinished};

/// What the last run left unfinished, and each step that has hung or is suspect, unless a run has
/// survived its stage since.
pub(crate) fn replay(records: &[Record], machine: &str, boot_now: Option<&str>) -> Vec<Unfinished> {
    let mut state = Replay::default();
    let mut ours = false;
    for record in records {
        match record {
            Record::Run {
                machine: theirs,
                boot_id,
                ..
            } => {
                ours = theirs == machine;
                if ours {
                    state.next_run(boot_id.as_deref());
                }
            }
            _ if !ours => {}
            Record::Begin { gpu, step } => {
                let pass = state.passes.entry(gpu).or_default();
                pass.step = Some(step);
                if !pass.stages.contains(&&step.stage) {
                    pass.stages.push(&step.stage);
                }
            }
            Record::Lost { gpu, how } => state.passes.entry(gpu).or_default().how = Some(how),
            Record::Done { gpu } => state.survived(gpu),
            Record::Gone { gpu } => state.unfinished.retain(|old| old.gpu != *gpu),
            Record::Found { id, summary } => state.found.push(format!("{id}: {summary}")),
        }
    }
    state.next_run(boot_now);
    state.unfinished
}

#[derive(Default)]
struct Replay<'a> {
    unfinished: Vec<Unfinished>,
    // The rest is of the run being read.
    boot_id: Option<&'a str>,
    passes: BTreeMap<&'a Subject, Pass<'a>>,
    found: Vec<String>,
}

/// A worker that has not been seen to exit.
#[derive(Default)]
struct Pass<'a> {
    /// In the order in which they were first begun.
    stages: Vec<&'a String>,
    step: Option<&'a Step>,
    how: Option<&'a String>,
}

impl<'a> Replay<'a> {
    fn next_run(&mut self, boot_id: Option<&'a str>) {
        // A step that was merely interrupted is reported once.
        self.unfinished
            .retain(|old| old.is_suspect() || old.how.is_some());
        for (gpu, pass) in mem::take(&mut self.passes) {
            let (Some(step), Some(&reached)) = (pass.step, pass.stages.last()) else {
                continue;
            };
            if !self
                .unfinished
                .iter()
                .any(|old| (&old.gpu, &old.step) == (gpu, step))
            {
                self.unfinished.push(Unfinished {
                    gpu: gpu.clone(),
                    step: step.clone(),
                    reached: reached.clone(),
                    rebooted: Some(false),
                    how: pass.how.cloned(),
                    found: self.found.clone(),
                });
            }
        }
        for recent in self.unfinished.iter_mut().filter(|old| !old.is_suspect()) {
            recent.rebooted = self.boot_id.zip(boot_id).map(|(then, now)| then != now);
        }
        self.found.clear();
        self.boot_id = boot_id;
    }

    /// It goes by stages, not steps: a healthy run may never take the same step again.
    fn survived(&mut self, gpu: &'a Subject) {
        let stages = self.passes.remove(gpu).unwrap_or_default().stages;
        let retried =
            |old: &Unfinished| stages.contains(&&old.step.stage) && stages.contains(&&old.reached);
        self.unfinished
            .retain(|old| old.gpu != *gpu || !retried(old));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::journal::{Error, parse};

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
}
