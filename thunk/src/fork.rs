//! Noticing a fork without a system call.
//!
//! A child inherits this crate's objects but none of what they stand for: the driver refuses its
//! ioctls, and the mappings are gone. So each object remembers the generation that it was made in.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

use crate::{Error, Result};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// One process in a line of forks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(u64);

impl Generation {
    pub(crate) fn current() -> Self {
        // Not a `Once`, which a fork could leave running for ever. Counting a fork twice is harmless.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only changes an atomic, which is async-signal-safe.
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
pub(crate) struct PerProcess<T>(AtomicPtr<(Generation, T)>);

impl<T: Default + Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub(crate) fn get(&'static self) -> &'static T {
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
