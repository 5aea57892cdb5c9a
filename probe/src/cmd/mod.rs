//! The subcommands, which put the other layers together.

mod bench;
mod check;
pub(crate) mod explain;
mod findings;
mod generate;
mod help;
mod isa;
mod options;
mod plan;
pub(crate) mod report;
mod run;
mod stages;
mod topology;
mod trace;
pub(crate) mod verbosity;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use itertools::Itertools;

use crate::collect::worker;
use crate::model::{Fatal, Suite};

/// Finds out why ROCm does not work on this machine
#[derive(Debug, Parser)]
#[command(
    version,
    override_usage = "kfdprobe [COMMAND] [OPTIONS]",
    after_help = "With no command it runs `check`, whose options `kfdprobe check --help` lists.\n\
        Exit status: 0 healthy, 1 a fault, 3 undecided, 2 bad usage or unreadable input."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    check: check::Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Test each stage up to a running kernel, and name the first to fail
    Check(check::Options),
    /// List the steps from this machine's state to HIP or llama.cpp on the card
    ///
    /// It only reads files, and changes nothing.
    Plan(plan::Options),
    /// Measure a GPU's dispatch latency, packet rate and copy bandwidth
    Bench(bench::Options),
    /// Show nodes, memory, caches and links
    Topology(topology::Options),
    /// Show a program's calls to the driver, and say why one was refused
    ///
    /// The exit status is the program's, or 124 after --timeout.
    Trace(trace::Options),
    /// Run one program on a ROCm runtime that works here
    ///
    /// It keeps AMD's runtime if that gets a queue, and puts kfdprobe's libhsakmt.so.1 under a ROCr
    /// 6.1 or 6.2 that loads its thunk as a library. Otherwise it takes kfdprobe's own
    /// libhsa-runtime64.so.1, which has not run on a physical GPU. One line on standard error says
    /// which. Nothing on the system changes, and the standard streams and the exit status are the
    /// program's.
    Run(run::Options),
    /// Diagnose logs, a bug report, or a trace that `trace --json` saved
    ///
    /// It reads dmesg, journalctl, rocminfo, HIP's logs, programs' errors, strace and build logs,
    /// however they were pasted. Several files are diagnosed together.
    Explain(explain::Options),
    /// Show which GPUs a binary has code for, and what its kernels use
    Isa(isa::Options),
    /// Make one file for a bug report, which --from reads elsewhere
    ///
    /// It runs the check, writes a bundle, and prints Markdown for an issue. User and host names,
    /// serial numbers, UUIDs and network addresses are removed from both.
    #[command(
        mut_arg("from", |from| from.help("Only print the Markdown of this bundle")),
        mut_arg("file", |file| file.help("The bundle [default: kfdprobe-report.tar.gz]"))
    )]
    Report(check::Options),
    /// List what kfdprobe can find, or explain one finding at length
    Findings(findings::Options),
    /// Write the files that a package ships
    #[command(hide = true, subcommand)]
    Generate(generate::What),
    /// The child in which `check` runs its stages
    #[command(hide = true)]
    Worker,
}

pub(crate) fn run(words: Vec<OsString>) -> Result<ExitCode, Fatal> {
    let Cli { command, check } = parse(words)?;
    let done = |()| ExitCode::SUCCESS;
    Ok(match command.unwrap_or(Command::Check(check)) {
        Command::Check(options) => check::run(Suite::Check, &options)?.into(),
        Command::Plan(options) => plan::run(&options).map(done)?,
        Command::Bench(options) => bench::run(options)?.into(),
        Command::Topology(options) => topology::run(&options).map(done)?,
        Command::Trace(options) => match trace::run(&options)? {},
        Command::Run(options) => match run::run(&options)? {},
        Command::Explain(options) => explain::run(&options)?.into(),
        Command::Isa(options) => isa::run(&options)?.map_or(ExitCode::SUCCESS, Into::into),
        Command::Report(options) => report::run(&options)?.into(),
        Command::Findings(options) => findings::run(&options).map(done)?,
        Command::Generate(what) => generate::run(&what, Cli::command()).map(done)?,
        Command::Worker => {
            let start_tracing = |verbose| verbosity::install(verbose, || worker::TraceWriter);
            worker::run(start_tracing).map(done)?
        }
    })
}

/// Options before the command count as its own, so `--sim rpi5 topology` is `topology --sim rpi5`.
fn parse(mut words: Vec<OsString>) -> Result<Cli, Fatal> {
    // A command's name can also be an option's value, as in `--until topology`.
    let is_command = |&at: &usize| {
        words[at].to_str().is_some_and(Command::has_subcommand)
            && (at == 1 || Cli::try_parse_from(&words[..at]).is_ok())
    };
    let command = (1..words.len()).find(is_command).map(|at| {
        words[1..=at].rotate_right(1);
        words[1].display().to_string()
    });
    let matches = help::shortened(Cli::command()).try_get_matches_from(words);
    let cli = matches.and_then(|matches| Cli::from_arg_matches(&matches));
    cli.map_err(|error| {
        let refusal = command.and_then(|command| misplaced_option(&command, &error));
        refusal.unwrap_or_else(|| error.exit())
    })
}

/// For an option that only other commands take. clap would suggest passing it on as a value.
fn misplaced_option(command: &str, error: &clap::Error) -> Option<Fatal> {
    (error.kind() == ErrorKind::UnknownArgument).then_some(())?;
    let option = error.get(ContextKind::InvalidArg)?.to_string();
    let is_it = |known: &clap::Arg| {
        let long = known.get_long().map(|long| format!("--{long}"));
        let short = known.get_short().map(|short| format!("-{short}"));
        !known.is_hide_set() && [long, short].iter().flatten().any(|name| *name == option)
    };
    let cli = Cli::command();
    let takers = (cli.get_subcommands()).filter(|other| other.get_arguments().any(is_it));
    let takers = takers.map(|other| format!("`{other}`")).join(", ");
    let refusal = format!("`{command}` does not take {option}, which is an option of {takers}");
    (!takers.is_empty() && !takers.contains(&format!("`{command}`"))).then_some(Fatal(refusal))
}

#[test]
fn the_command_line_is_consistent() {
    Cli::command().debug_assert();
    help::shortened(Cli::command()).debug_assert();
}
