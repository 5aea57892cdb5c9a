//! The GPU code and its listing are committed, so that building and testing the project needs no
//! LLVM. These show that they are what LLVM makes of their sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use harness::fixture::host_packages;
use harness::{Run, Test, checkout, cmd, test_folder};

const LLVM: &str = "/usr/lib/llvm-22/bin";
const LISTING: &str = "sim/tests/data/gfx11.listing";
const HEADING: &str =
    "# Lanes, words and text, from llvm-objdump 22. `cargo lab gpu_code::listing` checks it.\n";

pub(crate) fn tests() -> Vec<Test> {
    let kernels = || cmd!("cross/kernels --check").succeed().map(drop);
    vec![
        Test::new("gpu_code::kernels_are_current", kernels),
        Test::new("gpu_code::listing_is_current", listing_is_current),
    ]
}

/// The simulator's decoder is tested on each distinct instruction of `extra.s` and of our kernels.
fn listing_is_current() -> Result<()> {
    host_packages("clang-tools-22 llvm-22")?;
    let (mut lines, extra) = (BTreeSet::new(), test_folder().join("extra.o"));
    for lanes in ["32", "64"] {
        let mut assembler = cmd!(
            "{LLVM}/llvm-mc --triple=amdgcn-amd-amdhsa --mcpu=gfx1100 --mattr=+wavefrontsize{lanes}
            --defsym=LANES={lanes} --filetype=obj sim/tests/data/extra.s -o {extra}"
        );
        assembler.succeed()?;
        lines.extend(instructions(&extra, lanes)?);
    }
    for object in code_objects()? {
        let notes = cmd!("{LLVM}/llvm-readelf --notes {object}").succeed()?;
        if notes.contains("amdhsa--gfx11") {
            let mut words = notes.split_whitespace();
            words.find(|&word| word == ".wavefront_size:");
            let lanes = words.next().context("it has no wave size")?;
            lines.extend(instructions(&object, lanes)?);
        }
    }
    let (listing, new) = (String::from_iter(lines), test_folder().join("listing"));
    fs::write(&new, format!("{HEADING}{listing}"))?;
    let is_current = fs::read(&new)? == fs::read(checkout().join(LISTING))?;
    ensure!(is_current, "to update it: cp {} {LISTING}", new.display());
    Ok(())
}

/// The checkout's code objects, and the gfx11 ones in its bundles.
fn code_objects() -> Result<Vec<PathBuf>> {
    // The probe's test kernels are only read, never run.
    let mut git = cmd!("git ls-files --cached --others --exclude-standard");
    let files = git.args(["*.co", "*.hsaco", ":!probe/tests"]).succeed()?;
    let (plain, bundles): (Vec<_>, _) = files.lines().partition(|file| file.ends_with(".co"));
    let mut objects = Vec::from_iter(plain.into_iter().map(PathBuf::from));
    for bundle in bundles {
        let bundler = || cmd!("{LLVM}/clang-offload-bundler --type=o --input={bundle}");
        let targets = bundler().arg("--list").succeed()?;
        for target in targets.lines().filter(|target| target.contains("gfx11")) {
            let object = test_folder().join(format!("{}.co", objects.len()));
            let options = ["--unbundle", "--targets", target, "--output"];
            bundler().args(options).arg(&object).succeed()?;
            objects.push(object);
        }
    }
    Ok(objects)
}

/// LLVM prints each as `<tab>TEXT // ADDRESS: WORDS <LABEL>`.
fn instructions(object: &Path, lanes: &str) -> Result<Vec<String>> {
    let mut objdump = cmd!("{LLVM}/llvm-objdump -d --mattr=+wavefrontsize{lanes} {object}");
    let reword = |line: &str| {
        let (text, comment) = line.strip_prefix('\t')?.split_once("// ")?;
        let words = comment.split_once(": ")?.1.split('<').next()?.trim_end();
        Some(format!("{lanes} {words:26}  {}\n", text.trim_end()))
    };
    Ok(objdump.succeed()?.lines().filter_map(reword).collect())
}
