//! What tests need built or fetched. Each is made when first asked for, and once in a run.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Error, Result, anyhow};

use crate::test::NotRun;
use crate::{Machine, Run, cache, checkout, cmd, work};

/// Where a Debian root or package has its arm64 libraries.
pub const LIBRARIES: &str = "usr/lib/aarch64-linux-gnu";

/// Calls `make` the first time that `key` is asked for. Other callers wait, and get its result.
pub fn once(key: &str, make: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    type Slot = Arc<OnceLock<Result<PathBuf>>>;
    static SLOTS: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());

    let mut slots = SLOTS.lock().expect("nothing is made under the lock");
    let slot = slots.entry(key.into()).or_default().clone();
    drop(slots);
    let made = slot.get_or_init(make).as_ref().cloned();
    made.map_err(|error| match error.downcast_ref::<NotRun>() {
        Some(why) => Error::msg(why.clone()),
        None => anyhow!("cannot make {key}: {error:#}"),
    })
}

/// As [`once`], for a file or folder that `make` writes at the path that it is given.
pub fn built(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    once(name, || {
        let path = work().join("built").join(name);
        fs::create_dir_all(path.with_file_name(""))?;
        make(&path).map(|()| path)
    })
}

/// Bash, with `cross/lib/host.sh` and the named files of `cross/lib` sourced. Arguments that are
/// added to the command become the script's `$1` and so on.
pub fn bash(libraries: &[&str], script: &str) -> Command {
    let names = ["host"].iter().chain(libraries);
    let sources = String::from_iter(names.map(|name| format!("source cross/lib/{name}.sh; ")));
    let script = sources + script;
    cmd!("bash -euo pipefail -O inherit_errexit -c {script} tests")
}

/// Installs those of these Debian packages that the host lacks.
pub fn host_packages(packages: &str) -> Result<()> {
    let mut install = bash(&[], &format!("install_packages {packages}"));
    install.succeed().map(drop)
}

/// A folder with these arm64 packages of a Debian suite unpacked, without their dependencies.
pub fn debian_packages(name: &str, suite: &str, packages: &str) -> Result<PathBuf> {
    once(&format!("{name} of {suite}"), || {
        let folder = cache().join("packages").join(format!("{name}-{suite}"));
        let mut unpack = bash(&["debian"], r#"unpack_debian_packages "$@""#);
        let packages = packages.split(' ');
        unpack.arg(&folder).arg(suite).args(packages).succeed()?;
        Ok(folder)
    })
}

fn cross_build(product: &str, file: &str) -> Result<PathBuf> {
    once(file, || {
        cmd!("cross/build --locked --only {product}").succeed()?;
        Ok(checkout().join("dist/aarch64").join(file))
    })
}

/// The static aarch64 `kfdprobe` that `cross/build` makes.
pub fn kfdprobe() -> Result<PathBuf> {
    cross_build("kfdprobe", "kfdprobe")
}

/// The aarch64 `libhsakmt.so.1` that `cross/build` makes.
pub fn libhsakmt() -> Result<PathBuf> {
    cross_build("library", "libhsakmt.so.1")
}

/// The aarch64 `libhsa-runtime64.so.1` that `cross/build` makes.
pub fn libhsa_runtime() -> Result<PathBuf> {
    cross_build("runtime", "libhsa-runtime64.so.1")
}

/// This host's `kfdprobe`, as `cargo test --workspace` builds it.
pub fn host_kfdprobe() -> Result<PathBuf> {
    once("the host's kfdprobe", || {
        // An example brings in the tests' dependencies. Without them, features would differ.
        cmd!("cargo build --locked --workspace --bin kfdprobe --example topology").succeed()?;
        Ok(work().with_file_name("debug/kfdprobe"))
    })
}

/// This host's `kfdprobe`, optimised.
pub fn release_kfdprobe() -> Result<PathBuf> {
    once("the host's optimised kfdprobe", || {
        cmd!("cargo build --locked --release").succeed()?;
        Ok(work().with_file_name("release/kfdprobe"))
    })
}

/// The root file system of a guest with this suite's ROCm, for its headers and libraries.
pub fn rocm_root(suite: &str) -> Result<PathBuf> {
    once(&format!("the ROCm of {suite}"), || {
        let root = cache().with_file_name(format!("kfd-kernel-lab/root-rocm-{suite}"));
        if !root.join("stamp").exists() {
            let machine = Machine::default().rocm(suite);
            machine.boot(|guest| guest.succeed("true"))?;
        }
        Ok(root.join("tree"))
    })
}

/// Compiles C for aarch64. `arguments` are gcc's, with paths from the top of the checkout.
pub fn c_client(name: &str, arguments: &[impl AsRef<OsStr>]) -> Result<PathBuf> {
    built(name, |program| {
        host_packages("gcc-aarch64-linux-gnu libc6-dev-arm64-cross")?;
        cmd!("aarch64-linux-gnu-gcc -O2 -Wall -Wextra -D_GNU_SOURCE {arguments...} -o {program}")
            .succeed()
            .map(drop)
    })
}

/// As [`c_client`], with the headers and the library of a suite's ROCr.
pub fn rocr_client(name: &str, suite: &str, arguments: &[impl AsRef<OsStr>]) -> Result<PathBuf> {
    let root = rocm_root(suite)?;
    let include = root.join("usr/include");
    let library = root.join(LIBRARIES).join("libhsa-runtime64.so.1");
    let mut all = Vec::from_iter(arguments.iter().map(AsRef::as_ref));
    all.extend([OsStr::new("-idirafter"), include.as_ref(), library.as_ref()]);
    all.push("-Wl,--unresolved-symbols=ignore-in-shared-libs".as_ref());
    c_client(&format!("{suite}/{name}"), &all)
}
