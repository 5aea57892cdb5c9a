//! Sharing a buffer with another process or driver, by descriptor.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use kfd_sys::kfd::{AllocFlags, ExportDmabuf, GetDmabufInfo, ImportDmabuf};

use super::{Allocation, Buffer};
use crate::driver::Since;
use crate::error::ensure;
use crate::{Gpu, Result};

impl Buffer {
    /// Makes a dma-buf of it (EXPORT_DMABUF), which keeps the memory alive until it is closed.
    ///
    /// It must be all of a [`dedicated`](crate::Memory::dedicated) or large buffer in GTT or VRAM.
    ///
    /// ```
    /// use std::os::fd::AsFd;
    /// use kfd_thunk::Memory;
    ///
    /// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
    /// let dmabuf = gpu.alloc(Memory::VRAM, 1 << 20)?.export_dmabuf()?;
    /// // SAFETY: nothing else uses the buffer.
    /// let again = unsafe { gpu.import_dmabuf(dmabuf.as_fd()) }?;
    /// assert_eq!(again.len(), 1 << 20);
    /// # Ok::<(), kfd_thunk::Error>(())
    /// ```
    pub fn export_dmabuf(&self) -> Result<OwnedFd> {
        let allocation = self.allocation();
        allocation
            .driver()
            .require(Since::ExportDmabuf, "EXPORT_DMABUF")?;
        ensure!(
            allocation
                .flags()
                .intersects(AllocFlags::GTT | AllocFlags::VRAM),
            "only GTT and VRAM can be exported, and {self:?} is neither"
        );
        ensure!(
            self.is_whole(),
            "a dma-buf would expose more than {self:?}: export all of a dedicated buffer"
        );
        let args = ExportDmabuf {
            handle: allocation.handle(),
            flags: (libc::O_CLOEXEC | libc::O_RDWR).cast_unsigned(),
            dmabuf_fd: 0,
        };
        // SAFETY: the call takes no pointer, and returns a descriptor that nothing else owns.
        unsafe {
            let fd = allocation.driver().call(args)?.dmabuf_fd;
            Ok(OwnedFd::from_raw_fd(fd.cast_signed()))
        }
    }
}

impl Gpu {
    /// Maps a dma-buf of amdgpu's on this GPU (IMPORT_DMABUF). The descriptor can then be closed.
    ///
    /// The CPU reaches the result only through a [`CopyQueue`](crate::CopyQueue).
    ///
    /// # Safety
    ///
    /// Safe code can have the GPU read and write the result at any time. Whoever else has the
    /// memory must allow for that: it holds no code, packets or signals in use, and no Rust
    /// reference points into a mapping of it.
    pub unsafe fn import_dmabuf(&self, dmabuf: BorrowedFd<'_>) -> Result<Buffer> {
        let dmabuf_fd = dmabuf.as_raw_fd().cast_unsigned();
        let query = GetDmabufInfo {
            dmabuf_fd,
            ..Default::default()
        };
        // SAFETY: with no room for metadata, the call only fills in its argument.
        let info = unsafe { self.driver().call(query) }?;
        let import = |va_addr| {
            let args = ImportDmabuf {
                va_addr,
                handle: 0,
                gpu_id: self.id().0,
                dmabuf_fd,
            };
            // SAFETY: the call takes no pointer and releases nothing.
            Ok(unsafe { self.driver().call(args) }?.handle)
        };
        let (flags, bytes) = (info.flags | AllocFlags::WRITABLE, info.size as usize);
        let allocation = Allocation::imported(self, flags, bytes, import)?;
        Ok(Buffer::whole(
            allocation.listed("imported dma-buf", 0, bytes),
            0,
            bytes,
        ))
    }
}
