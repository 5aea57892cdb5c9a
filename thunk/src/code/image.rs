//! A code object as it lies in memory: its segments, and the addresses that are patched into them.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64};
use object::read::elf::ProgramHeader;

use super::{CodeError, Result, damaged, part, require};

/// No image is longer than this.
const MOST_BYTES: u64 = 1 << 32;
/// Nor aligned to more than this.
const MOST_ALIGNMENT: u64 = 2 << 20;

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

/// Offsets in it are the ELF file's virtual addresses.
#[derive(Clone)]
pub(super) struct Image<'a> {
    /// In order, and apart.
    segments: Vec<Segment<'a>>,
    relocations: Vec<Relocation<'a>>,
    pub bytes: u64,
    pub alignment: u64,
}

#[derive(Clone)]
struct Segment<'a> {
    offsets: Range<u64>,
    /// The rest of it is zero.
    contents: &'a [u8],
    executable: bool,
    writable: bool,
}

/// What a symbol stands for.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    /// An offset in the image.
    Relative(u64),
    Absolute(u64),
    Undefined(&'a str),
}

#[derive(Clone)]
struct Relocation<'a> {
    offset: u64,
    kind: u32,
    symbol: Value<'a>,
    addend: i64,
}

impl<'a> Image<'a> {
    pub(super) fn new(file: &'a [u8], headers: &[ProgramHeader64<LE>]) -> Result<Self> {
        let (mut segments, mut bytes, mut alignment, mut copied) = (Vec::new(), 0, 1, 0);
        for header in headers.iter().filter(|h| h.p_type(LE) == elf::PT_LOAD) {
            let (start, length) = (header.p_vaddr(LE), header.p_memsz(LE));
            let contents = part(file, header.p_offset(LE), header.p_filesz(LE))
                .filter(|contents| contents.len() as u64 <= length)
                .ok_or_else(|| damaged!("the segment at {start:#x} does not fit its contents"))?;
            copied += contents.len();
            require!(
                start >= bytes && copied <= file.len(),
                "the segment at {start:#x} overlaps another"
            );
            bytes = start.saturating_add(length);
            require!(bytes <= MOST_BYTES, "a segment ends at {bytes:#x}");
            alignment = header.p_align(LE).max(alignment);
            require!(
                alignment.is_power_of_two() && alignment <= MOST_ALIGNMENT,
                "a segment is aligned to {alignment:#x} bytes"
            );
            segments.push(Segment {
                offsets: start..bytes,
                contents,
                executable: header.p_flags(LE).contains(elf::PF_X),
                writable: header.p_flags(LE).contains(elf::PF_W),
            });
        }
        require!(bytes > 0, "it has nothing to load");
        Ok(Self {
            segments,
            relocations: Vec::new(),
            bytes,
            alignment,
        })
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = (Range<u64>, &'a [u8])> {
        (self.segments.iter()).map(|segment| (segment.offsets.clone(), segment.contents))
    }

    /// The one segment that holds all of a range.
    fn segment(&self, offset: u64, bytes: u64) -> Option<&Segment<'a>> {
        let after = (self.segments).partition_point(|segment| segment.offsets.start <= offset);
        let segment = self.segments.get(after.checked_sub(1)?)?;
        (offset.checked_add(bytes)? <= segment.offsets.end).then_some(segment)
    }

    /// Whether a range is instructions, or `None` if no segment holds it.
    pub(super) fn is_code(&self, offset: u64, bytes: u64) -> Option<bool> {
        Some(self.segment(offset, bytes)?.executable)
    }

    pub(super) fn is_writable(&self, offset: u64, bytes: u64) -> bool {
        self.segment(offset, bytes).is_some_and(|it| it.writable)
    }

    /// What the file gives for a range.
    pub(super) fn contents(&self, offset: u64, bytes: u64) -> Option<&'a [u8]> {
        let segment = self.segment(offset, bytes)?;
        part(segment.contents, offset - segment.offsets.start, bytes)
    }

    pub(super) fn add_relocation(
        &mut self,
        offset: u64,
        kind: u32,
        symbol: Value<'a>,
        addend: i64,
    ) -> Result<()> {
        let (symbol, bytes) = match kind {
            R_AMDGPU_NONE => return Ok(()),
            R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32_HI | R_AMDGPU_ABS32 => (symbol, 4),
            R_AMDGPU_ABS64 => (symbol, 8),
            R_AMDGPU_RELATIVE64 => (Value::Relative(0), 8),
            _ => {
                return Err(CodeError::Unsupported(format!(
                    "the GPU code has a relocation of type {kind}, which is not one for a loader"
                )));
            }
        };
        require!(
            self.segment(offset, bytes).is_some(),
            "the relocation at {offset:#x} is in no segment"
        );
        self.relocations.push(Relocation {
            offset,
            kind,
            symbol,
            addend,
        });
        Ok(())
    }

    pub(super) fn define(&mut self, address_of: impl Fn(&str) -> Option<u64>) {
        for Relocation { symbol, .. } in &mut self.relocations {
            if let Value::Undefined(name) = *symbol {
                *symbol = address_of(name).map_or(*symbol, Value::Absolute);
            }
        }
    }

    /// See [`CodeObject::write_image`](super::CodeObject::write_image).
    pub(super) fn write<E: From<CodeError>>(
        &self,
        address: u64,
        mut write: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for segment in &self.segments {
            write(segment.offsets.start as usize, segment.contents)?;
        }
        for relocation in &self.relocations {
            let symbol = match relocation.symbol {
                Value::Relative(offset) => address.wrapping_add(offset),
                Value::Absolute(value) => value,
                Value::Undefined(name) => return Err(CodeError::Undefined(name.into()).into()),
            };
            let value = symbol.wrapping_add_signed(relocation.addend).to_le_bytes();
            let field = match relocation.kind {
                R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => &value[..4],
                R_AMDGPU_ABS32_HI => &value[4..],
                _ => &value,
            };
            write(relocation.offset as usize, field)?;
        }
        Ok(())
    }
}
