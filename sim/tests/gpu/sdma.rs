//! Copy queues.

use std::sync::atomic::Ordering::{Acquire, Release};

use kfd_sim::Sim;
use kfd_sys::Plain;
use kfd_sys::kfd::SvmFlags;
use kfd_sys::sdma::{self, Atomic, CacheControl, Fence, Fill, Poll, Timestamp, Trap, Write};

use crate::common::{Client, GTT, SVM_BLOCK, USERPTR, VRAM};
use crate::rig::*;

#[test]
fn data_moves_through_every_kind_of_memory() {
    const BYTES: u32 = 200_000;
    for gfx in ["gfx802", "gfx803", "gfx942", "gfx1030", "gfx1201"] {
        let sim = Sim::new(&board(&[gfx]), &[]).unwrap();
        let mut client = Client::ready(&sim);
        let (_other, rig) = (Rig::sdma(&mut client), Rig::sdma(&mut client));
        let [a, b, c] = [GTT, VRAM, USERPTR].map(|flags| client.shared(1 << 18, flags).address);
        let (done, event) = interrupting_signal(&mut client, GTT);
        let (major, mailbox) = (rig.major, word(done + 16).load(Acquire));
        if major >= 10 {
            rig.send(&[CacheControl::invalidate().as_bytes()]);
        }
        rig.send(&[
            Fill::new(major, a, 0xaabb_ccdd, BYTES + 8).as_bytes(),
            Write::new(major, a + 4, 2).as_bytes(),
            [1u32, 2].as_bytes(),
            sdma::Copy::new(major, b, a, BYTES + 8).as_bytes(),
            sdma::Copy::new(major, c, b, BYTES + 1).as_bytes(),
            Timestamp::new(done + 32).as_bytes(),
            Atomic::add(done + 8, -1).as_bytes(),
            Fence::new(major, mailbox, event).as_bytes(),
            Trap::new(event).as_bytes(),
        ]);
        await_event(&client, event);
        let words =
            [0, 4, 8, 12, BYTES - 4, BYTES].map(|offset| half(c + u64::from(offset)).load(Acquire));
        assert_eq!(
            words,
            [0xaabb_ccdd, 1, 2, 0xaabb_ccdd, 0xaabb_ccdd, 0xdd],
            "{gfx}"
        );
        assert!(value(done) == 0 && word(done + 32).load(Acquire) != 0);
        assert!(!log(&sim).contains("kfd-sim:"), "{}", log(&sim));
    }
}

/// The chips with a wide count are those to which ROCr's `CreateBlitSdma` sends one.
#[test]
fn a_copy_s_count_is_as_wide_as_the_chip_s() {
    const NARROW: u64 = 1 << 22;
    for (gfx, wide) in [
        ("gfx906", false),
        ("gfx90a", true),
        ("gfx942", true),
        ("gfx1030", true),
        ("gfx1102", true),
    ] {
        let sim = Sim::new(&board(&[gfx]), &[]).unwrap();
        let mut client = Client::ready(&sim);
        let rig = Rig::sdma(&mut client);
        let [from, to] = [GTT; 2].map(|flags| client.shared(NARROW + 4, flags).address);
        for offset in [0, NARROW] {
            half(from + offset).store(7, Release);
        }
        let mut copy = sdma::Copy::new(rig.major, to, from, 4);
        copy.count += NARROW as u32;
        rig.send(&[copy.as_bytes()]);
        eventually(|| rig.read_index() != 0);
        let arrived = [0, NARROW].map(|offset| half(to + offset).load(Acquire) == 7);
        assert_eq!(arrived, [true, wide], "{gfx}");
    }
}

#[test]
fn packets_wrap_around_the_ring() {
    for (gfx, read_pointer) in [("gfx803", 160_000 % RING_BYTES), ("gfx1102", 160_000)] {
        let sim = Sim::new(&board(&[gfx]), &[]).unwrap();
        let mut client = Client::ready(&sim);
        let (rig, count) = (Rig::sdma(&mut client), signal(&mut client, GTT, 0));
        let add_and_two_nops = [Atomic::add(count + 8, 1).as_bytes(), &[0; 8]].concat();
        for round in 1..=4 {
            rig.send(&[&add_and_two_nops.repeat(1000)]);
            eventually(|| value(count) == round * 1000);
        }
        eventually(|| rig.read_index() == read_pointer);
    }
}

#[test]
fn a_poll_waits_on_svm_memory_and_an_unknown_packet_halts() {
    let sim = Sim::new(&board(&["gfx1102"]), &[]).unwrap();
    let mut client = Client::ready(&sim);
    let (rig, gate) = (Rig::sdma(&mut client), client.anonymous(SVM_BLOCK));
    client
        .share_by_svm(gate, SVM_BLOCK, SvmFlags::GPU_ALWAYS_MAPPED)
        .unwrap();
    rig.send(&[
        Poll::new(gate, 7).as_bytes(),
        Fence::new(11, gate + 4, 8).as_bytes(),
        &[0xee; 4],
        &[0; 4],
    ]);
    settle(&mut client);
    assert_eq!(rig.read_index(), 0);
    half(gate).store(7, Release);
    settle(&mut client);
    assert_eq!((half(gate + 4).load(Acquire), rig.read_index()), (8, 40));
    assert!(log(&sim).contains("SDMA packet 0xeeeeeeee is illegal"));
}
