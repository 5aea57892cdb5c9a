//! Queues, on rings that the caller allocated.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::offset_of;

use kfd_sys::Errno;
use kfd_sys::kfd::QueueType;
use kfd_thunk::raw::{self, QueueRequest};

use crate::abi::{Event, QueueInfo, QueueKind, QueueResource, Status};
use crate::boundary::{Explain, Failure, Outcome, Ptr, refuse, require};
use crate::event::identify;
use crate::library::{Library, lock};
use crate::loans::Loans;
use crate::ring::Growth;

/// The driver's priority for each of the C interface's, from −3 to 3.
const PRIORITIES: [u32; 7] = [0, 3, 5, 7, 9, 11, 15];
/// Ids start here, and are never used again, so that neither junk nor a stale one names a queue.
const FIRST_ID: u64 = 1 << 32;

/// What creating a queue and updating one have in common.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub percentage: u32,
    /// The C enumeration has both −3 and 0xFFFFFFFF, and so 64 bits.
    pub priority: i64,
    pub ring: u64,
    pub ring_bytes: u64,
}

impl Setup {
    fn driver_priority(&self) -> Outcome<u32> {
        let priority = self.priority;
        require!(
            (-3..=3).contains(&priority),
            "a priority is -3 to 3, not {priority}"
        );
        Ok(PRIORITIES[(priority + 3) as usize])
    }

    fn narrow_ring_bytes(&self) -> Outcome<u32> {
        let bytes = self.ring_bytes;
        require!(
            bytes <= u32::MAX.into(),
            "a ring cannot have {bytes:#x} bytes"
        );
        Ok(bytes as u32)
    }
}

#[derive(Default)]
pub(crate) struct Queues {
    live: BTreeMap<u64, Queue>,
    made: u64,
}

struct Queue {
    raw: raw::Queue,
    growth: Option<Growth>,
    cu_mask: Vec<u32>,
    lent_masks: Loans,
}

impl Queues {
    fn get(&mut self, id: u64) -> Outcome<&mut Queue> {
        self.live.get_mut(&id).ok_or_else(|| no_such_queue(id))
    }
}

fn no_such_queue(id: u64) -> Failure {
    let reason = format!("{id:#x} is not a live queue of this process");
    Failure::refusal(Status::INVALID_PARAMETER, reason)
}

impl Library {
    pub(crate) fn create_queue(
        &self,
        node: u32,
        kind: QueueKind,
        setup: Setup,
        event: Ptr<Event>,
        resource: Ptr<QueueResource>,
    ) -> Outcome {
        self.connection()?;
        let priority = setup.driver_priority()?;
        let system = self.system_with(&[node])?;
        let driver_kind = match kind {
            QueueKind::COMPUTE => QueueType::COMPUTE,
            QueueKind::COMPUTE_AQL => QueueType::COMPUTE_AQL,
            QueueKind::SDMA => QueueType::SDMA,
            QueueKind::SDMA_XGMI => QueueType::SDMA_XGMI,
            _ => refuse!(
                Status::INVALID_PARAMETER,
                "the driver has no queue of type {kind:?}"
            ),
        };
        let device = system.gpu_at(node)?;
        let mut request = QueueRequest::new(driver_kind, setup.ring, setup.narrow_ring_bytes()?);
        (request.percentage, request.priority) = (setup.percentage, priority);
        // The caller need not have filled in any other field.
        let given = |offset| resource.required()?.field::<u64>(offset).read();
        request.error_word = given(offset_of!(QueueResource, error_word))?;
        request.error_event = event
            .optional()
            .map(identify)
            .transpose()?
            .map_or(0, |(id, _)| id);
        if kind == QueueKind::COMPUTE_AQL {
            let read_pointer = given(offset_of!(QueueResource, read_pointer))?;
            request.pointers = Some((
                read_pointer,
                given(offset_of!(QueueResource, write_pointer))?,
            ));
        }

        let (mappings, growth) = {
            let memory = lock(&self.memory);
            let (read, write) = request.pointers.unwrap_or_default();
            let (gfx, page) = (device.gpu.gfx(), system.kfd.page_size());
            let growth = Growth::apply(&mut request, gfx, &memory, page);
            (memory.mappings(&[request.ring, read, write], node), growth)
        };
        // SAFETY: the ring, the pointers and the packets are the C caller's.
        let raw = unsafe { device.gpu.raw_queue(&request, &mappings) }.inspect_err(|_| {
            growth
                .iter()
                .for_each(|growth| growth.undo(&lock(&self.memory)))
        })?;
        for peer in device
            .peers
            .iter()
            .skip(1)
            .filter_map(|&peer| system.device(peer))
        {
            // Without peer-to-peer writes, only the CPU and the queue's own GPU can ring it.
            _ = raw.share_doorbells(&peer.gpu);
        }

        let cu_mask = raw.full_cu_mask();
        let mut queues = lock(&self.queues);
        let made = QueueResource {
            id: FIRST_ID + queues.made,
            doorbell: raw.doorbell(),
            write_pointer: raw.arguments().write_pointer_address,
            read_pointer: raw.arguments().read_pointer_address,
            error_word: request.error_word,
        };
        queues.made += 1;
        queues.live.insert(
            made.id,
            Queue {
                raw,
                growth,
                cu_mask,
                lent_masks: Loans::default(),
            },
        );
        resource.write(made)
    }

    pub(crate) fn update_queue(&self, id: u64, setup: Setup) -> Outcome {
        self.connection()?;
        let (priority, asked) = (setup.driver_priority()?, setup.narrow_ring_bytes()?);
        let mut queues = lock(&self.queues);
        let queue = queues.get(id)?;
        let bytes =
            (queue.growth.as_ref()).map_or(asked, |growth| growth.real_size(setup.ring, asked));
        // SAFETY: the ring and the packets are the C caller's.
        unsafe {
            queue
                .raw
                .update(setup.ring, bytes, setup.percentage, priority)
        }
        .meaning(&[
            (
                Errno::EINVAL,
                "a percentage is at most 100, and a ring's size is a power of two",
            ),
            (
                Errno::EFAULT,
                "a ring must be one whole mapping on the queue's GPU",
            ),
        ])
    }

    pub(crate) fn destroy_queue(&self, id: u64) -> Outcome {
        self.connection()?;
        let queue = lock(&self.queues).live.remove(&id);
        Ok(queue.ok_or_else(|| no_such_queue(id))?.raw.destroy()?)
    }

    pub(crate) fn set_cu_mask(&self, id: u64, bits: u32, mask: Ptr<u32>) -> Outcome {
        self.connection()?;
        require!(
            bits > 0 && bits.is_multiple_of(32),
            "a mask is whole words of 32 bits, not {bits} bits"
        );
        let mask = mask.read_all(bits as usize / 32)?;
        let mut queues = lock(&self.queues);
        let queue = queues.get(id)?;
        (queue.raw.set_cu_mask(&mask))
            .meaning(&[(Errno::EINVAL, "from gfx10, compute units go in pairs")])?;
        queue.cu_mask = mask;
        Ok(())
    }

    pub(crate) fn queue_info(&self, id: u64, info: Ptr<QueueInfo>) -> Outcome {
        self.connection()?;
        let (info, mut queues) = (info.required()?, lock(&self.queues));
        let queue = queues.get(id)?;
        let saved = (queue.raw.saved_waves()).meaning(&[(
            Errno::EINVAL,
            "the queue must be stopped first, with a percentage of 0",
        )])?;
        let header = queue.raw.arguments().ctx_save_restore_address;
        let state = header + u64::from(queue.raw.arguments().ctl_stack_size);
        info.write(QueueInfo {
            cu_mask_bits: 32 * queue.cu_mask.len() as u32,
            cu_mask: queue.lent_masks.lend(&queue.cu_mask),
            state,
            state_bytes: saved.state_bytes.into(),
            control_stack_top: state.wrapping_sub(saved.control_stack_bytes.into()),
            control_stack_bytes: saved.control_stack_bytes.into(),
            header,
            ..Default::default()
        })
    }

    pub(crate) fn allocate_gws(&self, id: u64, count: u32, first: Ptr<u32>) -> Outcome {
        self.connection()?;
        let unit = lock(&self.queues)
            .get(id)?
            .raw
            .allocate_gws(count)
            .map_err(|error| {
                let (status, meaning) = match error.errno() {
                    Some(Errno::EINVAL) => (Status::INVALID_PARAMETER, None),
                    Some(Errno::EBUSY) => (
                        Status::OUT_OF_RESOURCES,
                        Some("another queue of this process has them"),
                    ),
                    Some(Errno::ENODEV) => (
                        Status::NOT_SUPPORTED,
                        Some("this GPU or its scheduler has none"),
                    ),
                    _ => (Status::ERROR, None),
                };
                Failure::of(status, &error, meaning)
            })?;
        first.optional().map_or(Ok(()), |first| first.write(unit))
    }
}
