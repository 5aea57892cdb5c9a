//! The command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{ArgAction, Args, Parser, Subcommand};
use kfd_sim::{Board, Fault};

use crate::collect::journal::Journal;
use crate::collect::machine::Source;
use crate::collect::paths::{self, Protected};
use crate::model::Fatal;
use crate::model::rocm::Version;
use crate::model::stage::Stage;

/// Finds out why ROCm does not work on this machine.
///
/// With no command, it runs `check`.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit status: 0 healthy, 1 a fault, 3 undecided, 2 bad usage or unreadable input."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    check: CheckOptions,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Climb from the platform to a running kernel, and name the first step that fails
    Check(CheckOptions),
    /// Measure a GPU's dispatch latency, packet rate and copy bandwidth
    Bench(DeviceOptions),
    /// Show nodes, memory, caches and links
    Topology,
    /// Show a program's calls to the GPU driver, and say why one was refused
    ///
    /// The trace goes to standard error, or to the file that -o names; with --json it is JSON
    /// Lines, which `explain` reads. The exit status is the program's, or 124 after --timeout.
    Trace(TraceOptions),
    /// Run one program on kfdprobe's libhsakmt.so.1 instead of AMD's
    ///
    /// That cures a queue that is refused for its sizes, and changes nothing on the system. It
    /// needs a ROCr 6.1 or 6.2 that loads its thunk as a library, as Debian 13's does. The standard
    /// streams and the exit status are the program's.
    Run(crate::cmd::run::Options),
    /// Diagnose logs, a whole bug report, or a trace that `trace --json` saved
    ///
    /// It reads dmesg, journalctl, rocminfo, HIP's logs, programs' errors, strace and build logs,
    /// however they were pasted. Several files are diagnosed together.
    Explain {
        /// Standard input, without a file or with -
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Show which GPUs a binary has code for, and what its kernels use
    Isa(crate::cmd::isa::Options),
    /// Make one file for a bug report, which --from reads on another machine
    ///
    /// It runs the check, writes kfdprobe-report.tar.gz or the file that -o names, and prints
    /// Markdown to paste into an issue. User and host names, serial numbers, UUIDs and network
    /// addresses are removed from both. With --from, it only prints that bundle's Markdown.
    Report(CheckOptions),
    /// List what kfdprobe can find, or explain one finding at length
    Findings {
        /// A finding's id, such as cwsr-size-mismatch
        id: Option<String>,
    },
    /// Write the files that a package ships
    #[command(hide = true)]
    Generate(crate::cmd::generate::Options),
    /// The child in which `check` runs its stages
    #[command(hide = true)]
    Worker,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Check options")]
pub(crate) struct CheckOptions {
    /// Stop after this stage
    #[arg(long, value_name = "STAGE")]
    pub until: Option<Stage>,
    /// Leave out a stage, and those that cannot run without it
    #[arg(long, value_name = "STAGE", value_delimiter = ',')]
    pub skip: Vec<Stage>,
    /// Assume this ROCm's thunk instead of the installed one, such as 6.1.2
    #[arg(long, value_name = "VERSION")]
    pub rocm: Option<Version>,
    #[command(flatten)]
    pub device: DeviceOptions,
}

// For the commands that take steps on a GPU. A doc comment would become their help.
#[derive(Debug, Default, PartialEq, Args)]
pub(crate) struct DeviceOptions {
    /// Use only this GPU; they count from 0, in the order of `kfdprobe topology`
    #[arg(long, value_name = "N")]
    pub gpu: Option<usize>,
    /// Where to record each step before taking it [default: ~/.local/state/kfdprobe/journal.jsonl]
    #[arg(long, value_name = "FILE")]
    pub journal: Option<PathBuf>,
    /// Also take steps that may crash or corrupt this machine
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Trace options")]
pub(crate) struct TraceOptions {
    /// Show only the calls that were refused, or that report a fault
    #[arg(long)]
    pub failed: bool,
    /// Show counts and time for each call, and peak memory, instead of the calls
    #[arg(long)]
    pub summary: bool,
    /// Also write a timeline, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    pub timeline: Option<PathBuf>,
    /// Write each call to disk before it is made, for a program that locks the machine
    #[arg(long, conflicts_with_all = ["failed", "summary"])]
    pub sync: bool,
    /// After this long, show where each queue stands and kill the program
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        value_name = "PROGRAM",
        help_heading = "Arguments"
    )]
    pub command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    (text.parse().ok())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|time| !time.is_zero())
        .ok_or("expected a positive number of seconds")
}

#[derive(Debug, Args)]
#[command(next_help_heading = "General options")]
pub(crate) struct Common {
    /// Use a simulated board instead of this machine
    #[arg(long, global = true, value_name = "BOARD", value_parser = boards())]
    sim: Option<String>,
    /// Give the simulated board a fault
    #[arg(long, global = true, value_name = "FAULT", value_delimiter = ',', value_parser = faults())]
    inject: Vec<String>,
    /// Read a folder that stands for /, and open no device
    #[arg(long, global = true, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Read a bundle that `kfdprobe report` made, instead of this machine
    #[arg(long, global = true, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Write one JSON object instead of text
    #[arg(long, global = true)]
    pub json: bool,
    /// Write to this file instead of standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Trace every call to the driver on standard error; twice, every file read too
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

fn boards() -> PossibleValuesParser {
    let value = |board: Board| PossibleValue::new(board.name).help(board.summary);
    Board::all().into_iter().map(value).into()
}

fn faults() -> PossibleValuesParser {
    let value = |fault: &Fault| PossibleValue::new(fault.name()).help(fault.summary());
    Fault::ALL.iter().map(value).into()
}

impl Cli {
    pub(crate) fn into_parts(self) -> Result<(Command, Common), Fatal> {
        match self.command {
            None => Ok((Command::Check(self.check), self.common)),
            Some(command) if self.check == CheckOptions::default() => Ok((command, self.common)),
            Some(Command::Check(options)) if options == CheckOptions::default() => {
                Ok((Command::Check(self.check), self.common))
            }
            Some(Command::Report(options)) if options == CheckOptions::default() => {
                Ok((Command::Report(self.check), self.common))
            }
            Some(_) => Err(Fatal(
                "--gpu, --until, --skip, --rocm, --journal and --force go after the command that takes them, such as `check`".into(),
            )),
        }
    }
}

impl DeviceOptions {
    pub(crate) fn protected(&self, common: &Common) -> Protected {
        let mut protected = common.protected();
        if let Some(journal) = &self.journal {
            protected.file(journal, "the journal");
        }
        protected
    }
}

impl Common {
    /// What no command's output may overwrite. Each command adds what else it reads or names.
    pub(crate) fn protected(&self) -> Protected {
        let mut protected = Protected::default();
        protected
            .file(paths::STDIN, "the file that is standard input")
            .file(paths::STDERR, "the file that is standard error")
            .file("/proc/self/exe", "kfdprobe itself")
            .machine(self.root.as_deref().unwrap_or(Path::new("/")));
        for journal in [Journal::default_path(), Journal::own_path()]
            .into_iter()
            .flatten()
        {
            protected.file(journal, "the journal");
        }
        if let Some(bundle) = &self.from {
            protected.file(bundle, "the bundle");
        }
        protected
    }

    /// The machine to look at. A simulation is never chosen unless it is asked for.
    pub(crate) fn source(&self) -> Result<Source, Fatal> {
        if self.sim.is_none() && !self.inject.is_empty() {
            return Err(Fatal(
                "--inject works only on a simulated board: add --sim BOARD".into(),
            ));
        }
        match (&self.sim, &self.root, &self.from) {
            (None, None, None) => Ok(Source::Live),
            (Some(board), None, None) => Ok(Source::Simulated {
                board: board.clone(),
                faults: self.inject.clone(),
            }),
            (None, Some(folder), None) => Ok(Source::Folder(folder.clone().into())),
            (None, None, Some(file)) => Ok(Source::Bundle(file.clone().into())),
            _ => Err(Fatal(
                "--sim, --root and --from each name a machine: give one".into(),
            )),
        }
    }
}

#[test]
fn the_command_line_is_consistent() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
