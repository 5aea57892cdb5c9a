//! Waiting for the GPU: spin briefly, then sleep, and wake for a fault.
#![allow(unsafe_code)]

use std::hint;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kfd_sys::kfd::{EventData, EventType, WaitEvents, WaitResult};

use crate::driver::{Since, user_pointer};
use crate::event::RawEvent;
use crate::memory::AddressSpace;
use crate::{Error, Gpu, GpuReset, MemoryFault, Result};

/// About what an interrupt and a wake-up cost, so spinning at most doubles the time lost.
const SPIN: Duration = Duration::from_micros(20);
/// The longest sleep when no event is sure to end it.
const POLL: Duration = Duration::from_millis(1);
/// The two alarms, a signal's event and a queue's.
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
    pub(crate) fn new(space: &Arc<AddressSpace>) -> Result<Self> {
        Ok(Self {
            memory: RawEvent::alarm(space, EventType::MEMORY)?,
            reset: RawEvent::alarm(space, EventType::HW_EXCEPTION)?,
        })
    }
}

/// The events that announce a change in what is being waited for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wakers<'a> {
    /// Set when it has happened. Without one, it is polled.
    pub success: Option<&'a RawEvent>,
    /// Set when it never will.
    pub failure: Option<&'a RawEvent>,
}

impl Gpu {
    /// Fails if this GPU has had a memory fault or a reset. Every wait makes this check too.
    pub fn check(&self) -> Result<()> {
        self.sleep(&mut [], Duration::ZERO).map(drop)
    }

    /// Returns once `done` says so.
    ///
    /// No wake-up is lost: an event's age is taken before `done` is asked, and the driver does not
    /// sleep on an event that has been set since. Drivers without ages are polled.
    pub(crate) fn wait_until(
        &self,
        timeout: Duration,
        wakers: Wakers<'_>,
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

        let sure_to_wake = wakers.success.is_some() && self.driver().has(Since::EventAge);
        let events: Vec<_> = wakers.success.into_iter().chain(wakers.failure).collect();
        loop {
            let mut entries: Vec<_> = events.iter().map(|event| event.entry()).collect();
            if done()? {
                return Ok(());
            }
            let left = deadline.left();
            let slept = self.sleep(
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

    /// One WAIT_EVENTS on `entries` and the alarms. Returns whether one of `entries` ended it.
    pub(crate) fn sleep(&self, entries: &mut [EventData], timeout: Duration) -> Result<bool> {
        self.driver().check_process()?;
        if let Some(fault) = self.device().fault.get() {
            return Err(fault.clone());
        }
        let alarms = &self.0.alarms;
        let mut all = [EventData::default(); MOST_ENTRIES];
        let all = &mut all[..2 + entries.len()];
        (all[0], all[1]) = (alarms.memory.entry(), alarms.reset.entry());
        all[2..].copy_from_slice(entries);
        if !self.wait_events(all, timeout)? {
            return Ok(false);
        }
        entries.copy_from_slice(&all[2..]);

        let (memory, mut reset) = (all[0].memory_exception(), all[1].hw_exception());
        // A driver too old for ages may also wake us for a reset without saying so.
        if !self.driver().has(Since::EventAge)
            && reset.gpu_id == 0
            && self.wait_events(&mut [alarms.reset.entry()], Duration::ZERO)?
        {
            reset.gpu_id = self.id().0;
        }
        let fault = if memory.gpu_id == self.id().0 {
            let live = [self.space().buffers(), self.0.pool.buffers()].concat();
            Error::MemoryFault(MemoryFault::new(&memory, self.driver().page_size, &live).into())
        } else if reset.gpu_id == self.id().0 {
            Error::GpuReset(GpuReset::new(self.id(), &reset))
        } else {
            // The driver sets every alarm in the process, whichever GPU it is about.
            for (alarm, gpu_id) in [
                (&alarms.memory, memory.gpu_id),
                (&alarms.reset, reset.gpu_id),
            ] {
                if gpu_id != 0 {
                    alarm.reset()?;
                }
            }
            return Ok(memory.gpu_id == 0 && reset.gpu_id == 0);
        };
        Err(self.device().fault.get_or_init(|| fault).clone())
    }

    fn wait_events(&self, entries: &mut [EventData], timeout: Duration) -> Result<bool> {
        let milliseconds = timeout.as_nanos().div_ceil(1_000_000);
        let args = WaitEvents {
            num_events: entries.len() as u32,
            events_ptr: user_pointer(entries),
            // All ones means for ever.
            timeout: milliseconds.try_into().unwrap_or(u32::MAX),
            ..Default::default()
        };
        // SAFETY: the array has as many entries as the argument says.
        Ok(unsafe { self.driver().call(args) }?.wait_result == WaitResult::COMPLETE)
    }
}
