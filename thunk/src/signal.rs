//! Signals: 64-bit values that the GPU counts down and waits on.

use std::fmt;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kfd_sys::aql::{AmdSignal, SignalKind};

use crate::driver::lock;
use crate::error::ensure;
use crate::event::{RawEvent, Reset};
use crate::{Buffer, Error, Event, Gpu, Memory, Result, barrier};

pub(crate) const VALUE: usize = offset_of!(AmdSignal, value);

/// An HSA signal. Clones share it, and submitted work holds a clone.
#[derive(Clone)]
pub struct Signal {
    inner: Arc<Inner>,
    gpu: Gpu,
}

struct Inner {
    memory: Buffer,
    event: Option<Arc<RawEvent>>,
    /// Threads that may be asleep, for a store by the CPU to wake.
    waiters: AtomicU32,
    /// Why work that was to change it never will, and a flag that spares looking there.
    reason: Mutex<Option<Arc<Error>>>,
    abandoned: AtomicBool,
    /// Since the last store, work that is to change it has been found blocked. It may be no longer.
    held_up: AtomicBool,
    /// [`Gpu::signal`] made it, and can hand it out again.
    reusable: bool,
}

/// Signals that have been dropped, kept whole. Every batch makes one, so it has to be cheap.
#[derive(Default)]
pub(crate) struct SpareSignals(Mutex<Vec<Arc<Inner>>>);

impl SpareSignals {
    /// As many as a default ring has packets. Any more go back to the pool.
    const MOST: usize = 1024;

    fn take(&self) -> Option<Arc<Inner>> {
        lock(&self.0).pop()
    }

    fn keep(&self, signal: &Arc<Inner>) {
        let mut spares = lock(&self.0);
        if spares.len() < Self::MOST {
            spares.push(signal.clone());
        }
    }
}

/// The few events that a GPU's signals share, since a process can have only 4095.
///
/// A waiter always looks at its signal's value, so another signal's interrupt costs it only a
/// needless wake-up.
#[derive(Default)]
pub(crate) struct SharedEvents([OnceLock<Arc<RawEvent>>; 32]);

impl SharedEvents {
    fn for_signal_at(&self, gpu: &Gpu, address: u64) -> Result<Arc<RawEvent>> {
        let slot = &self.0[address as usize / size_of::<AmdSignal>() % self.0.len()];
        if let Some(event) = slot.get() {
            return Ok(event.clone());
        }
        let event = Arc::new(RawEvent::signal(gpu, Reset::ByWaiting)?);
        Ok(slot.get_or_init(|| event).clone())
    }
}

impl Gpu {
    /// Makes a signal in system memory, whose waiters sleep until the GPU interrupts.
    ///
    /// It comes from a pool, with no system call once the pool is warm.
    pub fn signal(&self, value: i64) -> Result<Signal> {
        self.driver().check_process()?;
        if let Some(spare) = self.0.spare_signals.take() {
            // The rest of it is as it was made, or is the GPU's to write before it is read.
            spare.memory.window()?.store(VALUE, value)?;
            spare.forget_failures();
            return Ok(Signal::of(self, spare));
        }
        let memory = self.alloc(Memory::CONTROL.for_signals(), size_of::<AmdSignal>())?;
        let event = self.0.events.for_signal_at(self, memory.address())?;
        let inner = Inner::new(memory, Some(event), value, true)?;
        Ok(Signal::of(self, inner))
    }

    /// Makes a signal in the memory of your choice, which the CPU must be able to reach.
    ///
    /// The GPU sets `event` whenever it changes the signal. Without one it raises no interrupt,
    /// and waiters poll.
    pub fn signal_in(&self, memory: Memory, event: Option<&Event>, value: i64) -> Result<Signal> {
        ensure!(
            memory.is_cpu_visible(),
            "the CPU must be able to reach a signal"
        );
        ensure!(
            event.is_none_or(|event| event.raw.is_in(self.space())),
            "the event and the GPU belong to different connections"
        );
        let memory = self.alloc(memory.for_signals(), size_of::<AmdSignal>())?;
        if event.is_some() {
            self.kfd().0.event_page.map_on(self)?;
        }
        let event = event.map(|event| event.raw.clone());
        Ok(Signal::of(self, Inner::new(memory, event, value, false)?))
    }
}

/// The contents of a signal that interrupts through `event`.
pub(crate) fn contents(value: i64, event: Option<&RawEvent>) -> AmdSignal {
    AmdSignal {
        kind: SignalKind::USER,
        value,
        event_mailbox_ptr: event.map_or(0, |event| event.mailbox),
        event_id: event.map_or(0, |event| event.id),
        ..Default::default()
    }
}

impl Inner {
    fn new(
        memory: Buffer,
        event: Option<Arc<RawEvent>>,
        value: i64,
        reusable: bool,
    ) -> Result<Arc<Self>> {
        memory.write(0, &[contents(value, event.as_deref())])?;
        Ok(Arc::new(Self {
            memory,
            event,
            waiters: AtomicU32::new(0),
            reason: Mutex::new(None),
            abandoned: AtomicBool::new(false),
            held_up: AtomicBool::new(false),
            reusable,
        }))
    }

    fn forget_failures(&self) {
        self.abandoned.store(false, Ordering::Relaxed);
        self.held_up.store(false, Ordering::Relaxed);
    }
}

impl Signal {
    fn of(gpu: &Gpu, inner: Arc<Inner>) -> Self {
        let gpu = gpu.clone();
        Self { inner, gpu }
    }

    /// The `hsa_signal_t` that stands for it in a packet.
    #[inline]
    pub fn handle(&self) -> u64 {
        self.inner.memory.address()
    }

    /// The event that the GPU sets when it changes the signal.
    pub(crate) fn event(&self) -> Option<&RawEvent> {
        self.inner.event.as_deref()
    }

    /// Its value. What the GPU wrote before changing it can be read afterwards.
    #[inline]
    pub fn load(&self) -> Result<i64> {
        let value = self.inner.memory.window()?.load(VALUE)?;
        barrier::observe();
        Ok(value)
    }

    /// Sets its value, after every earlier write of this thread, and wakes its waiters.
    pub fn store(&self, value: i64) -> Result<()> {
        let window = self.inner.memory.window()?;
        self.inner.forget_failures();
        barrier::publish();
        window.store(VALUE, value)?;
        self.inner.memory.flush(VALUE)?;
        // With the fence in `wait_with`: either the waiter sees the value, or we see the waiter.
        fence(Ordering::SeqCst);
        match &self.inner.event {
            Some(event) if self.inner.waiters.load(Ordering::Relaxed) > 0 => event.set(),
            _ => Ok(()),
        }
    }

    /// Waits until it is zero or less, or the time is up. [`Duration::MAX`] is for ever.
    ///
    /// It fails early if the GPU faults, or if a batch that was to change it never will, because a
    /// queue has stopped. It goes on doing so until the next [`store`](Self::store), or until a batch
    /// that was only waiting for that queue's work is let through.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.wait_for(timeout, |value| value <= 0)
    }

    /// Waits until `wanted` accepts its value. A value that lasts only a moment may be missed.
    pub fn wait_for(&self, timeout: Duration, wanted: impl Fn(i64) -> bool) -> Result<()> {
        self.wait_with(timeout, || {
            let hopeful = self.check_abandoned();
            Ok(wanted(self.load()?) || hopeful.map(|()| false)?)
        })
    }

    pub(crate) fn wait_with(
        &self,
        timeout: Duration,
        done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        self.inner.waiters.fetch_add(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let prospects = || self.check_prospects();
        let result = self.gpu.wait_until(timeout, self.event(), prospects, done);
        self.inner.waiters.fetch_sub(1, Ordering::Relaxed);
        result
    }

    pub(crate) fn abandon(&self, reason: &Arc<Error>) {
        *lock(&self.inner.reason) = Some(reason.clone());
        self.inner.abandoned.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.inner.abandoned.load(Ordering::SeqCst)
    }

    pub(crate) fn abandoned(&self) -> Option<Arc<Error>> {
        (self.is_abandoned()).then(|| lock(&self.inner.reason).clone())?
    }

    pub(crate) fn check_abandoned(&self) -> Result<()> {
        self.gpu.driver().check_process()?;
        (self.abandoned()).map_or(Ok(()), |reason| Err(Error::clone(&reason)))
    }

    pub(crate) fn hold_up(&self) {
        self.inner.held_up.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_held_up(&self) -> bool {
        self.inner.held_up.load(Ordering::Relaxed)
    }

    /// Looks at every queue, and fails if work that was to change it is abandoned or blocked.
    pub(crate) fn check_prospects(&self) -> Result<()> {
        self.gpu.driver().check_process()?;
        self.gpu.kfd().0.queues.check(self)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.inner.memory.check_writable()
    }

    /// The start and end of the packet that completed it, if its queue records them.
    pub(crate) fn timestamps(&self) -> Result<Range<u64>> {
        let window = self.inner.memory.window()?;
        let start = window.load(offset_of!(AmdSignal, start_ts))?;
        Ok(start..window.load(offset_of!(AmdSignal, end_ts))?)
    }

    /// Lets another GPU use it. A [`Batch`](crate::Batch) does this itself.
    pub fn map_on(&self, gpu: &Gpu) -> Result<()> {
        if Arc::ptr_eq(&self.gpu.0, &gpu.0) {
            return Ok(());
        }
        self.inner.memory.map_on(gpu)?;
        gpu.kfd().0.event_page.map_on(gpu)
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // If the last two clones go at once, both may miss this, and the memory goes to the pool.
        let is_last = Arc::strong_count(&self.inner) == 1;
        if is_last && self.inner.reusable && self.gpu.driver().check_process().is_ok() {
            // With the release in each other clone's drop: its stores precede the next owner's.
            fence(Ordering::Acquire);
            self.gpu.0.spare_signals.keep(&self.inner);
        }
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signal({:#x})", self.handle())
    }
}
