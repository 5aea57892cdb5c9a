//! A queue on a ring of the caller's.

use std::fmt;
use std::sync::Arc;

use kfd_sys::kfd::{self, CreateQueue, GetQueueWaveState, QueueType};

use crate::error::ensure;
use crate::memory::Allocation;
use crate::queue::{Doorbell, Hardware, Request};
use crate::rules::Mapping;
use crate::{Gpu, Memory, QueueOptions, Result};

/// What [`Gpu::raw_queue`] needs to be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueRequest {
    /// PM4, AQL or SDMA.
    pub kind: QueueType,
    /// The start of the ring.
    pub ring: u64,
    /// Its length, as the hardware is to be told it.
    pub ring_bytes: u32,
    /// Where the read and the write pointer are. By default, the queue brings a page for them.
    pub pointers: Option<(u64, u64)>,
    /// 100, the default, lets it run, and 0 keeps it off the hardware.
    pub percentage: u32,
    /// From 0, the lowest, to 15. The default is 7.
    pub priority: u32,
    /// Where the driver records a compute queue's exceptions, or 0.
    pub error_word: u64,
    /// The event that it then sets, or 0.
    pub error_event: u32,
}

impl QueueRequest {
    /// A request with the other fields at their defaults.
    pub fn new(kind: QueueType, ring: u64, ring_bytes: u32) -> Self {
        Self {
            kind,
            ring,
            ring_bytes,
            pointers: None,
            percentage: kfd::MAX_QUEUE_PERCENTAGE,
            priority: QueueOptions::default().priority,
            error_word: 0,
            error_event: 0,
        }
    }
}

/// The owner of a queue id, its doorbell, and its context-save area and EOP buffer.
pub struct Queue {
    hardware: Hardware,
}

/// How much of a context-save area holds waves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedWaves {
    /// The control stack, which grows down from the end of its part of the area.
    pub control_stack_bytes: u32,
    /// The waves' state, which follows that part.
    pub state_bytes: u32,
}

impl Gpu {
    /// Makes a queue (CREATE_QUEUE), with the sizes that this chip and this driver want.
    ///
    /// `mappings` are those that the request points into. They serve only to explain a refusal.
    ///
    /// # Safety
    ///
    /// The ring, the pointers and the error word outlive the queue, and no packet that is ever put
    /// in the ring breaks Rust's rules for any memory.
    ///
    /// The queue lasts until the driver confirms its end, which only [`Queue::destroy`] reports.
    /// After `ETIME` or `ETIMEDOUT` from this call, the GPU may have the queue all the same.
    pub unsafe fn raw_queue(&self, request: &QueueRequest, mappings: &[Mapping]) -> Result<Queue> {
        let mut buffers = Vec::new();
        let (read_pointer_address, write_pointer_address) = match request.pointers {
            Some(pointers) => pointers,
            None => {
                let page = Allocation::new(self, Memory::CONTROL.label("queue pointers"), 1)?;
                let start = page.address();
                buffers.push(Arc::new(page));
                // A cache line each, since the GPU writes one and the CPU the other.
                (start + 64, start)
            }
        };
        let args = CreateQueue {
            gpu_id: self.id().0,
            queue_type: request.kind,
            queue_percentage: request.percentage,
            queue_priority: request.priority,
            ring_base_address: request.ring,
            ring_size: request.ring_bytes,
            read_pointer_address,
            write_pointer_address,
            ..Default::default()
        };
        // SAFETY: the caller vouches for every address that is not in `buffers`.
        let mut sending = unsafe { Request::new(self, args, buffers, mappings) };
        (sending.error_word, sending.error_event) = (request.error_word, request.error_event);
        let mut hardware = sending.send_each()?;
        hardware.map_doorbell()?;
        Ok(Queue { hardware })
    }
}

impl Queue {
    /// The arguments of its CREATE_QUEUE, as the driver left them: its id, pointers and sizes.
    pub fn arguments(&self) -> &CreateQueue {
        &self.hardware.created
    }

    /// The address of its doorbell, which is [`Gfx::doorbell_bytes`](crate::Gfx::doorbell_bytes) wide.
    pub fn doorbell(&self) -> u64 {
        self.hardware.doorbell.as_ref().map_or(0, Doorbell::address)
    }

    /// Lets another GPU ring this GPU's doorbells, for as long as this one has a queue.
    pub fn share_doorbells(&self, with: &Gpu) -> Result<()> {
        (self.hardware.doorbell.iter()).try_for_each(|doorbell| doorbell.slice.map_on(with))
    }

    /// Changes its ring, its percentage or its priority (UPDATE_QUEUE).
    ///
    /// # Safety
    ///
    /// As for [`Gpu::raw_queue`].
    pub unsafe fn update(
        &self,
        ring: u64,
        ring_bytes: u32,
        percentage: u32,
        priority: u32,
    ) -> Result<()> {
        // SAFETY: the caller has the same duty.
        unsafe { self.hardware.update(ring, ring_bytes, percentage, priority) }
    }

    /// The mask that a queue starts with: every compute unit of its GPU.
    pub fn full_cu_mask(&self) -> Vec<u32> {
        self.hardware.every_unit()
    }

    /// Confines its kernels to some compute units (SET_CU_MASK), with none of the checks of
    /// [`Queue::set_cu_mask`](crate::Queue::set_cu_mask).
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        self.hardware.send_cu_mask(&mut mask.to_vec())
    }

    /// Gives it the GPU's global wave sync units, or with 0 takes them back (ALLOC_QUEUE_GWS).
    /// Returns the first.
    pub fn allocate_gws(&self, count: u32) -> Result<u32> {
        self.hardware.allocate_gws(count)
    }

    /// Has the driver bring the context-save area of a stopped queue up to date
    /// (GET_QUEUE_WAVE_STATE).
    pub fn saved_waves(&self) -> Result<SavedWaves> {
        let args = GetQueueWaveState {
            queue_id: self.arguments().queue_id,
            ctl_stack_address: self.arguments().ctx_save_restore_address,
            ..Default::default()
        };
        ensure!(
            args.ctl_stack_address != 0,
            "only a compute queue saves waves"
        );
        // SAFETY: the driver writes only a control stack for each XCC, inside the queue's own area.
        let state = unsafe { self.hardware.gpu.driver().call(args) }?;
        Ok(SavedWaves {
            control_stack_bytes: state.ctl_stack_used_size,
            state_bytes: state.save_area_used_size,
        })
    }

    /// Does what dropping does, and says whether the driver could stop the queue. If it could not,
    /// the queue's own buffers are leaked, and the caller's must be too.
    pub fn destroy(mut self) -> Result<()> {
        self.hardware.destroy()
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let created = self.arguments();
        write!(f, "Queue({}, {:?})", created.queue_id, created.queue_type)
    }
}
