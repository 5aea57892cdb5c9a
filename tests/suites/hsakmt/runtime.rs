//! The library's symbols, Debian's ROCr on it, and what it promises to print.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::{Guest, Output, Run, Test, captures, cmd, fixture, test_folder};

use super::setup::{AMDS, CLIENTS, OURS, SUITE, guest_libraries, observer, test};

/// A name, the check, and its machines.
type Check = (&'static str, fn(&mut Guest) -> Result<()>, &'static str);

/// The first row orders the boots. One of gfx1102's tests reads what those before it have recorded.
#[rustfmt::skip]
const CHECKS: [Check; 9] = [
    ("hsa-test_passes_in_silence", hsa_test, "gfx1100 no-svm small-bar gfx1102 16k 64k"),
    ("rocminfo_is_the_same_on_both", rocminfo, "gfx1100 gfx1102"),
    ("rocrs_rarer_paths_pass_in_silence", rarer_paths, "gfx1102 16k 64k"),
    ("the_override_passes_on_ours", override_passes, "gfx1102 16k 64k"),
    ("the_override_fails_on_amds", override_fails, "gfx1102"),
    ("what_is_unsupported_says_so", unsupported, "gfx1102"),
    ("a_refusal_is_explained_once", refusal, "gfx1102"),
    ("rust_log_traces_every_call", trace, "gfx1102"),
    ("debug_level_7_makes_both_say_more", debug_level, "gfx1102"),
];

pub(super) fn tests() -> Vec<Test> {
    let mut tests = vec![
        Test::new("hsakmt::symbols::ours_exports_what_amds_does", || {
            same_as_amds(symbols("defined", fixture::libhsakmt()?)?)
        }),
        Test::new("hsakmt::symbols::the_observer_calls_them_all", || {
            let mut called = symbols("undefined", observer()?)?;
            called.retain(|name| name.starts_with("hsaKmt"));
            same_as_amds(called)
        }),
    ];
    for (name, check, machines) in CHECKS {
        tests.extend(machines.split(' ').map(|on| test(on, name, check)));
    }
    tests
}

/// A file's `defined` or `undefined` symbols, each with its version.
fn symbols(kind: &str, file: PathBuf) -> Result<BTreeSet<String>> {
    let listed = cmd!("aarch64-linux-gnu-nm -D --{kind}-only --just-symbols {file}").succeed()?;
    let names = listed.lines().filter(|name| !name.starts_with("HSAKMT_1"));
    Ok(names.map(|name| name.replace("@@", "@")).collect())
}

fn same_as_amds(names: BTreeSet<String>) -> Result<()> {
    let odd = &names ^ &symbols("defined", guest_libraries()?.join("libhsakmt.so.1"))?;
    ensure!(!names.is_empty() && odd.is_empty(), "only one has {odd:?}");
    Ok(())
}

fn rocminfo(guest: &mut Guest) -> Result<()> {
    let amds = AMDS.run_unjudged(guest, "rocminfo 2>&1")?.success()?;
    let ours = OURS.run(guest, "rocminfo 2>&1")?;
    let unlike = amds.lines().zip(ours.stdout.lines()).find(|(a, b)| a != b);
    ensure!(amds == ours.stdout, "they differ, first in {unlike:?}");
    match guest.machine.has("gfx1100") {
        true => ours.expect(0, "Name: *gfx1100"),
        false => ours.expect(0, "Name: *gfx1102"),
    }
}

fn hsa_test(guest: &mut Guest) -> Result<()> {
    OURS.run(guest, "hsa-test >stdout")?.expect(0, r"\A\z")
}

fn rarer_paths(guest: &mut Guest) -> Result<()> {
    let source = format!("{CLIENTS}/rocr-paths.c");
    guest.install(fixture::rocr_client("rocr-paths", SUITE, &[source])?)?;
    OURS.run(guest, "rocr-paths")?.expect(0, r"\A\z")
}

/// The Orion O6 report: a gfx1102 poses as gfx1100, under the older rule for save areas. It runs
/// with the area's sizes in sysfs, and then without.
fn with_override(guest: &mut Guest, run: fn(&mut Guest, &str) -> Result<()>) -> Result<()> {
    for parameter in ["lab_strict_cwsr", "lab_hide_cwsr_size"] {
        guest.set(parameter, 1)?;
        run(guest, "HSA_OVERRIDE_GFX_VERSION=11.0.0 hsa-test")?;
    }
    Ok(())
}

fn override_passes(guest: &mut Guest) -> Result<()> {
    with_override(guest, |guest, line| OURS.run(guest, line)?.expect(0, ""))
}

fn override_fails(guest: &mut Guest) -> Result<()> {
    with_override(guest, |guest, line| {
        let output = AMDS.run_unjudged(guest, line)?;
        output.expect(1, "Queue create failed at hsaKmtCreateQueue")?;
        output.expect(1, "^FAILED")
    })
}

fn unsupported(guest: &mut Guest) -> Result<()> {
    guest.install(observer()?)?;
    OURS.run(guest, "observe unsupported")?.expect(0, "yes$")
}

/// Asks for two queues whose ring is not a power of two.
const REFUSAL: &str = "observe refusal >stdout";

fn refusal(guest: &mut Guest) -> Result<()> {
    guest.install(observer()?)?;
    let output = OURS.run(guest, REFUSAL)?;
    output.expect(0, r"\Alibhsakmt: .*power of two.*\n\z")
}

/// Both the program's calls, and those to KFD that strace sees.
fn trace(guest: &mut Guest) -> Result<()> {
    guest.install(observer()?)?;
    let line = format!("RUST_LOG=trace strace -f -e trace=ioctl -o ioctls {REFUSAL}");
    let output = OURS.run(guest, &line)?;
    output.expect(0, ": CREATE_QUEUE args=")?;

    let made = fs::read_to_string(test_folder().join("ioctls"))?;
    let mut traced = captures(": ([A-Z_]*) args=", &output.stderr)?;
    traced.retain(|name| !name.starts_with("AMDGPU_"));
    assert_eq!(traced, captures(".*AMDKFD_IOC_([A-Z_]*)", &made)?);
    assert_eq!(
        captures(r" hsaKmt(\w*)\(.*\) = ", &output.stderr)?.join(" "),
        "OpenKFD AcquireSystemProperties AllocMemory MapMemoryToGPU CreateQueue CreateQueue"
    );
    Ok(())
}

fn debug_level(guest: &mut Guest) -> Result<()> {
    guest.install(observer()?)?;
    let louder = format!("HSAKMT_DEBUG_LEVEL=7 {REFUSAL}");
    let lines = |output: Output| output.stderr.lines().count();
    assert!(lines(AMDS.run_unjudged(guest, &louder)?) > lines(AMDS.run_unjudged(guest, REFUSAL)?));
    assert!(lines(OURS.run(guest, &louder)?) > lines(OURS.run(guest, REFUSAL)?));
    Ok(())
}
