//! What is refused before it reaches the GPU.

use kfd_sim::Board;
use kfd_thunk::{Errno, Launch, Memory};

use crate::{PATIENCE, code, connect, gpu, kernel, simulated, submit};

#[test]
fn a_bad_launch_submits_nothing() {
    let gpu = gpu();
    let queue = gpu.queue().unwrap();
    let ids = kernel(&gpu, code!("ids-v5.co"), "ids");
    let fixed = kernel(&gpu, code!("lds.co"), "reverse_static");
    let hip = kernel(&gpu, code!("scale.hsaco"), "_Z5scalePj");
    let stack = kernel(&gpu, code!("stack.co"), "dynamic_stack");
    let vectors = kernel(&gpu, code!("steps.co"), "swap_halves");
    let mut newer = code!("ids-v4.co").to_vec();
    while let Some(at) = newer
        .windows(15)
        .position(|name| name == b"hidden_hostcall")
    {
        newer[at..][..15].copy_from_slice(b"hidden_postcard");
    }
    let newer = kernel(&gpu, &newer, "hostcall");
    let words = gpu.array::<u32>(Memory::GTT, 8).unwrap();
    let bytes = words.buffer().cast::<u8>().unwrap();
    let longs = words.buffer().cast::<u64>().unwrap();
    let one = |kernel| Launch::new(kernel, [1], [1]);
    #[rustfmt::skip]
    let table = [
        (Launch::new(&ids, [4, 0], [1, 1]), "a grid of [4, 0] is empty"),
        (Launch::new(&ids, [4], [0]), "ids takes groups of 1 to 256 work-items, not of [0]"),
        (Launch::new(&ids, [99, 99], [16, 17]), "ids takes groups of 1 to 256 work-items, not of [16, 17]"),
        (Launch::new(&ids, [1; 2], [65536; 2]), "ids takes groups of 1 to 256 work-items, not of [65536, 65536]"),
        (Launch::new(&fixed, [64], [64]), "reverse_static takes groups of [128, 1, 1], not of [64]"),
        (Launch::new(&hip, [65], [64]), "_Z5scalePj takes whole groups, and a grid of [65] does not divide into [64]"),
        (one(&ids).pointer(0), "ids takes 3 arguments, not 1"),
        (one(&hip).pointer(0).value(0u32), "_Z5scalePj takes 1 argument, not 2"),
        (one(&hip).value(0u64), "argument 0 of _Z5scalePj is a pointer, not a value of 8 bytes"),
        (one(&stack).pointer(0).value(0u64), "argument 1 of dynamic_stack is a value of 4 bytes, not a value of 8 bytes"),
        (one(&stack).pointer(0).local(4), "argument 1 of dynamic_stack is a value of 4 bytes, not a local pointer"),
        (one(&hip).pointer(0).dynamic_lds(65537), "_Z5scalePj would have 65537 bytes of LDS, and a group can have 65536"),
        (one(&stack).pointer(0).value(0u32).stack(u32::MAX), "a work-item can have 131064 bytes of scratch on this GPU, not 4294967295"),
        (one(&ids).array(&bytes).value(0u32).value(0u32), "argument 0 of ids points to elements of 4 bytes, not of 1"),
        (one(&vectors).array(&longs), "argument 0 of swap_halves points to elements of 16 bytes, not of 8"),
        (Launch::new(&vectors, [3], [1]).elementwise(&words), "argument 0 of swap_halves has 2 elements, and the grid has 3 work-items"),
        (Launch::new(&hip, [3, 3], [1, 1]).elementwise(&words), "argument 0 of _Z5scalePj has 8 elements, and the grid has 9 work-items"),
        (one(&newer).pointer(0), "hostcall has a hidden argument of the unknown kind \"hidden_postcard_buffer\""),
    ];
    for (launch, message) in table {
        let error = submit(&queue, &launch, PATIENCE).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
    assert_eq!(queue.write_index().unwrap(), 0);
}

#[test]
fn a_kernel_runs_only_on_the_gpu_that_loaded_it() {
    let mut board = Board::named("orion-o6").unwrap();
    board.gpus.push(board.gpus[0].clone());
    let kfd = connect(&board);
    let [first, second] = [0, 1].map(|index| kfd.acquire(index).unwrap());
    let launch = Launch::new(&kernel(&first, code!("arguments.co"), "nothing"), [1], [1]);
    let error = submit(&second.queue().unwrap(), &launch, PATIENCE).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("nothing was loaded on {first:?}, and the queue is on {second:?}")
    );
}

#[test]
fn loading_says_what_is_missing() {
    let gpu = gpu();
    let module = gpu.load(code!("globals.co")).unwrap();
    #[rustfmt::skip]
    let table = [
        (gpu.load(code!("ids-gfx803.co")).err(), "the GPU is gfx1102, and the code is for gfx803"),
        (gpu.load(code!("undefined.co")).err(), "the GPU code uses \"elsewhere\", which it does not define"),
        (gpu.load(b"").err(), "this is neither an AMDGPU code object nor an offload bundle"),
        (module.kernel("table").err(), "the GPU code has no kernel named \"table\""),
        (module.global("accumulate").err(), "the GPU code exports no variable named \"accumulate\""),
        (module.global("accumulate.kd").err(), "the GPU code exports no variable named \"accumulate.kd\""),
    ];
    for (error, message) in table {
        assert_eq!(error.unwrap().to_string(), message);
    }
}

#[test]
fn an_image_is_aligned_as_its_segments_ask() {
    let mut code = code!("globals.co").to_vec();
    // The alignment of the last segment that is loaded.
    code[64 + 4 * 56 + 48..][..8].copy_from_slice(&(1u64 << 20).to_le_bytes());
    let image = gpu().load(&code).unwrap().addresses();
    assert_eq!(
        (image.start % (1 << 20), image.end - image.start),
        (0, 0x3a54)
    );
}

#[test]
fn a_file_loads_as_its_bytes_do() {
    let gpu = gpu();
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels");
    // SAFETY: nothing writes to the checkout's kernels while its tests run.
    let load = |name| unsafe { gpu.load_file(folder.join(name)) };
    let kernels = load("ids-v6.co").unwrap();
    let names: Vec<_> = kernels.kernels().map(|k| k.info().name.clone()).collect();
    assert_eq!(names, ["hidden", "hostcall", "ids"]);
    assert_eq!(load("none.co").unwrap_err().errno(), Some(Errno::ENOENT));
}

#[test]
fn the_built_in_bundle_has_code_for_every_gpu_from_gfx803() {
    let code = include_bytes!("../../examples/kernels/vector_add.hsaco");
    for card in kfd_sim::Gpu::all()
        .iter()
        .filter(|card| card.gfx.target_version() >= 80003)
    {
        let gfx = card.gfx.to_string();
        assert_eq!(
            simulated(&gfx).load(code).unwrap().target().to_string(),
            gfx
        );
    }
}

#[test]
fn a_mask_or_priority_that_makes_no_sense_is_refused() {
    let queue = gpu().queue().unwrap();
    let mi300 = simulated("gfx942").queue().unwrap();
    #[rustfmt::skip]
    let table = [
        (queue.set_priority(16), "a priority is 0 to 15, not 16"),
        (queue.set_cu_mask(&[]), "the mask [] leaves an XCC with no compute unit"),
        (queue.set_cu_mask(&[0, 3]), "the mask [0, 3] leaves an XCC with no compute unit"),
        (queue.set_cu_mask(&[6]), "the mask [6] splits a pair of compute units"),
        (mi300.set_cu_mask(&[0x7f7f]), "the mask [7f7f] leaves an XCC with no compute unit"),
    ];
    for (result, message) in table {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
    mi300.set_cu_mask(&[0x807f]).unwrap();
}
