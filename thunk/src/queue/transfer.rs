//! Between the program's own memory and any buffer, by way of GTT.
//!
//! The GPU never sees the caller's slice, so a timeout leaves nothing pointing at it. Two staging
//! buffers take turns, and the CPU works on one while the GPU works on the other.

use std::time::Duration;

use kfd_sys::Plain;

use super::CopyQueue;
use crate::memory::{bytes_of, bytes_of_mut};
use crate::wait::Deadline;
use crate::{Buffer, Completion, Error, Gpu, Memory, Result};

const STAGE_BYTES: usize = 2 << 20;

impl CopyQueue {
    /// Copies values to the start of a buffer, after the queue's earlier work, and waits for that.
    ///
    /// The CPU does not touch the buffer, so it works on any VRAM, with a BAR of any size.
    pub fn upload<T: Plain>(&self, to: &Buffer, from: &[T], timeout: Duration) -> Result<()> {
        let mut transfer = Transfer::new(self.gpu(), to, from, timeout, self.copier())?;
        let last = transfer.upload(bytes_of(from))?;
        transfer.wait(last)
    }

    /// Fills `into` from the start of a buffer, after the queue's earlier work.
    pub fn download<T: Plain>(
        &self,
        from: &Buffer,
        into: &mut [T],
        timeout: Duration,
    ) -> Result<()> {
        Transfer::new(self.gpu(), from, into, timeout, self.copier())?.download(bytes_of_mut(into))
    }

    fn copier(&self) -> impl Copier {
        |to: &Buffer, from: &Buffer, timeout| self.batch().copy(to, from)?.submit_within(timeout)
    }
}

/// Submits a copy to the first buffer from the second, within a time. Copies run in order.
pub(super) trait Copier: FnMut(&Buffer, &Buffer, Duration) -> Result<Completion> {}

impl<F: FnMut(&Buffer, &Buffer, Duration) -> Result<Completion>> Copier for F {}

pub(super) struct Transfer<C> {
    copier: C,
    /// The part of the caller's buffer that is being moved.
    buffer: Buffer,
    staging: Buffer,
    deadline: Deadline,
}

impl<C: Copier> Transfer<C> {
    /// For as many bytes as `values` has.
    pub(super) fn new<T>(
        gpu: &Gpu,
        buffer: &Buffer,
        values: &[T],
        timeout: Duration,
        copier: C,
    ) -> Result<Self> {
        let (memory, bytes) = (Memory::GTT.label("staging buffer"), size_of_val(values));
        Ok(Self {
            copier,
            deadline: Deadline::after(timeout),
            buffer: buffer.slice(0, bytes)?,
            staging: gpu.alloc(memory, bytes.clamp(1, 2 * STAGE_BYTES))?,
        })
    }

    /// Returns the copy of the last piece, for which it has not waited.
    pub(super) fn upload(&mut self, from: &[u8]) -> Result<Option<Completion>> {
        let mut previous = None;
        for (index, piece) in from.chunks(STAGE_BYTES).enumerate() {
            let (stage, part) = self.piece(index)?;
            stage.write(0, piece)?;
            let copy = self.copy(&part, &stage)?;
            self.wait(previous.replace(copy))?;
        }
        Ok(previous)
    }

    pub(super) fn download(&mut self, into: &mut [u8]) -> Result<()> {
        let pieces = into.len().div_ceil(STAGE_BYTES);
        let start = |this: &mut Self, index| {
            let copy = this
                .piece(index)
                .and_then(|(stage, part)| this.copy(&stage, &part));
            copy.map(Some)
        };
        let mut next = if pieces > 0 { start(self, 0)? } else { None };
        for (index, piece) in into.chunks_mut(STAGE_BYTES).enumerate() {
            let following = if index + 1 < pieces {
                start(self, index + 1)?
            } else {
                None
            };
            self.wait(std::mem::replace(&mut next, following))?;
            self.piece(index)?.0.read(0, piece)?;
        }
        Ok(())
    }

    /// A piece's place in the staging buffer, and in the caller's.
    fn piece(&self, index: usize) -> Result<(Buffer, Buffer)> {
        let offset = index * STAGE_BYTES;
        let bytes = STAGE_BYTES.min(self.buffer.len() - offset);
        let stage = self.staging.slice(index % 2 * STAGE_BYTES, bytes)?;
        Ok((stage, self.buffer.slice(offset, bytes)?))
    }

    fn copy(&mut self, to: &Buffer, from: &Buffer) -> Result<Completion> {
        (self.copier)(to, from, self.deadline.left())
    }

    fn wait(&self, work: Option<Completion>) -> Result<()> {
        match work.map_or(Ok(()), |work| work.wait(self.deadline.left())) {
            // The error is to state the whole timeout, not what was left of it.
            Err(error @ Error::Timeout(_)) => self.deadline.check().and(Err(error)),
            outcome => outcome,
        }
    }
}
