//! Creating queues, and handing them to the scheduler.

use std::mem;
use std::sync::MutexGuard;

use kfd_sys::kfd::{
    self, ContextSaveAreaHeader, CreateQueue, DestroyQueue, QueueType, SetCuMask, UpdateQueue,
};
use kfd_sys::{Errno, Plain};
use kfd_thunk::GPU_PAGE_BYTES;
use kfd_thunk::rules::{self, Context, Rule, Switch, Verdict};

use super::{Device, Driver, Process, hang, mmap};
use crate::engine::{Format, Ring};
use crate::host::Caller;
use crate::kernel;
use crate::{Fault, Outcome, ensure};

const MAX_QUEUES_PER_PROCESS: u32 = 1024;

#[derive(Debug)]
pub(crate) struct Queue {
    /// The place of its GPU among the process's devices.
    pub(crate) device: usize,
    pub(crate) ring: Ring,
    /// It has stopped for good, on an error of its own or because the process was evicted.
    pub(crate) halted: bool,
    active: bool,
    sdma: Option<SdmaSlot>,
    /// The handles of the ring, and of its other buffers, which cannot be unmapped meanwhile.
    ring_handle: Option<u64>,
    other_handles: Vec<u64>,
    context_save: u64,
    caller: Caller,
}

/// One of a copy engine's hardware queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SdmaSlot {
    engine: u32,
    queue: u32,
}

impl Queue {
    pub(crate) fn is_running(&self) -> bool {
        self.active && !self.halted
    }

    pub(super) fn holds(&self, device: usize, handle: u64) -> bool {
        self.device == device
            && (self.ring_handle == Some(handle) || self.other_handles.contains(&handle))
    }

    /// Reports exceptions as the save area's header asks, through the CPU's mapping of both.
    pub(crate) fn report(&self, driver: &Driver, mask: u64) -> Outcome {
        let header: ContextSaveAreaHeader = self.caller.read(self.context_save)?;
        if let Ok(reasons) = self.caller.read::<u64>(header.err_payload_addr) {
            self.caller
                .write(header.err_payload_addr, (reasons | mask).as_bytes())?;
        }
        driver.events.set(header.err_event_id)
    }
}

impl Process {
    fn queues_on(&self, device: usize) -> impl Iterator<Item = &Queue> {
        self.queues
            .values()
            .filter(move |queue| queue.device == device)
    }

    /// Stops every queue that the process has on a GPU, or will have.
    pub(crate) fn evict(&mut self, device: usize) {
        self.devices[device].evicted = true;
        for queue in self.queues.values_mut() {
            queue.halted |= queue.device == device;
        }
    }

    /// The engines take turns.
    fn free_sdma_slot(&self, device: usize, args: &CreateQueue) -> Option<SdmaSlot> {
        let gpu = &self.devices[device].card.gpu;
        let (pcie, xgmi) = (
            u32::from(gpu.sdma_engines),
            u32::from(gpu.xgmi_sdma_engines),
        );
        let engines = match args.queue_type {
            QueueType::SDMA => 0..pcie,
            QueueType::SDMA_XGMI => pcie..pcie + xgmi,
            _ => args.sdma_engine_id..args.sdma_engine_id + 1,
        };
        (0..gpu.sdma_queues_per_engine.into())
            .flat_map(|queue| {
                engines
                    .clone()
                    .map(move |engine| SdmaSlot { engine, queue })
            })
            .find(|&slot| self.queues_on(device).all(|queue| queue.sdma != Some(slot)))
    }

    /// The next queue's doorbell, in bytes from the start of the process's slice.
    fn free_doorbell(&self, device: usize, sdma: Option<SdmaSlot>) -> Option<u64> {
        const FIRST_SDMA: u32 = 0x100;
        let width = self.devices[device].card.gpu.gfx.doorbell_bytes() as u64;
        let offset = |id: u32| u64::from(id) * width;
        match sdma {
            _ if width == 4 => Some(offset(self.queues.next())),
            // An engine's doorbells are wired to it, and odd queues have theirs in the second page.
            Some(SdmaSlot { engine, queue }) => Some(offset(
                FIRST_SDMA + 10 * engine + queue % 2 * 512 + queue / 2,
            )),
            None => (0..FIRST_SDMA).map(offset).find(|&free| {
                self.queues_on(device)
                    .all(|queue| queue.ring.doorbell != free)
            }),
        }
    }
}

impl Driver {
    pub(super) fn create_queue(&self, caller: Caller, args: &mut CreateQueue) -> Outcome {
        let mut process = self.process();
        if !mem::replace(&mut process.has_had_queue, true) && self.machine.board.noisy_neighbour {
            self.log.neighbour_misbehaved();
        }
        if let Some(violation) = self.judge(&process, args) {
            self.log.queue_refused(&violation);
            return Err(violation.rule.errno());
        }
        args.ring_size = self.ring_size(args.ring_size);
        let index = process.find(args.gpu_id)?;
        let format = match args.queue_type {
            QueueType::COMPUTE_AQL => Format::Aql,
            QueueType::COMPUTE => Format::Pm4,
            _ => Format::Sdma,
        };
        let failed = |errno| {
            self.log.queue_not_scheduled(format == Format::Sdma, errno);
            errno
        };
        self.check_limits(&process, index, format)?;
        let device = &process.devices[index];
        let mut buffers = vec![args.write_pointer_address, args.read_pointer_address];
        let mut sdma = None;
        if format == Format::Sdma {
            sdma = Some(process.free_sdma_slot(index, args).ok_or_else(|| {
                let link = if args.queue_type == QueueType::SDMA_XGMI {
                    "XGMI "
                } else {
                    ""
                };
                self.log.device_error(
                    &device.card,
                    format_args!("No more {link}SDMA queue to allocate"),
                );
                failed(Errno::ENOMEM)
            })?);
        } else {
            buffers.extend([args.eop_buffer_address, args.ctx_save_restore_address]);
        }
        let doorbell = process
            .free_doorbell(index, sdma)
            .ok_or_else(|| failed(Errno::EBUSY))?;
        if process.queues_on(index).count() as u64 >= self.descriptors(device) {
            return Err(failed(Errno::ENOMEM));
        }
        let queue = Queue {
            device: index,
            ring: Ring::new(format, args, device, doorbell)?,
            halted: device.evicted,
            active: is_active(
                args.ring_base_address,
                args.ring_size,
                args.queue_percentage,
            ),
            sdma,
            ring_handle: self.hold(device, args.ring_base_address),
            other_handles: buffers
                .into_iter()
                .filter_map(|address| self.hold(device, address))
                .collect(),
            context_save: args.ctx_save_restore_address,
            caller,
        };
        // Before gfx9 the client finds the doorbell from the queue's id.
        let low_bits = if device.card.gpu.gfx.major >= 9 {
            doorbell
        } else {
            0
        };

        if queue.is_running() {
            process = self.schedule(process, index, doorbell).map_err(failed)?;
        }
        args.queue_id = process.queues.insert(queue);
        args.doorbell_offset = mmap::doorbell_offset(args.gpu_id) | low_bits;
        Ok(())
    }

    /// The rule that a request breaks first.
    fn judge(&self, process: &Process, args: &CreateQueue) -> Option<rules::Violation> {
        let (board, index) = (&self.machine.board, process.find(args.gpu_id).ok());
        let device = index.map(|index| &process.devices[index]);
        let mappings = device
            .map(|device| device.tables.for_rules())
            .unwrap_or_default();
        let node = device.map(|device| &device.node);
        let mut context = Context::new(node, &mappings, board.page_size, self.machine.rules);
        context.address_bits = board.address_bits;
        context.vm_acquired = device.is_some_and(|device| device.render_fd.is_some());
        context.queues = index.map_or(0, |index| process.queues_on(index).count() as u32);
        match rules::check(args, &context) {
            Verdict::Refused(violation) => Some(violation),
            // With every switch known, nothing is undecided.
            Verdict::Accepted | Verdict::Undecided(_) => None,
        }
    }

    /// The limits that depend on more than the request.
    fn check_limits(&self, process: &Process, device: usize, format: Format) -> Outcome {
        if process.queues.next() >= MAX_QUEUES_PER_PROCESS {
            self.log.error("Cannot open more queues for process");
            return Err(Errno::ENOMEM);
        }
        let (board, sdma) = (&self.machine.board, format == Format::Sdma);
        let running = process.queues_on(device).filter(|queue| queue.is_running());
        let full = running.count() as u32 >= process.devices[device].card.gpu.compute_slots();
        ensure(board.oversubscription || sdma || !full, Errno::EPERM)?;
        let count = process.queues_on(device).count() as u32;
        if count >= board.max_queues_per_device {
            self.log.error(format_args!(
                "Can't create new usermode queue because {count} queues were already created"
            ));
            self.log.queue_not_scheduled(sdma, Errno::EPERM);
            return Err(Errno::EPERM);
        }
        Ok(())
    }

    /// How many queue descriptors fit in the driver's pool. It is sized for small ones, but
    /// with MES each takes a page: 60 in all, where pages are 64 KiB.
    fn descriptors(&self, device: &Device) -> u64 {
        const BYTES_PER_QUEUE: u64 = 824;
        const SPARE_BYTES: u64 = 593_952;
        let most = u64::from(self.machine.board.max_queues_per_device);
        let each = match device.card.gpu.gfx.has_mes() {
            false => return most,
            true if self.machine.has(kernel::DESCRIPTOR_IN_GPU_PAGE) => GPU_PAGE_BYTES,
            true => self.machine.page(),
        };
        (most * BYTES_PER_QUEUE + SPARE_BYTES) / each
    }

    fn has(&self, switch: Switch) -> bool {
        self.machine.rules.get(switch) == Some(true)
    }

    fn ring_size(&self, asked: u32) -> u32 {
        match self.has(Switch::SmallRingRaised) {
            true => asked.max(kfd::MIN_QUEUE_RING_SIZE),
            false => asked,
        }
    }

    /// The buffer that a queue keeps mapped by naming this address. Older drivers keep none.
    fn hold(&self, device: &Device, address: u64) -> Option<u64> {
        device
            .tables
            .lookup(address)?
            .handle
            .filter(|_| self.has(Switch::BuffersChecked))
    }

    /// Hands a queue to the hardware. The GPU thread looks for it when the lock is given up.
    fn schedule<'a>(
        &self,
        process: MutexGuard<'a, Process>,
        device: usize,
        doorbell: u64,
    ) -> Outcome<MutexGuard<'a, Process>> {
        if self.machine.suffers(Fault::Lockup) {
            hang(process);
        }
        let card = &process.devices[device].card;
        if self.machine.suffers(Fault::MesTimeout) && card.gpu.gfx.has_mes() {
            self.log.mes_timed_out(card, doorbell);
            return Err(Errno::ETIMEDOUT);
        }
        self.stirred.notify_all();
        Ok(process)
    }

    pub(super) fn destroy_queue(&self, args: &mut DestroyQueue) -> Outcome {
        self.process()
            .queues
            .remove(args.queue_id)
            .map(drop)
            .ok_or(Errno::EINVAL)
    }

    pub(super) fn update_queue(&self, args: &mut UpdateQueue) -> Outcome {
        let mut process = self.process();
        // These fields are checked as CREATE_QUEUE checks them, before it looks for the GPU.
        let as_new = CreateQueue {
            ring_base_address: args.ring_base_address,
            ring_size: args.ring_size,
            queue_percentage: args.queue_percentage,
            queue_priority: args.queue_priority,
            ..CreateQueue::default()
        };
        if let Some(violation) = self
            .judge(&process, &as_new)
            .filter(|broken| broken.rule < Rule::GpuId)
        {
            self.log.queue_refused(&violation);
            return Err(violation.rule.errno());
        }
        let (base, size) = (args.ring_base_address, self.ring_size(args.ring_size));
        let queue = process.queues.get(args.queue_id).ok_or(Errno::EFAULT)?;
        let (index, doorbell, mut ring_handle) =
            (queue.device, queue.ring.doorbell, queue.ring_handle);
        if base != 0 && size != 0 && self.has(Switch::BuffersChecked) {
            // Unlike CREATE_QUEUE, this neither rounds the size up nor halves it.
            let mapping = process.devices[index]
                .tables
                .lookup(base)
                .ok_or(Errno::EFAULT)?;
            let (offset, size) = (base - mapping.addresses.start, u64::from(size));
            let whole = size < GPU_PAGE_BYTES || size == mapping.memory.bytes();
            ensure(
                mapping.handle.is_some() && offset < GPU_PAGE_BYTES && whole,
                Errno::EFAULT,
            )?;
            ring_handle = mapping.handle;
        }

        let active = is_active(base, size, args.queue_percentage);
        if active && !queue.halted {
            process = self.schedule(process, index, doorbell)?;
        }
        let queue = process.queues.get_mut(args.queue_id).ok_or(Errno::EFAULT)?;
        (queue.ring.base, queue.ring.bytes) = (base, size.into());
        (queue.active, queue.ring_handle) = (active, ring_handle);
        Ok(())
    }

    /// The mask is checked, and then has no shader to confine.
    pub(super) fn set_cu_mask(&self, caller: Caller, args: &mut SetCuMask) -> Outcome {
        const MAX_UNITS: u32 = 1024;
        ensure(
            args.num_cu_mask != 0 && args.num_cu_mask.is_multiple_of(32),
            Errno::EINVAL,
        )?;
        let mut mask = vec![0u8; args.num_cu_mask.min(MAX_UNITS) as usize / 8];
        caller
            .memory(args.cu_mask_ptr, mask.len() as u64)
            .read(0, &mut mask)?;
        let process = self.process();
        let queue = process.queues.get(args.queue_id).ok_or(Errno::EFAULT)?;
        // From gfx10, compute units come in pairs that cannot be split.
        let paired = mask.iter().all(|bits| (bits ^ bits >> 1) & 0x55 == 0);
        ensure(
            paired || process.devices[queue.device].card.gpu.gfx.major < 10,
            Errno::EINVAL,
        )
    }
}

/// Any other queue exists only in the driver.
fn is_active(ring: u64, size: u32, percentage: u32) -> bool {
    ring != 0 && size != 0 && percentage & 0xff != 0
}
