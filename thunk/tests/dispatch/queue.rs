//! What a dispatch does to its queue: caches, scratch, ownership and timestamps.

use std::thread;
use std::time::Duration;

use kfd_thunk::raw::Placement;
use kfd_thunk::sys::aql::{AmdQueue, pm4_legacy_slot};
use kfd_thunk::{Errno, Error, Gpu, Launch, Queue, QueueOptions, Signal};

use crate::{PATIENCE, SCRATCH, assert_result, buffer, code, gpu, kernel, run, simulated, submit};

fn amd_queue(queue: &Queue) -> AmdQueue {
    let page = queue.arguments().read_pointer_address & !0xfff;
    // SAFETY: the queue keeps the page mapped, and it begins with this struct.
    unsafe { (page as *const AmdQueue).read_volatile() }
}

/// Holds back all later work until the signal is zero.
fn hold(queue: &Queue) -> Signal {
    let gate = queue.gpu().signal(1).unwrap();
    queue.batch().after_all([&gate]).unwrap().submit().unwrap();
    gate
}

fn scratch_launch(gpu: &Gpu, name: &str) -> Launch {
    Launch::new(&kernel(gpu, SCRATCH, name), [1], [1]).buffer(&buffer(gpu, [0]))
}

#[test]
fn caches_are_invalidated_once_for_new_code() {
    // Its own GPU, on which no other test loads anything.
    let gpu = simulated("gfx1102");
    let load = || Launch::new(&kernel(&gpu, code!("arguments.co"), "nothing"), [1], [1]);
    let packets = |queue: &Queue, launch: &Launch| {
        let before = queue.write_index().unwrap();
        run(queue, launch);
        queue.write_index().unwrap() - before
    };
    let (queue, first, second) = (gpu.queue().unwrap(), load(), load());
    assert_eq!(
        [&first, &first, &second].map(|l| packets(&queue, l)),
        [2, 1, 1]
    );
    let third = load();
    assert_eq!(
        [&first, &third, &third].map(|l| packets(&queue, l)),
        [1, 2, 1]
    );
    assert_eq!(packets(&gpu.queue().unwrap(), &first), 2);
}

#[test]
fn gfx8_invalidates_with_a_slot_of_bare_pm4() {
    let gpu = simulated("gfx803");
    let queue = gpu.queue().unwrap();
    let _gate = hold(&queue);
    submit(&queue, &scratch_launch(&gpu, "scratch_small"), PATIENCE).unwrap();
    let ring = queue.arguments().ring_base_address as *const [u32; 16];
    // SAFETY: the queue keeps the ring mapped, and the GPU is waiting at the slot before.
    let slot = unsafe { ring.add(1).read_volatile() };
    let commands = u64::from(slot[7]) << 32 | u64::from(slot[6]);
    assert_eq!(slot, pm4_legacy_slot(8, commands, 7));
}

#[test]
fn each_generation_encodes_scratch_its_own_way() {
    // For 516 bytes a lane. The figures follow ROCr's formulas; `cargo lab compare` runs the last two.
    #[rustfmt::skip]
    let table = [
        // GPU, descriptor words 1 and 3, slots in an XCC, bytes in a slot, COMPUTE_TMPRING_SIZE.
        ("gfx803",  0x8000_0000, 0x00ea_4fac, 1152, 33792, 33 << 12 | 1152),
        ("gfx90a",  0x8000_0000, 0x00ea_4fac, 3328, 33792, 33 << 12 | 3328),
        ("gfx942",  0x8000_0000, 0x00ea_4fac, 1280, 33792, 33 << 12 | 1280),
        ("gfx1030", 0x8000_0000, 0x2181_4fac, 2560, 17408, 17 << 12 | 2560),
        ("gfx1100", 0x4000_0000, 0x2081_4fac, 3072, 16640, 65 << 12 | 512),
        ("gfx1201", 0x4000_0000, 0x2081_4fac, 2048, 16640, 65 << 12 | 512),
    ];
    for (gfx, swizzle, format, slots, slot_bytes, tmpring_size) in table {
        let gpu = simulated(gfx);
        let queue = gpu.queue().unwrap();
        let descriptor = amd_queue(&queue).scratch_resource_descriptor;
        assert_eq!(descriptor, [0, swizzle, 0, format], "{gfx}");

        let _gate = hold(&queue);
        submit(&queue, &scratch_launch(&gpu, "scratch_large"), PATIENCE).unwrap();
        let state = amd_queue(&queue);
        let [low, high, bytes, last] = state.scratch_resource_descriptor;
        assert_eq!(
            (high & !0xffff, bytes, last, state.compute_tmpring_size),
            (swizzle, slots * slot_bytes, format, tmpring_size),
            "{gfx}"
        );
        assert_eq!(state.scratch_wave64_lane_byte_size, slot_bytes / 64);
        assert_eq!(state.scratch_backing_memory_byte_size, bytes.into());
        let address = u64::from(high & 0xffff) << 32 | u64::from(low);
        let location = state.scratch_backing_memory_location;
        match gfx {
            "gfx803" => assert!(location < 1 << 32 && (address - location).is_multiple_of(1 << 16)),
            _ => assert_eq!(location, address),
        }
    }
}

#[test]
fn scratch_in_use_is_not_replaced() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    let [small, large] = ["scratch_small", "scratch_large"].map(|name| scratch_launch(&gpu, name));
    let gate = hold(&queue);
    submit(&queue, &small, Duration::ZERO).unwrap();
    let before = amd_queue(&queue).scratch_resource_descriptor;

    let refused = submit(&queue, &large, Duration::ZERO);
    assert!(matches!(refused, Err(Error::ScratchBusy)), "{refused:?}");
    assert_eq!(amd_queue(&queue).scratch_resource_descriptor, before);
    submit(&queue, &small, Duration::ZERO).unwrap();

    gate.store(0).unwrap();
    run(&queue, &large);
    assert_ne!(amd_queue(&queue).scratch_resource_descriptor, before);
}

#[test]
fn scratch_that_blocked_work_uses_is_not_waited_for() {
    let gpu = gpu();
    let [producer, queue] = [(); 2].map(|()| gpu.queue().unwrap());
    let [small, large] = ["scratch_small", "scratch_large"].map(|name| scratch_launch(&gpu, name));
    let (_never, gate) = (hold(&producer), hold(&queue));
    producer.batch().decrement(&gate).unwrap().submit().unwrap();
    submit(&queue, &small, Duration::ZERO).unwrap();
    drop(producer);

    let refused = submit(&queue, &large, Duration::ZERO);
    assert!(matches!(refused, Err(Error::QueueDestroyed)), "{refused:?}");
    gate.store(0).unwrap();
    run(&queue, &large);
}

#[test]
fn a_queue_does_not_move_the_callers_scratch_base() {
    for (gfx, has_base) in [("gfx803", true), ("gfx1102", false)] {
        let gpu = simulated(gfx);
        let mut placement = Placement::default();
        placement.alignment = 1 << 16;
        let addresses = gpu.kfd().reserve(1 << 20, &placement).unwrap();
        // SAFETY: there is no queue yet.
        unsafe { gpu.set_scratch_base(&addresses) }.unwrap();
        let outcome = gpu.queue().unwrap().reserve_scratch(4, PATIENCE);
        match has_base {
            true => assert!(matches!(outcome, Err(Error::Unsupported(_))), "{outcome:?}"),
            false => outcome.unwrap(),
        }
    }
}

#[test]
fn reserved_scratch_is_never_waited_for() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    queue.reserve_scratch(516, Duration::ZERO).unwrap();
    let gate = hold(&queue);
    let [_, last] = ["scratch_small", "scratch_large"]
        .map(|name| submit(&queue, &scratch_launch(&gpu, name), Duration::ZERO).unwrap());
    assert!(!last.is_complete().unwrap());
    gate.store(0).unwrap();
    last.wait(PATIENCE).unwrap();
}

#[test]
fn threads_grow_one_queues_scratch_together() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    let kernel = kernel(&gpu, code!("stack.co"), "dynamic_stack");
    let work = |thread: u32| {
        let launches = (1..=8).map(|step| {
            let (words, out) = (16 * step + thread, buffer(&gpu, [0]));
            let launch = Launch::new(&kernel, [1], [1]).buffer(&out).value(words);
            let done = submit(&queue, &launch.stack(4 * words + 32), PATIENCE);
            (done.unwrap(), out, words)
        });
        for (done, out, words) in Vec::from_iter(launches) {
            done.wait(PATIENCE).unwrap();
            assert_result(&out, [words]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
}

#[test]
fn work_owns_its_module_and_its_buffers() {
    let gpu = gpu();
    let (queue, sums) = (gpu.queue().unwrap(), buffer(&gpu, [0]));
    let gate = hold(&queue);
    {
        let code = include_bytes!("../../examples/kernels/vector_add.hsaco");
        let one = || buffer(&gpu, [1f32.to_bits()]);
        let launch = Launch::new(&kernel(&gpu, code, "vector_add"), [1], [1]);
        let launch = launch
            .buffer(&one())
            .buffer(&one())
            .buffer(&sums)
            .value(1u32);
        submit(&queue, &launch, PATIENCE).unwrap();
    }
    // Had they been freed, these would take their places.
    let _others: Vec<_> = (0..8).map(|_| buffer(&gpu, [0])).collect();
    gpu.trim().unwrap();
    gate.store(0).unwrap();
    queue.batch().submit().unwrap().wait(PATIENCE).unwrap();
    assert_result(&sums, [2f32.to_bits()]);
}

#[test]
fn a_queue_works_on_after_its_schedule_changes() {
    let gpu = gpu();
    let queue = gpu.queue_with(QueueOptions::default().packets(1)).unwrap();
    let gate = hold(&queue);
    let done = submit(&queue, &scratch_launch(&gpu, "scratch_small"), PATIENCE).unwrap();
    queue.set_priority(15).unwrap();
    queue.set_cu_mask(&[0b1100]).unwrap();
    assert!(!done.is_complete().unwrap());
    gate.store(0).unwrap();
    done.wait(PATIENCE).unwrap();

    let error = simulated("gfx803").queue().unwrap().set_priority(0);
    assert_eq!(error.unwrap_err().errno(), Some(Errno::EFAULT));
}

#[test]
fn timestamps_span_a_batchs_kernels() {
    let gpu = gpu();
    let queue = gpu
        .queue_with(QueueOptions::default().timestamps(true))
        .unwrap();
    let launch = scratch_launch(&gpu, "scratch_small");
    let (between, gate) = (gpu.signal(1).unwrap(), gpu.signal(1).unwrap());
    let before = gpu.clocks().unwrap().gpu;
    // SAFETY: the kernel touches the one word of its buffer.
    let batch = unsafe { queue.batch().launch(&launch) }.unwrap();
    let batch = batch
        .decrement(&between)
        .unwrap()
        .after_all([&gate])
        .unwrap();
    let done = batch.submit().unwrap();

    between.wait(PATIENCE).unwrap();
    let middle = gpu.clocks().unwrap().gpu;
    assert_eq!(
        done.timestamps().unwrap_err().to_string(),
        "the work has not completed"
    );
    gate.store(0).unwrap();
    done.wait(PATIENCE).unwrap();
    let ticks = done.timestamps().unwrap();
    assert!(
        [
            before,
            ticks.start,
            middle,
            ticks.end,
            gpu.clocks().unwrap().gpu
        ]
        .is_sorted()
    );

    let plain = gpu.queue().unwrap().batch().submit().unwrap().timestamps();
    assert_eq!(
        plain.unwrap_err().to_string(),
        "the queue records no timestamps"
    );
}

#[test]
fn ticks_become_time() {
    // Both GPUs count at 100 MHz, by the same clock against which that may be measured.
    let gpu = gpu();
    let seconds = gpu.duration_of(250_000_000).unwrap().as_secs_f64();
    assert!((2.25..2.75).contains(&seconds), "{seconds}");
    assert!(gpu.duration_of(u64::MAX).unwrap().as_secs() > 1 << 37);
}
