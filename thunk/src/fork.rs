//! Noticing a fork without a system call.
//!
//! A child inherits this crate's objects but none of what they stand for: the driver refuses its
//! ioctls, and the mappings are gone. So each object remembers the generation that it was made in.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

use crate::{Error, Result};

static FORKS: AtomicU64 = AtomicU64::new(0);
/// The process in which [`notice_fork`] last ran, or 0 if a fork has been counted since.
static PID: AtomicU32 = AtomicU32::new(0);

/// Notices a fork that bypassed libc, as a bare `clone` does. [`Kfd::open`](crate::Kfd::open)
/// calls it first.
pub fn notice_fork() {
    let pid = std::process::id();
    if ![0, pid].contains(&PID.swap(pid, Ordering::Relaxed)) {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
}

/// One process in a line of forks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(u64);

impl Generation {
    #[inline(never)]
    pub(crate) fn current() -> Self {
        // Not a `Once`, which a fork could leave running for ever. Counting a fork twice is harmless.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
            PID.store(0, Ordering::Relaxed);
        }
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only changes atomics, which is async-signal-safe.
            let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            WATCHING.store(status == 0, Ordering::Release);
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        match self.0 == FORKS.load(Ordering::Relaxed) {
            true => Ok(()),
            false => Err(Error::Forked),
        }
    }
}

/// A static that starts afresh in a forked child, even if another thread had it locked.
///
/// ```
/// use std::sync::Mutex;
/// use kfd_thunk::raw::PerProcess;
///
/// static QUEUE_IDS: PerProcess<Mutex<Vec<u32>>> = PerProcess::new();
/// QUEUE_IDS.get().lock().unwrap().push(0);
/// ```
#[derive(Debug, Default)]
pub struct PerProcess<T>(AtomicPtr<(Generation, T)>);

impl<T: Default + Sync> PerProcess<T> {
    /// One whose value is made when it is first asked for.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// This process's value. A parent's is never dropped, or looked at again.
    pub fn get(&'static self) -> &'static T {
        let now = Generation::current();
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: the pointer is null or was leaked below, and nothing is ever freed.
            match unsafe { seen.as_ref() } {
                Some((made, value)) if *made == now => return value,
                _ => {
                    let fresh = Box::into_raw(Box::new((now, T::default())));
                    // The loser of a race leaks one empty value.
                    _ = (self.0).compare_exchange(
                        seen,
                        fresh,
                        Ordering::Release,
                        Ordering::Relaxed,
                    );
                }
            }
        }
    }
}
