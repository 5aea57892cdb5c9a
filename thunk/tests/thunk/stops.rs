//! How far the end of a queue, or a GPU's fault, reaches.

use std::time::Duration;

use kfd_thunk::{Completion, Error, Gpu, Queue, Result, Signal};

use crate::harness::{MOMENT, PATIENCE, assert_fails, everywhere};
use crate::queues::smallest_queue;

/// A queue, and a signal that it never gets as far as decrementing.
fn promise(gpu: &Gpu) -> (Queue, Signal) {
    let queue = gpu.queue().unwrap();
    let [never, signal] = [(); 2].map(|()| gpu.signal(1).unwrap());
    let batch = queue.batch().after_all([&never]).unwrap();
    batch.decrement(&signal).unwrap().submit().unwrap();
    (queue, signal)
}

/// A signal that a dropped queue was to decrement.
fn lost(gpu: &Gpu) -> Signal {
    promise(gpu).1
}

fn after(queue: &Queue, gate: &Signal) -> Completion {
    queue.batch().after_all([gate]).unwrap().submit().unwrap()
}

/// Submits until that fails, and gives the error.
fn overfill(submit: impl Fn() -> Result<Completion>) -> Result<()> {
    loop {
        submit()?;
    }
}

#[test]
fn work_that_is_let_through_after_all_fails_no_more() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (middle, queue) = (lost(&gpu), gpu.queue().unwrap());
        let [gate, last] = [(); 2].map(|()| gpu.signal(1).unwrap());
        let batch = queue.batch().after_all([&middle, &gate]).unwrap();
        let work = batch.decrement(&last).unwrap().submit().unwrap();
        assert_fails!(work.wait(PATIENCE), Error::QueueDestroyed);
        assert_fails!(last.wait(PATIENCE), Error::QueueDestroyed);

        middle.store(0).unwrap();
        let behind = queue.batch().submit().unwrap();
        assert!(!work.is_complete().unwrap() && !behind.is_complete().unwrap());
        assert_fails!(last.wait(MOMENT), Error::Timeout(_));
        gate.store(0).unwrap();
        behind.wait(PATIENCE).unwrap();
    });
}

#[test]
fn another_queue_can_let_it_through_too() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (middle, gate) = (lost(&gpu), gpu.signal(1).unwrap());
        let [queue, other] = [(); 2].map(|()| gpu.queue().unwrap());
        let batch = queue.batch().after_all([&middle, &gate]).unwrap();
        let work = batch.submit().unwrap();
        assert_fails!(work.wait(PATIENCE), Error::QueueDestroyed);

        let rescue = other.batch().decrement(&middle).unwrap().submit().unwrap();
        rescue.wait(PATIENCE).unwrap();
        assert!(!work.is_complete().unwrap());
        gate.store(0).unwrap();
        work.wait(PATIENCE).unwrap();
    });
}

#[test]
fn a_store_takes_a_signal_over_from_blocked_work() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (middle, queue, last) = (lost(&gpu), gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let batch = queue.batch().after_all([&middle]).unwrap();
        let work = batch.decrement(&last).unwrap().submit().unwrap();
        assert_fails!(last.wait(PATIENCE), Error::QueueDestroyed);
        last.store(1).unwrap();
        assert_fails!(last.wait(MOMENT), Error::Timeout(_));
        assert_fails!(work.is_complete(), Error::QueueDestroyed);
    });
}

#[test]
fn a_barrier_for_any_fails_once_it_has_no_choice_left() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (gone, (producer, promised)) = (lost(&gpu), promise(&gpu));
        let (queue, open) = (gpu.queue().unwrap(), gpu.signal(0).unwrap());
        let batch = queue.batch().after_any([&gone, &open]).unwrap();
        let batch = batch.after_any([&gone, &promised]).unwrap();
        let work = batch.submit().unwrap();
        assert_fails!(work.wait(MOMENT), Error::Timeout(_));
        drop(producer);
        assert_fails!(work.wait(Duration::ZERO), Error::QueueDestroyed);
    });
}

#[test]
fn polling_learns_of_another_queues_end() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let ((producer, promised), queue) = (promise(&gpu), gpu.queue().unwrap());
        let work = after(&queue, &promised);
        drop(producer);
        let poll = || assert_fails!(work.is_complete(), Error::QueueDestroyed);
        assert_eq!(rig.calls_of(poll), [""; 0]);
    });
}

#[test]
fn nothing_waits_for_room_behind_blocked_work() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (gone, queue) = (lost(&gpu), smallest_queue(&gpu));
        after(&queue, &gone);
        let submit = || queue.batch().submit_within(MOMENT);
        assert_fails!(overfill(submit), Error::QueueDestroyed);

        let options = kfd_thunk::QueueOptions::default().packets(1);
        let copies = gpu.copy_queue_with(options).unwrap();
        copies.batch().after_all([&gone]).unwrap().submit().unwrap();
        let submit = || copies.batch().submit_within(MOMENT);
        assert_fails!(overfill(submit), Error::QueueDestroyed);

        gone.store(0).unwrap();
        queue.batch().submit().unwrap().wait(PATIENCE).unwrap();
        copies.batch().submit().unwrap().wait(PATIENCE).unwrap();
    });
}

mod simulated {
    use std::path::Path;

    use kfd_sim::Fault;
    use kfd_thunk::door::Files;

    use super::*;
    use crate::faults::touch_unmapped;
    use crate::harness::{eventually, simulate};
    use crate::machines::two_gpus;
    use crate::signals::wake_a_sleeper;

    /// A queue that faults once the first signal is zero, and so never decrements the second.
    fn doomed(gpu: &Gpu, gate: &Signal, output: &Signal) -> (Queue, Completion) {
        let queue = gpu.queue().unwrap();
        after(&queue, gate);
        touch_unmapped(&queue, 0x1234_0000);
        let work = queue.batch().decrement(output).unwrap().submit().unwrap();
        (queue, work)
    }

    #[test]
    fn a_memory_fault_wakes_those_on_another_gpu_who_wait_for_its_work() {
        simulate(&two_gpus(), &[], |rig| {
            let [faulty, sound] = [0, 1].map(|index| rig.kfd.acquire(index).unwrap());
            let (gate, output) = (faulty.signal(1).unwrap(), sound.signal(1).unwrap());
            let ((_queue, work), queue) = (doomed(&faulty, &gate, &output), sound.queue().unwrap());
            let next = queue.batch().after_all([&work]).unwrap().submit().unwrap();

            let woken = wake_a_sleeper(rig, || next.wait(PATIENCE), || gate.store(0).unwrap());
            assert_fails!(woken, Error::MemoryFault(fault) if fault.gpu == faulty.id());
            assert_fails!(output.wait(PATIENCE), Error::MemoryFault(_));
            sound.check().unwrap();
        });
    }

    #[test]
    fn a_memory_fault_reaches_a_gpu_that_is_acquired_afterwards() {
        simulate(&two_gpus(), &[], |rig| {
            let faulty = rig.gpu();
            let [gate, output] = [(); 2].map(|()| faulty.signal(1).unwrap());
            let _doomed = doomed(&faulty, &gate, &output);
            gate.store(0).unwrap();
            // Nothing here waits, so the thunk has not yet heard of the fault.
            let log = || rig.audit.text(Path::new("/dev/kmsg")).unwrap();
            eventually(|| log().contains("page fault"));

            let queue = rig.kfd.acquire(1).unwrap().queue().unwrap();
            assert_fails!(after(&queue, &output).wait(PATIENCE), Error::MemoryFault(_));
        });
    }

    #[test]
    fn a_reset_fails_another_gpus_signal() {
        simulate(&two_gpus(), &[Fault::GpuReset], |rig| {
            let [faulty, sound] = [0, 1].map(|index| rig.kfd.acquire(index).unwrap());
            let (queue, output) = (faulty.queue().unwrap(), sound.signal(1).unwrap());
            queue.batch().decrement(&output).unwrap().submit().unwrap();
            assert_fails!(output.wait(PATIENCE), Error::GpuReset(reset) if reset.gpu == faulty.id());
        });
    }
}
