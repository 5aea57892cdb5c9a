//! One buffer object of the driver's, with its addresses and its mappings.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Arc, Mutex};

use kfd_sys::kfd::{
    AllocFlags, AllocMemoryOfGpu, FreeMemoryOfGpu, MapMemoryToGpu, SvmAttributeType,
    UnmapMemoryFromGpu,
};

use super::address::Reservation;
use super::{BufferInfo, Memory, Window};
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
    pub(crate) fn new(gpu: &Gpu, memory: Memory, bytes: usize) -> Result<Self> {
        Ok(Self::unlisted(gpu, memory, bytes)?.listed(memory.label, 0, bytes))
    }

    /// Has fault reports name the part of it that is a buffer.
    pub(super) fn listed(self, label: &'static str, offset: usize, bytes: usize) -> Self {
        let address = self.address() + offset as u64;
        (self.range).describe(BufferInfo {
            address,
            bytes,
            label,
        });
        self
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
        let this = Self {
            range: gpu.space().borrow(pages.start, pages.len())?,
            object: Some(Object::Svm),
            mapped: Mutex::default(),
            cpu: Some(pages.start),
            bytes: pages.len(),
            owner: gpu.id(),
            flags: AllocFlags::WRITABLE,
        };
        this.map_on(gpu)?;
        Ok(this)
    }

    /// A buffer that `import` has the driver put at the address that it is given.
    pub(super) fn imported(
        gpu: &Gpu,
        flags: AllocFlags,
        bytes: usize,
        import: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<Self> {
        let mut this = Self::reserve(gpu, flags, bytes)?;
        this.object = Some(Object::Handle(import(this.address())?));
        this.map_on(gpu)?;
        Ok(this)
    }

    /// VRAM that the CPU cannot reach, in the [low window](super::AddressSpace::low_window).
    pub(crate) fn in_low_window(gpu: &Gpu, memory: Memory, bytes: usize) -> Result<Self> {
        let mut this = Self::reserve(gpu, memory.flags, bytes)?;
        this.range = gpu.space().reserve_low(this.bytes)?;
        this.create(0)?;
        this.map_on(gpu)?;
        Ok(this.listed(memory.label, 0, bytes))
    }

    /// The process's doorbells on `gpu`, from the offset that CREATE_QUEUE returned.
    pub(crate) fn doorbells(gpu: &Gpu, offset: u64, bytes: usize) -> Result<Self> {
        let mut this = Self::reserve(gpu, registers(AllocFlags::DOORBELL), bytes)?;
        let fd = gpu.driver().fd;
        // Mapping them on the GPU lets a shader ring one. On gfx802 that trips a TLB erratum.
        if gpu.gfx() != crate::Gfx::new(8, 0, 2) {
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

    fn reserve(gpu: &Gpu, flags: AllocFlags, bytes: usize) -> Result<Self> {
        ensure!(bytes > 0, "a buffer cannot be empty");
        let copies = if flags.contains(AllocFlags::AQL_QUEUE_MEM) {
            2
        } else {
            1
        };
        let span = (bytes.checked_next_multiple_of(gpu.driver().page_size))
            .and_then(|bytes| bytes.checked_mul(copies))
            .ok_or_else(|| Error::Invalid(format!("a buffer cannot have {bytes} bytes")))?;
        Ok(Self {
            range: gpu.space().reserve(span)?,
            object: None,
            mapped: Mutex::default(),
            cpu: None,
            bytes: span / copies,
            owner: gpu.id(),
            flags,
        })
    }

    /// Returns the offset at which the buffer can be mmapped.
    fn create(&mut self, userptr: u64) -> Result<u64> {
        let args = AllocMemoryOfGpu {
            va_addr: self.address(),
            size: self.range.bytes as u64,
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

    fn map_for_cpu(&mut self, backing: Backing) -> Result<()> {
        // SAFETY: the range is this value's, and no window on it exists before `cpu` is set.
        unsafe { (self.driver().door).map(self.range.address, self.bytes, backing) }?;
        self.cpu = Some(self.range.address);
        Ok(())
    }

    /// Lets a GPU reach it, if that GPU cannot yet.
    pub(crate) fn map_on(&self, gpu: &Gpu) -> Result<()> {
        self.driver().check_process()?;
        ensure!(
            Arc::ptr_eq(&self.range.space, gpu.space()),
            "the memory and the GPU belong to different connections"
        );
        let (mut mapped, mut id) = (lock(&self.mapped), [gpu.id().0]);
        match self.object.filter(|_| !mapped.contains(&id[0])) {
            None => return Ok(()),
            Some(Object::Svm) => self.set_svm(SvmAttributeType::ACCESS, id[0])?,
            Some(Object::Handle(handle)) => {
                let args = MapMemoryToGpu {
                    handle,
                    device_ids_array_ptr: user_pointer(&mut id),
                    n_devices: 1,
                    n_success: 0,
                };
                // SAFETY: the array has the one entry that the argument says.
                unsafe { self.driver().call(args) }?;
            }
        }
        mapped.extend(id);
        Ok(())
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

    fn free(&self) -> Result<()> {
        let driver = self.driver();
        driver.check_process()?;
        let mut mapped = lock(&self.mapped);
        let handle = match self.object {
            // An SVM range ends with its pages, which may have been lent again by now.
            None | Some(Object::Svm) => return Ok(()),
            Some(Object::Handle(handle)) => handle,
        };
        let unmap = UnmapMemoryFromGpu {
            handle,
            n_devices: mapped.len() as u32,
            device_ids_array_ptr: user_pointer(&mut mapped),
            n_success: 0,
        };
        // SAFETY: the array is as long as the argument says. Queues and work in flight own what
        // they use, so nothing relies on a buffer that is being dropped.
        unsafe {
            if unmap.n_devices > 0 {
                driver.call(unmap)?;
            }
            driver.call(FreeMemoryOfGpu { handle })?;
        }
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let freed = self.free();
        // While the GPU has a mapping at these addresses, no other buffer can have them.
        if freed.is_err() {
            self.leak();
        }
        report_leak("a buffer", freed);
    }
}

fn registers(kind: AllocFlags) -> AllocFlags {
    kind | AllocFlags::WRITABLE | AllocFlags::COHERENT
}
