//! Failing the Nth call of a bring-up, of a computation and of a teardown, for every N.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

use kfd_sim::{Audit, Outage};
use kfd_thunk::{Errno, Kfd, Launch, Memory, Result};

use crate::harness::{PATIENCE, assert_no_leaks, audit, eventually};

/// No real call gives this, so it cannot come from anywhere else.
const INJECTED: Errno = Errno::EDOM;
/// A computation gives some things back as it goes.
const RELEASES: [&str; 3] = [
    "DESTROY_QUEUE",
    "UNMAP_MEMORY_FROM_GPU",
    "FREE_MEMORY_OF_GPU",
];
const OUTAGES: [Outage; 2] = [Outage::Once, Outage::Exhausted];

/// Something to do on a connection. It returns what it has made.
type Scenario = fn(&Kfd) -> Result<Box<dyn Any>>;

fn play(
    scenario: Scenario,
    audit: &Arc<Audit>,
    connection: &mut Option<Kfd>,
) -> Result<Box<dyn Any>> {
    scenario(match connection {
        Some(kfd) => kfd,
        None => connection.insert(Kfd::with_door(audit.clone())?),
    })
}

/// Makes one of everything, and runs a packet.
fn bring_up(kfd: &Kfd) -> Result<Box<dyn Any>> {
    let gpu = kfd.acquire(0)?;
    let mut kinds = vec![Memory::GTT, Memory::USERPTR, Memory::VRAM];
    kinds.extend((gpu.node().has_large_bar() == Some(true)).then_some(Memory::VISIBLE_VRAM));
    let buffers = kinds.into_iter().map(|memory| gpu.alloc(memory, 100));
    let buffers = buffers.collect::<Result<Vec<_>>>()?;
    let has_mmio = kfd.page_size() == 4096 && gpu.gfx().major >= 9;
    let hdp = has_mmio.then(|| gpu.hdp()).transpose()?;

    let event = gpu.event()?;
    event.set()?;
    event.wait(PATIENCE)?;

    let (queue, signal) = (gpu.queue()?, gpu.signal(1)?);
    let work = queue.batch().decrement(&signal)?.submit()?;
    // Whether a wait would make a call depends on how fast the GPU is.
    eventually(|| work.is_complete().unwrap());
    queue.check()?;
    Ok(Box::new((buffers, hdp, event, queue, signal, work)))
}

/// Uses a constructor, the services, a stream and a recording. It needs a gfx1102.
fn compute(kfd: &Kfd) -> Result<Box<dyn Any>> {
    let gpu = kfd.acquire(0)?;
    let services = gpu.load(include_bytes!("../kernels/services.hsaco"))?;
    let mut stream = gpu.stream()?;
    let (out, copy) = (stream.upload(&[0u32])?, stream.zeros::<u32>(1)?);
    let launch = Launch::new(&services.kernel("declares")?, [1], [1]).array(&out);
    let mut recording = stream.recording();
    // SAFETY: the kernel touches one word.
    unsafe {
        stream.launch(&launch)?;
        recording.launch(&launch)?;
    }
    recording.copy(&copy, &out)?;
    stream.replay(&mut recording)?;
    assert_eq!(stream.read(&copy)?, [42]);
    let constructed = gpu.load(include_bytes!("../kernels/lifetime.co"))?;
    Ok(Box::new((stream, recording, constructed)))
}

/// Returns false if the scenario has fewer than `n` calls.
fn fail_call(scenario: Scenario, audit: &Arc<Audit>, n: usize, outage: Outage) -> bool {
    let mut connection = None;
    audit.fail_nth(n, INJECTED, outage);
    let result = play(scenario, audit, &mut connection);
    audit.recover();
    let Some(call) = audit.failed_calls().first().copied() else {
        result.unwrap();
        return false;
    };
    println!("failed call {n}, {call}, {outage:?}");
    if RELEASES.contains(&call) {
        // What the driver would not take back is leaked, as in a teardown.
        drop(result);
        assert_eq!(audit.ledger().misuses, [""; 0]);
        return true;
    }
    if call == "munmap" {
        // Another simulator in this process had the addresses that the thunk wanted, and the
        // kernel's substitute could not be given back. That costs the addresses and no more.
        drop(result);
        let leaks = audit.ledger().leaks();
        assert_eq!((leaks.reservations.len(), leaks.handles.len()), (1, 0));
        return true;
    }
    match result {
        Err(error) => assert_eq!(error.errno(), Some(INJECTED), "{error}"),
        // Work that has finished counts, whatever became of the sleep.
        Ok(_) => assert_eq!(call, "WAIT_EVENTS", "the failure was swallowed"),
    }
    assert_no_leaks(audit);

    drop(play(scenario, audit, &mut connection).expect("the retry failed"));
    drop(connection);
    assert_no_leaks(audit);
    true
}

mod simulated {
    use kfd_sim::{Board, Sim};

    use super::*;
    use crate::machines::{KIB, describe, machine};

    fn boards() -> [Board; 3] {
        [
            machine("gfx1102", "6.17.0", 4 * KIB),
            machine("gfx1201", "7.3.0", 64 * KIB),
            machine("gfx803", "6.1.0", 4 * KIB),
        ]
    }

    fn boot(board: &Board) -> Arc<Audit> {
        audit(Sim::new(board, &[]).unwrap())
    }

    #[test]
    fn every_call_of_a_bring_up_can_fail() {
        for board in boards() {
            println!("on {}", describe(&board));
            for outage in OUTAGES {
                let failures = (1..).take_while(|&n| fail_call(bring_up, &boot(&board), n, outage));
                assert!(failures.count() > 40);
            }
        }
    }

    #[test]
    fn every_call_of_a_computation_can_fail() {
        let [board, ..] = boards();
        for outage in OUTAGES {
            let failures = (1..).take_while(|&n| fail_call(compute, &boot(&board), n, outage));
            assert!(failures.count() > 100);
        }
    }

    #[test]
    fn a_failed_teardown_may_leak_but_releases_nothing_out_of_order() {
        let fail_teardown = |scenario, board, n, outage| {
            let audit = boot(board);
            let all = play(scenario, &audit, &mut None).unwrap();
            audit.fail_nth(n, INJECTED, outage);
            drop(all);
            assert_eq!(audit.ledger().misuses, [""; 0], "call {n}, {outage:?}");
            !audit.failed_calls().is_empty()
        };
        let boards = boards();
        let bring_ups = boards.iter().map(|board| (bring_up as Scenario, board));
        for (scenario, board) in bring_ups.chain([(compute as Scenario, &boards[0])]) {
            for outage in [Outage::Once, Outage::Total] {
                let failures = (1..).take_while(|&n| fail_teardown(scenario, board, n, outage));
                assert!(failures.count() > 20);
            }
        }
    }
}

mod lab {
    use std::fs;

    use kfd_thunk::door::Linux;

    use super::*;
    use crate::harness::{in_lab, own_case, run_case};

    const NO_SUCH_CALL: &str = "there is no such call";

    #[test]
    #[ignore = "needs the real driver: `cargo lab` runs it"]
    fn every_call_of_a_bring_up_can_fail() {
        fail_each_call(bring_up);
    }

    #[test]
    #[ignore = "needs the real driver: `cargo lab` runs it"]
    fn every_call_of_a_computation_can_fail() {
        fail_each_call(compute);
    }

    fn fail_each_call(scenario: Scenario) {
        assert!(in_lab(), "this needs the real driver, and KFD_LAB=1");
        let Some(case) = own_case() else {
            for outage in 0..OUTAGES.len() {
                let exists = |n: &usize| !run_case(&format!("{outage} {n}")).contains(NO_SUCH_CALL);
                assert!((1..).take_while(exists).count() > 40);
            }
            return;
        };
        let (outage, n) = case.split_once(' ').unwrap();
        let outage = OUTAGES[outage.parse::<usize>().unwrap()];
        let audit = audit(Linux);
        if !fail_call(scenario, &audit, n.parse().unwrap(), outage) {
            println!("{NO_SUCH_CALL}");
        }

        if audit
            .failed_calls()
            .iter()
            .any(|call| RELEASES.contains(call) || *call == "munmap")
        {
            return;
        }

        // The kernel's own books agree with the audit's: only the event page is mapped.
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        assert_eq!(maps.matches(" /dev/").count(), 1, "{maps}");
    }
}
