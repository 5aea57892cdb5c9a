//! Brings up a queue on an AMD GPU step by step, and names the step that fails.
//!
//! The interface is the command line and its JSON. Inside, everything flows one way:
//!
//! ```text
//! machine ─► facts and observations ─► diagnosis ─► findings ─► text or JSON
//!            typed, with no advice     pure         id, evidence, remedy
//! ```

mod boards;
mod catalogue;
mod check;
mod chips;
mod cli;
mod diagnosis;
mod explain;
mod facts;
mod finding;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod generate;
mod isa;
mod journal;
mod loader;
mod log;
mod machine;
mod output;
mod paths;
mod report;
mod run;
mod thunks;
mod trace;
mod units;
mod variables;
mod verbosity;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use check::Ladder;
use cli::{CheckOptions, Cli, Command};

/// Why a command could not do its job: bad usage, or input that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Fatal(String);

/// Whether a command found a fault.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Health {
    NoFault,
    Fault,
}

/// Runs the command that this process's arguments name.
///
/// The status is 0 for no fault, 1 for a fault, and 2 for bad usage or unreadable input. A check
/// starts the current executable again for its workers, so this must be the whole of `main`.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(Health::NoFault) => ExitCode::SUCCESS,
        Ok(Health::Fault) => ExitCode::from(1),
        Err(fatal) => {
            _ = writeln!(io::stderr(), "kfdprobe: {fatal}");
            ExitCode::from(2)
        }
    }
}

fn run(cli: Cli) -> Result<Health, Fatal> {
    let (command, common) = cli.into_parts()?;
    match command {
        Command::Check(options) => check::run(Ladder::Check, &common, &options),
        Command::Bench(device) => {
            let options = CheckOptions {
                device,
                ..Default::default()
            };
            check::run(Ladder::Bench, &common, &options)
        }
        Command::Topology => output::topology::run(&common),
        Command::Trace(options) => trace::run(&common, &options),
        Command::Run(options) => run::run(&common, &options),
        Command::Explain { files } => explain::run(&common, &files),
        Command::Findings { id } => output::catalogue::run(&common, id.as_deref()),
        Command::Isa(options) => isa::run(&common, &options),
        Command::Report(options) => report::run(&common, &options),
        Command::Generate(options) => generate::run(&common, &options),
        Command::Worker => check::worker::run(),
    }
}
