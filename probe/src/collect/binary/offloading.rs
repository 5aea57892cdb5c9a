//! LLVM's offload binaries, in which OpenMP and clang's newer driver keep GPU code.
//!
//! Each has a header, one entry, a table of strings that names the target, and the code. Offsets
//! count from the header.

use kfd_thunk::code::CodeError;

use super::code;
use crate::model::isa::Object;

pub(crate) const SECTION: &[u8] = b".llvm.offloading";
const HEADER_BYTES: usize = 32;
/// No triple or target id is longer.
const LONGEST_STRING: usize = 256;

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x10\xff\x10\xad")
}

/// Reads the binary with which `bytes` begins, and says how many of them it took.
pub(crate) fn read(bytes: &[u8]) -> Result<(Option<Object>, usize), CodeError> {
    let damaged = || CodeError::Damaged("an offload binary points outside itself".into());
    let version = word(bytes, 0).ok_or_else(damaged)? >> 32;
    if version != 1 {
        let why = format!("an offload binary has version {version}, and only 1 can be read");
        return Err(CodeError::Unsupported(why));
    }
    let length = word(bytes, 8).filter(|&length| length >= HEADER_BYTES);
    let binary = length.and_then(|length| bytes.get(..length));
    let binary = binary.ok_or_else(damaged)?;
    let (id, code) = contents(binary).ok_or_else(damaged)?;
    Ok((code::of_entry(&id, code), binary.len()))
}

/// The id that a bundle would give the code, and the code.
fn contents(binary: &[u8]) -> Option<(String, &[u8])> {
    let entry = binary.get(word(binary, 16)?..)?;
    let table = (binary.get(word(entry, 8)?..)?).get(..word(entry, 16)?.checked_mul(16)?)?;
    let text = |offset: usize| {
        let text = binary.get(offset..)?;
        let length = (text.iter().take(LONGEST_STRING)).position(|&byte| byte == 0)?;
        str::from_utf8(&text[..length]).ok()
    };
    let value = |key| {
        let pair = (table.chunks(16)).find(|pair| word(pair, 0).and_then(text) == Some(key))?;
        text(word(pair, 8)?)
    };
    let (triple, arch) = (value("triple")?, value("arch").unwrap_or_default());
    let id = format!("{triple}--{arch}");
    Some((id, binary.get(word(entry, 24)?..)?.get(..word(entry, 32)?)?))
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}
