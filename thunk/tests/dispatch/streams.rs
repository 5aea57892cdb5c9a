//! Work in order, across the two kinds of queue and between streams.

use std::sync::Arc;
use std::time::Duration;

use kfd_sim::{Audit, Board, Sim};
use kfd_thunk::{Array, Error, Gpu, Kernel, Kfd, Launch, Memory, QueueOptions, Stream};

use crate::heap::allocations_of;
use crate::{PATIENCE, code, enqueue, gpu, kernel, simulated, stream};

pub(crate) fn scale_add(kernel: &Kernel, data: &Array<u32>, factor: u32, term: u32) -> Launch {
    let launch = Launch::new(kernel, [data.len() as u32], [64]);
    launch.elementwise(data).value(factor).value(term)
}

/// A simulated gfx1102, and the record of the calls to its driver.
pub(crate) fn audited() -> (Gpu, Arc<Audit>) {
    let sim = Sim::new(&Board::named("orion-o6").unwrap(), &[]).unwrap();
    let audit = Arc::new(Audit::new(Arc::new(sim)));
    (
        Kfd::with_door(audit.clone()).unwrap().acquire(0).unwrap(),
        audit,
    )
}

/// Each step's result depends on all before it, and nothing starts until all are submitted.
fn assert_keeps_order(stream: &mut Stream) {
    let gpu = stream.gpu().clone();
    let (kernel, go) = (
        kernel(&gpu, code!("steps.co"), "scale_add"),
        gpu.signal(1).unwrap(),
    );
    stream.wait_for(&go).unwrap();
    let (a, b) = (
        stream.upload(&[1u32, 2, 3, 4]).unwrap(),
        stream.zeros::<u32>(4).unwrap(),
    );
    let part = |array: &Array<u32>, start| array.slice(start..start + 2).unwrap();
    enqueue(stream, &scale_add(&kernel, &a, 10, 1));
    stream.copy(&part(&b, 1), &part(&a, 2)).unwrap();
    stream.fill(&a, 7).unwrap();
    enqueue(stream, &scale_add(&kernel, &b, 10, 2));
    stream.write(&part(&a, 0), &[5, 6]).unwrap();
    enqueue(stream, &scale_add(&kernel, &a, 10, 3));
    assert!(!stream.event().unwrap().is_complete().unwrap());
    go.store(0).unwrap();
    assert_eq!(stream.read(&a).unwrap(), [53, 63, 73, 73]);
    assert_eq!(stream.read(&b).unwrap(), [2, 312, 412, 2]);
}

#[test]
fn copies_fills_and_launches_keep_their_order() {
    let gpu = gpu();
    // The last two get no SDMA queue.
    let mut streams = [(); 6].map(|()| stream(&gpu));
    streams.iter_mut().for_each(assert_keeps_order);
}

#[test]
fn a_stream_works_when_the_sdma_queues_are_used_up() {
    let gpu = gpu();
    let all = Vec::from_iter((0..100).map_while(|_| gpu.copy_queue().ok()));
    assert!(all.len() < 100);
    assert_keeps_order(&mut stream(&gpu));
}

#[test]
fn copies_need_no_shader() {
    for chip in ["gfx90a", "gfx942", "gfx1030", "gfx1201"] {
        let mut stream = stream(&simulated(chip));
        let (a, b) = (
            stream.upload(&[1u16, 2, 3]).unwrap(),
            stream.zeros::<u16>(4).unwrap(),
        );
        stream.copy(&b.slice(1..).unwrap(), &a).unwrap();
        assert_eq!(stream.read(&b).unwrap(), [0, 1, 2, 3], "{chip}");
    }
}

#[test]
fn an_event_orders_two_streams() {
    let gpu = gpu();
    let (kernel, go) = (
        kernel(&gpu, code!("steps.co"), "scale_add"),
        gpu.signal(1).unwrap(),
    );
    let (mut first, mut second) = (stream(&gpu), stream(&gpu));
    first.wait_for(&go).unwrap();
    let data = first.upload(&[1u32; 3]).unwrap();
    second.wait_for(&first.event().unwrap()).unwrap();
    enqueue(&mut second, &scale_add(&kernel, &data, 10, 2));
    first.wait_for(&second.event().unwrap()).unwrap();
    enqueue(&mut first, &scale_add(&kernel, &data, 10, 3));

    second.set_timeout(Duration::from_millis(5));
    assert!(matches!(second.synchronize(), Err(Error::Timeout(_))));
    go.store(0).unwrap();
    assert_eq!(first.read(&data).unwrap(), [123; 3]);
}

#[test]
fn fills_take_any_element_at_any_place() {
    let mut stream = stream(&gpu());
    let bytes = stream.upload(&[9u8; 11]).unwrap();
    stream.fill(&bytes.slice(1..=6).unwrap(), 1).unwrap();
    stream
        .fill(
            &bytes.slice(4..10).unwrap().buffer().cast().unwrap(),
            [2u8, 3, 4],
        )
        .unwrap();
    assert_eq!(
        stream.read(&bytes).unwrap(),
        [9, 1, 1, 1, 2, 3, 4, 2, 3, 4, 9]
    );

    let points = stream.zeros::<[f64; 3]>(300).unwrap();
    stream
        .fill(&points.slice(1..).unwrap(), [0.5, -1.0, 1e300])
        .unwrap();
    let points = stream.read(&points).unwrap();
    assert_eq!(
        (points[0], &points[1..]),
        ([0.0; 3], &[[0.5, -1.0, 1e300]; 299][..])
    );
}

#[test]
fn empty_and_long_arrays_come_back_whole() {
    let mut stream = stream(&gpu());
    let empty = stream.upload::<f32>(&[]).unwrap();
    stream
        .fill(&empty, 1.0)
        .and(stream.copy(&empty, &empty))
        .unwrap();
    assert_eq!(stream.read(&empty).unwrap(), []);

    let long = Vec::from_iter(0..600_001u64);
    let array = stream.upload(&long).unwrap();
    assert!(stream.read(&array).unwrap() == long);
}

#[test]
fn sizes_that_do_not_match_are_refused() {
    let mut stream = stream(&gpu());
    let four = stream.upload(&[1u32, 2, 3, 4]).unwrap();
    let (front, back) = (four.slice(..3).unwrap(), four.slice(1..).unwrap());
    let wide = stream.zeros::<[u32; 17]>(1).unwrap();
    #[rustfmt::skip]
    let table = [
        (stream.write(&four, &[0; 3]), "[u32; 4]) and 3 elements"),
        (stream.read_into(&four, &mut [0; 5]), "[u32; 4]) and 5 elements"),
        (stream.copy(&four, &front), "[u32; 4]) and 3 elements"),
        (stream.copy(&back, &front), "which overlap"),
        (stream.fill(&wide, std::array::from_fn(|i| i as u32)), "a fill can repeat up to 64 bytes, not 68"),
        (stream.zeros::<u64>(usize::MAX).map(drop), "memory cannot hold [u64; 18446744073709551615]"),
        (four.slice(2..5).map(drop), "[u32; 4]) has no elements 2..5"),
        (four.slice(..=usize::MAX).map(drop), "has no elements 0..18446744073709551615"),
        (front.buffer().cast::<u64>().map(drop), "the length and alignment of an array of u64"),
        (four.slice(1..3).unwrap().buffer().cast::<u64>().map(drop), "the length and alignment of an array of u64"),
    ];
    for (result, ending) in table {
        let message = result.unwrap_err().to_string();
        assert!(message.ends_with(ending), "{message}");
    }
    assert_eq!(stream.read(&four).unwrap(), [1, 2, 3, 4]);
}

#[test]
fn the_rings_of_packets_and_arguments_wrap() {
    let gpu = gpu();
    let module = gpu.load(code!("steps.co")).unwrap();
    let add = module.kernel("add_from_page").unwrap();
    for packets in [64, 4096] {
        let mut stream = gpu
            .stream_with(QueueOptions::default().packets(packets))
            .unwrap();
        let (sum, go) = (stream.zeros::<u32>(1).unwrap(), gpu.signal(1).unwrap());
        let page = |n: u32| {
            Launch::new(&add, [1], [1])
                .array(&sum)
                .bytes([n.to_le_bytes(); 1000].as_flattened())
        };
        stream.wait_for(&go).unwrap();
        stream.set_timeout(Duration::from_millis(20));
        // SAFETY: the kernel touches one word.
        let taken = (0..)
            .take_while(|&n| unsafe { stream.launch(page(n)) }.is_ok())
            .count() as u32;
        assert!((1..=260).contains(&taken), "{taken}");

        go.store(0).unwrap();
        stream.set_timeout(PATIENCE);
        (taken..600).for_each(|n| enqueue(&mut stream, &page(n)));
        assert_eq!(stream.read(&sum).unwrap(), [599 * 600]);
    }
}

#[test]
fn work_keeps_what_it_uses_until_it_is_done() {
    let (gpu, audit) = audited();
    let (mut stream, go) = (stream(&gpu), gpu.signal(1).unwrap());
    let kernel = kernel(&gpu, code!("steps.co"), "scale_add");
    stream.wait_for(&go).unwrap();
    let data = gpu.array(Memory::VRAM.dedicated(), 64).unwrap();
    enqueue(&mut stream, &scale_add(&kernel, &data, 1, 1));
    let live = || audit.ledger().leaks().handles.len();
    let before = live();
    drop((data, kernel));
    assert_eq!(live(), before);
    go.store(0).unwrap();
    stream.synchronize().unwrap();
    // The array, and the module's image.
    assert_eq!(live(), before - 2);
}

#[test]
fn scratch_grows_between_launches() {
    let gpu = gpu();
    let (kernel, mut stream) = (
        kernel(&gpu, code!("stack.co"), "dynamic_stack"),
        stream(&gpu),
    );
    let results = [4u32, 300, 900].map(|words| {
        let out = stream.zeros::<u32>(1).unwrap();
        let launch = Launch::new(&kernel, [1], [1])
            .array(&out)
            .value(words)
            .stack(4 * words + 64);
        enqueue(&mut stream, &launch);
        (launch, out)
    });
    for (launch, out) in results {
        let on_stream = stream.read(&out).unwrap();
        stream.fill(&out, 0).and(stream.synchronize()).unwrap();
        crate::run(&gpu.queue().unwrap(), &launch);
        assert_eq!(stream.read(&out).unwrap(), on_stream);
        assert_ne!(on_stream, [0]);
    }
}

#[test]
fn a_warm_launch_makes_no_allocation_and_no_call() {
    let (simulated, audit) = audited();
    for gpu in [simulated, gpu()] {
        let (kernel, mut stream) = (kernel(&gpu, code!("steps.co"), "scale_add"), stream(&gpu));
        let (data, go) = (stream.zeros(1).unwrap(), gpu.signal(1).unwrap());
        let add = || scale_add(&kernel, &data, 1, 1);
        let burst = |stream: &mut Stream| {
            for _ in 0..250 {
                enqueue(stream, &add());
                // SAFETY: the kernel touches one word.
                unsafe { stream.launch(add()) }.unwrap();
            }
        };
        stream.wait_for(&go).unwrap();
        burst(&mut stream);
        go.store(0).and(stream.synchronize()).unwrap();

        let calls = audit.calls().len();
        let allocations = allocations_of(|| burst(&mut stream));
        assert_eq!((allocations, audit.calls().len()), (0, calls));
        assert_eq!(stream.read(&data).unwrap(), [1000]);
    }
}

#[test]
fn launches_let_go_of_what_a_finished_copy_used() {
    let (gpu, audit) = audited();
    let (kernel, mut stream) = (kernel(&gpu, code!("steps.co"), "scale_add"), stream(&gpu));
    let (data, go) = (stream.zeros(1).unwrap(), gpu.signal(1).unwrap());
    stream.wait_for(&go).unwrap();
    stream.zeros::<u8>(1 << 20).unwrap();
    enqueue(&mut stream, &scale_add(&kernel, &data, 1, 1));
    go.store(0).unwrap();
    stream.event().unwrap().wait(PATIENCE).unwrap();
    let before = audit.ledger().handles.len();
    (0..8).for_each(|_| enqueue(&mut stream, &scale_add(&kernel, &data, 1, 1)));
    assert_eq!(audit.ledger().handles.len(), before - 1);
}

#[test]
fn events_after_copies_have_timestamps_too() {
    let mut stream = gpu()
        .stream_with(QueueOptions::default().timestamps(true))
        .unwrap();
    let before = stream.event().unwrap();
    stream.zeros::<u32>(1).unwrap();
    let after = stream.event().unwrap();
    after.wait(PATIENCE).unwrap();
    assert!(before.timestamps().unwrap().end < after.timestamps().unwrap().end);
}

#[test]
fn arguments_too_large_for_the_ring_get_memory_of_their_own() {
    let (gpu, mut code) = (gpu(), code!("steps.co").to_vec());
    let descriptor = kernel(&gpu, &code, "scale_add").info().descriptor_offset as usize;
    // Its `kernarg_size`.
    code[descriptor + 8..][..4].copy_from_slice(&(1u32 << 20).to_le_bytes());
    let (kernel, mut stream) = (kernel(&gpu, &code, "scale_add"), stream(&gpu));
    let (data, go) = (stream.zeros(1).unwrap(), gpu.signal(1).unwrap());
    stream.wait_for(&go).unwrap();
    (1..=3).for_each(|digit| enqueue(&mut stream, &scale_add(&kernel, &data, 10, digit)));
    go.store(0).unwrap();
    assert_eq!(stream.read(&data).unwrap(), [123]);
}

#[test]
fn a_launch_has_nothing_of_the_one_whose_memory_it_reuses() {
    let gpu = gpu();
    let (hidden, mut stream) = (kernel(&gpu, code!("ids-v5.co"), "hidden"), stream(&gpu));
    let out = stream.upload(&[9u32; 17]).unwrap();
    let page = kernel(&gpu, code!("steps.co"), "add_from_page");
    drop(
        Launch::new(&page, [7, 7], [7, 7])
            .local(4)
            .bytes(&[0xff; 4000])
            .dynamic_lds(1 << 20),
    );
    enqueue(&mut stream, &Launch::new(&hidden, [1], [1]).array(&out));
    let mut expected = [0; 17];
    expected[..5].copy_from_slice(&[1, 1, 1, 1 | 1 << 16, 1]);
    expected[16] = 1;
    assert_eq!(stream.read(&out).unwrap(), expected);
}

#[test]
fn a_new_array_can_have_the_memory_of_finished_work() {
    let gpu = simulated("gfx1102");
    let (kernel, mut stream) = (kernel(&gpu, code!("steps.co"), "scale_add"), stream(&gpu));
    let (free, go) = (
        gpu.available_memory().unwrap() as usize,
        gpu.signal(1).unwrap(),
    );
    let most = gpu.alloc(Memory::VRAM, free - (8 << 20)).unwrap();
    let data = stream.zeros(1).unwrap();
    stream.wait_for(&go).unwrap();
    enqueue(&mut stream, &scale_add(&kernel, &data, 1, 1).keep(&most));
    let done = stream.event().unwrap();
    drop(most);
    assert!(stream.zeros::<u8>(16 << 20).is_err());
    go.store(0).and(done.wait(PATIENCE)).unwrap();
    stream.zeros::<u8>(16 << 20).unwrap();
}
