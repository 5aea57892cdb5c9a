//! From words to an [`Instruction`]. A field that is not modelled makes the whole of it unknown.

mod memory;
mod scalar;
mod vector;

use crate::bits;
use crate::float::{Brain, Float, Half};
use crate::instruction::{Instruction, NULL, Operand, PRIVATE_BASE, Place, SHARED_BASE, VCC};
use crate::isa::{Encoding, Kind};

const LITERAL: u32 = 255;
const FIRST_VGPR: u32 = 256;
/// The constants with the operand codes from 240. The last is 1/(2π).
pub(crate) const FLOATS: [f64; 9] = {
    let last = f64::from_bits(0x3fc4_5f30_6dc9_c882);
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, last]
};

struct Decoder<'a> {
    next: &'a mut dyn FnMut() -> Option<u32>,
    words: usize,
    /// An instruction has at most one, which its operands share.
    literal: Option<u32>,
    is_wave64: bool,
}

/// Takes only as many words as the instruction has.
pub(crate) fn decode(next: &mut dyn FnMut() -> Option<u32>, lanes: usize) -> Option<Instruction> {
    let mut decoder = Decoder {
        next,
        words: 0,
        literal: None,
        is_wave64: lanes == 64,
    };
    let (word, mut second) = (decoder.word()?, None);
    let first = match (bits(word, 31, 26), bits(word, 31, 23)) {
        (..0x20, _) => decoder.short_vector(word),
        (_, 0x17d) => decoder.scalar(Encoding::Sop1, bits(word, 15, 8), word),
        (_, 0x17e) => decoder.scalar(Encoding::Sopc, bits(word, 22, 16), word),
        (_, 0x17f) => decoder.scalar(Encoding::Sopp, bits(word, 22, 16), word),
        (0x2c..0x30, _) => decoder.scalar(Encoding::Sopk, bits(word, 27, 23), word),
        (0x20..0x2c, _) => decoder.scalar(Encoding::Sop2, bits(word, 29, 23), word),
        (0x32, _) => decoder.dual(word).map(|[first, other]| {
            second = Some(Box::new(other));
            first
        }),
        (_, 0x198) => decoder.packed(word),
        (0x35, _) => decoder.long_vector(word),
        (0x36, _) => decoder.lds(word),
        (0x37, _) => decoder.flat(word),
        (0x38, _) => decoder.buffer(word),
        (0x3d, _) => decoder.scalar_load(word),
        _ => None,
    }?;
    Some(Instruction {
        first,
        second,
        words: decoder.words,
    })
}

impl Decoder<'_> {
    fn word(&mut self) -> Option<u32> {
        self.words += 1;
        (self.next)()
    }

    fn words_of(&self, kind: Kind) -> u8 {
        match kind {
            Kind::Mask => 1 + u8::from(self.is_wave64),
            _ => kind.bits().div_ceil(32) as u8,
        }
    }

    /// Any register or constant, by its operand code.
    fn source(&mut self, code: u32, kind: Kind) -> Option<Operand> {
        let words = self.words_of(kind);
        let (place, constant) = match code {
            ..128 => return sgprs(code, kind, words),
            FIRST_VGPR.. => return vgprs(code - FIRST_VGPR, kind, words),
            253 => (Place::Scc, 0),
            LITERAL => {
                let word = self.literal.or_else(|| self.word())?;
                self.literal = Some(word);
                (Place::Literal(word), widen_literal(word, kind))
            }
            _ => (Place::Inline(code as u8), inline_constant(code, kind)?),
        };
        Some(Operand {
            constant,
            ..Operand::new(place, kind, words)
        })
    }

    fn scalar_source(&mut self, code: u32, kind: Kind) -> Option<Operand> {
        self.source(code, kind).filter(|_| code < FIRST_VGPR)
    }
}

fn sgprs(code: u32, kind: Kind, words: u8) -> Option<Operand> {
    if code == NULL.into() {
        return Some(Operand::new(Place::Null, kind, words));
    }
    // A run is aligned, and stays within the SGPRs, VCC, the trap handler's registers or EXEC.
    let (first, last) = (u8::try_from(code).ok()?, code + u32::from(words) - 1);
    let ends = [VCC, VCC + 2, NULL, NULL + 2, 128];
    let end = ends.into_iter().find(|&end| first < end)?;
    demand(first % words.min(4) == 0 && last < end.into())?;
    Some(Operand::new(Place::Sgpr(first), kind, words))
}

fn vgprs(first: u32, kind: Kind, words: u8) -> Option<Operand> {
    demand(first + u32::from(words) <= 256)?;
    Some(Operand::new(Place::Vgpr(first as u8), kind, words))
}

fn widen_literal(word: u32, kind: Kind) -> u64 {
    match kind {
        Kind::F64 | Kind::Raw64 => u64::from(word) << 32,
        Kind::I64 => i64::from(word.cast_signed()).cast_unsigned(),
        _ => word.into(),
    }
}

/// A float comes in the operand's own format. A 16-bit integer gets an `f32`'s bits.
fn inline_constant(code: u32, kind: Kind) -> Option<u64> {
    Some(match code {
        128..=192 => (code - 128).into(),
        193..=208 => (192 - i64::from(code)).cast_unsigned(),
        235 => SHARED_BASE,
        236 => SHARED_BASE + u64::from(u32::MAX),
        237 => PRIVATE_BASE,
        238 => PRIVATE_BASE + u64::from(u32::MAX),
        240..=248 => {
            let value = FLOATS[code as usize - 240];
            match kind {
                Kind::F16 | Kind::Raw16 | Kind::Halves => Half::nearest(value).bits(),
                Kind::Bf16 | Kind::Brains => {
                    Brain::of_bits(f32::nearest(value).bits() >> 16).bits()
                }
                _ if kind.bits() == 64 => value.bits(),
                _ => f32::nearest(value).bits(),
            }
        }
        _ => return None,
    })
}

fn demand(condition: bool) -> Option<()> {
    condition.then_some(())
}
