//! The driver's events: what an interrupt sets, and what a thread sleeps on.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kfd_sys::kfd::{
    CreateEvent, DestroyEvent, EventData, EventType, ResetEvent, SIGNAL_EVENT_LIMIT, SetEvent,
    WaitEvents, WaitResult,
};
use kfd_sys::{Errno, Ioctl};

use crate::driver::{Driver, Since, lock, report_leak, user_pointer};
use crate::memory::{AddressSpace, Allocation};
use crate::wait::Deadline;
use crate::{Error, Gpu, Memory, Result};

const SLOT_BYTES: usize = size_of::<u64>();

/// An event that the GPU or the CPU can set. Clones share it.
///
/// Most programs need only [`Signal`](crate::Signal)s, which bring their own.
#[derive(Clone)]
pub struct Event {
    pub(crate) raw: Arc<RawEvent>,
    gpu: Gpu,
}

impl Gpu {
    /// Creates an event (CREATE_EVENT). A process can have 4095.
    pub fn event(&self) -> Result<Event> {
        Ok(Event {
            raw: Arc::new(RawEvent::signal(self, Reset::ByWaiting)?),
            gpu: self.clone(),
        })
    }
}

impl Event {
    /// The driver's name for it.
    pub fn id(&self) -> u32 {
        self.raw.id
    }

    /// Wakes every waiter, or else the next one (SET_EVENT).
    pub fn set(&self) -> Result<()> {
        self.raw.set()
    }

    /// Forgets that it was set (RESET_EVENT).
    pub fn reset(&self) -> Result<()> {
        self.raw.reset()
    }

    /// Sleeps until it is set, which resets it, or until the GPU faults (WAIT_EVENTS).
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        let deadline = Deadline::after(timeout);
        if self.gpu.kfd().gpus().len() > 1 {
            // Were another GPU's alarm to end the sleep, it would hide that the event was taken.
            self.gpu.check()?;
        }
        loop {
            // Without an age, the event's own state decides.
            let mut entry = [EventData {
                event_id: self.raw.id,
                ..Default::default()
            }];
            if self.gpu.0.sleep(&mut entry, deadline.left())? {
                return Ok(());
            }
            deadline.check()?;
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({})", self.id())
    }
}

/// When an event that has been set stops being so.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reset {
    ByWaiting,
    /// So that it wakes every waiter, present and future.
    Explicitly,
}

/// The owner of one event id.
pub(crate) struct RawEvent {
    space: Arc<AddressSpace>,
    pub id: u32,
    /// Where the GPU writes before it interrupts. 0 for the events that only the driver sets.
    pub mailbox: u64,
    /// The highest count of settings that any waiter has been told of. The driver starts at 1.
    age: AtomicU64,
}

impl RawEvent {
    /// An event that the driver sets when a GPU faults.
    pub(crate) fn alarm(space: &Arc<AddressSpace>, kind: EventType) -> Result<Self> {
        Ok(Self::create(space, kind, Reset::Explicitly, 0)?.0)
    }

    /// An event with a mailbox that `gpu` can write.
    pub(crate) fn signal(gpu: &Gpu, reset: Reset) -> Result<Self> {
        Self::with_mailbox(gpu, EventType::SIGNAL, reset)
    }

    pub(crate) fn with_mailbox(gpu: &Gpu, kind: EventType, reset: Reset) -> Result<Self> {
        let create = |page| Self::create(gpu.space(), kind, reset, page);
        let ((mut event, slot), page) = gpu.kfd().0.event_page.create_event(gpu, create)?;
        // With 64K pages the driver hands out more slots than its interrupt handler serves.
        if slot >= SIGNAL_EVENT_LIMIT {
            let (name, errno) = (CreateEvent::NAME, Errno::ENOSPC);
            return Err(Error::Call { name, errno });
        }
        event.mailbox = page + u64::from(slot) * SLOT_BYTES as u64;
        Ok(event)
    }

    /// Also returns its slot in the event page.
    #[inline(never)]
    pub(crate) fn create(
        space: &Arc<AddressSpace>,
        event_type: EventType,
        reset: Reset,
        event_page_offset: u64,
    ) -> Result<(Self, u32)> {
        let args = CreateEvent {
            event_page_offset,
            event_type,
            auto_reset: (reset == Reset::ByWaiting).into(),
            ..Default::default()
        };
        // SAFETY: the driver keeps the event page, if this names one, and it is never freed.
        let created = unsafe { space.driver.call(args) }?;
        let event = Self {
            space: space.clone(),
            id: created.event_id,
            mailbox: 0,
            age: AtomicU64::new(1),
        };
        Ok((event, created.event_slot_index))
    }

    pub(crate) fn is_in(&self, space: &Arc<AddressSpace>) -> bool {
        Arc::ptr_eq(&self.space, space)
    }

    pub(crate) fn set(&self) -> Result<()> {
        self.driver().set_event(self.id)
    }

    pub(crate) fn reset(&self) -> Result<()> {
        self.driver().reset_event(self.id)
    }

    /// An entry for WAIT_EVENTS that returns at once if the event is set after this moment.
    pub(crate) fn entry(&self) -> EventData {
        let mut entry = EventData {
            event_id: self.id,
            ..Default::default()
        };
        if self.mailbox != 0 && self.driver().has(Since::EventAge) {
            entry.set_last_event_age(self.age.load(Ordering::Acquire));
        }
        entry
    }

    /// Takes note of the age that WAIT_EVENTS wrote back.
    pub(crate) fn woken(&self, entry: &EventData) {
        self.age.fetch_max(entry.last_event_age(), Ordering::AcqRel);
    }

    fn driver(&self) -> &Driver {
        &self.space.driver
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        let args = DestroyEvent {
            event_id: self.id,
            ..Default::default()
        };
        // SAFETY: waiters borrow the event, and signals that name it own it.
        report_leak("an event", unsafe { self.driver().call(args) }.map(drop));
    }
}

impl Driver {
    pub(crate) fn set_event(&self, event_id: u32) -> Result<()> {
        // SAFETY: the call takes no pointer and releases nothing.
        unsafe { self.call(SetEvent { event_id, pad: 0 }) }.map(drop)
    }

    pub(crate) fn reset_event(&self, event_id: u32) -> Result<()> {
        // SAFETY: the call takes no pointer and releases nothing.
        unsafe { self.call(ResetEvent { event_id, pad: 0 }) }.map(drop)
    }

    /// Returns whether the wait ended in time.
    pub(crate) fn wait_events(
        &self,
        entries: &mut [EventData],
        all: bool,
        timeout: Duration,
    ) -> Result<bool> {
        let milliseconds = timeout.as_nanos().div_ceil(1_000_000);
        let args = WaitEvents {
            num_events: entries.len().try_into().unwrap_or(u32::MAX),
            events_ptr: user_pointer(entries),
            wait_for_all: all.into(),
            // All ones means for ever.
            timeout: milliseconds.try_into().unwrap_or(u32::MAX),
            ..Default::default()
        };
        // SAFETY: the array has at least as many entries as the argument says.
        Ok(unsafe { self.call(args) }?.wait_result == WaitResult::COMPLETE)
    }
}

/// The process's one page of mailboxes. The driver takes it with the first signal event, and
/// never lets it be freed.
#[derive(Default)]
pub(crate) struct EventPage(Mutex<Option<(Allocation, Offer)>>);

#[derive(Clone, Copy, PartialEq)]
enum Offer {
    /// Or made, and refused.
    NotMade,
    /// The call failed, which may have been before or after the driver took the page.
    Failed,
    Taken,
}

impl EventPage {
    /// Calls `create` with the value for `event_page_offset`, and also returns the page's address.
    fn create_event<T>(&self, gpu: &Gpu, create: impl Fn(u64) -> Result<T>) -> Result<(T, u64)> {
        gpu.driver().check_process()?;
        let mut state = lock(&self.0);
        let (page, offer) = match &mut *state {
            Some(existing) => existing,
            empty => {
                let bytes = SIGNAL_EVENT_LIMIT as usize * SLOT_BYTES;
                let page = Allocation::new(gpu, Memory::CONTROL.label("event page"), bytes)?;
                empty.insert((page, Offer::NotMade))
            }
        };
        page.map_on(gpu)?;
        let created = match *offer {
            Offer::Taken => return Ok((create(0)?, page.address())),
            Offer::NotMade => create(page.handle()),
            Offer::Failed => create(page.handle()).or_else(|error| match error.errno() {
                Some(Errno::EINVAL) => create(0),
                _ => Err(error),
            }),
        };
        *offer = match created.as_ref().map_err(Error::errno) {
            Ok(_) => Offer::Taken,
            // The driver has another page, and would never look at a mailbox in this one.
            Err(Some(Errno::EINVAL)) => *offer,
            Err(_) => Offer::Failed,
        };
        Ok((created?, page.address()))
    }

    /// Lets another GPU write to the mailboxes.
    pub(crate) fn map_on(&self, gpu: &Gpu) -> Result<()> {
        (lock(&self.0).as_ref()).map_or(Ok(()), |(page, _)| page.map_on(gpu))
    }
}

impl Drop for EventPage {
    fn drop(&mut self) {
        if let Ok(Some((page, _))) = self.0.get_mut() {
            page.leak();
        }
    }
}
