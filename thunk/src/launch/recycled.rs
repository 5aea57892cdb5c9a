//! A launch's memory. A runtime puts a new launch together for every kernel, so a thread reuses it.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};

use super::Parts;

/// As many as a stream has packets, since it keeps each launch until that has completed.
const MOST_SPARE: usize = 4096;

thread_local! {
    #[expect(clippy::vec_box, reason = "it is the boxes that are reused")]
    static SPARE: RefCell<Vec<Box<Parts>>> = const { RefCell::new(Vec::new()) };
}

/// It is boxed because each of a launch's methods moves the launch.
#[derive(Debug)]
pub(super) struct Recycled(ManuallyDrop<Box<Parts>>);

impl Recycled {
    /// It has no arguments, and its other fields are as the last launch left them.
    #[inline]
    pub(super) fn take() -> Self {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        Self(ManuallyDrop::new(spare.ok().flatten().unwrap_or_default()))
    }
}

impl Clone for Recycled {
    fn clone(&self) -> Self {
        let mut copy = Self::take();
        let mut arguments = mem::take(&mut copy.arguments);
        arguments.copy(&self.arguments);
        *copy = Parts {
            arguments,
            ..**self
        };
        copy
    }
}

impl Drop for Recycled {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut parts = unsafe { ManuallyDrop::take(&mut self.0) };
        // First, since dropping a global can run a destructor, which is a launch.
        parts.arguments.clear();
        _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MOST_SPARE {
                spare.push(parts);
            }
        });
    }
}

impl Deref for Recycled {
    type Target = Parts;

    #[inline]
    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl DerefMut for Recycled {
    #[inline]
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.0
    }
}
