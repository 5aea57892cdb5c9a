//! What the GPU reports when work goes wrong.

use std::{fmt, mem};

use kfd_sys::kfd::{ExceptionMask, HwExceptionData, MemoryExceptionData};

use crate::topology::GpuId;
use crate::{BufferInfo, GPU_PAGE_BYTES, Site};

/// A buffer further than this from a fault is not worth naming.
const NEARBY_BYTES: u64 = 2 << 20;

/// An access that the GPU's own MMU refused.
///
/// On gfx11 the driver guesses the three flags, so trust the kernel log over them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryFault {
    /// The GPU that made the access.
    pub gpu: GpuId,
    /// The start of the 4 KiB page that was touched.
    pub address: u64,
    /// The address as the driver gave it: 4 or 16 times too large with 16K or 64K CPU pages.
    pub reported_address: u64,
    /// Nothing is mapped there.
    pub not_present: bool,
    /// It was a write to memory that the GPU may only read.
    pub read_only: bool,
    /// It was an instruction fetch from memory that is not executable.
    pub no_execute: bool,
    /// The live buffer that the page is in, or else the nearest within 2 MiB.
    pub buffer: Option<BufferInfo>,
    /// The kernels that the GPU was running. The driver does not say which made the access.
    pub running: Vec<Site>,
}

impl MemoryFault {
    pub(crate) fn new(data: &MemoryExceptionData, page_size: usize, live: &[BufferInfo]) -> Self {
        // The driver shifts a GPU page number by the CPU's page shift. An address that this could
        // not have produced comes from a driver that has been fixed.
        let address = match data.va % page_size as u64 {
            0 => data.va / page_size as u64 * GPU_PAGE_BYTES,
            _ => data.va,
        };
        // Overruns are commoner than underruns, so of two neighbours the earlier one is named.
        let nearest = (live
            .iter()
            .map(|buffer| (distance(address, buffer), buffer)))
        .min_by_key(|&(distance, buffer)| (distance, buffer.address));
        Self {
            gpu: GpuId(data.gpu_id),
            address,
            reported_address: data.va,
            not_present: data.not_present != 0,
            read_only: data.read_only != 0,
            no_execute: data.no_execute != 0,
            buffer: nearest.and_then(|(pages, &buffer)| {
                (pages <= NEARBY_BYTES / GPU_PAGE_BYTES).then_some(buffer)
            }),
            running: Vec::new(),
        }
    }
}

/// How many GPU pages lie between an address and a buffer: 0 if they share one.
fn distance(address: u64, buffer: &BufferInfo) -> u64 {
    let page = address / GPU_PAGE_BYTES;
    let first = buffer.address / GPU_PAGE_BYTES;
    let last = (buffer.address + buffer.bytes as u64 - 1) / GPU_PAGE_BYTES;
    first.saturating_sub(page).max(page.saturating_sub(last))
}

impl fmt::Display for MemoryFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self {
            Self {
                not_present: true, ..
            } => "not mapped",
            Self {
                read_only: true, ..
            } => "read-only",
            Self {
                no_execute: true, ..
            } => "not executable",
            _ => "refused",
        };
        write!(
            f,
            "GPU memory fault in the page at {:#x} ({why}), ",
            self.address
        )?;
        match &self.buffer {
            None => write!(f, "near no live buffer"),
            Some(buffer) if distance(self.address, buffer) == 0 => write!(f, "in {buffer}"),
            Some(buffer) if self.address < buffer.address => write!(f, "before {buffer}"),
            Some(buffer) => write!(f, "past the end of {buffer}"),
        }?;
        let mut words = ", while running ";
        (self.running.iter())
            .try_for_each(|site| write!(f, "{}{site}", mem::replace(&mut words, " and ")))
    }
}

impl std::error::Error for MemoryFault {}

/// A reset of the GPU. Linux 6.1 gives no details, and then the flags are false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the GPU was reset{}{}",
    if *ecc { " after an ECC error" } else { "" },
    if *memory_lost { ", and the contents of VRAM are lost" } else { "" }
)]
#[non_exhaustive]
pub struct GpuReset {
    /// The GPU.
    pub gpu: GpuId,
    /// The cause was a memory error, not a hang.
    pub ecc: bool,
    /// VRAM did not survive.
    pub memory_lost: bool,
}

impl GpuReset {
    pub(crate) fn new(gpu: GpuId, data: &HwExceptionData) -> Self {
        Self {
            gpu,
            ecc: data.reset_cause == kfd_sys::kfd::ResetCause::ECC,
            memory_lost: data.memory_lost != 0,
        }
    }
}

/// Why the GPU stopped a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueFault {
    /// The index of the packet that the queue had reached.
    pub packet: u64,
    /// What the driver reported: the bits of an [`ExceptionMask`].
    pub exceptions: u64,
    /// What the firmware posted to the queue's `queue_inactive_signal`.
    pub firmware_code: u64,
}

const FIRMWARE_CODES: [(u64, &str); 10] = [
    (0x401, "too little scratch memory"),
    (0x2, "bad dimensions"),
    (0x4, "too much LDS"),
    (0x8, "a bad code address"),
    (0x120, "a malformed packet"),
    (0x40, "too large a workgroup"),
    (0x80, "too many registers"),
    (1 << 29, "an address outside every aperture"),
    (1 << 30, "an illegal instruction"),
    (1 << 31, "a trap"),
];

impl fmt::Display for QueueFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exceptions = (ExceptionMask(self.exceptions).codes()).map(|code| format!("{code:?}"));
        let posted = (FIRMWARE_CODES.iter())
            .filter(|(mask, _)| self.firmware_code & mask != 0)
            .map(|(_, meaning)| (*meaning).to_owned());
        let mut reasons: Vec<_> = exceptions.chain(posted).collect();
        if reasons.is_empty() {
            reasons.push(format!("code {:#x}", self.firmware_code));
        }
        write!(
            f,
            "the GPU stopped the queue at packet {}: {}",
            self.packet,
            reasons.join(", ")
        )
    }
}

impl std::error::Error for QueueFault {}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(va: u64, page_size: usize) -> MemoryFault {
        let buffer = |address, label| BufferInfo {
            address,
            bytes: 0x2000,
            label,
        };
        let data = MemoryExceptionData {
            va,
            not_present: 1,
            ..Default::default()
        };
        MemoryFault::new(
            &data,
            page_size,
            &[buffer(0x10_0000, "a"), buffer(0x10_3000, "b")],
        )
    }

    #[test]
    fn the_drivers_scaling_is_undone() {
        assert_eq!(fault(0x1234_0000, 4096).address, 0x1234_0000);
        assert_eq!(fault(0x48d0_0000, 16384).address, 0x1234_0000);
        assert_eq!(fault(0x1_2340_0000, 65536).address, 0x1234_0000);
        assert_eq!(fault(0x1234_1000, 65536).address, 0x1234_1000);
    }

    #[test]
    fn the_nearest_buffer_is_named() {
        let place = |va| {
            fault(va, 4096)
                .to_string()
                .split_once(", ")
                .unwrap()
                .1
                .to_owned()
        };
        assert_eq!(place(0x10_1000), "in \"a\" (8192 bytes at 0x100000)");
        assert_eq!(
            place(0x10_2000),
            "past the end of \"a\" (8192 bytes at 0x100000)"
        );
        assert_eq!(place(0x0f_f000), "before \"a\" (8192 bytes at 0x100000)");
        assert_eq!(
            place(0x10_5000),
            "past the end of \"b\" (8192 bytes at 0x103000)"
        );
        assert_eq!(place(0x90_0000), "near no live buffer");
    }
}
