//! `api.hip`, which uses much more of HIP than the suite does. What it asks of our runtime, it also
//! asks of AMD's.

use anyhow::Result;
use harness::{Guest, Kernel, Machine, Output, Test, captures, fixture, inapplicable};

use super::setup::{Runtime, SETTINGS};
use crate::hip::{Body, SUITES, Stack};

const USUAL_CHECKS: usize = 30;
/// Those that HIP 5.7 leaves out.
const FROM_HIP_6: [&str; 2] = ["fine_grained_device_memory", "virtual_memory"];

/// A name, the machine's options, and the test.
#[rustfmt::skip]
const CASES: [(&str, &str, Body); 12] = [
    ("usual_checks",       "",                      usual),
    ("long_checks",        "",                      long),
    ("rarer_checks",       "",                      rarer),
    ("managed_variable",   "",                      managed_variable),
    ("graph_with_memory",  "",                      graph_with_memory),
    ("through_run",        "",                      through_run),
    ("advice_is_kept",     "",                      advice_is_kept),
    ("pitched_copies",     "",                      pitched_copies),
    ("pitched_allocation", "",                      pitched_allocation),
    ("eight_threads",      "",                      eight_threads),
    ("ipc",                "",                      |guest, stack| named(guest, stack, "", "ipc")),
    ("device_malloc",      "--param lab_atomics=1", |guest, stack| named(guest, stack, "", "device_malloc")),
];

pub(super) fn tests() -> Vec<Test> {
    let mut tests = Vec::from(FROM_HIP_6.map(|check| {
        let why = || Err(inapplicable("it is checked from HIP 6"));
        Test::new(format!("hsa::api::trixie::{check}"), why).slow()
    }));
    for suite in SUITES {
        for (label, runtime, page_kib) in SETTINGS {
            for (name, options, body) in CASES {
                let machine = Machine::new(Kernel::new("6.12", page_kib)).hip(suite);
                let name = format!("hsa::api::{suite}::{label}::{name}");
                let is_in_ci = name == "hsa::api::sid::ours-4k::usual_checks";
                let test = Test::in_guest(name, machine.with(options), move |guest| {
                    body(guest, Stack { suite, runtime })
                });
                tests.push(test.slow_if(!is_in_ci));
            }
        }
    }
    tests
}

fn run(guest: &mut Guest, stack: Stack, line: &str) -> Result<Output> {
    stack.install(guest, "api", "-O2")?;
    stack.install(guest, "module", "--genco")?;
    stack.runtime.run_witnessed(guest, line)
}

fn all_pass(output: &Output, stack: Stack) -> Result<()> {
    let lacking = if stack.suite == "trixie" {
        FROM_HIP_6.len()
    } else {
        0
    };
    let passed = format!(r"\A(ok: \w+\n){{{}}}0 failed\n", USUAL_CHECKS - lacking);
    output.expect(0, &passed)
}

fn usual(guest: &mut Guest, stack: Stack) -> Result<()> {
    let line = match stack.runtime {
        Runtime::Amds => "PAUSE_AFTER_MAPPING=1 api",
        Runtime::Ours => "api",
    };
    all_pass(&run(guest, stack, line)?, stack)
}

fn named(guest: &mut Guest, stack: Stack, variables: &str, checks: &str) -> Result<()> {
    let output = run(guest, stack, &format!("{variables} api {checks}"))?;
    (checks.split(' ')).try_for_each(|check| output.expect(0, &format!("^ok: {check}$")))
}

fn long(guest: &mut Guest, stack: Stack) -> Result<()> {
    named(guest, stack, "", "hiprtc huge_pageable_copy fork_and_exec")
}

fn rarer(guest: &mut Guest, stack: Stack) -> Result<()> {
    named(guest, stack, "", "sleeping_waits exit_while_busy")
}

fn graph_with_memory(guest: &mut Guest, stack: Stack) -> Result<()> {
    match (stack.suite, stack.runtime) {
        ("trixie", _) => Err(inapplicable("HIP 5.7 refuses it on either runtime")),
        (_, Runtime::Amds) => Err(inapplicable("7.2's has faulted on it in a busy lab")),
        (_, Runtime::Ours) => named(guest, stack, "", "graph_with_memory"),
    }
}

/// HIP 7 gives kernels the address that `mmap` gave it, which only `kfdprobe run` keeps low.
fn managed_variable(guest: &mut Guest, stack: Stack) -> Result<()> {
    if stack.suite != "experimental" || stack.runtime == Runtime::Amds {
        return named(guest, stack, "", "managed_variable");
    }
    guest.install(fixture::kfdprobe()?)?;
    named(guest, stack, "kfdprobe run --", "managed_variable")?;
    guest.provokes("is above the GPU's 47-bit aperture");
    guest.provokes("amdgpu 0000:01:00.0");
    run(guest, stack, "api managed_variable")?.expect(1, "above the GPU's aperture.*kfdprobe run")
}

/// The usual checks, with the layout of memory that `kfdprobe run` gives.
fn through_run(guest: &mut Guest, stack: Stack) -> Result<()> {
    if stack.runtime == Runtime::Amds {
        return Err(inapplicable("it changes the layout only for ours"));
    }
    guest.install(fixture::kfdprobe()?)?;
    all_pass(&run(guest, stack, "kfdprobe run -- api")?, stack)
}

fn advice_is_kept(guest: &mut Guest, stack: Stack) -> Result<()> {
    if stack.runtime == Runtime::Ours {
        return Err(inapplicable("ours offers no SVM with 48-bit addresses"));
    }
    named(guest, stack, "", "advice_is_kept")
}

fn pitched_copies(guest: &mut Guest, stack: Stack) -> Result<()> {
    let variables = match stack.runtime {
        // It would copy a sub-window, which the lab's SDMA cannot.
        Runtime::Amds => "HSA_ENABLE_SDMA=0",
        Runtime::Ours => "",
    };
    named(
        guest,
        stack,
        variables,
        "pitched_2d_copies pitched_3d_copies",
    )
}

/// Neither runtime has images on arm64, and HIP then rounds each row to a multiple of nothing.
fn pitched_allocation(guest: &mut Guest, stack: Stack) -> Result<()> {
    run(guest, stack, "api pitched_allocation")?.expect(1, "hipErrorOutOfMemory")
}

fn eight_threads(guest: &mut Guest, stack: Stack) -> Result<()> {
    guest.set("lab_any_doorbell", 1)?;
    guest.timeout = 3600;
    let printed = run(guest, stack, "api eight_threads")?.success()?;
    let right = captures(
        r"^thread \d: (\d+) launches and copies were right$",
        &printed,
    )?;
    assert_eq!(right, ["10000"; 8]);
    Ok(())
}
