//! Sharing a buffer with another process or driver, by descriptor.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use kfd_sys::kfd::{AllocFlags, ExportDmabuf, GetDmabufInfo};

use super::{Allocation, Buffer};
use crate::driver::{Since, user_pointer};
use crate::error::ensure;
use crate::topology::GpuId;
use crate::{Gpu, Kfd, Result};

/// The most metadata that the render node lets a buffer have.
const METADATA_BYTES: usize = 256;

/// What the driver knows about a dma-buf of amdgpu's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DmabufInfo {
    /// Its size.
    pub bytes: usize,
    /// The GPU that it was allocated on.
    pub gpu: GpuId,
    /// `VRAM` or `GTT`, and perhaps `PUBLIC`.
    pub flags: AllocFlags,
    /// What its maker attached to it, such as an image's layout.
    pub metadata: Vec<u8>,
}

impl Kfd {
    /// Looks at a dma-buf without importing it (GET_DMABUF_INFO).
    pub fn describe_dmabuf(&self, dmabuf: BorrowedFd<'_>) -> Result<DmabufInfo> {
        let mut metadata = vec![0u8; METADATA_BYTES];
        let query = GetDmabufInfo {
            dmabuf_fd: dmabuf.as_raw_fd().cast_unsigned(),
            metadata_size: metadata.len() as u32,
            metadata_ptr: user_pointer(&mut metadata),
            ..Default::default()
        };
        // SAFETY: the metadata has the room that the argument says.
        let info = unsafe { self.driver().call(query) }?;
        metadata.truncate(info.metadata_size as usize);
        Ok(DmabufInfo {
            bytes: info.size as usize,
            gpu: GpuId(info.gpu_id),
            flags: info.flags,
            metadata,
        })
    }
}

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
        allocation.export_dmabuf()
    }
}

impl Allocation {
    pub(crate) fn export_dmabuf(&self) -> Result<OwnedFd> {
        (self.driver()).require(Since::ExportDmabuf, "EXPORT_DMABUF")?;
        let args = ExportDmabuf {
            handle: self.handle(),
            flags: (libc::O_CLOEXEC | libc::O_RDWR).cast_unsigned(),
            dmabuf_fd: 0,
        };
        // SAFETY: the call takes no pointer, and returns a descriptor that nothing else owns.
        unsafe {
            let fd = self.driver().call(args)?.dmabuf_fd;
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
        let DmabufInfo { bytes, flags, .. } = self.kfd().describe_dmabuf(dmabuf)?;
        let allocation = Allocation::imported(self, flags | AllocFlags::WRITABLE, bytes, dmabuf)?;
        Ok(Buffer::whole(
            allocation.listed("imported dma-buf", 0, bytes),
            0,
            bytes,
        ))
    }
}
