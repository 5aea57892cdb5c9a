//! Kernels that clang built, and ways for a dispatch to go wrong.

use std::mem::offset_of;

use kfd_sim::Fault;
use kfd_sys::aql::{
    AmdQueue, FenceScope, KernelCodeProperties, KernelDescriptor, KernelDispatch, PacketType,
};
use kfd_sys::kfd::{AllocFlags, DestroyQueue, ExceptionCode, SetTrapHandler};
use kfd_thunk::Gfx;

use crate::elf::{load, load_symbols, objects};
use crate::rig::*;

const STORE_INDEX: &str = "probe/kernels/store_index.hsaco";
const CODE: AllocFlags = GTT.union(AllocFlags::EXECUTABLE);
const S_ENDPGM: u32 = 0xbfb0_0000;
const ILLEGAL: ExceptionCode = ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION;

fn test_kernels(file: &str) -> Vec<Vec<u8>> {
    objects(&format!("thunk/tests/kernels/{file}"))
}

/// Version 5's hidden arguments follow `args`, with only the group's size filled in.
fn dispatch(
    rig: &Rig,
    kernel: u64,
    grid: [u32; 3],
    group: [u16; 3],
    args: &[u64],
) -> KernelDispatch {
    let descriptor: KernelDescriptor = get(kernel);
    let kernarg_address = rig.buffer(UNCACHED, args);
    put(kernarg_address + size_of_val(args) as u64 + 12, group);
    KernelDispatch {
        header: header(PacketType::KERNEL_DISPATCH, FenceScope::SYSTEM),
        setup: 3,
        workgroup_size_x: group[0],
        workgroup_size_y: group[1],
        workgroup_size_z: group[2],
        grid_size_x: grid[0],
        grid_size_y: grid[1],
        grid_size_z: grid[2],
        private_segment_size: descriptor.private_segment_fixed_size,
        group_segment_size: descriptor.group_segment_fixed_size,
        kernel_object: kernel,
        kernarg_address,
        ..Default::default()
    }
}

fn linear(rig: &Rig, kernel: u64, items: u32, group: u16, args: &[u64]) -> KernelDispatch {
    dispatch(rig, kernel, [items, 1, 1], [group, 1, 1], args)
}

/// One work-item of a kernel that is just these words, at 256 bytes from its descriptor.
fn bare(rig: &Rig, memory: AllocFlags, code: &[u32]) -> KernelDispatch {
    let kernel = rig.buffer(memory, &[&[0; 64], code].concat());
    let descriptor = KernelDescriptor {
        kernel_code_entry_byte_offset: 256,
        kernel_code_properties: KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32,
        ..Default::default()
    };
    put(kernel, descriptor);
    linear(rig, kernel, 1, 1, &[])
}

/// Gives the queue scratch for four waves on each of the GPU's two engines.
fn provide_scratch(rig: &Rig, wave_bytes: u32) {
    let field = |offset: usize| rig.aql.state + offset as u64;
    let memory = rig.alloc((8 * wave_bytes).into(), VRAM);
    put(
        field(offset_of!(AmdQueue, scratch_backing_memory_location)),
        memory,
    );
    put(
        field(offset_of!(AmdQueue, scratch_wave64_lane_byte_size)),
        wave_bytes / 64,
    );
    put(
        field(offset_of!(AmdQueue, compute_tmpring_size)),
        (wave_bytes / 256) << 12 | 4,
    );
}

#[test]
fn every_build_of_store_index_stops_at_the_grids_edge() {
    let rig = Rig::new(&[]);
    for elf in objects(STORE_INDEX) {
        let (kernel, out) = (
            load(&rig, &elf, "store_index"),
            rig.buffer(GTT, &[7u32; 200]),
        );
        rig.run(linear(&rig, kernel, 150, 48, &[out])).unwrap();
        assert_eq!(words(out, 200), Vec::from_iter((0..150).chain([7; 50])));
    }
}

#[test]
fn every_build_of_vector_add_stops_at_n() {
    let (rig, n) = (Rig::new(&[]), 3000);
    let ramp = |step: f32| Vec::from_iter((0..n).map(|i| (i as f32 * step).to_bits()));
    let (a, b) = (
        rig.buffer(USERPTR, &ramp(0.5)),
        rig.buffer(VRAM, &ramp(2.0)),
    );
    for elf in objects("thunk/examples/kernels/vector_add.hsaco") {
        let (kernel, c) = (load(&rig, &elf, "vector_add"), rig.buffer(GTT, &ramp(0.0)));
        let packet = linear(&rig, kernel, n + 100, 256, &[a, b, c, n.into()]);
        rig.run(packet).unwrap();
        assert_eq!(words(c, n + 1), [ramp(2.5), vec![0]].concat());
    }
}

#[test]
fn ids_are_right_in_groups_that_are_partial_on_every_axis() {
    let (rig, grid, group) = (Rig::new(&[]), [11, 7, 6], [8, 3, 4]);
    let mut expected = Vec::new();
    for item in 0..11 * 7 * 6 {
        let (x, y, z) = (item % 11, item / 11 % 7, item / 77);
        expected.extend([[x / 8, y / 3, z / 4], [x % 8, y % 3, z % 4]]);
    }
    let expected = Vec::from_iter(expected.iter().map(|[x, y, z]| x | y << 8 | z << 16));
    for variant in ["v4", "v5", "v6", "generic", "wave64"] {
        let kernel = load(&rig, &test_kernels(&format!("ids-{variant}.co"))[0], "ids");
        let out = rig.alloc(4096, GTT);
        rig.run(dispatch(&rig, kernel, grid, group, &[out, 7 << 32 | 11]))
            .unwrap();
        assert_eq!(words(out, expected.len() as u32), expected, "{variant}");
    }
}

#[test]
fn waves_meet_at_a_barrier_and_share_only_the_packets_lds() {
    let rig = Rig::new(&[]);
    let kernel = load(&rig, &test_kernels("lds.co")[0], "reverse_static");
    for bytes in [512, 256] {
        let data = rig.buffer(GTT, &Vec::from_iter(0..256u32));
        let mut packet = linear(&rig, kernel, 256, 128, &[data]);
        packet.group_segment_size = bytes;
        rig.run(packet).unwrap();
        let kept = |source: u32| if source % 128 < bytes / 4 { source } else { 0 };
        assert_eq!(
            words(data, 256),
            Vec::from_iter((0..256).map(|i| kept(i ^ 127)))
        );
        assert_eq!(
            rig.log().matches("kfd-sim: LDS").count(),
            usize::from(bytes < 512)
        );
    }
}

#[test]
fn hip_has_its_dynamic_lds_and_its_variable() {
    let rig = Rig::new(&[]);
    for elf in test_kernels("scale.hsaco") {
        let data = rig.buffer(GTT, &Vec::from_iter(0..100u32));
        let mut packet = linear(&rig, load(&rig, &elf, "_Z5scalePj"), 100, 50, &[data]);
        packet.group_segment_size = 200;
        rig.run(packet).unwrap();
        assert_eq!(words(data, 100), Vec::from_iter((0..300).step_by(3)));
    }
}

#[test]
fn globals_are_found_from_the_program_counter() {
    let (rig, elf) = (Rig::new(&[]), &test_kernels("globals.co")[0]);
    let [kernel, total] = load_symbols(&rig, elf, ["accumulate.kd", "total"]);
    for prime in [1, 3] {
        rig.run(linear(&rig, kernel, 1, 1, &[prime])).unwrap();
    }
    assert_eq!(get::<u32>(total), 30 + 3 + 30 + 7);
}

#[test]
fn arguments_of_every_size_arrive() {
    let rig = Rig::new(&[]);
    let kernel = load(&rig, &test_kernels("arguments.co")[0], "mixed");
    let out = rig.alloc(32, GTT);
    let args = [
        !0xff | 1,
        out,
        !0xffff | 2,
        4 << 32 | 3,
        6 << 32 | 5,
        8 << 32 | 7,
    ];
    rig.run(linear(&rig, kernel, 1, 1, &args)).unwrap();
    assert_eq!(words(out, 8), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn a_queue_asks_for_scratch_and_goes_on_when_it_has_it() {
    for (file, lanes, code) in [("scratch.hsaco", 32, 0x400), ("scratch-wave64.co", 64, 1)] {
        for elf in test_kernels(file) {
            let rig = Rig::new(&[]);
            let inactive = rig.alloc(64, UNCACHED);
            put(
                rig.aql.state + offset_of!(AmdQueue, queue_inactive_signal) as u64,
                inactive,
            );
            for (name, size) in [("scratch_small", 16), ("scratch_large", 128)] {
                let data = rig.buffer(GTT, &Vec::from_iter((0..300u32).map(|i| 7 * i)));
                let packet = linear(&rig, load(&rig, &elf, name), 300, 96, &[data]);
                let signal = rig.submit(packet);
                until(|| get::<i64>(inactive + VALUE) != 0);
                assert_eq!([inactive + VALUE, signal].map(get::<i64>), [code, 1]);

                provide_scratch(
                    &rig,
                    (lanes * packet.private_segment_size).next_multiple_of(256),
                );
                put(inactive + VALUE, 0i64);
                until(|| get::<i64>(signal) == 0);
                assert_eq!(
                    words(data, 300),
                    Vec::from_iter((0..300).map(|i| i + 7 * i % size))
                );
            }
        }
    }
}

#[test]
fn a_stack_ends_where_the_waves_scratch_does() {
    let rig = Rig::new(&[]);
    let kernel = load(&rig, &test_kernels("stack.co")[0], "dynamic_stack");
    let out = rig.alloc(4, GTT);
    provide_scratch(&rig, 32 * 256);
    assert_eq!(rig.run(linear(&rig, kernel, 1, 1, &[out, 50])), Ok(()));
    assert_eq!(get::<u32>(out), 50);
    let violation = ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION.mask();
    assert_eq!(
        rig.run(linear(&rig, kernel, 1, 1, &[out, 65])),
        Err(violation)
    );
}

#[test]
fn a_bad_address_is_a_fault_of_the_block_that_used_it() {
    for client in ["TCP (0x8)", "SQC (inst) (0x9)", "SQC (data) (0xa)"] {
        let rig = Rig::new(&[]);
        let (kernel, out) = (
            load(&rig, &objects(STORE_INDEX)[0], "store_index"),
            rig.alloc(4096, GTT),
        );
        let mut packet = linear(&rig, kernel, 1025, 64, &[out]);
        match client {
            "SQC (inst) (0x9)" => packet = bare(&rig, GTT, &[S_ENDPGM]),
            "SQC (data) (0xa)" => packet.kernarg_address = out + 4096,
            _ => {}
        }
        let signal = rig.submit(packet);
        until(|| rig.log().contains("client ID"));
        assert!(rig.log().contains(client), "{}", rig.log());
        assert_eq!(get::<i64>(signal), 1);
    }
}

#[test]
fn what_cannot_be_run_is_named_in_the_log() {
    let (gfx11, gfx12) = (Gfx::new(11, 0, 2), Gfx::new(12, 0, 1));
    for (gfx, code, instruction, reason) in [
        (gfx11, 0xbfff_0000, "BFFF0000", "is illegal or not modelled"),
        (gfx12, S_ENDPGM, "BFB00000", "is for gfx1201"),
    ] {
        let rig = Rig::with_gpu(gfx, &[]);
        let packet = bare(&rig, CODE, &[code]);
        assert_eq!(rig.run(packet), Err(ILLEGAL.mask()));
        let address = packet.kernel_object + 256;
        let line = format!("kfd-sim: instruction {instruction} at {address:#x} {reason}");
        assert!(rig.log().contains(&line), "{}", rig.log());
    }
}

#[test]
fn a_trap_goes_to_the_handler_that_was_set() {
    const S_TRAP_2: u32 = 0xbf90_0002;
    let rig = Rig::new(&[]);
    // s_mov_b32 m0, ttmp14; s_sendmsg sendmsg(MSG_INTERRUPT); s_endpgm
    let handler = rig.buffer(CODE, &[0xbefd_007a, 0xbfb6_0001, S_ENDPGM]);
    let reported = ExceptionCode::QUEUE_WAVE_MATH_ERROR.mask();
    rig.call(SetTrapHandler {
        tba_addr: handler,
        tma_addr: reported << 10,
        gpu_id: rig.gpu_id,
        ..Default::default()
    });
    assert_eq!(rig.run(bare(&rig, CODE, &[S_TRAP_2])), Err(reported));
}

#[test]
fn the_firmware_refuses_a_malformed_packet() {
    type Spoil = fn(&mut KernelDispatch);
    let group_size = ExceptionCode::QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID;
    let cases: [(Spoil, _); 5] = [
        (
            |packet| packet.setup = 0,
            ExceptionCode::QUEUE_PACKET_DISPATCH_DIM_INVALID,
        ),
        (
            |packet| packet.kernel_object = 0,
            ExceptionCode::QUEUE_PACKET_DISPATCH_CODE_INVALID,
        ),
        (|packet| packet.workgroup_size_y = 0, group_size),
        (|packet| packet.workgroup_size_z = 1025, group_size),
        (
            |packet| packet.group_segment_size = 65537,
            ExceptionCode::QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID,
        ),
    ];
    for (spoil, code) in cases {
        let rig = Rig::new(&[]);
        let mut packet = bare(&rig, CODE, &[S_ENDPGM]);
        assert_eq!(rig.run(packet), Ok(()));
        spoil(&mut packet);
        assert_eq!(rig.run(packet), Err(code.mask()));
    }
}

#[test]
fn an_endless_loop_holds_up_only_its_own_queue() {
    const BRANCH_TO_SELF: u32 = 0xbfa0_ffff;
    let rig = Rig::new(&[]);
    let signal = rig.submit(bare(&rig, CODE, &[BRANCH_TO_SELF]));
    let data = rig.buffer(GTT, &[5u32, 0, 0]);
    // Queues take turns, so by the second copy the loop has begun.
    rig.copy(data + 4, data, 4);
    rig.copy(data + 8, data + 4, 4);
    rig.call(DestroyQueue {
        queue_id: rig.aql.id,
        ..Default::default()
    });
    assert_eq!((words(data, 3), get::<i64>(signal)), (vec![5; 3], 1));
}

#[test]
fn a_dead_shader_completes_and_writes_nothing() {
    for gfx in [Gfx::new(11, 0, 2), Gfx::new(12, 0, 1)] {
        let rig = Rig::with_gpu(gfx, &[Fault::DeadShader]);
        let kernel = load(&rig, &objects(STORE_INDEX)[0], "store_index");
        let out = rig.buffer(GTT, &[7u32; 16]);
        assert_eq!(rig.run(linear(&rig, kernel, 16, 16, &[out])), Ok(()));
        assert_eq!(words(out, 16), [7; 16]);
    }
}
