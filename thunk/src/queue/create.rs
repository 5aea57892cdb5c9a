//! Making an AQL queue: its buffers, their contents, and their sizes.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use kfd_sys::aql::{
    AmdQueue, AmdSignal, Header, HsaQueue, PACKET_BYTES, QueueProperties, SignalKind,
};
use kfd_sys::kfd::{self, AllocFlags, ContextSaveAreaHeader, CreateQueue, QueueType};
use kfd_sys::{Errno, Plain};

use super::flight::InFlight;
use super::hardware::Hardware;
use super::mapped::Addresses;
use super::status::{self, Status};
use super::{DoorbellKind, Queue, QueueOptions, scratch};
use crate::error::ensure;
use crate::memory::Allocation;
use crate::rules::{QueueSizes, Switch};
use crate::{Error, Gpu, Memory, Result, signal};

/// `HSA_QUEUE_TYPE_MULTI` and `HSA_QUEUE_FEATURE_KERNEL_DISPATCH`.
const MULTIPLE_PRODUCERS: u32 = 0;
const KERNEL_DISPATCH: u32 = 1;

impl Gpu {
    /// Makes an AQL queue with the default options.
    pub fn queue(&self) -> Result<Queue> {
        self.queue_with(QueueOptions::default())
    }

    /// Makes an AQL queue (CREATE_QUEUE).
    ///
    /// Its context-save area takes from 4 MiB of system memory on a small APU to 177 MiB on an MI300.
    pub fn queue_with(&self, options: QueueOptions) -> Result<Queue> {
        let (ring_bytes, priority) = (options.ring_bytes(self)?, options.priority);
        let timestamps = options.timestamps;
        let ring = self.aql_ring(ring_bytes)?;
        let status = Status::new(self)?;
        let kind = DoorbellKind::of(self.node());
        self.fill_status_page(&status, &ring, timestamps)?;

        let request = Request {
            gpu: self,
            ring: &ring,
            ring_bytes,
            page: &status.page,
            error_event: status.stopped.id,
            percentage: kfd::MAX_QUEUE_PERCENTAGE,
            priority,
        };
        let mut hardware = request.send_each(&self.queue_sizes())?;
        let in_flight = InFlight::new(self, status.clone());
        let doorbell = hardware.attach(&in_flight)?;

        // Shaders find the doorbell through a signal.
        let page = status.page.window()?;
        let doorbell_signal = AmdSignal {
            kind: match kind {
                DoorbellKind::LastPacket => SignalKind::DOORBELL,
                _ => SignalKind::LEGACY_DOORBELL,
            },
            value: doorbell.address().cast_signed(),
            queue_ptr: status.page.address(),
            ..Default::default()
        };
        page.write(status::DOORBELL_SIGNAL, doorbell_signal.as_bytes())?;
        let id = u64::from(hardware.created.queue_id);
        page.store(offset_of!(AmdQueue, hsa_queue.id), id)?;
        Ok(Queue {
            hardware,
            in_flight,
            doorbell,
            kind,
            legacy_index: Mutex::new(0),
            addresses: Addresses::of(&ring, &status)?,
            status,
            schedule: Mutex::default(),
            fresh_modules: AtomicU64::new(0),
            timestamps,
        })
    }

    /// Asks the driver whether it would accept an AQL queue of these sizes, as another runtime
    /// might compute them.
    ///
    /// The queue is made with a percentage of 0, so that it never reaches the hardware, and is
    /// destroyed at once. A size that is too small therefore does no harm.
    pub fn try_queue_sizes(&self, ring_bytes: u32, sizes: &QueueSizes) -> Result<()> {
        let request = Request {
            gpu: self,
            ring: &self.aql_ring(ring_bytes as usize)?,
            ring_bytes: ring_bytes as usize,
            page: &status::allocate_page(self)?,
            error_event: 0,
            percentage: 0,
            priority: QueueOptions::default().priority,
        };
        request.send(sizes)?.destroy()
    }

    /// The sizes that the driver may want for a queue, in the order in which they are tried. With
    /// its figures in sysfs there is only one set.
    pub fn queue_sizes(&self) -> Vec<QueueSizes> {
        let hint = self.kfd().rules();
        let stack_in_gpu_pages = hint.get(Switch::StackInGpuPages) == Some(true);
        let mut candidates = Vec::new();
        // gfx1151 really has the large register file. Only a driver that insists gets the small.
        for large in [true, false] {
            for in_gpu_pages in [stack_in_gpu_pages, !stack_in_gpu_pages] {
                let rules = (hint.with(Switch::Gfx1151LargeRegisterFile, Some(large)))
                    .with(Switch::StackInGpuPages, Some(in_gpu_pages));
                let sizes = QueueSizes::of(self.node(), self.driver().page_size, rules);
                candidates.extend(sizes.filter(|sizes| !candidates.contains(sizes)));
            }
        }
        candidates
    }

    /// A ring whose every header is invalid.
    fn aql_ring(&self, bytes: usize) -> Result<Arc<Allocation>> {
        let mut memory = Memory::CONTROL.label("queue ring");
        if has_double_ring(self) {
            memory = memory.with(AllocFlags::AQL_QUEUE_MEM);
        }
        let ring = Allocation::new(self, memory, bytes)?;
        let window = ring.window()?;
        for slot in (0..ring.bytes()).step_by(PACKET_BYTES) {
            window.store(slot, Header::INVALID.0)?;
        }
        Ok(Arc::new(ring))
    }

    /// Writes `amd_queue_t`, which firmware finds by way of the read index.
    fn fill_status_page(&self, status: &Status, ring: &Allocation, timestamps: bool) -> Result<()> {
        let (node, apertures) = (self.node(), &self.device().apertures);
        let count = |key| node.properties.nonzero(key).unwrap_or(1);
        let waves_per_cu = count("max_waves_per_simd").saturating_mul(count("simd_per_cu"));
        let page = status.page.address();
        let mut queue_properties = QueueProperties::IS_PTR64;
        queue_properties.set(QueueProperties::ENABLE_PROFILING, timestamps);
        let queue = AmdQueue {
            hsa_queue: HsaQueue {
                kind: MULTIPLE_PRODUCERS,
                features: KERNEL_DISPATCH,
                base_address: ring.address(),
                doorbell_signal: page + status::DOORBELL_SIGNAL as u64,
                size: (ring.bytes() / PACKET_BYTES) as u32,
                ..Default::default()
            },
            group_segment_aperture_base_hi: (apertures.lds_base >> 32) as u32,
            private_segment_aperture_base_hi: (apertures.scratch_base >> 32) as u32,
            max_cu_id: node.compute_units().unwrap_or(0).saturating_sub(1),
            max_wave_id: waves_per_cu - 1,
            read_dispatch_id_field_base_byte_offset: status::READ_INDEX as u32,
            scratch_resource_descriptor: scratch::descriptor(self.gfx(), 0, 0),
            queue_properties,
            queue_inactive_signal: page + status::INACTIVE_SIGNAL as u64,
            ..Default::default()
        };
        let window = status.page.window()?;
        window.write(0, queue.as_bytes())?;
        window.store(status::SCRATCH_MAX_USE_INDEX, u64::MAX)?;
        let inactive = signal::contents(0, Some(&status.stopped));
        window.write(status::INACTIVE_SIGNAL, inactive.as_bytes())
    }
}

/// Before gfx9, hardware cannot tell a full ring from an empty one. So it is told of a ring twice
/// as long, whose halves are the same memory.
fn has_double_ring(gpu: &Gpu) -> bool {
    gpu.gfx().major < 9
}

/// All of a CREATE_QUEUE but its sizes.
struct Request<'a> {
    gpu: &'a Gpu,
    ring: &'a Arc<Allocation>,
    ring_bytes: usize,
    page: &'a Arc<Allocation>,
    error_event: u32,
    percentage: u32,
    priority: u32,
}

impl Request<'_> {
    /// Tries sizes until the driver stops objecting to them. If it never does, the error is for
    /// the first, which was the likeliest.
    fn send_each(&self, candidates: &[QueueSizes]) -> Result<Hardware> {
        let mut first_refusal = None;
        for sizes in candidates {
            match self.send(sizes) {
                Err(Error::QueueRefused(refusal)) if refusal.errno == Errno::EINVAL => {
                    first_refusal.get_or_insert(Error::QueueRefused(refusal));
                }
                outcome => return outcome,
            }
        }
        Err(first_refusal.unwrap_or_else(|| {
            let gfx = self.gpu.gfx();
            Error::Unsupported(format!("cannot work out the size of a queue on this {gfx}"))
        }))
    }

    fn send(&self, sizes: &QueueSizes) -> Result<Hardware> {
        let gpu = self.gpu;
        let copies = if has_double_ring(gpu) { 2 } else { 1 };
        let write_index = match DoorbellKind::of(gpu.node()) {
            DoorbellKind::LastPacket => status::WRITE_INDEX,
            _ => status::LEGACY_WRITE_INDEX,
        };
        let mut args = CreateQueue {
            gpu_id: gpu.id().0,
            queue_type: QueueType::COMPUTE_AQL,
            queue_percentage: self.percentage,
            queue_priority: self.priority,
            ring_base_address: self.ring.address(),
            ring_size: (self.ring_bytes * copies).try_into().unwrap_or(u32::MAX),
            write_pointer_address: self.page.address() + write_index as u64,
            read_pointer_address: self.page.address() + status::READ_INDEX as u64,
            ctx_save_restore_size: sizes.context_save,
            ctl_stack_size: sizes.control_stack,
            ..Default::default()
        };
        // The driver wants each part to be a whole buffer.
        let mut buffers = vec![self.ring.clone(), self.page.clone()];
        // The AQL queues of gfx94x and gfx95x have no EOP buffer.
        if sizes.eop != 0 && !matches!((gpu.gfx().major, gpu.gfx().minor), (9, 4 | 5)) {
            let memory = Memory::VRAM.executable().label("queue EOP buffer");
            let eop = Allocation::new(gpu, memory, sizes.eop as usize)?;
            (args.eop_buffer_address, args.eop_buffer_size) = (eop.address(), sizes.eop.into());
            buffers.push(Arc::new(eop));
        }
        let area = self.context_save_area(sizes)?;
        args.ctx_save_restore_address = area.address();
        buffers.push(Arc::new(area));
        // SAFETY: each address above is in one of the buffers, and every header is invalid.
        unsafe { Hardware::create(gpu, args, buffers) }
    }

    /// One area for each XCC, each with a header, and then the debugger's room for them all.
    fn context_save_area(&self, sizes: &QueueSizes) -> Result<Allocation> {
        let (gpu, xccs) = (self.gpu, self.gpu.node().xccs());
        let total = sizes.total(xccs, gpu.driver().page_size);
        ensure!(
            total <= u32::MAX.into(),
            "a context-save area cannot have {total} bytes"
        );
        let memory = Memory::GTT.executable().label("queue context-save area");
        let area = Allocation::new(gpu, memory, total as usize)?;
        for xcc in 0..xccs {
            let header = ContextSaveAreaHeader {
                debug_offset: (xccs - xcc) * sizes.context_save,
                debug_size: xccs * sizes.debugger,
                err_payload_addr: self.page.address() + status::ERROR_WORD as u64,
                err_event_id: self.error_event,
                ..Default::default()
            };
            (area.window()?).write((xcc * sizes.context_save) as usize, header.as_bytes())?;
        }
        Ok(area)
    }
}
