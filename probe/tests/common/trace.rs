//! Reading a saved trace, as a user's script would.
#![allow(
    dead_code,
    unreachable_pub,
    reason = "each test program uses a part of this"
)]

use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub struct Trace(pub Vec<Value>);

impl Trace {
    pub fn parse(text: &str) -> Self {
        let line = |line| serde_json::from_str(line).expect(line);
        Self(text.lines().map(line).collect())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|line| line.get("name").is_some())
    }

    pub fn findings(&self) -> &[Value] {
        self.0.last().unwrap()["findings"].as_array().unwrap()
    }

    pub fn errors(&self) -> Vec<&str> {
        let errors = self.findings().iter().filter(|f| f["severity"] == "error");
        errors.map(|f| f["id"].as_str().unwrap()).collect()
    }
}

/// Builds `tests/data/NAME.c` into a folder.
pub fn compile(compiler: &str, name: &str, folder: &Path) {
    let source = format!("{}/tests/data/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command
        .arg(source)
        .args(words)
        .arg("-o")
        .arg(folder.join(name));
    assert!(command.status().expect(compiler).success());
}
