//! The shader interpreter: its decoder against LLVM's, and its results against the CPU's.

mod decoder;
mod generator;
mod random;
mod speed;
mod traps;

use std::path::PathBuf;

use anyhow::Result;
use harness::{Run, Test, cmd, fixture, work};

const CLIENTS: &str = "tests/clients/shaders";

pub(crate) fn tests() -> Vec<Test> {
    let suites = [
        random::tests(),
        traps::tests(),
        decoder::tests(),
        speed::tests(),
    ];
    Vec::from_iter(suites.into_iter().flatten())
}

/// `run_kernels` for aarch64. The packages are those of the driver's tests, whose build it shares.
fn runner() -> Result<PathBuf> {
    fixture::once("run_kernels", || {
        cmd!(
            "cross/cargo build --locked --profile lab -p kfd-thunk -p kfd-sim --example run_kernels"
        )
        .succeed()?;
        Ok(work().with_file_name("cross/aarch64-unknown-linux-gnu/lab/examples/run_kernels"))
    })
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}
