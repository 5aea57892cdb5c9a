//! Code held against GPUs.

use serde_json::json;

use super::{GENERIC, GFX803, GFX1102, LIBRARY, TILE};
use super::{bundle_for, fixtures, object};
use crate::bundles::{bundle, end_to_end, files, objects};
use crate::support::*;

#[test]
fn a_library_without_the_target_is_a_fault() {
    let checked = fixtures().check("isa libkernels.so --gfx gfx1200");
    checked.assert_ids(1, "error", &["isa-mismatch"]);
    let finding = checked.finding("isa-mismatch");
    let facts = json!({
        "file": "libkernels.so",
        "gfx": "gfx1200",
        "available": ["gfx90a:xnack-", "gfx1030", "gfx1100"],
        "override": "impossible",
    });
    assert_eq!(finding["facts"], facts);
    assert_mentions(finding, "remedy", "--offload-arch=gfx1200");
    assert!(!mentions(finding, "remedy", OVERRIDE));
}

#[test]
fn an_override_is_offered_with_its_risk() {
    let folder = fixtures();
    for (gfx, safety, why) in [
        ("gfx1032", "safe", "=10.3.0, which is safe"),
        ("gfx1102", "risky", "smaller register file"),
        ("gfx1103", "risky", "context-save area"),
    ] {
        let checked = folder.check(&format!("isa libkernels.so --gfx {gfx}"));
        let finding = checked.finding("isa-mismatch");
        assert_eq!(finding["facts"]["override"], safety);
        assert_mentions(finding, "remedy", why);
    }
    folder.write("own.co", GFX1102);
    let checked = folder.check("isa libkernels.so own.co --gfx gfx1102");
    checked.assert_says(
        "isa-mismatch",
        "remedy",
        "Other files here have no code for gfx1100",
    );
}

#[test]
fn the_machines_gpu_is_seen_as_rocm_would_see_it() {
    let folder = fixtures();
    folder.write("own.co", GFX1102);
    let on_board =
        |variable: &str, file: &str| folder.check(&format!("{variable} isa {file} --sim orion-o6"));
    assert_eq!(on_board("", "own.co").status, 0);
    let plain = on_board("", "libkernels.so");
    assert_eq!(plain.facts("isa-mismatch")["gfx"], "gfx1102");
    assert_eq!(plain.json["simulated"], true);

    let posing = on_board(&format!("{OVERRIDE}=11.0.0"), "libkernels.so");
    posing.assert_ids(0, "warning", &["gfx-override-mismatch"]);
    let needless = on_board(&format!("{OVERRIDE}=11.0.0"), "own.co");
    let first = &needless.finding("isa-mismatch")["remedy"][0];
    assert!(first.as_str().unwrap().starts_with("Unset"), "{first}");
    let hopeless = on_board(&format!("{OVERRIDE}=10.3.0"), "libkernels.so");
    assert_eq!(hopeless.ids("error"), ["gfx-override-mismatch"]);
    let malformed = on_board(&format!("{OVERRIDE}=gfx1100"), "own.co");
    assert_eq!(malformed.ids("error"), ["gfx-override-mismatch"]);
}

#[test]
fn each_visible_gpu_counts() {
    let folder = fixtures();
    for (node, version) in [(0, 110501), (1, 100306), (2, 110501)] {
        let node = format!("pc/sys/devices/virtual/kfd/kfd/topology/nodes/{node}");
        let properties = format!("simd_count 4\ngfx_target_version {version}\n");
        folder.write(&format!("{node}/properties"), properties);
    }
    let with = |variables: &str| folder.check(&format!("{variables} isa tile.hsaco --root pc"));
    with("").assert_says("isa-mismatch", "remedy", "ROCR_VISIBLE_DEVICES");
    for (variables, gpus) in [
        ("", json!(["gfx1151", "gfx1036"])),
        ("ROCR_VISIBLE_DEVICES=GPU-1f", json!(["gfx1151", "gfx1036"])),
        ("ROCR_VISIBLE_DEVICES=0,2", json!(["gfx1151"])),
        (
            "ROCR_VISIBLE_DEVICES=1,2 HIP_VISIBLE_DEVICES=0",
            json!(["gfx1036"]),
        ),
        ("ROCR_VISIBLE_DEVICES=0,3,1", json!(["gfx1151"])),
        ("HIP_VISIBLE_DEVICES=-1", json!([])),
        ("CUDA_VISIBLE_DEVICES=0", json!(["gfx1151"])),
        (
            "CUDA_VISIBLE_DEVICES=0 HIP_VISIBLE_DEVICES=1",
            json!(["gfx1036"]),
        ),
        (
            "HSA_OVERRIDE_GFX_VERSION_1=10.3.0",
            json!(["gfx1151", "gfx1030"]),
        ),
    ] {
        assert_eq!(with(variables).json["gpus"], gpus, "{variables}");
    }
}

#[test]
fn with_no_gpu_nothing_is_said_to_fit() {
    let (status, text, _) = fixtures().run("isa tile.hsaco");
    assert!(
        status == 0 && text.ends_with("name one with --gfx.\n"),
        "{text}"
    );
}

#[test]
fn modes_must_agree_where_they_are_known() {
    let folder = fixtures();
    let checked = folder.check("isa libkernels.so --gfx gfx90a");
    assert_eq!(checked.json["findings"], json!([]));
    let checked = folder.check("isa libkernels.so --gfx gfx90a:xnack+");
    assert_eq!(checked.status, 1);
    checked.assert_says("isa-mismatch", "remedy", "HSA_XNACK");

    folder.write("retrying", bundle_for("gfx90a:xnack+", b"BC\xc0\xde"));
    let open = folder.check("isa retrying --gfx gfx90a");
    open.assert_ids(3, "warning", &["isa-mismatch"]);
    assert_eq!(folder.check("isa retrying --gfx gfx90a:xnack-").status, 1);
}

#[test]
fn the_chips_own_code_is_loaded_before_generic_code_and_that_before_spirv() {
    let folder = fixtures();
    let entries = [
        (
            "hip-spirv64-amd-amdhsa--amdgcnspirv",
            &b"\x03\x02\x23\x07"[..],
        ),
        ("hip-amdgcn-amd-amdhsa--gfx11-generic", GENERIC),
        ("hip-amdgcn-amd-amdhsa--gfx1102", GFX1102),
    ];
    folder.write("all", bundle(&entries));
    let checked = folder.check("isa all --gfx gfx1102,gfx1151 --gfx gfx1200");
    let loaded = objects(&checked.json)
        .iter()
        .map(|o| o["loaded_on"].clone());
    let expected = json!([["gfx1200"], ["gfx1151"], ["gfx1102"]]);
    assert_eq!(json!(Vec::from_iter(loaded)), expected);
    assert_eq!(checked.status, 0);

    folder.write("generic.co", GENERIC);
    assert_eq!(folder.check("isa generic.co --gfx gfx1200").status, 1);
    let checked = folder.check("isa generic.co --gfx gfx1180");
    assert_eq!(checked.ids("warning"), ["isa-mismatch"]);
}

#[test]
fn generic_code_is_for_its_own_generation() {
    let folder = fixtures();
    folder.write("generic.co", GENERIC);
    assert_eq!(folder.check("isa generic.co --gfx gfx1250").status, 1);

    folder.write("vega", bundle_for("gfx9-generic", b"BC\xc0\xde"));
    let checked = folder.check("isa vega --gfx gfx908");
    let facts = checked.facts("isa-mismatch");
    let offer = pick(facts, "override override_value");
    assert_eq!(offer, json!(["risky", "9.0.6"]));
}

#[test]
fn every_bundle_of_a_file_needs_the_target() {
    let folder = fixtures();
    let other = bundle_for("gfx803", GFX803);
    folder.write("mixed", end_to_end(&[TILE, &other, TILE]));
    let checked = folder.check("isa mixed --gfx gfx1030");
    let summary = &checked.finding("isa-mismatch")["summary"];
    assert_eq!(
        summary,
        "mixed has no code for gfx1030 in 1 bundle of its 3."
    );
}

#[test]
fn code_without_kernels_is_no_fault() {
    let folder = fixtures();
    let mut empty = GFX803.to_vec();
    let key = empty.windows(14).position(|key| key == b"amdhsa.kernels");
    empty[key.unwrap()] = b'x';
    let empty = bundle_for("gfx803", &empty);
    folder.write("beside", end_to_end(&[TILE, &empty]));
    let checked = folder.check("isa beside --gfx gfx1030");
    assert_eq!(checked.json["findings"], json!([]));
    folder.write("alone", &empty);
    let checked = folder.check("isa alone --gfx gfx1030");
    checked.assert_ids(0, "warning", &["isa-mismatch"]);
}

#[test]
fn files_that_are_named_after_chips_stand_in_for_each_other() {
    let folder = fixtures();
    folder.write("app/kernels/ids-gfx803.co", GFX803);
    folder.write("app/kernels/gfx1102/ids.co", GFX1102);
    assert_eq!(folder.check("isa app --gfx gfx1102").status, 0);
    let checked = folder.check("isa app --gfx gfx1030");
    assert_eq!(checked.ids("error"), ["isa-mismatch"]);
    assert_eq!(checked.facts("isa-mismatch")["file"], "app/kernels");

    folder.write("app/tile.hsaco", TILE);
    let checked = folder.check("isa app --gfx gfx1102");
    assert_eq!(checked.facts("isa-mismatch")["file"], "app/tile.hsaco");
}

#[test]
fn a_tensile_folder_is_judged_by_its_indexes() {
    for index in [
        "TensileLibrary_lazy_gfx1102.dat",
        "TensileLibrary_gfx1102.yaml",
        "gfx1102/TensileLibrary_lazy_gfx1102.dat.zlib",
        "TensileLibrary.dat",
    ] {
        let folder = fixtures();
        folder.write(&format!("lib/rocblas/library/{index}"), b"");
        folder.write("lib/rocblas/library/Kernels.so-000-gfx1102.hsaco", GFX1102);
        folder.write(
            "lib/rocblas/library/TensileLibrary_Type_HH_gfx1201.dat",
            b"",
        );
        let checked = folder.check("isa lib --gfx gfx1102");
        let found = (checked.status, objects(&checked.json).len());
        assert_eq!(found, (0, 1), "{index}");

        let checked = folder.check("isa lib --gfx gfx1201");
        assert_eq!(checked.ids("error"), ["tensile-library-missing"], "{index}");
        let finding = checked.finding("tensile-library-missing");
        assert_eq!(finding["facts"]["available"], json!(["gfx1102"]));
        assert_mentions(finding, "remedy", "rocBLAS that has gfx1201");
    }
}

#[test]
fn a_library_brings_its_tensile_folder() {
    for (library, place, variable) in [
        ("librocblas.so.4", "rocblas/library", "ROCBLAS"),
        ("librocblas.so.4.4", "rocblas/4.4.1/library", "ROCBLAS"),
        ("libhipblaslt-0a1b2c3d.so", "hipblaslt/library", "HIPBLASLT"),
    ] {
        let folder = fixtures();
        folder.write(&format!("lib/{library}"), LIBRARY);
        let line = format!("isa lib/{library} --gfx gfx1100");
        let checked = folder.check(&line);
        assert_eq!(checked.ids("warning"), ["tensile-library-missing"]);

        folder.write(&format!("lib/{place}/TensileLibrary_lazy_gfx1030.dat"), b"");
        assert_eq!(
            folder.check(&line).ids("error"),
            ["tensile-library-missing"]
        );
        assert_eq!(folder.check(&format!("{line} --no-deps")).status, 0);

        folder.write("mine/TensileLibrary_lazy_gfx1100.dat", b"");
        let chosen =
            |path: &str| folder.check(&format!("{variable}_TENSILE_LIBPATH={path} {line}"));
        assert_eq!(chosen("mine").json["findings"], json!([]));
        chosen("typo").assert_says("tensile-library-missing", "remedy", variable);
    }
}

#[test]
fn hipblaslt_is_only_a_warning_where_a_program_merely_links_it() {
    let folder = fixtures();
    object(&folder, "lt.o", TILE);
    folder.write("hipblaslt/library/TensileLibrary_lazy_gfx1151.dat", b"");
    folder.sh(
        "cc -shared lt.o -o libhipblaslt.so; echo 'int main(){}' >main.c
        cc main.c -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -lhipblaslt -o program",
    );
    let checked = folder.check("isa program --gfx gfx1102");
    assert_eq!(files(&checked.json), ["libhipblaslt.so"]);
    assert_eq!(
        checked.ids("warning"),
        ["isa-mismatch", "tensile-library-missing"]
    );
    assert_eq!(folder.check("isa libhipblaslt.so --gfx gfx1102").status, 1);
}

#[test]
fn a_target_that_is_no_gpu_is_bad_usage() {
    let folder = fixtures();
    for (gfx, why) in [
        ("1200", "not a target id"),
        ("gfx110", "there is no chip gfx110"),
        ("gfx11-generic", "name a chip"),
        ("gfx1100:xnack+", "gfx1100 has no xnack mode"),
    ] {
        assert_refused(folder.run(&format!("isa tile.hsaco --gfx {gfx}")), why);
    }
}
