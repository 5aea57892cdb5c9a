//! Reading a saved trace, as a user's script would.
#![allow(
    dead_code,
    unreachable_pub,
    reason = "each test program uses a part of this"
)]

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub struct Trace(pub Vec<Value>);

impl Trace {
    pub fn parse(text: &str) -> Self {
        Self(
            text.lines()
                .map(|line| serde_json::from_str(line).expect(line))
                .collect(),
        )
    }

    pub fn calls(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|line| line.get("name").is_some())
    }

    pub fn findings(&self) -> &[Value] {
        self.0.last().unwrap()["findings"].as_array().unwrap()
    }

    pub fn errors(&self) -> Vec<&str> {
        let errors = self
            .findings()
            .iter()
            .filter(|finding| finding["severity"] == "error");
        errors
            .map(|finding| finding["id"].as_str().unwrap())
            .collect()
    }
}

/// Something to give a command as its standard input.
pub fn input(bytes: impl AsRef<[u8]>) -> File {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file.reopen().unwrap()
}

/// Builds `tests/data/NAME.c` into a folder.
pub fn compile(compiler: &str, name: &str, folder: &Path) {
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.arg(format!(
        "{}/tests/data/{name}.c",
        env!("CARGO_MANIFEST_DIR")
    ));
    let status = command
        .args(words)
        .arg("-o")
        .arg(folder.join(name))
        .status();
    assert!(status.expect(compiler).success());
}
