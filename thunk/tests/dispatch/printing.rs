//! Buffered `printf`.

use std::sync::Arc;

use kfd_thunk::{Launch, Memory};

use crate::traps::trap_of;
use crate::{PATIENCE, Printed, code, enqueue, gpu, run, stream};

#[test]
fn opencl_prints_numbers_strings_and_vectors() {
    let gpu = gpu();
    let module = gpu.load(code!("printf.co")).unwrap();
    let (printed, kernel) = (Printed::by(&module), module.kernel("kinds").unwrap());
    run(
        &gpu.queue().unwrap(),
        &Launch::new(&kernel, [1], [1]).value(3).value(-1.625f32),
    );
    assert_eq!(
        printed.take(),
        "int: -3|    3|ff  |-03|-12884901888|d|100%\n\
         float: -1.62 -1.625000e+00 [ texts] [te]\n\
         vector: 1,2,3,3 -1.6,1.0,2.0 1,fe\n"
    );
}

#[test]
fn hip_prints_constant_and_variable_formats() {
    let gpu = gpu();
    let module = gpu.load(code!("services.hsaco")).unwrap();
    let (printed, kernel) = (Printed::by(&module), module.kernel("prints").unwrap());
    let text = gpu.array(Memory::GTT, 9).unwrap();
    text.write(b"5%% text\0").unwrap();
    run(
        &gpu.queue().unwrap(),
        &Launch::new(&kernel, [1], [1]).array(&text).value(3),
    );
    assert_eq!(printed.take(), "5%% text has -3: 0.375    abc z\n5% text");
}

#[test]
fn launches_and_replays_print_once_each_and_in_order() {
    let gpu = gpu();
    let (module, mut stream) = (gpu.load(code!("printf.co")).unwrap(), stream(&gpu));
    let (printed, kernel) = (Printed::by(&module), module.kernel("numbers").unwrap());
    let number = |n: u32| Launch::new(&kernel, [1], [1]).value(n);
    (0..40).for_each(|n| enqueue(&mut stream, &number(n)));

    let mut recording = stream.recording();
    // SAFETY: the kernel touches no memory.
    let step = unsafe {
        recording
            .launch(&number(40))
            .and(recording.launch(&number(41)))
    }
    .unwrap();
    stream.replay(&mut recording).unwrap();
    stream.replay(&mut recording).unwrap();
    // SAFETY: likewise.
    unsafe { recording.replace(step).launch(&number(42)) }.unwrap();
    stream.replay(&mut recording).unwrap();
    stream.synchronize().unwrap();
    let expected = (0..42).chain([40, 41, 40, 42]).map(|n| format!("{n}\n"));
    assert_eq!(printed.take(), String::from_iter(expected));
}

#[test]
fn a_recording_lets_go_of_a_module_whose_step_was_replaced() {
    let gpu = gpu();
    let (mut stream, go) = (stream(&gpu), gpu.signal(1).unwrap());
    let [(first, old), (second, new)] = [1u32, 2].map(|n| {
        let module = gpu.load(code!("printf.co")).unwrap();
        let launch = Launch::new(&module.kernel("numbers").unwrap(), [1], [1]);
        (launch.value(n), Printed::by(&module))
    });
    let mut recording = stream.recording();
    // SAFETY: the kernel touches no memory.
    let step = unsafe { recording.launch(&first) }.unwrap();
    stream.wait_for(&go).unwrap();
    stream.replay(&mut recording).unwrap();
    // SAFETY: likewise.
    unsafe { recording.replace(step).launch(&second) }.unwrap();
    stream.replay(&mut recording).unwrap();
    drop(first);
    go.store(0).unwrap();
    stream.synchronize().unwrap();
    assert_eq!([old.take(), new.take()], ["1\n", "2\n"]);
    assert_eq!(Arc::strong_count(&old.0), 1);
}

#[test]
fn every_work_item_gets_its_line() {
    let gpu = gpu();
    let module = gpu.load(code!("printf.co")).unwrap();
    let (printed, kernel) = (Printed::by(&module), module.kernel("numbers").unwrap());
    run(
        &gpu.queue().unwrap(),
        &Launch::new(&kernel, [100], [100]).value(0u32),
    );
    let mut lines = Vec::from_iter(
        printed
            .take()
            .lines()
            .map(|line| line.parse::<u32>().unwrap()),
    );
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(0..100));
}

#[test]
fn a_full_buffer_says_so() {
    let gpu = gpu();
    let module = gpu.load(code!("printf.co")).unwrap();
    let (printed, kernel) = (Printed::by(&module), module.kernel("floods").unwrap());
    run(
        &gpu.queue().unwrap(),
        &Launch::new(&kernel, [1], [1]).value(8000u32),
    );
    let text = printed.take();
    assert!(
        text.ends_with(",7942\n\nkfd-thunk: the printf buffer is full, so output may be missing\n")
    );
}

#[test]
fn work_that_can_print_does_not_wait_for_earlier_work() {
    let gpu = gpu();
    let (module, mut stream) = (gpu.load(code!("printf.co")).unwrap(), stream(&gpu));
    let (printed, go) = (Printed::by(&module), gpu.signal(1).unwrap());
    let launch = Launch::new(&module.kernel("numbers").unwrap(), [1], [1]).value(7u32);
    let mut recording = stream.recording();
    // SAFETY: the kernel touches no memory.
    unsafe { recording.launch(&launch) }.unwrap();
    stream.wait_for(&go).unwrap();
    (0..200).for_each(|_| enqueue(&mut stream, &launch));
    (0..3).for_each(|_| stream.replay(&mut recording).unwrap());
    go.store(0).unwrap();
    stream.event().unwrap().wait(PATIENCE).unwrap();
    stream.event().unwrap();
    assert_eq!(printed.take(), "7\n".repeat(203));

    // A launch that is refused keeps nothing from being printed.
    let hungry = launch.clone().dynamic_lds(1 << 20);
    enqueue(&mut stream, &launch);
    // SAFETY: likewise.
    assert!(unsafe { stream.launch(&hungry) }.is_err());
    stream.synchronize().unwrap();
    assert_eq!(printed.take(), "7\n");
}

#[test]
fn a_kernel_that_traps_is_heard_when_its_queue_is_dropped() {
    let gpu = gpu();
    let module = gpu.load(code!("printf.co")).unwrap();
    let printed = Printed::by(&module);
    trap_of(
        &gpu,
        &Launch::new(&module.kernel("last_words").unwrap(), [1], [1]),
    );
    assert_eq!(printed.take(), "so far\n");
}
