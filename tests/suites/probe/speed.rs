//! What the tracer and the journal add to the `hsa` and `hip` stages.

use std::fs;

use anyhow::{Context, Result};
use harness::speed::median;
use harness::table::{Table, rounds};
use harness::{Guest, Machine, Test, checkout, fixture, test_folder};
use kfd_thunk::code::Bundle;

use super::client;

/// Its arguments are a socket, the stage, the GPU's PCI address and the library.
const BY_HAND: &str =
    "by-hand 9 hsa 0 256 libhsa-runtime64.so.1 <code && by-hand 9 hip 0 256 libamdhip64.so.6 <code";

pub(super) fn bench() -> Test {
    Test::in_guest(
        "probe::runtime_stages",
        Machine::default().hip("sid"),
        measure,
    )
    .bench()
}

fn seconds(guest: &mut Guest, line: &str) -> Result<f64> {
    let timed = format!("time -f %e -o /tmp/time sh -c '{line}' >/dev/null && cat /tmp/time");
    Ok(guest.succeed(timed)?.trim().parse()?)
}

/// The stages' time is that of a whole check, less that of one which stops before them. The journal
/// is on the host's disk.
fn measure(guest: &mut Guest) -> Result<()> {
    let sources = [
        "probe/client/main.c",
        "probe/client/hsa.c",
        "probe/client/hip.c",
    ];
    let options = [&sources[..], &["-Wl,--wrap=send,--wrap=read"]].concat();
    guest.install(client("by-hand", &options)?)?;
    guest.install(fixture::kfdprobe()?)?;
    let bundle = fs::read(checkout().join("probe/kernels/store_index.hsaco"))?;
    let mut entries = Bundle::parse(&bundle)?.entries.into_iter();
    let code = entries.find(|entry| entry.id.ends_with("gfx1102"));
    fs::write(
        test_folder().join("code"),
        code.context("no gfx1102 code")?.contents,
    )?;

    // The first run translates the libraries' code, and fills HIP's cache of kernels.
    seconds(guest, BY_HAND)?;
    let (mut stages, mut by_hand) = (Vec::new(), Vec::new());
    for _ in 0..rounds(5)? {
        let before = seconds(guest, "kfdprobe --journal journal --until shader")?;
        stages.push(seconds(guest, "kfdprobe --journal journal")? - before);
        by_hand.push(seconds(guest, BY_HAND)?);
    }
    let mut table = Table::new("kfdprobe");
    let medians = [median(&stages), median(&by_hand)];
    table.row("The hsa and hip stages, s", medians, "by hand", Some(1.5));
    table.finish()
}
