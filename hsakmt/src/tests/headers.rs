//! Has a C compiler compare the library with AMD's headers, which `cross/headers` fetches.

use std::collections::BTreeSet;
use std::fs;

use kfd_boundary::headers::{Header, skip};

use crate::abi::claims;
use crate::exports::{SUPPORTED, UNSUPPORTED};

fn check(arch: &str) {
    let Some(header) = Header::find(arch, "", &["hsakmt/hsakmt.h"]) else {
        return;
    };
    let ours = SUPPORTED.iter().map(|(name, _)| name).chain(UNSUPPORTED);
    let mut theirs = BTreeSet::from_iter(header.functions("hsaKmt"));
    // AMD declares this one, and defines it nowhere.
    theirs.remove("hsaKmtReportQueue");
    assert_eq!(BTreeSet::from_iter(ours.copied()), theirs);
    header.hold(&claims(), SUPPORTED);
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
fn the_manual_lists_every_unsupported_function() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/hsakmt.md");
    let Ok(manual) = fs::read_to_string(path) else {
        return skip("the manual is not here");
    };
    for name in UNSUPPORTED {
        let short = name.trim_start_matches("hsaKmt");
        assert!(manual.contains(&format!("`{short}`")), "{name}");
    }
}
