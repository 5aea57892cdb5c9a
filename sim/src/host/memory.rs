//! Memory that the client may be using at the same moment, or may have unmapped.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use kfd_sys::{Errno, Plain};
use kfd_thunk::door::Backing;

use super::arena::Pages;
use crate::{Outcome, ensure};

/// The word of whoever made an ioctl that the simulator may use the addresses in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller(());

impl Caller {
    /// # Safety
    ///
    /// The result is used only on the addresses of one `Door::ioctl`, and only as the ABI says.
    pub(crate) unsafe fn vouches() -> Self {
        Self(())
    }

    /// A range of the client's own memory, which need not be mapped.
    pub(crate) fn memory(self, address: u64, bytes: u64) -> Memory {
        Memory {
            start: address,
            bytes,
            pages: None,
        }
    }

    /// The kernel's `copy_from_user`.
    pub(crate) fn read<T: Plain>(self, address: u64) -> Outcome<T> {
        self.memory(address, size_of::<T>() as u64).get(0)
    }

    /// The kernel's `copy_to_user`.
    pub(crate) fn write(self, address: u64, bytes: &[u8]) -> Outcome {
        self.memory(address, bytes.len() as u64).write(0, bytes)
    }
}

/// A range of the simulator's memory or of the client's. An access outside it, or to a page that
/// the client has taken away, is `EFAULT`.
///
/// Aligned accesses of four and eight bytes are atomic, and order the accesses around them. Others
/// are plain copies, which, like DMA, tear if the client races with them.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    start: u64,
    bytes: u64,
    /// `None` for the client's memory.
    pages: Option<Arc<Pages>>,
}

impl Memory {
    pub(super) fn of_pages(pages: Pages, bytes: u64) -> Self {
        Self {
            start: pages.start() as u64,
            bytes: bytes.min(pages.length() as u64),
            pages: Some(Arc::new(pages)),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// What to map so that the client sees this memory, unless it is the client's own.
    pub(crate) fn backing(&self) -> Option<Backing> {
        self.pages.as_deref().map(Pages::backing)
    }

    /// Whether each of the board's pages in the range is there.
    ///
    /// A client that rounds a range out to the board's pages may take in smaller pages of the
    /// host's that nothing has mapped. So any part of a page speaks for the whole.
    pub(crate) fn is_present(&self, page_size: usize, write: bool) -> bool {
        let step = super::page_size();
        let present = |page: u64| {
            let mut parts = (page..page.saturating_add(page_size as u64)).step_by(step);
            parts.any(|part| probe(part, write))
        };
        let end = self.start.checked_add(self.bytes);
        end.is_some_and(|end| (self.start..end).step_by(page_size).all(present))
    }

    /// A pointer that is good for `length` bytes: because `self` keeps its pages mapped, or because
    /// the kernel has just tried the client's, and they stay until the access is over:
    ///
    /// - A GPU makes its accesses under the driver's lock, which keeps `Door::release` out.
    /// - An ioctl need not hold that lock. Its caller has promised `Door::ioctl` that the argument,
    ///   and what that points to, are good for the whole call.
    ///
    /// A client that unmaps by other means what a GPU is using at that moment has broken its word.
    fn pointer(&self, offset: u64, length: usize, write: bool) -> Outcome<*mut u8> {
        if offset > self.bytes || length as u64 > self.bytes - offset {
            return Err(Errno::EFAULT);
        }
        let address = self.start.wrapping_add(offset);
        if self.pages.is_none() {
            let end = address.checked_add(length as u64).ok_or(Errno::EFAULT)?;
            let page_size = super::page_size();
            let mut pages = (address & !(page_size as u64 - 1)..end).step_by(page_size);
            ensure(
                pages.all(|page| probe(page.max(address), write)),
                Errno::EFAULT,
            )?;
        }
        Ok(ptr::with_exposed_provenance_mut(address as usize))
    }

    pub(crate) fn get<T: Plain>(&self, offset: u64) -> Outcome<T> {
        let mut value = T::default();
        self.read(offset, value.as_bytes_mut())?;
        Ok(value)
    }

    pub(crate) fn read(&self, offset: u64, into: &mut [u8]) -> Outcome {
        if into.is_empty() {
            return Ok(());
        }
        let from = self.pointer(offset, into.len(), false)?;
        // SAFETY: `pointer` vouches for the range, and the atomic arms for their alignment.
        unsafe {
            match (into.len(), from.addr() % into.len()) {
                (4, 0) => into
                    .copy_from_slice(&AtomicU32::from_ptr(from.cast()).load(Acquire).to_ne_bytes()),
                (8, 0) => into
                    .copy_from_slice(&AtomicU64::from_ptr(from.cast()).load(Acquire).to_ne_bytes()),
                _ => ptr::copy(from, into.as_mut_ptr(), into.len()),
            }
        }
        Ok(())
    }

    pub(crate) fn write(&self, offset: u64, from: &[u8]) -> Outcome {
        if from.is_empty() {
            return Ok(());
        }
        let to = self.pointer(offset, from.len(), true)?;
        // SAFETY: as in `read`.
        unsafe {
            match (from.len(), to.addr() % from.len()) {
                (4, 0) => AtomicU32::from_ptr(to.cast())
                    .store(from.as_ptr().cast::<u32>().read_unaligned(), Release),
                (8, 0) => AtomicU64::from_ptr(to.cast())
                    .store(from.as_ptr().cast::<u64>().read_unaligned(), Release),
                _ => ptr::copy(from.as_ptr(), to, from.len()),
            }
        }
        Ok(())
    }

    /// Changes an aligned word of four or eight bytes atomically, and returns what it was.
    pub(crate) fn update(
        &self,
        offset: u64,
        width: usize,
        change: &dyn Fn(u64) -> u64,
    ) -> Outcome<u64> {
        let word = self.pointer(offset, width, true)?;
        let narrow = |old: u32| Some(change(old.into()) as u32);
        // SAFETY: `pointer` vouches for the word, and the arms for its alignment.
        let old = unsafe {
            match (width, word.addr().checked_rem(width)) {
                (4, Some(0)) => AtomicU32::from_ptr(word.cast())
                    .fetch_update(AcqRel, Acquire, narrow)
                    .ok()
                    .map(u64::from),
                (8, Some(0)) => AtomicU64::from_ptr(word.cast())
                    .fetch_update(AcqRel, Acquire, |old| Some(change(old)))
                    .ok(),
                _ => None,
            }
        };
        old.ok_or(Errno::EFAULT)
    }

    pub(crate) fn swap(&self, offset: u64, width: usize, value: u64) -> Outcome<u64> {
        self.update(offset, width, &|_| value)
    }
}

/// Has the kernel try the word at an address, where a fault is only an errno.
///
/// Of the calls that could, a futex changes nothing, needs no descriptor, and is passed by every
/// sandbox and emulator. One operation compares the word; the other atomically adds zero to it.
fn probe(address: u64, write: bool) -> bool {
    let (word, nobody) = (address as usize & !3, AtomicU32::new(0));
    let nobody = nobody.as_ptr().expose_provenance();
    let (first, operation, second, argument) = if write {
        let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
        (nobody, libc::FUTEX_WAKE_OP, word, add_zero)
    } else {
        (word, libc::FUTEX_CMP_REQUEUE, nobody, 0)
    };
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks both addresses, and leaves both words as they were. At worst it
    // wakes a waiter early, which every user of futexes allows for.
    let result = unsafe {
        libc::syscall(
            libc::SYS_futex,
            first,
            operation,
            0usize,
            0usize,
            second,
            argument,
        )
    };
    result >= 0 || Errno::last() == Errno::EAGAIN
}
