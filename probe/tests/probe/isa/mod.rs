//! `kfdprobe isa` on the committed kernels, and on programs that the C compiler wraps them in.

mod containers;
mod damage;
mod fit;
mod kernels;

use crate::support::*;

/// One kernel, for gfx1030 and gfx1151.
const TILE: &[u8] = include_bytes!("../../kernels/tile.hsaco");
/// The same, built so that it spills, and compressed by clang.
const SPILLING: &[u8] = include_bytes!("../../kernels/tile-spilling.hsaco");
/// An aarch64 library with two bundles, each for gfx1030, gfx1100 and gfx90a:xnack-.
const LIBRARY: &[u8] = include_bytes!("../../kernels/libkernels.so");
const GFX1102: &[u8] = include_bytes!("../../../../thunk/tests/kernels/ids-v5.co");
const GFX803: &[u8] = include_bytes!("../../../../thunk/tests/kernels/ids-gfx803.co");
const GENERIC: &[u8] = include_bytes!("../../../../thunk/tests/kernels/ids-generic.co");

/// A folder with the first three. Its machine has no GPU, whatever this one has.
fn fixtures() -> Folder {
    let mut folder = Folder::new();
    folder
        .write("tile.hsaco", TILE)
        .write("spilling.hsaco", SPILLING)
        .write("libkernels.so", LIBRARY);
    let root = folder.path(".machine");
    std::fs::create_dir(&root).unwrap();
    folder.root = Some(root);
    folder
}

/// Makes an object for this machine's CPU, with `section` as its `.hip_fatbin`.
fn object(folder: &Folder, name: &str, section: &[u8]) {
    let source = ".section .hip_fatbin,\"a\"\n.balign 4096\n.incbin \"section\"\n";
    folder.write("section", section).write("section.s", source);
    folder.sh(&format!("cc -Wa,--noexecstack -c section.s -o {name}"));
}

/// A bundle with one entry.
fn bundle_for(target: &str, contents: &[u8]) -> Vec<u8> {
    crate::bundles::bundle(&[(&format!("hip-amdgcn-amd-amdhsa--{target}"), contents)])
}
