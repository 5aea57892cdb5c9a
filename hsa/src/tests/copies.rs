//! The order of copies, and memory that the program lends.

use super::rig::{Rig, address_of, board, memory, output, ptr, refusal};
use crate::abi::{Dim3, Direction, Pitched, Status};
use crate::boundary::Ptr;

/// With and without PCIe atomics, and with kernels in place of SDMA.
fn rigs() -> [Rig; 3] {
    let mut board = board(&["gfx1102"], 16);
    let without = Rig::new(&board, &[]);
    board.pcie_atomics = true;
    [
        without,
        Rig::new(&board, &[]),
        Rig::new(&board, &[("HSA_ENABLE_SDMA", "0")]),
    ]
}

#[test]
fn one_signal_counts_many_copies_that_wait_for_another() {
    const ROWS: u64 = 40;
    for rig in rigs() {
        let gpu = rig.gpus[0];
        let [from, vram] = [rig.cpu, gpu].map(|agent| rig.alloc(agent, 4096).unwrap());
        let [gate, done] = [1, ROWS as i64].map(|value| rig.make_signal(value).unwrap());
        for row in 0..ROWS {
            let ends = [(vram + 4 * row, gpu), (from + 4 * row, rig.cpu)];
            rig.copy_async(ends, 4, (1, ptr(&mut [gate])), done, None)
                .unwrap();
        }
        // Only now is there anything to copy.
        memory(from).write_all(1..=ROWS as u32).unwrap();
        assert_eq!(rig.slot(done).unwrap().load(), ROWS as i64);
        rig.slot(gate).unwrap().store(0).unwrap();
        rig.await_value(done, 0);

        let mut back = [0u32; ROWS as usize];
        rig.copy(address_of(&mut back), vram, size_of_val(&back))
            .unwrap();
        assert_eq!(back[..], Vec::from_iter(1..=ROWS as u32));
        rig.finish();
    }
}

/// The call must return while the copy is held back, however many rows there are.
#[test]
fn a_box_of_any_shape_is_copied_and_nothing_else() {
    // Its size, its pitch, and its first byte in a row of the destination and of the source.
    let shapes = [
        ([5, 5000, 2], 8, [1, 3]),
        ([1200, 3, 3], 1216, [4, 16]),
        ([4800, 2, 1], 4832, [32, 0]),
        ([24, 7, 1], 24, [0, 0]),
    ];
    for rig in rigs() {
        for ([width, rows, layers], pitch, firsts) in shapes {
            let bytes = (pitch * rows * layers) as usize;
            let [to, from] = [(); 2].map(|()| rig.alloc(rig.cpu, bytes).unwrap());
            let [gate, done] = [1, 1].map(|value| rig.make_signal(value).unwrap());
            let dim = |x, y, z| [Dim3 { x, y, z }];
            let copy = |width| {
                let (pitch, slice) = (pitch.into(), (pitch * rows).into());
                let mut bases = [to, from].map(|base| [Pitched { base, pitch, slice }]);
                let mut offsets = firsts.map(|x| dim(x, 0, 0));
                rig.copy_rectangle(
                    [0, 1].map(|end| (ptr(&mut bases[end]), ptr(&mut offsets[end]))),
                    ptr(&mut dim(width, rows, layers)),
                    (rig.gpus[0], Direction::DeviceToHost),
                    (1, ptr(&mut [gate])),
                    done,
                )
            };
            assert_eq!(
                refusal(copy(width + 1), "longer than its pitch"),
                Status::INVALID_ARGUMENT
            );
            copy(width).unwrap();
            let data = Vec::from_iter((0..bytes).map(|index| (index % 255 + 1) as u8));
            memory(from).write_all(data.iter().copied()).unwrap();
            rig.slot(gate).unwrap().store(0).unwrap();
            rig.await_value(done, 0);
            let wanted = (0..bytes as u32).map(|index| {
                match (firsts[0]..firsts[0] + width).contains(&(index % pitch)) {
                    true => data[(index + firsts[1] - firsts[0]) as usize],
                    false => 0,
                }
            });
            assert!(
                memory::<u8>(to)
                    .read_all(bytes)
                    .unwrap()
                    .into_iter()
                    .eq(wanted)
            );
        }
        rig.finish();
    }
}

#[test]
fn the_cpu_copies_locked_memory_that_is_named_by_its_alias() {
    let rig = Rig::new(&board(&["gfx1102"], 4), &[("HSA_USE_SVM", "0")]);
    let (mut data, to) = ([1u32, 9], rig.alloc(rig.cpu, 4).unwrap());
    let host = address_of(&mut data);
    // The second shares a page with the first, so it cannot keep its address.
    let [_, alias] = [host, host + 4]
        .map(|host| output(|to| rig.lock_memory((host, 4), (0, Ptr::NULL), None, to)).unwrap());
    assert_ne!(alias, host + 4);
    rig.transfer((to, rig.cpu), (alias, rig.cpu), 4).unwrap();
    assert_eq!(memory::<u32>(to).read().unwrap(), 9);
    rig.finish();
}

/// Two of HIP's threads may copy from one buffer at once.
#[test]
fn locks_at_one_address_last_until_the_last_unlock() {
    let rig = Rig::new(&board(&["gfx1102"], 4), &[("HSA_USE_SVM", "0")]);
    let (gpu, mut data) = (rig.gpus[0], vec![9u8; 40_000]);
    let (host, vram) = (address_of(&mut data), rig.alloc(gpu, 40_000).unwrap());
    let lock = |bytes| {
        output(|alias| rig.lock_memory((host, bytes), (0, Ptr::NULL), None, alias)).unwrap()
    };
    let [short, long, again] = [100, 40_000, 50].map(lock);
    assert!(long != short && again == short);
    for (alias, bytes) in [(again, 50), (long, 40_000), (short, 100)] {
        rig.transfer((vram, gpu), (alias, rig.cpu), bytes).unwrap();
        rig.unlock_memory(host).unwrap();
    }
    refusal(rig.unlock_memory(host), "nothing is locked");
    let pinned = rig.alloc(rig.cpu, 4096).unwrap();
    rig.unlock_memory(pinned).unwrap();
    let mut back = vec![0u8; 40_000];
    rig.copy(address_of(&mut back), vram, 40_000).unwrap();
    assert_eq!(back, data);
    rig.finish();
}

/// As on a Pi 5, whose addresses have 47 bits and whose kernel has no working SVM.
#[test]
fn without_svm_memory_inside_the_aperture_keeps_its_address() {
    let rig = Rig::new(&board(&["gfx1102"], 16), &[("HSA_USE_SVM", "0")]);
    let (gpu, pages) = (rig.gpus[0], rig.kfd.pages(1 << 16).unwrap());
    let (host, vram) = (
        pages.as_ptr().addr().get() as u64 + 12,
        rig.alloc(gpu, 8).unwrap(),
    );
    assert_eq!(
        output(|alias| rig.lock_memory((host, 20_000), (0, Ptr::NULL), None, alias)).ok(),
        Some(host)
    );
    rig.fill(vram, 5, 2).unwrap();
    rig.transfer((host + 19_992, rig.cpu), (vram, gpu), 8)
        .unwrap();
    assert_eq!(memory::<[u32; 2]>(host + 19_992).read().unwrap(), [5, 5]);
    rig.finish();
}

#[test]
fn a_copy_or_a_fill_past_an_allocations_pages_is_refused() {
    let rig = Rig::new(&board(&["gfx1102"], 4), &[]);
    let (vram, mut host) = (rig.alloc(rig.gpus[0], 4000).unwrap(), [0u8; 8192]);
    let copied = rig.copy(vram + 8, address_of(&mut host), 4089);
    assert_eq!(
        refusal(copied, "ends after 4088 bytes"),
        Status::INVALID_ALLOCATION
    );
    assert_eq!(
        refusal(rig.fill(vram, 0, usize::MAX), "ends after"),
        Status::INVALID_ALLOCATION
    );
    rig.finish();
}
