//! `kfdprobe trace`: any program's calls to the GPU driver, and why one was refused.
//!
//! ```text
//! program ─► filter ─► engine ─► records ─┬─► diagnosis ─► findings
//!                      saved trace ─┘     └─► decode ─► text, JSON Lines, summary, timeline
//! ```

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;
use std::{process, ptr};

use kfd_thunk::door::{Door, Linux};
use kfd_thunk::topology::{Node, Topology};

use super::options;
use crate::collect::host::platform;
use crate::collect::paths;
use crate::collect::ptrace::capture::Capture;
use crate::collect::ptrace::engine::Engine;
use crate::collect::ptrace::{launch, signals};
use crate::model::Fatal;
use crate::model::trace::{GpuNode, Header, Outcome, SCHEMA};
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
    let header = header(options, capture.reads_log());
    let mut protected = options::protected();
    protected.command(&options.command);
    let stdout = "the file that is the program's standard output";
    protected.file(paths::STDOUT, stdout);
    let mut output = Output::open(options.output.clone(), protected, header)?;

    let child = launch::launch(&options.command)?;
    let outcome = Engine::new(child.pid, capture, &mut output).run(options.timeout)?;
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

fn header(options: &Options, kernel_log: bool) -> Header {
    let platform = platform::read(&Linux, None);
    let gpu = |node: &Node| GpuNode {
        node: node.index,
        gpu_id: node.gpu_id.map(|id| id.0),
        large_bar: node.has_large_bar(),
        properties: (node.properties.iter())
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    };
    let words = options.command.iter();
    Header {
        schema: SCHEMA,
        kfdprobe: env!("CARGO_PKG_VERSION").into(),
        command: words.map(|word| word.display().to_string()).collect(),
        // The stack is at the top of user space.
        address_bits: usize::BITS - ptr::from_ref(&platform).addr().leading_zeros(),
        arch: platform.arch,
        kernel: platform.kernel,
        page_size: Linux.page_size(),
        in_container: platform.in_container,
        driver_present: Path::new("/sys/class/kfd").exists(),
        kernel_log,
        gpus: Topology::read(&Linux).map_or(Vec::new(), |all| all.gpus().map(gpu).collect()),
    }
}
