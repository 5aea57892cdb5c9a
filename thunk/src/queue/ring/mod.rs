//! How any number of threads put packets into one AQL ring, with no lock.
//!
//! A producer claims slots by advancing the write index, fills them, and makes each valid by
//! storing its header last. The GPU takes packets in order, waits at an invalid header, and makes
//! a header invalid again before it moves the read index past it.

use super::Packet;

/// The memory that producers share with the GPU. The model checker supplies its own.
pub(super) trait Ring {
    /// The number of slots: a power of two.
    fn capacity(&self) -> u64;
    fn read_index(&self) -> u64;
    fn write_index(&self) -> u64;
    /// Moves the write index to `to` if it is still `from`.
    fn claim(&self, from: u64, to: u64) -> bool;
    /// Writes all of a packet but its first four bytes.
    fn write_body(&self, slot: usize, packet: &Packet);
    /// Writes those four bytes in one store.
    fn write_header(&self, slot: usize, packet: &Packet);
    /// Orders earlier loads before later accesses.
    fn observe(&self);
    /// Orders earlier stores before later stores.
    fn publish(&self);
    /// Tells the GPU of every packet up to this one, after all earlier stores.
    fn ring_doorbell(&self, last: u64);
}

/// Submits one or more packets with one doorbell. Returns the index of the first, or `None` if
/// they do not all fit.
#[inline]
pub(super) fn push(ring: &impl Ring, packets: &[Packet]) -> Option<u64> {
    let (count, capacity) = (packets.len() as u64, ring.capacity());
    let first = loop {
        // In this order, a thread that stalls between the two cannot take the ring for full. Its
        // write index is merely stale, and the claim fails.
        let write = ring.write_index();
        let read = ring.read_index();
        // The GPU is done with the slots below `read` before we write to them.
        ring.observe();
        if write + count > read.saturating_add(capacity) {
            return None;
        }
        if ring.claim(write, write + count) {
            break write;
        }
    };

    let slots = || {
        (first..)
            .map(|index| (index & (capacity - 1)) as usize)
            .zip(packets)
    };
    slots().for_each(|(slot, packet)| ring.write_body(slot, packet));
    // Another producer's doorbell may have the GPU watching these headers already.
    ring.publish();
    slots().for_each(|(slot, packet)| ring.write_header(slot, packet));
    ring.ring_doorbell(first + count - 1);
    Some(first)
}

#[cfg(test)]
mod model;

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    /// A ring through which other threads pass 100 packets right after this one's first load.
    #[derive(Default)]
    struct Overtaken {
        read: Cell<u64>,
        write: Cell<u64>,
        rung: RefCell<Vec<u64>>,
    }

    impl Overtaken {
        fn load(&self, index: &Cell<u64>) -> u64 {
            let value = index.get();
            if self.write.get() == 0 {
                self.write.set(100);
                self.read.set(100);
            }
            value
        }
    }

    impl Ring for Overtaken {
        fn capacity(&self) -> u64 {
            64
        }
        fn read_index(&self) -> u64 {
            self.load(&self.read)
        }
        fn write_index(&self) -> u64 {
            self.load(&self.write)
        }
        fn claim(&self, from: u64, to: u64) -> bool {
            self.write.get() == from && self.write.replace(to) == from
        }
        fn write_body(&self, _: usize, _: &Packet) {}
        fn write_header(&self, _: usize, _: &Packet) {}
        fn observe(&self) {}
        fn publish(&self) {}
        fn ring_doorbell(&self, last: u64) {
            self.rung.borrow_mut().push(last);
        }
    }

    #[test]
    fn a_stalled_producer_does_not_take_an_empty_ring_for_full() {
        assert_eq!(push(&Overtaken::default(), &[Packet([0; 8])]), Some(100));
    }

    #[test]
    fn packets_that_fit_take_one_doorbell_and_others_none() {
        let ring = Overtaken::default();
        assert_eq!(push(&ring, &[Packet([0; 8]); 60]), Some(100));
        assert_eq!(push(&ring, &[Packet([0; 8]); 5]), None);
        assert_eq!(ring.rung.take(), [159]);
    }
}
