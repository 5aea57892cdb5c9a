//! Between the program's own memory and any buffer, by way of GTT.
//!
//! The GPU never sees the caller's slice, so a timeout leaves nothing pointing at it. Two staging
//! buffers take turns, and the CPU works on one while the GPU works on the other.

use std::time::Duration;

use kfd_sys::Plain;

use super::CopyQueue;
use crate::memory::{bytes_of, bytes_of_mut};
use crate::wait::Deadline;
use crate::{Buffer, Completion, Error, Memory, Result};

const STAGE_BYTES: usize = 2 << 20;

impl CopyQueue {
    /// Copies values to the start of a buffer, after the queue's earlier work, and waits for that.
    ///
    /// The CPU does not touch the buffer, so it works on any VRAM, with a BAR of any size.
    pub fn upload<T: Plain>(&self, to: &Buffer, from: &[T], timeout: Duration) -> Result<()> {
        let from = bytes_of(from);
        let transfer = Transfer::new(self, to, from.len(), timeout)?;
        let mut previous = None;
        for (index, piece) in from.chunks(STAGE_BYTES).enumerate() {
            let (stage, part) = transfer.piece(index)?;
            stage.write(0, piece)?;
            transfer.wait(previous.replace(transfer.copy(&part, &stage)?))?;
        }
        transfer.wait(previous)
    }

    /// Fills `into` from the start of a buffer, after the queue's earlier work.
    pub fn download<T: Plain>(
        &self,
        from: &Buffer,
        into: &mut [T],
        timeout: Duration,
    ) -> Result<()> {
        let into = bytes_of_mut(into);
        let transfer = Transfer::new(self, from, into.len(), timeout)?;
        let pieces = into.len().div_ceil(STAGE_BYTES);
        let start = |index| {
            let (stage, part) = transfer.piece(index)?;
            transfer.copy(&stage, &part)
        };
        let mut next = (pieces > 0).then(|| start(0)).transpose()?;
        for (index, piece) in into.chunks_mut(STAGE_BYTES).enumerate() {
            let following = (index + 1 < pieces).then(|| start(index + 1)).transpose()?;
            transfer.wait(std::mem::replace(&mut next, following))?;
            transfer.piece(index)?.0.read(0, piece)?;
        }
        Ok(())
    }
}

struct Transfer<'q> {
    queue: &'q CopyQueue,
    /// The part of the caller's buffer that is being moved.
    buffer: Buffer,
    staging: Buffer,
    deadline: Deadline,
}

impl<'q> Transfer<'q> {
    fn new(queue: &'q CopyQueue, buffer: &Buffer, bytes: usize, timeout: Duration) -> Result<Self> {
        let memory = Memory::GTT.label("staging buffer");
        Ok(Self {
            queue,
            deadline: Deadline::after(timeout),
            buffer: buffer.slice(0, bytes)?,
            staging: queue.gpu().alloc(memory, bytes.clamp(1, 2 * STAGE_BYTES))?,
        })
    }

    /// A piece's place in the staging buffer, and in the caller's.
    fn piece(&self, index: usize) -> Result<(Buffer, Buffer)> {
        let offset = index * STAGE_BYTES;
        let bytes = STAGE_BYTES.min(self.buffer.len() - offset);
        let stage = self.staging.slice(index % 2 * STAGE_BYTES, bytes)?;
        Ok((stage, self.buffer.slice(offset, bytes)?))
    }

    fn copy(&self, to: &Buffer, from: &Buffer) -> Result<Completion> {
        self.queue
            .batch()
            .copy(to, from)?
            .submit_within(self.deadline.left())
    }

    fn wait(&self, work: Option<Completion>) -> Result<()> {
        match work.map_or(Ok(()), |work| work.wait(self.deadline.left())) {
            // The error is to state the whole timeout, not what was left of it.
            Err(error @ Error::Timeout(_)) => self.deadline.check().and(Err(error)),
            outcome => outcome,
        }
    }
}
