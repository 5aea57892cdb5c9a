//! What a client can see of each fault.

use std::sync::{Arc, mpsc};
use std::thread;

use kfd_sim::{Board, Fault, Sim};
use kfd_sys::Errno;
use kfd_sys::kfd::*;

use crate::common::{Client, GTT, VRAM, entry};
use crate::rig::*;

fn sim(board: &str, faults: &[Fault]) -> Sim {
    Sim::new(&Board::named(board).unwrap(), faults).unwrap()
}

/// Submits two barriers. Did the read pointer move, a signal in VRAM and one in GTT change, and the
/// interrupt come?
fn signs_of_life(sim: &Sim) -> [bool; 4] {
    let mut client = Client::ready(sim);
    let (rig, in_vram) = (Rig::aql(&mut client), signal(&mut client, VRAM, 1));
    let (in_gtt, event) = interrupting_signal(&mut client, GTT);
    rig.write(&barrier(in_vram));
    rig.submit(&barrier(in_gtt));
    await_doorbell(&client, &rig, 1);
    let woken = client.wait(&mut [entry(event, 0)], false, 0) == Ok(WaitResult::COMPLETE);
    [
        rig.read_index() == 2,
        value(in_vram) == 0,
        value(in_gtt) == 0,
        woken,
    ]
}

#[test]
fn each_silent_fault_has_its_own_signs() {
    for (board, fault, signs) in [
        ("x86-desktop", None, [true; 4]),
        ("x86-desktop", Some(Fault::DeadDoorbell), [false; 4]),
        (
            "x86-desktop",
            Some(Fault::DeadInterrupt),
            [true, true, true, false],
        ),
        (
            "x86-desktop",
            Some(Fault::LostWrites),
            [false, true, false, false],
        ),
        ("altra", None, [true; 4]),
        ("rpi5", None, [false; 4]),
        ("rk3588", None, [false; 4]),
    ] {
        let sim = sim(board, fault.as_slice());
        let booted = log(&sim);
        assert_eq!(signs_of_life(&sim), signs, "{board} with {fault:?}");
        assert_eq!(log(&sim), booted);
    }
}

#[test]
fn an_iommu_fault_is_logged_in_that_kernel_s_words() {
    for (board, words, decoded) in [
        (
            "rk3588",
            r"arm-smmu-v3 fc900000.iommu: \x090x0000010000000010",
            false,
        ),
        (
            "orion-o6",
            "arm-smmu-v3.0.auto: event: F_TRANSLATION client: 0000:c1:00.0 sid: 0xc100",
            true,
        ),
        (
            "x86-desktop",
            "amdgpu 0000:03:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT",
            false,
        ),
    ] {
        let sim = sim(board, &[Fault::SmmuFault]);
        assert_eq!(signs_of_life(&sim), [false; 4]);
        let log = log(&sim);
        assert!(
            log.contains(words) && log.contains("client:") == decoded,
            "{log}"
        );
    }
}

#[test]
fn the_orion_s_smmu_events_are_another_device_s() {
    let sim = sim("orion-o6", &[]);
    assert!(!log(&sim).contains("event"));
    assert_eq!(signs_of_life(&sim), [true; 4]);
    let log = log(&sim);
    assert!(
        log.contains("event 0x07 received:") && log.contains("client: 0000:01:00.0 sid: 0x100")
    );
}

#[test]
fn a_fault_and_a_reset_each_raise_their_own_event() {
    for (fault, words) in [
        (Fault::GpuFault, "page fault"),
        (Fault::GpuReset, "GPU reset begin!"),
    ] {
        let sim = sim("x86-desktop", &[fault]);
        let mut client = Client::ready(&sim);
        let kinds = [EventType::MEMORY, EventType::HW_EXCEPTION];
        let mut entries = kinds.map(|kind| entry(client.event(kind, false, 0).unwrap(), 0));
        Rig::aql(&mut client).submit(&barrier(0));
        assert_eq!(
            client.wait(&mut entries, false, u32::MAX),
            Ok(WaitResult::COMPLETE)
        );
        let blamed = [
            entries[0].memory_exception().gpu_id,
            entries[1].hw_exception().gpu_id,
        ];
        assert_eq!(
            blamed.map(|id| id == client.gpu_id),
            [fault == Fault::GpuFault, fault == Fault::GpuReset]
        );
        assert!(log(&sim).contains(words));
    }
}

#[test]
fn a_mes_timeout_is_logged() {
    let sim = sim("x86-desktop", &[Fault::MesTimeout]);
    let mut client = Client::ready(&sim);
    let request = Rig::request(&mut client, QueueType::COMPUTE_AQL, GTT);
    assert_eq!(client.call(request), Err(Errno::ETIMEDOUT));
    for words in [
        "amdgpu 0000:03:00.0: amdgpu: MES failed to respond",
        "type 0 failed. ret -110",
    ] {
        assert!(log(&sim).contains(words), "{}", log(&sim));
    }
}

#[test]
fn a_lockup_takes_only_the_thread_that_activates_a_queue() {
    let sim = Arc::new(sim("orion-o6", &[Fault::Lockup]));
    let (shared, (sender, receiver)) = (Arc::clone(&sim), mpsc::channel());
    let victim = thread::spawn(move || {
        let mut client = Client::ready(&*shared);
        let request = Rig::request(&mut client, QueueType::COMPUTE_AQL, GTT);
        client
            .call(CreateQueue {
                queue_percentage: 0,
                ..request
            })
            .unwrap();
        sender.send(request).unwrap();
        client.call(request)
    });
    let request = receiver.recv().unwrap();
    let client = Client::open(&*sim);
    // Had the victim's second queue been made, it would have taken one of these ids.
    for id in 1..100 {
        let idle = client
            .call(CreateQueue {
                queue_percentage: 0,
                ..request
            })
            .unwrap();
        assert_eq!(idle.queue_id, id);
        thread::yield_now();
    }
    assert!(!victim.is_finished());
}

#[test]
fn an_old_kernel_with_large_pages_oopses_in_acquire_vm() {
    let mut board = Board::named("rpi5").unwrap();
    board.kernel = "6.12.47+rpt-rpi-2712".to_owned();
    let sim = Arc::new(Sim::new(&board, &[]).unwrap());
    let shared = Arc::clone(&sim);
    let victim = thread::spawn(move || drop(Client::ready(&*shared)));
    eventually(|| log(&sim).contains("kfd_ioctl_acquire_vm"));
    assert!(log(&sim).contains("Internal error: Oops") && !victim.is_finished());
}
