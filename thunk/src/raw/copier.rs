//! Copies between bare addresses, ordered by signals that the caller has laid out.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use super::Event;
use crate::blit::{Blit, Pattern};
use crate::driver::lock;
use crate::{CopyQueue, Error, Gpu, Launch, Queue, QueueOptions, Result};

/// Bytes to copy, by the GPU's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// Where they go.
    pub to: u64,
    /// Where they come from.
    pub from: u64,
    /// How many there are.
    pub bytes: usize,
}

impl Span {
    /// The span with these fields.
    pub fn new(to: u64, from: u64, bytes: usize) -> Self {
        Self { to, from, bytes }
    }

    /// Its parts in order, of which none is longer than `most`, or than 1 if that is 0.
    pub fn pieces(self, most: usize) -> impl Iterator<Item = Self> {
        let most = most.max(1);
        (0..self.bytes).step_by(most).map(move |offset| Self {
            to: self.to.wrapping_add(offset as u64),
            from: self.from.wrapping_add(offset as u64),
            bytes: most.min(self.bytes - offset),
        })
    }
}

/// Where the rows of a box are, by the GPU's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rows {
    /// The first byte of the first row.
    pub start: u64,
    /// The bytes from one row to the next.
    pub pitch: u64,
    /// The bytes from one layer to the next.
    pub slice: u64,
}

impl Rows {
    /// The rows with these fields.
    pub fn new(start: u64, pitch: u64, slice: u64) -> Self {
        Self {
            start,
            pitch,
            slice,
        }
    }
}

/// What a copy waits for, and how it tells of its end. A signal is the address of an `amd_signal_t`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Order<'a> {
    /// It starts once all of these are zero.
    pub after: &'a [u64],
    /// It subtracts one from this.
    pub done: u64,
    /// The event that `done` names, if it has one.
    pub event: Option<&'a Event>,
    /// `done` will be 1 until then. A copy engine then stores 0, where it would otherwise need PCIe
    /// atomics.
    pub is_one: bool,
    /// Where a copy engine writes the GPU's clock at the start and the end, each aligned to 32
    /// bytes. Kernels always write their times into `done` itself.
    pub times: Option<[u64; 2]>,
}

impl<'a> Order<'a> {
    /// An order with no event and no times.
    pub fn new(after: &'a [u64], done: u64) -> Self {
        Self {
            after,
            done,
            event: None,
            is_one: false,
            times: None,
        }
    }
}

/// A queue that moves memory, with a copy engine or with the library's kernels. Its work runs in
/// order, and any number of threads can give it more.
pub struct Copier(Engine);

enum Engine {
    Sdma(CopyQueue),
    Kernels(Queue, Mutex<Blit>),
}

impl Gpu {
    /// Makes a copier of an SDMA queue. See [`copy_queue`](Self::copy_queue) for its limits.
    pub fn sdma_copier(&self) -> Result<Copier> {
        Ok(Copier(Engine::Sdma(self.copy_queue()?)))
    }

    /// Makes a copier of an AQL queue. Within VRAM it is the faster kind.
    pub fn kernel_copier(&self) -> Result<Copier> {
        let queue = self.queue_with(QueueOptions::default().packets(1024).timestamps(true))?;
        Ok(Copier(Engine::Kernels(queue, Mutex::default())))
    }
}

impl Copier {
    /// Whether it has a copy engine.
    pub fn is_sdma(&self) -> bool {
        matches!(self.0, Engine::Sdma(_))
    }

    /// Submits a copy. If the ring is full, it waits for room.
    ///
    /// # Safety
    ///
    /// The span and all that the order names are mapped on this GPU, and are valid for that use
    /// until `done` has been changed or the copier is dropped. After an error, a part may run.
    pub unsafe fn copy(&self, span: Span, order: &Order<'_>) -> Result<()> {
        match &self.0 {
            // SAFETY: the caller has the same duty.
            Engine::Sdma(queue) => unsafe { queue.copy_in_order(span, order) },
            Engine::Kernels(queue, blit) => {
                let launch = lock(blit).copy_span(queue.gpu(), span)?;
                // SAFETY: likewise, and the launch touches only the span.
                unsafe { queue.launch_in_order(&launch, order) }
            }
        }
    }

    /// Submits a copy of a box, as one kernel. `size` has its bytes in a row, its rows and its layers.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy), with every row in place of the span.
    pub unsafe fn copy_box(
        &self,
        to: Rows,
        from: Rows,
        size: [u32; 3],
        order: &Order<'_>,
    ) -> Result<()> {
        let (queue, blit) = self.kernels()?;
        let launch = lock(blit).copy_box(queue.gpu(), [to, from], size)?;
        // SAFETY: the caller has the same duty, and the launch touches only those rows.
        unsafe { queue.launch_in_order(&launch, order) }
    }

    /// Copies one span with a kernel, and waits for that.
    ///
    /// # Safety
    ///
    /// The span is mapped on this GPU, and is valid for that use until this succeeds or the copier
    /// is dropped.
    pub unsafe fn copy_now(&self, span: Span) -> Result<()> {
        // SAFETY: the caller has the same duty.
        unsafe { self.run(|blit, gpu| blit.copy_span(gpu, span)) }
    }

    /// Repeats a word all through some bytes with a kernel, and waits for that.
    ///
    /// # Safety
    ///
    /// As for [`copy_now`](Self::copy_now).
    pub unsafe fn fill_now(&self, to: u64, bytes: usize, word: u32) -> Result<()> {
        let pattern = Pattern::of(&word.to_le_bytes())?;
        // SAFETY: the caller has the same duty.
        unsafe { self.run(|blit, gpu| blit.fill_at(gpu, to, bytes, pattern)) }
    }

    /// # Safety
    ///
    /// As for [`Batch::launch`](crate::Batch::launch).
    unsafe fn run(&self, make: impl FnOnce(&mut Blit, &Gpu) -> Result<Launch>) -> Result<()> {
        let (queue, blit) = self.kernels()?;
        let launch = make(&mut lock(blit), queue.gpu())?;
        // SAFETY: the caller has the same duty.
        let batch = unsafe { queue.batch().launch(&launch) }?;
        batch.submit()?.wait(Duration::MAX)
    }

    pub(super) fn kernels(&self) -> Result<(&Queue, &Mutex<Blit>)> {
        match &self.0 {
            Engine::Kernels(queue, blit) => Ok((queue, blit)),
            Engine::Sdma(_) => Err(Error::Invalid("this copier runs no kernels".into())),
        }
    }
}

impl fmt::Debug for Copier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Engine::Sdma(queue) => write!(f, "Copier({queue:?})"),
            Engine::Kernels(queue, _) => write!(f, "Copier({queue:?})"),
        }
    }
}
