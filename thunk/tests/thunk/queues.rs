//! Submitting work.
#![allow(unsafe_code)]

#[path = "../../benches/publish/heap.rs"]
mod heap;

use std::mem::offset_of;
use std::time::Duration;
use std::{fs, thread};

use kfd_thunk::sys::aql::{AmdSignal, Barrier, FenceScope, Header, PacketType, SignalKind};
use kfd_thunk::{Error, Gpu, Kfd, Memory, Packet, Queue, QueueOptions, Signal};

use crate::harness::{
    MOMENT, PATIENCE, assert_fails, eventually, everywhere, in_lab, inapplicable,
};

/// A barrier that waits for nothing and decrements the signal with this handle, unless that is 0.
pub(crate) fn decrement(handle: u64) -> Packet {
    let system = FenceScope::SYSTEM;
    Packet::from(Barrier {
        header: Header::new(PacketType::BARRIER_AND, true, system, system),
        completion_signal: handle,
        ..Default::default()
    })
}

pub(crate) fn smallest_queue(gpu: &Gpu) -> Queue {
    gpu.queue_with(QueueOptions::default().packets(1)).unwrap()
}

fn signals(gpu: &Gpu, count: usize) -> Vec<Signal> {
    (0..count).map(|_| gpu.signal(1).unwrap()).collect()
}

/// The lab polls a doorbell, so of rings that come out of order it may see only the earlier.
fn any_doorbell(value: &str) {
    if in_lab() {
        fs::write("/sys/module/amdgpu/parameters/lab_any_doorbell", value).unwrap();
    }
}

#[test]
fn a_ring_has_the_length_asked_for_and_fills_a_page() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let with = |packets| gpu.queue_with(QueueOptions::default().packets(packets));
        assert_eq!(with(1).unwrap().capacity(), rig.kfd.page_size() / 64);
        assert_eq!(with(4096).unwrap().capacity(), 4096);
        for packets in [0, 3, 1 << 18] {
            assert_fails!(with(packets), Error::Invalid(_));
        }
    });
}

#[test]
fn an_and_barrier_waits_for_every_signal_however_many() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, gates) = (gpu.queue().unwrap(), signals(&gpu, 12));
        let work = queue.batch().after_all(&gates).unwrap().submit().unwrap();
        gates[..11].iter().for_each(|gate| gate.store(0).unwrap());
        // Two packets of five have gone through, and the third holds.
        eventually(|| queue.read_index().unwrap() == 2);
        assert_fails!(work.wait(MOMENT), Error::Timeout(_));
        gates[11].store(0).unwrap();
        work.wait(PATIENCE).unwrap();
    });
}

#[test]
fn an_or_barrier_waits_for_one_of_up_to_five() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, gates) = (gpu.queue().unwrap(), signals(&gpu, 6));
        assert_fails!(queue.batch().after_any(&gates), Error::Invalid(_));
        assert_fails!(queue.batch().after_any(&gates[..0]), Error::Invalid(_));

        let batch = queue.batch().after_any(&gates[..3]).unwrap();
        let work = batch.submit().unwrap();
        assert_fails!(work.wait(MOMENT), Error::Timeout(_));
        gates[2].store(0).unwrap();
        work.wait(PATIENCE).unwrap();
    });
}

#[test]
fn work_waits_for_earlier_batches_and_for_other_queues() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (one, other) = (gpu.queue().unwrap(), gpu.queue().unwrap());
        let gate = gpu.signal(1).unwrap();
        let first = one.batch().after_all([&gate]).unwrap().submit().unwrap();
        let second = one.batch().submit().unwrap();

        other.batch().submit().unwrap().wait(PATIENCE).unwrap();
        let third = other.batch().after_all([&second]).unwrap();
        let third = third.submit().unwrap();
        assert_fails!(third.wait(MOMENT), Error::Timeout(_));
        assert!(!second.is_complete().unwrap());

        gate.store(0).unwrap();
        third.wait(PATIENCE).unwrap();
        assert!(first.is_complete().unwrap() && second.is_complete().unwrap());
    });
}

#[test]
fn the_ring_wraps_and_publishing_makes_no_call_or_allocation() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let counter = gpu.signal_in(Memory::GTT, None, 0).unwrap();
        let queue = smallest_queue(&gpu);
        // An odd length straddles the ring's end, and five laps pass a doubled ring's too.
        let packets = vec![decrement(counter.handle()); queue.capacity() - 3];
        let length = packets.len() as u64;
        for lap in 0..5 {
            let publish = || {
                // SAFETY: the packets name only `counter`, which outlives the queue.
                assert_eq!(unsafe { queue.publish(&packets) }.unwrap(), lap * length);
            };
            let calls = rig.calls_of(|| assert_eq!(heap::allocations_of(publish), 0));
            assert_eq!(calls, [""; 0]);
            let done = |value: i64| value.unsigned_abs() == (lap + 1) * length;
            counter.wait_for(PATIENCE, done).unwrap();
        }
        assert_eq!(queue.write_index().unwrap(), 5 * length);
        assert_eq!(queue.read_index().unwrap(), 5 * length);
    });
}

#[test]
fn a_full_ring_takes_nothing_until_it_drains() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, gate) = (smallest_queue(&gpu), gpu.signal(1).unwrap());
        let capacity = queue.capacity();
        // SAFETY: the packets name nothing.
        let publish = |count| unsafe { queue.publish(&vec![decrement(0); count]) };
        assert_fails!(publish(0), Error::Invalid(_));
        assert_fails!(publish(capacity + 1), Error::Invalid(_));

        queue.batch().after_all([&gate]).unwrap().submit().unwrap();
        assert_fails!(publish(capacity), Error::QueueFull);
        assert_eq!(publish(capacity - 1).unwrap(), 1);
        assert_fails!(publish(1), Error::QueueFull);
        for timeout in [Duration::ZERO, MOMENT] {
            assert_fails!(queue.batch().submit_within(timeout), Error::QueueFull);
        }
        assert_eq!(queue.write_index().unwrap(), capacity as u64);

        gate.store(0).unwrap();
        let last = queue.batch().submit_within(PATIENCE).unwrap();
        last.wait(PATIENCE).unwrap();
        assert_eq!(queue.read_index().unwrap(), capacity as u64 + 1);
    });
}

#[test]
fn many_threads_share_one_queue() {
    const THREADS: i64 = 4;
    const EACH: i64 = 100;
    everywhere(|rig| {
        any_doorbell("1");
        let gpu = rig.gpu();
        let (queue, left) = (smallest_queue(&gpu), gpu.signal(THREADS * EACH).unwrap());
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    for _ in 0..EACH {
                        let batch = queue.batch().decrement(&left).unwrap();
                        batch.submit_within(PATIENCE).unwrap();
                    }
                });
            }
        });
        queue.batch().submit().unwrap().wait(PATIENCE).unwrap();
        assert_eq!(left.load().unwrap(), 0);
        any_doorbell("0");
    });
}

/// Each packet decrements a signal of its own, so a lost one cannot hide behind one that ran twice.
fn assert_a_million_packets_run_once_each(gpu: &Gpu) {
    const THREADS: usize = 8;
    const PACKETS: usize = 1_000_000;
    const STRIDE: usize = size_of::<AmdSignal>();
    let signals = gpu.alloc(Memory::GTT, PACKETS * STRIDE).unwrap();
    let queue = smallest_queue(gpu);
    let produce = |first| {
        for offset in (first..PACKETS).step_by(THREADS).map(|n| n * STRIDE) {
            // The rest of a new kernel object is zero, which leaves the signal with no event.
            let kind_and_value = [SignalKind::USER.0, 1];
            signals.write(offset, &kind_and_value).unwrap();
            let packet = decrement(signals.address() + offset as u64);
            // SAFETY: the packet names only `signals`, which outlives the queue.
            unsafe { queue.publish_within(&[packet], PATIENCE) }.unwrap();
        }
    };
    thread::scope(|scope| {
        for first in 0..THREADS {
            scope.spawn(move || produce(first));
        }
    });
    queue.batch().submit().unwrap().wait(PATIENCE).unwrap();

    assert_eq!(queue.read_index().unwrap(), PACKETS as u64 + 1);
    for packet in 0..PACKETS {
        let (offset, mut value) = (packet * STRIDE + offset_of!(AmdSignal, value), [0_i64]);
        signals.read(offset, &mut value).unwrap();
        assert_eq!(1 - value[0], 1, "the runs of packet {packet}");
    }
}

mod lab {
    use super::*;

    #[test]
    #[ignore = "needs the real driver: `cargo lab` runs it"]
    fn eight_threads_push_a_million_packets_through_one_page() {
        assert!(in_lab(), "this needs the real driver, and KFD_LAB=1");
        any_doorbell("1");
        assert_a_million_packets_run_once_each(&Kfd::open().unwrap().acquire(0).unwrap());
    }
}

mod simulated {
    use kfd_thunk::rules::Rule;

    use super::*;
    use crate::harness::{Rig, assert_runs_work, simulate};
    use crate::machines::{CHIPS, KIB, card, desktop, machine, two_gpus};

    /// Every kernel works with 4K pages. With larger ones, some have bugs that no client avoids.
    fn assert_as_good_as_the_kernel(rig: &Rig, chip: &str, kernel: &str, page_kib: usize) {
        let refused_for = |rule| {
            assert_fails!(rig.gpu().queue(), Error::QueueRefused(r) if r.broken[0].rule == rule);
        };
        let has_mes = card(chip).gfx.has_mes();
        match (kernel, chip, page_kib) {
            (_, _, 4) | (_, "gfx802", 16) => assert_runs_work(&rig.gpu()),
            ("6.1.0", ..) if has_mes => refused_for(Rule::WritePointerMapping),
            ("6.12.19" | "6.17.0", "gfx802" | "gfx803", _) => refused_for(Rule::EopMapping),
            ("6.12.19" | "6.17.0", ..) => assert_fails!(rig.kfd.acquire(0), Error::Hazard(_)),
            _ => assert_runs_work(&rig.gpu()),
        }
    }

    #[test]
    fn every_chip_runs_work_wherever_the_kernel_lets_it() {
        for chip in CHIPS {
            for kernel in ["6.1.0", "6.12.19", "6.12.90", "6.17.0", "7.3.0"] {
                for page_kib in [4, 16, 64] {
                    simulate(&machine(chip, kernel, page_kib * KIB), &[], |rig| {
                        assert_as_good_as_the_kernel(rig, chip, kernel, page_kib);
                    });
                }
            }
        }
    }

    #[test]
    fn only_gfx94x_has_aql_queues_without_an_eop_buffer() {
        for (chip, like, bytes) in [
            ("gfx802", "gfx802", 0x8000),
            ("gfx90a", "gfx90a", 0x1000),
            ("gfx942", "gfx942", 0),
            ("gfx950", "gfx942", 0x1000),
            ("gfx1201", "gfx1201", 0x1000),
        ] {
            let mut board = machine(like, "7.3.0", 4 * KIB);
            board.gpus[0].gfx = chip.parse().unwrap();
            simulate(&board, &[], |rig| {
                let queue = rig.gpu().queue().unwrap();
                let args = queue.arguments();
                assert_eq!(args.eop_buffer_size, bytes);
                assert_eq!(args.eop_buffer_address != 0, bytes != 0);
            });
        }
    }

    #[test]
    fn eight_threads_push_a_million_packets_through_one_page() {
        if in_lab() {
            return inapplicable("an emulated CPU is too slow for it, and the host runs it");
        }
        simulate(&desktop(), &[], |rig| {
            assert_a_million_packets_run_once_each(&rig.gpu());
        });
    }

    #[test]
    fn one_gpu_waits_for_another() {
        simulate(&two_gpus(), &[], |rig| {
            let gpus = [0, 1].map(|index| rig.kfd.acquire(index).unwrap());
            let [one, other] = gpus.each_ref().map(|gpu| gpu.queue().unwrap());
            let (gate, finished) = (gpus[1].signal(1).unwrap(), gpus[0].signal(1).unwrap());
            let first = one.batch().after_all([&gate]).unwrap().submit().unwrap();
            let second = other.batch().after_all([&first]).unwrap();
            second.decrement(&finished).unwrap().submit().unwrap();

            assert_fails!(finished.wait(MOMENT), Error::Timeout(_));
            gate.store(0).unwrap();
            finished.wait(PATIENCE).unwrap();
        });
    }
}
