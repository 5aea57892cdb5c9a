//! The tracer's records of a runtime: kept for the diagnosis, and journalled where that matters.

use std::time::Instant;

use kfd_thunk::door::{Door, Linux};
use kfd_thunk::sys::kfd::{CreateQueue, WaitEvents, WaitResult};

use crate::collect::caller::User;
use crate::collect::ptrace::engine::Observer;
use crate::collect::worker::link::{BEAT, at_call, send};
use crate::collect::worker::protocol::Message;
use crate::model::trace::{Call, Raw, Record, Space};

/// A runtime makes hundreds of calls, too many to sync each. These reach the GPU's scheduler, and
/// the first is known to crash some kernels.
const JOURNALLED: [&str; 5] = [
    "ACQUIRE_VM",
    "RUNTIME_ENABLE",
    "CREATE_QUEUE",
    "UPDATE_QUEUE",
    "DESTROY_QUEUE",
];
/// Past this many records only refusals are kept, and as many again of those.
const MOST_RECORDS: usize = 4096;

pub(super) struct Watcher<'a> {
    pub records: Vec<Record>,
    is_abridged: bool,
    /// The client is the only process that uses the GPU.
    space: Space,
    user: Option<&'a User>,
    last_beat: Instant,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(user: Option<&'a User>) -> Self {
        Self {
            records: Vec::new(),
            is_abridged: false,
            space: Space::default(),
            user,
            last_beat: Instant::now(),
        }
    }

    fn keep(&mut self, mut call: Call) {
        // The tracer has looked at the node as root.
        if let (
            Some(user),
            Raw::Open {
                access: Some(access),
                ..
            },
        ) = (self.user, &mut call.raw)
        {
            (access.user_id, access.in_group) = (user.id.as_raw(), user.is_in(access.group_id));
        }
        let room = MOST_RECORDS * if call.refusal().is_some() { 2 } else { 1 };
        if self.records.len() < room {
            self.records.push(Record::Call(call));
        } else if !self.is_abridged {
            self.is_abridged = true;
            self.records.push(Record::Abridged(true));
        }
    }
}

fn is_journalled(call: &Call) -> bool {
    JOURNALLED.contains(&&*call.name())
}

/// A runtime that waits makes these without end, and they show nothing.
fn is_poll(call: &Call) -> bool {
    let timed_out = |wait: WaitEvents| wait.wait_result == WaitResult::TIMEOUT;
    call.succeeded()
        && (call.returned().is_some_and(timed_out) || call.name() == "GET_CLOCK_COUNTERS")
}

impl Observer for Watcher<'_> {
    fn begin(&mut self) {}

    fn record(&mut self, record: Record) {
        match record {
            Record::Begin(call) if is_journalled(&call) => at_call(Some(&call.name())),
            Record::Begin(_) => {}
            Record::Call(call) if is_poll(&call) => {}
            Record::Call(call) => {
                if is_journalled(&call) && call.errno.is_some() {
                    at_call(None);
                }
                self.space.apply(&call, Linux.page_size() as u64);
                self.keep(call);
            }
            Record::Process(process) => {
                self.space.process.pid = process.pid;
                self.records.push(Record::Process(process));
            }
            other => self.records.push(other),
        }
    }

    /// Only a tracer that is not stuck itself comes here, and can keep to its own time limit.
    fn flush(&mut self) {
        if self.last_beat.elapsed() >= BEAT {
            send(&Message::Alive);
            self.last_beat = Instant::now();
        }
    }

    fn is_synchronous(&self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        false
    }

    /// The stage has the kernel's whole log, so no call needs its own part.
    fn reports_exception(&self, _: &Call) -> bool {
        false
    }

    fn queues(&self) -> Vec<(i32, &CreateQueue)> {
        let pid = self.space.process.pid;
        Vec::from_iter(self.space.queues.values().map(|queue| (pid, queue)))
    }
}
