//! One C program, `observe`, runs on both runtimes and prints what it sees. A difference fails
//! unless `differences` gives its reason, and so does a listed one that does not occur.
//!
//! With large pages, ours is held against its own transcript with 4K pages, and the reasons are in
//! `page-differences`. The transcripts stay in `target/tests/built/hsa/transcripts`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::{Guest, Kernel, Machine, Run, Test, captures, cmd, fixture};

use super::setup::Runtime::{self, Amds, Ours};
use crate::differences::{Differences, observer_sources};

const DIFFERENCES: &str = include_str!("../../data/hsa/differences");
const PAGE_DIFFERENCES: &str = include_str!("../../data/hsa/page-differences");
const CLIENT: &str = "tests/clients/hsa/observe";

/// The code objects that `code.c` includes, and how each differs from version 5 for gfx1102.
const CODE: [(&str, &str); 7] = [
    ("v4", "-mcode-object-version=4"),
    ("v5", ""),
    ("generic", "-mcode-object-version=6 -mcpu=gfx11-generic"),
    ("wave64", "-mwavefrontsize64"),
    ("gfx1100", "-mcpu=gfx1100"),
    ("gfx1030", "-mcpu=gfx1030"),
    ("borrowing", "-DBORROWING -Wl,-z,undefs"),
];

/// What the virtual GPU says of the faults and bad packets that the observer makes.
const PROVOKED: [&str; 3] = [
    "instruction BFFF0001",
    "reaches 0xbad000000000000",
    "AQL packet 0 is malformed",
];

/// Groups that judge ours by themselves, and so run only on request.
const OURS_ALONE: &str = "ipc left-out racing-starts rectangles";
/// Groups in which ROCr 6.4 is quick, and answers as 7.2 does.
const AS_ON_SID: &str = "signals waits handlers kernels barriers copies";

/// Linux 6.12 has no working SVM with large pages, so this is the machine that they must match.
fn without_svm() -> Machine {
    Machine::default().rocm("sid").param("lab_svm=0")
}

pub(super) fn tests() -> Vec<Test> {
    let test = |name, machine, body: fn(&mut Guest) -> Result<()>| {
        Test::in_guest(format!("hsa::observe::{name}"), machine, body)
    };
    let newest = Machine::default().hip("experimental");
    let large = |kernel| Machine::new(kernel).rocm("sid");
    vec![
        test("as_on_rocr_7.2", newest, as_on_the_newest).slow(),
        test("as_on_rocr_6.4", without_svm(), as_on_sid),
        test("every_export_is_called", without_svm(), exports),
        test("6.12-16k", large(Kernel::new("6.12", 16)), as_with_4k).slow(),
        test(
            "7.3-64k",
            large(Kernel::new("7.3", 64)).param("lab_svm=0"),
            as_with_4k,
        ),
    ]
}

/// It is built with sid's headers, and runs on any later ROCr.
fn observer() -> Result<PathBuf> {
    let code = fixture::built("hsa/code", |folder| {
        fixture::host_packages("clang-22 lld-22")?;
        fs::create_dir_all(folder)?;
        for (name, options) in CODE {
            let options = options.split_whitespace();
            cmd!(
                "/usr/lib/llvm-22/bin/clang -x cl -cl-std=CL2.0 --target=amdgcn-amd-amdhsa -nogpulib
                -cl-no-stdinc -Xclang -finclude-default-header -mllvm -amdgpu-internalize-symbols
                -O2 -Wall -Werror -mcpu=gfx1102 -mcode-object-version=5 {options...}
                {CLIENT}/kernels.cl -o {folder}/{name}.co"
            )
            .succeed()?;
        }
        Ok(())
    })?;
    let mut arguments = observer_sources(CLIENT)?;
    arguments.extend(["-O1".into(), format!("-Wa,-I{}", code.display()).into()]);
    fixture::rocr_client("hsa/observe", "sid", &arguments)
}

/// Runs these groups, or all, unless a test has already recorded a transcript of this name.
fn transcript(guest: &mut Guest, name: &str, runtime: Runtime, groups: &str) -> Result<String> {
    let file = fixture::built(&format!("hsa/transcripts/{name}"), |file| {
        guest.install(observer()?)?;
        PROVOKED.iter().for_each(|words| guest.provokes(words));
        let output = runtime.run_witnessed(guest, &format!("observe {groups}"))?;
        // With 1 it has run every group, and the transcript says what is wrong.
        ensure!(output.status <= 1, "the observer stopped early");
        ensure!(!output.stdout.is_empty(), "nothing was observed");
        Ok(fs::write(file, output.stdout)?)
    })?;
    Ok(fs::read_to_string(file)?)
}

fn all_of_ours(guest: &mut Guest) -> Result<String> {
    let name = format!("ours-{}k", guest.machine.kernel.page_kib);
    let alone = transcript(guest, &format!("{name}-alone"), Ours, OURS_ALONE)?;
    Ok(alone + &transcript(guest, &name, Ours, "")?)
}

fn ours_with_4k(guest: &mut Guest) -> Result<String> {
    match guest.machine == without_svm() {
        true => all_of_ours(guest),
        false => without_svm().boot(all_of_ours),
    }
}

fn as_on_the_newest(guest: &mut Guest) -> Result<()> {
    let amds = transcript(guest, "rocr-7.2", Amds, "")?;
    let ours = transcript(guest, "ours", Ours, "")?;
    let mut differences = Differences::parse(DIFFERENCES)?;
    differences.compare("7.2", &amds, &ours);
    differences.verdict(|rule| !rule.starts_with("6.4: "))
}

fn as_on_sid(guest: &mut Guest) -> Result<()> {
    let amds = transcript(guest, "rocr-6.4", Amds, AS_ON_SID)?;
    let ours = ours_with_4k(guest)?;
    let is_chosen = |line: &&str| {
        AS_ON_SID
            .split(' ')
            .any(|group| line.split(':').next() == Some(group))
    };
    let ours = Vec::from_iter(ours.lines().filter(is_chosen)).join("\n");
    let mut differences = Differences::parse(DIFFERENCES)?;
    differences.compare("6.4", &amds, &ours);
    differences.verdict(|rule| rule.starts_with("6.4: "))
}

fn as_with_4k(guest: &mut Guest) -> Result<()> {
    let size = format!("{}k", guest.machine.kernel.page_kib);
    let large = all_of_ours(guest)?;
    let mut differences = Differences::parse(PAGE_DIFFERENCES)?;
    differences.compare(&size, &ours_with_4k(guest)?, &large);
    differences.verdict(|_| true)
}

/// Each is named in the transcript, and nothing there is broken. A function that is left out is
/// broken unless it answers with an error.
fn exports(guest: &mut Guest) -> Result<()> {
    let ours = all_of_ours(guest)?;
    let mut soundness = Differences::default();
    soundness.compare("ours", &ours, &ours);
    soundness.verdict(|_| true)?;

    // These groups call nearly everything, but with no arguments worth the name.
    let is_trivial = |line: &&str| {
        ["zeros:", "uninitialised:", "shut-down:"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let lines = ours.lines().filter(|line| !is_trivial(line));
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let called = BTreeSet::from_iter(words.map(|word| word.trim_start_matches("hsa_")));

    let library = fixture::libhsa_runtime()?;
    let symbols = cmd!("aarch64-linux-gnu-nm --dynamic --defined-only {library}").succeed()?;
    let mut exports = captures(r" T hsa_(\w+)", &symbols)?;
    ensure!(exports.len() > 200, "it exports only {exports:?}");
    exports.retain(|name| !called.contains(name));
    ensure!(exports.is_empty(), "the observer never calls {exports:#?}");
    Ok(())
}
