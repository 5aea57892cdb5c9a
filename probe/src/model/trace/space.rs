//! One process's GPU state, as its calls have built it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kfd_thunk::rules::{Mapping, Source};
use kfd_thunk::sys::kfd::*;
use kfd_thunk::topology::GpuId;

use super::pointees::svm_attributes;
use super::record::{Call, Device, Process};

/// How many freed buffers are remembered, for a fault to be traced to.
const MOST_FREED: usize = 1024;
/// `munmap` ends an SVM range unseen, so they would pile up.
const MOST_SVM_RANGES: usize = 16384;

pub(crate) const KINDS: [(AllocFlags, &str); 5] = [
    (AllocFlags::VRAM, "VRAM"),
    (AllocFlags::GTT, "GTT"),
    (AllocFlags::USERPTR, "userptr"),
    (AllocFlags::DOORBELL, "doorbell"),
    (AllocFlags::MMIO_REMAP, "MMIO"),
];

#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub handle: u64,
    pub address: u64,
    /// Rounded up, as the driver does.
    pub bytes: u64,
    pub owner: u32,
    pub flags: AllocFlags,
    /// It came as a dma-buf, and is another's memory.
    pub imported: bool,
    pub mapped_on: BTreeSet<u32>,
    made_ns: u64,
    pub freed_ns: Option<u64>,
}

#[derive(Clone, Debug, Default)]
struct SvmRange {
    end: u64,
    always_mapped: bool,
    gpus: BTreeSet<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Space {
    pub process: Process,
    /// What GET_VERSION has answered.
    pub minor_version: Option<u32>,
    pub acquired: BTreeSet<u32>,
    pub buffers: BTreeMap<u64, Buffer>,
    /// The latest is last.
    pub freed: VecDeque<Buffer>,
    pub queues: BTreeMap<u32, CreateQueue>,
    /// It has had a queue at some time.
    pub had_queue: bool,
    /// The handle of the event page.
    pub event_page: Option<u64>,
    /// Something has changed its GPU mappings in a way that is not followed.
    pub incomplete: bool,
    /// Bytes in use, in the order of [`KINDS`].
    pub in_use: [u64; KINDS.len()],
    /// Those that are not signals.
    events: BTreeMap<u32, EventType>,
    /// When each queue was made.
    queues_made_ns: BTreeMap<u32, u64>,
    svm: BTreeMap<u64, SvmRange>,
    last_dmabuf: Option<GetDmabufInfo>,
}

/// The index in [`KINDS`].
pub(crate) fn kind_of(flags: AllocFlags) -> Option<usize> {
    KINDS.iter().position(|(kind, _)| flags.contains(*kind))
}

impl Buffer {
    pub(crate) fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }

    /// One that was given no address is only a handle, and a null pointer is not in it.
    pub(crate) fn contains(&self, address: u64) -> bool {
        self.address != 0 && (self.address..self.end()).contains(&address)
    }
}

impl Space {
    pub(crate) fn event_type(&self, id: u32) -> EventType {
        self.events.get(&id).copied().unwrap_or(EventType::SIGNAL)
    }

    pub(crate) fn apply(&mut self, call: &Call, page: u64) {
        // A mapping that fails half way has still been made on the first `n_success` GPUs.
        let gpus = |done: u32| call.array::<u32>("device_ids").take(done as usize);
        if let Some(args) = call.returned::<MapMemoryToGpu>()
            && let Some(buffer) = self.buffers.get_mut(&args.handle)
        {
            buffer.mapped_on.extend(gpus(args.n_success));
        } else if let Some(args) = call.returned::<UnmapMemoryFromGpu>()
            && let Some(buffer) = self.buffers.get_mut(&args.handle)
        {
            gpus(args.n_success).for_each(|gpu| _ = buffer.mapped_on.remove(&gpu));
        } else if call.succeeded() {
            self.apply_to_memory(call, page);
            self.apply_to_objects(call);
        }
    }

    fn apply_to_memory(&mut self, call: &Call, page: u64) {
        let buffer = |handle, address, size: u64, owner, flags| Buffer {
            handle,
            address,
            bytes: size.checked_next_multiple_of(page).unwrap_or(size),
            owner,
            flags,
            imported: false,
            mapped_on: BTreeSet::new(),
            made_ns: call.end_ns(),
            freed_ns: None,
        };
        if let Some(args) = call.returned::<AllocMemoryOfGpu>() {
            let AllocMemoryOfGpu { size, flags, .. } = args;
            let new = buffer(args.handle, args.va_addr, size, args.gpu_id, flags);
            self.add(new, call);
        } else if let Some(args) = call.returned::<GetDmabufInfo>() {
            self.last_dmabuf = Some(args);
        } else if let Some(args) = call.returned::<ImportDmabuf>() {
            // Only an earlier query tells the size.
            let info = (self.last_dmabuf.take()).filter(|info| info.dmabuf_fd == args.dmabuf_fd);
            self.incomplete |= info.is_none();
            let GetDmabufInfo { size, flags, .. } = info.unwrap_or_default();
            let mut new = buffer(args.handle, args.va_addr, size, args.gpu_id, flags);
            new.imported = true;
            self.add(new, call);
        } else if let Some(args) = call.sent::<FreeMemoryOfGpu>()
            && (self.buffers.get(&args.handle)).is_some_and(|old| old.made_ns <= call.time_ns)
        {
            self.free(args.handle, call.time_ns);
        } else if let Some(args) = call.sent::<Svm>().filter(|args| args.op == SvmOp::SET_ATTR) {
            let argument = call.ioctl().and_then(|ioctl| ioctl.latest());
            self.set_svm(&args, argument.unwrap_or_default());
        } else if call.device != Device::Other {
            let unfollowed = ["DRM_AMDGPU_GEM_VA", "CRIU_OP", "CREATE_PROCESS"];
            self.incomplete |= unfollowed.contains(&&*call.name());
        }
    }

    fn add(&mut self, new: Buffer, call: &Call) {
        self.free(new.handle, call.time_ns);
        if let Some(kind) = kind_of(new.flags).filter(|_| !new.imported) {
            self.in_use[kind] = self.in_use[kind].saturating_add(new.bytes);
        }
        self.buffers.insert(new.handle, new);
    }

    /// The driver gives a handle out again at once, so another thread's allocation can be seen to
    /// return before the call that freed it does. Then the allocation ends the old buffer.
    fn free(&mut self, handle: u64, time_ns: u64) {
        let Some(mut old) = self.buffers.remove(&handle) else {
            return;
        };
        if let Some(kind) = kind_of(old.flags).filter(|_| !old.imported) {
            self.in_use[kind] = self.in_use[kind].saturating_sub(old.bytes);
        }
        if self.freed.len() == MOST_FREED {
            self.freed.pop_front();
        }
        old.freed_ns = Some(time_ns);
        self.freed.push_back(old);
    }

    fn apply_to_objects(&mut self, call: &Call) {
        if let Some(args) = call.returned::<GetVersion>() {
            self.minor_version = Some(args.minor_version);
        } else if let Some(args) = call.sent::<AcquireVm>() {
            self.acquired.insert(args.gpu_id);
        } else if let Some(args) = call.returned::<CreateQueue>() {
            self.queues.insert(args.queue_id, args);
            self.queues_made_ns.insert(args.queue_id, call.end_ns());
            self.had_queue = true;
        } else if let Some(args) = call.sent::<UpdateQueue>()
            && let Some(queue) = self.queues.get_mut(&args.queue_id)
        {
            (queue.ring_base_address, queue.ring_size) = (args.ring_base_address, args.ring_size);
        } else if let Some(args) = call.sent::<DestroyQueue>()
            // Ids are given out again as handles are.
            && self.queues_made_ns.get(&args.queue_id) <= Some(&call.time_ns)
        {
            self.queues_made_ns.remove(&args.queue_id);
            self.queues.remove(&args.queue_id);
        } else if let (Some(sent), Some(args)) =
            (call.sent::<CreateEvent>(), call.returned::<CreateEvent>())
        {
            if sent.event_page_offset != 0 {
                self.event_page = Some(sent.event_page_offset);
            }
            if args.event_type != EventType::SIGNAL {
                self.events.insert(args.event_id, args.event_type);
            }
        } else if let Some(args) = call.sent::<DestroyEvent>() {
            self.events.remove(&args.event_id);
        }
    }

    fn set_svm(&mut self, args: &Svm, argument: &[u8]) {
        let (mut at, end) = (args.start_addr, args.start_addr.saturating_add(args.size));
        if self.svm.len() >= MOST_SVM_RANGES {
            self.svm.clear();
            self.incomplete = true;
        }
        for edge in [at, end] {
            if let Some((_, range)) = self.svm.range_mut(..edge).next_back()
                && range.end > edge
            {
                let upper = range.clone();
                range.end = edge;
                self.svm.insert(edge, upper);
            }
        }
        while at < end {
            let next = (self.svm.range(at..end).next()).map_or(end, |(&start, _)| start);
            let range = (self.svm.entry(at)).or_insert(SvmRange {
                end: next,
                ..SvmRange::default()
            });
            for SvmAttribute { kind, value } in svm_attributes(argument) {
                let always =
                    SvmFlags::from_bits_retain(value).contains(SvmFlags::GPU_ALWAYS_MAPPED);
                match kind {
                    SvmAttributeType::SET_FLAGS if always => range.always_mapped = true,
                    SvmAttributeType::CLR_FLAGS if always => range.always_mapped = false,
                    SvmAttributeType::ACCESS | SvmAttributeType::ACCESS_IN_PLACE => {
                        range.gpus.insert(value);
                    }
                    SvmAttributeType::NO_ACCESS => _ = range.gpus.remove(&value),
                    _ => {}
                }
            }
            at = range.end;
        }
    }

    /// The start and end of the SVM range that an address was last known to be in.
    pub(crate) fn svm_range(&self, address: u64) -> Option<(u64, u64)> {
        let (&start, range) = self.svm.range(..=address).next_back()?;
        (address < range.end).then_some((start, range.end))
    }

    /// The mappings that bear on a request for a queue.
    pub(crate) fn mappings(&self, args: &CreateQueue) -> Vec<Mapping> {
        let addresses = addresses_of(args);
        let mut mappings = Vec::new();
        for buffer in self.buffers.values() {
            if buffer.mapped_on.contains(&args.gpu_id)
                && addresses.iter().any(|&a| buffer.contains(a))
            {
                let halves = 1 + u64::from(buffer.flags.contains(AllocFlags::AQL_QUEUE_MEM));
                let bytes = buffer.bytes / halves;
                let source = Source::Buffer {
                    owner: GpuId(buffer.owner),
                    flags: buffer.flags,
                };
                mappings.extend((0..halves).map(|half| Mapping {
                    address: buffer.address.saturating_add(half * bytes),
                    bytes,
                    source,
                }));
            }
        }
        let usable = |range: &SvmRange| range.always_mapped && range.gpus.contains(&args.gpu_id);
        let ranges = self.svm.iter().filter(|(_, range)| usable(range));
        mappings.extend(ranges.map(|(&address, range)| Mapping {
            address,
            bytes: range.end - address,
            source: Source::AlwaysMappedSvm,
        }));
        mappings
    }

    /// A queue that has one of its parts in this buffer.
    pub(crate) fn queue_in(&self, buffer: &Buffer) -> Option<u32> {
        let uses = |queue: &&CreateQueue| addresses_of(queue).iter().any(|&a| buffer.contains(a));
        self.queues.values().find(uses).map(|queue| queue.queue_id)
    }
}

fn addresses_of(queue: &CreateQueue) -> [u64; 5] {
    [
        queue.ring_base_address,
        queue.read_pointer_address,
        queue.write_pointer_address,
        queue.eop_buffer_address,
        queue.ctx_save_restore_address,
    ]
}
