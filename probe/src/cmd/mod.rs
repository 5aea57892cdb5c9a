//! The subcommands, which put the other layers together.

pub(crate) mod check;
pub(crate) mod cli;
pub(crate) mod explain;
pub(crate) mod findings;
pub(crate) mod generate;
pub(crate) mod isa;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod topology;
pub(crate) mod trace;
pub(crate) mod verbosity;

use std::process::ExitCode;

use crate::collect::worker;
use crate::model::Fatal;
use crate::model::stage::Suite;
use check::command;
use cli::{CheckOptions, Cli, Command};

pub(crate) fn run(cli: Cli) -> Result<ExitCode, Fatal> {
    let (command, common) = cli.into_parts()?;
    let done = |()| ExitCode::SUCCESS;
    Ok(match command {
        Command::Check(options) => command::run(Suite::Check, &common, &options)?.into(),
        Command::Bench(device) => {
            let options = CheckOptions {
                device,
                ..Default::default()
            };
            command::run(Suite::Bench, &common, &options)?.into()
        }
        Command::Explain { files } => explain::run(&common, &files)?.into(),
        Command::Report(options) => report::run(&common, &options)?.into(),
        Command::Isa(options) => isa::run(&common, &options)?.map_or(ExitCode::SUCCESS, Into::into),
        Command::Trace(options) => match trace::run(&common, &options)? {},
        Command::Run(options) => match run::run(&common, &options)? {},
        Command::Topology => topology::run(&common).map(done)?,
        Command::Findings { id } => findings::run(&common, id.as_deref()).map(done)?,
        Command::Generate(options) => generate::run(&options).map(done)?,
        Command::Worker => worker::run().map(done)?,
    })
}
