//! Files that are not what they should be.

use serde_json::Value;

use super::{GFX1102, LIBRARY, SPILLING, TILE};
use super::{bundle_for, fixtures, object};
use crate::bundles::{MAGIC, ZLIB, ZSTD, bundle, compress, end_to_end, targets, with_header};
use crate::support::*;

fn edited(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn each_fault_is_named() {
    let (folder, size) = (fixtures(), TILE.len() as u64);
    let zlib = &compress(3, ZLIB, TILE)[32..];
    let entry = |contents| bundle_for("gfx1102", contents);
    // The second of two entries is made to point at the first.
    let twice = bundle(&[("a", GFX1102), ("b", b"")]);
    let twice = edited(&twice, 57, &twice[32..48]);
    #[rustfmt::skip]
    let cases = [
        (b"#!/bin/sh\n".to_vec(),                     "it is no 64-bit little-endian ELF file"),
        (Vec::new(),                                  "it is no 64-bit"),
        (edited(LIBRARY, 4, &[1]),                    "it is no 64-bit"),
        (LIBRARY[..9000].to_vec(),                    "the file is damaged"),
        (GFX1102[..2000].to_vec(),                    "the GPU code is damaged"),
        (edited(GFX1102, 16, &[1]),                   "has not been linked"),
        (TILE[..5000].to_vec(),                       "runs past its end"),
        ([MAGIC, &[0xff; 8]].concat(),                "cannot have 18446744073709551615 entries"),
        ([TILE, b"\0\0junk"].concat(),                "is no bundle"),
        (twice,                                       "entries overlap"),
        (entry(b"junk"),                              "for gfx1102, the GPU code is damaged"),
        (b"CCOB\x03\0".to_vec(),                      "is cut short"),
        (SPILLING[..999].to_vec(),                    "and there are 999"),
        (edited(SPILLING, 4, &[4]),                   "has version 4"),
        (edited(SPILLING, 6, &[7]),                   "neither zlib nor zstd"),
        (edited(SPILLING, 32, b"junk"),               "cannot be unpacked"),
        (edited(SPILLING, 16, &[0xff; 8]),            "cannot unpack to 18446744073709551615"),
        (with_header(3, ZSTD, 9 << 30, &[0; 1 << 19]), "the limit is 8 GiB"),
        (with_header(2, ZLIB, size + 1, zlib),        "and declares"),
        (with_header(1, ZLIB, size - 1, zlib),        "more than the"),
        (compress(3, ZLIB, SPILLING),                 "holds something else"),
        (b"!<arch>\njunk".to_vec(),                   "the file is damaged"),
    ];
    for (contents, why) in cases {
        folder.write("bad", &contents);
        assert_refused(folder.run("isa bad"), "kfdprobe: cannot read bad: ");
        assert_refused(folder.run("isa bad"), why);
    }
}

#[test]
fn a_declared_size_takes_no_memory() {
    let folder = fixtures();
    let stream = [&compress(3, ZSTD, TILE)[32..], &[0; 1 << 18]].concat();
    folder.write("bad", with_header(3, ZSTD, 7 << 30, &stream));
    folder.sh(r#"ulimit -d 32768; "$0" isa bad 2>&1 | grep 'and declares 7516192768'"#);
}

#[test]
fn nor_does_a_declared_window() {
    // A frame with a window of 4 GiB, and blocks that each repeat one byte 128 Ki times.
    let stream = [
        &b"\x28\xb5\x2f\xfd\0\xb0"[..],
        &[2, 0, 0x10, 0].repeat(60_000),
    ]
    .concat();
    let folder = fixtures();
    folder.write("bad", with_header(3, ZSTD, 7 << 30, &stream));
    folder
        .sh(r#"ulimit -d 32768; "$0" isa bad 2>&1 | grep 'cannot read bad: .*cannot be unpacked'"#);
}

#[test]
fn a_member_that_hides_its_code_in_bitcode_is_not_passed_over() {
    let folder = fixtures();
    object(&folder, "plain.o", TILE);
    folder.write("lto.o", b"BC\xc0\xde..__hipRegisterFatBinary");
    folder.write("host.o", b"BC\xc0\xde..main");
    folder.sh("ar rcS hidden.a lto.o plain.o; ar rcS whole.a host.o plain.o");
    assert_refused(
        folder.run("isa hidden.a"),
        "in its member lto.o, the GPU code is inside LLVM bitcode",
    );
    for line in ["isa whole.a --gfx gfx1030", "isa . --gfx gfx1030"] {
        assert_eq!(folder.check(line).status, 0, "{line}");
    }
}

#[test]
fn what_can_be_read_is_still_reported() {
    let folder = fixtures();
    folder.write("half", end_to_end(&[TILE, &TILE[..5000]]));
    let (status, json, complaint) =
        folder.run("isa half nowhere spilling.hsaco --gfx gfx1030 --json");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((status, complaint.lines().count()), (2, 2), "{complaint}");
    assert_eq!(targets(&json), ["gfx1030", "gfx1151"].repeat(2));
    assert_eq!(json["unreadable"][1]["file"], "half");

    let (status, text, _) = folder.run("isa . --gfx gfx1030");
    assert!(
        status == 2 && text.contains("Undecided. Not every file could be read."),
        "{text}"
    );
}

#[test]
fn a_name_cannot_command_the_terminal() {
    let folder = fixtures();
    folder.write("odd/\x1b[2J", bundle_for("gfx\x1b[2J", b""));
    for line in ["isa odd --all --gfx gfx1030", "isa odd", "isa odd --json"] {
        let (status, text, complaint) = folder.run(line);
        assert!(
            status == 2 && !(text + &complaint).contains('\x1b'),
            "{line}"
        );
    }
}
