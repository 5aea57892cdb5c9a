//! HIP programs from `cross/hipcc`, on each Debian suite's own HIP and ROCr.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::{Guest, Machine, Output, Run, Test, captures, checkout, cmd, fixture, test_folder};
use serde_json::Value;

pub(crate) const SUITES: [&str; 3] = ["trixie", "sid", "experimental"];
const CHECKS: usize = 24;

type Body = fn(&mut Guest, &str) -> Result<()>;

#[rustfmt::skip]
const CASES: [(&str, &str, Body); 9] = [
    ("founding_program",    "",                        founding),
    ("suite",               "",                        |guest, suite| whole(guest, suite, "-O2", "")),
    ("suite_unoptimised",   "--param lab_atomics=1",   |guest, suite| whole(guest, suite, "-O0", "")),
    ("suite_without_sdma",  "--iommu",                 |guest, suite| whole(guest, suite, "-O2", "HSA_ENABLE_SDMA=0")),
    ("suite_on_gfx1100",    "--param lab_gpu=gfx1100", |guest, suite| whole(guest, suite, "-O3", "")),
    ("printf_and_assert",   "--param lab_atomics=1",   printf_and_assert),
    ("cooperative_launch",  "",                        cooperative_launch),
    ("stray_store",         "",                        stray_store),
    ("unknown_instruction", "",                        unknown_instruction),
];

/// HIP takes long to start under emulation, and experimental's packages come and go.
const IN_CI: [&str; 6] = [
    "trixie::founding_program",
    "sid::founding_program",
    "sid::suite",
    "sid::printf_and_assert",
    "sid::stray_store",
    "sid::unknown_instruction",
];

pub(crate) fn tests() -> Vec<Test> {
    let mut tests = vec![Test::new("hip::hipcc_names_what_is_wrong", usage_errors)];
    for suite in SUITES {
        let test = Test::new(format!("hip::{suite}::hipcc_links"), move || links(suite));
        tests.push(test.slow_if(suite == "experimental"));
        tests.extend(CASES.map(|(name, options, body)| {
            let (name, machine) = (
                format!("{suite}::{name}"),
                Machine::default().hip(suite).with(options),
            );
            let test = Test::in_guest(format!("hip::{name}"), machine, move |guest| {
                body(guest, suite)
            });
            test.slow_if(!IN_CI.contains(&&*name))
        }));
    }
    tests
}

fn build(guest: &Guest, suite: &str, program: &str, option: &str) -> Result<PathBuf> {
    let gfx = if guest.machine.has("gfx1100") {
        "gfx1100"
    } else {
        "gfx1102"
    };
    build_for(gfx, suite, program, option)
}

/// A program of `tests/clients/hip`.
pub(crate) fn build_for(gfx: &str, suite: &str, program: &str, option: &str) -> Result<PathBuf> {
    fixture::built(&format!("hip/{suite}-{gfx}{option}/{program}"), |file| {
        let mut hipcc = cmd!(
            "cross/hipcc --suite {suite} --offload-arch={gfx} {option} tests/clients/hip/{program}.hip -o {file}"
        );
        hipcc.succeed().map(drop)
    })
}

fn run(guest: &mut Guest, suite: &str, level: &str, line: &str) -> Result<Output> {
    guest.install(build(guest, suite, "suite", level)?)?;
    // AMD's thunk gives the GPU the CPU's addresses for memory that it pins.
    guest.provokes("is above the GPU's 47-bit aperture");
    guest.run(line)
}

/// HIP 7 returns an error, where earlier releases abort.
fn status_after_a_fault(suite: &str) -> i32 {
    if suite == "experimental" { 1 } else { 134 }
}

fn founding(guest: &mut Guest, suite: &str) -> Result<()> {
    guest.install(build(guest, suite, "founding", "-Wall")?)?;
    guest.run("founding")?.expect(0, r"^data\[15\] = 15$")
}

fn whole(guest: &mut Guest, suite: &str, level: &str, variables: &str) -> Result<()> {
    let output = run(guest, suite, level, &format!("{variables} suite"))?;
    output.expect(0, &format!(r"\A(ok: \w+\n){{{CHECKS}}}0 failed\n"))
}

/// The abort goes through the driver's trap handler, ROCr's, and a queue exception.
fn printf_and_assert(guest: &mut Guest, suite: &str) -> Result<()> {
    let output = run(guest, suite, "-O2", "suite printf assert")?;
    let mut threads = captures(
        r"^hello from ([\d.]+): 2.50 -1099511627776$",
        &output.stdout,
    )?;
    threads.sort_unstable();
    assert_eq!(threads, ["0.1", "0.34", "1.1", "1.34"]);
    output.expect(
        status_after_a_fault(suite),
        r"(?s)^ok: printf$.*Device-side assertion `value > 0' failed.*HSA_STATUS_ERROR_EXCEPTION",
    )
}

fn cooperative_launch(guest: &mut Guest, suite: &str) -> Result<()> {
    run(guest, suite, "-O2", "suite cooperative_launch")?.expect(0, "^ok: cooperative_launch$")
}

fn stray_store(guest: &mut Guest, suite: &str) -> Result<()> {
    guest.install(fixture::kfdprobe()?)?;
    let output = run(
        guest,
        suite,
        "-O2",
        "kfdprobe trace --json --summary -o trace -- suite stray_store",
    )?;
    output.expect(
        status_after_a_fault(suite),
        "Memory access fault by GPU|hipErrorIllegalAddress",
    )?;
    let buffer = u64::from_str_radix(captures("^the buffer is at 0x(.*)", &output.stdout)?[0], 16)?;
    let trace = fs::read_to_string(test_folder().join("trace"))?;
    let lines = trace
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Value>, _>>()?;
    let findings = lines
        .iter()
        .flat_map(|line| line["findings"].as_array())
        .flatten();
    let errors = Vec::from_iter(findings.filter(|finding| finding["severity"] == "error"));
    ensure!(
        errors.len() == 1 && errors[0]["id"] == "gpu-page-fault",
        "{errors:#?}"
    );
    assert_eq!(
        errors[0]["facts"]["address"],
        format!("{:#x}", buffer + (4 << 32))
    );
    Ok(())
}

fn unknown_instruction(guest: &mut Guest, suite: &str) -> Result<()> {
    guest.provokes("is illegal or not modelled");
    let output = run(guest, suite, "-O2", "suite unknown_instruction")?;
    ensure!(output.log.contains("instruction BFFF0000 at 0x"));
    output.expect(
        status_after_a_fault(suite),
        "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION",
    )
}

/// Host code in C, and device code in two objects that needs the device libraries.
fn links(suite: &str) -> Result<()> {
    let folder = test_folder();
    #[rustfmt::skip]
    let files = [
        ("main.c", "#include <hip/hip_runtime_api.h>\nint main(void) { int *new = (void *)0; return hipFree(new); }"),
        ("root.hip", "#include <hip/hip_runtime.h>\n__device__ float root(float x) { return rsqrtf(x) + cbrtf(x); }"),
        ("kernel.cpp", "#include <hip/hip_runtime.h>\n__device__ float root(float);\n\
            __global__ void kernel(float *x) { *x = root(*x) * warpSize; }"),
    ];
    for (name, text) in files {
        fs::write(folder.join(name), text)?;
    }
    let hipcc = checkout().join("cross/hipcc");
    for arguments in [
        "-c main.c root.hip kernel.cpp -U NDEBUG",
        "main.o root.o kernel.o -l m -o program",
    ] {
        let arguments = arguments.split(' ');
        let mut command =
            cmd!("{hipcc} --suite {suite} --offload-arch=gfx1102 -fgpu-rdc {arguments...}");
        command.current_dir(&folder).run()?.expect(0, "")?;
    }
    let program = folder.join("program");
    cmd!("readelf -hd {program}")
        .run()?
        .expect(0, "(?s)AArch64.*libamdhip64")
}

fn usage_errors() -> Result<()> {
    let source = "tests/clients/hip/founding.hip";
    for (arguments, status, message) in [
        (
            format!("--offload-arch=gfx1102 {source}"),
            2,
            "say with --suite",
        ),
        (
            format!("--suite sid {source}"),
            2,
            "say with --offload-arch",
        ),
        (
            format!("--suite sid --offload-arch=native {source}"),
            2,
            "name the board's GPU",
        ),
        (
            "--suite sid --offload-arch=gfx1102".into(),
            2,
            "no file to compile",
        ),
        (
            "--suite sid --offload-arch=gfx1102 absent.hip".into(),
            1,
            "no such file: absent.hip",
        ),
        (
            format!("--suite noble --offload-arch=gfx1102 {source}"),
            1,
            "choose trixie, sid or experimental",
        ),
        (
            format!("--suite trixie --offload-arch=gfx1201 {source}"),
            1,
            "does not know the GPU 'gfx1201'",
        ),
    ] {
        let arguments = arguments.split(' ');
        cmd!("cross/hipcc {arguments...}")
            .run()?
            .expect(status, message)?;
    }
    Ok(())
}
