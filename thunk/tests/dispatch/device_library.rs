//! Kernels that were linked with AMD's device library. `cargo lab libraries::device_library` builds
//! `tests/clients/device_library.hip` into the folder that `KFD_HIP_CODE` names, and runs these.

use std::path::Path;
use std::{env, fs};

use kfd_thunk::{Gpu, Kernel, Launch, Module, TrapCause};

use crate::traps::trap_of;
use crate::{Printed, assert_result, buffer, gpu, run};

/// The builds with this kind of `printf`: one optimised, and one not.
fn builds(gpu: &Gpu, printf: &str) -> [Module; 2] {
    let folder = env::var_os("KFD_HIP_CODE").expect("KFD_HIP_CODE is not set");
    ["O0", "O2"].map(|level| {
        let file = Path::new(&folder).join(format!("{printf}-{level}.hsaco"));
        gpu.load(&fs::read(file).unwrap()).unwrap()
    })
}

fn wave(kernel: &Kernel) -> Launch {
    Launch::new(kernel, [64], [32])
}

#[test]
#[ignore = "needs hipcc: `cargo lab` runs it"]
fn a_kernel_runs_until_it_uses_a_service() {
    let gpu = gpu();
    for module in builds(&gpu, "hostcall") {
        for (name, cause) in [
            ("asserts", TrapCause::Assertion),
            ("prints", TrapCause::HostPrintf),
            ("allocates", TrapCause::Malloc),
            ("aborts", TrapCause::Abort),
            ("syncs_grid", TrapCause::MemoryViolation),
        ] {
            let (kernel, out) = (module.kernel(name).unwrap(), buffer(&gpu, [0; 64]));
            // No work-item has this index.
            run(
                &gpu.queue().unwrap(),
                &wave(&kernel).buffer(&out).value(64u32),
            );
            assert_result(&out, 0..64);

            let trap = trap_of(&gpu, &wave(&kernel).buffer(&out).value(32u32));
            println!("{trap}");
            assert_eq!(
                (trap.cause, trap.site.kernel.as_deref()),
                (cause, Some(name)),
                "{trap}"
            );
            let (function, _) = trap.site.function.as_ref().unwrap();
            assert!(name != "asserts" || function == name, "{trap}");
            assert_eq!(trap.lacking.is_empty(), name != "syncs_grid", "{trap}");
        }
    }
}

#[test]
#[ignore = "needs hipcc: `cargo lab` runs it"]
fn buffered_printf_prints_and_an_assert_still_stops() {
    let gpu = gpu();
    for module in builds(&gpu, "buffered") {
        let (printed, out) = (Printed::by(&module), buffer(&gpu, [0; 64]));
        let launch = |name| {
            wave(&module.kernel(name).unwrap())
                .buffer(&out)
                .value(32u32)
        };
        run(&gpu.queue().unwrap(), &launch("prints"));
        assert_eq!(printed.take(), "item 32 of block 1: 16.00 even\n");
        assert_eq!(
            trap_of(&gpu, &launch("asserts")).cause,
            TrapCause::Assertion
        );
    }
}

#[test]
#[ignore = "needs hipcc: `cargo lab` runs it"]
fn a_global_is_constructed_once() {
    let gpu = gpu();
    for module in builds(&gpu, "hostcall") {
        assert_result(&module.global("constructions").unwrap(), [1]);
    }
}
