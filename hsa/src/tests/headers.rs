//! Has a C compiler compare the library with AMD's headers, which `cross/headers` fetches.

use std::collections::BTreeSet;
use std::fs;

use kfd_boundary::headers::{Header, skip};

use crate::abi::claims;
use crate::exports::{LEFT_OUT, supported};
use crate::system::AMD_VERSION;

const FILES: [&str; 4] = [
    "hsa/hsa_ext_amd.h",
    "hsa/hsa_ext_finalize.h",
    "hsa/hsa_ven_amd_loader.h",
    "hsa/hsa_ven_amd_pc_sampling.h",
];

fn check(arch: &str) {
    let Some(header) = Header::find(arch, "newest", &FILES) else {
        return;
    };
    let functions = supported();
    let ours = functions.iter().map(|(name, _)| name).chain(LEFT_OUT);
    let mut theirs = BTreeSet::from_iter(header.functions("hsa_"));
    theirs.retain(|name| !name.starts_with("hsa_flag_"));
    header.hold(&claims(), &functions);
    let ours = BTreeSet::from_iter(ours.copied());
    // A header that is newer than the version which the library states may declare more.
    let [major, minor] = AMD_VERSION;
    if header.is_true(&format!(
        "HSA_AMD_INTERFACE_VERSION_MAJOR > {major} || HSA_AMD_INTERFACE_VERSION_MINOR > {minor}"
    )) {
        theirs.retain(|name| ours.contains(name));
    }
    assert_eq!(ours, theirs);
}

#[test]
fn layouts_constants_and_prototypes_are_amds_on_aarch64() {
    check("aarch64");
}

#[test]
fn layouts_constants_and_prototypes_are_amds_on_x86_64() {
    check("x86_64");
}

#[test]
fn the_manual_lists_every_function_that_is_left_out() {
    let Ok(manual) = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/hsa.md"))
    else {
        return skip("the manual is not here");
    };
    let (_, section) = manual.split_once("## What is left out").unwrap();
    let (section, _) = section.split_once("\n## ").unwrap();
    let patterns = Vec::from_iter(section.split('`').filter(|word| word.starts_with("hsa_")));
    let is_listed = |name: &str| {
        (patterns.iter()).any(|it| {
            it.strip_suffix('*')
                .map_or(name == *it, |start| name.starts_with(start))
        })
    };
    for name in LEFT_OUT {
        assert!(is_listed(name), "{name}");
    }
    for (name, _) in supported() {
        assert!(!is_listed(name), "{name} works");
    }
}
