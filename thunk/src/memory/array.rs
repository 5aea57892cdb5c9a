//! Buffers that know the type of their elements.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use kfd_sys::Plain;

use crate::error::ensure;
use crate::{Buffer, Error, Gpu, Memory, Result};

/// A [`Buffer`] of `T`s, whose lengths and offsets count elements. Clones and slices share it.
///
/// A [`Stream`](crate::Stream) makes, writes and reads one in any kind of memory.
///
/// ```
/// use kfd_thunk::Memory;
///
/// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
/// let array = gpu.array::<f32>(Memory::GTT, 4)?;
/// array.write(&[1.0, 2.0, 3.0, 4.0])?;
/// assert_eq!(array.slice(1..3)?.read()?, [2.0, 3.0]);
/// assert!(array.write(&[5.0]).is_err());
/// # Ok::<(), kfd_thunk::Error>(())
/// ```
#[derive(Clone)]
pub struct Array<T> {
    buffer: Buffer,
    element: PhantomData<T>,
}

impl Gpu {
    /// [`alloc`](Self::alloc) for `len` elements, which may be none. Their values are unspecified.
    pub fn array<T: Plain>(&self, memory: Memory, len: usize) -> Result<Array<T>> {
        let bytes = len
            .checked_mul(size_of::<T>())
            .ok_or_else(|| too_long::<T>(len))?;
        self.alloc(memory, bytes.max(1))?.slice(0, bytes)?.cast()
    }
}

impl Buffer {
    /// The same memory as an array. It must be aligned for `T`, and a whole number of them long.
    pub fn cast<T: Plain>(&self) -> Result<Array<T>> {
        const { assert!(size_of::<T>() > 0, "an element has a size") };
        ensure!(
            self.len().is_multiple_of(size_of::<T>())
                && self.address().is_multiple_of(align_of::<T>() as u64),
            "{self:?} does not have the length and alignment of an array of {}",
            type_name::<T>()
        );
        Ok(Array {
            buffer: self.clone(),
            element: PhantomData,
        })
    }
}

impl<T: Plain> Array<T> {
    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.buffer.len() / size_of::<T>()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its bytes.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Some of its elements, which keep the whole alive.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        ensure!(
            start <= end && end <= self.len(),
            "{self:?} has no elements {start}..{end}"
        );
        let size = size_of::<T>();
        Ok(Self {
            buffer: self.buffer.slice(start * size, (end - start) * size)?,
            element: PhantomData,
        })
    }

    /// Its elements as they are now, if the CPU can reach them. It waits for no work.
    pub fn read(&self) -> Result<Vec<T>> {
        let mut values = self.blank()?;
        self.buffer.read(0, &mut values)?;
        Ok(values)
    }

    /// Sets all of its elements now, if the CPU can reach them. It waits for no work.
    pub fn write(&self, values: &[T]) -> Result<()> {
        self.check_len(values.len())?;
        self.buffer.write(0, values)
    }

    /// Room for a copy of it.
    pub(crate) fn blank(&self) -> Result<Vec<T>> {
        let (mut values, len) = (Vec::new(), self.len());
        values
            .try_reserve_exact(len)
            .map_err(|_| too_long::<T>(len))?;
        values.resize(len, T::default());
        Ok(values)
    }

    pub(crate) fn check_len(&self, len: usize) -> Result<()> {
        ensure!(
            len == self.len(),
            "cannot copy between {self:?} and {len} elements"
        );
        Ok(())
    }
}

fn too_long<T>(len: usize) -> Error {
    Error::Invalid(format!("memory cannot hold [{}; {len}]", type_name::<T>()))
}

impl<T: Plain> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, address) = (type_name::<T>(), self.buffer.address());
        write!(f, "Array({address:#x}, [{element}; {}])", self.len())
    }
}
