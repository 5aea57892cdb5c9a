//! Times trixie's ROCr, a bare C program (`kfd-test barrier`) and a release build of kfd-thunk at
//! the same work, in turns and in one boot. It fails if a target is missed.
//!
//! All three are linked dynamically with glibc. Start-up is counted from exec until the program
//! reports its packet complete, so no teardown is included. The lab's time is emulated, so a ratio
//! holds only under QEMU, on an idle host. Only the counts of system calls carry over to a board.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use harness::speed::{install_clients, median, system_calls, times};
use harness::table::{Table, rounds};
use harness::{Guest, Machine, Run, Test, cmd, work};

use crate::compare::thunk_client;

/// A title, the peers' arguments, and the most that ours may take of ROCr's time. ROCr takes long
/// over a GTT buffer, so those bursts are short.
const OPERATIONS: [(&str, &str, f64); 4] = [
    ("Publish one packet", "publish 256", 1.0),
    ("Allocate and free 4 KiB of GTT", "gtt 8", 0.5),
    ("Allocate and free 4 KiB of VRAM", "vram 128", 0.5),
    ("Make and free a signal", "signal 128", 0.5),
];
const START: [&str; 3] = ["thunk barrier", "kfd-test barrier", "rocr barrier"];
const LIVE: [&str; 2] = ["thunk live 512 100000", "thunk live 512 10000"];

pub(crate) fn tests() -> Vec<Test> {
    let machine = Machine::default().rocm("trixie");
    vec![Test::in_guest("thunk::against_rocr", machine, bench).bench()]
}

/// A Rust client with a release build of kfd-thunk.
pub(crate) fn release_client(name: &str, source: &str) -> Result<PathBuf> {
    cmd!("cross/cargo build --locked --release -p kfd-thunk").succeed()?;
    let built = work().with_file_name("cross/aarch64-unknown-linux-gnu/release");
    let deps = format!("-L{}", built.join("deps").display());
    let macros = format!("-L{}", built.join("../../release/deps").display());
    let arguments = [source, "-Copt-level=3", "-Clto=thin", &deps, &macros];
    thunk_client(name, &built.join("libkfd_thunk.rlib"), &arguments)
}

fn install_ours(guest: &mut Guest) -> Result<()> {
    guest.install(release_client("thunk", "tests/clients/speed/thunk.rs")?)
}

/// A peer's memory in KiB, less the context-save area. RSS leaves out GTT buffers, which are the
/// driver's pages. The area is one of those for kfd-thunk, and part of RSS for ROCr.
fn weigh(guest: &mut Guest, peer: &str) -> Result<f64> {
    let gtt = "cat /sys/class/drm/renderD128/device/mem_info_gtt_used";
    let printed = guest.succeed(format!(
        "grep ^cwsr_size /sys/class/kfd/kfd/topology/nodes/1/properties; {gtt}
        mkfifo /tmp/held; {peer} hold >/tmp/held & read _ </tmp/held; rm /tmp/held
        {gtt}; grep ^Rss: /proc/$!/smaps_rollup"
    ))?;
    let numbers = printed.split_whitespace().flat_map(str::parse::<f64>);
    let numbers = Vec::from_iter(numbers).try_into().ok();
    let [area, before, after, rss]: [f64; 4] = numbers.context("a figure is missing")?;
    Ok(rss + (after - before - area) / 1024.0)
}

/// The samples of each command line.
fn measure(guest: &mut Guest) -> Result<HashMap<String, Vec<f64>>> {
    let mut samples = HashMap::<_, Vec<_>>::new();
    let mut add = |line: String, new| samples.entry(line).or_default().extend(new);
    let both = |(_, work, _)| ["rocr", "thunk"].map(|peer| format!("{peer} {work}"));
    let [thunk, bare, rocr] = START;
    let turns = [rocr, bare, thunk, thunk, bare, thunk, bare, bare, thunk];
    for _ in 0..rounds(5)? {
        for line in turns.repeat(3) {
            add(line.into(), times(guest, &format!("stopwatch {line}"))?);
        }
        let operations = OPERATIONS.into_iter().flat_map(both);
        for line in operations.chain(LIVE.map(String::from)) {
            add(line.clone(), times(guest, &line)?);
        }
        for peer in ["rocr", "thunk"] {
            add(format!("{peer} hold"), vec![weigh(guest, peer)?]);
        }
    }
    Ok(samples)
}

fn bench(guest: &mut Guest) -> Result<()> {
    install_clients(guest)?;
    install_ours(guest)?;
    let samples = measure(guest)?;
    let of = |line: &str| median(&samples[line]);
    let mut calls = |line: &str| system_calls(guest, line);

    let mut table = Table::new("kfd-thunk");
    let [thunk, bare, rocr] = START.map(|line| of(line) / 1e6);
    let title = "Start to first completed packet, ms";
    table.row(title, [thunk, bare], "bare C", Some(1.2));
    table.row(title, [thunk, rocr], "ROCr", None);
    let [thunk, bare, rocr] = [calls(START[0])?, calls(START[1])?, calls(START[2])?];
    table.row("  system calls, in all", [thunk, bare], "bare C", None);
    table.row("  system calls, in all", [thunk, rocr], "ROCr", Some(0.2));
    for (title, work, most) in OPERATIONS {
        let (thunk, rocr) = (format!("thunk {work}"), format!("rocr {work}"));
        let (medians, counts) = ([of(&thunk), of(&rocr)], [calls(&thunk)?, calls(&rocr)?]);
        table.row(&format!("{title}, ns"), medians, "ROCr", Some(most));
        table.row("  system calls, each", counts, "ROCr", Some(0.0));
    }
    let title = "Replace one of 100,000 buffers, ns";
    table.row(title, LIVE.map(of), "10,000", Some(1.5));
    let memory = ["thunk hold", "rocr hold"].map(|line| of(line) / 1024.0);
    table.row("Memory less the save area, MiB", memory, "ROCr", Some(0.5));
    table.finish()
}
