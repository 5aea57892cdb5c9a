//! Values that are nothing but their bytes.

#![allow(unsafe_code)]

use std::{mem, ptr, slice};

/// A type that can be viewed as bytes, and made from any bytes.
///
/// # Safety
///
/// The type has no padding and no interior mutability, and every bit pattern is a valid value.
pub unsafe trait Plain: Copy + Default + 'static {
    /// The value as the driver or the GPU sees it.
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: with no padding every byte is initialised, and the slice borrows `self`.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    /// The value's bytes, to be overwritten.
    fn as_bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `as_bytes`; and whatever is written leaves a valid value.
        unsafe { slice::from_raw_parts_mut(ptr::from_mut(self).cast(), size_of::<Self>()) }
    }

    /// Reads a value as the driver reads an ioctl's argument: a short slice is extended with
    /// zeros, and the tail of a long one is ignored. The slice need not be aligned.
    fn from_bytes(bytes: &[u8]) -> Self {
        // SAFETY: every bit pattern is valid, so all zeros is.
        let mut value: Self = unsafe { mem::zeroed() };
        let length = bytes.len().min(size_of::<Self>());
        value.as_bytes_mut()[..length].copy_from_slice(&bytes[..length]);
        value
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        // SAFETY: a number has no padding and no invalid values.
        unsafe impl Plain for $number {}
    )*};
}

numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

// SAFETY: an array adds no padding between its elements, which are themselves `Plain`.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] where Self: Default {}
