//! Software.

section! {
    "Software"

    RocmTooOld "rocm-too-old" {
        "The installed runtime does not know this chip",
        "ROCr has a table of chips, and does not start on one that is not in it. ROCr 6.1 lacks \
         gfx950, and everything after gfx1151.",
        "Use a newer ROCm."
    }
    IsaMismatch "isa-mismatch" {
        "The program has no code for this GPU",
        "GPU code is built for particular chips. HIP says \"invalid device function\" or \"no \
         binary for GPU\" at the first launch, after enumeration and allocation have worked. \
         `kfdprobe isa PROGRAM` names the library that lacks the code.",
        "Rebuild with --offload-arch for this chip. HSA_OVERRIDE_GFX_VERSION helps only where \
         there is code for a chip with the same instruction set."
    }
    TensileLibraryMissing "tensile-library-missing" {
        "rocBLAS or hipBLASLt has no Tensile library for this GPU",
        "These libraries load their kernels from a folder, with files for each chip, at the first \
         call. `kfdprobe isa` says which chips a folder has.",
        "Install a build that has this chip."
    }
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
    RuntimeFailed "runtime-failed" {
        "ROCm reported an error, and nothing shows why",
        "The runtime's statuses are vague: \"out of resources\" stands for most refusals by the \
         driver.",
        "Run kfdprobe, and then `kfdprobe trace --failed -- PROGRAM`."
    }
}
