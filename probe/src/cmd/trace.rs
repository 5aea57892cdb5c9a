//! `kfdprobe trace`: any program's calls to the GPU driver, and why one was refused.
//!
//! ```text
//! program ─► filter ─► engine ─► records ─┬─► diagnosis ─► findings
//!                      saved trace ─┘     └─► decode ─► text, JSON Lines, summary, timeline
//! ```

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::process;
use std::time::{Duration, Instant};

use nix::unistd::{dup2_stdin, dup2_stdout};

use super::options;
use crate::collect::paths;
use crate::collect::ptrace::capture::Capture;
use crate::collect::ptrace::engine::Engine;
use crate::collect::ptrace::launch::{self, Setup};
use crate::collect::ptrace::{header, signals};
use crate::model::Fatal;
use crate::model::trace::Outcome;
use crate::render::trace::{Output, OutputOptions};

/// As `timeout` exits.
const TIMED_OUT: i32 = 124;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    output: OutputOptions,
    /// After this long, show where each queue stands and kill the program
    // The help lists it after --sync, which is also for a program that hangs.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, display_order = 3)]
    timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    (text.parse().ok())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|time| !time.is_zero())
        .ok_or("expected a positive number of seconds")
}

/// Returns only if the program could not be traced. Otherwise this process ends as it did.
pub(crate) fn run(options: &Options) -> Result<Infallible, Fatal> {
    let capture = Capture::new();
    let header = header::read(&options.command, capture.reads_log());
    let mut protected = options::protected();
    protected.command(&options.command);
    let stdout = "the file that is the program's standard output";
    protected.file(paths::STDOUT, stdout);
    let mut output = Output::open(options.output.clone(), protected, header)?;

    let child = launch::launch(&options.command, &Setup::default())?;
    // When the program closes one of these, the other end of its pipe must find out.
    if let Ok(null) = File::open("/dev/null") {
        _ = (dup2_stdin(&null), dup2_stdout(&null));
    }
    let started = Instant::now();
    let is_late = || options.timeout.is_some_and(|it| started.elapsed() >= it);
    let outcome = Engine::new(child.pid, capture, &mut output).run(is_late)?;
    if outcome != Outcome::TimedOut {
        child.started()?;
    }
    output.finish(outcome);
    match outcome {
        Outcome::Exited(status) => process::exit(status),
        Outcome::Killed(signal) => signals::die_by(signal),
        Outcome::TimedOut => process::exit(TIMED_OUT),
    }
}
