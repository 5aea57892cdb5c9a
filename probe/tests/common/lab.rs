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

use crate::common::Checked;

const LIBRARY: &str = "libhsakmt.so.1";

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

    /// Puts our library beside the guest's `kfdprobe`, as `cross/build` has left it.
    pub fn bring_library(&self) {
        let built = Path::new(&env::var("KFDPROBE_AARCH64").unwrap()).with_file_name(LIBRARY);
        fs::copy(&built, self.folder().join(LIBRARY)).unwrap_or_else(|e| panic!("{built:?}: {e}"));
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap_or_else(|e| panic!("{name}: {e}"))
    }

    pub fn page_size(&self) -> u64 {
        let sizes = [16, 64].into_iter();
        let mut named = sizes.filter(|kib| self.kernel.contains(&format!("{kib}k")));
        named.next().unwrap_or(4) << 10
    }

    pub fn has_4k_pages(&self) -> bool {
        self.page_size() == 4096
    }

    /// Boots once. The script leaves its results in files, and has `switch PARAMETER VALUE`.
    pub fn boot(&self, options: &str, script: &str) {
        self.run(options, script);
    }

    /// Boots once, and returns each check that the script made.
    ///
    /// The script has `check OPTIONS` and `as USER`, which print a run's JSON and then its exit
    /// status. They skip the `shader` stage, since the lab's GPU runs none.
    pub fn checks<const N: usize>(&self, options: &str, script: &str) -> [Checked; N] {
        let prelude = r#"check() { kfdprobe --json --skip shader "$@"; echo $?; }
            as() { su "$1" -c '/usr/bin/kfdprobe --json --skip shader'; echo $?; }"#;
        let (printed, errors) = self.run(options, &format!("{prelude}\n{script}"));
        checks_in(&printed, &errors)
    }

    /// The same on Debian's own kernel, where the script has nothing but `kfdprobe` and busybox.
    pub fn checks_on_stock_kernel<const N: usize>(&self, script: &str) -> [Checked; N] {
        let mut stock = Command::new(Path::new(&self.command).with_file_name("stock"));
        let (printed, errors) = succeed(stock.arg(self.folder().join("kfdprobe")).arg(script));
        checks_in(&printed, &errors)
    }

    /// Neither the kernel nor the virtual GPU may complain.
    fn run(&self, options: &str, script: &str) -> (Vec<u8>, String) {
        let folder = self.folder().canonicalize().unwrap();
        let prelude = r#"cd "$0"; cp kfdprobe /usr/bin; cp libhsakmt.so.1 /usr/bin 2>/dev/null
            switch() { echo "$2" >"/sys/module/amdgpu/parameters/lab_$1"; }"#;
        // AMD's thunk puts a save area in SVM, which with large pages can crash Linux 6.12.
        // Only sid's runtime gets so far.
        let avoid_svm = !self.has_4k_pages() && options.contains("--rocm=sid");
        let (printed, errors) = succeed(
            Command::new(&self.command)
                .arg("run")
                .args(
                    avoid_svm
                        .then_some(["--env", "HSA_USE_SVM=0"])
                        .into_iter()
                        .flatten(),
                )
                .args(format!("{} {options} --timeout 900", self.kernel).split_whitespace())
                .arg("--share")
                .arg(&folder)
                .args(["--", "sh", "-c", &format!("{prelude}\n{script}\nsync")])
                .arg(&folder),
        );
        assert!(!errors.contains("lab: kernel:"), "{options}: {errors}");
        (printed, errors)
    }
}

/// Standard output and standard error.
fn succeed(command: &mut Command) -> (Vec<u8>, String) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?}: {errors}");
    (output.stdout, errors)
}

fn checks_in<const N: usize>(printed: &[u8], errors: &str) -> [Checked; N] {
    let values = serde_json::Deserializer::from_slice(printed).into_iter();
    let values: Vec<serde_json::Value> = values.map(Result::unwrap).collect();
    let runs = values.chunks(2).map(|pair| Checked {
        status: pair[1].as_i64().unwrap() as i32,
        json: pair[0].clone(),
    });
    (runs.collect::<Vec<_>>().try_into()).unwrap_or_else(|runs| panic!("{runs:?}\n{errors}"))
}
