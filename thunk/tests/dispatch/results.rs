//! What each kernel computes.

use kfd_sim::Board;
use kfd_thunk::Launch;

use crate::{PATIENCE, SCRATCH, assert_result, buffer, code, connect, gpu, kernel, run};

#[test]
fn vectors_are_added_on_every_coherent_board() {
    let code = include_bytes!("../../examples/kernels/vector_add.hsaco");
    let floats = |k: f32| (0..100).map(move |i| (k * i as f32).to_bits());
    let boards = Board::all().into_iter().filter(|board| board.coherent);
    let simulated = boards.map(|board| connect(&board).acquire(0).unwrap());
    for gpu in simulated.chain([gpu()]) {
        let [a, b, c] = [1.0, 0.5, 0.0].map(|k| buffer(&gpu, floats(k)));
        let launch = Launch::new(&kernel(&gpu, code, "vector_add"), [128], [64]);
        let launch = launch.buffer(&a).buffer(&b).buffer(&c).value(100u32);
        run(&gpu.queue().unwrap(), &launch);
        assert_result(&c, floats(1.5));
    }
}

#[test]
fn work_items_know_their_place_in_three_dimensions() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    // The last group is partial along every axis.
    let ([width, height, depth], [x, y, z]) = ([11, 7, 5], [8, 3, 4]);
    let expected = (0..width * height * depth).flat_map(|i| {
        let (i, j, k) = (i % width, i / width % height, i / width / height);
        [
            (i / x) | (j / y) << 8 | (k / z) << 16,
            (i % x) | (j % y) << 8 | (k % z) << 16,
        ]
    });
    for code in [
        code!("ids-v4.co"),
        code!("ids-v5.co"),
        code!("ids-v6.co"),
        code!("ids-generic.co"),
        code!("ids-wave64.co"),
    ] {
        let out = buffer(&gpu, expected.clone().map(|_| u32::MAX));
        let launch = Launch::new(
            &kernel(&gpu, code, "ids"),
            [width, height, depth],
            [x, y, z],
        );
        run(&queue, &launch.buffer(&out).value(width).value(height));
        assert_result(&out, expected.clone());
    }
}

#[test]
fn hidden_arguments_describe_the_grid() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    let mut v5 = [0; 17];
    // Whole groups; sizes and remainders, in 16 bits each; and last the dimensions.
    v5[..6].copy_from_slice(&[3, 2, 1, 3 | 4 << 16, 1 | 2 << 16, 1]);
    v5[16] = 2;
    for (code, expected) in [(code!("ids-v4.co"), &[0; 6][..]), (code!("ids-v5.co"), &v5)] {
        let out = buffer(&gpu, expected.iter().map(|_| u32::MAX));
        let launch = Launch::new(&kernel(&gpu, code, "hidden"), [11, 9], [3, 4]);
        run(&queue, &launch.buffer(&out));
        assert_result(&out, expected.iter().copied());
    }

    let out = buffer(&gpu, [1, 1]);
    let launch = Launch::new(&kernel(&gpu, code!("ids-v5.co"), "hostcall"), [1], [1]);
    run(&queue, &launch.buffer(&out).null_services());
    assert_result(&out, [0, 0]);
}

#[test]
fn values_of_every_size_arrive() {
    let gpu = gpu();
    let (queue, out) = (gpu.queue().unwrap(), buffer(&gpu, [0; 8]));
    let module = gpu.load(code!("arguments.co")).unwrap();
    let launch = Launch::new(&module.kernel("mixed").unwrap(), [1], [1])
        .value(0xabu8)
        .buffer(&out)
        .value(0xcdefu16)
        .value(2u64 << 32 | 1)
        .value([3u32, 4, 5])
        .bytes(&1.5f32.to_le_bytes());
    run(&queue, &launch);
    assert_result(&out, [0xab, 0xcdef, 1, 2, 3, 4, 5, 1.5f32.to_bits()]);
    run(
        &queue,
        &Launch::new(&module.kernel("nothing").unwrap(), [1], [1]),
    );
}

#[test]
fn groups_share_lds() {
    let gpu = gpu();
    let (queue, module) = (gpu.queue().unwrap(), gpu.load(code!("lds.co")).unwrap());
    let launch = |name, grid, group| Launch::new(&module.kernel(name).unwrap(), [grid], [group]);
    let reversed = |size: u32| (0..2 * size).map(move |i| i / size * size + size - 1 - i % size);

    let data = buffer(&gpu, 0..256);
    run(&queue, &launch("reverse_static", 256, 128).buffer(&data));
    assert_result(&data, reversed(128));

    let data = buffer(&gpu, 0..200);
    run(
        &queue,
        &launch("reverse_dynamic", 200, 100).buffer(&data).local(400),
    );
    assert_result(&data, reversed(100));

    let out = buffer(&gpu, [1; 3]);
    run(
        &queue,
        &launch("lds_layout", 1, 1).buffer(&out).local(5).local(16),
    );
    assert_result(&out, [0, 12, 32]);
}

#[test]
fn scratch_grows_with_the_kernels() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    for (code, name, words) in [
        (SCRATCH, "scratch_small", 16),
        (SCRATCH, "scratch_large", 128),
        (code!("scratch-wave64.co"), "scratch_large", 128),
        (SCRATCH, "scratch_small", 16),
    ] {
        let data = buffer(&gpu, (0..192).map(|i| 7 * i));
        let launch = Launch::new(&kernel(&gpu, code, name), [192], [96]);
        run(&queue, &launch.buffer(&data));
        assert_result(&data, (0..192).map(|i| i + 7 * i % words));
    }
}

#[test]
fn a_dynamic_stack_gets_what_the_launch_says() {
    let gpu = gpu();
    let (queue, out) = (gpu.queue().unwrap(), buffer(&gpu, [0]));
    let launch = Launch::new(&kernel(&gpu, code!("stack.co"), "dynamic_stack"), [1], [1]);
    run(&queue, &launch.clone().buffer(&out).value(200u32));
    assert_result(&out, [200]);
    run(&queue, &launch.buffer(&out).value(500u32).stack(2048));
    assert_result(&out, [500]);
}

#[test]
fn globals_are_shared_with_the_cpu() {
    let gpu = gpu();
    let (queue, module) = (gpu.queue().unwrap(), gpu.load(code!("globals.co")).unwrap());
    let launch = Launch::new(&module.kernel("accumulate").unwrap(), [1], [1]).value(3u32);
    run(&queue, &launch);
    module
        .global("table")
        .unwrap()
        .write(8, &[1000u32])
        .unwrap();
    run(&queue, &launch);
    assert_result(&module.global("total").unwrap(), [30 + 7 + 1000 + 7]);
}

#[test]
fn hip_kernels_run_in_order_within_a_batch() {
    let gpu = gpu();
    let (queue, data) = (gpu.queue().unwrap(), buffer(&gpu, 0..64));
    let launch = Launch::new(
        &kernel(&gpu, code!("scale.hsaco"), "_Z5scalePj"),
        [64],
        [32],
    );
    let launch = launch.buffer(&data).dynamic_lds(128);
    // SAFETY: each work-item touches one word of `data`, and one of LDS.
    let batch = unsafe { queue.batch().launch(&launch).unwrap().launch(&launch) };
    batch.unwrap().submit().unwrap().wait(PATIENCE).unwrap();
    assert_result(&data, (0..64).map(|i| 9 * i));
}
