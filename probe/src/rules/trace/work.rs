//! What became of a traced program's work: a memory fault, a reset, or a standstill.

use kfd_thunk::GPU_PAGE_BYTES;
use kfd_thunk::sys::kfd::{
    EventData, EventType, MemoryErrorType, MemoryExceptionData, WaitEvents, WaitResult,
};

use super::caller::Caller;
use super::ledger::Weight;
use super::reason::Explained;
use crate::findings::Cause as _;
use crate::findings::gpu_fault::{PageFault, Reset, Target};
use crate::findings::inputs::InTrace;
use crate::findings::work::QueueStuck;
use crate::knowledge::context::Context;
use crate::model::trace::{Blocked, Call, Cause, QueueState, Snapshot};
use crate::model::{Finding, Severity};

/// A buffer that ends further than this before a fault is not worth naming.
const NEAR: u64 = 2 << 20;
/// Longer than any of the driver's own timeouts.
const STUCK_MS: u64 = 12_000;

/// The exception that a wait has returned, if any.
pub(super) fn exception(caller: Caller<'_>, call: &Call) -> Option<Explained> {
    let wait = call.returned::<WaitEvents>()?;
    (call.succeeded() && wait.wait_result == WaitResult::COMPLETE).then_some(())?;
    // The driver writes only to the events that were set. The rest hold what the program left.
    let is_gpu = |id| id != 0 && (caller.header.gpus.is_empty() || caller.node(id).is_some());
    let finding = call.array("events").find_map(|event: EventData| {
        let (fault, reset) = (event.memory_exception(), event.hw_exception());
        match caller.space.event_type(event.event_id) {
            EventType::MEMORY if is_gpu(fault.gpu_id) => Some(memory_fault(caller, &fault)),
            EventType::HW_EXCEPTION if is_gpu(reset.gpu_id) => {
                let finding = Reset::InProgram.finding(caller.context(None));
                Some(finding.observed(format!("A wait returned {reset:?}.")))
            }
            _ => None,
        }
    })?;
    let why = finding.summary.clone();
    Some(Explained::new(Weight::Settled, why, finding))
}

fn memory_fault(caller: Caller<'_>, fault: &MemoryExceptionData) -> Finding {
    let (cx, seen) = (caller.context(None), format!("A wait returned {fault:?}."));
    if fault.error_type != MemoryErrorType::NO_RAS {
        return (PageFault::Hardware(fault.error_type).finding(cx)).observed(seen);
    }
    let (space, page) = (caller.space, caller.page());
    let address = match fault.va.is_multiple_of(page) {
        true => (fault.va / page).saturating_mul(GPU_PAGE_BYTES),
        false => fault.va,
    };
    let inside = space.buffers.values().find(|b| b.contains(address));
    let freed = space.freed.iter().rfind(|b| b.contains(address));
    let past_end = (space.buffers.values())
        .filter(|b| b.address != 0 && address.checked_sub(b.end()).is_some_and(|gap| gap < NEAR))
        .max_by_key(|buffer| buffer.end())
        .map(Target::PastEnd);
    let target = match (inside, freed, space.svm_range(address)) {
        (Some(buffer), ..) if buffer.mapped_on.contains(&fault.gpu_id) => Target::Mapped(buffer),
        (Some(buffer), ..) => Target::Unmapped(buffer),
        (_, Some(buffer), _) => Target::Freed(buffer),
        (.., Some((start, end))) => Target::SvmRange(start, end),
        _ => past_end.unwrap_or(Target::Nothing),
    };
    let overrun = past_end.filter(|_| matches!(target, Target::Freed(_)));
    let mut finding = PageFault::Traced(address, target).finding(cx)
        .observed(seen)
        .inferred_all(overrun.map(|past| format!("It is also {}, so it may be an overrun.", past.place(address))))
        .inferred_all((!caller.saw_everything()).then_some("The trace does not show all of this process's mappings."))
        .inferred_all((address != fault.va).then_some("The driver shifts the GPU's page number by the CPU's page size. That has been undone here; the kernel log has the true address."));
    finding.gpu = caller.position(fault.gpu_id);
    finding
}

/// Where a program stood when it timed out or was interrupted.
pub(super) fn standstill(cx: Context<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let (queues, blocked) = (&snapshot.queues, &snapshot.blocked);
    // A person may interrupt a healthy program in the middle of a long kernel.
    let (severity, when) = match snapshot.cause {
        Cause::Timeout => (Severity::Error, "When its time ran out"),
        Cause::Interrupt if queues.is_empty() && blocked.is_empty() => return None,
        Cause::Interrupt => (Severity::Note, "When the program was interrupted"),
    };
    let stuck = queues.iter().find(|queue| {
        !queue.moving && matches!((queue.read, queue.write), (Some(r), Some(w)) if r != w)
    });
    let hung = blocked
        .iter()
        .find(|thread| thread.call != "WAIT_EVENTS" && thread.for_ms >= STUCK_MS);
    let mut finding = match (stuck, hung) {
        (_, Some(Blocked { call, .. })) => InTrace::StuckInCall { when, call }.finding(cx),
        (Some(queue), None) => (QueueStuck(when, queue.queue_id, snapshot.watched_ms).finding(cx))
            .fact("read_pointer", queue.read)
            .fact("write_pointer", queue.write),
        (None, None) => InTrace::NothingStuck(when, !queues.is_empty()).finding(cx),
    };
    finding.severity = finding.severity.max(severity);
    Some(finding.observed_all(positions(snapshot)))
}

/// A line for each queue, and for each thread that is in a call.
pub(crate) fn positions(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let threads = (snapshot.blocked.iter()).map(|Blocked { tid, call, for_ms }| {
        format!("Thread {tid} had been in {call} for {for_ms} ms.")
    });
    snapshot.queues.iter().map(queue_line).chain(threads)
}

fn queue_line(queue: &QueueState) -> String {
    let (pid, queue_id, queue_type) = (queue.pid, queue.queue_id, &queue.queue_type);
    let pointer = |value: Option<u64>| value.map_or("unreadable".into(), |value| value.to_string());
    let state = match (queue.read, queue.write, &queue.packet) {
        (None, ..) | (_, None, _) => String::new(),
        (read, write, _) if read == write => ", empty".into(),
        _ if queue.moving => ", in use".into(),
        (.., Some(packet)) => format!(", stuck at {packet}"),
        (.., None) => ", stuck at a packet that cannot be read".into(),
    };
    let (read, write) = (pointer(queue.read), pointer(queue.write));
    format!(
        "Queue {queue_id} of process {pid} ({queue_type}): read pointer {read}, write pointer {write}{state}."
    )
}
