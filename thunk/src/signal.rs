//! Signals: 64-bit values that the GPU counts down and waits on.

use std::fmt;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kfd_sys::aql::{AmdSignal, SignalKind};

use crate::error::ensure;
use crate::event::{RawEvent, Reset};
use crate::wait::Wakers;
use crate::{Buffer, Event, Gpu, Memory, Result, barrier};

pub(crate) const VALUE: usize = offset_of!(AmdSignal, value);

/// An HSA signal. Clones share it, and submitted work holds a clone.
#[derive(Clone)]
pub struct Signal(Arc<Inner>);

struct Inner {
    memory: Buffer,
    event: Option<Arc<RawEvent>>,
    /// Threads that may be asleep, for a store by the CPU to wake.
    waiters: AtomicU32,
    gpu: Gpu,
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
        let memory = self.alloc(Memory::CONTROL.label("signal"), size_of::<AmdSignal>())?;
        let event = self.0.events.for_signal_at(self, memory.address())?;
        Signal::new(self, memory, Some(event), value)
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
        let memory = self.alloc(memory.uncached().label("signal"), size_of::<AmdSignal>())?;
        if event.is_some() {
            self.kfd().0.event_page.map_on(self)?;
        }
        Signal::new(self, memory, event.map(|event| event.raw.clone()), value)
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

impl Signal {
    fn new(gpu: &Gpu, memory: Buffer, event: Option<Arc<RawEvent>>, value: i64) -> Result<Self> {
        memory.write(0, &[contents(value, event.as_deref())])?;
        Ok(Self(Arc::new(Inner {
            memory,
            event,
            waiters: AtomicU32::new(0),
            gpu: gpu.clone(),
        })))
    }

    /// The `hsa_signal_t` that stands for it in a packet.
    pub fn handle(&self) -> u64 {
        self.0.memory.address()
    }

    /// The event that the GPU sets when it changes the signal.
    pub(crate) fn event(&self) -> Option<&RawEvent> {
        self.0.event.as_deref()
    }

    /// Its value. What the GPU wrote before changing it can be read afterwards.
    #[inline]
    pub fn load(&self) -> Result<i64> {
        let value = self.0.memory.window()?.load(VALUE)?;
        barrier::observe();
        Ok(value)
    }

    /// Sets its value, after every earlier write of this thread, and wakes its waiters.
    pub fn store(&self, value: i64) -> Result<()> {
        let window = self.0.memory.window()?;
        barrier::publish();
        window.store(VALUE, value)?;
        self.0.memory.flush(VALUE)?;
        // With the fence in `wait_with`: either the waiter sees the value, or we see the waiter.
        fence(Ordering::SeqCst);
        match &self.0.event {
            Some(event) if self.0.waiters.load(Ordering::Relaxed) > 0 => event.set(),
            _ => Ok(()),
        }
    }

    /// Waits until it is zero or less, the GPU faults, or the time is up. [`Duration::MAX`] is for
    /// ever.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.wait_for(timeout, |value| value <= 0)
    }

    /// Waits until `wanted` accepts its value. A value that lasts only a moment may be missed.
    pub fn wait_for(&self, timeout: Duration, wanted: impl Fn(i64) -> bool) -> Result<()> {
        self.wait_with(timeout, None, || Ok(wanted(self.load()?)))
    }

    pub(crate) fn wait_with(
        &self,
        timeout: Duration,
        failure: Option<&RawEvent>,
        done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let success = self.event();
        self.0.waiters.fetch_add(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let result = (self.0.gpu).wait_until(timeout, Wakers { success, failure }, done);
        self.0.waiters.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// The start and end of the packet that completed it, if its queue records them.
    pub(crate) fn timestamps(&self) -> Result<Range<u64>> {
        let window = self.0.memory.window()?;
        let start = window.load(offset_of!(AmdSignal, start_ts))?;
        Ok(start..window.load(offset_of!(AmdSignal, end_ts))?)
    }

    /// Lets another GPU use it. A [`Batch`](crate::Batch) does this itself.
    pub fn map_on(&self, gpu: &Gpu) -> Result<()> {
        if Arc::ptr_eq(&self.0.gpu.0, &gpu.0) {
            return Ok(());
        }
        self.0.memory.map_on(gpu)?;
        gpu.kfd().0.event_page.map_on(gpu)
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signal({:#x})", self.handle())
    }
}
