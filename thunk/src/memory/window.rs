//! The CPU's access to memory that a GPU shares.
//!
//! No reference to such memory is ever made, and every access is one aligned [`Word`]. On arm64 a
//! BAR may be Device memory, where the unaligned stores of `memcpy` and the `DC ZVA` of `memset`
//! raise SIGBUS, and a compiler turns plain loops into both.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use super::word::Word;
use crate::Result;
use crate::error::ensure;

const WORD: usize = size_of::<u64>();

/// A range of mapped memory.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    start: usize,
    bytes: usize,
    mapping: PhantomData<&'a ()>,
}

impl Window<'_> {
    /// # Safety
    ///
    /// The range stays readable and writable for the window's lifetime, and no reference to it
    /// exists.
    pub(super) unsafe fn new(start: usize, bytes: usize) -> Self {
        Self {
            start,
            bytes,
            mapping: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Result<Self> {
        check_range(offset, bytes, self.bytes)?;
        Ok(Self {
            start: self.start + offset,
            bytes,
            ..self
        })
    }

    /// A pointer to an aligned `T` inside the window.
    #[inline]
    pub(crate) fn pointer<T>(self, offset: usize) -> Result<*mut T> {
        let pointer = at::<T>(self.part(offset, size_of::<T>())?.start);
        ensure!(pointer.is_aligned(), "offset {offset} is not aligned");
        Ok(pointer)
    }

    /// Reads an integer in one access.
    #[inline]
    pub(crate) fn load<T: Word>(self, offset: usize) -> Result<T> {
        // SAFETY: the pointer is aligned and inside the window.
        Ok(unsafe { T::load(self.pointer(offset)?) })
    }

    /// Writes an integer in one access.
    #[inline]
    pub(crate) fn store<T: Word>(self, offset: usize, value: T) -> Result<()> {
        // SAFETY: the pointer is aligned and inside the window.
        unsafe { T::store(self.pointer(offset)?, value) };
        Ok(())
    }

    pub(crate) fn read(self, offset: usize, into: &mut [u8]) -> Result<()> {
        let start = self.part(offset, into.len())?.start;
        let (head, rest) = into.split_at_mut(unaligned_head(start, into.len()));
        let (words, tail) = rest.as_chunks_mut::<WORD>();
        let (middle, end) = (start + head.len(), start + head.len() + words.len() * WORD);
        for (address, byte) in (start..).zip(head).chain((end..).zip(tail)) {
            // SAFETY: the byte is inside the window.
            *byte = unsafe { u8::load(at(address)) };
        }
        for (index, word) in words.iter_mut().enumerate() {
            // SAFETY: the word is aligned and inside the window.
            *word = unsafe { u64::load(at(middle + index * WORD)) }.to_ne_bytes();
        }
        Ok(())
    }

    /// [`write`](Self::write), for whole words at an aligned offset.
    #[inline(always)]
    pub(crate) fn write_words(self, offset: usize, words: &[[u8; WORD]]) -> Result<()> {
        let start = self.part(offset, size_of_val(words))?.start;
        ensure!(start.is_multiple_of(WORD), "offset {offset} is not aligned");
        for (index, &word) in words.iter().enumerate() {
            // SAFETY: the word is aligned and inside the window.
            unsafe { u64::store(at(start + index * WORD), u64::from_ne_bytes(word)) };
        }
        Ok(())
    }

    pub(crate) fn write(self, offset: usize, from: &[u8]) -> Result<()> {
        let start = self.part(offset, from.len())?.start;
        let (head, rest) = from.split_at(unaligned_head(start, from.len()));
        let (words, tail) = rest.as_chunks::<WORD>();
        let end = start + head.len() + size_of_val(words);
        for (address, &byte) in (start..).zip(head).chain((end..).zip(tail)) {
            // SAFETY: the byte is inside the window.
            unsafe { u8::store(at(address), byte) };
        }
        match words {
            // Without any, their place need not be aligned.
            [] => Ok(()),
            _ => self.write_words(offset + head.len(), words),
        }
    }
}

#[inline]
pub(crate) fn check_range(offset: usize, bytes: usize, length: usize) -> Result<()> {
    ensure!(
        offset <= length && bytes <= length - offset,
        "{bytes} bytes at offset {offset} do not fit in a buffer of {length}"
    );
    Ok(())
}

/// How many of `bytes` bytes at `start` come before the first whole word.
fn unaligned_head(start: usize, bytes: usize) -> usize {
    (start.wrapping_neg() % WORD).min(bytes)
}

fn at<T>(address: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_and_length_touches_just_its_own_bytes() {
        let pattern: Vec<u8> = (1..=40).collect();
        for (offset, length) in (0..16).flat_map(|offset| (0..=40).map(move |n| (offset, n))) {
            let mut memory = [0u64; 8];
            // SAFETY: the array is not used in any other way while the window is.
            let window = unsafe { Window::new(memory.as_mut_ptr().expose_provenance(), 64) };
            window.write(offset, &pattern[..length]).unwrap();
            let mut back = vec![0; length];
            window.read(offset, &mut back).unwrap();
            assert_eq!(back, pattern[..length]);

            let mut expected = [0; 64];
            expected[offset..][..length].copy_from_slice(&back);
            assert_eq!(memory.map(u64::to_ne_bytes).as_flattened(), expected);
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let mut memory = [0u64; 2];
        // SAFETY: the array is not used in any other way while the window is.
        let window = unsafe { Window::new(memory.as_mut_ptr().expose_provenance(), 16) };
        assert!(window.write(9, &[0; 8]).is_err());
        assert!(window.read(usize::MAX, &mut [0; 2]).is_err());
        assert!(window.load::<u64>(4).is_err());
        assert!(window.store(16, 0u8).is_err());
    }
}
