//! Choosing addresses that suit both the CPU and every GPU.
//!
//! The caller, not the driver, picks GPU addresses. Reserving them in the CPU's address space too
//! makes one pointer good on both sides. But with 48-bit addresses, as arm64 usually has, a plain
//! `mmap` lands above the GPU's 47-bit aperture, and the driver does not object.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex};

use crate::driver::{Driver, lock, report_leak};
use crate::error::ensure;
use crate::fork::PerProcess;
use crate::process::Device;
use crate::{Error, Result};

/// Clear of the program and its heap, and well inside even a 39-bit address space.
const FIRST_HINT: u64 = 1 << 36;
/// Clear of a program that is not position-independent.
const COHERENT_START: u64 = 1 << 30;
/// The GPU maps aligned runs of this size with one TLB entry.
const HUGE_PAGE: u64 = 2 << 20;
/// The step past an obstacle doubles each time, so this many cross any aperture twice.
const TRIES: u32 = 64;
/// After this many, any address in the aperture will do: an emulator may ignore every hint.
const CHOOSY_TRIES: u32 = 16;
/// A buffer's addresses stay unused until this many more of its size have been freed, so that a
/// stale GPU pointer faults instead of hitting a newer buffer.
const QUARANTINE: usize = 64;

/// The next address to try, or 0 at first: outside the coherent window, and in it. It moves
/// forward until the addresses run out. Connections share it, as they share the CPU's addresses.
static NEXT: PerProcess<Mutex<[u64; 2]>> = PerProcess::new();

/// Where [`Kfd::reserve`](crate::Kfd::reserve) may put a range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// Exactly here, which overrides the other fields. The default is anywhere.
    pub address: Option<u64>,
    /// A power of two. Whatever it is, a range is aligned to a page, and if possible to 2 MiB if
    /// it is that large.
    pub alignment: u64,
    /// How many pages after the range are passed over, to catch overruns. They are not reserved,
    /// so a range with an `address` can take them. The default is 1.
    pub guard_pages: u32,
    /// It is for `COHERENT` memory. Before gfx9, a shader goes by the address and not by the flag.
    pub coherent: bool,
}

impl Default for Placement {
    fn default() -> Self {
        Self {
            address: None,
            alignment: 1,
            guard_pages: 1,
            coherent: false,
        }
    }
}

/// The room that a range takes up, with its guard. Ranges with equal slots can follow each other
/// at one address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    bytes: u64,
    alignment: u64,
    coherent: bool,
    /// See [`QUARANTINE`].
    quarantined: bool,
}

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
    /// Whether some GPU needs the [coherent window](Self::coherent_window).
    coherent_by_address: bool,
    /// By serial number, since borrowed addresses can have several.
    buffers: Mutex<BTreeMap<u64, BufferInfo>>,
    /// Where released ranges began. They are only hints: anything may have been mapped there since.
    vacant: Mutex<BTreeMap<Slot, VecDeque<u64>>>,
}

impl AddressSpace {
    pub(crate) fn new(driver: Driver, devices: &[Device]) -> Arc<Self> {
        let apertures = devices.iter().map(|device| &device.apertures);
        let (base, limit) = apertures.fold((0, u64::MAX >> 1), |(base, limit), gpu| {
            (gpu.gpuvm_base.max(base), gpu.gpuvm_limit.min(limit))
        });
        Arc::new(Self {
            driver,
            base,
            limit,
            coherent_by_address: devices.iter().any(|device| device.gfx.major < 9),
            buffers: Mutex::default(),
            vacant: Mutex::default(),
        })
    }

    pub(crate) fn aperture(&self) -> RangeInclusive<u64> {
        self.base..=self.limit
    }

    /// Reserves a whole number of pages inside the aperture, at addresses not used lately.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize, coherent: bool) -> Result<Reservation> {
        let wish = Placement {
            coherent,
            ..Placement::default()
        };
        self.place_with(bytes, &wish, true)
    }

    /// Reserves a whole number of pages, if possible where the last range of that size was.
    pub(crate) fn place(self: &Arc<Self>, bytes: usize, wish: &Placement) -> Result<Reservation> {
        self.place_with(bytes, wish, false)
    }

    /// The driver keeps the page tables of a small buffer, so a process that never reused addresses
    /// would leak them.
    fn place_with(
        self: &Arc<Self>,
        bytes: usize,
        wish: &Placement,
        quarantined: bool,
    ) -> Result<Reservation> {
        self.driver.check_process()?;
        let (page, alignment) = (self.driver.page_size as u64, wish.alignment);
        if let Some(address) = wish.address {
            ensure!(
                address.is_multiple_of(page),
                "{address:#x} is not the start of a page of {page} bytes"
            );
            self.check_inside(address, bytes)?;
            let reservation = self.reserve_near(address, bytes)?;
            ensure!(
                reservation.address as u64 == address,
                "some of the {bytes:#x} addresses from {address:#x} are in use"
            );
            return Ok(reservation);
        }
        ensure!(
            alignment.is_power_of_two(),
            "an alignment is a power of two, not {alignment}"
        );
        // Eight sizes to each doubling keep both the waste and the number of lists small.
        let guarded = (bytes as u64).saturating_add(u64::from(wish.guard_pages) * page);
        let unit = (1 << guarded.max(1).ilog2() >> 3).max(page);
        let slot = Slot {
            bytes: guarded.checked_next_multiple_of(unit).unwrap_or(u64::MAX),
            alignment: alignment.max(self.natural_alignment(bytes)),
            coherent: wish.coherent,
            quarantined,
        };
        let take = |list: &mut VecDeque<u64>| match quarantined {
            true => (list.len() > QUARANTINE).then(|| list.pop_front())?,
            false => list.pop_back(),
        };
        let vacant = lock(&self.vacant).get_mut(&slot).and_then(take);
        let vacant = vacant.filter(|hint| hint.is_multiple_of(alignment));
        let again = vacant.map(|hint| self.reserve_near(hint, bytes));
        let again = again.transpose()?;
        let mut reservation = match again.filter(|range| Some(range.address as u64) == vacant) {
            Some(reservation) => reservation,
            // The search insists on a slot's alignment, and only tries for the natural one.
            None => self.search(bytes, Slot { alignment, ..slot })?,
        };
        reservation.slot = Some(slot);
        Ok(reservation)
    }

    fn natural_alignment(&self, bytes: usize) -> u64 {
        match bytes as u64 >= HUGE_PAGE {
            true => HUGE_PAGE,
            false => self.driver.page_size as u64,
        }
    }

    fn search(self: &Arc<Self>, bytes: usize, slot: Slot) -> Result<Reservation> {
        let window = self.coherent_window().filter(|_| slot.coherent);
        let (first, base, limit) = match &window {
            Some(window) => (window.start, window.start, window.end - 1),
            None => (self.first_hint().max(self.base), self.base, self.limit),
        };
        let alignment = slot.alignment.max(self.natural_alignment(bytes));
        let fits = |start: u64| start >= base && start.saturating_add(bytes as u64) <= limit + 1;

        let mut cursors = lock(NEXT.get());
        let next = &mut cursors[usize::from(window.is_some())];
        let mut step = HUGE_PAGE;
        for tries in 0..TRIES {
            let wraps = *next == 0 || !fits(next.saturating_add(alignment));
            let hint = if wraps { first } else { *next }.next_multiple_of(alignment);
            if !fits(hint) {
                break;
            }
            let reservation = self.reserve_near(hint, bytes)?;
            *next = hint.saturating_add(slot.bytes);
            // The kernel's own choice is neither aligned nor guarded, and is soon made again.
            let address = reservation.address as u64;
            let will_do = address.abs_diff(hint) < HUGE_PAGE || tries >= CHOOSY_TRIES;
            if will_do && fits(address) && address.is_multiple_of(slot.alignment) {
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

    fn reserve_near(self: &Arc<Self>, hint: u64, bytes: usize) -> Result<Reservation> {
        let address = self.driver.door.reserve(hint as usize, bytes)?;
        let mut reservation = self.unowned(address);
        reservation.bytes = bytes;
        Ok(reservation)
    }

    /// Stands for addresses that are somebody else's, and must be inside the aperture.
    pub(crate) fn borrow(self: &Arc<Self>, address: usize, bytes: usize) -> Result<Reservation> {
        self.check_inside(address as u64, bytes)?;
        Ok(self.unowned(address))
    }

    /// A reservation that gives nothing back.
    pub(crate) fn unowned(self: &Arc<Self>, address: usize) -> Reservation {
        Reservation {
            space: self.clone(),
            address,
            bytes: 0,
            slot: None,
            entry: None,
        }
    }

    fn check_inside(&self, address: u64, bytes: usize) -> Result<()> {
        let (base, limit) = (self.base, self.limit);
        ensure!(
            address >= base && address.saturating_add(bytes as u64) <= limit + 1,
            "{address:#x} is outside the GPU's aperture, which is {base:#x} to {limit:#x}"
        );
        Ok(())
    }

    fn first_hint(&self) -> u64 {
        FIRST_HINT.min(self.limit / 4)
    }

    /// The addresses that shaders before gfx9 do not cache, if the process has such a GPU.
    pub(crate) fn coherent_window(&self) -> Option<Range<u64>> {
        let window =
            COHERENT_START.max(self.base).next_multiple_of(HUGE_PAGE)..self.low_window().start;
        (self.coherent_by_address && !window.is_empty()).then_some(window)
    }

    /// The 4 GiB below where other buffers begin, for what must be within 32 bits of a fixed base.
    pub(crate) fn low_window(&self) -> Range<u64> {
        let end = self.first_hint();
        let start = end.saturating_sub(1 << 32).max(self.base);
        start.next_multiple_of(HUGE_PAGE)..end
    }

    /// Reserves a whole number of pages in that window.
    pub(crate) fn reserve_low(self: &Arc<Self>, bytes: usize) -> Result<Reservation> {
        let Range { start, end } = self.low_window();
        let starts = start..end.saturating_sub(bytes as u64);
        for hint in starts.clone().step_by(HUGE_PAGE as usize) {
            let reservation = self.reserve_near(hint, bytes)?;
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
    /// What may have these addresses next.
    slot: Option<Slot>,
    /// Its key among the buffers that fault reports name.
    entry: Option<u64>,
}

impl Reservation {
    /// Says what is here, for fault reports.
    pub(crate) fn describe(&mut self, buffer: BufferInfo) {
        if self.space.driver.check_process().is_ok() {
            let mut buffers = lock(&self.space.buffers);
            let unused = buffers.last_key_value().map_or(0, |(last, _)| last + 1);
            buffers.insert(*self.entry.get_or_insert(unused), buffer);
        }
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
        if let Some(entry) = self.entry {
            lock(&self.space.buffers).remove(&entry);
        }
        if self.bytes > 0 {
            // SAFETY: the range is this value's, and whoever touches it holds this value.
            let released = unsafe { driver.door.release(self.address, self.bytes) };
            if let (Ok(()), Some(slot)) = (&released, self.slot) {
                let mut vacant = lock(&self.space.vacant);
                vacant
                    .entry(slot)
                    .or_default()
                    .push_back(self.address as u64);
            }
            report_leak("addresses", released);
        }
    }
}
