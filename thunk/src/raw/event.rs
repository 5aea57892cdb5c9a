//! Events of any type, and waits on any number of them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kfd_sys::kfd::{EventData, EventType, MemoryExceptionData};

use crate::driver::Since;
use crate::error::ensure;
use crate::event::{RawEvent, Reset};
use crate::wait::POLL;
use crate::{Gpu, Kfd, MemoryFault, Result};

/// The owner of one event id. Dropping it destroys the event, and fails any wait on it.
pub struct Event(RawEvent);

impl Kfd {
    /// Creates an event (CREATE_EVENT). With `auto_reset`, the wait that it ends resets it.
    ///
    /// A `SIGNAL` or `DEBUG_EVENT` gets a mailbox that each of `writers` can reach. Make it with
    /// none only in a process that uses no GPU: the driver may then make an event page of its own,
    /// after which every event with a mailbox is `EINVAL`.
    pub fn raw_event(&self, kind: EventType, auto_reset: bool, writers: &[Gpu]) -> Result<Event> {
        ensure!(
            (writers.iter()).all(|gpu| Arc::ptr_eq(gpu.space(), &self.0.space)),
            "the event and the GPU belong to different connections"
        );
        let reset = match auto_reset {
            true => Reset::ByWaiting,
            false => Reset::Explicitly,
        };
        let has_mailbox = [EventType::SIGNAL, EventType::DEBUG_EVENT].contains(&kind);
        let Some((first, others)) = writers.split_first().filter(|_| has_mailbox) else {
            return Ok(Event(RawEvent::create(&self.0.space, kind, reset, 0)?.0));
        };
        let event = RawEvent::with_mailbox(first, kind, reset)?;
        (others.iter()).try_for_each(|gpu| self.0.event_page.map_on(gpu))?;
        Ok(Event(event))
    }

    /// Sets a signal event, as its interrupt would (SET_EVENT).
    pub fn set_event(&self, id: u32) -> Result<()> {
        self.driver().set_event(id)
    }

    /// Forgets that a signal event was set (RESET_EVENT).
    pub fn reset_event(&self, id: u32) -> Result<()> {
        self.driver().reset_event(id)
    }

    /// Sleeps until any of the events is set, or `all` are (WAIT_EVENTS), and returns whether that
    /// was in time. The driver writes ages and the details of faults into the entries.
    pub fn wait_events(
        &self,
        entries: &mut [EventData],
        all: bool,
        timeout: Duration,
    ) -> Result<bool> {
        self.driver().wait_events(entries, all, timeout)
    }

    /// Sleeps until one of these events, which have mailboxes, is set, unless `done` says that there
    /// is no need. Returns what it said.
    ///
    /// No setting is missed that comes after `done` has begun, however many threads share an event.
    /// But the sleep may end for no reason: a driver that keeps no ages is polled.
    pub fn sleep_unless(
        &self,
        events: &[&Event],
        timeout: Duration,
        done: impl FnOnce() -> bool,
    ) -> Result<bool> {
        let mut entries = Vec::from_iter(events.iter().map(|event| event.0.entry()));
        if done() {
            return Ok(true);
        }
        let timeout = match self.driver().has(Since::EventAge) {
            true => timeout,
            false => timeout.min(POLL),
        };
        self.wait_events(&mut entries, false, timeout)?;
        (events.iter().zip(&entries)).for_each(|(event, entry)| event.0.woken(entry));
        Ok(false)
    }

    /// Makes sense of what a `MEMORY` event reported: the true address, and the buffer nearest it.
    pub fn memory_fault(&self, report: &MemoryExceptionData) -> Result<MemoryFault> {
        self.driver().check_process()?;
        Ok(MemoryFault::new(
            report,
            self.page_size(),
            &self.0.space.buffers(),
        ))
    }
}

impl Event {
    /// The driver's name for it, which is also what a GPU sends with its interrupt.
    pub fn id(&self) -> u32 {
        self.0.id
    }

    /// Where a GPU writes before it interrupts, if it can.
    pub fn mailbox(&self) -> Option<u64> {
        Some(self.0.mailbox).filter(|&address| address != 0)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({})", self.id())
    }
}
