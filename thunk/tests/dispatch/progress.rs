//! Kernels that wait: for the CPU, for another queue, and for their own later groups.

use std::thread;
use std::time::Instant;

use kfd_thunk::{Buffer, Gpu, Launch};

use crate::{PATIENCE, assert_result, buffer, code, gpu, kernel, run, submit};

fn meeting(gpu: &Gpu, words: &Buffer, items: u32, total: u32) -> Launch {
    let launch = Launch::new(&kernel(gpu, code!("waiting.co"), "meet"), [items], [64]);
    launch.buffer(words).value(total)
}

#[test]
fn a_kernel_waits_for_the_cpu_and_keeps_its_place_when_preempted() {
    let gpu = gpu();
    let (queue, words) = (gpu.queue().unwrap(), buffer(&gpu, [0, 0]));
    let done = submit(&queue, &meeting(&gpu, &words, 64, 1000), PATIENCE).unwrap();
    let (start, mut arrived) = (Instant::now(), [0u32]);
    while arrived != [64] {
        assert!(start.elapsed() < PATIENCE, "{arrived:?} have started");
        thread::yield_now();
        words.read(0, &mut arrived).unwrap();
    }
    // The driver takes the queue off the hardware for this, and puts it back.
    queue.set_priority(3).unwrap();
    run(
        &gpu.queue().unwrap(),
        &meeting(&gpu, &buffer(&gpu, [0, 0]), 1, 1),
    );
    assert_result(&words, [64, 0]);

    words.write(0, &[1000u32]).unwrap();
    done.wait(PATIENCE).unwrap();
    assert_result(&words, [1000, 64]);
}

#[test]
fn kernels_on_two_queues_wait_for_each_other() {
    let gpu = gpu();
    let (queues, words) = ([(); 2].map(|()| gpu.queue().unwrap()), buffer(&gpu, [0, 0]));
    let launch = meeting(&gpu, &words, 64, 128);
    for done in queues
        .each_ref()
        .map(|queue| submit(queue, &launch, PATIENCE))
    {
        done.unwrap().wait(PATIENCE).unwrap();
    }
    assert_result(&words, [128, 128]);
}

#[test]
fn a_group_waits_for_later_ones() {
    let gpu = gpu();
    let words = buffer(&gpu, [0, 0]);
    run(&gpu.queue().unwrap(), &meeting(&gpu, &words, 1000, 1000));
    assert_result(&words, [1000, 1000]);

    let (word, kernel) = (
        buffer(&gpu, [0]),
        kernel(&gpu, code!("waiting.co"), "await_last"),
    );
    let launch = Launch::new(&kernel, [9], [1]).buffer(&word).value(8u32);
    run(&gpu.queue().unwrap(), &launch);
    assert_result(&word, [1]);
}
