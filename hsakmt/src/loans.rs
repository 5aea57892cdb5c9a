//! The library's own memory, which C is given pointers to.
#![allow(unsafe_code)]

use std::collections::BTreeSet;

use crate::boundary::Ptr;

/// For C to read, for as long as the items stay as they are. Null if there are none.
pub(crate) fn lend<T>(items: &[T]) -> Ptr<T> {
    match items {
        [] => Ptr::NULL,
        // SAFETY: this crate only hands the pointer on, to a reader of that many items.
        _ => unsafe { Ptr::new(items.as_ptr().cast_mut()) },
    }
}

/// A copy of each list that C has been pointed to, which stays as it is until this is dropped.
#[derive(Default)]
pub(crate) struct Loans(BTreeSet<Vec<u32>>);

impl Loans {
    pub(crate) fn lend(&mut self, list: &[u32]) -> Ptr<u32> {
        if let Some(kept) = self.0.get(list) {
            return lend(kept);
        }
        let kept = list.to_vec();
        let pointer = lend(&kept);
        self.0.insert(kept);
        pointer
    }
}

/// A value on the heap, which C may read and write until this is dropped.
pub(crate) struct Owned<T>(*mut T);

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Box::into_raw(Box::new(value)))
    }

    pub(crate) fn pointer(&self) -> Ptr<T> {
        // SAFETY: the value lives until C says that it is done with the pointer.
        unsafe { Ptr::new(self.0) }
    }
}

// SAFETY: it is a `Box` by another name.
unsafe impl<T: Send> Send for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` made the pointer from a box, and C has said that it is done with it.
        drop(unsafe { Box::from_raw(self.0) });
    }
}
