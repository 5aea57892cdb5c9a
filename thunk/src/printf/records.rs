//! The records that LLVM's two kinds of buffered `printf` write, and their formats in the metadata.
//!
//! | Language | Metadata | Record |
//! | --- | --- | --- |
//! | HIP | `0:0:HASH,FORMAT` | 32 bits of length and flags; the hash or the format itself; arguments in units of 8 bytes |
//! | OpenCL C | `ID:COUNT:SIZE:…:FORMAT` | A 32-bit id; arguments of those sizes |

use std::collections::HashMap;

use super::format::{self, Arguments};

/// In the first word of a HIP record, below its length: the format is given by its hash.
const HASHED: u32 = 1 << 1;

pub(super) enum Formats {
    Hip(HashMap<u64, Vec<u8>>),
    OpenCl(HashMap<u32, SizedFormat>),
}

/// The size of each argument, and the format.
type SizedFormat = (Vec<usize>, Vec<u8>);

impl Formats {
    /// An entry that makes no sense is left out, and a record that names it is reported.
    pub(super) fn new(entries: &[&[u8]]) -> Self {
        match entries.iter().any(|entry| entry.starts_with(b"0:0:")) {
            true => Self::Hip(entries.iter().copied().filter_map(hip_entry).collect()),
            false => Self::OpenCl(entries.iter().copied().filter_map(opencl_entry).collect()),
        }
    }

    pub(super) fn print(&self, mut records: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        while !records.is_empty() {
            let Some((format, arguments)) = self.take(&mut records) else {
                // A wave that was stopped may have claimed room and not filled it.
                text.extend(b"\nkfd-thunk: the rest of the printf buffer cannot be read\n");
                break;
            };
            format::print(format, arguments, &mut text);
        }
        text
    }

    fn take<'a: 'b, 'b>(&'b self, records: &mut &'a [u8]) -> Option<(&'b [u8], Arguments<'b>)> {
        let first = u32::from_le_bytes(*records.split_off(..4)?.first_chunk()?);
        match self {
            Self::OpenCl(formats) => {
                let (sizes, format) = formats.get(&first)?;
                let bytes = sizes.iter().copied().fold(0, usize::saturating_add);
                Some((format, Arguments::sized(records.split_off(..bytes)?, sizes)))
            }
            Self::Hip(formats) => {
                let body = records.split_off(..(first as usize >> 2).checked_sub(4)?)?;
                let mut arguments = Arguments::padded(body);
                let format = match first & HASHED {
                    0 => arguments.string()?,
                    _ => formats.get(&u64::from_le_bytes(*arguments.value()?.first_chunk()?))?,
                };
                Some((format, arguments))
            }
        }
    }
}

fn hip_entry(entry: &[u8]) -> Option<(u64, Vec<u8>)> {
    let mut rest = entry.strip_prefix(b"0:0:")?;
    let hash = u64::from_str_radix(field(&mut rest, b',')?, 16).ok()?;
    Some((hash, rest.to_vec()))
}

fn opencl_entry(mut entry: &[u8]) -> Option<(u32, SizedFormat)> {
    let mut number = || field(&mut entry, b':')?.parse::<u32>().ok();
    let (id, count) = (number()?, number()?);
    let sizes = (0..count).map(|_| Some(number()? as usize));
    Some((id, (sizes.collect::<Option<_>>()?, unescape(entry))))
}

/// Takes the text up to a separator, and the separator.
fn field<'a>(rest: &mut &'a [u8], separator: u8) -> Option<&'a str> {
    let length = rest.iter().position(|&byte| byte == separator)?;
    str::from_utf8(&rest.split_off(..=length)?[..length]).ok()
}

fn unescape(mut escaped: &[u8]) -> Vec<u8> {
    let mut format = Vec::new();
    loop {
        let byte;
        (byte, escaped) = match escaped {
            [b'\\', b'7', b'2', rest @ ..] => (b':', rest),
            [b'\\', b'a', rest @ ..] => (0x07, rest),
            [b'\\', b'b', rest @ ..] => (0x08, rest),
            [b'\\', b'f', rest @ ..] => (0x0c, rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b'v', rest @ ..] => (0x0b, rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return format,
        };
        format.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_unfilled_record_is_reported_after_the_whole_ones() {
        let text = Formats::new(&[b"1:1:4:%d\\72\\n"]).print(&[1, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(
            text,
            b"7:\n\nkfd-thunk: the rest of the printf buffer cannot be read\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_format_and_arguments_print_a_bounded_text(
            format in "(%[-+ #0]?[*9]{0,12}[.]?[*9]{0,12}(v[0-9]{1,2})?[hlLz]{0,2}[a-zA-Z%]?){1,4}",
            size in 0..20usize,
            arguments in prop::collection::vec(any::<u8>(), 80),
        ) {
            let opencl = format!("1:4:{size}:{size}:{size}:{size}:{format}");
            let record = [&1u32.to_le_bytes(), &arguments[..4 * size]].concat();
            prop_assert!(Formats::new(&[opencl.as_bytes()]).print(&record).len() < 1 << 20);

            let hip = format!("0:0:1,{format}");
            let record = [&(92 << 2 | HASHED).to_le_bytes()[..], &1u64.to_le_bytes(), &arguments].concat();
            prop_assert!(Formats::new(&[hip.as_bytes()]).print(&record).len() < 1 << 20);
        }
    }
}
