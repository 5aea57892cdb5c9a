//! Submitted work, which owns what it uses until it completes.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::status::Status;
use crate::driver::lock;
use crate::error::ensure;
use crate::{Buffer, Error, Gpu, Result, Signal};

/// What the GPU may touch while it does a piece of work.
#[derive(Debug, Default)]
pub(super) struct Uses {
    pub buffers: Vec<Buffer>,
    pub signals: Vec<Signal>,
}

struct Work {
    /// Only the GPU can change it, so 0 proves that the work is over.
    done: Signal,
    uses: Mutex<Uses>,
}

/// A queue's hold on its unfinished work.
///
/// It is the queue that holds it, not the [`Completion`], so forgetting or dropping that, or
/// giving up on a wait, frees nothing.
#[derive(Default)]
pub(super) struct InFlight(Mutex<VecDeque<Arc<Work>>>);

impl InFlight {
    /// Takes charge of work that has just been submitted, and lets go of what has finished.
    pub(super) fn add(&self, status: &Arc<Status>, done: Signal, uses: Uses) -> Completion {
        let uses = Mutex::new(uses);
        let work = Arc::new(Work { done, uses });
        let mut list = lock(&self.0);
        while let Some(oldest) = list.front()
            && oldest.is_over()
        {
            list.pop_front();
        }
        list.push_back(work.clone());
        let status = status.clone();
        Completion {
            work,
            status,
            start: None,
        }
    }
}

impl Work {
    fn is_over(&self) -> bool {
        let over = self.done.load().is_ok_and(|value| value == 0);
        if over {
            *lock(&self.uses) = Uses::default();
        }
        over
    }
}

/// The end of some submitted work. Dropping it neither cancels the work nor waits for it.
#[derive(Clone)]
pub struct Completion {
    work: Arc<Work>,
    status: Arc<Status>,
    /// The signal that has the time of its start, if the queue records times.
    start: Option<Signal>,
}

impl Completion {
    /// Whether the work has completed, without a system call. It fails if the queue has stopped.
    pub fn is_complete(&self) -> Result<bool> {
        // In this order, a queue that stops just after this work does not count against it.
        let running = self.status.check();
        match self.work.is_over() {
            true => Ok(true),
            false => running.map(|()| false),
        }
    }

    /// Waits until the work completes, its queue or GPU faults, or the time is up.
    /// [`Duration::MAX`] is for ever.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        (self.work.done).wait_with(timeout, Some(&self.status.stopped), || self.is_complete())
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

    pub(super) fn started_by(self, start: Option<Signal>) -> Self {
        Self { start, ..self }
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Completion({:#x})", self.work.done.handle())
    }
}

/// Something that later work can wait for: a [`Signal`] reaching zero, or a [`Completion`].
#[derive(Clone, Debug)]
pub struct Dependency(pub(super) Signal);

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
    pub(super) fn signal(&mut self, gpu: &Gpu, Dependency(signal): Dependency) -> Result<u64> {
        signal.map_on(gpu)?;
        let handle = signal.handle();
        self.signals.push(signal);
        Ok(handle)
    }

    /// The same for a buffer, of which it returns the address.
    pub(super) fn buffer(&mut self, gpu: &Gpu, buffer: &Buffer) -> Result<u64> {
        buffer.map_on(gpu)?;
        self.buffers.push(buffer.clone());
        Ok(buffer.address())
    }
}
