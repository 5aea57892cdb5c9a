//! AMD's own suite for its runtime, with each test in a process of its own on each runtime.
//!
//! It fails if a test passes on AMD's runtime and not on ours, unless `rocrtst-list` gives a
//! reason. Nothing excuses a crash or a hang that only ours has, or a kernel warning on ours.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, ensure};
use harness::{Guest, Machine, Output, Run, Test, cache, cmd, fixture, quote, test_folder};
use regex::Regex;

use super::setup::Runtime::{self, Amds, Ours};
use crate::differences::{rules_with_reasons, wildcard};

const LIST: &str = include_str!("../../data/hsa/rocrtst-list");
/// Its ROCr is the release that rocrtst is taken from.
const SUITE: &str = "sid";
const SECONDS: u64 = 240;
/// rocrtst reports these as passed. Its other skips are of one pool among several.
const SKIPS: &str = "not large bar|not supported on this system|skipped siliently";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum End {
    Passes,
    Skips,
    Fails,
    Crashes,
    Hangs,
}

pub(super) fn tests() -> Vec<Test> {
    let machine = Machine::default().rocm(SUITE).with("--memory 8192");
    vec![Test::in_guest("hsa::rocrtst", machine, compare).slow()]
}

/// `KFD_ROCRTST` picks tests by a pattern of gtest's, and runs them even if the list omits them.
fn compare(guest: &mut Guest) -> Result<()> {
    let chosen = env::var("KFD_ROCRTST").ok();
    let names = names(guest, chosen.as_deref().unwrap_or("*"))?;
    ensure!(!names.is_empty(), "rocrtst lists no tests");
    let (mut counts, mut wrong) = ([BTreeMap::new(), BTreeMap::new()], Vec::new());
    for name in &names {
        if let Some(why) = reason("omit", name)?.filter(|_| chosen.is_none()) {
            println!("{name:54} skipped: {why}");
            continue;
        }
        let ends @ [amds, ours] = [run(guest, Amds, name)?, run(guest, Ours, name)?];
        let excuse = reason("differs", name)?;
        let line = format!("{name:54} AMD's {amds:?}, ours {ours:?}");
        println!("{line}");
        let is_worse = ours > amds && (ours > End::Fails || excuse.is_none());
        if is_worse || excuse.is_some() && ours == End::Passes {
            wrong.push(line);
        }
        for (count, end) in counts.iter_mut().zip(ends) {
            *count.entry(end).or_insert(0) += 1;
        }
    }
    let [amds, ours] = &counts;
    println!("of {} tests: AMD's {amds:?}, ours {ours:?}", names.len());
    ensure!(wrong.is_empty(), "not as the list says: {wrong:#?}");
    ensure!(ours.contains_key(&End::Passes), "none passes on ours");
    Ok(())
}

/// The full names in gtest's own listing.
fn names(guest: &mut Guest, pattern: &str) -> Result<Vec<String>> {
    let line = command(&format!("--gtest_list_tests --gtest_filter='{pattern}'"))?;
    let listing = Amds.run(guest, &line)?.success()?;
    let (mut suite, mut names) = ("", Vec::new());
    for word in listing.split_whitespace() {
        match word.ends_with('.') {
            true => suite = word,
            false => names.push(format!("{suite}{word}")),
        }
    }
    Ok(names)
}

/// The reason that `rocrtst-list` gives for a test, under a kind of rule.
fn reason(kind: &str, name: &str) -> Result<Option<&'static str>> {
    for (rule, reason) in rules_with_reasons(LIST)? {
        let patterns = rule.strip_prefix(kind).unwrap_or_default();
        for pattern in patterns.split_whitespace().map(wildcard) {
            if Regex::new(&format!(r"\.{pattern}$"))?.is_match(name) {
                return Ok(Some(reason));
            }
        }
    }
    Ok(None)
}

/// The virtual GPU's complaints are left out, since rocrtst submits bad packets on purpose.
fn run(guest: &mut Guest, runtime: Runtime, name: &str) -> Result<End> {
    guest.timeout = SECONDS + 120;
    guest.provokes("amdgpu lab:");
    let line = command(&format!(
        "--gtest_also_run_disabled_tests --gtest_filter={name} 2>&1"
    ))?;
    let output = runtime.run(guest, &line)?;
    fs::write(
        test_folder().join(format!("{name}.{runtime:?}")),
        &output.stdout,
    )?;
    let end = end(&output)?;
    // What a killed test held can take the driver long to free.
    if end == End::Hangs {
        guest.power_off()?;
    }
    Ok(end)
}

fn end(output: &Output) -> Result<End> {
    const TERMINATED: i32 = 128 + 15;
    let text = &output.stdout;
    // A forked child's failure need not reach the exit status.
    let is_ok = text.contains("[       OK ]") && !text.contains(": Failure\n");
    Ok(match output.status {
        0 if is_ok && Regex::new(SKIPS)?.is_match(text) => End::Skips,
        0 if is_ok => End::Passes,
        TERMINATED => End::Hangs,
        ..=128 => End::Fails,
        _ => End::Crashes,
    })
}

/// A command that starts rocrtst in the folder where it finds its kernels.
fn command(options: &str) -> Result<String> {
    let folder = quote(built()?);
    Ok(format!(
        "cd {folder} && timeout {SECONDS} ./rocrtst {options}"
    ))
}

/// This takes minutes, so it is kept in the cache.
fn built() -> Result<PathBuf> {
    fixture::once("rocrtst", || {
        fixture::host_packages("g++-aarch64-linux-gnu make clang-22 lld-22")?;
        let packages =
            "googletest libhwloc-dev libhwloc15 libudev1 libcap2 libnuma-dev librocm-smi-dev";
        let root = fixture::debian_packages("rocrtst", "trixie", packages)?;
        let bitcode = fixture::debian_packages("device-libs", SUITE, "rocm-device-libs-21")?;
        let source = crate::patches::source::pristine("rocr-6.4.3")?;
        let runtime = fixture::rocm_root(SUITE)?;
        let out = cache()
            .join("rocrtst")
            .join(source.file_name().unwrap_or_default());
        let mut make = cmd!(
            "make -sf tests/clients/hsa/rocrtst/Makefile OUT={out} ROCR={source} USR={root}/usr
            RUNTIME={runtime}/usr LLVM=/usr/lib/llvm-22/bin
            BITCODE={bitcode}/usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode"
        );
        make.succeed().map(|_| out)
    })
}
