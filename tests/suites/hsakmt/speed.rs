//! Times the same programs on both libraries, in turns and in one boot. It fails if ours is slower.
//!
//! Start-up is a fresh process, from exec until its first packet completes. In the other rows, one
//! operation allocates a buffer, maps it and frees one. ROCr cuts small VRAM buffers from a
//! block of its own, so that row shows only the noise.
//!
//! The lab's time is emulated, so a ratio holds only under QEMU, on an idle host. Only the counts
//! of system calls carry over to a board.

use anyhow::Result;
use harness::speed::{install_clients, system_calls, times};
use harness::table::{Table, rounds};
use harness::{Guest, Test, fixture};

use super::setup::{AMDS, CLIENTS, OURS, machine, with_thunk};

const START: &str = "rocr barrier";
#[rustfmt::skip]
const ROWS: [(&str, &str); 13] = [
    ("ROCr: exec, hsa_init, a queue, a packet", START),
    ("ROCr: 4 KiB of host memory", "rocr gtt 4 4096"),
    ("ROCr: 8 MiB of host memory", "rocr gtt 1 8388608"),
    ("ROCr: 4 KiB of VRAM", "rocr vram 128 4096"),
    ("ROCr: 8 MiB of VRAM", "rocr vram 1 8388608"),
    ("thunk: 4 KiB, paged", "allocate paged 4096 4"),
    ("thunk: 8 MiB, paged", "allocate paged 8388608 1"),
    ("thunk: 4 KiB, pinned", "allocate pinned 4096 4"),
    ("thunk: 8 MiB, pinned", "allocate pinned 8388608 1"),
    ("thunk: 4 KiB of VRAM", "allocate vram 4096 4"),
    ("thunk: 8 MiB of VRAM", "allocate vram 8388608 1"),
    ("thunk: 4 KiB of VRAM among 2,000", "allocate vram 4096 4 2000"),
    ("thunk: 4 KiB, pinned, among 2,000", "allocate pinned 4096 4 2000"),
];

pub(super) fn tests() -> Vec<Test> {
    // With a second processor, most of an operation's time is the host waking that one up.
    let machine = machine("gfx1102").with("--cpus 1");
    vec![Test::in_guest("hsakmt::against_amds", machine, bench).bench()]
}

fn bench(guest: &mut Guest) -> Result<()> {
    let rounds = rounds(5)?;
    install_clients(guest)?;
    let allocate = with_thunk(vec![format!("{CLIENTS}/allocate.c").into()])?;
    guest.install(fixture::c_client("allocate", &allocate)?)?;
    guest.install(fixture::libhsakmt()?)?;
    // The proof of which library is loaded takes time of its own, so it comes first.
    for side in [AMDS, OURS] {
        side.run(guest, START)?.success()?;
        side.run(guest, "allocate vram 4096 1")?.success()?;
    }

    let mut table = Table::new("ours");
    for (title, line) in ROWS {
        // A start gives one sample, and the others give several.
        let (timed, turns) = match line {
            START => (format!("stopwatch {line}"), 4 * rounds),
            _ => (line.into(), rounds),
        };
        // The variable is for the client, so it goes through strace's -E.
        let our_calls = system_calls(guest, &format!("-E {}", OURS.command(line)))?;
        let amds_calls = system_calls(guest, &format!("-E {}", AMDS.command(line)))?;
        let (mut ours, mut amds) = (Vec::new(), Vec::new());
        for turn in 0..turns {
            let mut order = [(AMDS, &mut amds), (OURS, &mut ours)];
            // Neither is always first.
            order.rotate_left(turn % 2);
            for (side, samples) in order {
                let nanoseconds = times(guest, &side.command(&timed))?;
                samples.extend(nanoseconds.iter().map(|time| time / 1e3));
            }
        }
        table.race(&format!("{title}, us"), [&ours, &amds], "AMD's");
        table.row("  system calls", [our_calls, amds_calls], "AMD's", None);
    }
    table.finish()
}
