//! Pointers that come from C, or go to it.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::{fmt, ptr};

use crate::abi::Status;
use crate::failure::{Outcome, refuse};

/// Null, or good for what the header says that the function does with it.
///
/// That is the C caller's promise, on which the methods rest. This crate makes a `Ptr` only to hand
/// to C. The header's packing means that one need not be aligned.
#[repr(transparent)]
pub(crate) struct Ptr<T>(*mut T);

impl<T> Ptr<T> {
    pub(crate) const NULL: Self = Self(ptr::null_mut());

    /// For C to read, for as long as the items stay as they are. Null if there are none.
    pub(crate) fn lend(items: &[T]) -> Self {
        match items {
            [] => Self::NULL,
            _ => Self(items.as_ptr().cast_mut()),
        }
    }

    pub(crate) fn address(self) -> usize {
        self.0.addr()
    }

    pub(crate) fn optional(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    /// Fails now, for a function that must not find out after it has acted.
    #[track_caller]
    pub(crate) fn required(self) -> Outcome<Self> {
        let Some(pointer) = self.optional() else {
            refuse!(Status::INVALID_PARAMETER, "a pointer that it needs is null");
        };
        Ok(pointer)
    }

    /// A field of the structure, by its offset. Other threads may be using the other fields.
    pub(crate) fn field<F>(self, offset: usize) -> Ptr<F> {
        assert!(offset + size_of::<F>() <= size_of::<T>());
        (self.optional()).map_or(Ptr::NULL, |whole| {
            Ptr(whole.0.wrapping_byte_add(offset).cast())
        })
    }
}

impl<T: Copy> Ptr<T> {
    #[track_caller]
    pub(crate) fn read(self) -> Outcome<T> {
        // SAFETY: it is not null, so the caller of the C function vouches for it.
        Ok(unsafe { self.required()?.0.read_unaligned() })
    }

    #[track_caller]
    pub(crate) fn write(self, value: T) -> Outcome {
        self.write_all([value])
    }

    /// `count` is the length that came with the pointer.
    #[track_caller]
    pub(crate) fn read_all(self, count: usize) -> Outcome<Vec<T>> {
        if count > 0 {
            self.required()?;
        }
        let mut items = Vec::new();
        if items.try_reserve_exact(count).is_err() {
            refuse!(
                Status::NO_MEMORY,
                "there is no room to copy an array of {count} items"
            );
        }
        // SAFETY: as for `read`, and the array has that many items.
        items.extend((0..count).map(|index| unsafe { self.0.add(index).read_unaligned() }));
        Ok(items)
    }

    /// The values are no more than the length that came with the pointer.
    #[track_caller]
    pub(crate) fn write_all(self, values: impl IntoIterator<Item = T>) -> Outcome {
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: as for `read`, and the array has room for this item.
            unsafe { self.required()?.0.add(index).write_unaligned(value) };
        }
        Ok(())
    }

    /// Moves a value to the heap, where C may read and write it until the result is dropped.
    pub(crate) fn leak(value: T) -> Owned<T> {
        Owned(Self(Box::into_raw(Box::new(value))))
    }
}

/// A copy of each list that C has been pointed to, which stays as it is until this is dropped.
#[derive(Default)]
pub(crate) struct Loans(BTreeSet<Vec<u32>>);

impl Loans {
    pub(crate) fn lend(&mut self, list: &[u32]) -> Ptr<u32> {
        if let Some(kept) = self.0.get(list) {
            return Ptr::lend(kept);
        }
        let kept = list.to_vec();
        let pointer = Ptr::lend(&kept);
        self.0.insert(kept);
        pointer
    }
}

/// A value that the library allocated for C.
pub(crate) struct Owned<T>(Ptr<T>);

impl<T> Owned<T> {
    pub(crate) fn pointer(&self) -> Ptr<T> {
        self.0
    }
}

// SAFETY: it is a `Box` by another name.
unsafe impl<T: Send> Send for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `Ptr::leak` made the pointer from a box, and C has said that it is done with it.
        drop(unsafe { Box::from_raw(self.0.0) });
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> fmt::Debug for Ptr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.address())
    }
}

/// A test stands in for the C caller, and keeps the same promise.
#[cfg(test)]
impl<T> From<*mut T> for Ptr<T> {
    fn from(pointer: *mut T) -> Self {
        Self(pointer)
    }
}
