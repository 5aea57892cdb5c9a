//! The `NT_AMDGPU_METADATA` note, which is MessagePack.
//!
//! It is read in one pass, with no tree and no recursion. Nothing is set aside for a declared
//! length, so a false one only runs into the end of the note.

use rmp::{Marker, decode};

use super::{Argument, ArgumentKind, KernelInfo, Pointee, Result, damaged, require};
use crate::GPU_PAGE_BYTES;

/// Far more than any compiler allows.
pub(super) const MOST_ARGUMENT_BYTES: u64 = 1 << 20;

/// A kernel, as far as the note describes it.
#[derive(Default)]
pub(super) struct Entry<'a> {
    pub kernel: KernelInfo,
    /// The name of its descriptor.
    pub symbol: &'a str,
    /// It is a constructor or a destructor.
    pub is_implicit: bool,
}

/// Hands each kernel to `found`, and adds `printf`'s formats to `formats`.
pub(super) fn read<'a>(
    note: &'a [u8],
    formats: &mut Vec<&'a [u8]>,
    mut found: impl FnMut(Entry<'a>) -> Result<()>,
) -> Result<()> {
    Reader(note).map(|reader, key| match key {
        "amdhsa.kernels" => reader.array(|reader| found(reader.kernel()?)),
        "amdhsa.printf" => reader.array(|reader| {
            formats.push(reader.string()?);
            Ok(())
        }),
        _ => reader.skip(),
    })
}

/// What is left of the note.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn kernel(&mut self) -> Result<Entry<'a>> {
        let mut entry = Entry::default();
        let kernel = &mut entry.kernel;
        self.map(|reader, key| {
            match key {
                ".name" => kernel.name = reader.text()?.to_owned(),
                ".symbol" => entry.symbol = reader.text()?,
                ".kind" => entry.is_implicit = reader.text()? != "normal",
                ".args" => reader.array(|reader| {
                    kernel.arguments.push(reader.argument()?);
                    Ok(())
                })?,
                ".kernarg_segment_size" => kernel.argument_bytes = reader.number()?,
                ".kernarg_segment_align" => kernel.argument_alignment = reader.number()?,
                ".vgpr_count" => kernel.vgprs = reader.number()?,
                ".agpr_count" => kernel.agprs = reader.number()?,
                ".sgpr_count" => kernel.sgprs = reader.number()?,
                ".vgpr_spill_count" => kernel.vgpr_spills = reader.number()?,
                ".sgpr_spill_count" => kernel.sgpr_spills = reader.number()?,
                ".uses_dynamic_stack" => kernel.dynamic_stack = reader.flag()?,
                ".uniform_work_group_size" => kernel.uniform_groups = reader.flag()?,
                ".max_flat_workgroup_size" => kernel.max_group_size = reader.number()?,
                ".reqd_workgroup_size" => kernel.required_group_size = reader.shape()?,
                _ => reader.skip()?,
            }
            Ok(())
        })?;

        let name = &kernel.name;
        // The declared size of a kernel that was written in assembly may leave arguments out.
        let bytes = (kernel.arguments.iter())
            .map(|argument| u64::from(argument.offset) + u64::from(argument.bytes))
            .fold(kernel.argument_bytes.into(), u64::max);
        let alignment = kernel.argument_alignment.max(1);
        require!(
            bytes <= MOST_ARGUMENT_BYTES,
            "kernel {name:?} has {bytes} bytes of arguments"
        );
        require!(
            alignment.is_power_of_two() && u64::from(alignment) <= GPU_PAGE_BYTES,
            "kernel {name:?} aligns its arguments to {alignment} bytes"
        );
        (kernel.argument_bytes, kernel.argument_alignment) = (bytes as u32, alignment);
        Ok(entry)
    }

    fn argument(&mut self) -> Result<Argument> {
        let (mut offset, mut bytes, mut kind, mut alignment) = (None, None, None, 1);
        let mut pointee = None;
        self.map(|reader, key| {
            match key {
                ".offset" => offset = Some(reader.number()?),
                ".size" => bytes = Some(reader.number()?),
                ".value_kind" => kind = Some(reader.text()?),
                ".type_name" => pointee = Pointee::of(reader.text()?),
                ".pointee_align" => alignment = reader.number()?.max(1),
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        let (Some(offset), Some(bytes), Some(kind)) = (offset, bytes, kind) else {
            return Err(damaged!("an argument lacks its offset, size or kind"));
        };
        let kind = ArgumentKind::named(kind, alignment);
        Ok(Argument {
            offset,
            bytes,
            kind,
            pointee,
        })
    }

    /// Three sizes, of which all zero means none.
    fn shape(&mut self) -> Result<Option<[u32; 3]>> {
        let length = expect("an array", decode::read_array_len(&mut self.0))?;
        require!(length == 3, "a group size has {length} dimensions");
        let shape = [self.number()?, self.number()?, self.number()?];
        Ok((shape != [0; 3]).then_some(shape))
    }

    /// `value` is given each key, and reads what follows it.
    fn map(&mut self, mut value: impl FnMut(&mut Self, &'a str) -> Result<()>) -> Result<()> {
        let length = expect("a map", decode::read_map_len(&mut self.0))?;
        (0..length).try_for_each(|_| self.text().and_then(|key| value(self, key)))
    }

    fn array(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let length = expect("an array", decode::read_array_len(&mut self.0))?;
        (0..length).try_for_each(|_| element(self))
    }

    fn number(&mut self) -> Result<u32> {
        expect("a 32-bit number", decode::read_int(&mut self.0))
    }

    /// LLVM writes some as booleans and some as numbers.
    fn flag(&mut self) -> Result<bool> {
        match self.marker()? {
            Marker::True | Marker::False => expect("a boolean", decode::read_bool(&mut self.0)),
            _ => Ok(self.number()? != 0),
        }
    }

    fn text(&mut self) -> Result<&'a str> {
        expect("a string", str::from_utf8(self.string()?))
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        let length = expect("a string", decode::read_str_len(&mut self.0))?;
        self.take(length as usize)
    }

    /// Passes over one value, with all that is inside it.
    fn skip(&mut self) -> Result<()> {
        use Marker::*;

        let mut values = 1u64;
        while values > 0 {
            let (marker, rest) = (self.marker()?, &mut self.0);
            let (inner, bytes) = match marker {
                FixArray(_) | Array16 | Array32 => {
                    (expect("an array", decode::read_array_len(rest))?.into(), 0)
                }
                FixMap(_) | Map16 | Map32 => {
                    let pairs = expect("a map", decode::read_map_len(rest))?;
                    (2 * u64::from(pairs), 0)
                }
                FixStr(_) | Str8 | Str16 | Str32 => {
                    (0, expect("a string", decode::read_str_len(rest))?)
                }
                Bin8 | Bin16 | Bin32 => (0, expect("a blob", decode::read_bin_len(rest))?),
                FixPos(_) | FixNeg(_) | Null | True | False => (0, 1),
                U8 | I8 => (0, 2),
                U16 | I16 => (0, 3),
                U32 | I32 | F32 => (0, 5),
                U64 | I64 | F64 => (0, 9),
                _ => (0, expect("a value", decode::read_ext_meta(rest))?.size),
            };
            self.take(bytes as usize)?;
            values = (values - 1).saturating_add(inner);
        }
        Ok(())
    }

    /// The type of the next value.
    fn marker(&self) -> Result<Marker> {
        expect("a value", decode::read_marker(&mut { self.0 }))
    }

    fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        (self.0.split_off(..bytes)).ok_or_else(|| damaged!("the metadata is cut short"))
    }
}

fn expect<T, E>(what: &str, read: Result<T, E>) -> Result<T> {
    read.map_err(|_| damaged!("the metadata lacks {what} where one belongs"))
}
