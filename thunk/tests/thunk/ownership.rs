//! Dropping, forgetting and failing to release. The audit judges the order.

use std::any::Any;
use std::mem;
use std::time::Duration;

use kfd_sim::Ledger;
use kfd_thunk::{Errno, Error, Memory};

use crate::harness::{MOMENT, PATIENCE, Rig, assert_fails, assert_runs_work, everywhere};
use crate::signals::wake_a_sleeper;

const WHOLE: Memory = Memory::GTT.dedicated();

fn is_live(rig: &Rig, address: u64) -> bool {
    let handles = rig.live().handles;
    handles.values().any(|buffer| buffer.contains(&address))
}

/// Drops a GPU, a queue, a signal, a buffer and the unfinished work that uses them, in the
/// `order`th of their 120 orders.
fn drop_in_order(rig: &Rig, mut order: usize) {
    let gpu = rig.gpu();
    let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
    let buffer = gpu.alloc(WHOLE, 8).unwrap();
    let in_use = [buffer.address(), gate.handle()];
    let batch = queue.batch().after_all([&gate]).unwrap();
    let work = batch.keep(&buffer).unwrap().submit().unwrap();

    let mut things: Vec<Box<dyn Any>> = vec![
        Box::new(gpu),
        Box::new(queue),
        Box::new(gate),
        Box::new(buffer),
        Box::new(work),
    ];
    for left in (1..=things.len()).rev() {
        drop(things.remove(order % left));
        order /= left;
        if !rig.live().queues.is_empty() {
            assert!(in_use.iter().all(|&address| is_live(rig, address)));
        }
    }
    assert_eq!(rig.live(), Ledger::default());
}

#[test]
fn things_can_be_dropped_in_a_sample_of_orders() {
    everywhere(|rig| {
        (0..120)
            .step_by(17)
            .for_each(|order| drop_in_order(rig, order));
    });
}

#[test]
fn work_holds_its_buffer_until_it_completes() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let buffer = gpu.alloc(WHOLE, 8).unwrap();
        let address = buffer.address();
        let batch = queue.batch().after_all([&gate]).unwrap();
        let work = batch.keep(&buffer).unwrap().submit().unwrap();
        drop(buffer);
        assert_fails!(work.wait(MOMENT), Error::Timeout(_));
        assert!(is_live(rig, address));

        gate.store(0).unwrap();
        work.wait(PATIENCE).unwrap();
        assert!(!is_live(rig, address));
    });
}

#[test]
fn a_queue_dropped_with_work_in_flight_stops_first_and_wakes_its_waiters() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let finished = queue.batch().submit().unwrap();
        finished.wait(PATIENCE).unwrap();
        let stuck = queue.batch().after_all([&gate]).unwrap().submit().unwrap();

        let destroy = || {
            let calls = rig.calls_of(|| drop(queue));
            let first = calls.iter().find(|&&name| name != "WAIT_EVENTS");
            assert_eq!(first, Some(&"DESTROY_QUEUE"));
        };
        let woken = wake_a_sleeper(rig, || stuck.wait(Duration::MAX), destroy);
        assert_fails!(woken, Error::QueueDestroyed);
        assert!(finished.is_complete().unwrap());
    });
}

#[test]
fn forgetting_a_queue_or_its_work_frees_nothing_that_the_gpu_uses() {
    everywhere(|rig| {
        rig.allow_leaks();
        let gpu = rig.gpu();
        let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let finished = gpu.signal(1).unwrap();
        let counter = gpu.signal_in(WHOLE, None, 1).unwrap();
        let address = counter.handle();
        let batch = queue.batch().after_all([&gate]).unwrap();
        let batch = batch.decrement(&counter).unwrap();
        mem::forget(batch.decrement(&finished).unwrap().submit().unwrap());
        mem::forget(queue);
        drop(counter);
        gpu.trim().unwrap();
        assert!(is_live(rig, address));

        gate.store(0).unwrap();
        finished.wait(PATIENCE).unwrap();
    });
}

#[test]
fn a_queue_that_will_not_stop_keeps_all_that_it_can_reach() {
    everywhere(|rig| {
        rig.allow_leaks();
        let gpu = rig.gpu();
        let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let (finished, buffer) = (gpu.signal(1).unwrap(), gpu.alloc(WHOLE, 8).unwrap());
        let batch = queue.batch().after_all([&gate]).unwrap();
        let batch = batch.keep(&buffer).unwrap().decrement(&finished).unwrap();
        batch.submit().unwrap();
        drop(buffer);

        let before = rig.live();
        rig.audit.fail_next("DESTROY_QUEUE", Errno::ETIME);
        assert_eq!(queue.destroy().unwrap_err().errno(), Some(Errno::ETIME));
        assert_eq!(rig.live(), before);

        // It does run on, and finds everything in place.
        gate.store(0).unwrap();
        finished.wait(PATIENCE).unwrap();
        assert_runs_work(&gpu);
    });
}

#[test]
fn a_buffer_that_will_not_go_keeps_its_addresses() {
    everywhere(|rig| {
        rig.allow_leaks();
        for call in ["UNMAP_MEMORY_FROM_GPU", "FREE_MEMORY_OF_GPU"] {
            let buffer = rig.gpu().alloc(Memory::USERPTR, 8).unwrap();
            let address = buffer.address();
            rig.audit.fail_next(call, Errno::EIO);
            drop(buffer);
            assert!(rig.live().reservations.contains_key(&address), "{call}");
        }
    });
}

mod simulated {
    use super::*;
    use crate::harness::simulate;
    use crate::machines::desktop;

    #[test]
    fn things_can_be_dropped_in_every_order() {
        simulate(&desktop(), &[], |rig| {
            (0..120).for_each(|order| drop_in_order(rig, order));
        });
    }

    #[test]
    fn a_queue_and_a_buffer_outlive_the_connection_they_came_from() {
        let gpu = kfd_sim::open("x86-desktop").unwrap().acquire(0).unwrap();
        let (queue, buffer) = (gpu.queue().unwrap(), gpu.alloc(Memory::GTT, 8).unwrap());
        drop(gpu);
        queue.batch().submit().unwrap().wait(PATIENCE).unwrap();
        drop(queue);

        let mut back = [0_u64];
        buffer.write(0, &[7_u64]).unwrap();
        buffer.read(0, &mut back).unwrap();
        assert_eq!(back, [7]);
    }
}
