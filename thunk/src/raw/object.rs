//! A buffer object, which is mapped only where and when its owner says.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{fmt, mem};

use kfd_sys::kfd::AllocFlags;

use super::Addresses;
use crate::door::Backing;
use crate::driver::report_leak;
use crate::error::ensure;
use crate::memory::Allocation;
use crate::rules::Mapping;
use crate::topology::GpuId;
use crate::{Error, Gpu, Result};

/// One buffer object of the driver's. Dropping it unmaps and frees it.
///
/// One that is made without [`Addresses`] cannot be mapped, but it can be exported.
pub struct Object {
    allocation: Allocation,
    /// `None` if the driver has no mapping of it to offer the CPU.
    backing: Option<Backing>,
    /// What its addresses are a part of.
    whole: Option<Arc<Addresses>>,
    /// It is mapped in `whole`, which outlives it. That mapping would keep its memory allocated.
    mapped_in_whole: bool,
}

impl Gpu {
    /// Allocates GTT, VRAM or the MMIO page (ALLOC_MEMORY_OF_GPU), in whole pages.
    ///
    /// With `AQL_QUEUE_MEM` it takes twice as many addresses, as a GPU sees it twice.
    pub fn object(&self, flags: AllocFlags, bytes: usize, at: Option<Addresses>) -> Result<Object> {
        ensure!(
            !flags.intersects(AllocFlags::USERPTR | AllocFlags::DOORBELL),
            "a userptr comes from `userptr_object`, and doorbells come with a queue"
        );
        let mut object = Object::empty(self, flags, bytes, at)?;
        let offset = object.allocation.create(0)?;
        let fd = match flags.contains(AllocFlags::MMIO_REMAP) {
            true => self.driver().fd,
            false => self.0.render_node,
        };
        object.backing = Some(Backing::Device { fd, offset });
        Ok(object)
    }

    /// Makes an object of the process's own pages, from `pages` on. They may be those of `at`.
    ///
    /// # Safety
    ///
    /// Nothing that a GPU runs while the object is mapped breaks Rust's rules for the pages.
    pub unsafe fn userptr_object(
        &self,
        flags: AllocFlags,
        pages: u64,
        bytes: usize,
        at: Addresses,
    ) -> Result<Object> {
        let mut object = Object::empty(self, flags | AllocFlags::USERPTR, bytes, Some(at))?;
        object.allocation.create(pages)?;
        Ok(object)
    }

    /// Makes an object of a dma-buf (IMPORT_DMABUF). The descriptor can then be closed.
    pub fn import_object(&self, dmabuf: BorrowedFd<'_>, at: Option<Addresses>) -> Result<Object> {
        let info = self.kfd().describe_dmabuf(dmabuf)?;
        let mut object = Object::empty(self, info.flags, info.bytes, at)?;
        object.allocation.import(dmabuf)?;
        Ok(object)
    }
}

impl Object {
    fn empty(gpu: &Gpu, flags: AllocFlags, bytes: usize, at: Option<Addresses>) -> Result<Self> {
        let span = Allocation::span(gpu, flags, bytes)?;
        let (range, whole) = match at {
            None => (gpu.space().unowned(0), None),
            Some(at) => {
                ensure!(at.bytes() >= span, "{span} bytes do not fit {at:?}");
                ensure!(
                    Arc::ptr_eq(&at.range.space, gpu.space()),
                    "the addresses and the GPU belong to different connections"
                );
                (at.range, at.whole)
            }
        };
        Ok(Self {
            allocation: Allocation::at(gpu, flags, span, range),
            backing: None,
            whole,
            mapped_in_whole: false,
        })
    }

    /// Gives it a name for a [`MemoryFault`](crate::MemoryFault) to use.
    #[must_use]
    pub fn label(mut self, label: &'static str) -> Self {
        if self.address() != 0 {
            self.allocation.list(label, 0, self.allocation.bytes());
        }
        self
    }

    /// Its address on every GPU, or 0 if it has none.
    pub fn address(&self) -> u64 {
        self.allocation.address()
    }

    /// Its size, in whole pages.
    pub fn bytes(&self) -> usize {
        self.allocation.bytes()
    }

    /// Lets the CPU read and write what [`Gpu::object`] made, at the same address.
    pub fn map_for_cpu(&mut self) -> Result<()> {
        self.allocation.map_for_cpu(self.backing()?)
    }

    /// Lets a debugger read and write what [`Gpu::object`] made, at the same address, through
    /// `ptrace` or `/proc/PID/mem`. The process itself cannot touch it. This works with any BAR.
    pub fn map_for_debugger(&mut self) -> Result<()> {
        let backing = self.backing()?;
        ensure!(
            self.whole.is_some() || self.allocation.has_own_addresses(),
            "memory with no address of its own cannot be mapped"
        );
        self.mapped_in_whole = self.whole.is_some();
        self.allocation.map_for_debugger(backing)
    }

    /// Lets the CPU read and write an import that is in a [part](Addresses::part) of a range, given
    /// its dma-buf again. With `None` it takes that back.
    pub fn share_with_cpu(&mut self, dmabuf: Option<BorrowedFd<'_>>) -> Result<()> {
        ensure!(self.whole.is_some(), "{self:?} is not in a part of a range");
        self.mapped_in_whole = true;
        let Some(fd) = dmabuf.map(|dmabuf| dmabuf.as_raw_fd()) else {
            return self.allocation.map_for_debugger(Backing::Anonymous);
        };
        let (driver, backing) = (self.allocation.driver(), Backing::Device { fd, offset: 0 });
        driver.check_process()?;
        // SAFETY: `whole` keeps the addresses reserved, and lends no reference into them.
        unsafe { (driver.door).map(self.address() as usize, self.bytes(), backing) }
    }

    fn backing(&self) -> Result<Backing> {
        let reason = || Error::Invalid("the CPU cannot map a userptr or an import this way".into());
        self.backing.ok_or_else(reason)
    }

    /// Maps it on those of these GPUs that lack it (MAP_MEMORY_TO_GPU). After a failure, some of
    /// them may have it.
    pub fn map_on(&self, gpus: &[GpuId]) -> Result<()> {
        ensure!(
            self.address() != 0,
            "memory with no address cannot be mapped"
        );
        self.allocation.map_on_each(gpus)
    }

    /// Takes it from those of these GPUs that have it (UNMAP_MEMORY_FROM_GPU). From Linux 6.12,
    /// that is `EBUSY` while it is part of a queue.
    pub fn unmap_from(&self, gpus: &[GpuId]) -> Result<()> {
        self.allocation.unmap_from_each(gpus)
    }

    /// The GPUs that it is mapped on, in the order in which they got it.
    pub fn mapped_on(&self) -> Result<Vec<GpuId>> {
        self.allocation.mapped_on()
    }

    /// It as the queue rules see it, on a GPU that it is mapped on.
    pub fn mapping(&self) -> Mapping {
        self.allocation.mapping()
    }

    /// Makes a dma-buf of all of it (EXPORT_DMABUF).
    pub fn export_dmabuf(&self) -> Result<OwnedFd> {
        self.allocation.export_dmabuf()
    }

    /// Does what dropping does, and says whether the driver agreed. If not, the memory and its
    /// addresses are leaked, with all that they are a [part](Addresses::part) of.
    pub fn free(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let unmapped = match mem::take(&mut self.mapped_in_whole) {
            true => self.allocation.map_for_debugger(Backing::Anonymous),
            false => Ok(()),
        };
        (self.allocation.free()).inspect_err(|_| mem::forget(self.whole.take()))?;
        unmapped
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        report_leak("a buffer", self.release());
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({:#x}, {} bytes)", self.address(), self.bytes())
    }
}
