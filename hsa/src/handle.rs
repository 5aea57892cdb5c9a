//! Handles are numbers with a tag, and never pointers, so that a wrong one is always noticed.
//! Signals and queues are the exceptions, since the GPU reads them.

/// What a handle stands for.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Agent = 0x41,
    Cache,
    Isa,
    Wavefront,
    Pool,
    Group,
    Physical,
    Reader,
    Executable,
    Loaded,
    Symbol,
}

const NUMBER_BITS: u32 = 56;
/// The low bits of a handle that [is in](Tag::within) something else.
const INDEX_BITS: u32 = 24;

impl Tag {
    pub(crate) fn handle(self, number: u64) -> u64 {
        (self as u64) << NUMBER_BITS | number
    }

    /// The number in a handle, if it has this tag.
    pub(crate) fn number(self, handle: u64) -> Option<u64> {
        (handle >> NUMBER_BITS == self as u64).then_some(handle & ((1 << NUMBER_BITS) - 1))
    }

    /// The handle of an item of `owner`'s.
    pub(crate) fn within(self, owner: u64, index: usize) -> u64 {
        self.handle((owner as u32 as u64) << INDEX_BITS | index as u64)
    }

    /// Undoes [`within`](Self::within), given the owner's tag.
    pub(crate) fn split(self, handle: u64, owner: Self) -> Option<(u64, usize)> {
        let number = self.number(handle)?;
        let index = number & ((1 << INDEX_BITS) - 1);
        Some((owner.handle(number >> INDEX_BITS), index as usize))
    }
}

/// Things that have handles. None is given out twice, so a stale one is noticed too.
pub(crate) struct Handles<T> {
    made: u64,
    pub live: std::collections::BTreeMap<u64, T>,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        let live = Default::default();
        Self { made: 0, live }
    }
}

impl<T> Handles<T> {
    pub(crate) fn add(&mut self, tag: Tag, item: T) -> u64 {
        self.made += 1;
        self.live.insert(tag.handle(self.made), item);
        tag.handle(self.made)
    }
}
