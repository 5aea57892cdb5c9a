//! Running this machine's own build of `kfdprobe`.
#![allow(
    dead_code,
    unreachable_pub,
    reason = "each test program uses a part of this"
)]

use std::process::{Command, Output};

use crate::common::Checked;

/// `line` is as a shell would take it: variables first, then arguments. It has no journal of the
/// machine's to touch.
pub fn kfdprobe(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfdprobe"));
    command.env_clear().env("HOME", "/proc/nowhere");
    let mut words = line.split_whitespace().peekable();
    while let Some(setting) = words.next_if(|word| word.contains('=')) {
        command.envs(setting.split_once('='));
    }
    command.args(words);
    command
}

pub fn check(line: &str) -> Checked {
    checked(&mut kfdprobe(line))
}

pub fn checked(command: &mut Command) -> Checked {
    let output = command.arg("--json").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    Checked {
        status: output.status.code().unwrap(),
        json: serde_json::from_slice(&output.stdout).unwrap(),
    }
}

/// The exit status, standard output and standard error.
pub fn run(command: &mut Command) -> (i32, String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (status.code().unwrap(), text(stdout), text(stderr))
}
