//! Where signals live.
//!
//! A handle is the address of an `amd_signal_t`, in one of a few slabs that are never freed. So it
//! is checked, and its slot found, with no lock. What only the CPU needs is kept beside the slabs.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, RwLock};

use kfd_sys::aql::{AmdSignal, SignalKind};
use kfd_sys::kfd::EventType;
use kfd_thunk::Queue;
use kfd_thunk::raw::Event;

use super::{Signal, Timer};
use crate::abi::Status;
use crate::boundary::{Or, Outcome, lock, refuse, require};
use crate::handle::Handles;
use crate::memory::Block;
use crate::runtime::Runtime;

/// The signal, and a copy engine's timestamp.
const SIGNAL_BYTES: usize = 2 * size_of::<AmdSignal>();
/// Each slab is twice as large as the last.
const SLABS: usize = 20;
/// Signals share these, since a process can have only 4095. Another's interrupt costs a waiter only
/// a needless wake-up.
const EVENTS: usize = 64;

#[derive(Default)]
pub(super) struct Slot {
    /// The program has the handle, and has not destroyed it.
    is_given: AtomicBool,
    /// That counts for one, and so does each [`Held`]. At 0 the slot is free.
    holds: AtomicU32,
    /// One more than the index of its event, or 0 if it has none.
    event: AtomicUsize,
    /// Threads that may be asleep, for a change by the CPU to wake.
    pub sleepers: AtomicU32,
    pub is_doorbell: AtomicBool,
    pub queue: RwLock<Option<Box<Queue>>>,
    pub timer: Mutex<Timer>,
}

struct Slab {
    memory: Block,
    slots: Box<[Slot]>,
}

pub(crate) struct Signals {
    slabs: [OnceLock<Slab>; SLABS],
    events: [OnceLock<Event>; EVENTS],
    /// Its lock is the right to add a slab or an event. The handle that has been free for longest
    /// goes first, since firmware may still read a signal just after it has completed it.
    free: Mutex<std::collections::VecDeque<u64>>,
    pub(super) groups: Mutex<Handles<Vec<Held>>>,
}

impl Default for Signals {
    fn default() -> Self {
        Self {
            slabs: [const { OnceLock::new() }; SLABS],
            events: [const { OnceLock::new() }; EVENTS],
            free: Mutex::default(),
            groups: Mutex::default(),
        }
    }
}

impl Signals {
    #[inline]
    fn slabs(&self) -> impl Iterator<Item = &Slab> {
        self.slabs.iter().map_while(OnceLock::get)
    }

    pub(super) fn event(&self, slot: &Slot) -> Option<&Event> {
        let index = slot.event.load(Ordering::Relaxed).checked_sub(1)?;
        self.events[index].get()
    }
}

/// Keeps a signal's slot from being used again, even if the program destroys the signal.
pub(crate) struct Held(Signal);

impl Signal {
    /// `None` if it has just been destroyed.
    fn try_hold(self) -> Option<Held> {
        let more = |holds: u32| (holds > 0).then_some(holds.checked_add(1)?);
        let counted = (self.slot.holds).fetch_update(Ordering::Acquire, Ordering::Relaxed, more);
        counted.ok().map(|_| Held(self))
    }

    pub(crate) fn hold(self) -> Outcome<Held> {
        let Some(held) = self.try_hold() else {
            refuse!(Status::INVALID_SIGNAL, "the signal has been destroyed");
        };
        Ok(held)
    }
}

impl Held {
    /// Passes it to the program, which ends with `hsa_signal_destroy`.
    pub(super) fn give_away(self) -> u64 {
        let handle = self.handle;
        self.slot.is_given.store(true, Ordering::Release);
        std::mem::forget(self);
        handle
    }
}

impl Deref for Held {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.slot.holds.fetch_sub(1, Ordering::AcqRel) == 1 {
            lock(&self.runtime.signals.free).push_back(self.handle);
        }
    }
}

impl Runtime {
    /// The slot that a handle names, in use or not. This is all that a function with no status asks.
    #[inline]
    pub(crate) fn slot(&'static self, handle: u64) -> Outcome<Signal> {
        let slot = self.signals.slabs().find_map(|slab| {
            let offset = handle.wrapping_sub(slab.memory.address()) as usize;
            (slab.slots.get(offset / SIGNAL_BYTES)).filter(|_| offset.is_multiple_of(SIGNAL_BYTES))
        });
        let Some(slot) = slot else {
            refuse!(Status::INVALID_SIGNAL, "{handle:#x} is no signal");
        };
        Ok(Signal {
            handle,
            slot,
            runtime: self,
        })
    }

    /// A signal that the program has made, and not destroyed.
    pub(crate) fn signal(&'static self, handle: u64) -> Outcome<Signal> {
        require!(handle != 0, "the signal is null");
        let signal = self.slot(handle)?;
        if !signal.slot.is_given.load(Ordering::Acquire) {
            refuse!(
                Status::INVALID_SIGNAL,
                "{handle:#x} has been destroyed, or is a doorbell"
            );
        }
        Ok(signal)
    }

    pub(crate) fn new_signal(&'static self, value: i64, interrupts: bool) -> Outcome<Held> {
        let mut free = lock(&self.signals.free);
        let handle = loop {
            match free.front() {
                Some(&handle) => break handle,
                None => free.extend(self.add_slab()?),
            }
        };
        let index = handle as usize / SIGNAL_BYTES % EVENTS;
        let wants_event = interrupts && self.settings.interrupts && self.devices().next().is_some();
        let event = wants_event.then(|| self.shared_event(index)).transpose()?;
        let signal = self.slot(handle)?;
        signal.contents().write(AmdSignal {
            kind: SignalKind::USER,
            value,
            event_mailbox_ptr: event.and_then(Event::mailbox).unwrap_or(0),
            event_id: event.map_or(0, Event::id),
            ..Default::default()
        })?;
        signal.set_timer(Timer::None);
        (signal.slot.event).store(event.map_or(0, |_| index + 1), Ordering::Relaxed);
        signal.slot.is_doorbell.store(false, Ordering::Relaxed);
        signal.slot.holds.store(1, Ordering::Release);
        free.pop_front();
        Ok(Held(signal))
    }

    /// Returns its handles.
    fn add_slab(&self) -> Outcome<impl Iterator<Item = u64>> {
        let count = self.signals.slabs().count();
        let Some(place) = self.signals.slabs.get(count) else {
            refuse!(Status::OUT_OF_RESOURCES, "there are too many signals");
        };
        let bytes = self.kfd.page_size().max(16 << 10) << count;
        let memory = self.control_block(bytes, "signals")?;
        let start = memory.address();
        let slots = (0..bytes / SIGNAL_BYTES).map(|_| Slot::default()).collect();
        _ = place.set(Slab { memory, slots });
        Ok((start..start + bytes as u64).step_by(SIGNAL_BYTES))
    }

    fn shared_event(&self, index: usize) -> Outcome<&Event> {
        let place = &self.signals.events[index];
        if let Some(event) = place.get() {
            return Ok(event);
        }
        let gpus = Vec::from_iter(self.devices().map(|(_, device)| device.gpu.clone()));
        let event = (self.kfd.raw_event(EventType::SIGNAL, true, &gpus))
            .or_status(Status::OUT_OF_RESOURCES)?;
        Ok(place.get_or_init(|| event))
    }

    pub(crate) fn destroy_signal(&'static self, handle: u64) -> Outcome {
        take_back(self.signal(handle)?);
        Ok(())
    }

    pub(crate) fn destroy_signals(&'static self) {
        lock(&self.signals.groups).live.clear();
        for slab in self.signals.slabs() {
            let handles = (slab.memory.address()..).step_by(SIGNAL_BYTES);
            let signals = handles
                .take(slab.slots.len())
                .flat_map(|handle| self.slot(handle));
            signals.for_each(take_back);
        }
    }
}

/// Undoes [`Held::give_away`], if that is still to be done.
fn take_back(signal: Signal) {
    if signal.slot.is_given.swap(false, Ordering::AcqRel) {
        drop(Held(signal));
    }
}
