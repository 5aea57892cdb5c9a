//! Times trixie's ROCr, a bare C program (`kfd-test barrier`) and a release build of kfd-thunk at
//! the same work, in turns and in one boot. It fails if a target is missed.
//!
//! All three are linked dynamically with glibc. Start-up is counted from exec until the program
//! reports its packet complete, so no teardown is included. The lab's time is emulated, so a ratio
//! holds only under QEMU, on an idle host. Only the counts of system calls carry over to a board.

use std::collections::HashMap;
use std::env;

use anyhow::Result;
use harness::speed::{install_clients, median, system_calls, time_starts, times, weigh};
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
    vec![
        Test::in_guest("thunk::start_up", machine.clone(), start_up).bench(),
        Test::in_guest("thunk::against_rocr", machine, operations).bench(),
    ]
}

/// Installs a program of `tests/clients/speed`, with a release build of kfd-thunk.
pub(crate) fn install_rust(guest: &mut Guest, name: &str) -> Result<()> {
    cmd!("cross/cargo build --locked --release -p kfd-thunk").succeed()?;
    let built = work().with_file_name("cross/aarch64-unknown-linux-gnu/release");
    let deps = format!("-L{}", built.join("deps").display());
    let macros = format!("-L{}", built.join("../../release/deps").display());
    let library = built.join("libkfd_thunk.rlib");
    let source = format!("tests/clients/speed/{name}.rs");
    let arguments = [&source, "-Copt-level=3", "-Clto=thin", &deps, &macros];
    guest.install(thunk_client(name, &library, &arguments)?)
}

fn start_up(guest: &mut Guest) -> Result<()> {
    install_clients(guest)?;
    install_rust(guest, "thunk")?;
    let [thunk, bare, rocr] = START;
    if let Some(qemu) = env::var_os("LAB_QEMU") {
        println!(
            "\nThe target is for the lab's own QEMU, and this is {}",
            qemu.display()
        );
    }

    let mut table = Table::new("kfd-thunk");
    let title = "Start to first completed packet, ms";
    let medians = time_starts(guest, [thunk, bare], 20)?;
    table.row(title, medians, "bare C", Some(1.2));
    table.row(title, time_starts(guest, [thunk, rocr], 2)?, "ROCr", None);
    guest.set_file("/proc/sys/kernel/randomize_va_space", 0)?;
    let fixed = time_starts(guest, [thunk, bare], 20)?;
    table.row("  without address randomisation", fixed, "bare C", None);
    let mut calls = |line| system_calls(guest, line);
    let [thunk, bare, rocr] = [calls(thunk)?, calls(bare)?, calls(rocr)?];
    table.row("  system calls, in all", [thunk, bare], "bare C", None);
    table.row("  system calls, in all", [thunk, rocr], "ROCr", Some(0.2));
    table.finish()
}

/// The samples of each command line.
fn measure(guest: &mut Guest) -> Result<HashMap<String, Vec<f64>>> {
    let mut samples = HashMap::<_, Vec<_>>::new();
    let mut add = |line: String, new| samples.entry(line).or_default().extend(new);
    let both = |(_, work, _)| ["rocr", "thunk"].map(|peer| format!("{peer} {work}"));
    for _ in 0..rounds(5)? {
        let operations = OPERATIONS.into_iter().flat_map(both);
        for line in operations.chain(LIVE.map(String::from)) {
            add(line.clone(), times(guest, &line)?);
        }
        for peer in ["rocr", "thunk"] {
            add(format!("{peer} hold"), vec![weigh(guest, peer)?[1]]);
        }
    }
    Ok(samples)
}

fn operations(guest: &mut Guest) -> Result<()> {
    install_clients(guest)?;
    install_rust(guest, "thunk")?;
    let samples = measure(guest)?;
    let of = |line: &str| median(&samples[line]);
    let mut calls = |line: &str| system_calls(guest, line);

    let mut table = Table::new("kfd-thunk");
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
