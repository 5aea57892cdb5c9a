//! One C program, `observe`, runs on both libraries and prints what it sees. A difference fails
//! unless `differences` gives its reason, and so does a listed one that does not occur.
//!
//! With large pages, ours is held against its own transcript with 4K pages, and the reasons are in
//! `page-differences`. The transcripts stay in `target/tests/built/hsakmt/transcripts`.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Guest, Test, fixture, test_folder};

use super::setup::{AMDS, OURS, Side, machine, observer, test};
use crate::differences::Differences;

const DIFFERENCES: &str = include_str!("../../data/hsakmt/differences");
const PAGE_DIFFERENCES: &str = include_str!("../../data/hsakmt/page-differences");

/// A machine, a name, and the observer's groups to run, or none for all.
type Scenario = (&'static str, &'static str, &'static str);

/// Linux 6.12 has no working SVM with large pages, so this is the one that they must match.
const NO_SVM: Scenario = ("no-svm", "no-svm", "");
/// A name with `=` is also a variable to set.
#[rustfmt::skip]
const SCENARIOS: [Scenario; 20] = [
    NO_SVM,
    ("gfx1100", "gfx1100", "topology queues queue-control device"),
    ("small-bar", "small-bar", "topology allocation sizes scratch dmabuf libdrm queues"),
    ("gfx1102", "gfx1102", ""),
    ("gfx1102", "HSA_OVERRIDE_GFX_VERSION=11.0.0", "topology queues"),
    ("gfx1102", "HSA_OVERRIDE_GFX_VERSION=11.0", "topology"),
    ("gfx1102", "HSA_OVERRIDE_GFX_VERSION=11.0.0x", "topology"),
    ("gfx1102", "HSA_OVERRIDE_GFX_VERSION=64.0.0", "topology"),
    ("gfx1102", "HSA_OVERRIDE_GFX_VERSION=", "topology"),
    ("gfx1102", "HSA_USE_SVM=0", "registration queues"),
    ("gfx1102", "HSA_USERPTR_FOR_PAGED_MEM=0", "allocation dmabuf"),
    ("gfx1102", "HSA_DISABLE_CACHE=1", "allocation"),
    ("gfx1102", "HSA_CHECK_USERPTR=1", "bad-registration"),
    ("gfx1102", "HSA_SVM_GUARD_PAGES=0", "placement"),
    ("gfx1102", "HSA_SVM_GUARD_PAGES=20", "placement"),
    ("gfx1102", "HSA_MAX_VA_ALIGN=18", "placement"),
    ("gfx1102", "HSA_RESERVE_SVM=1", "placement sizes"),
    ("gfx1102", "HSA_ZFB=1", "allocation queues"),
    ("gfx1102", "HSAKMT_DEBUG_LEVEL=7", "reopening"),
    // Last, since its parameter stays set until the test ends.
    ("gfx1102", "no-sizes", "queues"),
];

pub(super) fn tests() -> Vec<Test> {
    let mut tests = Vec::from_iter(SCENARIOS.map(|scenario @ (on, name, _)| {
        let name = if name == on { "defaults" } else { name };
        test(on, &format!("observe::{name}"), move |guest| {
            compare(guest, &[scenario])?.verdict(|_| false)
        })
    }));
    tests.push(test("gfx1102", "observe::every_rule_is_needed", |guest| {
        compare(guest, &SCENARIOS)?.verdict(|_| true)
    }));
    tests.extend(["16k", "64k"].map(|on| test(on, "observe", |guest| against_4k(guest, on))));
    tests
}

fn observe(guest: &mut Guest, side: Side, line: &str) -> Result<String> {
    let output = side.run(guest, line)?;
    // With 1 it has run every group, and the transcript says what is wrong.
    ensure!(output.status <= 1, "the observer stopped early");
    ensure!(!output.stdout.is_empty(), "nothing was observed");
    Ok(output.stdout)
}

/// AMD's and ours. The first test to ask records them, in its own guest if that is the right one.
fn transcripts(guest: &mut Guest, (on, name, groups): Scenario) -> Result<[String; 2]> {
    let folder = fixture::built(&format!("hsakmt/transcripts/{name}"), |folder| {
        let variable = if name.contains('=') { name } else { "" };
        let line = format!("{variable} observe {groups}");
        let record = |guest: &mut Guest| {
            guest.install(observer()?)?;
            if name == "no-sizes" {
                guest.set("lab_hide_cwsr_size", 1)?;
            }
            fs::create_dir_all(folder)?;
            for (file, side) in [("amd", AMDS), ("ours", OURS)] {
                fs::write(folder.join(file), observe(guest, side, &line)?)?;
            }
            Ok(())
        };
        match guest.machine == machine(on) {
            true => record(guest),
            false => machine(on).boot(|guest| {
                guest.install(fixture::libhsakmt()?)?;
                record(guest)
            }),
        }
    })?;
    let read = |side| fs::read_to_string(folder.join(side));
    Ok([read("amd")?, read("ours")?])
}

fn compare(guest: &mut Guest, scenarios: &[Scenario]) -> Result<Differences> {
    let mut differences = Differences::parse(DIFFERENCES)?;
    for &scenario in scenarios {
        let [amds, ours] = transcripts(guest, scenario)?;
        differences.compare(scenario.1, &amds, &ours);
    }
    Ok(differences)
}

fn against_4k(guest: &mut Guest, size: &str) -> Result<()> {
    guest.install(observer()?)?;
    let large = observe(guest, OURS, "observe")?;
    fs::write(test_folder().join("ours"), &large)?;
    let [_, small] = transcripts(guest, NO_SVM)?;
    let mut differences = Differences::parse(PAGE_DIFFERENCES)?;
    differences.compare(size, &small, &large);
    // A rule that starts with a page size says nothing of another.
    differences.verdict(|rule| !rule.starts_with(char::is_numeric) || rule.starts_with(size))
}
