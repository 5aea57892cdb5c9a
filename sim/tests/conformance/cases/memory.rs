//! Allocating, mapping to the GPU, and mapping to the CPU.

use super::*;

const DOORBELL: AllocFlags = AllocFlags::DOORBELL.union(AllocFlags::WRITABLE);
const MMIO: AllocFlags = AllocFlags::MMIO_REMAP.union(AllocFlags::WRITABLE);
const TWICE: AllocFlags = GTT.union(AllocFlags::AQL_QUEUE_MEM);

impl Subject<'_> {
    fn map_at(&mut self, address: u64) -> Outcome<Buffer> {
        let buffer = self.alloc_at(address, self.page, GTT).unwrap();
        self.map(buffer)
    }

    /// Maps a new buffer, with a change to the request.
    fn map_with(&mut self, change: impl FnOnce(&mut MapMemoryToGpu)) -> Outcome<MapMemoryToGpu> {
        let (buffer, mut gpu_ids) = (self.one(GTT), [self.gpu_id]);
        let mut args = self.map_args(buffer.handle, &mut gpu_ids);
        change(&mut args);
        self.call(args)
    }

    /// Maps so many pages of a new one-page buffer to the CPU.
    fn mmap_buffer(&mut self, flags: AllocFlags, pages: u64) -> Outcome<u64> {
        let (buffer, render) = (self.one(flags), self.render);
        self.mmap_device(render, buffer.offset, pages * buffer.bytes)
    }

    fn mmap_kfd(&mut self, kind: u64, gpu_id: u32, bytes: u64) -> Outcome<u64> {
        let kfd = self.kfd;
        self.mmap_device(kfd, kind << 62 | u64::from(gpu_id) << 46, bytes)
    }

    fn available(&self, gpu_id: u32) -> Outcome<u64> {
        Ok(self
            .call(AvailableMemory {
                gpu_id,
                ..Default::default()
            })?
            .available)
    }
}

fn only_at_4k(s: &Setting, otherwise: Errno) -> Answer {
    if s.page == 4096 {
        Accepted
    } else {
        Failed(otherwise)
    }
}

cases! {
    "allocate one byte of GTT"
        |c| c.alloc(1, GTT).map(|buffer| assert_eq!(buffer.handle >> 32, c.gpu_id.into()))
        => |_| Accepted;
    "allocate VRAM" |c| c.alloc(1 << 20, VRAM) => |_| Accepted;
    "allocate public VRAM" |c| c.alloc(4096, VRAM | AllocFlags::PUBLIC)
        => |s| if s.large_bar { Accepted } else { Failed(EINVAL) };
    "allocate nothing" |c| c.alloc(0, GTT) => |_| Failed(EINVAL);
    "allocate no kind of memory" |c| c.alloc(4096, AllocFlags::WRITABLE) => |_| Failed(EINVAL);
    "allocate two kinds of memory" |c| c.alloc(4096, GTT | VRAM) => |_| Accepted;
    "allocate on an unknown GPU" |c| {
        c.gpu_id = NO_GPU;
        c.alloc(4096, GTT)
    } => |_| Failed(EINVAL);
    "allocate before acquiring" (Opened) |c| c.alloc(4096, GTT) => |_| Failed(Errno::ENODEV);
    "allocate more VRAM than there is" |c| c.alloc(1 << 40, VRAM) => |_| Failed(ENOMEM);
    "allocate more GTT than there is" |c| c.alloc(1 << 40, GTT) => |_| Failed(ENOMEM);
    "allocate a size that overflows when rounded" |c| c.alloc_at(0x10_0000, u64::MAX, GTT)
        => |s| s.since("6.12").then_some(Failed(EINVAL));
    "allocate a userptr" |c| c.alloc(1 << 20, USERPTR) => |_| Accepted;
    "allocate a null userptr" |c| c.alloc_at(0, 4096, USERPTR) => |_| Failed(EINVAL);
    "allocate a userptr over nothing" |c| {
        let hole = c.hole();
        c.alloc_at(hole, 4096, USERPTR)
    } => |_| Failed(EFAULT);
    "allocate a userptr that runs off its memory" |c| {
        let address = c.anonymous(1 << 16);
        c.alloc_at(address, 2 << 16, USERPTR)
    } => |_| Failed(EFAULT);
    "allocate the doorbells" |c| c.alloc_at(0x10_0000, c.doorbell_slice(), DOORBELL)
        => |_| Accepted;
    "allocate 8 KiB of doorbells" |c| c.alloc(8192, DOORBELL) => |s| only_at_4k(s, EINVAL);
    "allocate too few doorbells" |c| c.alloc(4096, DOORBELL) => |_| Failed(EINVAL);
    "allocate the MMIO page" |c| c.alloc_at(0x10_0000, c.page, MMIO)
        .map(|buffer| assert_eq!(buffer.offset, u64::from(c.gpu_id) << 46))
        => |s| only_at_4k(s, ENOMEM);
    "allocate 4 KiB of MMIO" |c| c.alloc(4096, MMIO) => |s| only_at_4k(s, EINVAL);
    "allocate two MMIO pages" |c| c.alloc_at(0x10_0000, 2 * c.page, MMIO) => |_| Failed(EINVAL);

    "available memory goes down and up" |c| {
        let before = c.available(c.gpu_id)?;
        let buffer = c.alloc(8 << 20, VRAM).unwrap();
        assert_eq!(before - c.available(c.gpu_id)?, 8 << 20);
        c.free(buffer.handle).unwrap();
        c.available(c.gpu_id).map(|after| assert!(after > before - (8 << 20)))
    } => |_| Accepted;
    "available memory before acquiring" (Opened) |c| c.available(c.gpu_id) => |_| Accepted;
    "available memory of an unknown GPU" |c| c.available(NO_GPU) => |_| Failed(EINVAL);

    "map" |c| c.map_with(|_| ()).map(|args| assert_eq!(args.n_success, 1)) => |_| Accepted;
    "map twice" |c| {
        let buffer = c.one_mapped(GTT);
        c.map(buffer)
    } => |_| Accepted;
    "map to no GPU" |c| c.map_with(|args| args.n_devices = 0) => |_| Failed(EINVAL);
    "map with all done already" |c| c.map_with(|args| args.n_success = 1) => |_| Accepted;
    "map with more done than asked" |c| c.map_with(|args| args.n_success = 2) => |_| Failed(EINVAL);
    "map with a bad array" |c| c.map_with(|args| args.device_ids_array_ptr = NOWHERE)
        => |_| Failed(EFAULT);
    "map an unknown handle" |c| c.map_with(|args| args.handle += 9999) => |_| Failed(ENOMEM);
    "map a handle of an unknown GPU" |c| c.map_with(|args| args.handle = 1) => |_| Failed(EINVAL);
    "map to a GPU and an unknown one" |c| {
        let (buffer, mut gpu_ids) = (c.one(GTT), [c.gpu_id, NO_GPU]);
        let mut args = c.map_args(buffer.handle, &mut gpu_ids);
        let outcome = c.call_in_place(&mut args);
        assert_eq!(args.n_success, 1);
        outcome
    } => |_| Failed(EINVAL);
    "map at address 0" |c| c.map_at(0) => |_| Failed(EINVAL);
    "map at an address that is not aligned" |c| c.map_at(0x10_0800) => |_| Failed(EINVAL);
    "map at a GPU page that is no CPU page" |c| c.map_at(0x10_1000) => |_| Accepted;
    "map above the aperture" |c| c.map_at(1 << 47) => |_| Accepted;
    "map above the page tables" |c| c.map_at(1 << 48) => |_| Failed(EINVAL);
    "map across the end of all addresses" |c| c.map_at(u64::MAX << 12) => |_| Failed(EINVAL);
    "map over another buffer" |c| {
        let address = c.pages(2) + c.page;
        c.map_at(address)
    } => |_| Failed(EINVAL);
    "map over the second half of a doubled ring" |c| {
        let ring = c.mapped(2 << 16, TWICE);
        c.map_at(ring.address + (1 << 16))
    } => |_| Failed(EINVAL);
    "map where a buffer was" |c| {
        let buffer = c.one_mapped(GTT);
        c.unmap(buffer).unwrap();
        c.map_at(buffer.address)
    } => |_| Accepted;

    "unmap and free" |c| {
        let buffer = c.one_mapped(USERPTR);
        c.unmap(buffer).and_then(|()| c.free(buffer.handle))
    } => |_| Accepted;
    "unmap what is not mapped" |c| {
        let buffer = c.one(GTT);
        c.unmap(buffer)
    } => |_| Failed(EINVAL);
    "unmap an unknown handle" |c| {
        let mut buffer = c.one_mapped(GTT);
        buffer.handle = c.no_handle();
        c.unmap(buffer)
    } => |_| Failed(ENOMEM);
    "unmap from no GPU"
        |c| c.call(UnmapMemoryFromGpu { handle: c.no_handle(), ..Default::default() })
        => |_| Failed(EINVAL);
    "free what is mapped" |c| {
        let buffer = c.one_mapped(GTT);
        c.free(buffer.handle)
    } => |_| Failed(Errno::EBUSY);
    "free twice" |c| {
        let buffer = c.one(GTT);
        c.free(buffer.handle).unwrap();
        c.free(buffer.handle)
    } => |_| Failed(EINVAL);
    "free handle 0" |c| c.free(0) => |_| Failed(EINVAL);

    "mmap GTT" |c| c.mmap_buffer(GTT, 1) => |_| Accepted;
    "mmap VRAM that is not public" |c| c.mmap_buffer(VRAM, 1) => |_| Accepted;
    "mmap more than a buffer" |c| c.mmap_buffer(GTT, 2) => |_| Failed(EINVAL);
    "mmap a userptr" |c| c.mmap_buffer(USERPTR, 1) => |_| Failed(Errno::EPERM);
    "mmap through a second open" |c| {
        c.render = c.reopen_render();
        c.mmap_buffer(GTT, 1)
    } => |_| Failed(Errno::EACCES);
    "mmap from the middle of a buffer" |c| {
        let (buffer, render, page) = (c.alloc(2 << 16, GTT).unwrap(), c.render, c.page);
        c.mmap_device(render, buffer.offset + page, page)
    } => |_| Failed(EINVAL);
    "mmap both halves of a doubled ring at once" |c| {
        let (ring, render) = (c.alloc(2 << 16, TWICE).unwrap(), c.render);
        c.mmap_device(render, ring.offset, 2 << 16)
    } => |_| Failed(EINVAL);
    "mmap the doorbells" |c| c.mmap_kfd(3, c.gpu_id, c.doorbell_slice()) => |_| Accepted;
    "mmap 8 KiB of doorbells" |c| c.mmap_kfd(3, c.gpu_id, 8192) => |_| Accepted;
    "mmap too many doorbells" |c| c.mmap_kfd(3, c.gpu_id, 2 * c.doorbell_slice())
        => |_| Failed(EINVAL);
    "mmap an unknown GPU's doorbells" |c| c.mmap_kfd(3, 0, c.doorbell_slice())
        => |_| Failed(Errno::ENODEV);
    "mmap the MMIO page" |c| c.mmap_kfd(0, c.gpu_id, 4096) => |s| only_at_4k(s, EINVAL);
    "mmap two MMIO pages" |c| c.mmap_kfd(0, c.gpu_id, 8192) => |_| Failed(EINVAL);
    "mmap an event page that is not there" |c| c.mmap_kfd(2, 0, 32 << 10) => |_| Failed(EINVAL);
    "mmap the driver's own event page" |c| {
        _ = c.event(EventType::SIGNAL, true, 0);
        c.mmap_kfd(2, 0, 32 << 10)
    } => |s| from(s, "7.3", Failed(EINVAL), Accepted);
}
