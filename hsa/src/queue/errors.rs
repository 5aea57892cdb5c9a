//! Queues that have stopped: those that want scratch get it, and the program is told of the rest.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kfd_sys::kfd::{ExceptionCode, ExceptionMask};
use kfd_thunk::{Errno, Error, Gpu, Queue, QueueFault};

use super::{Callback, GpuQueue};
use crate::abi::Status;
use crate::agent::{Agent, Device};
use crate::boundary::{LOG, lock};
use crate::runtime::Runtime;
use crate::{monitor, status};

/// How long the driver's report of a page fault may lag behind the wave's.
const FAULT_LAG: Duration = Duration::from_secs(1);

/// The exception, the firmware's older code for the same, and what the program is told.
#[rustfmt::skip]
const STATUSES: [(ExceptionCode, u64, Status); 13] = [
    (ExceptionCode::QUEUE_WAVE_ABORT,                                 1 << 31, Status::EXCEPTION),
    (ExceptionCode::QUEUE_WAVE_TRAP,                                  0,       Status::EXCEPTION),
    (ExceptionCode::QUEUE_WAVE_MATH_ERROR,                            0,       Status::EXCEPTION),
    (ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION,                   1 << 30, Status::ILLEGAL_INSTRUCTION),
    (ExceptionCode::QUEUE_WAVE_APERTURE_VIOLATION,                    1 << 29, Status::MEMORY_APERTURE_VIOLATION),
    (ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION,                      0,       Status::MEMORY_FAULT),
    (ExceptionCode::QUEUE_PACKET_DISPATCH_DIM_INVALID,                0x2,     Status::INCOMPATIBLE_ARGUMENTS),
    (ExceptionCode::QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID, 0x4,     Status::INVALID_ALLOCATION),
    (ExceptionCode::QUEUE_PACKET_DISPATCH_CODE_INVALID,               0x8,     Status::INVALID_CODE_OBJECT),
    (ExceptionCode::QUEUE_PACKET_UNSUPPORTED,                         0x20,    Status::INVALID_PACKET_FORMAT),
    (ExceptionCode::QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID,    0x40,    Status::INVALID_ARGUMENT),
    (ExceptionCode::QUEUE_PACKET_DISPATCH_REGISTER_INVALID,           0x80,    Status::INVALID_ISA),
    (ExceptionCode::QUEUE_PACKET_VENDOR_UNSUPPORTED,                  0x100,   Status::INVALID_PACKET_FORMAT),
];

pub(crate) struct Stopped {
    address: u64,
    callback: Arc<Mutex<Option<Callback>>>,
    error: Error,
}

impl Runtime {
    /// Returns the queues of this GPU that have newly stopped for good.
    pub(crate) fn serve_queues(&self, agent: &Agent, device: &Device) -> Vec<Stopped> {
        let mut stopped = Vec::new();
        // Returns whether any queue is left waiting for room.
        let mut serve = |may_wait: bool| {
            let mut is_short = false;
            for (&address, queue) in &mut lock(&self.queues).gpu {
                let serve = |queue: &Queue| Ok(queue.serve(device.scratch.limit()));
                if queue.agent != agent.handle || queue.is_stopped {
                    continue;
                }
                match queue.doorbell.with_queue(serve) {
                    Ok(Err(error)) if may_wait && error.errno() == Some(Errno::ENOMEM) => {
                        is_short = true
                    }
                    Ok(Err(error)) => stopped.push(queue.stop(address, error)),
                    _ => {}
                }
            }
            is_short
        };
        while serve(true) {
            self.make_room();
            device.scratch.is_short.store(true, Ordering::Relaxed);
            device.scratch.release_reserve();
            if serve(true) && self.idle_scratch(agent) == 0 {
                // The return of a loan wakes this thread. With none out, nothing more is to come.
                if !self
                    .ask_queues(agent, Queue::has_lent_scratch)
                    .contains(&true)
                {
                    serve(false);
                }
                break;
            }
        }
        device.scratch.is_short.store(false, Ordering::Relaxed);
        stopped
    }
}

impl GpuQueue {
    fn stop(&mut self, address: u64, error: Error) -> Stopped {
        self.is_stopped = true;
        // The firmware would hold its place on the hardware. The error is what matters.
        _ = self.doorbell.with_queue(|queue| Ok(queue.suspend()?));
        Stopped {
            address,
            callback: self.callback.clone(),
            error,
        }
    }
}

fn status_of(fault: &QueueFault) -> Status {
    let raised = Vec::from_iter(ExceptionMask(fault.exceptions).codes());
    let mut known = STATUSES.iter();
    let found =
        known.find(|(code, old, _)| raised.contains(code) || fault.firmware_code & old != 0);
    found.map_or(Status::ERROR, |&(.., status)| status)
}

impl Stopped {
    /// Calls the queue's callback, or with none ends the program. If the cause is a page fault, it
    /// returns that instead, which is the whole GPU's.
    pub(crate) fn report(self, gpu: &Gpu) -> kfd_thunk::Result<()> {
        let status = match &self.error {
            Error::QueueFault(fault) => status_of(fault),
            Error::Trap(trap) => status_of(&trap.queue),
            _ => Status::OUT_OF_RESOURCES,
        };
        if status == Status::MEMORY_FAULT
            && let fault @ Err(Error::MemoryFault(_)) = gpu.watch(FAULT_LAG, || false)
        {
            return fault;
        }
        match status {
            Status::OUT_OF_RESOURCES => {
                LOG.remark(format_args!("no scratch for a kernel: {}", self.error))
            }
            _ => LOG.remark(format_args!("{}", self.error)),
        }
        let wanted = lock(&self.callback);
        let Some((callback, data)) = *wanted else {
            return Ok(());
        };
        let Some(callback) = callback else {
            let text = status::meaning(status)
                .unwrap_or_default()
                .trim_end_matches('\0');
            monitor::abort(&format!("Queue error: {text}"));
        };
        callback(status, self.address, data);
        Ok(())
    }
}
