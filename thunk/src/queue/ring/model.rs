//! [`push`] under `loom`, which tries the interleavings and the weak-memory outcomes.
//!
//! The GPU is a thread that keeps its side of the protocol. A packet's body is a cell that `loom`
//! watches, so any access that the barriers do not order is reported as a race.
#![allow(unsafe_code)]

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::sync::atomic::{AtomicBool, AtomicU64, fence};
use loom::thread;

use super::{Packet, Ring, push};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    NoBarrierBeforeHeader,
    NoBarrierAfterReadIndex,
}

struct Model {
    flaw: Flaw,
    read: AtomicU64,
    write: AtomicU64,
    /// How many packets the GPU has been told of.
    doorbell: AtomicU64,
    slots: Vec<(AtomicBool, UnsafeCell<u64>)>,
}

impl Ring for Model {
    fn capacity(&self) -> u64 {
        self.slots.len() as u64
    }

    fn read_index(&self) -> u64 {
        self.read.load(Relaxed)
    }

    fn write_index(&self) -> u64 {
        self.write.load(Relaxed)
    }

    fn claim(&self, from: u64, to: u64) -> bool {
        self.write
            .compare_exchange(from, to, Relaxed, Relaxed)
            .is_ok()
    }

    fn write_body(&self, slot: usize, packet: &Packet) {
        // SAFETY: `with_mut` panics unless this access is ordered against every other.
        self.slots[slot]
            .1
            .with_mut(|body| unsafe { *body = packet.0[1] });
    }

    fn write_header(&self, slot: usize, _: &Packet) {
        self.slots[slot].0.store(true, Relaxed);
    }

    fn observe(&self) {
        if self.flaw != Flaw::NoBarrierAfterReadIndex {
            fence(Acquire);
        }
    }

    fn publish(&self) {
        if self.flaw != Flaw::NoBarrierBeforeHeader {
            fence(Release);
        }
    }

    fn ring_doorbell(&self, last: u64) {
        self.doorbell.fetch_max(last + 1, Release);
    }
}

impl Model {
    /// The GPU's side: the next packet, if it has been told of one and the header is valid.
    fn take(&self) -> Option<u64> {
        let index = self.read.load(Relaxed);
        let (valid, body) = &self.slots[(index % self.capacity()) as usize];
        if self.doorbell.load(Acquire) <= index || !valid.load(Acquire) {
            return None;
        }
        // SAFETY: `with` panics unless this access is ordered against every write.
        let value = body.with(|body| unsafe { *body });
        valid.store(false, Relaxed);
        self.read.store(index + 1, Release);
        Some(value)
    }
}

/// Each producer offers its batches once, while the GPU runs. Whatever was accepted must come
/// out exactly once, each batch in one piece and at the index that it was promised.
fn check(flaw: Flaw, capacity: usize, producers: &'static [&'static [&'static [u64]]]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let slot = |_| (AtomicBool::new(false), UnsafeCell::new(0));
        let ring = Arc::new(Model {
            flaw,
            read: AtomicU64::new(0),
            write: AtomicU64::new(0),
            doorbell: AtomicU64::new(0),
            slots: (0..capacity).map(slot).collect(),
        });
        let spawn = |batches: &'static [&'static [u64]]| {
            let ring = ring.clone();
            thread::spawn(move || {
                let offer = |values: &&'static [u64]| {
                    let packets: Vec<_> = values.iter().map(|&value| Packet([value; 8])).collect();
                    Some((push(&*ring, &packets)? as usize, *values))
                };
                batches.iter().filter_map(offer).collect::<Vec<_>>()
            })
        };
        let threads: Vec<_> = producers.iter().copied().map(spawn).collect();

        let mut taken: Vec<_> = (0..2).filter_map(|_| ring.take()).collect();
        let accepted: Vec<_> = threads
            .into_iter()
            .flat_map(|t| t.join().unwrap())
            .collect();
        taken.extend(std::iter::from_fn(|| ring.take()));
        let lengths = accepted.iter().map(|(_, values)| values.len());
        assert_eq!(taken.len(), lengths.sum::<usize>());
        assert!(!taken.is_empty());
        for (first, values) in accepted {
            assert_eq!(&taken[first..][..values.len()], values);
        }
    });
}

#[test]
fn two_producers_lose_and_tear_nothing() {
    check(Flaw::None, 2, &[&[&[1]], &[&[2]]]);
}

#[test]
fn batches_stay_whole_across_the_wrap() {
    check(Flaw::None, 2, &[&[&[1, 2]], &[&[3]]]);
}

#[test]
fn a_slot_is_reused_only_after_the_gpu_has_left_it() {
    check(Flaw::None, 1, &[&[&[1], &[2]], &[&[3]]]);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_barrier_before_the_header_is_needed() {
    check(Flaw::NoBarrierBeforeHeader, 2, &[&[&[1]], &[&[2]]]);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_barrier_after_the_read_index_is_needed() {
    check(Flaw::NoBarrierAfterReadIndex, 1, &[&[&[1], &[2]]]);
}
