//! `opencl.c`, with experimental's unmodified OpenCL on each runtime.

use anyhow::Result;
use harness::fixture::{self, LIBRARIES};
use harness::{Guest, Kernel, Machine, Test, quote};

use super::setup::{Runtime, SETTINGS};

const SUITE: &str = "experimental";
/// The guest has the rest, with HIP.
const PACKAGES: &str = "rocm-opencl-icd ocl-icd-libopencl1 opencl-c-headers";
const CHECKS: usize = 10;

pub(super) fn tests() -> Vec<Test> {
    Vec::from(SETTINGS.map(|(label, runtime, page_kib)| {
        let machine = Machine::new(Kernel::new("6.12", page_kib)).hip(SUITE);
        let name = format!("hsa::opencl::{label}::buffers");
        Test::in_guest(name, machine, move |guest| buffers(guest, runtime)).slow()
    }))
}

fn buffers(guest: &mut Guest, runtime: Runtime) -> Result<()> {
    let packages = fixture::debian_packages("opencl", SUITE, PACKAGES)?;
    let libraries = packages.join(LIBRARIES);
    let build = [
        "tests/clients/hsa/opencl.c".into(),
        "-idirafter".into(),
        packages.join("usr/include"),
        libraries.join("libOpenCL.so.1"),
        format!("-Wl,--allow-shlib-undefined,-rpath,{}", libraries.display()).into(),
    ];
    guest.install(fixture::c_client("hsa/opencl", &build)?)?;
    let driver = quote(libraries.join("libamdocl64.so.2"));
    let output = runtime.run_witnessed(guest, &format!("OCL_ICD_VENDORS={driver} opencl"))?;
    output.expect(0, &format!(r"\A(ok: \w+\n){{{CHECKS}}}"))
}
