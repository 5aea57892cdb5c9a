use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use kfd_sys::kfd::EventType;

use super::rig::*;
use crate::abi::*;
use crate::boundary::Ptr;

#[test]
fn data_goes_through_vram_and_back_on_every_kind_of_machine() {
    for (chip, kernel, pages) in [
        ("gfx802", "6.1.0", 4),
        ("gfx803", "6.12.90", 64),
        ("gfx906", "6.1.150", 16),
        ("gfx942", "6.14.0", 4),
        ("gfx1030", "6.6.60", 4),
        ("gfx1201", "7.3.0", 16),
    ] {
        let rig = Rig::new(&board(&[chip], kernel, pages), NO_SVM);
        let mut heap = vec![0u8; 5000];
        let (from, vram) = (
            rig.mapped(0, 8 * KIB, PINNED).unwrap(),
            rig.mapped(GPU, 8 * KIB, VRAM).unwrap(),
        );
        at(from).write_all([0x5au8; 5000]).unwrap();
        let cpu = address_of(&mut heap);
        rig.register(cpu, 5000).unwrap();
        let to = rig.map_on(cpu, 5000, &[GPU]).unwrap();

        rig.copy(GPU, vram, from, 5000).unwrap();
        rig.copy(GPU, to, vram, 5000).unwrap();
        rig.unmap(cpu).unwrap();
        rig.deregister(cpu).unwrap();
        assert_eq!(heap, [0x5a; 5000], "{chip}");
        rig.finish();
    }
}

#[test]
fn mapping_to_nodes_takes_memory_from_the_others() {
    let rig = Rig::new(&board(&["gfx1100", "gfx1030"], "6.12.90", 4), &[]);
    let host = rig.mapped(0, 4 * KIB, HOST).unwrap();
    assert_eq!(rig.nodes_with(host), [1, 2]);
    rig.map_on(host, 4 * KIB, &[2, 2]).unwrap();
    assert_eq!(rig.nodes_with(host), [2]);
    assert_eq!(
        refusal(rig.map_on(host, 4 * KIB, &[1, 0]), "node 0 is not a GPU"),
        Status::ERROR
    );
    assert_eq!(rig.nodes_with(host), [2]);
    assert_eq!(
        refusal(rig.free(host), "still mapped on node 2"),
        Status::ERROR
    );

    // These two have no link, so VRAM stays with its owner.
    let vram = rig.mapped(2, 4 * KIB, VRAM).unwrap();
    assert_eq!(rig.nodes_with(vram), [2]);
    // Either GPU can interrupt.
    rig.copy(2, vram, host, 8).unwrap();
    rig.map_on(host, 4 * KIB, &[1]).unwrap();
    rig.copy(1, host + 8, host, 8).unwrap();
    rig.finish();
}

#[test]
fn registrations_at_one_address_all_last_until_the_last_ends() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 4), NO_SVM);
    let (before, mut heap) = (rig.live(), vec![0u8; 20_000]);
    let cpu = address_of(&mut heap);
    let [short, long] = [100, 20_000].map(|bytes| {
        rig.register(cpu, bytes).unwrap();
        rig.map_on(cpu, bytes, &[GPU]).unwrap()
    });
    assert_eq!({ rig.info(cpu + 50).unwrap().gpu_address }, short);
    assert_eq!({ rig.info(cpu + 19_999).unwrap().gpu_address }, long);
    assert_eq!({ rig.info(long + 19_999).unwrap().cpu_address }, cpu);

    // Nothing says which of the two this is.
    rig.unmap(cpu).unwrap();
    rig.deregister(cpu).unwrap();
    assert_eq!(
        [short, long].map(|each| rig.nodes_with(each)),
        [[GPU], [GPU]]
    );
    rig.unmap(cpu).unwrap();
    rig.deregister(cpu).unwrap();
    assert_eq!(rig.live(), before);
    assert_eq!(
        refusal(rig.deregister(cpu), "nothing is"),
        Status::MEMORY_NOT_REGISTERED
    );
}

#[test]
fn addresses_are_used_again_and_aligned_to_the_size() {
    in_own_process(|| {
        let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 4), &[]);
        let mut seen = BTreeSet::new();
        for round in 0..200 {
            // The simulator reserves whole pages of the host's, and these differ even in pages of 64K.
            let bytes = [4, 68, 256, 3072][round % 4] * KIB;
            let address = rig.alloc(GPU, bytes, VRAM).unwrap();
            assert!(
                address.is_multiple_of(1 << bytes.ilog2().min(21)),
                "{bytes:#x} at {address:#x}"
            );
            rig.free(address).unwrap();
            seen.insert(address);
        }
        assert_eq!(seen.len(), 4, "{seen:x?}");
        let aligned = output(|address| rig.allocate(GPU, 4 * KIB, 1 << 30, VRAM, address)).unwrap();
        assert!(aligned.is_multiple_of(1 << 30));
    });
}

#[test]
fn absurd_sizes_and_addresses_are_refused_and_lose_nothing() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 16), &[]);
    let before = rig.live();
    let kinds = [
        HOST,
        PINNED,
        VRAM,
        VRAM | MemFlags::NO_ADDRESS,
        MemFlags::SCRATCH,
        HOST | MemFlags::AQL_QUEUE_MEMORY,
    ];
    for huge in [1 << 47, 1 << 63, u64::MAX - 4095] {
        for flags in kinds {
            assert!(rig.alloc(GPU, huge, flags).is_err(), "{flags:?}");
            let mut address = huge;
            let fixed = flags.difference(MemFlags::NO_ADDRESS) | MemFlags::FIXED_ADDRESS;
            assert!(
                rig.allocate(GPU, 64 * KIB, 0, fixed, ptr(&mut address))
                    .is_err()
            );
        }
        assert!(
            output(|address| rig.allocate(0, 4 * KIB, 1 << huge.ilog2(), HOST, address)).is_err()
        );
        assert!(rig.register(u64::MAX, huge).is_err() && rig.register(4096, huge).is_err());
        assert!(rig.map(huge, huge, Ptr::NULL).is_err() && rig.info(huge).is_err());
    }
    assert_eq!(rig.live(), before);
}

#[test]
fn a_debugger_reads_vram_and_scratch() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 4), &[]);
    let host = rig.mapped(0, 4 * KIB, HOST).unwrap();
    let vram = rig.mapped(GPU, 4 * KIB, VRAM).unwrap();
    let scratch = rig.alloc(GPU, 1 << 20, MemFlags::SCRATCH).unwrap();
    rig.map(scratch, 4 * KIB, Ptr::NULL).unwrap();
    at(host).write(0x1234u32).unwrap();
    let (debugger, mut seen) = (File::open("/proc/self/mem").unwrap(), [0; 4]);
    for address in [vram, scratch] {
        rig.copy(GPU, address, host, 4).unwrap();
        // A kernel may override the protection only for an attached debugger, which this is not.
        // SAFETY: it only lets this test's own page be read.
        let status = unsafe { libc::mprotect(address as _, 1, libc::PROT_READ) };
        assert_eq!(status, 0);
        debugger.read_exact_at(&mut seen, address).unwrap();
        assert_eq!(u32::from_ne_bytes(seen), 0x1234);
    }
    rig.unmap(scratch).unwrap();
    rig.finish();
}

#[test]
fn pieces_of_scratch_can_share_a_large_page() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 64), &[]);
    let host = rig.mapped(0, 4 * KIB, HOST).unwrap();
    let base = rig.alloc(GPU, 1 << 20, MemFlags::SCRATCH).unwrap();
    assert_eq!(
        refusal(rig.alloc(GPU, 1 << 20, MemFlags::SCRATCH), "already"),
        Status::NO_MEMORY
    );
    let (before, boundary) = (rig.live(), base + 132 * KIB);
    rig.map(base, 132 * KIB, Ptr::NULL).unwrap();
    rig.map(boundary, 200 * KIB, Ptr::NULL).unwrap();
    assert_eq!(
        refusal(rig.map(boundary - 4096, 8192, Ptr::NULL), "mapped already"),
        Status::ERROR
    );

    at(host).write(0x1234u32).unwrap();
    rig.copy(GPU, boundary, host, 4).unwrap();
    rig.unmap(base).unwrap();
    rig.copy(GPU, host + 4, boundary, 4).unwrap();
    assert_eq!(at::<u32>(host + 4).read().unwrap(), 0x1234);
    rig.unmap(boundary).unwrap();
    assert_eq!(rig.live().handles, before.handles);
    rig.finish();
}

#[test]
fn a_fault_is_reported_at_its_true_address_with_large_pages() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 64), &[]);
    let (fault, host) = (
        rig.event(EventType::MEMORY).unwrap(),
        rig.mapped(0, 64 * KIB, HOST).unwrap(),
    );
    rig.start_copy(GPU, host, host + 64 * KIB, 4).unwrap();
    rig.wait(&[fault], true, u32::MAX, Ptr::NULL).unwrap();
    let details = fault.field::<AccessFault>(std::mem::offset_of!(Event, details));
    let AccessFault { node, address, .. } = details.read().unwrap();
    assert_eq!((node, address), (GPU, host + 64 * KIB));
}

#[test]
fn a_list_of_nodes_outlasts_the_memory_that_it_describes() {
    let rig = Rig::new(&board(&["gfx1100", "gfx1030"], "6.12.90", 4), NO_SVM);
    let mut heap = vec![0u8; 100];
    let cpu = address_of(&mut heap);
    let lock_and_ask = || {
        rig.register(cpu, 100).unwrap();
        rig.map_on(cpu, 100, &[GPU]).unwrap();
        let list = rig.info(cpu).unwrap().mapped;
        rig.unmap(cpu).unwrap();
        rig.deregister(cpu).unwrap();
        list
    };
    let list = lock_and_ask();
    assert_eq!(list.read_all(2).unwrap(), [1, 2]);
    assert_eq!(lock_and_ask().address(), list.address());
}

#[test]
fn a_fine_grained_lock_does_not_get_a_coarse_userptr() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 4), NO_SVM);
    let (before, mut heap) = (rig.live(), vec![0u8; 100]);
    let cpu = address_of(&mut heap);
    let grains = [
        MemFlags::COARSE_GRAIN,
        MemFlags::empty(),
        MemFlags::COARSE_GRAIN,
    ];
    let given = grains.map(|grain| {
        rig.register_with_flags(cpu, 100, HOST | grain).unwrap();
        let address = rig.map_on(cpu, 100, &[GPU]).unwrap();
        rig.info(address).unwrap().flags
    });
    assert_eq!(
        given,
        [MemFlags::COARSE_GRAIN, MemFlags::empty(), MemFlags::empty()]
    );
    for _ in grains {
        rig.unmap(cpu).unwrap();
        rig.deregister(cpu).unwrap();
    }
    assert_eq!(rig.live(), before);
}
