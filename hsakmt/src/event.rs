//! Events.
//!
//! Setting and waiting are on ROCr's fast path. They take no lock, and go by what the caller's
//! `HsaEvent` says.

use std::mem::offset_of;
use std::time::Duration;

use kfd_sys::Errno;
use kfd_sys::kfd::{EventData, EventType};
use kfd_thunk::raw;
use kfd_thunk::topology::GpuId;

use crate::abi::{
    AccessFault, Event, EventDescriptor, FATAL_TO_PROCESS, HardwareException, Status,
    access_failure,
};
use crate::boundary::{Explain, Failure, LOG, Outcome, Ptr, refuse, require};
use crate::library::{Library, lock};
use crate::loans::Owned;

const DETAILS: usize = offset_of!(Event, details);
const NO_SUCH_EVENT: (Errno, &str) = (Errno::EINVAL, "an event does not exist, or no longer does");

pub(crate) struct Created {
    _event: raw::Event,
    _for_c: Owned<Event>,
}

impl Library {
    pub(crate) fn create_event(
        &self,
        descriptor: Ptr<EventDescriptor>,
        manual_reset: bool,
        set: bool,
        result: Ptr<Ptr<Event>>,
    ) -> Outcome {
        let system = self.system()?;
        let EventDescriptor { kind, sync_var, .. } = descriptor.read()?;
        require!(
            kind.0 <= EventType::MEMORY.0,
            "there is no event type {}",
            kind.0
        );
        result.write(Ptr::NULL)?;
        let event = (system.kfd.raw_event(kind, !manual_reset, &system.gpus))
            .meaning(&[(Errno::ENOSPC, "a process can have 4095 signal events")])?;
        if set && is_signal(kind) {
            system.kfd.set_event(event.id())?;
        }
        let for_c = Owned::new(Event {
            id: event.id(),
            kind,
            details: Default::default(),
            driver_id: event.id().into(),
            mailbox: event.mailbox().unwrap_or(0),
            trigger: event.id(),
        });
        let pointer = for_c.pointer();
        pointer.field(DETAILS).write(sync_var)?;
        let created = Created {
            _event: event,
            _for_c: for_c,
        };
        lock(&self.events).insert(pointer.address(), created);
        result.write(pointer)
    }

    pub(crate) fn destroy_event(&self, event: Ptr<Event>) -> Outcome {
        self.check_event(event)?;
        let created = lock(&self.events).remove(&event.address());
        drop(created);
        Ok(())
    }

    /// The driver cannot tell an event's state without changing it, and the C function has nowhere
    /// to put it. So this says only whether the event exists.
    pub(crate) fn check_event(&self, event: Ptr<Event>) -> Outcome {
        self.connection()?;
        if !lock(&self.events).contains_key(&not_null(event)?.address()) {
            refuse!(
                Status::INVALID_HANDLE,
                "{event:?} is not a live event of this process"
            );
        }
        Ok(())
    }

    pub(crate) fn set_event(&self, event: Ptr<Event>) -> Outcome {
        self.kfd()?
            .set_event(signal_id(event)?)
            .meaning(&[NO_SUCH_EVENT])
    }

    pub(crate) fn reset_event(&self, event: Ptr<Event>) -> Outcome {
        self.kfd()?
            .reset_event(signal_id(event)?)
            .meaning(&[NO_SUCH_EVENT])
    }

    pub(crate) fn wait_on_array(
        &self,
        events: Ptr<Ptr<Event>>,
        count: u32,
        all: bool,
        milliseconds: u32,
        ages: Ptr<u64>,
    ) -> Outcome {
        self.connection()?;
        let events = (events.required()).map_err(|why| why.with_status(Status::INVALID_HANDLE))?;
        self.wait(&events.read_all(count as usize)?, all, milliseconds, ages)
    }

    pub(crate) fn wait(
        &self,
        events: &[Ptr<Event>],
        all: bool,
        milliseconds: u32,
        ages: Ptr<u64>,
    ) -> Outcome {
        let named = events
            .iter()
            .map(|&event| identify(event))
            .collect::<Outcome<Vec<_>>>()?;
        let kfd = self.kfd()?;
        let mut known_ages = ages
            .optional()
            .map_or(Ok(Vec::new()), |ages| ages.read_all(events.len()))?;
        let entry = |(index, &(event_id, kind)): (usize, &(u32, EventType))| {
            let mut entry = EventData {
                event_id,
                ..Default::default()
            };
            if let (EventType::SIGNAL, Some(&age)) = (kind, known_ages.get(index)) {
                entry.set_last_event_age(age);
            }
            entry
        };
        let mut entries: Vec<_> = named.iter().enumerate().map(entry).collect();

        // All ones means for ever, here as in the ioctl.
        let woken = kfd.wait_events(
            &mut entries,
            all,
            Duration::from_millis(milliseconds.into()),
        );
        for ((age, entry), (_, kind)) in known_ages.iter_mut().zip(&entries).zip(&named) {
            if *kind == EventType::SIGNAL {
                *age = entry.last_event_age();
            }
        }
        ages.write_all(known_ages)?;
        if !woken.meaning(&[
            NO_SUCH_EVENT,
            (Errno::EIO, "an event was destroyed during the wait"),
        ])? {
            return Err(Failure::answer(Status::WAIT_TIMEOUT));
        }
        for ((&event, entry), (_, kind)) in events.iter().zip(&entries).zip(named) {
            match kind {
                EventType::MEMORY => self.report_fault(event, entry)?,
                EventType::HW_EXCEPTION => self.report_reset(event, entry)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn report_fault(&self, event: Ptr<Event>, entry: &EventData) -> Outcome {
        let report = entry.memory_exception();
        if report.gpu_id == 0 {
            return Ok(());
        }
        let (node, fault) = (
            self.node_with_id(report.gpu_id)?,
            self.kfd()?.memory_fault(&report)?,
        );
        LOG.remark(format_args!("node {node}: {fault}"));
        event.field(DETAILS).write(AccessFault {
            node,
            address: fault.address,
            failure: access_failure(&report),
            severity: FATAL_TO_PROCESS,
        })
    }

    fn report_reset(&self, event: Ptr<Event>, entry: &EventData) -> Outcome {
        let report = entry.hw_exception();
        if report.gpu_id == 0 {
            return Ok(());
        }
        event.field(DETAILS).write(HardwareException {
            node: self.node_with_id(report.gpu_id)?,
            reset_type: report.reset_type.0,
            memory_lost: report.memory_lost,
            cause: report.reset_cause.0,
        })
    }

    pub(crate) fn node_with_id(&self, gpu_id: u32) -> Outcome<u32> {
        let Some(node) = self
            .system()?
            .device_with_id(GpuId(gpu_id))
            .map(|device| device.node)
        else {
            refuse!(
                Status::INVALID_NODE_UNIT,
                "the driver names GPU {gpu_id:#x}, which is hidden"
            );
        };
        Ok(node)
    }
}

/// Once the driver has run out of events, ROCr polls its signals through null ones.
fn not_null(event: Ptr<Event>) -> Outcome<Ptr<Event>> {
    (event.optional()).ok_or(Failure::answer(Status::INVALID_HANDLE))
}

/// An event's id and type. Nothing checks that it has not been destroyed.
pub(crate) fn identify(event: Ptr<Event>) -> Outcome<(u32, EventType)> {
    let event = not_null(event)?;
    let id = event.field(offset_of!(Event, id)).read()?;
    Ok((id, event.field(offset_of!(Event, kind)).read()?))
}

fn signal_id(event: Ptr<Event>) -> Outcome<u32> {
    let (id, kind) = identify(event)?;
    if !is_signal(kind) {
        refuse!(
            Status::ERROR,
            "only the driver sets and resets an event of type {kind:?}"
        );
    }
    Ok(id)
}

fn is_signal(kind: EventType) -> bool {
    [EventType::SIGNAL, EventType::DEBUG_EVENT].contains(&kind)
}
