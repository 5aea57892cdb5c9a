//! Recordings.

use std::time::Duration;

use kfd_thunk::{Error, Launch, Memory, QueueOptions, Recording, Result, Slot, Step};

use crate::heap::allocations_of;
use crate::streams::{audited, scale_add};
use crate::{PATIENCE, code, enqueue, gpu, kernel, stream};

fn record(recording: &mut Recording, launch: &Launch) -> Result<Step> {
    // SAFETY: every test gives its kernels buffers that are large enough for their grids.
    unsafe { recording.launch(launch) }
}

fn put(slot: Slot<'_>, launch: &Launch) -> Result<Step> {
    // SAFETY: likewise.
    unsafe { slot.launch(launch) }
}

#[test]
fn a_replay_runs_launches_copies_and_fills_in_order() {
    let gpu = gpu();
    let (kernel, mut stream) = (kernel(&gpu, code!("steps.co"), "scale_add"), stream(&gpu));
    let (state, log) = (
        stream.upload(&[1u32, 2]).unwrap(),
        stream.zeros::<u32>(6).unwrap(),
    );
    let row = |n: usize| log.slice(2 * n..2 * n + 2).unwrap();
    let mut recording = stream.recording();
    stream.replay(&mut recording).unwrap();
    record(&mut recording, &scale_add(&kernel, &state, 10, 3)).unwrap();
    let copy = recording.copy(&row(0), &state).unwrap();
    let fill = recording.fill(&state.slice(1..).unwrap(), 0).unwrap();
    for n in 0..3 {
        recording.replace(copy).copy(&row(n), &state).unwrap();
        recording
            .replace(fill)
            .fill(&state.slice(1..).unwrap(), 5 + n as u32)
            .unwrap();
        stream.replay(&mut recording).unwrap();
    }
    assert_eq!(stream.read(&log).unwrap(), [13, 23, 133, 53, 1333, 63]);
}

#[test]
fn a_replay_that_is_waiting_keeps_its_arguments_and_arrays() {
    let gpu = gpu();
    let (kernel, mut stream) = (kernel(&gpu, code!("steps.co"), "scale_add"), stream(&gpu));
    let (data, go) = (stream.zeros::<u32>(1).unwrap(), gpu.signal(1).unwrap());
    stream.wait_for(&go).unwrap();
    let mut recording = stream.recording();
    // The GPU would fault if this were freed.
    let dropped = gpu.array(Memory::VRAM.dedicated(), 1).unwrap();
    let step = record(&mut recording, &scale_add(&kernel, &dropped, 1, 1)).unwrap();
    stream.replay(&mut recording).unwrap();
    for digit in 1..=6 {
        put(
            recording.replace(step),
            &scale_add(&kernel, &data, 10, digit),
        )
        .unwrap();
        stream.replay(&mut recording).unwrap();
    }
    enqueue(&mut stream, &scale_add(&kernel, &data, 10, 7));
    drop((recording, kernel, dropped));
    go.store(0).unwrap();
    assert_eq!(stream.read(&data).unwrap(), [1_234_567]);
}

#[test]
fn a_replay_enters_the_ring_whole_or_not_at_all() {
    let gpu = gpu();
    let kernel = kernel(&gpu, code!("steps.co"), "scale_add");
    let options = QueueOptions::default().packets(1024);
    let (mut stream, go) = (gpu.stream_with(options).unwrap(), gpu.signal(1).unwrap());
    let (data, mut recording) = (stream.zeros::<u32>(1).unwrap(), stream.recording());
    for _ in 0..600 {
        record(&mut recording, &scale_add(&kernel, &data, 1, 1)).unwrap();
    }
    stream.wait_for(&go).unwrap();
    stream.replay(&mut recording).unwrap();
    stream.set_timeout(Duration::ZERO);
    let refused = stream.replay(&mut recording);
    assert!(matches!(refused, Err(Error::QueueFull)), "{refused:?}");
    stream.set_timeout(PATIENCE);
    go.store(0).unwrap();
    stream.replay(&mut recording).unwrap();
    assert_eq!(stream.read(&data).unwrap(), [1200]);
}

#[test]
fn a_replay_gets_the_scratch_that_it_needs() {
    let gpu = gpu();
    let (kernel, mut stream) = (
        kernel(&gpu, code!("stack.co"), "dynamic_stack"),
        stream(&gpu),
    );
    let [replayed, launched] = [(); 2].map(|()| stream.zeros::<u32>(1).unwrap());
    let launch = |out| Launch::new(&kernel, [1], [1]).array(out).value(100u32);
    let mut recording = stream.recording();
    record(&mut recording, &launch(&replayed)).unwrap();
    stream.replay(&mut recording).unwrap();
    enqueue(&mut stream, &launch(&launched));
    assert_eq!(
        stream.read(&replayed).unwrap(),
        stream.read(&launched).unwrap()
    );
}

#[test]
fn a_step_that_is_refused_changes_nothing() {
    let gpu = gpu();
    let (kernel, stack) = (
        kernel(&gpu, code!("steps.co"), "scale_add"),
        kernel(&gpu, code!("stack.co"), "dynamic_stack"),
    );
    let mut stream = gpu
        .stream_with(QueueOptions::default().packets(1024))
        .unwrap();
    let data = stream.zeros::<u32>(1).unwrap();
    let (mut recording, mut other) = (stream.recording(), stream.recording());
    let count = scale_add(&kernel, &data, 1, 1);
    let step = (0..1024)
        .map(|_| record(&mut recording, &count).unwrap())
        .last()
        .unwrap();
    let huge = Launch::new(&stack, [1], [1])
        .array(&data)
        .value(0u32)
        .stack(1 << 30);
    #[rustfmt::skip]
    let table = [
        (record(&mut recording, &count).err(), "a recording can have as many steps as its stream has packets, which is 1024"),
        (put(recording.replace(step), &count.clone().value(0)).err(), "scale_add takes 3 arguments, not 4"),
        (put(recording.replace(step), &huge).err(), "a work-item can have"),
        (put(other.replace(step), &count).err(), "the step belongs to another recording"),
        (crate::stream(&gpu).replay(&mut recording).err(), "the recording belongs to another stream"),
    ];
    for (error, beginning) in table {
        let message = error.unwrap().to_string();
        assert!(message.starts_with(beginning), "{message}");
    }
    stream.replay(&mut recording).unwrap();
    assert_eq!(stream.read(&data).unwrap(), [1024]);
}

#[test]
fn a_warm_replay_with_new_arguments_makes_no_allocation_and_no_call() {
    let (simulated, audit) = audited();
    for gpu in [simulated, gpu()] {
        let (kernel, mut stream) = (kernel(&gpu, code!("steps.co"), "scale_add"), stream(&gpu));
        let (data, mut recording) = (stream.zeros(1).unwrap(), stream.recording());
        let add = |term| scale_add(&kernel, &data, 1, term);
        let step = (0..200)
            .map(|_| record(&mut recording, &add(1)).unwrap())
            .last()
            .unwrap();
        for round in 0..5 {
            let calls = audit.calls().len();
            let allocations = allocations_of(|| {
                put(recording.replace(step), &add(1000 * round)).unwrap();
                stream.replay(&mut recording).unwrap();
            });
            assert!(
                round == 0 || (allocations, audit.calls().len()) == (0, calls),
                "round {round}"
            );
            stream.synchronize().unwrap();
        }
        assert_eq!(stream.read(&data).unwrap(), [5 * 199 + 10_000]);
    }
}
