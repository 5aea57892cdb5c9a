//! A bundle's parts, against hostile and random input. `tests/probe/report.rs` runs the commands.

mod reading;
mod redaction;

use std::io::Read;

use proptest::test_runner::{Config, RngSeed};

/// Made in the lab, behind an SMMU, with a small BAR and a `cwsr-size-mismatch`.
const SAMPLE: &[u8] = include_bytes!("../../../../tests/data/bundle-v1.tar.gz");

fn seeded(cases: u32) -> Config {
    // Under emulation they would take minutes, and nothing in them depends on the processor.
    let in_lab = std::env::var_os("KFD_LAB").is_some();
    Config {
        cases: if in_lab { cases / 32 } else { cases },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn sample_tar() -> Vec<u8> {
    let mut tar = Vec::new();
    let mut unpacked = flate2::read::GzDecoder::new(SAMPLE);
    unpacked.read_to_end(&mut tar).unwrap();
    tar
}
