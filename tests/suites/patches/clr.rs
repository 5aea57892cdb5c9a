//! The patches of CLR, which is HIP's and OpenCL's runtime. A compiler can judge them all.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use harness::fixture::host_packages;
use harness::{Run, Test, cmd, test_folder};

use super::order::{assembly, has_order};
use super::source::{Source, pristine, system_headers};
use super::{client, passed};

/// These releases of HIP use a macro that clang 22 no longer has.
const LLVM: &str = "/usr/lib/llvm-19";

pub(super) fn tests(patch: Source) -> Vec<Test> {
    let no_fences = "'_mm_sfence' was not declared|immintrin.h: No such file";
    let x86_types = "error: static assertion.*x86's wchar_t";
    let native = |source| embeds_pch(source, &client("native-llvm"), None);
    let triple = Some("HIP_HOST_TRIPLE=aarch64-linux-gnu");
    let cross = move |source| embeds_pch(source, LLVM.as_ref(), triple);
    match &*patch.slug() {
        "x86-fences" => vec![patch.proves("orders_arguments_and_headers", no_fences, orders)],
        "pch-host-triple" => vec![
            patch.proves("built_on_aarch64", x86_types, native),
            patch.proves("cross_built", "error: preprocessed for x86", cross),
        ],
        "signed-char-vectors" => vec![patch.proves("are_signed", "char1 is unsigned", are_signed)],
        _ => vec![],
    }
}

/// Returns CLR's tree, and a HIP installation with the portable headers of Debian's package.
fn check_out(source: Source) -> Result<(PathBuf, PathBuf)> {
    host_packages("clang-19 llvm-19 g++")?;
    let (version, hip) = (source.version(), test_folder().join("hip"));
    let package = pristine(&format!("hip-{version}"))?;
    let hsa = match version {
        "5.7.1" => pristine("rocr-6.1.2")?.join("src/inc"),
        _ => pristine("rocr-6.4.3")?.join("runtime/hsa-runtime/inc"),
    };
    cmd!("mkdir -p {hip}/bin {hip}/include").succeed()?;
    cmd!("cp -R {package}/usr/include/hip {hip}/include").succeed()?;
    cmd!("ln -sfn {hsa} {hip}/include/hsa").succeed()?;
    // These come from the tree, but for one that the build generates.
    cmd!("find {hip}/include/hip/amd_detail -type f ! -name hip_prof_str.h -delete").succeed()?;
    // By this file clang knows a HIP installation.
    let parts = ["MAJOR", "MINOR", "PATCH"].iter().zip(version.split('.'));
    let lines = parts.map(|(part, number)| format!("HIP_VERSION_{part}={number}\n"));
    fs::write(hip.join("bin/.hipVersion"), String::from_iter(lines))?;
    Ok((source.check_out()?, hip))
}

fn orders(source: Source) -> Result<()> {
    let ((tree, hip), system) = (check_out(source)?, system_headers());
    let comgr = pristine(&format!("comgr-{}", source.version()))?;
    let compiler = |file: &str| {
        cmd!(
            "env -C {tree} LC_ALL=C aarch64-linux-gnu-g++ -std=c++17 -w -DNDEBUG -DATI_OS_LINUX
            -DLITTLEENDIAN_CPU -D__HIP_PLATFORM_AMD__ -DWITH_HSA_DEVICE -DWITH_LIGHTNING_COMPILER
            -DUSE_COMGR_LIBRARY -DCOMGR_DYN_DLL -DCL_TARGET_OPENCL_VERSION=220
            -DCL_USE_DEPRECATED_OPENCL_1_0_APIS -DCL_USE_DEPRECATED_OPENCL_1_1_APIS
            -DCL_USE_DEPRECATED_OPENCL_1_2_APIS -DCL_USE_DEPRECATED_OPENCL_2_0_APIS
            -I. -Ihipamd/include -Ihipamd/src -Iopencl -Iopencl/amdocl -Iopencl/khronos/headers
            -Iopencl/khronos/headers/opencl2.2 -Iopencl/khronos/headers/opencl2.2/CL
            -Irocclr -Irocclr/include -Irocclr/device -Irocclr/elf -Irocclr/compiler/lib
            -Irocclr/compiler/lib/include -Irocclr/compiler/lib/backends/common
            -I{hip}/include -I{hip}/include/hsa -I{comgr}/usr/include -isystem {system} {file}"
        )
    };
    let code = assembly(&mut compiler("rocclr/device/rocm/rocvirtual.cpp"))?;
    let arguments = "VirtualGPU::submitKernelInternal";
    let headers = "VirtualGPU::dispatch(GenericAql|Barrier|BarrierValue)Packet";
    has_order(&code, arguments, "dsb st; ")?;
    has_order(&code, headers, "dmb oshst; stlr; ")?;
    if source.version() == "6.4.3" {
        has_order(&code, arguments, "dsb st; str; dsb sy; ")?;
        let mut graphs = compiler("hipamd/src/hip_graph_internal.cpp");
        passed(graphs.arg("-fsyntax-only").run()?)?;
    }
    Ok(())
}

/// The precompiled header has aarch64's types, and the object that holds it is for aarch64.
fn embeds_pch(source: Source, llvm: &Path, setting: Option<&str>) -> Result<()> {
    let ((tree, hip), folder) = (check_out(source)?, test_folder());
    let last_header = hip.join("include/hip/hip_fp16.h");
    let both = [fs::read(&last_header)?, fs::read(client("pch-host.h"))?];
    fs::write(last_header, both.concat())?;
    // The script leaves a folder behind when it fails, named for its process.
    let naming_itself = r#"echo /tmp/hip_pch.$$; exec "$@""#;
    let mut script = cmd!(
        "env -C {folder} HOST_LLVM={LLVM} {setting...} sh -c {naming_itself} sh
        {tree}/hipamd/src/hip_embed_pch.sh {hip}/include {hip}/include {tree}/hipamd/include {llvm}"
    );
    let output = script.run()?;
    _ = output.stdout.lines().next().map(fs::remove_dir_all);
    passed(output)?;
    let header = cmd!("aarch64-linux-gnu-readelf -h {folder}/hip_pch.o").run()?;
    header.expect(0, " AArch64$")
}

/// `char1` to `char4` are signed in C, C++ and device code, and unchanged on x86.
fn are_signed(source: Source) -> Result<()> {
    let ((tree, hip), file) = (check_out(source)?, client("vectors.c"));
    let device = |host: &str| {
        cmd!(
            "{LLVM}/bin/clang --target={host}-linux-gnu -x hip -std=c++17 -w --cuda-device-only
            --offload-arch=gfx1030 -nogpulib --hip-path={hip}"
        )
    };
    let c = cmd!("aarch64-linux-gnu-gcc");
    let cxx = cmd!("aarch64-linux-gnu-g++ -x c++");
    for mut compiler in [c, cxx, device("aarch64"), device("x86_64")] {
        compiler.args(["-fsyntax-only", "-D__HIP_PLATFORM_AMD__"]);
        compiler.arg("-isystem").arg(tree.join("hipamd/include"));
        compiler.arg("-isystem").arg(hip.join("include"));
        passed(compiler.arg(&file).run()?)?;
    }
    Ok(())
}
