//! The page in which a queue keeps its indices and reports its errors.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kfd_sys::aql::{AmdQueue, AmdSignal};

use crate::event::{RawEvent, Reset};
use crate::memory::Allocation;
use crate::{Error, Gpu, Memory, QueueFault, Result, barrier, signal};

// The page starts with `amd_queue_t`. Newer firmware knows a longer one, so the rest is kept well
// clear of it.
pub(super) const WRITE_INDEX: usize = offset_of!(AmdQueue, write_dispatch_id);
pub(super) const READ_INDEX: usize = offset_of!(AmdQueue, read_dispatch_id);
pub(super) const LEGACY_WRITE_INDEX: usize =
    offset_of!(AmdQueue, max_legacy_doorbell_dispatch_id_plus_1);
/// The last packet that may use scratch, for firmware that lets a runtime take scratch back.
pub(super) const SCRATCH_MAX_USE_INDEX: usize = offset_of!(AmdQueue, reserved3);
pub(super) const DOORBELL_SIGNAL: usize = 3072;
/// The signal to which firmware posts why it has stopped the queue.
pub(super) const INACTIVE_SIGNAL: usize = DOORBELL_SIGNAL + size_of::<AmdSignal>();
/// The word into which the driver ORs the queue's exceptions.
pub(super) const ERROR_WORD: usize = INACTIVE_SIGNAL + size_of::<AmdSignal>();

/// What a waiter needs of a queue. It may outlive the queue.
pub(super) struct Status {
    pub page: Arc<Allocation>,
    /// Set, and left set, when the queue will do no more.
    pub stopped: RawEvent,
    destroyed: AtomicBool,
}

/// The driver wants both indices in the first 4 KiB of a GTT buffer of exactly one page.
pub(super) fn allocate_page(gpu: &Gpu) -> Result<Arc<Allocation>> {
    let memory = Memory::CONTROL.label("queue indices");
    Ok(Arc::new(Allocation::new(
        gpu,
        memory,
        gpu.driver().page_size,
    )?))
}

impl Status {
    pub(super) fn new(gpu: &Gpu) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            page: allocate_page(gpu)?,
            stopped: RawEvent::signal(gpu, Reset::Explicitly)?,
            destroyed: AtomicBool::new(false),
        }))
    }

    /// The 64-bit word at one of the offsets above.
    pub(super) fn word(&self, offset: usize) -> Result<u64> {
        let value = self.page.window()?.load(offset)?;
        barrier::observe();
        Ok(value)
    }

    /// Fails if the queue will do no more.
    pub(super) fn check(&self) -> Result<()> {
        let exceptions = self.word(ERROR_WORD)?;
        let firmware_code = self.word(INACTIVE_SIGNAL + signal::VALUE)?;
        if exceptions != 0 || firmware_code != 0 {
            return Err(Error::QueueFault(QueueFault {
                packet: self.word(READ_INDEX)?,
                exceptions,
                firmware_code,
            }));
        }
        match self.destroyed.load(Ordering::Acquire) {
            true => Err(Error::QueueDestroyed),
            false => Ok(()),
        }
    }

    /// Wakes whoever is waiting for work that the queue will now never do.
    pub(super) fn mark_destroyed(&self) {
        self.destroyed.store(true, Ordering::Release);
        // If this fails, a waiter finds the flag when its timeout ends.
        _ = self.stopped.set();
    }
}
