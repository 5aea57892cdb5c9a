//! Booting the lab with the aarch64 build of `kfdprobe` in it.
#![allow(
    dead_code,
    unreachable_pub,
    reason = "each test program uses a part of this"
)]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

pub struct Lab {
    command: String,
    kernel: String,
    /// The guest's working directory, which outlives it.
    folder: TempDir,
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self {
            command: env::var("KFD_LAB_RUN").expect("KFD_LAB_RUN names cross/lab/lab"),
            kernel: env::var("KFD_LAB_KERNEL").unwrap_or_default(),
            folder: tempfile::tempdir().unwrap(),
        };
        lab.bring("KFDPROBE_AARCH64", "kfdprobe");
        lab
    }

    /// Puts the program that a variable names into the folder.
    pub fn bring(&self, variable: &str, name: &str) {
        let program = env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set"));
        fs::copy(program, self.folder().join(name)).unwrap();
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap_or_else(|e| panic!("{name}: {e}"))
    }

    pub fn has_4k_pages(&self) -> bool {
        !self.kernel.contains("16k") && !self.kernel.contains("64k")
    }

    /// Boots once. The script leaves its results in files, and has `switch PARAMETER VALUE`.
    pub fn boot(&self, options: &str, script: &str) {
        let folder = self.folder().canonicalize().unwrap();
        let prelude = r#"cd "$0"; cp kfdprobe /usr/bin
            switch() { echo "$2" >"/sys/module/amdgpu/parameters/lab_$1"; }"#;
        let output = Command::new(&self.command)
            .arg("run")
            .args(format!("{} {options} --timeout 900", self.kernel).split_whitespace())
            .arg("--share")
            .arg(&folder)
            .args(["--", "sh", "-c", &format!("{prelude}\n{script}\nsync")])
            .arg(&folder)
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{options}: {errors}");
    }
}
