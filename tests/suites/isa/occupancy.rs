//! Kernels of many shapes on every family, against the figure that the compiler reports.

use std::collections::{BTreeSet, HashMap};

use super::bundles::{kernels, objects};
use super::llvm::Llvm;

/// At least one chip for each shape of compute unit, and the modes that change it.
#[rustfmt::skip]
const BUILDS: &[&str] = &[
    "gfx803", "gfx805",
    "gfx900", "gfx906:xnack-", "gfx908", "gfx90a:sramecc+:xnack+", "gfx90c", "gfx942", "gfx950",
    "gfx1010", "gfx1012 -mwavefrontsize64",
    "gfx1030", "gfx1036 -mcumode", "gfx1031 -mwavefrontsize64",
    "gfx1100", "gfx1101 -mwavefrontsize64 -mcumode", "gfx1102", "gfx1103",
    "gfx1150", "gfx1151", "gfx1152", "gfx1153",
    "gfx1200 -mcumode", "gfx1200 -mwavefrontsize64", "gfx1201", "gfx1250", "gfx1251",
    "gfx9-generic", "gfx9-4-generic", "gfx10-1-generic", "gfx10-3-generic",
    "gfx11-generic", "gfx12-generic",
];

/// These need LLVM 23, which counts waves in another way on gfx8 to gfx10.1.
#[rustfmt::skip]
const NEWER_BUILDS: &[&str] = &[
    "gfx1154", "gfx1170", "gfx1171 -mwavefrontsize64", "gfx1172 -mcumode",
    "gfx11-7-generic", "gfx12-5-generic",
];

/// Each kernel names its highest registers in an empty `asm`, which makes them count as used.
fn source() -> String {
    let mut source = String::new();
    let mut number = 0;
    let mut kernel = |attributes: &str, lds_bytes: u32, body: &str| {
        number += 1;
        let lds = match lds_bytes {
            0 => String::new(),
            _ => format!("volatile local char lds[{lds_bytes}]; lds[*data] = 1;"),
        };
        source += &format!(
            "kernel __attribute__(({attributes})) void k{number}(volatile global int *data) {{ {lds} {body} }}\n"
        );
    };
    let uses = |register: String| format!("__asm volatile(\"\" ::: \"{register}\");");
    let small_groups = "amdgpu_flat_work_group_size(1, 64)";

    for count in [
        1, 24, 25, 33, 41, 49, 64, 65, 73, 85, 96, 97, 121, 129, 145, 169, 193, 217, 256,
    ] {
        kernel(small_groups, 0, &uses(format!("v{}", count - 1)));
    }
    for highest in [73, 74, 78, 81, 82, 86, 89] {
        kernel(small_groups, 0, &uses(format!("s{highest}")));
    }
    for items in [32, 64, 96, 128, 192, 320, 448, 704, 1024] {
        let exact = format!("reqd_work_group_size({}, 2, 1)", items / 2);
        let at_most = format!("amdgpu_flat_work_group_size(1, {items})");
        for lds_bytes in [0, 1700, 3000, 9000, 22000, 65536] {
            kernel(&exact, lds_bytes, "");
            kernel(&at_most, lds_bytes, "");
        }
    }
    for waves in 1..=8 {
        let limited = format!("{small_groups}, amdgpu_waves_per_eu(1, {waves})");
        kernel(&limited, 0, "");
        kernel("", waves * 5000, &uses(format!("v{}", waves * 15)));
    }
    let reverse = "int t[72]; _Pragma(\"unroll\") for (int i = 0; i < 72; i++) t[i] = data[i];
        _Pragma(\"unroll\") for (int i = 0; i < 72; i++) data[i] = t[71 - i];";
    kernel("", 0, reverse);
    kernel("amdgpu_num_vgpr(24)", 0, reverse);
    kernel("", 0, "volatile int t[300]; t[*data] = 1;");
    let uses_if = |chips, register| format!("\n#if {chips}\n{}\n#endif\n", uses(register));
    let has_accumulators = "__gfx908__ || __gfx90a__ || __gfx942__ || __gfx950__";
    for count in [40, 130] {
        kernel("", 0, &uses_if(has_accumulators, format!("a{count}")));
    }
    for highest in [93, 94, 95, 98, 99] {
        // On gfx805, a hardware bug leaves fewer.
        kernel("", 0, &uses_if("!__gfx805__", format!("s{highest}")));
    }
    source
}

/// Each kernel's waves for each SIMD.
fn reported(remarks: &str) -> HashMap<&str, u64> {
    let values = |label: &'static str| {
        let rests = remarks.split(label).skip(1);
        rests.map(|rest| rest.split_whitespace().next().unwrap())
    };
    let waves = values("Occupancy [waves/SIMD]: ").map(|waves| waves.parse().unwrap());
    values("Function Name: ").zip(waves).collect()
}

pub(super) fn resources_and_occupancy_are_the_compilers(llvm: &Llvm) {
    assert_agrees(llvm, BUILDS, "group-size lds reserved sgprs vgprs");
}

pub(super) fn so_are_those_of_newer_chips(llvm: &Llvm) {
    assert_agrees(llvm, NEWER_BUILDS, "group-size lds reserved vgprs");
}

/// Each of `all_limits` must limit some kernel, and nothing else may.
fn assert_agrees(llvm: &Llvm, builds: &[&str], all_limits: &str) {
    llvm.write("varied.cl", source());
    let (mut limits, mut wrong, mut spilling) = (BTreeSet::new(), Vec::new(), 0);
    for build in builds {
        let remarks = llvm.run(&format!(
            "clang -cl-std=CL2.0 -cl-no-stdinc --target=amdgcn-amd-amdhsa -nogpulib -O1 -mcpu={build} \
             -mllvm -amdgpu-internalize-symbols -fno-caret-diagnostics \
             -Rpass-analysis=kernel-resource-usage varied.cl -o varied.co"
        ));
        let (theirs, json) = (reported(&remarks), llvm.isa("varied.co").json);
        let object = &objects(&json)[0];
        assert_eq!(object["gfx"], build.split(' ').next().unwrap());
        llvm.assert_agrees_on_object("varied.co", object);
        for kernel in kernels(object) {
            let waves = theirs[kernel["symbol"].as_str().unwrap()];
            if kernel["occupancy"] != waves {
                wrong.push(format!("{build}: the compiler says {waves} of {kernel}"));
            }
            limits.extend(kernel["limited_by"].as_str().map(String::from));
            spilling += usize::from(kernel["vgpr_spills"] != 0);
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(spilling > 0);
    assert_eq!(Vec::from_iter(limits).join(" "), all_limits);
}

/// Those from gfx8 to gfx12 also have a shape.
pub(super) fn every_processor_of_the_compilers_is_named(llvm: &Llvm) {
    llvm.write("empty.cl", "kernel void k(void) {}");
    let processors = llvm.processors();
    assert!(processors.len() > 50, "{processors:?}");
    for name in processors {
        llvm.run(&format!(
            "clang -cl-no-stdinc --target=amdgcn-amd-amdhsa -nogpulib -O1 -mcpu={name} empty.cl -o empty.co"
        ));
        let json = llvm.isa("empty.co").json;
        let object = &objects(&json)[0];
        assert_eq!(object["gfx"], name);
        let shapeless = ["gfx6", "gfx7", "gfx13"];
        let unknown = shapeless.iter().any(|series| name.starts_with(series));
        assert_eq!(kernels(object)[0]["occupancy"].is_null(), unknown, "{name}");
    }
}
