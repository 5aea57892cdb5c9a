//! `hip-test.c` on Debian's HIP and ROCr, over each library. Its checks share a process, since HIP
//! compiles its own kernels whenever it starts.

use anyhow::{Result, ensure};
use harness::fixture::{self, LIBRARIES};
use harness::{Guest, Output, Test, checkout, inapplicable, quote};

use super::setup::{AMDS, CLIENTS, OURS, SUITE, Side, test};

/// HIP, its compiler, and those of LLVM's libraries that the guest lacks.
const PACKAGES: &str = "libamdhip64-5 libamdhip64-dev libamd-comgr2 libllvm17t64 libbsd0 libedit2 \
    libffi8 liblzma5 libmd0 libtinfo6 libxml2 libz3-4";

/// A check that is left out, and why.
type Omitted = (&'static str, &'static str);
const TOO_HIGH: Omitted = (
    "host_register_in_aperture",
    "AMD's gives the GPU the CPU's address, above 2^47",
);
const NO_SVM: Omitted = (
    "managed_prefetch",
    "ours offers no SVM on this kernel, whose SVM is wrong with large pages",
);

pub(super) fn tests() -> Vec<Test> {
    let fails = "hip::orion_o6_case_fails_on_amds";
    let mut tests = vec![test("gfx1102", fails, orion_o6_fails)];
    for (on, name, side, omitted) in [
        ("gfx1102", "hip::on_amds", AMDS, Some(TOO_HIGH)),
        ("gfx1102", "hip::on_ours", OURS, None),
        ("16k", "hip::on_ours", OURS, Some(NO_SVM)),
        ("64k", "hip::on_ours", OURS, Some(NO_SVM)),
    ] {
        let mut add = |test: Test| tests.push(test.slow_if(on != "gfx1102"));
        let except = omitted.map_or(String::new(), |(check, _)| format!("-{check}"));
        add(test(on, name, move |guest| {
            let output = run(guest, side, "", &format!("gfx1102 {except}"))?;
            output.expect(0, "^ok: device$(?s:.*)^ok: managed$")
        }));
        if let Some((check, why)) = omitted {
            let name = format!("{name}_{check}");
            add(test(on, &name, move |_| Err(inapplicable(why))));
        }
        if side == OURS {
            let name = "hip::orion_o6_case_passes_on_ours";
            add(test(on, name, orion_o6_passes));
        }
    }
    tests
}

fn run(guest: &mut Guest, side: Side, variables: &str, arguments: &str) -> Result<Output> {
    let packages = fixture::debian_packages("hip", SUITE, PACKAGES)?;
    let build = [
        format!("{CLIENTS}/hip-test.c").into(),
        "-idirafter".into(),
        packages.join("usr/include"),
        packages.join(LIBRARIES).join("libamdhip64.so.5"),
        "-Wl,--allow-shlib-undefined".into(),
    ];
    guest.install(fixture::c_client("hsakmt/hip-test", &build)?)?;
    if side == AMDS {
        guest.provokes("is above the GPU's 47-bit aperture");
    }
    let (folder, hip, checkout) = (side.0, quote(packages.join(LIBRARIES)), quote(checkout()));
    // HIP pins pageable memory for copies of more than this many MiB. Its own figure is 128.
    let variables =
        format!("LD_LIBRARY_PATH={folder}:{hip} GPU_PINNED_MIN_XFER_SIZE=1 {variables}");
    side.run(
        guest,
        &format!("{variables} hip-test {checkout} {arguments}"),
    )
}

/// The Orion O6 report: a gfx1102 that poses as gfx1100, under the rules of Linux 6.17.0.
fn orion_o6(guest: &mut Guest, side: Side, checks: &str) -> Result<Output> {
    guest.set("lab_strict_cwsr", 1)?;
    guest.set("lab_hide_cwsr_size", 1)?;
    let arguments = format!("gfx1100 {checks}");
    run(guest, side, "HSA_OVERRIDE_GFX_VERSION=11.0.0", &arguments)
}

fn orion_o6_passes(guest: &mut Guest) -> Result<()> {
    let output = orion_o6(guest, OURS, "device launch scratch streams")?;
    output.expect(0, r"(^ok: \w+\n){4}")
}

fn orion_o6_fails(guest: &mut Guest) -> Result<()> {
    let output = orion_o6(guest, AMDS, "launch")?;
    ensure!(output.status != 0, "it passed");
    output.expect(output.status, "Queue create failed at hsaKmtCreateQueue")
}
