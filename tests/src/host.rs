//! The host's folders, and running commands on it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::{Output, transcript};

/// The top of the repository.
pub fn checkout() -> &'static Path {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().expect("tests/ is in the repository")
}

/// `target/tests`, which holds what the fixtures build and what the tests leave.
pub fn work() -> PathBuf {
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    checkout().join(target).join("tests")
}

/// The running test's own folder. It starts empty, and stays until the test runs again.
pub fn test_folder() -> PathBuf {
    work().join(transcript::test_name().replace("::", "/"))
}

/// Where the scripts in `cross/` keep what they download.
pub fn cache() -> PathBuf {
    let home = || env::home_dir().unwrap_or_default().join(".cache");
    let caches = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    caches.join("kfdprobe")
}

/// A path as one word of a guest's command line.
pub fn quote(path: impl AsRef<Path>) -> String {
    let path = path.as_ref().to_string_lossy();
    shlex::try_quote(&path).expect("a path has no NUL").into()
}

/// A [`Command`] that runs in the checkout, with [`xshell::cmd`]'s `{word}` and `{words...}`.
#[macro_export]
macro_rules! cmd {
    ($line:literal) => {{
        let shell = $crate::xshell::Shell::new().expect("there is a working directory");
        $crate::command($crate::xshell::cmd!(shell, $line))
    }};
}

#[doc(hidden)]
pub fn command(line: xshell::Cmd) -> Command {
    let mut command = Command::from(line);
    command.current_dir(checkout()).stdin(Stdio::null());
    command
}

/// Runs a command on the host, so that a failing test shows it.
pub trait Run {
    /// Whatever its exit status.
    fn run(&mut self) -> Result<Output>;

    /// Its standard output, if it succeeds.
    fn succeed(&mut self) -> Result<String> {
        self.run()?.success()
    }
}

impl Run for Command {
    fn run(&mut self) -> Result<Output> {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let line = Vec::from_iter(words.map(quote)).join(" ");
        let ended = (self.output()).with_context(|| format!("cannot run {line}"))?;
        let output = Output {
            command: line,
            status: ended.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&ended.stdout).into(),
            stderr: String::from_utf8_lossy(&ended.stderr).into(),
            log: String::new(),
        };
        transcript::record(&output);
        Ok(output)
    }
}
