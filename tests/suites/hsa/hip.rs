//! The HIP programs of `hip::`, with each suite's unmodified HIP on our runtime.

use anyhow::Result;
use harness::{Guest, Kernel, Machine, Output, Test};

use super::setup::Runtime;
use crate::hip::{Body, CASES, SUITES, Stack, build_for, founding_passed, suite_passed, whole};

const LARGE_PAGES: [Kernel; 2] = [Kernel::new("6.12", 16), Kernel::new("7.3", 64)];

/// HIP takes long to start under emulation, and experimental's packages come and go.
const IN_CI: [&str; 3] = [
    "trixie::6.12-4k::founding_case_without_sizes",
    "sid::6.12-4k::stray_store",
    "sid::6.12-16k::suite",
];

pub(super) fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for suite in SUITES {
        let mut add = |kernel: Kernel, name: &str, options: &str, body: Body| {
            let name = format!("{suite}::{kernel}::{name}");
            let machine = Machine::new(kernel).hip(suite).with(options);
            let runtime = Runtime::Ours;
            let test = Test::in_guest(format!("hsa::hip::{name}"), machine, move |guest| {
                body(guest, Stack { suite, runtime })
            });
            tests.push(test.slow_if(!IN_CI.contains(&&*name)));
        };
        add(Kernel::DEFAULT, "founding_case", "", founding_case);
        add(
            Kernel::DEFAULT,
            "founding_case_without_sizes",
            "",
            without_sizes,
        );
        for (name, options, body) in CASES {
            add(Kernel::DEFAULT, name, options, body);
        }
        if suite == "experimental" {
            add(LARGE_PAGES[0], "fails_on_amds", "", fails_on_amds);
        }
        for kernel in LARGE_PAGES {
            add(kernel, "suite", "", |guest, stack| {
                whole(guest, stack, "-O2", "")
            });
        }
    }
    tests
}

/// The Orion O6 report: a gfx1102 poses as gfx1100, and the kernel wants its save area's exact size.
fn posing(guest: &mut Guest, stack: Stack, program: &str, option: &str) -> Result<Output> {
    guest.set("lab_strict_cwsr", 1)?;
    guest.install(build_for("gfx1100", stack.suite, program, option)?)?;
    let line = format!("HSA_OVERRIDE_GFX_VERSION=11.0.0 {program}");
    stack.runtime.run_witnessed(guest, &line)
}

fn founding_case(guest: &mut Guest, stack: Stack) -> Result<()> {
    suite_passed(&posing(guest, stack, "suite", "-O3")?)
}

/// The report's own kernel did not say in sysfs what size it wanted.
fn without_sizes(guest: &mut Guest, stack: Stack) -> Result<()> {
    guest.set("lab_hide_cwsr_size", 1)?;
    founding_passed(&posing(guest, stack, "founding", "-Wall")?)
}

fn fails_on_amds(guest: &mut Guest, stack: Stack) -> Result<()> {
    stack.install(guest, "suite", "-O2")?;
    // With SVM, AMD's can crash this kernel.
    let output = Runtime::Amds.run_witnessed(guest, "HSA_USE_SVM=0 suite")?;
    output.expect(134, r"\A.*Assertion `alignment <= 4096. failed")
}
