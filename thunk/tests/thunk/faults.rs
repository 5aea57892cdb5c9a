//! What the GPU reports when work goes wrong.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ptr;
use std::time::Duration;

use kfd_thunk::sys::aql::{AmdQueue, AmdSignal, FenceScope, Header, PacketType};
use kfd_thunk::sys::kfd::ExceptionCode;
use kfd_thunk::{Error, Gpu, Launch, Memory, MemoryFault, Packet, Queue};

use crate::harness::{
    MOMENT, PATIENCE, Rig, assert_fails, assert_runs_work, everywhere, everywhere_alone, in_lab,
    inapplicable, provokes, simulate,
};
use crate::machines::{KIB, machine};
use crate::queues::decrement;
use crate::signals::wake_a_sleeper;

/// Has the GPU read a signal at an address where nothing is mapped.
pub(crate) fn touch_unmapped(queue: &Queue, address: u64) {
    // SAFETY: the GPU can do nothing at an unmapped address but fault.
    unsafe { queue.publish(&[decrement(address)]) }.unwrap();
}

fn await_memory_fault(gpu: &Gpu) -> MemoryFault {
    match gpu.signal(1).unwrap().wait(PATIENCE) {
        Err(Error::MemoryFault(fault)) => *fault,
        other => panic!("expected a memory fault, got {other:?}"),
    }
}

#[test]
fn an_overrun_names_the_buffer_and_fails_every_wait() {
    everywhere_alone(|rig| {
        let gpu = rig.gpu();
        let (queue, event) = (gpu.queue().unwrap(), gpu.event().unwrap());
        let earlier = queue.batch().submit().unwrap();
        earlier.wait(PATIENCE).unwrap();
        gpu.check().unwrap();

        let buffer = gpu.alloc(Memory::GTT.label("weights"), 128 * KIB).unwrap();
        let end = buffer.address() + buffer.len() as u64;
        let overrun = || touch_unmapped(&queue, end + 64);
        let fault = wake_a_sleeper(rig, || await_memory_fault(&gpu), overrun);
        assert_eq!((fault.gpu, fault.address), (gpu.id(), end));
        let text = fault.to_string();
        assert!(text.contains("past the end of \"weights\""), "{text}");

        assert_fails!(gpu.check(), Error::MemoryFault(again) if *again == fault);
        assert_fails!(queue.check(), Error::MemoryFault(_));
        assert_fails!(event.wait(PATIENCE), Error::MemoryFault(_));
        earlier.wait(Duration::ZERO).unwrap();
    });
}

#[test]
fn a_write_to_read_only_memory_faults_and_changes_nothing() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let queue = gpu.queue().unwrap();
        let read_only = Memory::GTT.read_only();
        let refused = queue
            .batch()
            .decrement(&gpu.signal_in(read_only, None, 1).unwrap());
        assert_fails!(refused, Error::Invalid(_));
        let (signal, gate) = (gpu.alloc(read_only, 64).unwrap(), gpu.signal(1).unwrap());
        signal.write(0, &[1i64, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        queue.batch().after_all([&gate]).unwrap().submit().unwrap();
        // SAFETY: the packet names a signal that outlives the fault.
        unsafe { queue.publish(&[decrement(signal.address())]) }.unwrap();
        let work = queue.batch().submit().unwrap();
        gate.store(0).unwrap();
        assert_fails!(work.wait(PATIENCE), Error::MemoryFault(_));
        assert_fails!(work.is_complete(), Error::MemoryFault(_));
        assert_fails!(queue.batch().submit(), Error::MemoryFault(_));

        let fault = await_memory_fault(&gpu);
        assert_eq!(fault.address, signal.address() & !0xfff);
        assert_eq!(fault.buffer.unwrap().address, signal.address());
        let mut value = [0i64];
        signal.read(8, &mut value).unwrap();
        assert_eq!(value, [1]);
    });
}

#[test]
fn a_queue_fault_wakes_whoever_waits_for_its_work_however_indirectly() {
    provokes("AQL packet 1 is malformed");
    everywhere(|rig| {
        let gpu = rig.gpu();
        if !rig.audit.calls().contains(&"RUNTIME_ENABLE") {
            // Only a simulated board's driver is older than that call.
            return assert!(!in_lab());
        }
        let (first, second) = (gpu.queue().unwrap(), gpu.copy_queue().unwrap());
        let (gate, last) = (gpu.signal(1).unwrap(), gpu.signal(1).unwrap());
        first.batch().after_all([&gate]).unwrap().submit().unwrap();
        // SAFETY: the packet, of a type that does not exist, names nothing.
        unsafe { first.publish(&[Packet([77, 0, 0, 0, 0, 0, 0, 0])]) }.unwrap();
        let doomed = first.batch().submit().unwrap();
        second
            .batch()
            .after_all([&doomed])
            .unwrap()
            .submit()
            .unwrap();
        let behind = second.batch().fence(&last, 0).unwrap().submit().unwrap();

        let woken = wake_a_sleeper(rig, || last.wait(Duration::MAX), || gate.store(0).unwrap());
        assert_fails!(woken, Error::QueueFault(_));
        assert_fails!(behind.is_complete(), Error::QueueFault(_));
    });
}

#[test]
fn a_dropped_queue_fails_its_signals_until_they_are_stored_to() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (first, second) = (gpu.queue().unwrap(), gpu.queue().unwrap());
        let [gate, middle, last] = [(); 3].map(|()| gpu.signal(1).unwrap());
        let batch = first.batch().after_all([&gate]).unwrap();
        batch.decrement(&middle).unwrap().submit().unwrap();
        let woken = wake_a_sleeper(rig, || middle.wait(Duration::MAX), || drop(first));
        assert_fails!(woken, Error::QueueDestroyed);

        let submit = || {
            let batch = second.batch().after_all([&middle]).unwrap();
            batch.decrement(&last).unwrap().submit().unwrap();
        };
        assert_fails!(
            wake_a_sleeper(rig, || last.wait(Duration::MAX), submit),
            Error::QueueDestroyed
        );
        middle.store(1).unwrap();
        assert_fails!(middle.wait(MOMENT), Error::Timeout(_));
        middle.store(0).unwrap();
        last.wait(PATIENCE).unwrap();
    });
}

#[test]
fn a_malformed_packet_stops_its_own_queue_only() {
    provokes("AQL packet 1 is malformed");
    everywhere(|rig| {
        let gpu = rig.gpu();
        let queue = gpu.queue().unwrap();
        let earlier = queue.batch().submit().unwrap();
        let header = Header::new(PacketType(77), true, FenceScope::NONE, FenceScope::NONE);
        // SAFETY: the packet names nothing.
        unsafe { queue.publish(&[Packet([header.0.into(), 0, 0, 0, 0, 0, 0, 0])]) }.unwrap();
        let later = queue.batch().submit().unwrap();

        if rig.audit.calls().contains(&"RUNTIME_ENABLE") {
            let unsupported = 1 << (ExceptionCode::QUEUE_PACKET_UNSUPPORTED.0 - 1);
            assert_fails!(
                later.wait(PATIENCE),
                Error::QueueFault(fault) if (fault.packet, fault.exceptions) == (1, unsupported)
            );
            assert_fails!(queue.check(), Error::QueueFault(_));
        } else {
            // This driver or this firmware tells nobody.
            assert_fails!(later.wait(MOMENT), Error::Timeout(_));
        }
        earlier.wait(PATIENCE).unwrap();
        assert_runs_work(&gpu);
    });
}

/// Puts a code into a queue's inactive signal, as firmware would, and returns what was there.
fn post(queue: &Queue, code: u64) -> u64 {
    let word = |address: usize| ptr::with_exposed_provenance_mut::<u64>(address);
    let read_index = queue.arguments().read_pointer_address as usize;
    let state = read_index - offset_of!(AmdQueue, read_dispatch_id);
    // SAFETY: the queue keeps its `amd_queue_t` and that signal mapped, and lends no reference to them.
    unsafe {
        let signal = word(state + offset_of!(AmdQueue, queue_inactive_signal)).read_volatile();
        let value = word(signal as usize + offset_of!(AmdSignal, value));
        let before = value.read_volatile();
        value.write_volatile(code);
        before
    }
}

#[test]
fn the_idle_code_is_cleared_and_fails_nothing() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let work = queue.batch().after_all([&gate]).unwrap().submit().unwrap();
        post(&queue, 0x10);
        assert_fails!(work.wait(MOMENT), Error::Timeout(_));
        post(&queue, 0x10);
        queue.check().unwrap();
        assert_eq!(post(&queue, 0x10), 0);
        gate.store(0).unwrap();
        work.wait(PATIENCE).unwrap();
    });
}

#[test]
fn every_other_code_stops_the_queue_and_stays() {
    everywhere(|rig| {
        let queue = rig.gpu().queue().unwrap();
        for (code, reason) in [
            (0x1, "too little scratch memory"),
            (0x400, "too little scratch memory"),
            (0x12, "bad dimensions"),
            (0x100, "a malformed packet"),
            (0x8000_0000, "a trap"),
            // The return of scratch that was lent for one dispatch, which this library never does.
            (0x200, "code 0x200"),
        ] {
            post(&queue, code);
            assert_fails!(
                queue.check(),
                Error::QueueFault(f) if f.firmware_code == code && f.to_string().ends_with(reason)
            );
            assert_eq!(post(&queue, 0), code);
        }
    });
}

mod simulated {
    use std::path::Path;

    use kfd_sim::Fault;
    use kfd_thunk::door::Files;

    use super::*;
    use crate::harness::{Rig, eventually, in_own_process, simulate};
    use crate::machines::{desktop, machine, two_gpus};

    #[test]
    fn a_reset_fails_the_work_even_where_the_driver_gives_no_details() {
        for (kernel, details) in [("6.1.0", false), ("6.18.0", true)] {
            let board = machine("gfx1030", kernel, 4 * KIB);
            simulate(&board, &[Fault::GpuReset], |rig| {
                let gpu = rig.gpu();
                let queue = gpu.queue().unwrap();
                assert_fails!(
                    queue.batch().submit().unwrap().wait(PATIENCE),
                    Error::GpuReset(reset) if (reset.gpu, reset.memory_lost) == (gpu.id(), details)
                );
                assert_fails!(gpu.check(), Error::GpuReset(_));
            });
        }
    }

    #[test]
    fn a_fault_on_one_gpu_leaves_the_other_working() {
        simulate(&two_gpus(), &[], |rig| {
            let [faulty, sound] = [0, 1].map(|index| rig.kfd.acquire(index).unwrap());
            let queue = faulty.queue().unwrap();
            touch_unmapped(&queue, 0x1234_0000);
            let fault = await_memory_fault(&faulty);
            assert!(fault.not_present && fault.buffer.is_none(), "{fault}");

            sound.check().unwrap();
            assert_runs_work(&sound);
        });
    }

    #[test]
    fn a_fault_on_one_gpu_does_not_swallow_an_event_of_the_other() {
        simulate(&two_gpus(), &[], |rig| {
            let [faulty, sound] = [0, 1].map(|index| rig.kfd.acquire(index).unwrap());
            let (queue, event) = (faulty.queue().unwrap(), sound.event().unwrap());
            touch_unmapped(&queue, 0x1234_0000);
            await_memory_fault(&faulty);

            event.set().unwrap();
            event.wait(MOMENT).unwrap();
            assert_fails!(event.wait(MOMENT), Error::Timeout(_));
        });
    }

    #[test]
    fn a_fault_is_remembered_after_the_gpu_is_let_go() {
        simulate(&desktop(), &[], |rig| {
            let queue = rig.gpu().queue().unwrap();
            touch_unmapped(&queue, 0x1234_0000);
            // Nothing here waits, so the thunk has not yet heard of the fault.
            let log = || rig.audit.text(Path::new("/dev/kmsg")).unwrap();
            eventually(|| log().contains("page fault"));
            drop(queue);
            assert_fails!(rig.gpu().check(), Error::MemoryFault(_));
        });
    }

    #[test]
    fn a_fault_names_pages_that_one_of_two_borrowers_still_has() {
        let test = |rig: &Rig| {
            let (gpu, pages) = (rig.gpu(), rig.kfd.pages(256 * KIB).unwrap());
            // The other half keeps any buffer away from where the fault is to be.
            let half = ptr::NonNull::slice_from_raw_parts(pages.as_ptr().cast(), 128 * KIB);
            // SAFETY: the pages outlive both buffers, and no work uses them.
            let [kept, dropped] = [(); 2].map(|()| unsafe { gpu.borrow_svm(half) });
            let (kept, queue) = (kept.unwrap(), gpu.queue().unwrap());
            drop(dropped.unwrap());
            touch_unmapped(&queue, kept.address() + kept.len() as u64);
            let named = await_memory_fault(&gpu).buffer.map(|buffer| buffer.label);
            assert_eq!(named, Some("SVM range"));
        };
        in_own_process(|| simulate(&desktop(), &[], test));
    }

    #[test]
    fn a_stall_is_a_timeout() {
        for fault in [Fault::DeadDoorbell, Fault::LostWrites] {
            simulate(&desktop(), &[fault], |rig| {
                let queue = rig.gpu().queue().unwrap();
                let work = queue.batch().submit().unwrap();
                assert_fails!(work.wait(MOMENT), Error::Timeout(_));
                assert_eq!(queue.read_index().unwrap(), 0);
            });
        }
    }
}

#[test]
fn a_memory_fault_names_the_kernel_that_was_running() {
    let test = |rig: &Rig| {
        let gpu = rig.gpu();
        if gpu.gfx().to_string() != "gfx1102" {
            return inapplicable("the kernels are for gfx1102");
        }
        let module = gpu.load(include_bytes!("../kernels/steps.co")).unwrap();
        let (mut stream, _idle) = (gpu.stream().unwrap(), gpu.queue().unwrap());
        let data = gpu.alloc(Memory::GTT, 128 * KIB).unwrap();
        let at =
            |name, address| Launch::new(&module.kernel(name).unwrap(), [1], [1]).pointer(address);
        let overrun = at("swap_halves", data.address() + data.len() as u64);
        let fine = at("scale_add", data.address()).value(1u32).value(1u32);
        for launch in [&fine, &overrun, &fine] {
            // SAFETY: the GPU can do nothing at an unmapped address but fault.
            unsafe { stream.launch(launch) }.unwrap();
        }
        let text = stream.synchronize().unwrap_err().to_string();
        assert!(
            text.ends_with(r#", while running kernel "swap_halves""#),
            "{text}"
        );
    };
    match in_lab() {
        true => everywhere(test),
        false => simulate(&machine("gfx1102", "6.17.0", 4 * KIB), &[], test),
    }
}
