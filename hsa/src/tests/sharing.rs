//! The same memory at two addresses: virtual memory, and IPC handles.

use super::rig::{Rig, address_of, board, memory, output, ptr, refusal};
use crate::abi::{AccessRequest, MemoryType, Permission, Status};
use crate::boundary::Ptr;

const PIECE: usize = 1 << 16;

fn words(rig: &Rig, address: u64, count: usize) -> Vec<u32> {
    let mut words = vec![0; count];
    rig.copy(address_of(&mut words), address, 4 * count)
        .unwrap();
    words
}

#[test]
fn memory_outlives_its_handle_and_can_be_mapped_twice() {
    let rig = Rig::new(&board(&["gfx1102"], 64), &[]);
    let (gpu, piece) = (rig.gpus[0], PIECE as u64);
    let start = output(|to| rig.reserve(to, 3 * PIECE, 0, 1 << 24, 0)).unwrap();
    assert!(start.is_multiple_of(1 << 24));
    let handle =
        output(|to| rig.create_physical(rig.first_pool(gpu), PIECE, MemoryType::PINNED, to))
            .unwrap();
    for address in [start, start + piece] {
        rig.map_physical((address, PIECE), 0, handle).unwrap();
    }
    refusal(
        rig.map_physical((start, PIECE), 0, handle),
        "mapped there already",
    );
    rig.release_physical(handle).unwrap();
    assert_eq!(
        refusal(rig.release_physical(handle), "no handle"),
        Status::INVALID_ALLOCATION
    );
    let mut request = [AccessRequest {
        permission: Permission::RW,
        agent: gpu,
    }];
    refusal(
        rig.set_access((start, 3 * PIECE), ptr(&mut request), 1),
        "have 131072 bytes",
    );
    rig.set_access((start, 2 * PIECE), ptr(&mut request), 1)
        .unwrap();

    rig.fill(start + piece - 4, 6, 2).unwrap();
    assert_eq!(
        [start, start + 2 * piece - 4].map(|address| words(&rig, address, 1)[0]),
        [6, 6]
    );
    assert_eq!(
        refusal(rig.unreserve(start, 3 * PIECE), "still mapped"),
        Status::RESOURCE_FREE
    );
    assert_eq!(
        output(|to| rig.retain_physical(to, start + 8)).ok(),
        Some(handle)
    );
    rig.unmap_physical(start, 2 * PIECE).unwrap();
    rig.unreserve(start, 3 * PIECE).unwrap();
    rig.finish();
}

#[test]
fn an_ipc_handle_opens_its_own_allocation_until_that_is_freed() {
    // With a large BAR the CPU would get the dma-buf too, which only the lab can map.
    let mut board = board(&["gfx1102"], 4);
    board.gpus[0].bar_bytes = 256 << 20;
    let rig = Rig::new(&board, &[]);
    let [neighbour, shared] = [(); 2].map(|()| rig.alloc(rig.gpus[0], 100).unwrap());
    rig.fill(neighbour, 1, 25)
        .and(rig.fill(shared, 2, 25))
        .unwrap();
    refusal(
        output(|to| rig.create_ipc(shared + 4, 96, to)),
        "no allocation is exactly",
    );
    let mut handle = [output(|to| rig.create_ipc(shared, 100, to)).unwrap()];
    let handle = ptr(&mut handle);
    let attach = || output(|to| rig.attach(handle, 100, (0, Ptr::NULL), to));

    let attached = attach().unwrap();
    assert!(attached != shared && words(&rig, attached, 25) == [2; 25]);
    rig.fill(attached, 3, 1).unwrap();
    assert_eq!(words(&rig, shared, 2), [3, 2]);
    refusal(rig.free(attached), "nothing is allocated");
    refusal(rig.detach(shared), "nothing is attached");
    rig.detach(attached).unwrap();

    let secret = memory::<u8>(handle.address() as u64 + 8);
    let flip = || secret.write(!secret.read().unwrap()).unwrap();
    flip();
    assert_eq!(refusal(attach(), "has freed"), Status::INVALID_ARGUMENT);
    flip();
    rig.free(shared).unwrap();
    refusal(attach(), "has freed");
    rig.empty();
    refusal(attach(), "has ended");
    rig.finish();
}
