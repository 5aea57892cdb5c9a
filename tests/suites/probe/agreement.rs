//! The check's verdict, held against whether a HIP program from `cross/hipcc` computes.

use anyhow::Result;
use harness::{Guest, Kernel, Machine, Test, fixture};

use super::{CHECK, POSE, check};
use crate::hip::{SUITES, build_for};

pub(super) fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for kernel in Kernel::ALL {
        for suite in SUITES {
            tests.extend(["gfx1102", "gfx1100", "gfx1201"].map(|gfx| {
                let mut machine = Machine::new(kernel)
                    .hip(suite)
                    .param(&format!("lab_gpu={gfx}"));
                // Without this, the program could crash the kernel.
                if !kernel.has_4k_pages() && kernel.linux == "6.12" {
                    machine = machine.with("--env HSA_USE_SVM=0");
                }
                let name = format!("probe::agrees::{kernel}::{suite}::{gfx}");
                Test::in_guest(name, machine, move |guest| agrees(guest, suite, gfx)).slow()
            }));
        }
    }
    tests
}

fn agrees(guest: &mut Guest, suite: &str, gfx: &str) -> Result<()> {
    guest.install(fixture::kfdprobe()?)?;
    guest.provokes("gfx1201 runs no shader");
    guest.provokes("is above the GPU's 47-bit aperture");
    // The older rule on a save area's size is what makes an override fail.
    for (setting, built_for, strict) in [("", gfx, 0), (POSE, "gfx1100", 0), (POSE, "gfx1100", 1)] {
        guest.set("lab_strict_cwsr", strict)?;
        // Trixie's HIP cannot build for a chip that it does not know.
        let can_build = suite != "trixie" || built_for != "gfx1201";
        let target = if can_build { built_for } else { "gfx1100" };
        guest.install(build_for(target, suite, "founding", "-Wall")?)?;
        let checked = check(guest, format!("{setting} {CHECK}"))?;
        let program = guest.run(format!("{setting} timeout -s KILL 300 founding"))?;
        let computes = program.status == 0 && program.stdout.contains("data[15] = 15");

        let (verdict, errors) = (checked.verdict(), checked.ids("error").join(", "));
        let kernel = guest.machine.kernel;
        println!(
            "{kernel} {suite} {gfx} strict={strict} {setting:31} computes={computes:5} {verdict} {errors}"
        );
        assert_eq!(
            verdict,
            if computes { "healthy" } else { "fault" },
            "{:#}",
            checked.json
        );
    }
    Ok(())
}
