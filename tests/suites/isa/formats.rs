//! Every way in which clang packs GPU code.

use super::bundles::{ZLIB, ZSTD, compress, objects, targets, with_header};
use super::llvm::Llvm;

const TARGETS: [&str; 2] = ["gfx1201", "gfx803"];
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../probe/tests/kernels");

/// Compiles `NAME.hip` to `NAME.o`.
fn compile(llvm: &Llvm, name: &str, options: &str) {
    for file in ["hip.h", &format!("{name}.hip")] {
        llvm.write(file, std::fs::read(format!("{SOURCES}/{file}")).unwrap());
    }
    let targets = TARGETS.join(",");
    llvm.run(&format!(
        "clang -x hip -nogpulib -nogpuinc -O2 -fPIC -DTILE=8 --offload-arch={targets} {options} \
         -c {name}.hip -o {name}.o"
    ));
}

pub(super) fn libraries_for_both_hosts_agree_with_the_bundler(llvm: &Llvm) {
    for host in ["x86_64", "aarch64"] {
        let host = format!("--target={host}-unknown-linux-gnu");
        compile(llvm, "tile", &format!("{host} --offload-compress"));
        let more = "--offload-arch=gfx90a:xnack+,gfx11-generic";
        compile(llvm, "stage", &format!("{host} {more}"));
        llvm.run("ld.lld -shared tile.o stage.o -o both.so");
        let json = llvm.assert_agrees_on_host_file("both.so");
        assert_eq!(objects(&json).len(), 6);

        llvm.run("llvm-ar rc both.a tile.o stage.o");
        assert_eq!(targets(&llvm.isa("both.a").json), targets(&json));
    }
}

pub(super) fn each_compressed_header_agrees_with_the_bundler(llvm: &Llvm) {
    compile(llvm, "stage", "--cuda-device-only");
    let plain = llvm.read("stage.o");
    let ids = TARGETS.map(|gfx| format!("hipv4-amdgcn-amd-amdhsa--{gfx}"));
    let targets = format!("--targets=host-x86_64-unknown-linux-gnu-,{}", ids.join(","));
    let bundler = format!("clang-offload-bundler --type=o {targets}");
    let unpack = format!("{bundler} --unbundle --input=stage.o --output=h --output=a --output=b");
    let pack = format!("{bundler} --compress --input=h --input=a --input=b");
    llvm.run(&unpack);
    llvm.run(&format!("/usr/lib/llvm-19/bin/{pack} --output=2"));
    llvm.run(&format!("{pack} --output=3"));
    // No LLVM here writes version 1 or zlib. That the bundler reads ours shows them to be right.
    let second = llvm.read("2");
    let size = u32::from_le_bytes(*second[12..].first_chunk().unwrap());
    llvm.write("1", with_header(1, ZSTD, size.into(), &second[24..]));
    llvm.write("3-zlib", compress(3, ZLIB, &plain));

    for (name, version) in [("1", 1), ("2", 2), ("3", 3), ("3-zlib", 3)] {
        assert_eq!(llvm.read(name)[..6], [b"CCOB", &[version, 0][..]].concat());
        let json = llvm.isa(name).json;
        let rest = llvm.assert_starts_with_bundle(name, objects(&json));
        assert!(rest.is_empty());
    }
}

pub(super) fn code_that_is_yet_to_be_linked_gives_its_targets(llvm: &Llvm) {
    for driver in ["--no-offload-new-driver", "--offload-new-driver"] {
        compile(llvm, "tile", &format!("-fgpu-rdc {driver}"));
        let checked = llvm.isa("tile.o --gfx gfx1201");
        assert_eq!(checked.status, 0);
        assert_eq!(targets(&checked.json), TARGETS);
        let unread = &objects(&checked.json)[0]["unread"];
        assert!(unread.as_str().unwrap().contains("bitcode"));
        let other = llvm.isa("tile.o --gfx gfx1200");
        assert_eq!(other.ids("error"), ["isa-mismatch"]);
    }
}

/// An instruction for each set that tells two chips of one generation apart.
const INSTRUCTIONS: &str = "v_mad_mix_f32 v0, v1, v2, v3
    v_fma_mix_f32 v0, v1, v2, v3
    v_fmac_f32 v0, v1, v2
    v_mac_f32 v0, v1, v2
    v_dot2_f32_f16 v0, v1, v2, v3
    v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]
    v_mfma_f32_16x16x8_xf32 a[0:3], v[2:3], v[4:5], a[0:3]
    v_prng_b32 v0, v1
    v_fma_legacy_f32 v0, v1, v2, v3
    image_bvh_intersect_ray v[4:7], v[9:19], s[4:7]
    v_pk_add_f64 v[4:7], v[8:11], v[12:15]
    s_add_f32 s0, s1, s2";

pub(super) fn no_override_is_called_safe_where_the_assembler_lacks_an_instruction(llvm: &Llvm) {
    let chips = "803 900 904 906 908 90a 90c 942 950 1010 1012 1013 1030 1035 1100 1101 1102 1103 1150 1151 1200 1201 1250 1251";
    let chips: Vec<_> = chips.split(' ').map(|chip| format!("gfx{chip}")).collect();
    llvm.write("some.s", INSTRUCTIONS);
    let assembler = "llvm-mc -triple=amdgcn-amd-amdhsa -show-encoding some.s";
    let assemble = |chip| llvm.attempt(&format!("{assembler} -mcpu={chip}")).stdout;
    let encodings: Vec<_> = chips.iter().map(assemble).collect();

    let mut safe = 0;
    for (code, assumed) in chips.iter().zip(&encodings) {
        let id = format!("hip-amdgcn-amd-amdhsa--{code}");
        llvm.write("code", super::bundles::bundle(&[(&id, b"BC\xc0\xde")]));
        let checked = llvm.isa(&format!("code --gfx {}", chips.join(",")));
        for finding in checked.list("findings") {
            let facts = &finding["facts"];
            let real = chips.iter().position(|chip| facts["gfx"] == **chip);
            let real = &encodings[real.unwrap()];
            if facts["override"] == "safe" {
                let mut needed = assumed.lines().filter(|line| line.contains("encoding:"));
                assert!(needed.all(|line| real.contains(line)), "{facts}");
                safe += 1;
            }
        }
    }
    assert!(safe > 10, "only {safe} overrides were tried");
}
