//! AMD's own suite, with each test in a process of its own on each library.
//!
//! A test fails if it passes on AMD's library and not on ours, unless `kfdtest-list` gives a
//! reason. Nothing excuses a crash, a hang or a kernel warning that only ours has.

use std::collections::BTreeSet;
use std::env;

use anyhow::{Result, bail, ensure};
use harness::{Guest, Output, Run, Test, cache, cmd, fixture, inapplicable};
use regex::Regex;

use super::setup::{AMDS, CLIENTS, OURS, SUITE, Side, guest_libraries, machine, thunk_source};
use crate::differences::{rules_with_reasons, wildcard};

const NAMES: &str = include_str!("../../data/hsakmt/kfdtest-names");
const LIST: &str = include_str!("../../data/hsakmt/kfdtest-list");
/// kfdtest reports a test that does not apply as passed. Only its log tells.
const SKIPS: &str = "Skipping test|Skip test|skipping the test|Test is skipped|Exiting[.]$|\
    SVM API not supported|Failed to (get gpu node|allocate system buffer)";

pub(super) fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for on in ["gfx1102", "16k"] {
        // Several tests fill all the memory that there is.
        let machine = || machine(on).with("--memory 2048");
        let title = |name: &str| format!("hsakmt::{on}::kfdtest::{name}");
        tests.push(Test::in_guest(title("it_starts"), machine(), starts));
        tests.extend(names(NAMES).into_iter().map(|name| {
            let is_named = env::args().any(|argument| argument == title(&name));
            Test::in_guest(title(&name), machine(), move |guest| {
                compare(guest, &name, is_named)
            })
        }));
    }
    tests.into_iter().map(Test::slow).collect()
}

/// The full names in gtest's own listing, or in `kfdtest-names`.
fn names(listing: &str) -> Vec<String> {
    let lines = listing.lines().filter_map(|line| line.split('#').next());
    let (mut suite, mut names) = ("", Vec::new());
    for word in lines.flat_map(str::split_whitespace) {
        match word.ends_with('.') {
            true => suite = word,
            false => names.push(format!("{suite}{word}")),
        }
    }
    names
}

/// The reason that `kfdtest-list` gives for a test, under a kind of rule.
fn reason(kind: &str, name: &str) -> Result<Option<&'static str>> {
    for (rule, reason) in rules_with_reasons(LIST)? {
        if let Some(patterns) = rule.strip_prefix(kind) {
            let patterns = Vec::from_iter(patterns.split_whitespace().map(wildcard)).join("|");
            if Regex::new(&format!("^({patterns})$"))?.is_match(name) {
                return Ok(Some(reason));
            }
        }
    }
    Ok(None)
}

/// Without this, a run in which every test fails on both libraries would have no failure.
fn starts(guest: &mut Guest) -> Result<()> {
    install(guest)?;
    for side in [AMDS, OURS] {
        let listing = side.run(guest, "LD_BIND_NOW=1 kfdtest --gtest_list_tests")?;
        assert_eq!(names(&listing.success()?), names(NAMES));
        let (end, _) = run(guest, side, "KFDOpenCloseKFDTest.OpenCloseKFD", 300)?;
        assert_eq!(end, End::Passes);
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
enum End {
    Passes,
    Skips(String),
    Fails,
    Crashes,
    Hangs,
}

/// A test that is named in full runs even if the list omits it, and has longer.
fn compare(guest: &mut Guest, name: &str, is_named: bool) -> Result<()> {
    if let Some(why) = reason("omit", name)?.filter(|_| !is_named) {
        return Err(inapplicable(why));
    }
    install(guest)?;
    let seconds = if is_named { 1800 } else { 300 };
    let (amds, amds_warnings) = run(guest, AMDS, name, seconds)?;
    let (ours, our_warnings) = run(guest, OURS, name, seconds)?;
    // Some tests provoke the driver, so a warning counts only if AMD's library does not get it too.
    let warnings = &our_warnings - &amds_warnings;
    ensure!(warnings.is_empty(), "only on ours: {warnings:#?}");

    let large = reason("large", name)?.filter(|_| !guest.machine.kernel.has_4k_pages());
    let excuse = large.or(reason("differs", name)?);
    let ends = format!("AMD's {amds:?}, ours {ours:?}");
    match (&amds, &ours) {
        (_, End::Passes) => Ok(()),
        (_, End::Fails | End::Crashes | End::Hangs) if large.is_some() => bail!(ends),
        (_, End::Crashes | End::Hangs) if ours != amds => bail!(ends),
        (End::Passes, _) | (End::Skips(_), End::Fails) if excuse.is_none() => bail!(ends),
        (_, End::Skips(why)) => Err(inapplicable(excuse.unwrap_or(why))),
        _ => Err(inapplicable(
            excuse.unwrap_or("it passes on neither library"),
        )),
    }
}

/// How a test ends, and the kernel's warnings meanwhile. The virtual GPU's complaints are left out,
/// since kfdtest submits work that it does not model.
fn run(guest: &mut Guest, side: Side, name: &str, seconds: u64) -> Result<(End, BTreeSet<String>)> {
    guest.timeout = seconds + 30;
    let line = format!("timeout {seconds} kfdtest --gtest_filter={name} 2>&1");
    let output = side.run_unjudged(guest, &line)?;
    let warning = Regex::new("(WARNING|BUG):.*")?;
    let varying = Regex::new(" CPU: [0-9]+ PID: [0-9]+|,? CPU#[0-9]+.*")?;
    let warnings = warning.find_iter(&output.log);
    let warnings = warnings.map(|found| varying.replace_all(found.as_str(), "").into());
    Ok((end(name, &output)?, warnings.collect()))
}

fn end(name: &str, output: &Output) -> Result<End> {
    const KILLED: i32 = 128 + 9;
    const TERMINATED: i32 = 128 + 15;
    let text = &output.stdout;
    // A forked child's failure need not reach the exit status.
    let is_ok = text.contains("[       OK ]") && !text.contains(": Failure\n");
    let skips = Regex::new(SKIPS)?;
    let said = text.lines().rfind(|line| skips.is_match(line));
    let said = said.and_then(|line| line.rsplit("] ").next());
    Ok(match output.status {
        0 if is_ok => match said.or(reason("returns", name)?) {
            Some(why) => End::Skips(Regex::new(r"\x1b\[[0-9;]*m")?.replace_all(why, "").into()),
            None => End::Passes,
        },
        TERMINATED => End::Hangs,
        // SIGKILL is what a test gets for outgrowing the guest.
        KILLED | ..=128 => End::Fails,
        _ => End::Crashes,
    })
}

/// The size of a page is compiled in. That takes minutes, so the program is kept in the cache.
fn install(guest: &mut Guest) -> Result<()> {
    let size = guest.machine.kernel.page_kib << 10;
    let program = fixture::once(&format!("kfdtest for pages of {size}"), || {
        fixture::host_packages("g++-aarch64-linux-gnu make")?;
        let packages = "googletest libdrm-dev libnuma-dev";
        let root = fixture::debian_packages("kfdtest", SUITE, packages)?;
        let (thunk, libraries) = (thunk_source()?, guest_libraries()?);
        let (shift, size) = (size.ilog2().to_string(), size.to_string());
        let release = thunk.file_name().unwrap_or_default();
        let out = cache().join("kfdtest").join(release).join(&size);
        let mut make = cmd!(
            "make -sf {CLIENTS}/kfdtest.mk OUT={out} THUNK={thunk} USR={root}/usr
            LIBRARIES={libraries} PAGE_SHIFT={shift} PAGE_SIZE={size}"
        );
        make.succeed().map(|_| out.join("kfdtest"))
    })?;
    guest.install(fixture::libhsakmt()?)?;
    guest.install(program)
}
