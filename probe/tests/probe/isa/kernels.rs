//! What each kernel uses, and what changed between two builds.

use kfd_thunk::code::CodeObject;
use serde_json::json;

use super::{GENERIC, GFX803, GFX1102, SPILLING, TILE};
use super::{bundle_for, fixtures};
use crate::bundles::{kernels, objects};
use crate::support::*;

#[test]
fn a_kernel_has_its_name_and_figures() {
    let json = fixtures().check("isa libkernels.so").json;
    let object = &objects(&json)[4];
    assert_eq!(
        pick(object, "file gfx"),
        json!(["libkernels.so", "gfx1100"])
    );
    let expected = json!({
        "name": "stage<8192>(unsigned int*)", "symbol": "_Z5stageILi8192EEvPj",
        "vgprs": 5, "agprs": 0, "sgprs": 4, "vgpr_spills": 0, "sgpr_spills": 0,
        "scratch_bytes": 0, "dynamic_stack": false, "lds_bytes": 32768,
        "wave_size": 32, "code_bytes": 88,
        "occupancy": 2, "max_occupancy": 16, "limited_by": "lds",
    });
    assert_eq!(kernels(object)[1], expected);
}

#[test]
fn the_summary_is_of_what_the_gpu_loads() {
    let (status, text, _) = fixtures().run("isa libkernels.so spilling.hsaco --gfx gfx1030");
    assert_eq!(status, 0);
    assert_eq!(text, include_str!("../../data/isa-summary.txt"));
}

#[test]
fn kernels_are_listed_on_request() {
    let folder = fixtures();
    let count = |line, name| folder.run(line).1.matches(name).count();
    assert_eq!(
        count("isa libkernels.so", "stage<8192>"),
        1,
        "once, on its worst target"
    );
    assert_eq!(count("isa libkernels.so --all", "stage<8192>"), 3);
    assert_eq!(count("isa libkernels.so --all --gfx gfx90a", "stage<"), 2);
    assert_eq!(
        count("isa libkernels.so --kernel stage<64>", "(unsigned int*)"),
        3
    );
    assert_refused(
        folder.run("isa libkernels.so --kernel gemm"),
        "no kernel has \"gemm\"",
    );
}

#[test]
fn a_build_that_spills_is_flagged() {
    let folder = fixtures();
    let checked = folder.check("isa spilling.hsaco --against tile.hsaco");
    checked.assert_ids(1, "error", &["kernel-regression"]);
    let finding = checked.finding("kernel-regression");
    assert_mentions(finding, "evidence", "VGPR spills 0 to ");
    assert_mentions(finding, "inference", "not a timing");

    let worse = checked.json["comparison"]["worse"].as_array().unwrap();
    let waves =
        |build: &str| Vec::from_iter(worse.iter().map(|change| &change[build]["occupancy"]));
    assert_eq!(
        (waves("old"), waves("new")),
        (vec![&json!(16); 2], vec![&json!(8); 2])
    );

    let (status, text, _) = folder.run("isa spilling.hsaco --against tile.hsaco --gfx gfx1151");
    assert_eq!(status, 1);
    assert_eq!(text, include_str!("../../data/isa-against.txt"));
}

#[test]
fn equal_and_better_builds_are_not() {
    let folder = fixtures();
    folder.write("copy.hsaco", SPILLING);
    for (line, improved) in [
        ("isa copy.hsaco --against spilling.hsaco", 0),
        ("isa spilling.hsaco --against spilling.hsaco", 0),
        ("isa tile.hsaco --against spilling.hsaco", 2),
    ] {
        let checked = folder.check(line);
        assert_eq!(checked.status, 0, "{line}");
        let found = pick(
            &checked.json,
            "findings comparison/compared comparison/improved",
        );
        assert_eq!(found, json!([[], 2, improved]), "{line}");
    }
}

#[test]
fn folders_are_compared_whatever_their_files_are_called() {
    let folder = fixtures();
    folder.write("old/one.hsaco", TILE);
    folder.write("old/gone.co", GFX803);
    folder.write("new/lib/two.hsaco", SPILLING);
    let checked = folder.check("isa new --against old");
    assert_eq!(checked.facts("kernel-regression")["regressions"], 2);
    assert_eq!(
        checked.json["comparison"]["dropped_targets"],
        json!(["gfx803"])
    );
}

#[test]
fn a_gpu_pairs_generic_code_with_its_own() {
    let folder = fixtures();
    folder.write("new", bundle_for("gfx11-generic", GENERIC));
    folder.write("old", GFX1102);
    assert_refused(folder.run("isa new --against old"), "nothing was compared");
    let checked = folder.check("isa new --against old --gfx gfx1102");
    assert!(checked.json["comparison"]["compared"].as_u64() > Some(0));
    assert_refused(
        folder.run("isa new --against nowhere"),
        "cannot read nowhere: No such file",
    );
}

#[test]
fn generic_code_is_compared_with_the_registers_of_the_gpu() {
    const RSRC1: usize = 48;
    const E_FLAGS: usize = 48;
    // 96 registers fill every slot of gfx1100, and 10 of the 16 on its family's smallest member.
    let mut generic = GENERIC.to_vec();
    for kernel in CodeObject::parse(GENERIC).unwrap().kernels() {
        let blocks = &mut generic[kernel.descriptor_offset as usize + RSRC1];
        *blocks = *blocks & !0x3f | (96 / 8 - 1);
    }
    let mut own = generic.clone();
    own[E_FLAGS..][..4].copy_from_slice(&[0x41, 0, 0, 0]);
    let folder = fixtures();
    folder.write("generic", &generic);
    folder.write("own", &own);
    let waves = |line| kernels(&objects(&folder.check(line).json)[0])[0]["occupancy"].as_u64();
    assert!(waves("isa generic") < waves("isa own"));

    let checked = folder.check("isa generic --against own --gfx gfx1100");
    assert_eq!(checked.status, 0);
    assert_eq!(checked.json["comparison"]["worse"], json!([]));
}

#[test]
fn a_build_inside_the_others_folder_is_no_part_of_it() {
    let folder = fixtures();
    folder.write("build/k.hsaco", SPILLING);
    folder.write("build/baseline/k.hsaco", TILE);
    folder.write("release/k.hsaco", TILE);
    folder.write("release/next/k.hsaco", SPILLING);
    for (line, status) in [
        ("isa build --against build/baseline", 1),
        ("isa build --against ./build/baseline/k.hsaco", 1),
        ("isa release/next --against release", 1),
        ("isa build --against build/", 0),
    ] {
        assert_eq!(folder.check(line).status, status, "{line}");
    }
}
