//! Times what it costs a thread to submit kernels, with HIP on AMD's ROCr and with kfd-thunk, in
//! turns and in one boot. It fails if a target is missed.
//!
//! Both run the same kernel on a stream that is idle when a burst begins, and check its result. The
//! time is the submitting thread's own, so HIP's other threads count for nothing.

use anyhow::Result;
use harness::speed::{median, system_calls_in_bursts, times};
use harness::table::{Table, rounds};
use harness::{Guest, Machine, Test, captures, quote};

use crate::hip::build_for;
use crate::thunk_speed::install_rust;

const SUITE: &str = "experimental";

/// A title, the peers' arguments, and the most that ours may take of HIP's time.
const OPERATIONS: [(&str, &str, f64); 2] = [
    ("Launch a kernel", "launch 200", 0.2),
    ("Replay 200 kernels", "replay 200", 0.1),
];

pub(crate) fn tests() -> Vec<Test> {
    let machine = Machine::default().hip(SUITE);
    vec![Test::in_guest("thunk::against_hip", machine, bench).bench()]
}

fn medians(guest: &mut Guest, lines: &[String; 2]) -> Result<[f64; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    // A shared host is slow for seconds at a time, and fewer rounds let one such spell decide.
    for _ in 0..rounds(15)? {
        for (line, samples) in lines.iter().zip(&mut samples) {
            samples.extend(times(guest, line)?);
        }
    }
    Ok(samples.map(|all| median(&all)))
}

fn bench(guest: &mut Guest) -> Result<()> {
    guest.install(build_for("gfx1102", SUITE, "submit", "-O3")?)?;
    install_rust(guest, "stream")?;
    let code = quote(build_for("gfx1102", SUITE, "submit", "--genco")?);
    // AMD's thunk gives the GPU the CPU's addresses for memory that it pins.
    guest.provokes("is above the GPU's 47-bit aperture");
    guest.timeout = 600;

    let lines = |work: &str| [format!("stream {code} {work}"), format!("submit {work}")];
    let mut table = Table::new("kfd-thunk");
    for (title, work, most) in OPERATIONS {
        let polling = medians(guest, &lines(&format!("{work} poll")))?;
        table.row(&format!("{title}, ns"), polling, "HIP", Some(most));
        // Ours sleeps, and lets go of finished work, which the next burst is then spared.
        let lines = lines(work);
        table.row(
            "  after each library's own wait",
            medians(guest, &lines)?,
            "HIP",
            None,
        );

        let mut calls = |line| system_calls_in_bursts(guest, line);
        table.row(
            "  system calls, each",
            [calls(&lines[0])?, calls(&lines[1])?],
            "HIP",
            Some(0.0),
        );
        let printed = guest.succeed(&lines[0])?;
        let allocations = captures(r"^allocations: (\d+)", &printed)?
            .concat()
            .parse()?;
        table.row(
            "  heap allocations, in all",
            [allocations, 0.0],
            "none",
            Some(0.0),
        );
    }
    let clock = median(&times(guest, &format!("stream {code} nothing 1"))?);
    println!("Each burst includes {clock:.0} ns for reading the clock.");
    table.finish()
}
