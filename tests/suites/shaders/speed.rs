//! The interpreter's speed at a matrix product: in the simulator, in the lab, and beside the same
//! source compiled for the host's CPU. Each result is checked against the CPU's.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::speed::median;
use harness::table::{Table, rounds};
use harness::{Guest, Machine, Run, Test, captures, checkout, cmd, test_folder, work};

use super::{CLIENTS, Random, runner};
use crate::isa::llvm::Llvm;

const N: usize = 384;
const GROUP: usize = 256;
const LEAST_MILLIONS: f64 = 2.0;

pub(super) fn tests() -> Vec<Test> {
    vec![Test::in_guest("shaders::matrix_product", Machine::default(), bench).bench()]
}

fn figure(name: &str, printed: &str) -> Result<f64> {
    let figures = captures(&format!(r"^{name}: ([\d.]+)"), printed)?;
    Ok(figures
        .first()
        .with_context(|| format!("there is no {name}"))?
        .parse()?)
}

fn bench(guest: &mut Guest) -> Result<()> {
    let (llvm, folder, mut random) = (Llvm::find()?, test_folder(), Random(0));
    let element = |_| (random.below(2001) as f32 / 1000.0 - 1.0).to_le_bytes();
    llvm.write("input", Vec::from_iter((0..2 * N * N).flat_map(element)));
    fs::copy(
        checkout().join(CLIENTS).join("product.cl"),
        folder.join("product.cl"),
    )?;
    let clang = format!("clang -O2 -DN={N} -DGROUP={GROUP}");
    llvm.run(&format!(
        "{clang} --target=amdgcn-amd-amdhsa -mcpu=gfx1102 -nogpulib product.cl -o product.co"
    ));
    llvm.run(&format!("{clang} -march=native -x c product.cl -lm -o cpu"));
    cmd!("cargo build --locked --release -p kfd-sim --example run_kernels").succeed()?;
    harness::fixture::host_packages("time")?;
    guest.install(runner()?)?;

    let arguments = |grids: usize| format!("product.co {} {GROUP} input output", grids * N * N);
    let checked = |printed: String| {
        ensure!(
            llvm.read("output") == llvm.read("expected"),
            "the product is wrong"
        );
        fs::remove_file(folder.join("output"))?;
        Ok(printed)
    };
    let simulate = |grids: usize| {
        let program = work().with_file_name("release/examples/run_kernels");
        let mut command = cmd!("taskset -c 0 time -f 'peak: %M' {program} --sim");
        let output = command
            .args(arguments(grids).split(' '))
            .current_dir(&folder)
            .run()?;
        output.expect(0, "").and_then(|()| checked(output.text()))
    };
    let mut samples = [const { Vec::new() }; 3];
    for _ in 0..rounds(5)? {
        let native = Command::new(folder.join("cpu"))
            .current_dir(&folder)
            .succeed()?;
        let in_lab = checked(guest.succeed(format!("run_kernels {}", arguments(1)))?)?;
        for (samples, printed) in samples.iter_mut().zip([native, in_lab, simulate(1)?]) {
            samples.push(1e3 * figure("product", &printed)?);
        }
    }
    let [native, in_lab, simulated] = samples.map(|samples| median(&samples));
    let (small, large) = (simulate(1)?, simulate(16)?);

    let mut table = Table::new("kfd-shader");
    table.row(
        "The product in the simulator, ms",
        [simulated, native],
        "CPU",
        None,
    );
    table.row("The product in the lab, ms", [in_lab, native], "CPU", None);
    let peaks = [
        figure("peak", &large)? / 1024.0,
        figure("peak", &small)? / 1024.0,
    ];
    table.row(
        "Peak memory with 16 times the grid, MiB",
        peaks,
        "1 time",
        Some(1.05),
    );
    let instructions = figure("instructions", &small)?;
    let [simulated, in_lab] =
        [simulated, in_lab].map(|milliseconds| instructions / milliseconds / 1e3);
    println!(
        "Of {instructions} wave-instructions, millions a second: {simulated:.1} in the simulator, {in_lab:.1} in the lab"
    );
    ensure!(
        simulated >= LEAST_MILLIONS,
        "the target is {LEAST_MILLIONS}"
    );
    table.finish()
}
