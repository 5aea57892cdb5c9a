//! What a piece of work uses, and the handle on its end.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::flight::{InFlight, Work};
use crate::error::ensure;
use crate::printf::Outputs;
use crate::{Buffer, Error, Gpu, Module, Result, Signal};

/// What the GPU may touch while it does a piece of work.
#[derive(Debug, Default)]
pub(super) struct Uses {
    /// First, so that it is printed before what a destructor prints.
    pub printed: Outputs,
    pub modules: Vec<Module>,
    buffers: Vec<Buffer>,
    signals: Vec<(Role, Signal)>,
}

/// What a signal is to the work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It cannot go on until this is zero.
    Gate,
    /// It can go on once this is, or another of the barrier at this place in the batch.
    Alternative(usize),
    /// It changes this.
    Output,
}

/// The end of some submitted work. Dropping it neither cancels the work nor waits for it.
#[derive(Clone)]
pub struct Completion {
    work: Arc<Work>,
    queue: Arc<InFlight>,
    /// The signal that has the time of its start, if the queue records times.
    start: Option<Signal>,
}

impl Completion {
    /// Hands work that has just been published to its queue.
    pub(super) fn of(
        queue: &Arc<InFlight>,
        position: u64,
        done: Signal,
        uses: Uses,
        start: Option<Signal>,
    ) -> Self {
        let (work, queue) = (queue.add(position, done, uses), queue.clone());
        Self { work, queue, start }
    }

    /// Whether the work has completed. If so, what it and the queue's earlier work used is released.
    ///
    /// It does not ask the driver. So it fails as [`wait`](Self::wait) does if a queue has stopped,
    /// but learns of a memory fault or a reset only once a wait or [`Gpu::check`] has.
    pub fn is_complete(&self) -> Result<bool> {
        if self.poll()? {
            return Ok(true);
        }
        let hopeful = self.work.done.check_prospects();
        Ok(self.poll()? || hopeful.map(|()| false)?)
    }

    /// The same, without a look at other queues.
    fn poll(&self) -> Result<bool> {
        // In this order, a queue that stops just after this work does not count against it.
        let running = (self.queue.status.check())
            .and_then(|()| self.work.done.check_abandoned())
            .and_then(|()| self.queue.gpu.known_fault());
        if !self.work.is_over() {
            return running.map(|()| false);
        }
        self.work.release();
        self.queue.reap();
        Ok(true)
    }

    pub(super) fn is_over(&self) -> bool {
        self.work.is_over()
    }

    /// Waits until the work completes, or the time is up. [`Duration::MAX`] is for ever.
    ///
    /// It fails early if the GPU faults, or if its queue, or one whose work it waits for, stops.
    /// In the last case the work is not over: it goes on if the signal that it waits for is made
    /// zero in some other way.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.work.done.wait_with(timeout, || self.poll())
    }

    /// When the work's first kernel started, or without one its last step, and when it all ended,
    /// in ticks of the GPU's clock.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
    /// let queue = gpu.queue_with(kfd_thunk::QueueOptions::default().timestamps(true))?;
    /// let done = queue.batch().submit()?;
    /// done.wait(Duration::from_secs(10))?;
    ///
    /// let ticks = done.timestamps()?;
    /// println!("it took {:?}", gpu.duration_of(ticks.end - ticks.start)?);
    /// assert!(ticks.end <= gpu.clocks()?.gpu);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn timestamps(&self) -> Result<Range<u64>> {
        let Some(start) = &self.start else {
            return Err(Error::Invalid("the queue records no timestamps".into()));
        };
        ensure!(self.is_complete()?, "the work has not completed");
        Ok(start.timestamps()?.start..self.work.done.timestamps()?.end)
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Completion({:#x})", self.work.done.handle())
    }
}

/// Something that later work can wait for: a [`Completion`], or a [`Signal`] being exactly zero.
/// One that is counted down past zero holds the work back for good.
#[derive(Clone, Debug)]
pub struct Dependency(Signal);

impl From<&Signal> for Dependency {
    fn from(signal: &Signal) -> Self {
        Self(signal.clone())
    }
}

impl From<&Completion> for Dependency {
    fn from(completion: &Completion) -> Self {
        Self(completion.work.done.clone())
    }
}

impl Uses {
    /// Holds a signal, makes sure that `gpu` can reach it, and returns its handle.
    pub(super) fn signal(
        &mut self,
        gpu: &Gpu,
        role: Role,
        Dependency(signal): Dependency,
    ) -> Result<u64> {
        if role == Role::Output {
            signal.check_writable()?;
        }
        signal.map_on(gpu)?;
        let handle = signal.handle();
        self.signals.push((role, signal));
        Ok(handle)
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Signal> {
        let outputs = self.signals.iter().filter(|held| held.0 == Role::Output);
        outputs.map(|held| &held.1)
    }

    /// The groups of signals that it waits for. It needs one of each to be zero.
    pub(super) fn barriers(&self) -> impl Iterator<Item = impl Iterator<Item = &Signal>> {
        (self.signals)
            .chunk_by(|a, b| matches!(a.0, Role::Alternative(_)) && a.0 == b.0)
            .filter(|group| group[0].0 != Role::Output)
            .map(|group| group.iter().map(|held| &held.1))
    }

    /// Holds a buffer, makes sure that `gpu` can reach it, and returns its address.
    pub(super) fn buffer(&mut self, gpu: &Gpu, buffer: &Buffer) -> Result<u64> {
        buffer.map_on(gpu)?;
        self.buffers.push(buffer.clone());
        Ok(buffer.address())
    }
}
