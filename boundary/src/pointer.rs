//! Pointers that come from C, or go to it.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::{fmt, ptr};

use crate::{Outcome, Status, refuse};

/// Null, or good for what the header says that the function does with it.
///
/// That is the C caller's promise, on which the methods rest. A header's packing means that one
/// need not be aligned. `S` is the status that a null one is refused with.
#[repr(transparent)]
pub struct Ptr<T, S>(*mut T, PhantomData<S>);

impl<T, S: Status> Ptr<T, S> {
    /// The null pointer.
    pub const NULL: Self = Self(ptr::null_mut(), PhantomData);

    /// A pointer to hand to C, or for a test that stands in for C.
    ///
    /// # Safety
    ///
    /// It is null, or good for every read and write that is made through the result and its copies.
    pub unsafe fn new(pointer: *mut T) -> Self {
        Self(pointer, PhantomData)
    }

    /// The address, to find an object by.
    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// `None` if it is null.
    pub fn optional(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    /// Fails now, for a function that must not find out after it has acted.
    #[track_caller]
    pub fn required(self) -> Outcome<Self, S> {
        let Some(pointer) = self.optional() else {
            refuse!(S::INVALID_PARAMETER, "a pointer that it needs is null");
        };
        Ok(pointer)
    }

    /// The same pointer, for a function whose other arguments say what it points to.
    pub fn cast<U>(self) -> Ptr<U, S> {
        Ptr(self.0.cast(), PhantomData)
    }

    /// A field of the structure, by its offset. Other threads may be using the other fields.
    pub fn field<F>(self, offset: usize) -> Ptr<F, S> {
        assert!(offset + size_of::<F>() <= size_of::<T>());
        (self.optional()).map_or(Ptr::NULL, |whole| {
            Ptr(whole.0.wrapping_byte_add(offset).cast(), PhantomData)
        })
    }
}

impl<T: Copy, S: Status> Ptr<T, S> {
    /// Copies the value in.
    #[track_caller]
    pub fn read(self) -> Outcome<T, S> {
        // SAFETY: it is not null, so the caller of the C function vouches for it.
        Ok(unsafe { self.required()?.0.read_unaligned() })
    }

    /// Copies a value out.
    #[track_caller]
    pub fn write(self, value: T) -> Outcome<(), S> {
        self.write_all([value])
    }

    /// `count` is the length that came with the pointer.
    #[track_caller]
    pub fn read_all(self, count: usize) -> Outcome<Vec<T>, S> {
        if count > 0 {
            self.required()?;
        }
        let mut items = Vec::new();
        if items.try_reserve_exact(count).is_err() {
            refuse!(
                S::NO_MEMORY,
                "there is no room to copy an array of {count} items"
            );
        }
        // SAFETY: as for `read`, and the array has that many items.
        items.extend((0..count).map(|index| unsafe { self.0.add(index).read_unaligned() }));
        Ok(items)
    }

    /// The values are no more than the length that came with the pointer.
    #[track_caller]
    pub fn write_all(self, values: impl IntoIterator<Item = T>) -> Outcome<(), S> {
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: as for `read`, and the array has room for this item.
            unsafe { self.required()?.0.add(index).write_unaligned(value) };
        }
        Ok(())
    }
}

impl<S: Status> Ptr<c_char, S> {
    /// Copies a C string in. Stray bytes become U+FFFD.
    #[track_caller]
    pub fn read_text(self) -> Outcome<String, S> {
        // SAFETY: it is not null, so the caller of the C function vouches for the string.
        let text = unsafe { CStr::from_ptr(self.required()?.0) };
        Ok(text.to_string_lossy().into_owned())
    }
}

impl<T, S> Clone for Ptr<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Ptr<T, S> {}

impl<T, S> fmt::Debug for Ptr<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0.addr())
    }
}
