//! Fails the first call to the driver, then the second, until none is left.

use std::collections::BTreeSet;

use kfd_sim::Outage;
use kfd_sys::Errno;
use kfd_sys::kfd::EventType;

use super::rig::*;
use crate::abi::*;
use crate::boundary::{Outcome, Ptr};
use crate::library::Library;

fn build_up(rig: &Rig, heap: &mut [u8]) -> Outcome {
    rig.start()?;
    rig.enable_runtime(0, false)?;
    rig.event(EventType::SIGNAL)?;
    rig.mapped(GPU, 4 * KIB, VRAM)?;
    rig.map(
        rig.alloc(GPU, 1 << 20, MemFlags::SCRATCH)?,
        8 * KIB,
        Ptr::NULL,
    )?;
    let cpu = address_of(heap);
    rig.register(cpu, heap.len() as u64)?;
    rig.map_on(cpu, heap.len() as u64, &[GPU])?;
    for kind in [QueueKind::SDMA, QueueKind::COMPUTE] {
        let ring = setup(rig.mapped(0, 4 * KIB, HOST)?, 4 * KIB);
        output(|made| rig.create_queue(GPU, kind, ring, Ptr::NULL, made))?;
    }
    Ok(())
}

#[test]
fn a_failed_call_is_explained_and_leaks_nothing() {
    let (board, mut heap) = (board(&["gfx1102"], "6.12.90", 4), vec![0u8; 100]);
    let mut refused = BTreeSet::new();
    for nth in 1.. {
        let rig = Rig::closed(&board, NO_SVM);
        rig.audit.fail_nth(nth, Errno::ENOMEM, Outage::Once);
        let outcome = build_up(&rig, &mut heap);
        rig.audit.recover();
        let Some(&call) = rig.audit.failed_calls().first() else {
            outcome.unwrap();
            rig.finish();
            break;
        };
        // The library does without the MMIO page, and without the render node's description.
        if let Err(failure) = outcome {
            let text = failure.reason.unwrap().text;
            assert!(text.contains("ENOMEM"), "call {nth}: {text}");
            refused.insert(call);
        }
        // The search for addresses gives back those that will not do. If that fails, they stay.
        if call != "munmap" {
            rig.finish();
        }
    }
    for call in [
        "ACQUIRE_VM",
        "CREATE_EVENT",
        "MAP_MEMORY_TO_GPU",
        "CREATE_QUEUE",
    ] {
        assert!(refused.contains(call), "{refused:?}");
    }
}

#[test]
fn what_rocr_tries_and_does_without_is_refused_in_silence() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 4), &[]);
    let taken = rig.alloc(0, 4 * KIB, MemFlags::ONLY_ADDRESS).unwrap();
    for (wish, status, words) in [
        (0, Status::INVALID_PARAMETER, "needs an address"),
        (taken, Status::ERROR, "in use"),
    ] {
        let ask = |flags| {
            rig.allocate(
                0,
                4 * KIB,
                0,
                flags | MemFlags::FIXED_ADDRESS,
                ptr(&mut { wish }),
            )
        };
        assert_eq!(silent(ask(MemFlags::ONLY_ADDRESS)), status);
        assert_eq!(refusal(ask(HOST), words), status);
    }
    assert_eq!(
        silent(rig.wait(&[Ptr::NULL], true, 1, Ptr::NULL)),
        Status::INVALID_HANDLE
    );
    for call in [
        Library::set_event,
        Library::reset_event,
        Library::check_event,
        Library::destroy_event,
    ] {
        assert_eq!(silent(call(&rig, Ptr::NULL)), Status::INVALID_HANDLE);
    }
}
