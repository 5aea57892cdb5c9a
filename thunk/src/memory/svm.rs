//! Shared virtual memory: the program's own pages, at their own addresses, which the driver can
//! move to VRAM and back.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use kfd_sys::Ioctl;
use kfd_sys::kfd::{SVM_LOCATION_SYSMEM, Svm, SvmAttribute, SvmAttributeType, SvmOp};
use kfd_sys::sysfs::Capability;

use super::host::pages_around;
use super::{Allocation, Buffer};
use crate::driver::Since;
use crate::error::ensure;
use crate::{Error, GPU_PAGE_BYTES, Gpu, KernelVersion, Result};

/// The call's attributes follow its arguments, and count towards the size in its request number.
#[repr(C)]
struct Call {
    args: Svm,
    attribute: SvmAttribute,
}

impl Gpu {
    /// Whether the kernel offers SVM on this GPU. With pages above 4K it counts only from Linux
    /// 7.3: 6.12 takes the CPU's page numbers for the GPU's, and so maps a range somewhere else.
    pub fn has_svm(&self) -> bool {
        self.driver().has(Since::Svm)
            && (self.node().capability()).contains(Capability::SVMAPI_SUPPORTED)
            && (self.driver().page_size as u64 == GPU_PAGE_BYTES
                || self.kfd().0.kernel >= Some(KernelVersion(7, 3, 0)))
    }

    /// Lets the GPU reach whole pages of the caller's at the address that the CPU has for them,
    /// so that pointers mean the same to both. They must be inside the GPU's aperture, as those
    /// from [`Kfd::pages`](crate::Kfd::pages) are.
    ///
    /// ```
    /// # let kfd = kfd_sim::open("x86-desktop")?;
    /// let (gpu, pages) = (kfd.acquire(0)?, kfd.pages(1 << 20)?);
    /// // SAFETY: the pages outlive the buffer, and no work uses it.
    /// let shared = unsafe { gpu.borrow_svm(pages.as_ptr()) }?;
    /// assert_eq!(shared.address(), pages.as_ptr().addr().get() as u64);
    /// shared.prefetch(Some(&gpu))?;
    /// # Ok::<(), kfd_thunk::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// As for [`borrow_userptr`](Self::borrow_userptr). The GPU keeps its access until the pages
    /// are unmapped.
    pub unsafe fn borrow_svm(&self, memory: NonNull<[u8]>) -> Result<Buffer> {
        if !self.has_svm() {
            return Err(Error::Unsupported(format!(
                "this kernel has no working SVM on {} with pages of {} bytes",
                self.gfx(),
                self.driver().page_size
            )));
        }
        let (pages, _) = pages_around(self, memory)?;
        let (bytes, page) = (memory.len(), self.driver().page_size);
        ensure!(
            pages.len() == bytes,
            "an SVM range must be whole pages of {page} bytes"
        );
        // SAFETY: the caller vouches for the pages.
        let allocation = unsafe { Allocation::svm(self, pages) }?;
        Ok(Buffer::whole(
            allocation.listed("SVM range", 0, bytes),
            0,
            bytes,
        ))
    }
}

impl Buffer {
    /// Moves the pages of an SVM range to a GPU's VRAM, or with `None` back to system memory.
    /// When the CPU touches a page, it moves back by itself.
    pub fn prefetch(&self, to: Option<&Gpu>) -> Result<()> {
        ensure!(
            self.allocation().is_svm(),
            "only an SVM range can move, and {self:?} is none"
        );
        to.map(|gpu| self.map_on(gpu)).transpose()?;
        let location = to.map_or(SVM_LOCATION_SYSMEM, |gpu| gpu.id().0);
        self.allocation()
            .set_svm(SvmAttributeType::PREFETCH_LOC, location)
    }
}

impl Allocation {
    pub(super) fn set_svm(&self, kind: SvmAttributeType, value: u32) -> Result<()> {
        let mut call = Call {
            args: Svm {
                start_addr: self.address(),
                size: self.bytes() as u64,
                op: SvmOp::SET_ATTR,
                nattr: 1,
            },
            attribute: SvmAttribute { kind, value },
        };
        let request = Svm::REQUEST.with_size(size_of::<Call>());
        // SAFETY: a `Call` has that size and begins with the arguments. No caller takes access away.
        unsafe {
            self.driver()
                .call_in_place(request, (&raw mut call).cast::<Svm>())
        }
    }
}
