//! Queues. The program writes their packets and indices itself, and rings through a signal.

#![allow(unsafe_code)]

mod errors;
pub(crate) mod indices;
mod scratch;

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};

use kfd_sys::aql::{Header, HsaQueue, PACKET_BYTES};
use kfd_thunk::{Error, Gpu, Queue, QueueOptions};

use crate::abi::{Priority, QueueInfo, QueueType, Status};
use crate::agent::{Agent, Device};
use crate::boundary::{Answer, Or, Outcome, Ptr, at, lock, refuse, require, unknown};
use crate::memory::Block;
use crate::monitor::Monitor;
use crate::runtime::Runtime;
use crate::signal::{Held, Signal};
pub(crate) use scratch::Scratch;

pub(crate) const MOST_QUEUES: u32 = 128;
/// With larger pages a ring gets more than were asked for, as its `size` then says.
pub(crate) const FEWEST_PACKETS: u32 = 64;
pub(crate) const MOST_PACKETS: u32 = 1 << 17;
/// The most scratch that a work-item can have on any chip.
const MOST_LANE_BYTES: u32 = 262_128;

/// What is told of a queue's error, and its data.
pub(crate) type Callback = (Option<extern "C" fn(Status, u64, u64)>, u64);

/// By the address of their `hsa_queue_t`.
#[derive(Default)]
pub(crate) struct Queues {
    gpu: BTreeMap<u64, GpuQueue>,
    /// Each with its descriptor, and then its ring.
    soft: BTreeMap<u64, Block>,
    soft_ids: u64,
}

struct GpuQueue {
    agent: u64,
    /// It owns the thunk's queue, so that ringing needs no table.
    doorbell: Held,
    /// Locked while it is being called, and `None` once the queue is gone.
    callback: Arc<Mutex<Option<Callback>>>,
    /// How often it has been created, if it is the GPU's one cooperative queue, and otherwise 0.
    shares: u32,
    /// It has had an error, or has been inactivated.
    is_stopped: bool,
}

impl Runtime {
    pub(crate) fn create_queue(
        &'static self,
        agent: u64,
        (packets, kind): (u32, QueueType),
        callback: Callback,
        lane_bytes: u32,
        result: Ptr<u64>,
    ) -> Outcome {
        result.required()?;
        require!(
            packets.is_power_of_two(),
            "a ring holds a power of two of packets"
        );
        require!(kind <= QueueType::COOPERATIVE, "there is no such type");
        let agent = self.agent(agent)?;
        let Some(device) = &agent.device else {
            refuse!(Status::ERROR, "only a GPU has queues of its own");
        };
        // The size of scratch is only a hint. It is supplied when a kernel needs it.
        if packets > MOST_PACKETS || (MOST_LANE_BYTES + 1..u32::MAX).contains(&lane_bytes) {
            refuse!(
                Status::OUT_OF_RESOURCES,
                "a queue has up to {MOST_PACKETS} packets, and a work-item {MOST_LANE_BYTES} bytes of scratch"
            );
        }
        require!(
            packets >= FEWEST_PACKETS,
            "a ring holds at least {FEWEST_PACKETS} packets"
        );

        let mut queues = lock(&self.queues);
        let is_cooperative = kind == QueueType::COOPERATIVE;
        let is_shared =
            |queue: &GpuQueue| is_cooperative && queue.agent == agent.handle && queue.shares > 0;
        if let Some((&address, queue)) = queues.gpu.iter_mut().find(|(_, queue)| is_shared(queue)) {
            queue.shares += 1;
            return result.write(address);
        }
        let (address, doorbell) = self.make_queue(agent, device, packets, kind)?;
        let queue = GpuQueue {
            agent: agent.handle,
            doorbell,
            callback: Arc::new(Mutex::new(Some(callback))),
            shares: is_cooperative.into(),
            is_stopped: false,
        };
        queues.gpu.insert(address, queue);
        result.write(address)
    }

    fn make_queue(
        &'static self,
        agent: &'static Agent,
        device: &'static Device,
        packets: u32,
        kind: QueueType,
    ) -> Outcome<(u64, Held)> {
        let queue = device
            .gpu
            .queue_with(QueueOptions::default().packets(packets));
        let queue = queue.or_status(Status::OUT_OF_RESOURCES)?;
        let address = queue.descriptor();
        // SAFETY: `queue` keeps it mapped, and nobody else knows of it yet.
        let public = unsafe { at::<HsaQueue>(address) };
        let mut contents = public.read()?;
        if kind == QueueType::COOPERATIVE {
            queue
                .make_cooperative()
                .or_status(Status::INVALID_QUEUE_CREATION)?;
            contents.kind = kind.0;
        }
        let doorbell = self.new_signal(0, false)?;
        // SAFETY: the thunk's own doorbell signal is in the same page.
        let own = unsafe { at(contents.doorbell_signal) };
        doorbell.contents().write(own.read()?)?;
        contents.doorbell_signal = doorbell.handle;
        public.write(contents)?;
        self.start_monitor(agent, device)?;
        doorbell.replace_queue(Some(queue));
        Ok((address, doorbell))
    }

    /// A queue that the program itself reads.
    pub(crate) fn create_soft_queue(
        &'static self,
        region: u64,
        (packets, kind, features): (u32, QueueType, u32),
        doorbell: u64,
        result: Ptr<u64>,
    ) -> Outcome {
        result.required()?;
        require!(
            region != 0 && doorbell != 0,
            "the region or the doorbell is null"
        );
        require!(
            packets.is_power_of_two(),
            "a ring holds a power of two of packets"
        );
        require!(
            kind <= QueueType::SINGLE && features != 0,
            "there is no such type, or no feature"
        );
        self.region(region)?;
        self.signal(doorbell)?;
        let (head, ring_bytes) = (self.kfd.page_size(), packets as usize * PACKET_BYTES);
        let memory = self.control_block(head + ring_bytes, "soft queue")?;
        let (address, mut queues) = (memory.address(), lock(&self.queues));
        let ring = address + head as u64;
        for slot in (ring..ring + ring_bytes as u64).step_by(PACKET_BYTES) {
            // SAFETY: it is in `memory`, which nobody else knows of yet.
            unsafe { at(slot) }.write(Header::INVALID)?;
        }
        queues.soft_ids += 1;
        // SAFETY: likewise.
        unsafe { at(address) }.write(HsaQueue {
            kind: kind.0,
            features,
            base_address: ring,
            doorbell_signal: doorbell,
            size: packets,
            // The driver's ids have 32 bits.
            id: queues.soft_ids << 32,
            ..Default::default()
        })?;
        queues.soft.insert(address, memory);
        result.write(address)
    }

    pub(crate) fn destroy_queue(&self, address: u64) -> Outcome {
        require!(address != 0, "the queue is null");
        let mut queues = lock(&self.queues);
        if queues.soft.remove(&address).is_some() {
            return Ok(());
        }
        let queue = queues.find(address)?;
        queue.shares = queue.shares.saturating_sub(1);
        if queue.shares > 0 {
            return Ok(());
        }
        let queue = queues.gpu.remove(&address);
        drop(queues);
        queue.map_or(Ok(()), GpuQueue::destroy)
    }

    pub(crate) fn destroy_queues(&self) {
        let Queues { gpu, .. } = mem::take(&mut *lock(&self.queues));
        gpu.into_values().for_each(|queue| _ = queue.destroy());
    }

    pub(crate) fn inactivate_queue(&self, address: u64) -> Outcome {
        require!(address != 0, "the queue is null");
        let mut queues = lock(&self.queues);
        if queues.soft.contains_key(&address) {
            return Ok(());
        }
        let queue = queues.find(address)?;
        queue.is_stopped = true;
        queue.doorbell.with_queue(|queue| {
            queue.suspend()?;
            Ok(end_loan(queue.gpu(), queue.has_lent_scratch())?)
        })
    }

    fn with_queue<T>(&self, address: u64, work: impl FnOnce(&Queue) -> Outcome<T>) -> Outcome<T> {
        let doorbell: Signal = *lock(&self.queues).find(address)?.doorbell;
        doorbell.with_queue(work)
    }

    pub(crate) fn record_times(&self, queue: u64, enable: i32) -> Outcome {
        self.with_queue(queue, |queue| Ok(queue.record_times(enable != 0)?))
    }

    pub(crate) fn set_priority(&self, queue: u64, priority: Priority) -> Outcome {
        require!(queue != 0, "the queue is null");
        self.with_queue(queue, |queue| {
            let level = match priority {
                Priority::LOW => 0,
                Priority::NORMAL => 7,
                Priority::HIGH => 11,
                _ => refuse!(Status::INVALID_ARGUMENT, "there is no such priority"),
            };
            queue
                .set_priority(level)
                .or_status(Status::OUT_OF_RESOURCES)
        })
    }

    /// With no bits, the queue gets every compute unit again.
    pub(crate) fn set_cu_mask(&self, queue: u64, bits: u32, mask: Ptr<u32>) -> Outcome {
        self.with_queue(queue, |queue| {
            require!(bits.is_multiple_of(32), "a mask has whole words");
            let words = match bits {
                0 => vec![u32::MAX; queue.cu_mask()?.len()],
                _ => mask.read_all(bits as usize / 32)?,
            };
            match queue.set_cu_mask(&words) {
                invalid @ Err(Error::Invalid(_)) => invalid.or_status(Status::INVALID_ARGUMENT),
                outcome => Ok(outcome?),
            }
        })
    }

    pub(crate) fn cu_mask(&self, queue: u64, bits: u32, mask: Ptr<u32>) -> Outcome {
        mask.required()?;
        self.with_queue(queue, |queue| {
            require!(
                bits > 0 && bits.is_multiple_of(32),
                "a mask has whole words"
            );
            let words = queue.cu_mask()?.into_iter().chain(std::iter::repeat(0));
            mask.write_all(words.take(bits as usize / 32))
        })
    }

    pub(crate) fn queue_info(&self, address: u64, attribute: QueueInfo, answer: Answer) -> Outcome {
        let mut queues = lock(&self.queues);
        let queue = queues.find(address)?;
        match attribute {
            QueueInfo::AGENT => answer.is(queue.agent),
            QueueInfo::DOORBELL_ID => answer.is(queue.doorbell.load()),
            _ => unknown(attribute),
        }
    }
}

impl Queues {
    fn find(&mut self, address: u64) -> Outcome<&mut GpuQueue> {
        let Some(queue) = self.gpu.get_mut(&address) else {
            refuse!(Status::INVALID_QUEUE, "{address:#x} is no queue of a GPU's");
        };
        Ok(queue)
    }
}

impl GpuQueue {
    fn destroy(self) -> Outcome {
        // The program may free the callback's data next. The callback itself may be the caller.
        let callback = match Monitor::is_this_thread() {
            true => self.callback.try_lock().ok(),
            false => Some(lock(&self.callback)),
        };
        callback.into_iter().for_each(|mut it| *it = None);
        let Some(queue) = self.doorbell.replace_queue(None) else {
            return Ok(());
        };
        let (gpu, had_loan) = (queue.gpu().clone(), queue.has_lent_scratch());
        Ok(queue.destroy().and(end_loan(&gpu, had_loan))?)
    }
}

/// Another queue may be waiting for scratch that will now never be given back.
fn end_loan(gpu: &Gpu, had_loan: bool) -> kfd_thunk::Result<()> {
    if had_loan {
        gpu.wake_watchers()
    } else {
        Ok(())
    }
}
