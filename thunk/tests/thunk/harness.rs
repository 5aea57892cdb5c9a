//! Where a test runs, and what is checked after it.

use std::cell::Cell;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use kfd_sim::{Audit, Board, Fault, Ledger, Sim};
use kfd_thunk::door::{Door, Files, Linux};
use kfd_thunk::{Gpu, Kfd};

use crate::machines;

/// For what must happen. It only keeps a broken test from hanging.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// For what must not.
pub(crate) const MOMENT: Duration = Duration::from_millis(5);

/// Tells a re-executed test binary which case it is for.
const CASE: &str = "KFD_TEST_CASE";

/// Asserts that a result is an error that matches a pattern, and shows it if not.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(if $guard:expr)?) => {
        match $result {
            Err($pattern) $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
pub(crate) use assert_fails;

/// A connection whose every call is audited.
pub(crate) struct Rig {
    pub(crate) kfd: Kfd,
    pub(crate) audit: Arc<Audit>,
    may_leak: Cell<bool>,
}

impl Rig {
    fn run(audit: Arc<Audit>, test: impl FnOnce(&Self)) {
        let rig = Self {
            kfd: Kfd::with_door(audit.clone()).unwrap(),
            audit: audit.clone(),
            may_leak: Cell::new(false),
        };
        test(&rig);
        let may_leak = rig.may_leak.get();
        drop(rig);
        match may_leak {
            true => assert_eq!(audit.ledger().misuses, [""; 0]),
            false => assert_no_leaks(&audit),
        }
    }

    pub(crate) fn gpu(&self) -> Gpu {
        self.kfd.acquire(0).unwrap()
    }

    /// What is live, apart from what the process keeps for good.
    pub(crate) fn live(&self) -> Ledger {
        self.audit.ledger().leaks()
    }

    /// The calls that `action` makes.
    pub(crate) fn calls_of(&self, action: impl FnOnce()) -> Vec<&'static str> {
        let before = self.audit.calls().len();
        action();
        self.audit.calls().split_off(before)
    }

    /// The test leaks on purpose.
    pub(crate) fn allow_leaks(&self) {
        self.may_leak.set(true);
    }
}

#[track_caller]
pub(crate) fn assert_no_leaks(audit: &Audit) {
    assert_eq!(audit.ledger().leaks(), Ledger::default());
}

pub(crate) fn in_lab() -> bool {
    env::var_os("KFD_LAB").is_some_and(|value| value == "1")
}

pub(crate) fn audit(door: impl Door + 'static) -> Arc<Audit> {
    Arc::new(Audit::new(Arc::new(door)))
}

/// Runs a test on the real driver if there is one, and else on every working simulated machine.
pub(crate) fn everywhere(test: impl Fn(&Rig)) {
    if in_lab() {
        return in_own_process(|| Rig::run(audit(Linux), &test));
    }
    for board in machines::working() {
        simulate(&board, &[], &test);
    }
}

/// The same, for a test of where buffers lie. All connections in a process share one search for
/// addresses, which other tests send back to its beginning.
pub(crate) fn everywhere_alone(test: impl Fn(&Rig)) {
    in_own_process(|| everywhere(test));
}

pub(crate) fn simulate(board: &Board, faults: &[Fault], test: impl FnOnce(&Rig)) {
    // libtest shows this only if the test fails.
    println!("on {}", machines::describe(board));
    let audit = audit(Sim::new(board, faults).unwrap());
    Rig::run(audit.clone(), test);
    let log = audit.text(Path::new("/dev/kmsg")).unwrap();
    assert!(!log.contains("kfd-sim:"), "the simulator objects:\n{log}");
}

/// Runs a test that needs the real driver, in a process of its own.
pub(crate) fn only_in_lab(test: impl FnOnce()) {
    assert!(in_lab(), "this needs the real driver, and KFD_LAB=1");
    in_own_process(test);
}

/// The driver keeps a process's event page, address spaces and faults until the process ends.
pub(crate) fn in_own_process(test: impl FnOnce()) {
    match own_case() {
        Some(_) => test(),
        None => _ = run_case(""),
    }
}

/// What this process was started for, if [`run_case`] started it.
pub(crate) fn own_case() -> Option<String> {
    env::var(CASE).ok()
}

/// Runs the current test again in a new process, and returns what it printed.
pub(crate) fn run_case(case: &str) -> String {
    let output = Command::new(env::current_exe().unwrap())
        .args([&test_name(), "--exact", "--include-ignored", "--nocapture"])
        .env(CASE, case)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let passed = output.status.success() && text.contains(" 1 passed;");
    assert!(passed, "case {case:?}: {}\n{text}", output.status);
    let is_news =
        |line: &&str| line.starts_with("inapplicable: ") || line.starts_with("provokes: ");
    text.lines().filter(is_news).for_each(say);
    text
}

/// Says why the rest of a test cannot apply here.
pub(crate) fn inapplicable(why: &str) {
    say(&format!("inapplicable: {}: {why}", test_name()));
}

/// Tells `cargo lab` that the lab's GPU is about to log a complaint with these words.
pub(crate) fn provokes(words: &str) {
    if in_lab() {
        say(&format!("provokes: {words}"));
    }
}

/// Prints past libtest's capture, on a line of its own.
fn say(line: &str) {
    let line = format!("\n{line}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn test_name() -> String {
    thread::current().name().unwrap().to_owned()
}

/// Polls until a condition holds.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..PATIENCE.as_millis() {
        if holds() {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
    panic!("it never happened");
}

/// Has a new queue complete one packet.
#[track_caller]
pub(crate) fn assert_runs_work(gpu: &Gpu) {
    let (queue, signal) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
    let batch = queue.batch().decrement(&signal).unwrap();
    batch.submit().unwrap().wait(PATIENCE).unwrap();
    assert_eq!(signal.load().unwrap(), 0);
}
