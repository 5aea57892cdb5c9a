//! A client made of raw ioctls and mmaps, which works on any door.
//!
//! A step that only prepares for a test panics if it fails. Those that return a `Result` are the
//! ones to be tested.
#![allow(unsafe_code)]
#![allow(dead_code, reason = "each test program uses a part")]

use std::os::fd::RawFd;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use kfd_sys::kfd::*;
use kfd_sys::{Errno, Ioctl, Plain, Request};
use kfd_thunk::door::{Backing, Door};
use kfd_thunk::rules::{Mapping, Source};
use kfd_thunk::topology::{GpuId, Node, Topology};

pub(crate) type Outcome<T = ()> = Result<T, Errno>;

pub(crate) const GTT: AllocFlags = AllocFlags::GTT.union(AllocFlags::WRITABLE);
pub(crate) const VRAM: AllocFlags = AllocFlags::VRAM.union(AllocFlags::WRITABLE);
pub(crate) const USERPTR: AllocFlags = AllocFlags::USERPTR.union(AllocFlags::WRITABLE);

/// With large pages, Linux before 7.0 can hit a `BUG_ON` when it maps an SVM range, unless the range
/// is made of blocks that have as many CPU pages as a CPU page has GPU pages. This is the block for
/// 64K pages, and a multiple of that for 16K.
pub(crate) const SVM_BLOCK: u64 = 1 << 20;

/// Low enough for every GPU. No address is used twice, so one that was released stays unmapped.
static NEXT_ADDRESS: AtomicUsize = AtomicUsize::new(0x10_0000_0000);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub(crate) address: u64,
    /// What one mapping of it spans.
    pub(crate) bytes: u64,
    pub(crate) handle: u64,
    pub(crate) offset: u64,
    flags: AllocFlags,
}

#[derive(Debug)]
pub(crate) struct Client<'a> {
    pub(crate) door: &'a dyn Door,
    pub(crate) kfd: RawFd,
    pub(crate) page: u64,
    /// The GPUs that it can see, and a render descriptor for each.
    pub(crate) gpus: Vec<(Node, RawFd)>,
    /// The GPU that calls are made on, at first the first.
    pub(crate) gpu_id: u32,
    pub(crate) render: RawFd,
    /// What is mapped on which GPU.
    pub(crate) mappings: Vec<(u32, Mapping)>,
    reservations: Vec<(usize, usize)>,
}

impl<'a> Client<'a> {
    /// Opens the devices, and makes no call.
    pub(crate) fn open(door: &'a dyn Door) -> Self {
        let topology = Topology::read(door).unwrap();
        let visible = topology.gpus().filter(|node| !node.hidden);
        let mut client = Self {
            door,
            kfd: door.open(Path::new("/dev/kfd")).unwrap(),
            page: door.page_size() as u64,
            gpus: visible
                .map(|node| (node.clone(), open_render(door, node)))
                .collect(),
            gpu_id: 0,
            render: -1,
            mappings: Vec::new(),
            reservations: Vec::new(),
        };
        client.select(0);
        client
    }

    /// Opens the devices, and acquires every GPU.
    pub(crate) fn ready(door: &'a dyn Door) -> Self {
        let mut client = Self::open(door);
        for index in (0..client.gpus.len()).rev() {
            client.select(index);
            client.acquire(client.render).unwrap();
        }
        client
    }

    pub(crate) fn select(&mut self, gpu: usize) {
        let (node, render) = &self.gpus[gpu];
        (self.gpu_id, self.render) = (node.gpu_id.unwrap().0, *render);
    }

    pub(crate) fn node(&self) -> &Node {
        let mut nodes = self.gpus.iter().map(|(node, _)| node);
        nodes
            .find(|node| node.gpu_id == Some(GpuId(self.gpu_id)))
            .unwrap()
    }

    pub(crate) fn reopen_render(&self) -> RawFd {
        open_render(self.door, self.node())
    }

    pub(crate) fn raw(&self, request: Request, argument: u64) -> Outcome {
        let argument = ptr::with_exposed_provenance_mut(argument as usize);
        // SAFETY: each address in a test is of memory that the test owns, or of none at all.
        unsafe { self.door.ioctl(self.kfd, request, argument) }
    }

    pub(crate) fn call_in_place<T: Ioctl>(&self, args: &mut T) -> Outcome {
        self.raw(T::REQUEST, address_of(args))
    }

    /// Returns the argument as the driver left it.
    pub(crate) fn call<T: Ioctl>(&self, mut args: T) -> Outcome<T> {
        self.call_in_place(&mut args).map(|()| args)
    }

    pub(crate) fn acquire(&self, fd: RawFd) -> Outcome<AcquireVm> {
        self.call(AcquireVm {
            drm_fd: fd.cast_unsigned(),
            gpu_id: self.gpu_id,
        })
    }

    pub(crate) fn reserve(&mut self, bytes: u64) -> u64 {
        let bytes = bytes as usize;
        let room = (bytes + 1).next_multiple_of(SVM_BLOCK as usize);
        let hint = NEXT_ADDRESS.fetch_add(room, Ordering::Relaxed);
        let address = self.door.reserve(hint, bytes).unwrap();
        self.reservations.push((address, bytes));
        address as u64
    }

    pub(crate) fn release(&mut self, address: u64) {
        let index = self
            .reservations
            .iter()
            .position(|&(start, _)| start as u64 == address);
        let (address, bytes) = self.reservations.swap_remove(index.unwrap());
        // SAFETY: the reservation is this client's, and no reference points into it.
        unsafe { self.door.release(address, bytes) }.unwrap();
    }

    /// Maps something at a new address.
    pub(crate) fn mmap(&mut self, bytes: u64, backing: Backing) -> Outcome<u64> {
        let address = self.reserve(bytes);
        // SAFETY: the reservation is new.
        unsafe { self.door.map(address as usize, bytes as usize, backing) }.map(|()| address)
    }

    pub(crate) fn mmap_device(&mut self, fd: RawFd, offset: u64, bytes: u64) -> Outcome<u64> {
        self.mmap(bytes, Backing::Device { fd, offset })
    }

    pub(crate) fn anonymous(&mut self, bytes: u64) -> u64 {
        self.mmap(bytes, Backing::Anonymous).unwrap()
    }

    /// An address at which there is nothing.
    pub(crate) fn hole(&mut self) -> u64 {
        let address = self.reserve(self.page);
        self.release(address);
        address
    }

    /// Allocates at a new address. A userptr gets anonymous memory there.
    pub(crate) fn alloc(&mut self, size: u64, flags: AllocFlags) -> Outcome<Buffer> {
        let address = match flags.contains(AllocFlags::USERPTR) {
            true => self.anonymous(size),
            false => self.reserve(size.clamp(1, 1 << 28)),
        };
        self.alloc_at(address, size, flags)
    }

    pub(crate) fn alloc_at(&self, address: u64, size: u64, flags: AllocFlags) -> Outcome<Buffer> {
        let (va_addr, mmap_offset, gpu_id) = (address, address, self.gpu_id);
        let args = self.call(AllocMemoryOfGpu {
            va_addr,
            size,
            handle: 0,
            mmap_offset,
            gpu_id,
            flags,
        })?;
        let halved = size >> u32::from(flags.contains(AllocFlags::AQL_QUEUE_MEM));
        let bytes = halved.next_multiple_of(self.page);
        Ok(Buffer {
            address,
            bytes,
            handle: args.handle,
            offset: args.mmap_offset,
            flags,
        })
    }

    pub(crate) fn free(&self, handle: u64) -> Outcome {
        self.call(FreeMemoryOfGpu { handle }).map(drop)
    }

    pub(crate) fn map_args(&self, handle: u64, gpu_ids: &mut [u32]) -> MapMemoryToGpu {
        let n_devices = gpu_ids.len() as u32;
        MapMemoryToGpu {
            handle,
            device_ids_array_ptr: address_of(gpu_ids),
            n_devices,
            n_success: 0,
        }
    }

    pub(crate) fn map(&mut self, buffer: Buffer) -> Outcome<Buffer> {
        self.call(self.map_args(buffer.handle, &mut [self.gpu_id]))?;
        let Buffer {
            bytes,
            flags,
            handle,
            ..
        } = buffer;
        let source = Source::Buffer {
            owner: GpuId((handle >> 32) as u32),
            flags,
        };
        for copy in 0..=u64::from(flags.contains(AllocFlags::AQL_QUEUE_MEM)) {
            let address = buffer.address + copy * bytes;
            self.mappings.push((
                self.gpu_id,
                Mapping {
                    address,
                    bytes,
                    source,
                },
            ));
        }
        Ok(buffer)
    }

    pub(crate) fn unmap(&mut self, buffer: Buffer) -> Outcome {
        let mut gpu_ids = [self.gpu_id];
        let args = self.map_args(buffer.handle, &mut gpu_ids);
        self.call(UnmapMemoryFromGpu::from_bytes(args.as_bytes()))?;
        self.mappings
            .retain(|(gpu, mapping)| (*gpu, mapping.address) != (self.gpu_id, buffer.address));
        Ok(())
    }

    /// A buffer that the GPU has mapped.
    pub(crate) fn mapped(&mut self, size: u64, flags: AllocFlags) -> Buffer {
        let buffer = self.alloc(size, flags).unwrap();
        self.map(buffer).unwrap()
    }

    /// A buffer that the GPU and the CPU have mapped, at the same address.
    pub(crate) fn shared(&mut self, size: u64, flags: AllocFlags) -> Buffer {
        let buffer = self.mapped(size, flags);
        if !flags.contains(AllocFlags::USERPTR) {
            let backing = Backing::Device {
                fd: self.render,
                offset: buffer.offset,
            };
            // SAFETY: the buffer's reservation is still empty.
            unsafe {
                self.door
                    .map(buffer.address as usize, buffer.bytes as usize, backing)
            }
            .unwrap();
        }
        buffer
    }

    /// Returns the attributes as the driver left them.
    pub(crate) fn svm(
        &self,
        op: SvmOp,
        start_addr: u64,
        size: u64,
        attributes: &[(SvmAttributeType, u32)],
    ) -> Outcome<Vec<(SvmAttributeType, u32)>> {
        let mut bytes = Svm {
            start_addr,
            size,
            op,
            nattr: attributes.len() as u32,
        }
        .as_bytes()
        .to_vec();
        for &(kind, value) in attributes {
            bytes.extend(SvmAttribute { kind, value }.as_bytes());
        }
        self.raw(
            Svm::REQUEST.with_size(bytes.len()),
            address_of(&mut bytes[..]),
        )?;
        let attributes = bytes[size_of::<Svm>()..]
            .chunks(8)
            .map(SvmAttribute::from_bytes);
        Ok(attributes
            .map(|attribute| (attribute.kind, attribute.value))
            .collect())
    }

    /// Gives the GPU access to a range, with these flags.
    pub(crate) fn share_by_svm(&mut self, address: u64, bytes: u64, flags: SvmFlags) -> Outcome {
        assert!(
            (address | bytes).is_multiple_of(SVM_BLOCK),
            "{bytes:#x} bytes at {address:#x} could crash the real driver"
        );
        let attributes = [
            (SvmAttributeType::ACCESS, self.gpu_id),
            (SvmAttributeType::SET_FLAGS, flags.bits()),
        ];
        self.svm(SvmOp::SET_ATTR, address, bytes, &attributes)?;
        if flags.contains(SvmFlags::GPU_ALWAYS_MAPPED) {
            self.mappings.push((
                self.gpu_id,
                Mapping {
                    address,
                    bytes,
                    source: Source::AlwaysMappedSvm,
                },
            ));
        }
        Ok(())
    }

    /// `page` is the handle of the event page, for the first event, or else 0.
    pub(crate) fn event(&self, event_type: EventType, auto_reset: bool, page: u64) -> Outcome<u32> {
        let args = CreateEvent {
            event_page_offset: page,
            event_type,
            auto_reset: auto_reset.into(),
            ..Default::default()
        };
        Ok(self.call(args)?.event_id)
    }

    /// Sets the event page up, and returns it with a first signal event that resets itself.
    pub(crate) fn first_event(&mut self) -> (Buffer, u32) {
        let page = self.shared(32 << 10, GTT);
        (
            page,
            self.event(EventType::SIGNAL, true, page.handle).unwrap(),
        )
    }

    pub(crate) fn wait(
        &self,
        entries: &mut [EventData],
        all: bool,
        timeout: u32,
    ) -> Outcome<WaitResult> {
        let (num_events, wait_for_all) = (entries.len() as u32, all.into());
        let args = WaitEvents {
            events_ptr: address_of(entries),
            num_events,
            wait_for_all,
            timeout,
            ..Default::default()
        };
        Ok(self.call(args)?.wait_result)
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        while let Some(&(address, _)) = self.reservations.last() {
            self.release(address as u64);
        }
    }
}

fn open_render(door: &dyn Door, node: &Node) -> RawFd {
    let path = format!("/dev/dri/renderD{}", node.render_minor().unwrap());
    door.open(Path::new(&path)).unwrap()
}

pub(crate) fn address_of<T: ?Sized>(value: &mut T) -> u64 {
    ptr::from_mut(value).expose_provenance() as u64
}

/// An entry for WAIT_EVENTS. An age of 0 asks for none.
pub(crate) fn entry(event_id: u32, age: u64) -> EventData {
    EventData {
        data: [age, 0, 0, 0],
        event_id,
        ..Default::default()
    }
}
