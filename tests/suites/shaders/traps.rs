//! The real driver's own trap handler. `libraries::` has kfd-thunk's behind it, and `hip::` ROCr's.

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
        test("the_library_installs_its_handler", |guest| {
            installs(guest, 2)
        }),
        Test::in_guest(
            "shaders::traps::but_not_as_the_only_one",
            Machine::default().with("--param cwsr_enable=0"),
            |guest| installs(guest, 0),
        )
        .slow(),
    ]
}

/// Makes `trap.co` of a statement of OpenCL C, and its input.
fn prepare(guest: &mut Guest, statement: &str) -> Result<()> {
    let llvm = Llvm::find()?;
    llvm.write(
        "trap.cl",
        format!("kernel void trap(global int *in, global int *out) {{ {statement}; }}"),
    );
    llvm.write("input", [0; 4]);
    llvm.run("clang --target=amdgcn-amd-amdhsa -mcpu=gfx1102 -nogpulib trap.cl -o trap.co");
    guest.install(runner()?)
}

/// Runs a statement with only the driver's handler, and gives up once the log has a complaint.
fn run(guest: &mut Guest, statement: &str) -> Result<Output> {
    prepare(guest, statement)?;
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

/// One call installs it, and one takes it away.
fn installs(guest: &mut Guest, calls: usize) -> Result<()> {
    prepare(guest, "*out = 1")?;
    let trace = guest.succeed("strace -e ioctl run_kernels trap.co 1 1 input output 2>&1")?;
    ensure!(trace.contains("CREATE_QUEUE"), "strace names no call");
    assert_eq!(trace.matches("SET_TRAP_HANDLER").count(), calls);
    Ok(())
}
