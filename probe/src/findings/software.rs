//! A build that got worse, or failed.

use std::path::Path;

use super::{Cause, Context, Finding, Id};
use crate::model::units;

entries! {
    KernelRegression "kernel-regression" {
        "A new build's kernels spill registers or lose occupancy",
        "The evidence is static: it comes from the code objects of two builds, not from a timing. \
         `kfdprobe isa NEW --against OLD` gives an error for fewer waves, more spilled vector \
         registers or more scratch, and a warning for longer code or more spilled scalar registers.",
        "Time the kernels that are named, and compare the compilers' options."
    }
    X86OnlyBuild "x86-only-build" {
        "ROCm's source fails to build on another architecture",
        "ROCr and CLR use x86 intrinsics, headers and compiler flags. No option works around \
         that.",
        "Patch the source. The fences need stand-ins that reach a PCIe device: dmb oshst or \
         stronger."
    }
}

pub(crate) struct Regression<'a> {
    /// How many kernels lost waves or make more trips to memory.
    pub regressions: usize,
    /// How many got worse in any way.
    pub worse: usize,
    pub compared: usize,
    pub old_build: &'a Path,
}

impl Cause for Regression<'_> {
    fn finding(self, _: Context<'_>) -> Finding {
        let summary = |count, what| {
            let (kernels, old) = (units::count(count, "kernel"), self.old_build.display());
            format!("{kernels} of {} {what}, against {old}.", self.compared)
        };
        match self.regressions {
            0 => Id::KernelRegression.warning(summary(self.worse, "grew or spilled more scalar registers")),
            count => Id::KernelRegression.error(summary(count, "lost occupancy, spilled more or took more scratch")),
        }
        .inferred("This is static evidence from the code objects, not a timing. Such kernels are often slower, but not always.")
        .remedy("Time these kernels in both builds, for instance with rocprofv3 --kernel-trace.")
        .remedy("Compare the compilers and their options. -Rpass-analysis=kernel-resource-usage prints these figures during a build.")
        .remedy("If a new compiler unrolls loops differently, try #pragma unroll with a count, or -mllvm --amdgpu-unroll-threshold-local=600, which fixed that for llama.cpp on gfx1151.")
        .fact("regressions", self.regressions)
        .fact("compared", self.compared)
    }
}

/// With the intrinsics that the compiler missed.
pub(crate) struct X86Only<'a>(pub &'a [String]);

impl Cause for X86Only<'_> {
    fn finding(self, _: Context<'_>) -> Finding {
        let symbols = Some(self.0).filter(|symbols| !symbols.is_empty());
        let what = symbols.map_or("x86 headers".into(), |symbols| symbols.join(", "));
        Id::X86OnlyBuild.error(format!("The source needs {what}, which only x86 has."))
            .inferred("No compiler option makes up for an intrinsic, and a fence's stand-in must reach a PCIe device.")
            .remedy("For ROCr, apply patches/rocr-*/0001-x86-intrinsics.patch and the two after it; for HIP, patches/clr-*/0001-x86-fences.patch. cross/rocm builds a patched ROCr.")
            .fact("symbols", symbols)
    }
}
