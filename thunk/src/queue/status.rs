//! The page in which a queue keeps its indices and reports its errors.

use std::mem::offset_of;
use std::sync::{Arc, OnceLock};

use kfd_sys::aql::{AmdQueue, AmdSignal};

use super::watch::Watch;
use crate::event::RawEvent;
use crate::launch::Surroundings;
use crate::memory::Allocation;
use crate::services::Services;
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

/// The one code in the inactive signal that is no error. AMD's emulator, rocjitsu, posts it whenever
/// a queue runs out of work.
const IDLE: u64 = 0x10;

/// What a waiter needs of a queue. It may outlive the queue.
pub(super) struct Status {
    pub page: Arc<Allocation>,
    /// Set when this queue or any other stops.
    pub stopped: Arc<RawEvent>,
    pub services: Services,
    /// Only a queue that runs kernels has one.
    pub watch: OnceLock<Watch>,
    /// The first trap, since what describes it does not last.
    trap: OnceLock<Error>,
    pub gpu: Gpu,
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
            stopped: gpu.stop_event()?.clone(),
            services: Services::default(),
            watch: OnceLock::new(),
            trap: OnceLock::new(),
            gpu: gpu.clone(),
        }))
    }

    pub(super) fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            gpu: &self.gpu,
            queue: self.page.address(),
            services: &self.services,
        }
    }

    /// The 64-bit word at one of the offsets above.
    pub(super) fn word(&self, offset: usize) -> Result<u64> {
        let value = self.page.window()?.load(offset)?;
        barrier::observe();
        Ok(value)
    }

    /// Fails if a trap has been seen already.
    #[inline]
    pub(super) fn known_trap(&self) -> Result<()> {
        self.trap.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if the GPU has stopped the queue.
    pub(super) fn check(&self) -> Result<()> {
        let exceptions = self.word(ERROR_WORD)?;
        self.known_trap()?;
        let mut firmware_code = self.word(INACTIVE_SIGNAL + signal::VALUE)?;
        if firmware_code == IDLE {
            // ROCr clears it too, and firmware may wait for that, as it does after asking for scratch.
            firmware_code = 0;
            (self.page.window()?).store(INACTIVE_SIGNAL + signal::VALUE, firmware_code)?;
        }
        // A driver without RUNTIME_ENABLE passes no exception on, so the record counts by itself.
        let record = self.trap_record().filter(|record| !record.is_page_fault());
        let exceptions = exceptions | record.map_or(0, |record| record.exceptions());
        if exceptions == 0 && firmware_code == 0 {
            return Ok(());
        }
        let fault = QueueFault {
            packet: self.word(READ_INDEX)?,
            exceptions,
            firmware_code,
        };
        Err(match self.explain(fault, record) {
            Some(trap) => self.trap.get_or_init(|| Error::Trap(trap.into())).clone(),
            None => Error::QueueFault(fault),
        })
    }
}
