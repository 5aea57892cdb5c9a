//! Waiting for the GPU: spin briefly, then sleep, and wake for a fault.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use kfd_sys::kfd::{EventData, EventType};

use crate::driver::{Since, lock};
use crate::event::RawEvent;
use crate::gpu::Shared;
use crate::memory::AddressSpace;
use crate::process::Device;
use crate::{Error, Gpu, GpuReset, MemoryFault, Result};

/// About what an interrupt and a wake-up cost, so spinning at most doubles the time lost.
const SPIN: Duration = Duration::from_micros(20);
/// How long a wait with no event naps before it sleeps in the driver, where a fault can wake it.
const NAPS: Duration = Duration::from_millis(4);
/// The longest sleep when no event is sure to end it.
pub(crate) const POLL: Duration = Duration::from_millis(1);
/// The driver sets a process's alarms one by one, so that of the GPU at fault may lag another's.
const ALARM_LAG: Duration = Duration::from_millis(20);
/// The two alarms, a signal's event, and the one for stopped queues.
const MOST_ENTRIES: usize = 4;

/// The end of a timeout. One too long to represent never comes.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    start: Instant,
    timeout: Duration,
}

impl Deadline {
    pub(crate) fn after(timeout: Duration) -> Self {
        let start = Instant::now();
        Self { start, timeout }
    }

    pub(crate) fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.left() {
            Duration::ZERO => Err(Error::Timeout(self.timeout)),
            _ => Ok(()),
        }
    }
}

/// The events by which the driver tells of a memory fault and of a reset.
pub(crate) struct Alarms {
    memory: RawEvent,
    reset: RawEvent,
}

impl Alarms {
    pub(crate) fn new(space: &Arc<AddressSpace>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            memory: RawEvent::alarm(space, EventType::MEMORY)?,
            reset: RawEvent::alarm(space, EventType::HW_EXCEPTION)?,
        }))
    }
}

impl Gpu {
    /// Fails if this GPU has had a memory fault or a reset. Every wait makes this check too.
    pub fn check(&self) -> Result<()> {
        self.0.sleep(&mut [], Duration::ZERO).map(drop)
    }

    /// Sleeps until `done` says so, or this GPU has a memory fault or a reset. `done` is asked
    /// whenever a queue of the process stops, and after [`wake_watchers`](Self::wake_watchers).
    pub fn watch(&self, timeout: Duration, mut done: impl FnMut() -> bool) -> Result<()> {
        self.wait_until(timeout, Some(self.stop_event()?), || Ok(()), || Ok(done()))
    }

    /// Has every [`watch`](Self::watch) of the process ask again.
    pub fn wake_watchers(&self) -> Result<()> {
        self.stop_event()?.set()
    }

    /// [`check`](Self::check), for a fault that has been seen already.
    #[inline]
    pub(crate) fn known_fault(&self) -> Result<()> {
        self.device().fault.get().cloned().map_or(Ok(()), Err)
    }

    /// Returns once `done` says so. `event` announces a change in it; without one, it is polled.
    /// Before each sleep, `prospects` says whether a stopped queue has made the wait futile.
    ///
    /// No wake-up is lost: an event's age is taken before `done` is asked, and the driver does not
    /// sleep on an event that has been set since. Drivers without ages are polled.
    pub(crate) fn wait_until(
        &self,
        timeout: Duration,
        event: Option<&RawEvent>,
        prospects: impl Fn() -> Result<()>,
        mut done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        if done()? {
            return Ok(());
        }
        let (deadline, spin) = (Deadline::after(timeout), Deadline::after(SPIN.min(timeout)));
        while !spin.left().is_zero() {
            hint::spin_loop();
            if done()? {
                return Ok(());
            }
        }

        // The driver counts a timeout in ticks of up to 10 ms, in which a full ring would run dry.
        // A nap is a quarter of the wait so far, so that is about all that it can lose.
        while event.is_none()
            && let waited = deadline.start.elapsed()
            && waited < NAPS.min(timeout)
        {
            thread::sleep((waited / 4).min(deadline.left()));
            if done()? {
                return Ok(());
            }
        }

        let sure_to_wake = event.is_some() && self.driver().has(Since::EventAge);
        let stops = sure_to_wake.then(|| self.stop_event()).transpose()?;
        let events: Vec<_> = event
            .into_iter()
            .chain(stops.map(|stops| &**stops))
            .collect();
        loop {
            let mut entries: Vec<_> = events.iter().map(|event| event.entry()).collect();
            let hopeful = prospects();
            if done()? {
                return Ok(());
            }
            hopeful?;
            let left = deadline.left();
            let slept = self.0.sleep(
                &mut entries,
                if sure_to_wake { left } else { left.min(POLL) },
            );
            for (event, entry) in events.iter().zip(&entries) {
                event.woken(entry);
            }
            // Work that finished counts, even if later work faulted or the time ran out.
            if done()? {
                return Ok(());
            }
            slept?;
            deadline.check()?;
        }
    }
}

/// Why a WAIT_EVENTS ended, if not for a fault of this GPU's.
#[derive(PartialEq)]
enum Woken {
    Timeout,
    Entry,
    /// The driver sets every alarm in the process, whichever GPU it is about. These are the ids
    /// that the two alarms gave.
    OtherGpu([u32; 2]),
}

impl Shared {
    /// Sleeps on `entries` and the alarms. Returns whether one of `entries` ended it.
    pub(crate) fn sleep(&self, entries: &mut [EventData], timeout: Duration) -> Result<bool> {
        self.driver().check_process()?;
        if let Some(fault) = self.device().fault.get() {
            return Err(fault.clone());
        }
        let alarms = lock(&self.alarms).clone();
        let woken = self.sleep_with(&alarms, entries, timeout)?;
        if let Woken::OtherGpu(named) = woken {
            self.replace_alarms(&alarms)?;
            self.hear_other_gpus(&named);
        }
        Ok(woken == Woken::Entry)
    }

    /// Takes note of the faults that this GPU's present alarms are too new for, since its waits may
    /// depend on work there. Only a GPU's own alarms are believed: this one's may tell of a reset
    /// from before the other was acquired.
    pub(crate) fn hear_other_gpus(&self, named: &[u32]) {
        let process = &self.kfd.0;
        let others = (process.devices.iter()).filter(|other| other.id != self.device().id);
        for other in others.filter_map(Device::in_use) {
            let Device { id, fault, .. } = other.device();
            if fault.get().is_none() {
                let timeout = ALARM_LAG * u32::from(named.contains(&id.0));
                let alarms = lock(&other.alarms).clone();
                _ = other.sleep_with(&alarms, &mut [], timeout);
            }
            if fault.get().is_some() {
                process.queues.wake_sleepers();
            }
        }
    }

    /// RESET_EVENT refuses an alarm, and one that stayed set would end every sleep at once.
    fn replace_alarms(&self, spent: &Arc<Alarms>) -> Result<()> {
        let mut current = lock(&self.alarms);
        if Arc::ptr_eq(&current, spent) {
            let fresh = Alarms::new(self.space())?;
            // A fault from just before the new ones existed is only in the old.
            self.sleep_with(spent, &mut [], Duration::ZERO)?;
            *current = fresh;
        }
        Ok(())
    }

    fn sleep_with(
        &self,
        alarms: &Alarms,
        entries: &mut [EventData],
        timeout: Duration,
    ) -> Result<Woken> {
        let mut all = [EventData::default(); MOST_ENTRIES];
        let all = &mut all[..2 + entries.len()];
        (all[0], all[1]) = (alarms.memory.entry(), alarms.reset.entry());
        all[2..].copy_from_slice(entries);
        if !self.wait_events(all, timeout)? {
            return Ok(Woken::Timeout);
        }
        entries.copy_from_slice(&all[2..]);

        let id = self.device().id;
        let (memory, mut reset) = (all[0].memory_exception(), all[1].hw_exception());
        // A driver too old for ages may also wake us for a reset without saying so.
        if !self.driver().has(Since::EventAge)
            && reset.gpu_id == 0
            && self.wait_events(&mut [alarms.reset.entry()], Duration::ZERO)?
        {
            reset.gpu_id = id.0;
        }
        let fault = if memory.gpu_id == id.0 {
            let live = [self.space().buffers(), self.pool.buffers()].concat();
            let mut fault = MemoryFault::new(&memory, self.driver().page_size, &live);
            fault.running = self.watched.running();
            Error::MemoryFault(fault.into())
        } else if reset.gpu_id == id.0 {
            Error::GpuReset(GpuReset::new(id, &reset))
        } else if memory.gpu_id != 0 || reset.gpu_id != 0 {
            return Ok(Woken::OtherGpu([memory.gpu_id, reset.gpu_id]));
        } else {
            return Ok(Woken::Entry);
        };
        Err(self.device().fault.get_or_init(|| fault).clone())
    }

    fn wait_events(&self, entries: &mut [EventData], timeout: Duration) -> Result<bool> {
        self.driver().wait_events(entries, false, timeout)
    }
}
