//! The patches of ROCr that a compiler can judge: a file builds for aarch64, or has a barrier.

use std::process::Command;

use anyhow::Result;
use harness::{Run, Test, cmd};

use super::order::{assembly, has_order};
use super::source::{Source, is_stable, pristine, system_headers};
use super::{client, passed};

/// A claim, the file in `core/runtime`, its function, and the order there.
#[rustfmt::skip]
const BARRIERS: [[&str; 4]; 4] = [
    ["before_each_aql_doorbell", "amd_aql_queue", "AqlQueue::StoreRelaxed",
        "^(dmb oshld; )*(dmb oshst; stlr; (dmb oshld; )*)+$"],
    ["before_sdma_pointer_and_doorbell", "amd_blit_sdma", "UpdateWriteAndDoorbellRegister",
        "dmb osh; str; dmb osh; str; "],
    ["between_blit_packet_and_header", "amd_blit_kernel", "BlitKernel::PopulateQueue",
        "str; dmb osh; (dsb st; )?str; "],
    ["after_waiting_for_a_signal", "interrupt_signal", "InterruptSignal::WaitAcquire",
        "dmb oshld; $"],
];

pub(super) fn tests(patch: Source) -> Vec<Test> {
    let mut tests = Vec::new();
    match &*patch.slug() {
        "x86-intrinsics" => {
            let symptom = "'_mm_(pause|clflush)' was not declared";
            let files = "core/runtime/amd_aql_queue.cpp core/runtime/intercept_queue.cpp";
            tests.push(patch.proves("queues_compile", symptom, compiles(files)));
            if patch.series == "rocr-6.4.3" {
                let symptom = "'_mm_clflush' was not declared";
                tests.push(patch.proves("flushes_write_combining", symptom, flushes));
            }
        }
        "image-x86-headers" => {
            let check = compiles("image/blit_kernel.cpp image/device_info.cpp");
            tests.push(patch.proves("images_compile", "mm_malloc.h: No such file", check));
        }
        "order-memory-for-the-gpu" => {
            for [claim, file, function, order] in BARRIERS {
                tests.push(patch.proves(claim, "wrong order", move |source| {
                    let code = assembly(compiler(source)?.arg(format!("core/runtime/{file}.cpp")))?;
                    has_order(&code, function, order)
                }));
            }
            // cross/rocm builds without image support, so nothing else compiles the change there.
            let check = move || compiles("image/blit_kernel.cpp")(patch);
            let test = Test::new(patch.name("images_still_compile"), check);
            tests.push(test.slow_if(!is_stable(patch.series)));
        }
        _ => {}
    }
    tests
}

fn compiler(source: Source) -> Result<Command> {
    let tree = source.check_out()?;
    let (top, thunk) = match source.series {
        "rocr-6.1.2" => (tree.join("src"), pristine("thunk-6.2.4")?),
        _ => (tree.join("runtime/hsa-runtime"), tree.join("libhsakmt")),
    };
    let (system, id) = (system_headers(), r#""check""#);
    Ok(cmd!(
        "env -C {top} LC_ALL=C aarch64-linux-gnu-g++ -std=c++11 -w -fms-extensions -DNDEBUG
        -D__linux__ -DLITTLEENDIAN_CPU=1 -DHSA_EXPORT=1 -DHSA_EXPORT_FINALIZER=1
        -DHSA_EXPORT_IMAGES=1 -DHSA_DEPRECATED= -DROCR_BUILD_ID={id} -I. -Iinc -Ilibamdhsacode
        -I{thunk}/include -isystem {system} -I{system}/libdrm"
    ))
}

fn compiles(files: &'static str) -> impl Fn(Source) -> Result<()> {
    move |source| {
        let mut compiler = compiler(source)?;
        passed(compiler.arg("-fsyntax-only").args(files.split(' ')).run()?)
    }
}

fn flushes(source: Source) -> Result<()> {
    let code = assembly(compiler(source)?.arg(client("flush.cpp")))?;
    has_order(&code, r"flush\(", "dsb st; (str; )?dsb sy; ")
}
