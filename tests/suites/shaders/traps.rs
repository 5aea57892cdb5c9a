//! Traps on the real driver, in a process that has taken its handler away. `libraries::` has
//! kfd-thunk's, and `hip::` has ROCr's.

use anyhow::{Result, ensure};
use harness::{Guest, Machine, Output, Test};

use super::runner;
use crate::isa::llvm::Llvm;

pub(super) fn tests() -> Vec<Test> {
    let test = |name, body: fn(&mut Guest) -> Result<()>| {
        Test::in_guest(format!("shaders::traps::{name}"), Machine::default(), body)
    };
    vec![
        test("an_abort_stops_the_queue", abort),
        test("an_unknown_instruction_halts_its_wave", unknown),
    ]
}

/// Runs a statement of OpenCL C, and gives up once the log has a complaint.
fn run(guest: &mut Guest, statement: &str) -> Result<Output> {
    let llvm = Llvm::find()?;
    llvm.write(
        "trap.cl",
        format!("kernel void trap(global int *in, global int *out) {{ {statement}; }}"),
    );
    llvm.write("input", [0; 4]);
    llvm.run("clang --target=amdgcn-amd-amdhsa -mcpu=gfx1102 -nogpulib trap.cl -o trap.co");
    guest.install(runner()?)?;
    guest.run(
        "run_kernels --no-handler trap.co 1 1 input output & runner=$!
        (until dmesg | grep -q BFFF0001; do sleep 1; done; sleep 1; kill $runner) & wait $runner",
    )
}

/// The driver's handler steps over `s_trap`. For gfx11.0, clang follows that with a message of its own.
fn abort(guest: &mut Guest) -> Result<()> {
    run(guest, "__builtin_trap()")?.expect(1, r#"an abort stopped kernel \\?"trap"#)
}

/// The driver's handler tells nobody, so the packet never completes.
fn unknown(guest: &mut Guest) -> Result<()> {
    const TERMINATED: i32 = 128 + 15;
    guest.provokes("instruction BFFF0001 at 0x");
    let output = run(guest, r#"__asm volatile(".long 0xbfff0001")"#)?;
    ensure!(output.complaints().count() == 1, "the wave did not halt");
    output.expect(TERMINATED, "")?;
    // The line in the log would end the next test's kernel early.
    guest.power_off()
}
