//! Chooses the tests, and runs them so that those on one machine share a boot.
//!
//! libtest-mimic would give neighbouring tests to different threads, and so to different guests.
//! Here a worker takes a whole group, and libtest-mimic only reports the results.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::time::Instant;
use std::{env, fs, thread};

use anyhow::{Result, anyhow};
use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::test::{Body, NotRun, Suite};
use crate::{Guest, Test, test_folder, transcript};

#[derive(Parser)]
#[command(bin_name = "cargo lab")]
struct Options {
    /// Run the slow suite in place of the tests that CI runs
    #[arg(long, conflicts_with = "bench")]
    slow: bool,
    #[command(flatten)]
    libtest: Arguments,
}

type Verdict = Result<Completion, Failed>;
type Group = Vec<(Test, Sender<Verdict>)>;

/// Lists or runs the tests that the command line selects.
pub fn main(tests: impl IntoIterator<Item = Test>) -> ExitCode {
    let Options { slow, mut libtest } = Options::parse();
    let (suite, workers) = match (slow, libtest.bench) {
        (_, true) => (Suite::Bench, Some(1)),
        (true, _) => (Suite::Slow, libtest.test_threads),
        _ => (Suite::Ci, libtest.test_threads),
    };
    let workers = workers.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
    // To libtest-mimic, they are all tests. Several threads would name a test only once it ends.
    (libtest.bench, libtest.test_threads) = (false, Some(1));

    let (mut groups, mut trials) = (Vec::<Group>::new(), Vec::new());
    for test in tests.into_iter().filter(|test| test.suite == suite) {
        let (sender, receiver) = mpsc::channel();
        let trial = Trial::ignorable_test(&test.name, move || receiver.recv()?);
        if libtest.is_filtered_out(&trial) {
            continue;
        }
        let shares =
            |group: &Group| test.machine().is_some() && group[0].0.machine() == test.machine();
        let place = groups.iter().position(shares).unwrap_or(groups.len());
        groups.resize_with(groups.len().max(place + 1), Group::new);
        groups[place].push((test, sender));
        trials.push((place, trial));
    }
    if trials.is_empty() {
        eprintln!("error: no test matches; --slow and --bench have lists of their own");
        return ExitCode::FAILURE;
    }
    trials.sort_by_key(|(place, _)| *place);
    let trials = trials.into_iter().map(|(_, trial)| trial).collect();

    record_panics();
    let groups = Mutex::new(groups.into_iter());
    let next_group = || groups.lock().expect("no test runs under the lock").next();
    thread::scope(|scope| {
        for _ in 0..if libtest.list { 0 } else { workers.max(1) } {
            scope.spawn(|| std::iter::from_fn(next_group).for_each(run_group));
        }
        libtest_mimic::run(&libtest, trials).exit_code()
    })
}

/// A test's failed assertion belongs with its transcript, and not among the other tests' results.
fn record_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match &*transcript::test_name() {
        "" => usual(panic),
        _ => transcript::record(format_args!("{panic}\n")),
    }));
}

fn run_group(group: Group) {
    let (mut guest, count) = (None, group.len());
    for (index, (test, sender)) in group.into_iter().enumerate() {
        transcript::begin(&test.name);
        let start = Instant::now();
        let run = AssertUnwindSafe(|| run_test(test.body, &mut guest, index + 1 < count));
        let result = panic::catch_unwind(run).unwrap_or_else(|_| Err(anyhow!("it panicked")));
        let text = format!("{}took {:.1?}\n", transcript::text(), start.elapsed());
        _ = fs::write(test_folder().join("transcript"), text);
        _ = sender.send(verdict(result));
    }
}

/// A guest in which a test has failed is not used again.
fn run_test(body: Body, shared: &mut Option<Guest>, more_follow: bool) -> Result<()> {
    _ = fs::remove_dir_all(test_folder());
    fs::create_dir_all(test_folder())?;
    match body {
        Body::Host(body) => body(),
        Body::Guest(machine, body) => {
            let mut guest = shared.take().unwrap_or_else(|| Guest::new(machine));
            let result = body(&mut guest);
            if result.as_ref().err().is_none_or(|why| why.is::<NotRun>()) {
                *shared = Some(guest.hand_on(more_follow)?);
            }
            result
        }
    }
}

fn verdict(result: Result<()>) -> Verdict {
    let Err(error) = result else {
        return Ok(Completion::Completed);
    };
    let requires_all = env::var_os("KFD_REQUIRE_ALL").is_some_and(|value| value == "1");
    match error.downcast_ref() {
        Some(why @ NotRun::Skipped(_)) if requires_all => {
            Err(format!("KFD_REQUIRE_ALL is set, but this was {why}").into())
        }
        Some(why) => Ok(Completion::ignored_with(why.to_string())),
        None => Err(format!("{}error: {error:#}", transcript::text()).into()),
    }
}
