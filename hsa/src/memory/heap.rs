//! Small allocations of VRAM, cut from larger blocks so that they cost no system call, and so that
//! the GPU maps them with large pages.

use std::collections::{BTreeMap, BTreeSet};

/// The size and the alignment of a block.
pub(super) const BLOCK_BYTES: usize = 2 << 20;
/// So many empty blocks are kept, or as many as are in use if that is more.
const SPARE_BLOCKS: usize = 2;

pub(super) struct Heap<B> {
    blocks: BTreeMap<u64, B>,
    /// The length of each free range, by its start. None crosses into another block.
    free: BTreeMap<u64, usize>,
    /// The same, shortest first.
    by_length: BTreeSet<(usize, u64)>,
}

impl<B> Default for Heap<B> {
    fn default() -> Self {
        Self {
            blocks: BTreeMap::new(),
            free: BTreeMap::new(),
            by_length: BTreeSet::new(),
        }
    }
}

fn block_of(address: u64) -> u64 {
    address - address % BLOCK_BYTES as u64
}

impl<B> Heap<B> {
    pub(super) fn add(&mut self, start: u64, block: B) {
        self.blocks.insert(start, block);
        self.insert(start, BLOCK_BYTES);
    }

    /// Takes the start of the shortest free range that is long enough.
    pub(super) fn take(&mut self, bytes: usize) -> Option<(u64, &B)> {
        let &(length, start) = self.by_length.range((bytes, 0)..).next()?;
        self.remove(start);
        if length > bytes {
            self.insert(start + bytes as u64, length - bytes);
        }
        Some((start, self.blocks.get(&block_of(start))?))
    }

    /// Undoes a [`take`](Self::take). Returns the blocks that are no longer worth keeping.
    pub(super) fn give_back(&mut self, mut start: u64, mut bytes: usize) -> Vec<B> {
        let (block, end) = (block_of(start), start + bytes as u64);
        if block_of(end) == block {
            bytes += self.remove(end);
        }
        if let Some((&before, &length)) = self.free.range(block..start).next_back()
            && before + length as u64 == start
        {
            (start, bytes) = (before, bytes + self.remove(before));
        }
        self.insert(start, bytes);
        match bytes {
            BLOCK_BYTES => self.trim(SPARE_BLOCKS.max(self.blocks.len() - self.empty().count())),
            _ => Vec::new(),
        }
    }

    /// Takes out the empty blocks but for so many.
    pub(super) fn trim(&mut self, kept: usize) -> Vec<B> {
        let surplus = Vec::from_iter(self.empty().skip(kept));
        let take_out = |start| {
            self.remove(start);
            self.blocks.remove(&start)
        };
        surplus.into_iter().filter_map(take_out).collect()
    }

    /// How many bytes the empty blocks have.
    pub(super) fn spare_bytes(&self) -> usize {
        self.empty().count() * BLOCK_BYTES
    }

    fn empty(&self) -> impl Iterator<Item = u64> {
        (self.by_length.range((BLOCK_BYTES, 0)..)).map(|&(_, start)| start)
    }

    fn insert(&mut self, start: u64, bytes: usize) {
        self.free.insert(start, bytes);
        self.by_length.insert((bytes, start));
    }

    /// Returns the length of the free range that started there, or 0.
    fn remove(&mut self, start: u64) -> usize {
        let bytes = self.free.remove(&start).unwrap_or(0);
        self.by_length.remove(&(bytes, start));
        bytes
    }
}

#[test]
fn ranges_never_overlap_and_all_come_back() {
    let (mut heap, mut live, mut seed) = (Heap::default(), BTreeMap::<u64, usize>::new(), 19u64);
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % below
    };
    // Neighbours, which must not be joined.
    let mut blocks = (1..).map(|number| number * BLOCK_BYTES as u64);
    for _ in 0..20_000 {
        if random(5) < 2 && !live.is_empty() || live.len() > 200 {
            let start = *live.keys().nth(random(live.len())).unwrap();
            heap.give_back(start, live.remove(&start).unwrap());
            continue;
        }
        let most = 1 << random(10);
        let bytes = (1 + random(most)) << 12;
        let (start, &block) = loop {
            match heap.take(bytes) {
                Some(taken) => break taken,
                None => blocks.next().map(|start| heap.add(start, start)).unwrap(),
            }
        };
        assert!(start >= block && start + bytes as u64 <= block + BLOCK_BYTES as u64);
        let before = live.range(..start + bytes as u64).next_back();
        assert!(before.is_none_or(|(other, length)| other + *length as u64 <= start));
        live.insert(start, bytes);
    }
    for (start, bytes) in live {
        heap.give_back(start, bytes);
    }
    assert_eq!(heap.spare_bytes(), SPARE_BLOCKS * BLOCK_BYTES);
    assert_eq!((heap.trim(0).len(), heap.blocks.len()), (SPARE_BLOCKS, 0));
}
