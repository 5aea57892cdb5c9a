//! `kfdprobe generate`: the files that come from the program's own tables.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use crate::collect::paths::Protected;
use crate::knowledge::boards::BOARDS;
use crate::model::Fatal;
use crate::render::file::OutputFile;
use crate::render::pages;

/// The name for no board in particular.
const GENERIC: &str = "generic";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum What {
    /// Man pages, shell completions and a board's notes, laid out as in /usr/share
    Share {
        #[arg(long, default_value = GENERIC, value_parser = board_ids())]
        board: String,
        folder: PathBuf,
    },
    /// The manual's boards.md and findings.md
    Docs { folder: PathBuf },
}

fn board_ids() -> PossibleValuesParser {
    BOARDS.iter().map(|board| board.id).chain([GENERIC]).into()
}

pub(crate) fn run(what: &What, cli: clap::Command) -> Result<(), Fatal> {
    let (folder, written) = match what {
        What::Share { board, folder } => (folder, share(folder, board, &cli)),
        What::Docs { folder } => (folder, docs(folder)),
    };
    written.map_err(|error| Fatal(format!("cannot write in {}: {error}", folder.display())))
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    let mut file =
        OutputFile::open("generate", &path, &Protected::default()).map_err(io::Error::other)?;
    file.write(contents.as_ref())?;
    file.finish()
}

fn share(folder: &Path, board: &str, cli: &clap::Command) -> io::Result<()> {
    let manual = folder.join("man/man1");
    fs::create_dir_all(&manual)?;
    clap_mangen::generate_to(cli.clone(), manual)?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions/kfdprobe"),
        (Shell::Zsh, "zsh/vendor-completions/_kfdprobe"),
        (Shell::Fish, "fish/vendor_completions.d/kfdprobe.fish"),
    ] {
        // clap_complete panics if it cannot write.
        let (mut script, mut shown) = (Vec::new(), without_hidden_commands(cli));
        clap_complete::generate(shell, &mut shown, "kfdprobe", &mut script);
        write(folder, name, &script)?;
    }
    let boards = (BOARDS.iter()).filter(|known| board == GENERIC || board == known.id);
    write(folder, "doc/kfdprobe/BOARD.md", pages::boards(boards))
}

/// clap_complete would offer them, and clap cannot take one away.
fn without_hidden_commands(all: &clap::Command) -> clap::Command {
    let shown = (all.get_subcommands()).filter(|command| !command.is_hide_set());
    clap::Command::new("kfdprobe")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(shown)
}

fn docs(folder: &Path) -> io::Result<()> {
    write(folder, "boards.md", pages::boards(BOARDS.iter()))?;
    write(folder, "findings.md", pages::findings())
}
