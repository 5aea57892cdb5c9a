//! Offload bundles, taken apart and put together without the code that is being tested.
#![allow(dead_code, unreachable_pub, reason = "each user takes a part")]

use std::collections::BTreeSet;
use std::io::Write;

use flate2::write::ZlibEncoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::Value;

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const ZLIB: u16 = 0;
pub const ZSTD: u16 = 1;

/// Each entry is an id and its contents.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let word = |number: usize| (number as u64).to_le_bytes();
    let mut bytes = [MAGIC, &word(entries.len())].concat();
    let mut offset = bytes.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, contents) in entries {
        bytes.extend([offset, contents.len(), id.len()].map(word).as_flattened());
        bytes.extend(id.as_bytes());
        offset += contents.len();
    }
    bytes.extend(entries.iter().flat_map(|(_, contents)| *contents));
    bytes
}

pub fn compress(version: u16, method: u16, bundle: &[u8]) -> Vec<u8> {
    let stream = if method == ZSTD {
        compress_to_vec(bundle, CompressionLevel::Fastest)
    } else {
        let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bundle).unwrap();
        encoder.finish().unwrap()
    };
    with_header(version, method, bundle.len() as u64, &stream)
}

/// `size` is what the stream is said to unpack to. The hash is left zero.
pub fn with_header(version: u16, method: u16, size: u64, stream: &[u8]) -> Vec<u8> {
    let total = |header: u64| (header + stream.len() as u64).to_le_bytes();
    let sizes = match version {
        1 => size.to_le_bytes()[..4].to_vec(),
        2 => [&total(24)[..4], &size.to_le_bytes()[..4]].concat(),
        _ => [total(32), size.to_le_bytes()].concat(),
    };
    let (version, method) = (version.to_le_bytes(), method.to_le_bytes());
    [b"CCOB", &version[..], &method, &sizes, &[0; 8], stream].concat()
}

/// As a linker lays them out in `.hip_fatbin`.
pub fn end_to_end(bundles: &[&[u8]]) -> Vec<u8> {
    let mut section = Vec::new();
    for bundle in bundles {
        section.resize(section.len().next_multiple_of(4096), 0);
        section.extend(*bundle);
    }
    section
}

pub fn objects(json: &Value) -> &[Value] {
    json["objects"].as_array().unwrap()
}

pub fn kernels(object: &Value) -> &[Value] {
    object["kernels"].as_array().unwrap()
}

/// Each code object's target, in order.
pub fn targets(json: &Value) -> Vec<&str> {
    Vec::from_iter(objects(json).iter().map(|o| o["gfx"].as_str().unwrap()))
}

/// The last part of the name of each file that has code.
pub fn files(json: &Value) -> Vec<&str> {
    let paths = objects(json).iter().map(|o| o["file"].as_str().unwrap());
    let names: BTreeSet<_> = paths.map(|path| path.rsplit('/').next().unwrap()).collect();
    names.into_iter().collect()
}
