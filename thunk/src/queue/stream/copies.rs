//! A stream's copies and fills: on an SDMA queue if it can have one, and else as kernels.

use std::cell::OnceCell;
use std::sync::Arc;

use kfd_sys::{Errno, Plain};

use super::{Stream, Tail};
use crate::blit::{Blit, Pattern};
use crate::memory::{bytes_of, bytes_of_mut};
use crate::queue::transfer::{Copier, Transfer};
use crate::{Array, Buffer, Completion, CopyBatch, CopyQueue, Gpu, Memory, Result};

/// A GPU has about a dozen SDMA queues for all processes together.
const MOST_COPYING_STREAMS: usize = 4;

#[derive(Default)]
pub(super) struct Copies {
    /// Unset until the first copy. The queue comes with its share of the GPU's.
    engine: OnceCell<Option<(CopyQueue, Arc<()>)>>,
    /// The latest copy on that queue, until it is seen to be over.
    latest: Option<Completion>,
    blit: Blit,
}

impl Copies {
    fn queue(&self, gpu: &Gpu) -> Result<Option<&CopyQueue>> {
        if self.engine.get().is_none() {
            let share = gpu.0.copying_streams.clone();
            // The GPU has one too.
            let streams = Arc::strong_count(&share) - 1;
            let is_wanted = gpu.gfx().has_reliable_sdma() && streams <= MOST_COPYING_STREAMS;
            let queue = match is_wanted.then(|| gpu.copy_queue()).transpose() {
                Err(error) if error.errno() == Some(Errno::ENOMEM) => None,
                made => made?,
            };
            _ = self.engine.set(queue.map(|queue| (queue, share)));
        }
        Ok(self.made())
    }

    fn made(&self) -> Option<&CopyQueue> {
        Some(&self.engine.get()?.as_ref()?.0)
    }

    #[inline]
    pub(super) fn reap(&mut self) {
        if let Some(latest) = &self.latest
            && let Some(queue) = self.made()
        {
            let is_idle = latest.is_over();
            queue.in_flight.reap();
            if is_idle {
                self.latest = None;
            }
        }
    }
}

impl Stream {
    /// A new array in VRAM that holds these values.
    pub fn upload<T: Plain>(&mut self, values: &[T]) -> Result<Array<T>> {
        let array = self.vram(values.len())?;
        self.write(&array, values)?;
        Ok(array)
    }

    /// A new array in VRAM whose every byte is zero.
    pub fn zeros<T: Plain>(&mut self, len: usize) -> Result<Array<T>> {
        let array = self.vram(len)?;
        self.fill(&array, T::from_bytes(&[]))?;
        Ok(array)
    }

    /// Sets all of an array's elements. The values are copied before it returns, and for more than
    /// 2 MiB that means waiting for the earlier work.
    pub fn write<T: Plain>(&mut self, to: &Array<T>, values: &[T]) -> Result<()> {
        to.check_len(values.len())?;
        self.transfer(to, values)?
            .upload(bytes_of(values))
            .map(drop)
    }

    /// Waits for the earlier work, and returns an array's elements.
    pub fn read<T: Plain>(&mut self, from: &Array<T>) -> Result<Vec<T>> {
        let mut values = from.blank()?;
        self.read_into(from, &mut values)?;
        Ok(values)
    }

    /// The same, into a slice of the same length.
    pub fn read_into<T: Plain>(&mut self, from: &Array<T>, values: &mut [T]) -> Result<()> {
        from.check_len(values.len())?;
        self.transfer(from, values)?
            .download(bytes_of_mut(values))?;
        self.synchronize()
    }

    /// Copies one array to another of the same length. They must not overlap.
    pub fn copy<T: Plain>(&mut self, to: &Array<T>, from: &Array<T>) -> Result<()> {
        to.check_len(from.len())?;
        self.copy_bytes(to.buffer(), from.buffer())
    }

    /// Sets every element of an array to one value, which repeats within 64 bytes.
    pub fn fill<T: Plain>(&mut self, array: &Array<T>, value: T) -> Result<()> {
        let (to, pattern) = (array.buffer(), Pattern::of(value.as_bytes())?);
        if let Some(word) = pattern.as_word(to)
            && self.on_copy_queue(to, |batch| batch.fill(to, word))?
        {
            return Ok(());
        }
        let launch = self.copies.blit.fill(self.queue.gpu(), to, pattern)?;
        // SAFETY: a blit touches only its buffers.
        unsafe { self.launch(launch) }
    }

    fn vram<T: Plain>(&mut self, len: usize) -> Result<Array<T>> {
        // Finished work may be holding the memory that this needs.
        self.reap()?;
        self.gpu().array(Memory::VRAM, len)
    }

    fn copy_bytes(&mut self, to: &Buffer, from: &Buffer) -> Result<()> {
        if self.on_copy_queue(to, |batch| batch.copy(to, from))? {
            return Ok(());
        }
        let launch = self.copies.blit.copy(self.queue.gpu(), to, from)?;
        // SAFETY: a blit touches only its buffers.
        unsafe { self.launch(launch) }
    }

    /// Submits a step that writes `to`, unless there is no SDMA queue that can take it.
    fn on_copy_queue(
        &mut self,
        to: &Buffer,
        step: impl FnOnce(CopyBatch<'_>) -> Result<CopyBatch<'_>>,
    ) -> Result<bool> {
        /// Well within what one batch can move.
        const LARGEST: usize = 8 << 30;
        self.reap()?;
        let queue = self.copies.queue(self.gpu())?;
        let Some(queue) = queue.filter(|_| to.len() <= LARGEST) else {
            return Ok(false);
        };
        let gate = match &self.tail {
            Tail::Empty | Tail::Copy(_) => None,
            Tail::Barrier(done) => Some(done.clone()),
            Tail::Launched => Some(self.queue.batch().submit_within(self.timeout)?),
        };
        let batch = step(queue.batch().after_all(&gate)?)?;
        let done = batch.submit_within(self.timeout)?;
        self.tail = Tail::Copy(self.copies.latest.insert(done).clone());
        Ok(true)
    }

    fn transfer<T: Plain>(
        &mut self,
        array: &Array<T>,
        values: &[T],
    ) -> Result<Transfer<impl Copier + use<'_, T>>> {
        let (gpu, timeout) = (self.gpu().clone(), self.timeout);
        let copier = |to: &Buffer, from: &Buffer, _| {
            self.copy_bytes(to, from)?;
            self.event()
        };
        Transfer::new(&gpu, array.buffer(), values, timeout, copier)
    }
}
