//! `start-up.c`: our runtime survives the failure of each system call with which it starts.

use anyhow::{Result, ensure};
use harness::{Guest, Kernel, Machine, Test, captures, fixture};

use super::setup::Runtime;

pub(super) fn tests() -> Vec<Test> {
    Vec::from(Kernel::CI.map(|kernel| {
        let name = format!("hsa::start_up::{kernel}::survives_each_failed_call");
        Test::in_guest(name, Machine::new(kernel).rocm("trixie"), survives).slow()
    }))
}

fn survives(guest: &mut Guest) -> Result<()> {
    let source = ["tests/clients/hsa/start-up.c"];
    guest.install(fixture::rocr_client("start-up", "trixie", &source)?)?;
    guest.timeout = 3600;
    let line = "GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0 start-up";
    let output = Runtime::Ours.run_witnessed(guest, line)?;
    output.expect(0, r"^\d+ calls were failed, and 0 turns went wrong$")?;
    // Otherwise the failures did not reach the runtime.
    let results = captures(r"^turn .*\): (.*)", &output.stdout)?;
    for wanted in ["hsa_init fails", "hsa_queue_create fails"] {
        ensure!(results.contains(&wanted), "in no turn was it that {wanted}");
    }
    Ok(())
}
