//! Seeded random kernels on the lab's GPU, against the same source on the host's CPU.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, ensure};
use harness::{Guest, Machine, Run, Test, checkout, test_folder};

use super::{CLIENTS, generator, runner};
use crate::isa::llvm::Llvm;

/// Two groups, each of which ends in a wave that is partly off.
const ITEMS: usize = 160;
const GROUP: usize = 80;
const WORDS: usize = 16 * ITEMS;

const LEVELS: [&str; 6] = ["O2", "O0", "O3", "O1", "Os", "Oz"];
#[rustfmt::skip]
const LANGUAGES: [(&str, &str); 3] = [
    ("opencl", "-x cl -cl-std=CL2.0 -cl-no-stdinc -cl-fp32-correctly-rounded-divide-sqrt --target=amdgcn-amd-amdhsa -mcpu=gfx1102"),
    ("hip", "-x hip -nogpuinc --offload-device-only --no-gpu-bundle-output --offload-arch=gfx1102"),
    ("cpp", "-x c++ -fno-exceptions -fvisibility=hidden --target=amdgcn-amd-amdhsa -mcpu=gfx1102"),
];
/// Batches of 25 make 1,000 kernels, and the first 36 have every way of compiling them.
const BATCHES: usize = 40;
const BATCH: usize = 25;
const IN_CI: [usize; 4] = [0, 1, 8, 17];
/// Seeds whose disassembly shows LLVM 22 at fault. Others take their places.
const MISCOMPILED: [usize; 3] = [
    // Half of a register is not set on the path that skips a loop.
    510, // A product of 24 bits loses one of its masks.
    872, // The complement of a small number is divided as if it had 24 bits.
    892,
];

pub(super) fn tests() -> Vec<Test> {
    let test = |suite: &str, batch: usize, count: usize| {
        let (language, options) = LANGUAGES[(batch + batch / 6) % 3];
        let (level, lanes) = (LEVELS[batch % 6], 32 << (batch / 6 % 2));
        let wave = if lanes == 64 { "-mwavefrontsize64" } else { "" };
        let options = format!("{options} -{level} {wave}");
        let seeds = batch * BATCH..batch * BATCH + count;
        let replace = |seed| seed + BATCHES * BATCH * usize::from(MISCOMPILED.contains(&seed));
        let mut seeds = Vec::from_iter(seeds.map(replace));
        // The GPU runs them in the order of their names.
        seeds.sort_unstable();
        let name = format!("shaders::{suite}::{batch:02}_{language}_{level}_wave{lanes}");
        Test::in_guest(name, Machine::default(), move |guest| {
            compare(guest, &seeds, &options)
        })
    };
    let few = IN_CI.map(|batch| test("few_random", batch, 4));
    let all = (0..BATCHES).map(|batch| test("random", batch, BATCH).slow());
    few.into_iter().chain(all).collect()
}

/// Writes `kernels.c`, and returns the start of a command line that compiles it.
pub(super) fn prepare(llvm: &Llvm, seeds: &[usize]) -> Result<String> {
    llvm.write("kernels.c", generator::source(seeds));
    llvm.write(
        "random.h",
        fs::read(checkout().join(CLIENTS).join("random.h"))?,
    );
    Ok(format!(
        "clang -w -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno \
         -DITEMS={ITEMS} -DGROUP={GROUP} -DWORDS={WORDS}"
    ))
}

fn compare(guest: &mut Guest, seeds: &[usize], options: &str) -> Result<()> {
    let (llvm, folder) = (Llvm::find()?, test_folder());
    let clang = prepare(&llvm, seeds)?;
    llvm.write("input", generator::input(WORDS));
    llvm.run(&format!(
        "{clang} -nogpulib {options} kernels.c -o kernels.co"
    ));
    llvm.run(&format!(
        "{clang} -O0 -Xclang -ffloat16-excess-precision=none kernels.c -lm -o cpu"
    ));
    let expected = File::create(folder.join("expected"))?;
    Command::new(folder.join("cpu"))
        .current_dir(&folder)
        .stdout(expected)
        .succeed()?;

    guest.install(runner()?)?;
    guest.succeed(format!(
        "run_kernels kernels.co {ITEMS} {GROUP} input output"
    ))?;
    let (cpu, gpu) = (llvm.read("expected"), llvm.read("output"));
    ensure!(cpu.len() == 4 * WORDS * seeds.len() && gpu.len() == cpu.len());
    let kernels = seeds
        .iter()
        .zip(cpu.chunks(4 * WORDS).zip(gpu.chunks(4 * WORDS)));
    let wrong = kernels.filter_map(|(seed, (cpu, gpu))| {
        let word = cpu.iter().zip(gpu).position(|(cpu, gpu)| cpu != gpu)? / 4;
        Some(format!(
            "k{seed:04} from word {} of work-item {}",
            word % 16,
            word / 16
        ))
    });
    let wrong = Vec::from_iter(wrong);
    ensure!(
        wrong.is_empty(),
        "the GPU differs from the CPU in {}",
        wrong.join(", ")
    );
    Ok(())
}
