//! Addresses with no buffer at them yet.

use std::fmt;
use std::sync::Arc;

use super::Placement;
use crate::door::{Advice, Backing};
use crate::error::ensure;
use crate::memory::Reservation;
use crate::{Kfd, Result};

/// Whole pages of addresses that every GPU can use, and that are reserved on the CPU too.
pub struct Addresses {
    pub(super) range: Reservation,
    bytes: usize,
    /// What this is a part of.
    pub(super) whole: Option<Arc<Self>>,
}

impl Kfd {
    /// Reserves at least `bytes` of addresses. Those of a dropped range are used again.
    pub fn reserve(&self, bytes: usize, placement: &Placement) -> Result<Addresses> {
        let rounded = bytes.checked_next_multiple_of(self.page_size());
        let rounded = rounded.unwrap_or(0);
        ensure!(rounded > 0, "cannot reserve {bytes} addresses");
        Ok(Addresses {
            range: self.0.space.place(rounded, placement)?,
            bytes: rounded,
            whole: None,
        })
    }

    /// Stands for whole pages that the process has already, so that a
    /// [userptr](crate::Gpu::userptr_object) can show them to a GPU at the CPU's addresses. It fails
    /// if they are outside the aperture.
    pub fn borrow_addresses(&self, start: u64, bytes: usize) -> Result<Addresses> {
        ensure!(
            bytes > 0 && (start as usize | bytes).is_multiple_of(self.page_size()),
            "{bytes:#x} bytes at {start:#x} are not whole pages"
        );
        Ok(Addresses {
            range: self.0.space.borrow(start as usize, bytes)?,
            bytes,
            whole: None,
        })
    }
}

impl Addresses {
    /// The first of them.
    pub fn start(&self) -> u64 {
        self.range.address as u64
    }

    /// How many there are.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whole pages of them, for an [`Object`](super::Object) that only GPUs and debuggers use,
    /// unless it is [an import](super::Object::share_with_cpu).
    pub fn part(self: &Arc<Self>, start: u64, bytes: usize) -> Result<Self> {
        let page = self.range.space.driver.page_size;
        let offset = start.wrapping_sub(self.start()) as usize;
        ensure!(
            bytes > 0
                && offset.saturating_add(bytes) <= self.bytes
                && (offset | bytes).is_multiple_of(page),
            "{bytes:#x} bytes at {start:#x} are not whole pages of {self:?}"
        );
        Ok(Self {
            range: self.range.space.unowned(start as usize),
            bytes,
            whole: Some(self.clone()),
        })
    }

    /// Puts zeroed, ordinary memory at them, which a forked child does not inherit.
    pub fn populate(&mut self) -> Result<()> {
        let driver = &self.range.space.driver;
        driver.check_process()?;
        ensure!(self.range.bytes > 0, "only a whole range can be populated");
        // SAFETY: the range is this value's, and no reference into it has been lent.
        unsafe { (driver.door).map(self.range.address, self.bytes, Backing::Anonymous) }
    }

    /// Says where the pages should come from, after [`populate`](Self::populate) and before their
    /// first use.
    pub fn advise(&self, advice: Advice) -> Result<()> {
        let driver = &self.range.space.driver;
        driver.check_process()?;
        driver.door.advise(self.range.address, self.bytes, advice)
    }
}

impl fmt::Debug for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Addresses({:#x}, {} bytes)", self.start(), self.bytes)
    }
}
