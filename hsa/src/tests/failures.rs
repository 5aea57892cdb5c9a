//! Every call to the driver fails in turn.

use std::sync::Arc;

use kfd_sim::{Audit, Ledger, Outage};
use kfd_sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Errno, Kfd};

use super::rig::{Rig, board, connect};
use crate::boundary::Outcome;

fn work(rig: &Rig) -> Outcome {
    for &gpu in &rig.gpus {
        let (queue, done) = (rig.queue(gpu, (None, 0))?, rig.make_signal(1)?);
        let barrier = Barrier {
            header: Header::new(
                PacketType::BARRIER_AND,
                true,
                FenceScope::SYSTEM,
                FenceScope::SYSTEM,
            ),
            completion_signal: done,
            ..Default::default()
        };
        rig.publish(queue, &barrier)?;
        rig.await_value(done, 0);
        rig.transfer(
            (rig.alloc(gpu, 64)?, gpu),
            (rig.alloc(rig.cpu, 64)?, rig.cpu),
            64,
        )?;
        rig.fill(rig.alloc(gpu, 64)?, 0, 16)?;
    }
    Ok(())
}

/// How many of each kind of thing are live after a shutdown.
fn census(ledger: &Ledger) -> [usize; 3] {
    assert_eq!(ledger.misuses, [""; 0]);
    [
        ledger.handles.len(),
        ledger.queues.len(),
        ledger.reservations.len(),
    ]
}

/// Starts, works and shuts down, and then does so again with no failures.
fn cycle(audit: &Arc<Audit>, kfd: &Kfd) -> [usize; 3] {
    let start = || Rig::on(audit.clone(), kfd.clone(), &[]);
    let first = start().inspect(|rig| _ = work(rig));
    audit.recover();
    let rig = first.unwrap_or_else(|_| start().unwrap());
    rig.empty();
    rig.open();
    work(&rig).unwrap();
    rig.finish();
    census(&audit.ledger())
}

#[test]
fn a_failure_leaves_nothing_behind_and_a_second_try_works() {
    let board = board(&["gfx1102", "gfx1100"], 16);
    let (audit, kfd) = connect(&board);
    let before = audit.calls().len();
    let rig = Rig::on(audit.clone(), kfd, &[]).unwrap();
    work(&rig).unwrap();
    let calls = audit.calls().len() - before;
    rig.finish();
    let clean = census(&audit.ledger());
    // The event page and a slab of signals, and each GPU's trap handler and own signals.
    assert_eq!(clean, [6, 0, 6]);

    for nth in 1..=calls {
        let (audit, kfd) = connect(&board);
        audit.fail_nth(nth, Errno::ENOMEM, Outage::Once);
        assert_eq!(
            cycle(&audit, &kfd),
            clean,
            "call {nth}: {:?}",
            audit.failed_calls()
        );
    }
}
