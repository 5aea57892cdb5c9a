//! A queue's read and write index. As with signals, each order gets the strongest.

use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use kfd_sys::aql::AmdQueue;
use kfd_thunk::raw::{observe, publish};

use crate::boundary::{Outcome, require};

#[derive(Clone, Copy)]
pub(crate) struct Index(usize);

pub(crate) const READ: Index = Index(offset_of!(AmdQueue, read_dispatch_id));
pub(crate) const WRITE: Index = Index(offset_of!(AmdQueue, write_dispatch_id));

impl Index {
    #[inline]
    fn with<T>(self, queue: u64, work: impl FnOnce(&AtomicU64) -> T) -> Outcome<T> {
        let queue = queue as usize;
        require!(
            queue != 0 && queue.is_multiple_of(align_of::<AmdQueue>()),
            "this is no queue"
        );
        // SAFETY: the C caller vouches that it is a queue, and so an aligned `amd_queue_t`.
        Ok(work(unsafe {
            AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(queue.wrapping_add(self.0)))
        }))
    }

    #[inline]
    pub(crate) fn load(self, queue: u64) -> Outcome<u64> {
        self.with(queue, |index| index.load(Ordering::Acquire))
            .inspect(|_| observe())
    }

    #[inline]
    pub(crate) fn store(self, queue: u64, value: u64) -> Outcome {
        publish();
        self.with(queue, |index| index.store(value, Ordering::Release))
    }

    /// Claiming slots tells the GPU nothing, so this and the next need no barrier of a device's.
    #[inline]
    pub(crate) fn add(self, queue: u64, count: u64) -> Outcome<u64> {
        self.with(queue, |index| index.fetch_add(count, Ordering::AcqRel))
    }

    #[inline]
    pub(crate) fn swap_if(self, queue: u64, expected: u64, value: u64) -> Outcome<u64> {
        self.with(queue, |index| {
            let (Ok(seen) | Err(seen)) =
                index.compare_exchange(expected, value, Ordering::AcqRel, Ordering::Acquire);
            seen
        })
    }
}
