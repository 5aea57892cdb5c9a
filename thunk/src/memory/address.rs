//! Choosing addresses that suit both the CPU and every GPU.
//!
//! The caller, not the driver, picks GPU addresses. Reserving them in the CPU's address space too
//! makes one pointer good on both sides. But with 48-bit addresses, as arm64 usually has, a plain
//! `mmap` lands above the GPU's 47-bit aperture, and the driver does not object.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use kfd_sys::kfd::ProcessDeviceApertures;

use crate::driver::{Driver, lock, report_leak};
use crate::error::ensure;
use crate::fork::PerProcess;
use crate::{Error, Result};

/// Clear of the program and its heap, and well inside even a 39-bit address space.
const FIRST_HINT: u64 = 1 << 36;
/// The GPU maps aligned runs of this size with one TLB entry.
const HUGE_PAGE: u64 = 2 << 20;
/// The step past an obstacle doubles each time, so this many cross any aperture twice.
const TRIES: u32 = 64;
/// After this many, any address in the aperture will do: an emulator may ignore every hint.
const CHOOSY_TRIES: u32 = 16;

/// The next address to try, or 0 at first. It only moves forward, so a stale GPU pointer faults
/// instead of hitting a newer buffer. Connections share it, as they share the CPU's addresses.
static NEXT: PerProcess<Mutex<u64>> = PerProcess::new();

/// A live buffer, as a fault report names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferInfo {
    /// Its first address.
    pub address: u64,
    /// Its length.
    pub bytes: usize,
    /// See [`Memory::label`](crate::Memory::label).
    pub label: &'static str,
}

impl fmt::Display for BufferInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, address, bytes) = (self.label, self.address, self.bytes);
        write!(f, "\"{label}\" ({bytes} bytes at {address:#x})")
    }
}

/// The addresses that all of the process's GPUs can use, and what is at them.
pub(crate) struct AddressSpace {
    pub driver: Driver,
    base: u64,
    limit: u64,
    buffers: Mutex<BTreeMap<u64, BufferInfo>>,
}

impl AddressSpace {
    pub(crate) fn new<'a>(
        driver: Driver,
        apertures: impl Iterator<Item = &'a ProcessDeviceApertures>,
    ) -> Arc<Self> {
        let (base, limit) = apertures.fold((0, u64::MAX >> 1), |(base, limit), gpu| {
            (gpu.gpuvm_base.max(base), gpu.gpuvm_limit.min(limit))
        });
        Arc::new(Self {
            driver,
            base,
            limit,
            buffers: Mutex::default(),
        })
    }

    /// Reserves a whole number of pages inside the aperture.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Reservation> {
        self.driver.check_process()?;
        let (base, limit) = (self.base, self.limit);
        let (length, page) = (bytes as u64, self.driver.page_size as u64);
        let alignment = if length >= HUGE_PAGE { HUGE_PAGE } else { page };
        let fits = |start: u64| start >= base && start.saturating_add(length) <= limit + 1;

        let mut next = lock(NEXT.get());
        let mut step = HUGE_PAGE;
        for tries in 0..TRIES {
            if *next == 0 || !fits(next.saturating_add(alignment)) {
                *next = FIRST_HINT.min(limit / 4).max(base);
            }
            let hint = next.next_multiple_of(alignment);
            if !fits(hint) {
                break;
            }
            let reservation = Reservation {
                address: self.driver.door.reserve(hint as usize, bytes)?,
                bytes,
                space: self.clone(),
            };
            // An unmapped page between buffers turns an overrun into a fault.
            *next = hint + length + page;
            // The kernel's own choice is neither aligned nor guarded, and is soon made again.
            let address = reservation.address as u64;
            if fits(address) && (address.abs_diff(hint) < HUGE_PAGE || tries >= CHOOSY_TRIES) {
                return Ok(reservation);
            }
            *next = next.saturating_add(step);
            step = if step > limit / 4 {
                HUGE_PAGE
            } else {
                step * 2
            };
        }
        Err(Error::NoAddresses { bytes, base, limit })
    }

    /// Stands for addresses that are somebody else's, and must be inside the aperture.
    pub(crate) fn borrow(self: &Arc<Self>, address: usize, bytes: usize) -> Result<Reservation> {
        let (base, limit) = (self.base, self.limit);
        ensure!(
            address as u64 >= base && (address as u64).saturating_add(bytes as u64) <= limit + 1,
            "{address:#x} is outside the GPU's aperture, which is {base:#x} to {limit:#x}"
        );
        Ok(Reservation {
            space: self.clone(),
            address,
            bytes: 0,
        })
    }

    /// The 4 GiB below where other buffers begin, for what must be within 32 bits of a fixed base.
    pub(crate) fn low_window(&self) -> Range<u64> {
        let end = FIRST_HINT.min(self.limit / 4);
        let start = end.saturating_sub(1 << 32).max(self.base);
        start.next_multiple_of(HUGE_PAGE)..end
    }

    /// Reserves a whole number of pages in that window.
    pub(crate) fn reserve_low(self: &Arc<Self>, bytes: usize) -> Result<Reservation> {
        let Range { start, end } = self.low_window();
        let starts = start..end.saturating_sub(bytes as u64);
        for hint in starts.clone().step_by(HUGE_PAGE as usize) {
            let reservation = Reservation {
                address: self.driver.door.reserve(hint as usize, bytes)?,
                bytes,
                space: self.clone(),
            };
            if starts.contains(&(reservation.address as u64)) {
                return Ok(reservation);
            }
        }
        let (base, limit) = (start, end.saturating_sub(1));
        Err(Error::NoAddresses { bytes, base, limit })
    }

    pub(crate) fn buffers(&self) -> Vec<BufferInfo> {
        lock(&self.buffers).values().copied().collect()
    }
}

/// Addresses that are this value's, with whatever is mapped at them, until it is dropped.
pub(crate) struct Reservation {
    pub space: Arc<AddressSpace>,
    pub address: usize,
    /// How many to give back: 0 if they are borrowed, or have been leaked.
    pub bytes: usize,
}

impl Reservation {
    /// Says what is here, for fault reports.
    pub(crate) fn describe(&self, buffer: BufferInfo) {
        lock(&self.space.buffers).insert(self.address as u64, buffer);
    }

    /// Keeps the addresses, and the memory at them, from ever being used again.
    pub(crate) fn leak(&mut self) {
        self.bytes = 0;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let driver = &self.space.driver;
        if driver.check_process().is_err() {
            return;
        }
        lock(&self.space.buffers).remove(&(self.address as u64));
        if self.bytes > 0 {
            // SAFETY: the range is this value's, and whoever touches it holds this value.
            let released = unsafe { driver.door.release(self.address, self.bytes) };
            report_leak("addresses", released);
        }
    }
}
