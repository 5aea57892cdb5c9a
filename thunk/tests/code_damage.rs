//! Damaged code never panics the reader, and never has it allocate what a header merely declares.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use kfd_thunk::code::{CodeError, CodeObject};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const FILES: [&[u8]; 5] = [
    include_bytes!("kernels/globals.co"),
    include_bytes!("kernels/ids-v4.co"),
    include_bytes!("kernels/lds.co"),
    include_bytes!("kernels/undefined.co"),
    include_bytes!("kernels/scale.hsaco"),
];

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only counts, and leaves the rest to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller has the same duty.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller has the same duty.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Reads a file, and holds whatever is accepted to the promises that a loader relies on.
fn read(file: &[u8]) -> Result<(), CodeError> {
    ALLOCATED.set(0);
    let object = CodeObject::select(file, &"gfx1102".parse().unwrap());
    assert!(ALLOCATED.get() <= 1024 + 8 * file.len());

    let object = object?;
    let fits = |offset: u64, bytes: u64| offset + bytes <= object.image_bytes() as u64;
    for kernel in object.kernels() {
        assert!(fits(kernel.descriptor_offset, 64));
        assert!((kernel.arguments.iter()).all(|a| a.offset + a.bytes <= kernel.argument_bytes));
    }
    assert!(object.globals().iter().all(|g| fits(g.offset, g.bytes)));
    object.write_image(u64::MAX << 12, |offset, piece| {
        assert!(fits(offset as u64, piece.len() as u64));
        Ok(())
    })
}

#[test]
fn every_truncation_is_refused() {
    for file in FILES {
        for length in 0..file.len() {
            assert!(read(&file[..length]).is_err(), "at {length}");
        }
    }
}

/// Sizes at the edges, and MessagePack's longest array, map and string.
fn damage() -> impl Strategy<Value = Vec<u8>> {
    let edges = vec![0, 1, 1 << 31, u32::MAX.into(), 1 << 40, 1 << 63, u64::MAX];
    prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        select(edges).prop_map(|word| word.to_le_bytes().to_vec()),
        select(vec![0xdd, 0xdf, 0xdb, 0xce])
            .prop_map(|marker| vec![marker, 0xff, 0xff, 0xff, 0xff]),
        (1..2000usize).prop_map(|depth| vec![0x91; depth]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(0x006b_6664),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn mutations_are_read_or_refused(
        file in 0..FILES.len(),
        edits in prop::collection::vec((any::<Index>(), any::<bool>(), damage()), 1..4),
    ) {
        let mut file = FILES[file].to_vec();
        for (place, aligned, bytes) in edits {
            let start = place.index(file.len()) & if aligned { !7 } else { !0 };
            file[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
        }
        if let Err(error) = read(&file) {
            prop_assert!(!error.to_string().is_empty());
        }
    }
}
