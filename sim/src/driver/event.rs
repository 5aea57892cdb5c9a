//! Events, the page of their mailboxes, and waiting.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use kfd_sys::kfd::{
    CreateEvent, DestroyEvent, EventData, EventType, ResetEvent, SIGNAL_EVENT_LIMIT, WaitEvents,
    WaitResult,
};
use kfd_sys::{Errno, Plain};

use super::memory::{Kind, split};
use super::{Driver, Process, mmap};
use crate::host::{Caller, Memory};
use crate::kernel;
use crate::slots::Slots;
use crate::{Outcome, ensure, lock};

/// A mailbox that the GPU has not written.
const IDLE: u64 = u64::MAX;
const PAGE_BYTES: u64 = 8 * SIGNAL_EVENT_LIMIT as u64;
/// How many slots of the driver's own page are in use until the client has mapped it.
const UNMAPPED_SLOTS: u64 = 256;
/// An event with a mailbox has its slot as its id, and 0 is reserved. The others start here.
const FIRST_OTHER_ID: u32 = 1 << 30;
const ENTRY_BYTES: u64 = size_of::<EventData>() as u64;
const FOREVER: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Events {
    table: Mutex<Table>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Table {
    /// Numbered by id, less one.
    signals: Slots<Event>,
    /// Numbered by id, less [`FIRST_OTHER_ID`].
    others: Slots<Event>,
    page: Option<Memory>,
    slots: u64,
    created: u64,
}

#[derive(Debug)]
struct Event {
    /// Tells it from a later event with the same id.
    serial: u64,
    kind: EventType,
    auto_reset: bool,
    signaled: bool,
    age: u64,
    waiters: u32,
    /// What a memory or hardware exception reports.
    report: Vec<u8>,
}

impl Event {
    /// An auto-reset event that wakes somebody is used up by that.
    fn set(&mut self) {
        self.signaled = !self.auto_reset || self.waiters == 0;
        self.age += 1;
    }
}

/// One entry of a wait.
struct Waiter {
    id: u32,
    serial: u64,
    /// The event's age when the waiter went to sleep on it. `None` if it had no need to.
    asleep_at: Option<u64>,
    wants_age: bool,
}

impl Table {
    fn locate(&mut self, id: u32) -> (&mut Slots<Event>, u32) {
        match id.checked_sub(FIRST_OTHER_ID) {
            Some(number) => (&mut self.others, number),
            None => (&mut self.signals, id.wrapping_sub(1)),
        }
    }

    fn event(&mut self, id: u32) -> Outcome<&mut Event> {
        let (events, number) = self.locate(id);
        events.get_mut(number).ok_or(Errno::EINVAL)
    }

    /// Only a plain signal event can be set or reset from the CPU.
    fn signal_event(&mut self, id: u32) -> Outcome<&mut Event> {
        let event = self.event(id)?;
        ensure(event.kind == EventType::SIGNAL, Errno::EINVAL)?;
        Ok(event)
    }

    fn set_page(&mut self, page: Memory, slots: u64) -> Outcome {
        page.write(0, &vec![0xff; page.bytes().min(PAGE_BYTES) as usize])?;
        (self.page, self.slots) = (Some(page), slots);
        Ok(())
    }

    /// Sets an event if its mailbox has been written, and clears that.
    fn collect(&mut self, id: u32) -> bool {
        let (Some(page), Some(event)) = (&self.page, self.signals.get_mut(id.wrapping_sub(1)))
        else {
            return false;
        };
        let written = id < SIGNAL_EVENT_LIMIT
            && page
                .swap(8 * u64::from(id), 8, IDLE)
                .is_ok_and(|slot| slot != IDLE);
        if written {
            event.set();
        }
        written
    }

    fn enlist(&mut self, entry: EventData, has_ages: bool) -> Outcome<Waiter> {
        let event = self.event(entry.event_id)?;
        let wants_age = has_ages && event.kind == EventType::SIGNAL && entry.last_event_age() != 0;
        let ready = event.signaled || wants_age && entry.last_event_age() != event.age;
        event.signaled &= !event.auto_reset;
        event.waiters += u32::from(!ready);
        Ok(Waiter {
            id: entry.event_id,
            serial: event.serial,
            asleep_at: (!ready).then_some(event.age),
            wants_age,
        })
    }

    /// The waiter's event, and whether it has fired. `EIO` if it has been destroyed.
    fn poll(&mut self, waiter: &Waiter) -> Outcome<(&mut Event, bool)> {
        let event = self
            .event(waiter.id)
            .ok()
            .filter(|event| event.serial == waiter.serial);
        let event = event.ok_or(Errno::EIO)?;
        let fired = waiter.asleep_at != Some(event.age);
        Ok((event, fired))
    }

    fn is_complete(&mut self, waiters: &[Waiter], all: bool) -> Outcome<bool> {
        let mut count = 0;
        for waiter in waiters {
            count += usize::from(self.poll(waiter)?.1);
        }
        Ok(count == waiters.len() || !all && count != 0)
    }
}

impl Events {
    pub(super) fn destroy(&self, args: &mut DestroyEvent) -> Outcome {
        let mut table = lock(&self.table);
        let (events, number) = table.locate(args.event_id);
        events.remove(number).ok_or(Errno::EINVAL)?;
        self.changed.notify_all();
        Ok(())
    }

    pub(crate) fn set(&self, id: u32) -> Outcome {
        lock(&self.table).signal_event(id)?.set();
        self.changed.notify_all();
        Ok(())
    }

    pub(super) fn reset(&self, args: &mut ResetEvent) -> Outcome {
        lock(&self.table).signal_event(args.event_id)?.signaled = false;
        Ok(())
    }

    /// The GPU has interrupted. The id is only a hint: if its mailbox is idle, all are searched.
    pub(crate) fn interrupt(&self, id: u32) {
        let mut table = lock(&self.table);
        if !table.collect(id) {
            for id in 1..table.signals.end() + 1 {
                table.collect(id);
            }
        }
        self.changed.notify_all();
    }

    /// Sets every event of a kind that reports exceptions.
    pub(crate) fn broadcast(&self, kind: EventType, report: &[u8]) {
        let mut table = lock(&self.table);
        for event in table.others.values_mut().filter(|event| event.kind == kind) {
            event.report = report.to_vec();
            event.set();
        }
        self.changed.notify_all();
    }
}

impl Driver {
    pub(super) fn create_event(&self, args: &mut CreateEvent) -> Outcome {
        let mut process = self.process();
        let mut table = lock(&self.events.table);
        if args.event_page_offset != 0 {
            self.adopt_event_page(&mut process, &mut table, args.event_page_offset)?;
        }
        table.created += 1;
        let event = Event {
            serial: table.created,
            kind: args.event_type,
            auto_reset: args.auto_reset != 0,
            signaled: false,
            age: 1,
            waiters: 0,
            report: Vec::new(),
        };
        if matches!(event.kind, EventType::SIGNAL | EventType::DEBUG_EVENT) {
            if table.page.is_none() && !self.machine.has(kernel::OWN_EVENT_PAGE_REMOVED) {
                let page = process
                    .arena
                    .allocate(PAGE_BYTES.max(self.machine.page()))?;
                table.set_page(page, UNMAPPED_SLOTS)?;
            }
            let page = table.page.as_ref().ok_or(Errno::ENOMEM)?;
            let slot = u64::from(table.signals.next()) + 1;
            ensure(slot < table.slots, Errno::ENOSPC)?;
            page.write(8 * slot, IDLE.as_bytes())?;
            args.event_id = table.signals.insert(event) + 1;
            args.event_slot_index = args.event_id;
            args.event_page_offset = mmap::EVENT_PAGE_OFFSET;
        } else {
            args.event_id = FIRST_OTHER_ID + table.others.insert(event);
        }
        args.event_trigger_data = args.event_id;
        Ok(())
    }

    fn adopt_event_page(&self, process: &mut Process, table: &mut Table, handle: u64) -> Outcome {
        if table.page.is_some() {
            self.log.error("Event page is already set");
            return Err(Errno::EINVAL);
        }
        process.bind(split(handle).0, Errno::ENODEV)?;
        let buffer = process.buffer(handle, Errno::EINVAL)?;
        let bytes = buffer.memory.bytes();
        let too_small = bytes < PAGE_BYTES && self.machine.has(kernel::EVENT_PAGE_SIZE_CHECKED);
        if too_small || !matches!(buffer.kind, Kind::Gtt | Kind::Vram) {
            self.log.error("Failed to set event page");
            return Err(Errno::EINVAL);
        }
        if bytes < PAGE_BYTES {
            self.log
                .remark("this kernel would have overrun an event page below 32 KiB");
        }
        table.set_page(buffer.memory.clone(), bytes / 8)?;
        process.event_page = Some(handle);
        Ok(())
    }

    pub(super) fn mmap_event_page(&self, bytes: u64) -> Outcome<Memory> {
        ensure(
            !self.machine.has(kernel::OWN_EVENT_PAGE_REMOVED),
            Errno::EINVAL,
        )?;
        let mut table = lock(&self.events.table);
        let page = table.page.clone().ok_or(Errno::EINVAL)?;
        ensure(
            bytes <= page.bytes().min(PAGE_BYTES.max(self.machine.page())),
            Errno::EINVAL,
        )?;
        table.slots = bytes / 8;
        Ok(page)
    }

    /// Running out of time is no error.
    pub(super) fn wait_events(&self, caller: Caller, args: &mut WaitEvents) -> Outcome {
        args.wait_result = WaitResult::FAIL;
        ensure(args.num_events <= SIGNAL_EVENT_LIMIT, Errno::ENOMEM)?;
        let has_ages = self.machine.interface.has_event_age();
        let entries = caller.memory(args.events_ptr, ENTRY_BYTES * u64::from(args.num_events));
        let (mut table, mut waiters) = (lock(&self.events.table), Vec::new());
        let enlisted = (0..u64::from(args.num_events)).try_for_each(|index| {
            waiters.push(table.enlist(entries.get(ENTRY_BYTES * index)?, has_ages)?);
            Ok(())
        });

        let all = args.wait_for_all != 0;
        if enlisted.is_ok() {
            let pending = |table: &mut Table| table.is_complete(&waiters, all) == Ok(false);
            let timeout = match args.timeout {
                FOREVER => Duration::MAX,
                milliseconds => Duration::from_millis(milliseconds.into()),
            };
            let woken = self
                .events
                .changed
                .wait_timeout_while(table, timeout, pending);
            table = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        // Under the same lock as the verdict, or a signal in between would be spent on nobody.
        for waiter in waiters.iter().filter(|waiter| waiter.asleep_at.is_some()) {
            if let Ok((event, _)) = table.poll(waiter) {
                event.waiters -= 1;
            }
        }
        if !enlisted.and_then(|()| table.is_complete(&waiters, all))? {
            args.wait_result = WaitResult::TIMEOUT;
            return Ok(());
        }

        for (index, waiter) in (0..).zip(&waiters) {
            let (event, fired) = table.poll(waiter)?;
            let report = if waiter.wants_age {
                event.age.as_bytes()
            } else {
                &event.report
            };
            if fired && (has_ages || event.kind == EventType::MEMORY) {
                entries.write(ENTRY_BYTES * index, report)?;
            }
        }
        args.wait_result = WaitResult::COMPLETE;
        Ok(())
    }
}
