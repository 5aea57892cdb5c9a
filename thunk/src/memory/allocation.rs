//! One buffer object of the driver's, with its addresses and its mappings.
//!
//! The steps in making one are not inlined. Each makes a system call, and start-up would run a fresh
//! copy of them for every buffer.
#![allow(unsafe_code)]

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use kfd_sys::Ioctl;
use kfd_sys::kfd::{
    AllocFlags, AllocMemoryOfGpu, FreeMemoryOfGpu, ImportDmabuf, MapMemoryToGpu, SvmAttributeType,
    UnmapMemoryFromGpu,
};

use super::address::Reservation;
use super::{BufferInfo, Memory, Window};
use crate::chips::{Chip, TLB_ERRATUM};
use crate::door::Backing;
use crate::driver::{Driver, lock, report_leak, user_pointer};
use crate::error::ensure;
use crate::rules::{Mapping, Source};
use crate::topology::GpuId;
use crate::{Error, Gpu, Result};

/// Dropping it undoes, in reverse, as much of its making as was done.
pub(crate) struct Allocation {
    /// `None` until the driver knows of it, and once it must never be freed.
    object: Option<Object>,
    /// The GPUs that it is mapped on.
    mapped: Mutex<Vec<u32>>,
    /// One of those, or 0. Every launch asks, and this spares it the lock.
    last_mapped: AtomicU32,
    /// Where the CPU sees it, if it does.
    cpu: Option<usize>,
    /// The length of the memory. A doubly mapped ring takes twice as many addresses.
    bytes: usize,
    owner: GpuId,
    flags: AllocFlags,
    range: Reservation,
}

#[derive(Clone, Copy, PartialEq)]
enum Object {
    Handle(u64),
    /// The driver knows an SVM range by its addresses.
    Svm,
}

impl Allocation {
    /// GTT, VRAM or userptr memory of at least `bytes`, mapped on `gpu`.
    #[inline(never)]
    pub(crate) fn new(gpu: &Gpu, memory: Memory, bytes: usize) -> Result<Self> {
        Ok(Self::unlisted(gpu, memory, bytes)?.listed(memory.label, 0, bytes))
    }

    /// Has fault reports name the part of it that is a buffer.
    pub(crate) fn listed(mut self, label: &'static str, offset: usize, bytes: usize) -> Self {
        self.list(label, offset, bytes);
        self
    }

    pub(crate) fn list(&mut self, label: &'static str, offset: usize, bytes: usize) {
        let address = self.address() + offset as u64;
        (self.range).describe(BufferInfo {
            address,
            bytes,
            label,
        });
    }

    /// [`new`](Self::new), but left out of fault reports: they name the buffers that are carved from it.
    pub(super) fn unlisted(gpu: &Gpu, memory: Memory, bytes: usize) -> Result<Self> {
        let mut this = Self::reserve(gpu, memory.flags, bytes)?;
        if memory.flags.contains(AllocFlags::USERPTR) {
            this.map_for_cpu(Backing::Anonymous)?;
            this.create(this.address())?;
        } else {
            let (offset, fd) = (this.create(0)?, gpu.0.render_node);
            if memory.is_cpu_visible() {
                this.map_for_cpu(Backing::Device { fd, offset })?;
            } else {
                this.map_for_debugger(Backing::Device { fd, offset })?;
            }
        }
        this.map_on(gpu)?;
        Ok(this)
    }

    /// The caller's pages, as a userptr at addresses of our own.
    ///
    /// # Safety
    ///
    /// They can be read and written, through no reference, for as long as the result lives.
    pub(super) unsafe fn userptr(gpu: &Gpu, pages: Range<usize>) -> Result<Self> {
        let mut this = Self::reserve(gpu, Memory::USERPTR.flags, pages.len())?;
        this.create(pages.start as u64)?;
        this.cpu = Some(pages.start);
        this.map_on(gpu)?;
        Ok(this)
    }

    /// The caller's pages, as an SVM range at their own addresses.
    ///
    /// # Safety
    ///
    /// As for [`userptr`](Self::userptr).
    pub(super) unsafe fn svm(gpu: &Gpu, pages: Range<usize>) -> Result<Self> {
        let range = gpu.space().borrow(pages.start, pages.len())?;
        let mut this = Self::at(gpu, AllocFlags::WRITABLE, pages.len(), range);
        (this.object, this.cpu) = (Some(Object::Svm), Some(pages.start));
        this.map_on(gpu)?;
        Ok(this)
    }

    /// The memory of a dma-buf, mapped on `gpu`.
    pub(super) fn imported(
        gpu: &Gpu,
        flags: AllocFlags,
        bytes: usize,
        dmabuf: BorrowedFd<'_>,
    ) -> Result<Self> {
        let mut this = Self::reserve(gpu, flags, bytes)?;
        this.import(dmabuf)?;
        this.map_on(gpu)?;
        Ok(this)
    }

    /// VRAM that the CPU cannot reach, in the [low window](super::AddressSpace::low_window).
    pub(crate) fn in_low_window(gpu: &Gpu, memory: Memory, bytes: usize) -> Result<Self> {
        let mut this = Self::reserve(gpu, memory.flags, bytes)?;
        this.range = gpu.space().reserve_low(this.bytes)?;
        let (offset, fd) = (this.create(0)?, gpu.0.render_node);
        this.map_for_debugger(Backing::Device { fd, offset })?;
        this.map_on(gpu)?;
        Ok(this.listed(memory.label, 0, bytes))
    }

    /// The process's doorbells on `gpu`, from the offset that CREATE_QUEUE returned.
    pub(crate) fn doorbells(gpu: &Gpu, offset: u64, bytes: usize) -> Result<Self> {
        let mut this = Self::reserve(gpu, registers(AllocFlags::DOORBELL), bytes)?;
        let fd = gpu.driver().fd;
        // Mapping them on the GPU lets a shader ring one.
        if !Chip::of(gpu.gfx()).has(TLB_ERRATUM) {
            this.create(0)?;
            this.map_on(gpu)?;
        }
        this.map_for_cpu(Backing::Device { fd, offset })?;
        Ok(this)
    }

    /// The page of registers that the driver lets a process write.
    pub(super) fn mmio(gpu: &Gpu) -> Result<Self> {
        let mut this = Self::reserve(gpu, registers(AllocFlags::MMIO_REMAP), 1)?;
        let (offset, fd) = (this.create(0)?, gpu.driver().fd);
        this.map_for_cpu(Backing::Device { fd, offset })?;
        Ok(this)
    }

    #[inline(never)]
    fn reserve(gpu: &Gpu, flags: AllocFlags, bytes: usize) -> Result<Self> {
        let span = Self::span(gpu, flags, bytes)?;
        let coherent = flags.contains(AllocFlags::COHERENT);
        Ok(Self::at(
            gpu,
            flags,
            span,
            gpu.space().reserve(span, coherent)?,
        ))
    }

    /// How many addresses a buffer takes: whole pages, and twice as many for a doubly mapped ring.
    pub(crate) fn span(gpu: &Gpu, flags: AllocFlags, bytes: usize) -> Result<usize> {
        ensure!(bytes > 0, "a buffer cannot be empty");
        (bytes.checked_next_multiple_of(gpu.driver().page_size))
            .and_then(|bytes| bytes.checked_mul(copies(flags)))
            .ok_or_else(|| Error::Invalid(format!("a buffer cannot have {bytes} bytes")))
    }

    /// One that the driver does not know of yet, and that takes `span` addresses from `range`'s first.
    pub(crate) fn at(gpu: &Gpu, flags: AllocFlags, span: usize, range: Reservation) -> Self {
        Self {
            range,
            object: None,
            mapped: Mutex::default(),
            last_mapped: AtomicU32::new(0),
            cpu: None,
            bytes: span / copies(flags),
            owner: gpu.id(),
            flags,
        }
    }

    /// Returns the offset at which the buffer can be mmapped.
    #[inline(never)]
    pub(crate) fn create(&mut self, userptr: u64) -> Result<u64> {
        let args = AllocMemoryOfGpu {
            va_addr: self.address(),
            size: (self.bytes * copies(self.flags)) as u64,
            mmap_offset: userptr,
            gpu_id: self.owner.0,
            flags: self.flags,
            ..Default::default()
        };
        // SAFETY: a userptr's pages outlive the handle, which `drop` frees first.
        let created = unsafe { self.driver().call(args) }?;
        self.object = Some(Object::Handle(created.handle));
        Ok(created.mmap_offset)
    }

    /// Takes its memory from a dma-buf, in place of [`create`](Self::create).
    pub(crate) fn import(&mut self, dmabuf: BorrowedFd<'_>) -> Result<()> {
        let args = ImportDmabuf {
            va_addr: self.address(),
            handle: 0,
            gpu_id: self.owner.0,
            dmabuf_fd: dmabuf.as_raw_fd().cast_unsigned(),
        };
        // SAFETY: the call takes no pointer and releases nothing.
        self.object = Some(Object::Handle(unsafe { self.driver().call(args) }?.handle));
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn map_for_cpu(&mut self, backing: Backing) -> Result<()> {
        self.driver().check_process()?;
        ensure!(
            self.has_own_addresses(),
            "the CPU can map only a buffer that has addresses of its own"
        );
        // SAFETY: the range is this value's, and `&mut self` shows that no window on it exists.
        unsafe { (self.driver().door).map(self.range.address, self.bytes, backing) }?;
        self.cpu = Some(self.range.address);
        Ok(())
    }

    /// Lets `ptrace` and `/proc/PID/mem` reach it. In a bare reservation they would find zeros.
    pub(crate) fn map_for_debugger(&mut self, backing: Backing) -> Result<()> {
        self.driver().check_process()?;
        self.cpu = None;
        // SAFETY: the addresses are this value's, or part of a range that is kept for it and to which
        // no reference is lent. `&mut self` shows that no window on them exists.
        unsafe { (self.driver().door).map_inaccessible(self.range.address, self.bytes, backing) }
    }

    /// Whether [`map_on`](Self::map_on) is known to have nothing to do.
    #[inline]
    pub(crate) fn is_on(&self, gpu: &Gpu) -> bool {
        self.last_mapped.load(Ordering::Acquire) == gpu.id().0
            && Arc::ptr_eq(&self.range.space, gpu.space())
    }

    /// Lets a GPU reach it, if that GPU cannot yet.
    #[inline(never)]
    pub(crate) fn map_on(&self, gpu: &Gpu) -> Result<()> {
        ensure!(
            Arc::ptr_eq(&self.range.space, gpu.space()),
            "the memory and the GPU belong to different connections"
        );
        self.map_on_each(&[gpu.id()])?;
        self.last_mapped.store(gpu.id().0, Ordering::Release);
        Ok(())
    }

    /// The same for several GPUs, in one call.
    pub(crate) fn map_on_each(&self, gpus: &[GpuId]) -> Result<()> {
        self.driver().check_process()?;
        let mut mapped = lock(&self.mapped);
        let mut ids = distinct_ids(gpus, |id| !mapped.contains(id));
        match self.object.filter(|_| !ids.is_empty()) {
            None => Ok(()),
            Some(Object::Svm) => ids.into_iter().try_for_each(|id| {
                self.set_svm(SvmAttributeType::ACCESS, id)?;
                mapped.push(id);
                Ok(())
            }),
            Some(Object::Handle(handle)) => {
                let mut args = MapMemoryToGpu {
                    handle,
                    n_devices: ids.len() as u32,
                    device_ids_array_ptr: user_pointer(&mut ids),
                    n_success: 0,
                };
                // SAFETY: the array is as long as the argument says.
                let result = unsafe {
                    (self.driver()).call_in_place(MapMemoryToGpu::REQUEST, &raw mut args)
                };
                mapped.extend(ids.iter().take(args.n_success as usize));
                result
            }
        }
    }

    /// Takes it from those of these GPUs that have it. What they run must be done with it.
    pub(crate) fn unmap_from_each(&self, gpus: &[GpuId]) -> Result<()> {
        self.driver().check_process()?;
        let mut mapped = lock(&self.mapped);
        self.last_mapped.store(0, Ordering::Relaxed);
        let mut ids = distinct_ids(gpus, |id| mapped.contains(id));
        if ids.is_empty() {
            return Ok(());
        }
        let mut args = UnmapMemoryFromGpu {
            handle: self.handle(),
            n_devices: ids.len() as u32,
            device_ids_array_ptr: user_pointer(&mut ids),
            n_success: 0,
        };
        // SAFETY: the array is as long as the argument says. A GPU that still uses the buffer faults.
        let result =
            unsafe { (self.driver()).call_in_place(UnmapMemoryFromGpu::REQUEST, &raw mut args) };
        ids.truncate(args.n_success as usize);
        mapped.retain(|id| !ids.contains(id));
        result
    }

    /// The GPUs that it is mapped on, in the order in which they got it.
    pub(crate) fn mapped_on(&self) -> Result<Vec<GpuId>> {
        self.driver().check_process()?;
        Ok(lock(&self.mapped).iter().map(|&id| GpuId(id)).collect())
    }

    pub(crate) fn has_own_addresses(&self) -> bool {
        self.range.bytes >= self.bytes
    }

    pub(super) fn is_svm(&self) -> bool {
        self.object == Some(Object::Svm)
    }

    pub(crate) fn driver(&self) -> &Driver {
        &self.range.space.driver
    }

    pub(crate) fn address(&self) -> u64 {
        self.range.address as u64
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn flags(&self) -> AllocFlags {
        self.flags
    }

    /// The CPU's view of it.
    #[inline]
    pub(crate) fn window(&self) -> Result<Window<'_>> {
        self.driver().check_process()?;
        let Some(start) = self.cpu else {
            return Err(Error::Invalid(
                "the CPU cannot reach this buffer: use a copy queue".into(),
            ));
        };
        // SAFETY: `cpu` is set only once that many bytes are mapped there, they stay mapped while
        // `self` is borrowed, and this is still the process that mapped them.
        Ok(unsafe { Window::new(start, self.bytes) })
    }

    /// Its first GPU mapping, as the queue rules see it.
    pub(crate) fn mapping(&self) -> Mapping {
        Mapping {
            address: self.address(),
            bytes: self.bytes as u64,
            source: Source::Buffer {
                owner: self.owner,
                flags: self.flags,
            },
        }
    }

    /// The driver's name for it.
    pub(crate) fn handle(&self) -> u64 {
        match self.object {
            Some(Object::Handle(handle)) => handle,
            _ => 0,
        }
    }

    /// Leaves it in place for the rest of the process.
    pub(crate) fn leak(&mut self) {
        self.object = None;
        self.range.leak();
    }

    /// Does what dropping does, short of giving the addresses back. After a failure it is leaked.
    pub(crate) fn free(&mut self) -> Result<()> {
        let freed = match self.object {
            // An SVM range ends with its pages, which may have been lent again by now.
            None | Some(Object::Svm) => self.driver().check_process(),
            Some(Object::Handle(handle)) => self.free_handle(handle),
        };
        self.object = None;
        // While the GPU has a mapping at these addresses, no other buffer can have them.
        if freed.is_err() {
            self.leak();
        }
        freed
    }

    fn free_handle(&self, handle: u64) -> Result<()> {
        self.unmap_from_each(&self.mapped_on()?)?;
        // SAFETY: queues and work in flight own what they use, so nothing relies on this buffer.
        unsafe { self.driver().call(FreeMemoryOfGpu { handle }) }.map(drop)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        report_leak("a buffer", self.free());
    }
}

/// How many times the driver maps a buffer, end to end.
fn copies(flags: AllocFlags) -> usize {
    1 + usize::from(flags.contains(AllocFlags::AQL_QUEUE_MEM))
}

fn distinct_ids(gpus: &[GpuId], wanted: impl Fn(&u32) -> bool) -> Vec<u32> {
    let mut ids = Vec::new();
    for GpuId(id) in gpus {
        if wanted(id) && !ids.contains(id) {
            ids.push(*id);
        }
    }
    ids
}

fn registers(kind: AllocFlags) -> AllocFlags {
    kind | AllocFlags::WRITABLE | AllocFlags::COHERENT
}
