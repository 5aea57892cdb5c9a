//! Kernels that cannot go on. Each wait here would time out if nothing ended it.

use kfd_sim::Board;
use kfd_thunk::{Error, Gpu, Launch, Memory, Trap, TrapCause};

use crate::{
    PATIENCE, assert_result, buffer, code, connect, enqueue, gpu, kernel, provokes, run, simulated,
    stream, submit,
};

/// Runs a launch on a queue of its own.
#[track_caller]
pub(crate) fn trap_of(gpu: &Gpu, launch: &Launch) -> Trap {
    provokes("instruction ");
    let queue = gpu.queue().unwrap();
    match submit(&queue, launch, PATIENCE).unwrap().wait(PATIENCE) {
        Err(Error::Trap(trap)) => *trap,
        other => panic!("expected a trap, got {other:?}"),
    }
}

#[test]
fn a_trap_names_its_kernel_and_instruction() {
    let (gpu, code) = (gpu(), code!("traps.co"));
    let (module, out) = (gpu.load(code).unwrap(), buffer(&gpu, [0]));
    #[rustfmt::skip]
    let table = [
        ("aborts", 0xbf90_0002u32, r#"an abort stopped kernel "aborts" at offset 0x"#),
        ("asserts", 0xbe9e_4902, r#"a failed assert stopped kernel "asserts" at offset 0x"#),
        ("breaks", 0xbf90_0007, r#"a trap stopped kernel "breaks" at offset 0x4"#),
        ("is_illegal", 0xbfff_0001, r#"an illegal instruction stopped kernel "is_illegal" at offset 0x8"#),
        ("violates", 0xdc6a_2000, r#"a memory violation stopped kernel "violates" at offset 0x"#),
    ];
    for (name, instruction, message) in table {
        let kernel = module.kernel(name).unwrap();
        let trap = trap_of(&gpu, &Launch::new(&kernel, [256], [64]).buffer(&out));
        assert!(trap.to_string().starts_with(message), "{trap}");

        // The code's segment lies 4 KiB further on in memory than in the file.
        let (offset, (function, within)) = (trap.site.offset.unwrap(), trap.site.function.unwrap());
        let found = u32::from_le_bytes(*code[offset as usize - 0x1000..].first_chunk().unwrap());
        assert_eq!(found, instruction, "{name}");
        match name {
            "violates" => assert_eq!(function, "store"),
            _ => assert_eq!(offset, kernel.info().entry_offset() + within),
        }
    }
}

#[test]
fn an_abort_that_passes_the_handler_by_still_names_its_kernel() {
    let gpu = gpu();
    let kernel = kernel(&gpu, code!("traps.co"), "aborts_by_message");
    let trap = trap_of(&gpu, &Launch::new(&kernel, [1], [1]).pointer(0));
    assert_eq!(
        trap.to_string(),
        r#"an abort stopped kernel "aborts_by_message""#
    );
}

#[test]
fn a_debug_trap_is_stepped_over() {
    let gpu = gpu();
    let (kernel, out) = (
        kernel(&gpu, code!("traps.co"), "debugs"),
        buffer(&gpu, [0; 40]),
    );
    run(
        &gpu.queue().unwrap(),
        &Launch::new(&kernel, [40], [40]).buffer(&out),
    );
    assert_result(&out, [7; 40]);
}

#[test]
fn a_trap_stops_its_stream_and_what_waits_for_it_and_nothing_else() {
    provokes("instruction ");
    let gpu = gpu();
    let (module, data) = (
        gpu.load(code!("traps.co")).unwrap(),
        gpu.array::<u32>(Memory::GTT, 1).unwrap(),
    );
    let launch = |name| Launch::new(&module.kernel(name).unwrap(), [1], [1]).array(&data);
    let [mut stopped, mut waiting, mut other] = [(); 3].map(|()| stream(&gpu));
    for name in ["debugs", "violates", "debugs"] {
        enqueue(&mut stopped, &launch(name));
    }
    let event = stopped.event().unwrap();
    waiting.wait_for(&event).unwrap();

    let message = stopped.synchronize().unwrap_err().to_string();
    assert!(message.contains(r#"kernel "violates""#), "{message}");
    assert_eq!(stopped.read(&data).unwrap_err().to_string(), message);
    // SAFETY: the kernel touches one word.
    let refusal = unsafe { stopped.launch(launch("debugs")) };
    assert_eq!(refusal.unwrap_err().to_string(), message);
    assert_eq!(waiting.synchronize().unwrap_err().to_string(), message);
    enqueue(&mut other, &launch("debugs"));
    other.synchronize().unwrap();

    // The next queue gets the doorbell, and none of the blame.
    drop(stopped);
    run(&gpu.queue().unwrap(), &launch("debugs"));
    assert_eq!(event.wait(PATIENCE).unwrap_err().to_string(), message);
}

#[test]
fn a_kernel_that_only_declares_services_runs() {
    let gpu = gpu();
    let (kernel, out) = (
        kernel(&gpu, code!("services.hsaco"), "declares"),
        buffer(&gpu, [0]),
    );
    let declared = format!("{:?}", kernel.info().arguments);
    assert!(declared.contains("hidden_hostcall_buffer") && declared.contains("hidden_heap_v1"));
    run(
        &gpu.queue().unwrap(),
        &Launch::new(&kernel, [1], [1]).buffer(&out),
    );
    assert_result(&out, [42]);
}

#[test]
fn a_kernel_that_uses_a_missing_service_is_told_which() {
    let gpu = gpu();
    let module = gpu.load(code!("services.hsaco")).unwrap();
    let launch = |name| Launch::new(&module.kernel(name).unwrap(), [1], [1]);
    for (service, argument, cause) in [
        (2u32, 0u64, TrapCause::HostPrintf),
        (2, 1, TrapCause::Assertion),
        (3, 1, TrapCause::Malloc),
        (4, 0, TrapCause::Hostcall(4)),
    ] {
        let trap = trap_of(&gpu, &launch("calls_host").value(service).value(argument));
        assert_eq!(
            (trap.cause, trap.site.function.unwrap().0.as_str()),
            (cause, "calls_host")
        );
    }
    let trap = trap_of(&gpu, &launch("syncs_grid").pointer(0));
    assert_eq!(
        (trap.cause, &*trap.lacking[0]),
        (TrapCause::MemoryViolation, "hidden_multigrid_sync_arg")
    );
    let stray = trap_of(&gpu, &launch("declares").pointer(0x0bad << 48));
    assert_eq!(
        (stray.cause, stray.lacking),
        (TrapCause::MemoryViolation, vec![])
    );
}

#[test]
fn the_handler_runs_on_both_kinds_of_gfx11() {
    for chip in ["gfx1100", "gfx1151"] {
        let gpu = simulated(chip);
        // Its header names the chip, and nothing else in it depends on which gfx11 that is.
        let mut code = code!("traps.co").to_vec();
        code[48] = if chip == "gfx1100" { 0x41 } else { 0x4a };
        let trap = trap_of(
            &gpu,
            &Launch::new(&kernel(&gpu, &code, "breaks"), [1], [1]).pointer(0),
        );
        assert_eq!(trap.site.function, Some(("breaks".into(), 4)));
    }
}

#[test]
fn a_callers_handler_is_left_in_place() {
    let gpu = simulated("gfx1102");
    // SAFETY: zeros name no memory.
    unsafe { gpu.set_trap_handler(0, 0) }.unwrap();
    let trap = trap_of(
        &gpu,
        &Launch::new(&kernel(&gpu, code!("traps.co"), "breaks"), [1], [1]).pointer(0),
    );
    assert_eq!(trap.to_string(), r#"a trap stopped kernel "breaks""#);
}

#[test]
fn a_driver_that_passes_no_exception_on_does_not_hide_a_trap() {
    let mut board = Board::named("orion-o6").unwrap();
    board.kernel = "6.1.0".into();
    let gpu = connect(&board).acquire(0).unwrap();
    let kernel = kernel(&gpu, code!("traps.co"), "breaks");
    let trap = trap_of(&gpu, &Launch::new(&kernel, [1], [1]).pointer(0));
    assert_eq!(
        trap.to_string(),
        r#"a trap stopped kernel "breaks" at offset 0x4"#
    );
}
