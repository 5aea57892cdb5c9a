//! Copies, fills and fences, submitted with one doorbell.

use std::time::Duration;

use kfd_sys::Plain;
use kfd_sys::sdma::{self, CacheControl, Fence, Fill, Poll, Trap};

use super::CopyQueue;
use crate::chips::{Chip, EARLY_POLL, SHORT_HANGS};
use crate::error::ensure;
use crate::queue::work::{Role, Uses};
use crate::{Buffer, Completion, Dependency, Result, Signal, signal};

/// Work that is being put together for a [`CopyQueue`].
///
/// Its steps run in order, and after all earlier batches on the queue. Nothing reaches the GPU
/// before [`submit`](Self::submit).
#[derive(Debug)]
#[must_use = "a batch does nothing until it is submitted"]
pub struct CopyBatch<'q> {
    queue: &'q CopyQueue,
    pub(super) packets: Vec<u8>,
    uses: Uses,
    /// The last step was a copy or a fill.
    moving: bool,
}

impl CopyQueue {
    /// Starts an empty batch.
    pub fn batch(&self) -> CopyBatch<'_> {
        CopyBatch {
            queue: self,
            packets: Vec::new(),
            uses: Uses::default(),
            moving: false,
        }
    }
}

impl CopyBatch<'_> {
    /// Copies one buffer to another of the same length. Any alignment and length will do, and
    /// [`Buffer::slice`] picks a part.
    pub fn copy(mut self, to: &Buffer, from: &Buffer) -> Result<Self> {
        to.check_copy(from)?;
        let source = self.uses.buffer(self.queue.gpu(), from)?;
        let destination = self.destination(to)?;
        self.push_copy(destination, source, from.len());
        Ok(self)
    }

    /// Repeats a value all through a buffer, whose address and length are multiples of four.
    pub fn fill(mut self, buffer: &Buffer, value: u32) -> Result<Self> {
        ensure!(
            buffer.address().is_multiple_of(4) && buffer.len().is_multiple_of(4),
            "cannot fill {buffer:?}: its address and length must be multiples of 4"
        );
        buffer.check_writable()?;
        let destination = self.destination(buffer)?;
        for (offset, length) in pieces(buffer.len(), sdma::MAX_FILL_BYTES) {
            self.push(Fill::new(self.major(), destination + offset, value, length));
        }
        Ok(self)
    }

    /// Holds the later steps back until all of these are zero or complete.
    pub fn after_all(mut self, all: impl IntoIterator<Item: Into<Dependency>>) -> Result<Self> {
        self.finish_moving();
        for dependency in all {
            let handle = (self.uses).signal(self.queue.gpu(), Role::Gate, dependency.into())?;
            self.push_poll(handle);
        }
        Ok(self)
    }

    /// Sets a signal, and wakes its waiters, once the earlier steps have completed.
    ///
    /// This stores, where an AQL queue subtracts, because subtracting needs PCIe atomics.
    pub fn fence(mut self, signal: &Signal, value: u32) -> Result<Self> {
        let address = self
            .uses
            .signal(self.queue.gpu(), Role::Output, signal.into())?
            + signal::VALUE as u64;
        self.finish_moving();
        // With the high half last, a large value never passes through a small one that is wrong.
        self.push_sync(Fence::new(self.major(), address, value));
        self.push_sync(Fence::new(self.major(), address + 4, 0));
        self.interrupt(signal);
        Ok(self)
    }

    /// Submits the batch. If the ring is full, it waits for room for as long as that takes, or
    /// fails as a wait for the queue's oldest batch would.
    ///
    /// A batch can fill half of the ring. With the default ring that is 18 GiB of copying.
    pub fn submit(self) -> Result<Completion> {
        self.submit_within(Duration::MAX)
    }

    /// Submits the batch, or fails with [`Error::QueueFull`](crate::Error::QueueFull) if the ring
    /// has no room for it in time.
    pub fn submit_within(mut self, timeout: Duration) -> Result<Completion> {
        let queue = self.queue;
        queue.gpu().known_fault()?;
        let done = queue.gpu().signal(1)?;
        self.finish_moving();
        // One store, after which the signal may be another's: the rest touches only its event.
        self.push_sync(Fence::new(
            self.major(),
            done.handle() + signal::VALUE as u64,
            0,
        ));
        self.interrupt(&done);
        // SAFETY: the packets stay inside what `uses` and `done` hold, and the queue keeps those
        // until the last fence has been written.
        let position = unsafe { self.publish(timeout) }?;
        Ok(Completion::of(
            &queue.in_flight,
            position,
            done,
            self.uses,
            None,
        ))
    }

    /// Puts the packets so far into the ring. Returns how many bytes came before them.
    ///
    /// # Safety
    ///
    /// As for [`Queue::publish`](crate::Queue::publish).
    pub(super) unsafe fn publish(&mut self, timeout: Duration) -> Result<u64> {
        if Chip::of(self.queue.gpu().gfx()).has(SHORT_HANGS) {
            self.packets.resize(self.packets.len().max(256), 0);
        }
        // SAFETY: the caller has the same duty.
        let position = unsafe { self.queue.publish_within(&self.packets, timeout) }?;
        self.packets.clear();
        Ok(position)
    }

    fn destination(&mut self, buffer: &Buffer) -> Result<u64> {
        self.start_moving();
        self.uses.buffer(self.queue.gpu(), buffer)
    }

    pub(super) fn start_moving(&mut self) {
        if std::mem::replace(&mut self.moving, true) {
            // The engine overlaps one transfer with the next. A NOP makes it finish the first.
            self.push(sdma::OP_NOP);
        } else if self.major() >= 10 {
            // From gfx10, its accesses must be ordered against the shaders' caches by hand.
            self.push(CacheControl::invalidate());
        }
    }

    pub(super) fn finish_moving(&mut self) {
        if std::mem::take(&mut self.moving) && self.major() >= 10 {
            self.push(CacheControl::write_back());
        }
    }

    fn interrupt(&mut self, signal: &Signal) {
        if let Some(event) = signal.event() {
            self.push_interrupt(event.mailbox, event.id);
        }
    }

    pub(super) fn push_interrupt(&mut self, mailbox: u64, event_id: u32) {
        self.push_sync(Fence::new(self.major(), mailbox, event_id));
        self.push(Trap::new(event_id));
    }

    pub(super) fn push_copy(&mut self, to: u64, from: u64, bytes: usize) {
        for (offset, length) in pieces(bytes, sdma::MAX_COPY_BYTES) {
            let (to, from) = (to.wrapping_add(offset), from.wrapping_add(offset));
            self.push(sdma::Copy::new(self.major(), to, from, length));
        }
    }

    /// Waits for the signal with this handle to be zero.
    pub(super) fn push_poll(&mut self, handle: u64) {
        let twice = Chip::of(self.queue.gpu().gfx()).has(EARLY_POLL);
        let value = handle + signal::VALUE as u64;
        // A poll sees 32 bits. A signal counts down, so its high half clears first.
        for half in [value + 4, value] {
            (0..=u8::from(twice)).for_each(|_| self.push_sync(Poll::new(half, 0)));
        }
    }

    /// Adds a fence or a poll. On gfx8 the driver puts a NOP before each of its own, against a hang.
    pub(super) fn push_sync(&mut self, packet: impl Plain) {
        if self.major() == 8 {
            self.push(sdma::OP_NOP);
        }
        self.push(packet);
    }

    pub(super) fn push(&mut self, packet: impl Plain) {
        self.packets.extend_from_slice(packet.as_bytes());
    }

    pub(super) fn major(&self) -> u32 {
        self.queue.gpu().gfx().major.into()
    }
}

/// Offsets and lengths that cover `bytes`, none longer than one packet can move.
fn pieces(bytes: usize, most: u32) -> impl Iterator<Item = (u64, u32)> {
    let piece = move |offset: usize| (offset as u64, (bytes - offset).min(most as usize) as u32);
    (0..bytes).step_by(most as usize).map(piece)
}
