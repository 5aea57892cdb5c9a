//! The arguments that a launch has been given. Their memory is reused, since a runtime puts a new
//! launch together for every kernel.

use std::cell::RefCell;
use std::mem;
use std::ops::Range;

use crate::Buffer;

/// More than a thread is likely to have in hand at once.
const MOST_SPARE: usize = 16;

thread_local! {
    /// Empty lists.
    static SPARE: RefCell<Vec<(Vec<Given>, Vec<u8>)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Debug)]
pub(super) struct Arguments {
    pub given: Vec<Given>,
    /// The bytes of every value.
    pub values: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(super) enum Given {
    /// These of the values' bytes.
    Value(Range<usize>),
    Buffer(Buffer),
    Array {
        buffer: Buffer,
        element_bytes: u32,
        /// It must have an element for each work-item.
        covers_grid: bool,
    },
    Pointer(u64),
    /// This many bytes of LDS.
    Local(u32),
}

impl Arguments {
    #[inline]
    pub(super) fn new() -> Self {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        let (given, values) = spare.ok().flatten().unwrap_or_default();
        Self { given, values }
    }

    /// The buffers that they point to.
    pub(super) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.given.iter().filter_map(|given| match given {
            Given::Buffer(buffer) | Given::Array { buffer, .. } => Some(buffer),
            _ => None,
        })
    }
}

impl Drop for Arguments {
    #[inline]
    fn drop(&mut self) {
        // First, since dropping a global can run a destructor, which is a launch.
        self.given.clear();
        self.values.clear();
        _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MOST_SPARE {
                spare.push((mem::take(&mut self.given), mem::take(&mut self.values)));
            }
        });
    }
}
