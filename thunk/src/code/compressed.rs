//! Compressed offload bundles, as `--offload-compress` writes them.
//!
//! After `CCOB` come a 16-bit version, a 16-bit method, the sizes, a 64-bit hash and one stream.
//!
//! | Version | Size with the header | Size unpacked |
//! | --- | --- | --- |
//! | 1 | | 32 bits |
//! | 2 | 32 bits | 32 bits |
//! | 3 | 64 bits | 64 bits |
//!
//! LLVM accepts a bundle whatever its hash, and so does this.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;

use super::{CodeError, bundle};

/// What one begins with.
pub const MAGIC: &[u8] = bundle::COMPRESSED_MAGIC;

const ZLIB: u64 = 0;
const ZSTD: u64 = 1;
/// The most that one byte of each method's stream can stand for.
const ZLIB_RATIO: u64 = 1032;
const ZSTD_RATIO: u64 = 32768;
/// What the format's specification asks every decoder to allow.
const ZSTD_WINDOW: u64 = 8 << 20;
/// The most that zstd uses at any level unless it is told to. The decoder fills its window before it
/// delivers a byte, and panics if it cannot have the memory.
const MOST_ZSTD_WINDOW: u64 = 128 << 20;
const MOST_BYTES: u64 = 8 << 30;

/// Unpacks the bundle with which `bytes` begins, for [`Bundle::parse`](super::Bundle::parse), and says
/// how many of them it took.
pub fn unpack(bytes: &[u8]) -> Result<(Vec<u8>, usize), CodeError> {
    let mut rest = bytes.strip_prefix(MAGIC).ok_or(CodeError::Foreign)?;
    let mut field = |width| number(&mut rest, width);
    let (version, method) = (field(2)?, field(2)?);
    let (total, size) = match version {
        1 => (None, field(4)?),
        2 => (Some(field(4)?), field(4)?),
        3 => (Some(field(8)?), field(8)?),
        _ => {
            let why = format!("has version {version}, and only 1 to 3 can be read");
            return Err(unsupported(why));
        }
    };
    let _hash = field(8)?;

    let (length, header) = (bytes.len(), bytes.len() - rest.len());
    let end = total.map_or(length, |total| total as usize);
    let Some(mut stream) = bytes.get(header..end) else {
        let why = format!("declares a length of {end} bytes, and there are {length}");
        return Err(damaged(why));
    };
    let ratio = match method {
        ZLIB => ZLIB_RATIO,
        ZSTD => ZSTD_RATIO,
        _ => {
            let why = format!("uses method {method}, which is neither zlib nor zstd");
            return Err(unsupported(why));
        }
    };
    if size / ratio > stream.len() as u64 {
        let why = format!("of {} bytes cannot unpack to {size}", stream.len());
        return Err(damaged(why));
    }
    if size > MOST_BYTES {
        let why = format!("unpacks to {size} bytes, and the limit is 8 GiB");
        return Err(unsupported(why));
    }

    let unpacked = if method == ZLIB {
        read_exactly(ZlibDecoder::new(&mut stream), size)?
    } else {
        let window = u64::clamp(size.next_power_of_two(), ZSTD_WINDOW, MOST_ZSTD_WINDOW);
        let decoder = StreamingDecoder::new_with_max_window_size(&mut stream, window);
        read_exactly(decoder.map_err(undecodable)?, size)?
    };
    if !unpacked.starts_with(bundle::MAGIC) {
        return Err(damaged("holds something else".into()));
    }
    // In version 1, only the stream says where it ends.
    Ok((unpacked, total.map_or(end - stream.len(), |_| end)))
}

/// Memory is taken as the stream delivers, never on the header's word.
fn read_exactly(mut stream: impl Read, size: u64) -> Result<Vec<u8>, CodeError> {
    let mut unpacked = Vec::new();
    while (unpacked.len() as u64) < size {
        let step = (size - unpacked.len() as u64).min(unpacked.len().max(1 << 16) as u64);
        (unpacked.try_reserve_exact(step as usize)).map_err(|_| {
            unsupported(format!("unpacks to {size} bytes, which memory cannot hold"))
        })?;
        let read = (&mut stream).take(step).read_to_end(&mut unpacked);
        if (read.map_err(undecodable)? as u64) < step {
            let why = format!("unpacks to {} bytes, and declares {size}", unpacked.len());
            return Err(damaged(why));
        }
    }
    match stream.read(&mut [0]).map_err(undecodable)? {
        0 => Ok(unpacked),
        _ => Err(damaged(format!(
            "unpacks to more than the {size} bytes that it declares"
        ))),
    }
}

fn number(rest: &mut &[u8], width: usize) -> Result<u64, CodeError> {
    let digits = (rest.split_off(..width)).ok_or_else(|| damaged("is cut short".into()))?;
    Ok((digits.iter().rev()).fold(0, |number, &digit| number << 8 | u64::from(digit)))
}

fn undecodable(error: impl std::fmt::Display) -> CodeError {
    damaged(format!("cannot be unpacked: {error}"))
}

fn damaged(what: String) -> CodeError {
    CodeError::Damaged(format!("a compressed bundle {what}"))
}

fn unsupported(what: String) -> CodeError {
    CodeError::Unsupported(format!("a compressed bundle {what}"))
}
