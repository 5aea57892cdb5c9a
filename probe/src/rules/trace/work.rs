//! What became of a traced program's work: a memory fault, a reset, or a standstill.

use kfd_thunk::GPU_PAGE_BYTES;
use kfd_thunk::sys::kfd::{
    EventData, EventType, MemoryErrorType, MemoryExceptionData, WaitEvents, WaitResult,
};

use super::ledger::Weight;
use super::{Explained, Setting};
use crate::model::finding::{Finding, Id, Severity, hex};
use crate::model::trace::record::{Blocked, Call, Cause, QueueState, Snapshot};
use crate::model::trace::space::{Buffer, KINDS, kind_of};
use crate::model::units;

/// A buffer that ends further than this before a fault is not worth naming.
const NEAR: u64 = 2 << 20;
/// Longer than any of the driver's own timeouts.
const STUCK_MS: u64 = 12_000;

/// The exception that a wait has returned, if any.
pub(super) fn exception(setting: Setting<'_>, call: &Call) -> Option<Explained> {
    let wait = call.returned::<WaitEvents>()?;
    (call.succeeded() && wait.wait_result == WaitResult::COMPLETE).then_some(())?;
    // The driver writes only to the events that were set. The rest hold what the program left.
    let is_gpu = |id| id != 0 && (setting.header.gpus.is_empty() || setting.node(id).is_some());
    let finding = call.array("events").find_map(|event: EventData| {
        let (fault, reset) = (event.memory_exception(), event.hw_exception());
        match setting.space.event_type(event.event_id) {
            EventType::MEMORY if is_gpu(fault.gpu_id) => Some(memory_fault(setting, &fault)),
            EventType::HW_EXCEPTION if is_gpu(reset.gpu_id) => Some(
                Finding::error(Id::GpuReset, "The GPU was reset while the program ran.")
                    .observed(format!("A wait returned {reset:?}."))
                    .inferred("Any process's hang can cause a reset, so this program need not be what did.")
                    .remedy("Read what dmesg has before \"GPU reset begin\"."),
            ),
            _ => None,
        }
    })?;
    Some(Explained::new(
        Weight::Settled,
        finding.summary.clone(),
        Some(finding),
    ))
}

fn memory_fault(setting: Setting<'_>, fault: &MemoryExceptionData) -> Finding {
    let seen = format!("A wait returned {fault:?}.");
    if fault.error_type != MemoryErrorType::NO_RAS {
        let summary = format!(
            "The GPU reported a hardware error, {:?}, as a memory fault.",
            fault.error_type
        );
        return Finding::error(Id::GpuPageFault, summary)
            .observed(seen)
            .remedy("Read amdgpu's RAS lines in dmesg.");
    }
    let (space, page) = (setting.space, setting.page());
    let address = match fault.va.is_multiple_of(page) {
        true => (fault.va / page).saturating_mul(GPU_PAGE_BYTES),
        false => fault.va,
    };
    let inside = space
        .buffers
        .values()
        .find(|buffer| buffer.contains(address));
    let freed = space.freed.iter().rfind(|buffer| buffer.contains(address));
    let before = (space.buffers.values())
        .filter(|buffer| {
            buffer.address != 0 && (address.checked_sub(buffer.end())).is_some_and(|gap| gap < NEAR)
        })
        .max_by_key(|buffer| buffer.end());
    let past = |buffer: &Buffer| {
        let gap = address - buffer.end();
        format!("{gap:#x} bytes past the end of {}", describe(buffer))
    };
    let (relation, buffer, place, remedy) = if let Some(buffer) = inside {
        let (state, remedy) = match buffer.mapped_on.contains(&fault.gpu_id) {
            true => ("", "Check that the buffer's flags allow the access."),
            false => (
                ", which is not mapped on that GPU",
                "Give that GPU access to the buffer before it uses it.",
            ),
        };
        (
            "inside",
            inside,
            format!("in {}{state}", describe(buffer)),
            remedy,
        )
    } else if let Some(buffer) = freed {
        let when = buffer.freed_ns.unwrap_or(0) as f64 / 1e9;
        let place = format!("in {}, which was freed at {when:.6} s", describe(buffer));
        (
            "freed",
            freed,
            place,
            "Wait for the GPU's work before freeing what it uses.",
        )
    } else if let Some((start, end)) = space.svm_range(address) {
        let place = format!("in what was registered as the SVM range {start:#x} to {end:#x}");
        (
            "svm",
            None,
            place,
            "Check that the range is still mapped, and that this GPU has access to it.",
        )
    } else if let Some(buffer) = before {
        (
            "past",
            before,
            past(buffer),
            "Check the bounds of the work that uses that buffer.",
        )
    } else {
        let place = "in or near no buffer that the trace shows".into();
        (
            "none",
            None,
            place,
            "Look for a null, stale or host-only pointer in the work that was running.",
        )
    };
    let mut finding = Finding::error(
        Id::GpuPageFault,
        format!("The GPU faulted in the page at {address:#x}, {place}."),
    )
    .observed(seen)
    .remedy(remedy)
    .fact("address", hex(address))
    .fact("relation", relation)
    .fact("buffer", buffer.map(|buffer| hex(buffer.address)))
    .fact("buffer_bytes", buffer.map(|buffer| buffer.bytes));
    if let Some(buffer) = before.filter(|_| relation == "freed") {
        let also = format!("It is also {}, so it may be an overrun.", past(buffer));
        finding = finding.inferred(also);
    }
    if !setting.saw_everything() {
        finding = finding.inferred("The trace does not show all of this process's mappings.");
    }
    finding.gpu = setting.position(fault.gpu_id);
    match address == fault.va {
        true => finding,
        false => finding.inferred("The driver shifts the GPU's page number by the CPU's page size. That has been undone here; the kernel log has the true address."),
    }
}

fn describe(buffer: &Buffer) -> String {
    let kind = kind_of(buffer.flags).map_or("imported", |kind| KINDS[kind].1);
    format!(
        "the {} {kind} buffer at {:#x}",
        units::bytes(buffer.bytes),
        buffer.address
    )
}

/// Where a program stood when it timed out or was interrupted.
pub(super) fn standstill(snapshot: &Snapshot) -> Option<Finding> {
    let Snapshot {
        cause,
        watched_ms,
        queues,
        blocked,
    } = snapshot;
    // A person may interrupt a healthy program in the middle of a long kernel.
    let (severity, when) = match cause {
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
    let finding = match (stuck, hung) {
        (_, Some(thread)) => {
            Finding::new(severity, Id::ProgramStopped, format!("{when}, a thread was stuck in {}.", thread.call))
                .remedy("Save what the kernel knows: echo w | sudo tee /proc/sysrq-trigger; sudo dmesg > hang.log")
        }
        (Some(queue), None) => {
            let summary = format!("{when}, queue {} had work and was not advancing.", queue.queue_id);
            Finding::new(severity, Id::QueueStalled, summary)
                .inferred(format!("Its read pointer stood still for the {watched_ms} ms that it was watched. A long kernel, or a barrier whose signal has not come, looks the same as a GPU that never heard the doorbell."))
                .remedy("Run `kfdprobe check`, which tells a lost doorbell from lost writes. If it passes, look at the packet.")
                .fact("queue_id", queue.queue_id)
                .fact("read_pointer", queue.read)
                .fact("write_pointer", queue.write)
        }
        (None, None) => {
            let summary = format!("{when}, no queue was seen to be stuck.");
            let finding = Finding::new(severity.max(Severity::Warning), Id::ProgramStopped, summary);
            match queues.is_empty() {
                true => finding.observed("It had no queue."),
                false => finding
                    .inferred("An empty queue's last packets have been fetched, but may still be running.")
                    .remedy("If it was waiting for work that had finished, `kfdprobe check` tests the interrupt."),
            }
        }
    };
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
    let QueueState {
        pid,
        queue_id,
        queue_type,
        ..
    } = queue;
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
