//! What an offset into `/dev/kfd` or a render node stands for.

use std::os::fd::RawFd;

use kfd_sys::Errno;
use kfd_thunk::GPU_PAGE_BYTES;

use super::Driver;
use super::process::Open;
use crate::host::Memory;
use crate::{Outcome, ensure};

/// On `/dev/kfd`, the top two bits of an offset are a type and the next sixteen a GPU's id.
const TYPE_SHIFT: u32 = 62;
const GPU_SHIFT: u32 = 46;
const MMIO: u64 = 0;
const EVENTS: u64 = 2;
const DOORBELLS: u64 = 3;

/// On a render node, buffers are this far apart.
const BUFFER_STRIDE: u64 = 1 << 32;

pub(super) const EVENT_PAGE_OFFSET: u64 = EVENTS << TYPE_SHIFT;

pub(super) fn doorbell_offset(gpu_id: u32) -> u64 {
    DOORBELLS << TYPE_SHIFT | u64::from(gpu_id) << GPU_SHIFT
}

pub(super) fn mmio_offset(gpu_id: u32) -> u64 {
    MMIO << TYPE_SHIFT | u64::from(gpu_id) << GPU_SHIFT
}

pub(super) fn buffer_offset(number: u32) -> u64 {
    (u64::from(number) + 1) * BUFFER_STRIDE
}

impl Driver {
    /// The memory that an mmap asks for, which is at least `bytes` long.
    pub(crate) fn mmap(&self, fd: RawFd, offset: u64, bytes: u64) -> Outcome<Memory> {
        let (process, page) = (self.process(), self.machine.page());
        ensure(offset.is_multiple_of(page), Errno::EINVAL)?;
        let file = process.file(fd)?;
        ensure(bytes != 0, Errno::EINVAL)?;
        let bytes = bytes.checked_next_multiple_of(page).ok_or(Errno::ENOMEM)?;

        if let Open::Render(gpu_id) = file {
            let device = &process.devices[process.find(gpu_id)?];
            ensure(
                offset != 0 && offset.is_multiple_of(BUFFER_STRIDE),
                Errno::EINVAL,
            )?;
            let buffer = device
                .buffers
                .get((offset / BUFFER_STRIDE - 1) as u32)
                .ok_or(Errno::EINVAL)?;
            ensure(device.render_fd == Some(fd), Errno::EACCES)?;
            ensure(bytes <= buffer.memory.bytes(), Errno::EINVAL)?;
            return Ok(buffer.memory.clone());
        }

        let index = process.find(u32::from((offset >> GPU_SHIFT) as u16));
        let device = index
            .map(|index| &process.devices[index])
            .or(Err(Errno::ENODEV));
        let memory = match offset >> TYPE_SHIFT {
            DOORBELLS => &device?.doorbells,
            MMIO => {
                let mmio = &device?.mmio;
                ensure(page == GPU_PAGE_BYTES, Errno::EINVAL)?;
                mmio
            }
            EVENTS => return self.mmap_event_page(bytes),
            // The trap handler's, which only APUs before gfx9 map in this way.
            _ => return Err(Errno::EINVAL),
        };
        ensure(bytes == memory.bytes(), Errno::EINVAL)?;
        Ok(memory.clone())
    }
}
