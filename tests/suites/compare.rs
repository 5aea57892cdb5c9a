//! AMD's runtime and kfd-thunk each make a queue, load the same code objects and dispatch them.
//! The images, `amd_queue_t`, the context-save header and the ioctls' arguments must then be the
//! same, field by field, unless `tests/data/compare/differences` gives a reason.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use harness::{Guest, Machine, Run, Test, checkout, fixture, quote};

use crate::differences::Differences;
use crate::libraries::built_for_the_lab;

/// Files, kernels, and how many pointers their arguments start with. They share a queue, whose scratch
/// grows as they go.
const DISPATCHES: &str = "probe/kernels/store_index.hsaco store_index 1 \
    thunk/examples/kernels/vector_add.hsaco vector_add 3 \
    thunk/tests/kernels/scratch.hsaco scratch_small 1 \
    thunk/tests/kernels/scratch.hsaco scratch_large 1";
const GFX1102_DISPATCHES: &str = "thunk/tests/kernels/ids-v4.co ids 1 \
    thunk/tests/kernels/globals.co accumulate 0 \
    thunk/tests/kernels/lds.co reverse_static 1 \
    thunk/tests/kernels/scratch-wave64.co scratch_large 1 \
    thunk/tests/kernels/stack.co dynamic_stack 1";

pub(crate) fn tests() -> Vec<Test> {
    let runs = [
        ("trixie", "gfx1102", "", GFX1102_DISPATCHES),
        ("trixie", "gfx1100", "--param lab_gpu=gfx1100", ""),
        ("sid", "gfx1102", "", GFX1102_DISPATCHES),
        ("sid", "gfx1201", "--param lab_gpu=gfx1201", ""),
    ];
    Vec::from(runs.map(|(suite, gfx, options, more)| {
        let machine = Machine::default().rocm(suite).with(options);
        Test::in_guest(format!("compare::{suite}::{gfx}"), machine, move |guest| {
            if gfx == "gfx1201" {
                guest.provokes("gfx1201 runs no shader");
            }
            compare(guest, suite, &format!("{DISPATCHES} {more}"))
        })
    }))
}

/// Compiles a Rust client for aarch64 against a kfd-thunk that cargo has left in `deps`.
pub(crate) fn thunk_client(name: &str, library: &Path, arguments: &[&str]) -> Result<PathBuf> {
    let rustc = r#"use_cross_toolchain
        deps=${1%/*}
        rustc --edition 2024 --target $target -D warnings -C strip=debuginfo -C linker=aarch64-linux-gnu-gcc \
            --extern kfd_thunk="$1" -L "$deps" -L "${deps/$target/.}" -o "${@:2}""#;
    fixture::built(name, |program| {
        let mut rustc = fixture::bash(&["toolchain"], rustc);
        rustc.args([library, program]).args(arguments).succeed()?;
        Ok(())
    })
}

/// Both peers, with the headers of a suite's ROCr.
fn peers(suite: &str) -> Result<[PathBuf; 2]> {
    let include = fixture::rocm_root(suite)?.join("usr/include");
    let include = format!("-idirafter{}", include.display());
    let observer = ["-c", "tests/clients/compare/observer.c", &include];
    let observer = fixture::c_client(&format!("{suite}/observer.o"), &observer)?;
    let observer = observer.to_string_lossy();

    let rocr = ["tests/clients/compare/rocr.c", &observer, "-rdynamic"];
    let link = format!("-Clink-arg={observer}");
    let thunk = ["tests/clients/compare/thunk.rs", &link, "-Clink-arg=-lc"];
    let library = built_for_the_lab("kfd_thunk")?;
    Ok([
        fixture::rocr_client("observed-rocr", suite, &rocr)?,
        thunk_client(&format!("{suite}/observed-thunk"), &library, &thunk)?,
    ])
}

fn compare(guest: &mut Guest, suite: &str, dispatches: &str) -> Result<()> {
    let [rocr, ours] = peers(suite)?.map(|peer| {
        let fields = guest.succeed(format!(
            "cd {} && {} {dispatches}",
            quote(checkout()),
            quote(peer)
        ))?;
        ensure!(!fields.is_empty(), "the peer printed nothing");
        Ok(fields)
    });
    let mut differences = Differences::parse(include_str!("../data/compare/differences"))?;
    differences.compare(suite, &rocr?, &ours?);
    // Some rules are for one release of ROCr.
    differences.verdict(|_| false)
}
