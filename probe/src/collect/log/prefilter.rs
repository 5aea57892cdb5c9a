//! Passing over the quiet stretches of a long log.

use std::io::{self, ErrorKind, Read};
use std::sync::LazyLock;

use super::messages::MESSAGES;
use super::scan::Scanner;

/// This much is always read in full, so a paste never meets the prefilter.
const THOROUGH_BYTES: usize = 8 << 20;
const BLOCK_BYTES: usize = 64 << 10;

/// The prefilter looks at `GRAM` bytes at every `STRIDE`th position.
const GRAM: usize = 8;
const STRIDE: usize = 4;
/// An anchor this long holds one of those grams wherever it lies.
const SHORTEST_ANCHOR: usize = GRAM + STRIDE - 1;
const HASH_BITS: u32 = 18;

/// Whether a block has the anchor of any fault.
///
/// There are too many anchors for `aho-corasick`'s SIMD search, and its automaton takes a step for
/// each byte. This takes one for every four, and none waits for the one before.
struct Prefilter {
    hashes: Box<[u64; 1 << (HASH_BITS - 6)]>,
    /// Each gram, where it is in its anchor, and the anchor. Sorted.
    grams: Vec<([u8; GRAM], usize, &'static [u8])>,
}

static PREFILTER: LazyLock<Prefilter> = LazyLock::new(Prefilter::new);

fn hash(gram: [u8; GRAM]) -> usize {
    (u64::from_le_bytes(gram).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS)) as usize
}

impl Prefilter {
    fn new() -> Self {
        let (mut hashes, mut grams) = (Box::new([0; 1 << (HASH_BITS - 6)]), Vec::new());
        let troubles = MESSAGES.iter().filter(|message| message.topic.is_trouble());
        let anchors = troubles.map(|message| message.anchor().as_bytes());
        for anchor in anchors.filter(|anchor| anchor.len() >= SHORTEST_ANCHOR) {
            for (offset, &gram) in anchor.array_windows().take(STRIDE).enumerate() {
                hashes[hash(gram) / 64] |= 1 << (hash(gram) % 64);
                grams.push((gram, offset, anchor));
            }
        }
        grams.sort();
        Self { hashes, grams }
    }

    fn matches(&self, block: &[u8]) -> bool {
        let mut rest = block;
        while let Some(&gram) = rest.first_chunk() {
            let hash = hash(gram);
            if self.hashes[hash / 64] >> (hash % 64) & 1 != 0
                && self.confirms(gram, block, block.len() - rest.len())
            {
                return true;
            }
            rest = &rest[STRIDE..];
        }
        false
    }

    #[cold]
    fn confirms(&self, gram: [u8; GRAM], block: &[u8], at: usize) -> bool {
        let first = self.grams.partition_point(|row| row.0 < gram);
        let mut rows = self.grams[first..].iter().take_while(|row| row.0 == gram);
        rows.any(|&(_, offset, anchor)| at >= offset && block[at - offset..].starts_with(anchor))
    }
}

/// Gives the scanner the start of the input, and after that each block that has a fault's anchor,
/// with the block after it. What was read before an error has been scanned.
pub(super) fn scan_all(input: &mut dyn Read, scanner: &mut Scanner<'_>) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK_BYTES];
    let (mut filled, mut offset, mut had_match) = (0, 0, true);
    loop {
        let end = fill(input, &mut buffer, &mut filled);
        let cut = match end {
            Some(_) => filled,
            None => cut(&buffer),
        };
        // What lies past the cut is searched twice, since an anchor may lie across it.
        let has_match = offset < THOROUGH_BYTES || PREFILTER.matches(&buffer[..filled]);
        match has_match || had_match {
            true => scanner.feed(&buffer[..cut]),
            false => scanner.skip(&buffer[..cut]),
        }
        if let Some(end) = end {
            return end;
        }
        buffer.copy_within(cut.., 0);
        (filled, offset, had_match) = (filled - cut, offset.saturating_add(cut), has_match);
    }
}

/// Fills the buffer, or says how the input ended.
fn fill(input: &mut dyn Read, buffer: &mut [u8], filled: &mut usize) -> Option<io::Result<()>> {
    while *filled < buffer.len() {
        match input.read(&mut buffer[*filled..]) {
            Ok(0) => return Some(Ok(())),
            Ok(length) => *filled += length,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Some(Err(error)),
        }
    }
    None
}

/// After the last line, or if lines are run together after a word, leaving room for an anchor.
fn cut(block: &[u8]) -> usize {
    let most = &block[..block.len() - 64];
    let last = memchr::memrchr(b'\n', most).or_else(|| memchr::memrchr(b' ', most));
    last.map_or(most.len(), |last| last + 1)
}

#[test]
fn every_anchor_is_caught_at_every_offset() {
    let anchors = MESSAGES.iter().filter(|message| message.topic.is_trouble());
    for anchor in anchors.map(|message| message.anchor()) {
        for offset in (0..STRIDE).filter(|_| anchor.len() >= SHORTEST_ANCHOR) {
            let block = " ".repeat(offset) + anchor;
            assert!(PREFILTER.matches(block.as_bytes()), "{block:?}");
        }
    }
    assert!(!PREFILTER.matches(b"usb 1-1: device descriptor read/64, error -71; failed to assign"));
}

#[test]
fn every_format_compiles_and_has_an_anchor_that_can_be_found() {
    // Two of these come with other lines, and kfdprobe's own output is in no long log.
    let exempt = ["ESR = 0x", "PSP load ", "error["];
    for message in MESSAGES.iter() {
        message.pattern();
        let anchor = message.anchor();
        let is_prefiltered = message.topic.is_trouble() && !exempt.contains(&anchor);
        let shortest = if is_prefiltered { SHORTEST_ANCHOR } else { 2 };
        assert!(anchor.len() >= shortest, "{}", message.format);
    }
}
