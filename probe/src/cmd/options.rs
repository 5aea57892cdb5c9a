//! The groups of options that several commands take. A group's doc comment would become the help
//! of those commands, so they have plain comments.

use std::iter::chain;
use std::path::{Path, PathBuf};
use std::{env, io};

use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args};
use kfd_sim::{Board, Fault};

use crate::collect::caller;
use crate::collect::journal::Journal;
use crate::collect::machine::Source;
use crate::collect::paths::{self, Protected};
use crate::collect::preload::program::Program;
use crate::model::{Fatal, Stage, Version};
use crate::render::page::Page;

// Which stages to run.
#[derive(Debug, Default, Args)]
pub(crate) struct CheckOptions {
    /// Stop after this stage; `check --help` lists them
    #[arg(long, value_name = "STAGE")]
    pub until: Option<Stage>,
    /// Leave out a stage, and those that need it
    #[arg(long, value_name = "STAGE", value_delimiter = ',')]
    pub skip: Vec<Stage>,
    /// Assume this ROCm, such as 6.1.2, and run none
    #[arg(long, value_name = "VERSION")]
    pub rocm: Option<Version>,
    /// Try the ROCm and the code of this program or folder
    #[arg(long, value_name = "PATH", conflicts_with = "rocm", value_parser = program())]
    pub program: Option<PathBuf>,
    #[command(flatten)]
    pub device: DeviceOptions,
}

// How to take steps on a GPU.
#[derive(Debug, Default, Args)]
pub(crate) struct DeviceOptions {
    /// Use only this GPU, from 0 in the order of `topology`
    #[arg(long, value_name = "N")]
    pub gpu: Option<usize>,
    /// Record the steps here, not in ~/.local/state/kfdprobe
    #[arg(long, value_name = "FILE")]
    pub journal: Option<PathBuf>,
    /// Also take steps that may crash or corrupt this machine
    #[arg(long)]
    pub force: bool,
}

// Which machine to look at.
#[derive(Debug, Default, Args)]
pub(crate) struct MachineOptions {
    /// Use a simulated board; `check --help` lists them
    #[arg(long, value_name = "BOARD", value_parser = boards())]
    sim: Option<String>,
    /// Give the simulated board a fault
    #[arg(long, value_name = "FAULT", value_delimiter = ',', value_parser = faults())]
    inject: Vec<String>,
    /// Read a folder that stands for /, and open no device
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Read a bundle that `report` made, not this machine
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Trace driver calls on stderr; twice, file reads too
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

// Where the result goes, and in what form.
#[derive(Debug, Args)]
pub(crate) struct OutputOptions {
    /// Write one JSON object instead of text
    #[arg(long)]
    pub json: bool,
    /// Write to this file instead of standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

/// As an absolute path. A bare name is a file here, or else a command on the calling user's `PATH`.
fn program() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        let found = match path.metadata() {
            Ok(it) if it.is_file() || it.is_dir() => path,
            Ok(_) => return Err(io::Error::other("it is neither a file nor a folder")),
            Err(error) => {
                let callers = caller::variables().remove("PATH").map(Into::into);
                let folders = callers.or_else(|| env::var_os("PATH"));
                Program::find_in(path.as_os_str(), folders)
                    .map_err(|_| error)?
                    .path
            }
        };
        std::path::absolute(found)
    })
}

fn boards() -> PossibleValuesParser {
    let value = |board: Board| PossibleValue::new(board.name).help(board.summary);
    Board::all().into_iter().map(value).into()
}

fn faults() -> PossibleValuesParser {
    let value = |fault: &Fault| PossibleValue::new(fault.name()).help(fault.summary());
    Fault::ALL.iter().map(value).into()
}

impl OutputOptions {
    pub(crate) fn open(&self, protected: &Protected) -> Result<Page, Fatal> {
        Page::open(self.file.as_deref(), protected)
    }
}

impl CheckOptions {
    pub(crate) fn protected(&self, machine: &MachineOptions) -> Protected {
        let mut protected = machine.protected();
        if let Some(journal) = &self.device.journal {
            protected.file(journal, "the journal");
        }
        if let Some(program) = &self.program {
            protected.file(program, "the program");
        }
        protected
    }
}

impl MachineOptions {
    /// What no command's output may overwrite. Each command adds what else it reads or names.
    pub(crate) fn protected(&self) -> Protected {
        let mut protected = Protected::default();
        protected
            .file(paths::STDIN, "the file that is standard input")
            .file(paths::STDERR, "the file that is standard error")
            .file("/proc/self/exe", "kfdprobe itself")
            .machine(self.root.as_deref().unwrap_or(Path::new("/")));
        for journal in chain(Journal::default_path(), Journal::own_path()) {
            protected.file(journal, "the journal");
        }
        if let Some(bundle) = &self.from {
            protected.file(bundle, "the bundle");
        }
        protected
    }

    /// For a command that only reads the machine's files, which no fault changes.
    pub(crate) fn source_of_files(&self, command: &str) -> Result<Source, Fatal> {
        match self.inject.is_empty() {
            true => self.source(),
            false => Err(Fatal(format!(
                "`{command}` does not take --inject: it gives the GPU no work"
            ))),
        }
    }

    /// The machine to look at. A simulation is never chosen unless it is asked for.
    pub(crate) fn source(&self) -> Result<Source, Fatal> {
        let refuse = |why: &str| Err(Fatal(why.into()));
        match (&self.sim, &self.root, &self.from) {
            (None, ..) if !self.inject.is_empty() => {
                refuse("--inject works only on a simulated board: add --sim BOARD")
            }
            (None, None, None) => Ok(Source::Live),
            (Some(board), None, None) => Ok(Source::Simulated {
                board: board.clone(),
                faults: self.inject.clone(),
            }),
            (None, Some(folder), None) => Ok(Source::Folder(folder.clone().into())),
            (None, None, Some(file)) => Ok(Source::Bundle(file.clone().into())),
            _ => refuse("--sim, --root and --from each name a machine: give one"),
        }
    }
}

/// What the output of a command without [`MachineOptions`] may not overwrite.
pub(crate) fn protected() -> Protected {
    MachineOptions::default().protected()
}
