//! Running this machine's own build of `kfdprobe`.

use std::fs::{self, File};
use std::process::Command;

use crate::common::Checked;

pub(crate) const KFDPROBE: &str = env!("CARGO_BIN_EXE_kfdprobe");

/// The exit status, standard output and standard error.
pub(crate) type Outcome = (i32, String, String);

/// `line` is as a shell would take it: variables first, then arguments. It has no journal of the
/// machine's to touch.
pub(crate) fn kfdprobe(line: &str) -> Command {
    let mut command = Command::new(KFDPROBE);
    command.env_clear().env("HOME", "/proc/nowhere");
    let mut words = line.split_whitespace().peekable();
    while let Some(setting) = words.next_if(|word| word.contains('=')) {
        command.envs(setting.split_once('='));
    }
    command.args(words);
    command
}

pub(crate) fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

pub(crate) fn checked(command: &mut Command) -> Checked {
    let (status, json, errors) = run(command.arg("--json"));
    assert_eq!(errors, "");
    let json = serde_json::from_str(&json).unwrap();
    Checked { status, json }
}

pub(crate) fn check(line: &str) -> Checked {
    checked(&mut kfdprobe(line))
}

/// Something to give a command as its standard input.
pub(crate) fn input(bytes: impl AsRef<[u8]>) -> File {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file.reopen().unwrap()
}

pub(crate) fn explain(bytes: impl AsRef<[u8]>) -> Checked {
    checked(kfdprobe("explain").stdin(input(bytes)))
}

/// The status is that of bad usage, and standard error names the cause.
#[track_caller]
pub(crate) fn assert_refused((status, _, errors): Outcome, cause: &str) {
    assert!(
        status == 2 && errors.contains(cause),
        "expected {cause:?}, got status {status}: {errors}"
    );
}
