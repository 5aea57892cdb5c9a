//! Buffers: allocating them, and mapping them to GPUs.

use std::ops::Range;
use std::sync::Arc;

use kfd_sys::Errno;
use kfd_sys::kfd::{
    AllocFlags, AllocMemoryOfGpu, AvailableMemory, FreeMemoryOfGpu, MapMemoryToGpu,
    UnmapMemoryFromGpu,
};
use kfd_thunk::GPU_PAGE_BYTES;
use kfd_thunk::rules::Source;
use kfd_thunk::topology::GpuId;

use super::{Device, Driver, Mapping, Process, mmap};
use crate::engine::Shadow;
use crate::host::{Caller, Memory};
use crate::{Outcome, ensure};

/// AVAILABLE_MEMORY counts in these.
const VRAM_UNIT: u64 = 2 << 20;
/// What the driver keeps back from system memory.
const SYSTEM_RESERVE: u64 = 1536 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Vram,
    Gtt,
    Userptr,
    Doorbell,
    Mmio,
}

impl Kind {
    /// Of several flags, the first counts.
    fn of(flags: AllocFlags) -> Option<Self> {
        let kinds = [
            (AllocFlags::VRAM, Self::Vram),
            (AllocFlags::GTT, Self::Gtt),
            (AllocFlags::USERPTR, Self::Userptr),
            (AllocFlags::DOORBELL, Self::Doorbell),
            (AllocFlags::MMIO_REMAP, Self::Mmio),
        ];
        kinds
            .into_iter()
            .find_map(|(flag, kind)| flags.contains(flag).then_some(kind))
    }

    fn is_system(self) -> bool {
        matches!(self, Self::Gtt | Self::Userptr)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Buffer {
    pub(super) memory: Memory,
    pub(super) shadow: Arc<Shadow>,
    pub(super) kind: Kind,
    pub(super) flags: AllocFlags,
    /// The device that it was allocated on, which for an import need not be its handle's.
    pub(super) owner: usize,
    pub(super) address: u64,
    /// An import counts against no limit.
    pub(super) imported: bool,
    /// A bit for each device that has it mapped.
    pub(super) mapped: u32,
}

impl Buffer {
    /// Where it appears on a GPU: once, or twice in a row. `None` if that overflows.
    fn places(&self) -> Option<Vec<Range<u64>>> {
        let bytes = self.memory.bytes();
        let middle = self.address.checked_add(bytes)?;
        let mut places = Vec::from_iter(Some(self.address..middle));
        if self.flags.contains(AllocFlags::AQL_QUEUE_MEM) {
            places.push(middle..middle.checked_add(bytes)?);
        }
        Some(places)
    }
}

/// A handle is a GPU's id above a number among that GPU's buffers.
pub(super) fn split(handle: u64) -> (u32, u32) {
    ((handle >> 32) as u32, handle as u32)
}

impl Device {
    /// Returns the buffer's handle.
    pub(super) fn adopt(&mut self, buffer: Buffer) -> u64 {
        u64::from(self.card.gpu_id) << 32 | u64::from(self.buffers.insert(buffer))
    }

    /// What is left after the driver's own page tables and firmware.
    fn free_vram(&self) -> u64 {
        let total = self.card.gpu.vram_bytes;
        (total - total / 64).saturating_sub(self.vram_bytes)
    }
}

impl Process {
    /// Calls differ in what they say when the GPU has no such buffer.
    pub(super) fn buffer(&mut self, handle: u64, otherwise: Errno) -> Outcome<&mut Buffer> {
        let (gpu_id, number) = split(handle);
        let index = self.find(gpu_id)?;
        self.devices[index].buffers.get_mut(number).ok_or(otherwise)
    }

    /// The running total that this kind of memory counts toward.
    fn usage(&mut self, kind: Kind, device: usize) -> Option<&mut u64> {
        match kind {
            Kind::Vram => Some(&mut self.devices[device].vram_bytes),
            Kind::Gtt => Some(&mut self.gtt_bytes),
            Kind::Userptr => Some(&mut self.userptr_bytes),
            Kind::Doorbell | Kind::Mmio => None,
        }
    }
}

impl Driver {
    pub(super) fn allocate(&self, caller: Caller, args: &mut AllocMemoryOfGpu) -> Outcome {
        let (flags, page) = (args.flags, self.machine.page());
        ensure(args.size != 0, Errno::EINVAL)?;
        let mut process = self.process();
        let user_address = flags
            .contains(AllocFlags::USERPTR)
            .then_some(args.mmap_offset);
        for address in [Some(args.va_addr), user_address].into_iter().flatten() {
            if address != 0
                && process
                    .svm
                    .overlaps(address..address.saturating_add(args.size))
            {
                self.log.error(format_args!(
                    "Address: {address:#x} already allocated by SVM"
                ));
                return Err(Errno::EADDRINUSE);
            }
        }
        let gpu = &process.devices[process.find(args.gpu_id)?].card.gpu;
        if flags.contains(AllocFlags::VRAM | AllocFlags::PUBLIC) && !gpu.has_large_bar() {
            self.log
                .error("Alloc host visible vram on small bar is not allowed");
            return Err(Errno::EINVAL);
        }
        let owner = process.bind(args.gpu_id, Errno::ENODEV)?;
        if flags.contains(AllocFlags::DOORBELL) {
            ensure(
                args.size == process.devices[owner].doorbells.bytes(),
                Errno::EINVAL,
            )?;
        } else if flags.contains(AllocFlags::MMIO_REMAP) {
            ensure(args.size == page, Errno::EINVAL)?;
            ensure(page == GPU_PAGE_BYTES, Errno::ENOMEM)?;
        }

        let kind = Kind::of(flags).ok_or(Errno::EINVAL)?;
        ensure(
            kind != Kind::Userptr || args.mmap_offset != 0,
            Errno::EINVAL,
        )?;
        let halved = args.size >> u32::from(flags.contains(AllocFlags::AQL_QUEUE_MEM));
        let bytes = halved
            .checked_next_multiple_of(page)
            .filter(|&bytes| bytes != 0);
        let bytes = bytes.ok_or(Errno::EINVAL)?;
        ensure(bytes <= self.room(&process, kind, owner), Errno::ENOMEM)?;
        let memory = match kind {
            Kind::Vram | Kind::Gtt => process.arena.allocate(bytes)?,
            Kind::Doorbell => process.devices[owner].doorbells.clone(),
            Kind::Mmio => process.devices[owner].mmio.clone(),
            Kind::Userptr => {
                // The driver takes the pages from the one that the address is in.
                let memory = caller.memory(args.mmap_offset & !(page - 1), bytes);
                ensure(memory.is_present(page as usize, true), Errno::EFAULT)?;
                memory
            }
        };

        if let Some(usage) = process.usage(kind, owner) {
            *usage += bytes;
        }
        let buffer = Buffer {
            memory,
            shadow: Arc::default(),
            kind,
            flags,
            owner,
            address: args.va_addr,
            imported: false,
            mapped: 0,
        };
        args.handle = process.devices[owner].adopt(buffer);
        args.mmap_offset = match kind {
            Kind::Mmio => mmap::mmio_offset(args.gpu_id),
            _ => mmap::buffer_offset(split(args.handle).1),
        };
        Ok(())
    }

    /// How much more of this kind of memory can be allocated.
    fn room(&self, process: &Process, kind: Kind, device: usize) -> u64 {
        let total = self.machine.board.memory_bytes;
        let limit = (total - total / 64)
            .saturating_sub(SYSTEM_RESERVE)
            .max(total / 2);
        let system = limit.saturating_sub(process.gtt_bytes + process.userptr_bytes);
        match kind {
            Kind::Vram => process.devices[device].free_vram(),
            Kind::Gtt => system.min((total / 2).saturating_sub(process.gtt_bytes)),
            Kind::Userptr => system,
            Kind::Doorbell | Kind::Mmio => u64::MAX,
        }
    }

    pub(super) fn available_memory(&self, args: &mut AvailableMemory) -> Outcome {
        let process = self.process();
        let free = process.devices[process.find(args.gpu_id)?].free_vram();
        args.available = free - free % VRAM_UNIT;
        Ok(())
    }

    pub(super) fn free(&self, args: &mut FreeMemoryOfGpu) -> Outcome {
        let mut process = self.process();
        if process.event_page == Some(args.handle) {
            self.log.error("Free signal BO is not allowed");
            return Err(Errno::EPERM);
        }
        ensure(
            process.buffer(args.handle, Errno::EINVAL)?.mapped == 0,
            Errno::EBUSY,
        )?;
        let (gpu_id, number) = split(args.handle);
        let index = process.find(gpu_id)?;
        if let Some(buffer) = process.devices[index].buffers.remove(number)
            && !buffer.imported
            && let Some(usage) = process.usage(buffer.kind, buffer.owner)
        {
            *usage -= buffer.memory.bytes();
        }
        process.drop_closed_exports();
        Ok(())
    }

    pub(super) fn map(&self, caller: Caller, args: &mut MapMemoryToGpu) -> Outcome {
        let gpu_ids = remaining(
            caller,
            args.device_ids_array_ptr,
            args.n_devices,
            args.n_success,
        )?;
        let mut process = self.process();
        process.bind(split(args.handle).0, Errno::ENODEV)?;
        process.buffer(args.handle, Errno::ENOMEM)?;
        for gpu_id in gpu_ids {
            let index = process.bind(gpu_id, Errno::ENODEV)?;
            self.map_on(&mut process, args.handle, index)?;
            args.n_success += 1;
        }
        Ok(())
    }

    fn map_on(&self, process: &mut Process, handle: u64, index: usize) -> Outcome {
        let buffer = process.buffer(handle, Errno::ENOMEM)?.clone();
        if buffer.mapped & 1 << index != 0 {
            return Ok(());
        }
        let (owner, device) = (&process.devices[buffer.owner].card, &process.devices[index]);
        if index != buffer.owner && !buffer.kind.is_system() && !owner.gpu.has_large_bar() {
            self.log.device_error(
                owner,
                format_args!("Failed to map peer:{} mem_domain:4", device.card.address),
            );
            return Err(Errno::EINVAL);
        }
        let good = |place: &Range<u64>| {
            place.start != 0
                && place.start.is_multiple_of(GPU_PAGE_BYTES)
                && place.end <= device.card.gpu.address_space_end()
                && device
                    .tables
                    .within(place.clone())
                    .all(|other| other.handle.is_none())
        };
        let Some(places) = buffer.places().filter(|places| places.iter().all(good)) else {
            self.log.error(format_args!(
                "Failed to map VA {:#x} in vm. ret -22",
                buffer.address
            ));
            return Err(Errno::EINVAL);
        };

        let source = Source::Buffer {
            owner: GpuId(owner.gpu_id),
            flags: buffer.flags,
        };
        for addresses in places {
            process.devices[index].tables.insert(Mapping {
                addresses,
                memory: buffer.memory.clone(),
                shadow: Arc::clone(&buffer.shadow),
                system: buffer.kind.is_system(),
                writable: buffer.flags.contains(AllocFlags::WRITABLE),
                executable: buffer.flags.contains(AllocFlags::EXECUTABLE),
                handle: Some(handle),
                source: Some(source),
            });
        }
        process.buffer(handle, Errno::ENOMEM)?.mapped |= 1 << index;
        Ok(())
    }

    pub(super) fn unmap(&self, caller: Caller, args: &mut UnmapMemoryFromGpu) -> Outcome {
        let gpu_ids = remaining(
            caller,
            args.device_ids_array_ptr,
            args.n_devices,
            args.n_success,
        )?;
        let mut process = self.process();
        let places = process.buffer(args.handle, Errno::ENOMEM)?.places();
        for gpu_id in gpu_ids {
            let index = process.find(gpu_id)?;
            let held = process
                .queues
                .values()
                .any(|queue| queue.holds(index, args.handle));
            let buffer = process.buffer(args.handle, Errno::ENOMEM)?;
            ensure(buffer.mapped & 1 << index != 0, Errno::EINVAL)?;
            ensure(!held, Errno::EBUSY)?;
            buffer.mapped &= !(1 << index);
            for place in places.iter().flatten() {
                process.devices[index].tables.remove(place.start);
            }
            args.n_success += 1;
        }
        Ok(())
    }
}

/// The ids in a MAP's or an UNMAP's array that are still to be done.
fn remaining(caller: Caller, array: u64, count: u32, done: u32) -> Outcome<Vec<u32>> {
    /// As many as `kmalloc` has room for.
    const MOST: u32 = 1 << 20;
    ensure(count != 0 && done <= count, Errno::EINVAL)?;
    ensure(count <= MOST, Errno::ENOMEM)?;
    let array = caller.memory(array, 4 * u64::from(count));
    let ids: Vec<u32> = (0..count.into())
        .map(|index: u64| array.get(4 * index))
        .collect::<Outcome<_>>()?;
    Ok(ids[done as usize..].to_vec())
}
