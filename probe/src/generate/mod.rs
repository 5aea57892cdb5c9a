//! `kfdprobe generate`: the files that come from the program's own tables.

mod pages;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use crate::boards::BOARDS;
use crate::cli::{Cli, Common};
use crate::{Fatal, Health};

/// The name for no board in particular.
const GENERIC: &str = "generic";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, clap::Subcommand)]
enum What {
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

pub(crate) fn run(_: &Common, options: &Options) -> Result<Health, Fatal> {
    let (folder, written) = match &options.what {
        What::Share { board, folder } => (folder, share(folder, board)),
        What::Docs { folder } => (folder, docs(folder)),
    };
    written
        .map(|()| Health::NoFault)
        .map_err(|error| Fatal(format!("cannot write in {}: {error}", folder.display())))
}

fn create(folder: &Path, name: &str) -> io::Result<File> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    File::create(path)
}

fn share(folder: &Path, board: &str) -> io::Result<()> {
    let manual = folder.join("man/man1");
    fs::create_dir_all(&manual)?;
    clap_mangen::generate_to(Cli::command(), manual)?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions/kfdprobe"),
        (Shell::Zsh, "zsh/vendor-completions/_kfdprobe"),
        (Shell::Fish, "fish/vendor_completions.d/kfdprobe.fish"),
    ] {
        // clap_complete panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(
            shell,
            &mut without_hidden_commands(),
            "kfdprobe",
            &mut script,
        );
        create(folder, name)?.write_all(&script)?;
    }
    let boards = BOARDS
        .iter()
        .filter(|known| board == GENERIC || board == known.id);
    create(folder, "doc/kfdprobe/BOARD.md")?.write_all(pages::boards(boards).as_bytes())
}

/// clap_complete would offer them, and clap cannot take one away.
fn without_hidden_commands() -> clap::Command {
    let all = Cli::command();
    let shown = (all.get_subcommands()).filter(|command| !command.is_hide_set());
    clap::Command::new("kfdprobe")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(shown)
}

fn docs(folder: &Path) -> io::Result<()> {
    create(folder, "boards.md")?.write_all(pages::boards(BOARDS.iter()).as_bytes())?;
    create(folder, "findings.md")?.write_all(pages::findings().as_bytes())
}
