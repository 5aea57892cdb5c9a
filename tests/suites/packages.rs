//! What users install: the packages, the crates, and a build from a git URL. The slow tests use the
//! commit, and not the work tree.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::{
    Guest, Kernel, Machine, Run, Test, checkout, cmd, fixture, quote, skip, test_folder,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const NAME: &str = concat!("kfdprobe-", env!("CARGO_PKG_VERSION"), "-orion-o6-aarch64");

pub(crate) fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for kernel in [4, 16, 64].map(|kib| Kernel::new("6.12", kib)) {
        let name = |what| format!("packages::{kernel}::{what}");
        let (plain, rocm) = (Machine::new(kernel), Machine::new(kernel).rocm("trixie"));
        tests.extend([
            Test::in_guest(name("the_deb_checks"), plain, the_deb_checks),
            Test::in_guest(name("run_fixes"), rocm, run_fixes),
        ]);
    }
    tests.extend([
        Test::new("packages::two_builds_are_identical", two_builds).slow(),
        Test::new("packages::cargo_install", cargo_install).slow(),
    ]);
    tests
}

/// The folder that holds the packages.
pub(crate) fn packages() -> Result<PathBuf> {
    fixture::once("the packages", || {
        let dist = checkout().join("dist");
        cmd!("cross/package --board orion-o6 --locked").succeed()?;
        cmd!("env -C {dist} sha256sum --check {NAME}.sha256").succeed()?;
        Ok(dist)
    })
}

/// Returns the `kfdprobe` of the .deb, and that of the tarball.
fn unpack(guest: &mut Guest) -> Result<[String; 2]> {
    let stem = quote(packages()?.join(NAME));
    guest.succeed(format!("dpkg-deb -x {stem}.deb /tmp/deb"))?;
    guest.succeed(format!("tar -C /tmp -xzf {stem}.tar.gz"))?;
    Ok(["deb/usr", NAME].map(|home| format!("/tmp/{home}/bin/kfdprobe")))
}

fn the_deb_checks(guest: &mut Guest) -> Result<()> {
    let [deb, _] = unpack(guest)?;
    let pages = format!(r"\b{}K pages", guest.machine.kernel.page_kib);
    guest
        .run(deb)?
        .expect(0, &format!("(?s){pages}.*pass +shader"))
}

/// The Orion O6 case.
fn run_fixes(guest: &mut Guest) -> Result<()> {
    let pose = "HSA_OVERRIDE_GFX_VERSION=11.0.0";
    guest.set("lab_strict_cwsr", 1)?;
    let alone = guest.run(format!("{pose} hsa-test"))?;
    ensure!(alone.status != 0, "hsa-test passes without our library");
    for kfdprobe in unpack(guest)? {
        let traced =
            |option| format!("{pose} {kfdprobe} trace -- {kfdprobe} run {option} -- hsa-test");
        guest
            .run(traced(""))?
            .expect(0, "hsa-test, thunk kfd-hsakmt ")?;
        guest
            .run(traced("--runtime kfd"))?
            .expect(0, "hsa-test, runtime kfd-hsa ")?;
    }
    // The folder of one library brings no other.
    for (folder, library) in [("", "thunk kfd-hsakmt"), ("hsa", "runtime kfd-hsa")] {
        let by_hand = format!("{pose} LD_LIBRARY_PATH=/tmp/deb/usr/lib/kfdprobe/{folder}");
        let traced = guest.run(format!(
            "{by_hand} /tmp/deb/usr/bin/kfdprobe trace -- hsa-test"
        ))?;
        traced.expect(0, &format!("hsa-test, {library} "))?;
    }
    Ok(())
}

fn two_builds() -> Result<()> {
    if !cmd!("git status --porcelain").succeed()?.is_empty() {
        return Err(skip("commit first: a clone would lack the changes"));
    }
    let (sums, folder) = (format!("{NAME}.sha256"), tempfile::tempdir()?);
    let (here, clone) = (fs::read_to_string(packages()?.join(&sums))?, folder.path());
    cmd!("git clone . {clone}").succeed()?;
    let package = "umask 077 && cross/package --board orion-o6 --locked";
    let mut package = cmd!("env -u CARGO_TARGET_DIR sh -c {package}");
    package.current_dir(clone).succeed()?;
    assert_eq!(here, fs::read_to_string(clone.join("dist").join(sums))?);
    Ok(())
}

/// Runs the README's first command, outside the checkout, with what `cargo install` makes of a git
/// URL and of `cargo package`'s crates.
fn cargo_install() -> Result<()> {
    let (outside, root) = (tempfile::tempdir()?, test_folder());
    let (folder, checkout) = (outside.path(), checkout());
    let install = |arguments: &[String]| {
        cmd!("cargo install --debug --force --root {root} --target-dir target {arguments...}")
            .current_dir(folder)
            .succeed()?;
        cmd!("env -C / {root}/bin/kfdprobe --sim orion-o6").succeed()
    };
    let url = format!("--git=file://{}", checkout.display());
    let commit = format!("--rev={}", cmd!("git rev-parse HEAD").succeed()?.trim());
    install(&["--locked".into(), url, commit, "kfdprobe".into()])?;

    cmd!("git clone . {folder}/source").succeed()?;
    cmd!("cargo package --workspace --exclude kfd-tests --no-verify --target-dir {folder}")
        .current_dir(folder.join("source"))
        .succeed()?;
    let mut arguments = Vec::new();
    for name in ["kfd-sys", "kfd-thunk", "kfd-shader", "kfd-sim", "kfdprobe"] {
        cmd!("tar -C {folder} -xzf {folder}/package/{name}-{VERSION}.crate").succeed()?;
        arguments.push(match name {
            "kfdprobe" => format!("--path={name}-{VERSION}"),
            // Until they are published, each crate finds the others through a patch.
            _ => format!("--config=patch.crates-io.{name}.path='{name}-{VERSION}'"),
        });
    }
    install(&arguments).map(drop)
}
