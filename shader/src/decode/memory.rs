//! SMEM, DS, FLAT and MUBUF.

use super::{Decoder, LITERAL, demand, sgprs, vgprs};
use crate::instruction::{Form, NULL, Operand, Operation};
use crate::isa::{Action, Encoding, Kind, Opcode, Part};
use crate::{bit, bits};

const FIRST_SCALAR_BUFFER_LOAD: u32 = 8;
/// How far the form of an LDS atomic that returns a value is from the form that does not.
const RETURNING: u32 = 32;
const GWS_INIT: u32 = 25;
const ATOMIC_CSUB: u32 = 55;

/// How many words an access returns at most, how many each of its data operands has, and how many
/// of those there are.
fn shape(opcode: &Opcode) -> (u8, u8, u8) {
    let count = |part| if let Part::Two(_) = part { 2 } else { 1 };
    let sources = opcode
        .sources
        .iter()
        .filter(|source| source.0 != Kind::None);
    let (words, more) = (
        (opcode.result.bits() / 32) as u8,
        sources.skip(1).count() as u8,
    );
    match opcode.action {
        Action::Load(bytes, _, part) => (bytes.div_ceil(4) * count(part), 0, 0),
        Action::Store(bytes, part) => (0, bytes.div_ceil(4), count(part)),
        _ => (words, words, more),
    }
}

fn registers(first: u32, words: u8) -> Option<Operand> {
    match words {
        0 => Some(Operand::ABSENT),
        _ => vgprs(first, Kind::B32, words),
    }
}

fn signed(word: u32, width: u32) -> i32 {
    word.cast_signed() << (32 - width) >> (32 - width)
}

impl Decoder<'_> {
    pub(super) fn scalar_load(&mut self, word: u32) -> Option<Operation> {
        let (number, second) = (bits(word, 25, 18), self.word()?);
        let opcode = Opcode::find(Encoding::Smem, number)?;
        let mut operation = Operation::new(opcode, Encoding::Smem, Form::Only);
        if let Action::Load(bytes, ..) = opcode.action {
            let base = if number < FIRST_SCALAR_BUFFER_LOAD {
                2
            } else {
                4
            };
            operation.result = sgprs(bits(word, 12, 6), Kind::B32, bytes / 4)?;
            operation.sources[0] = sgprs(bits(word, 5, 0) * 2, Kind::B32, base)?;
            operation.sources[3] = sgprs(bits(second, 31, 25), Kind::B32, 1)?;
            operation.immediate = signed(second, 21);
            (operation.modifiers.glc, operation.modifiers.dlc) = (bit(word, 14), bit(word, 13));
        }
        Some(operation)
    }

    pub(super) fn lds(&mut self, word: u32) -> Option<Operation> {
        let (number, second) = (bits(word, 25, 18), self.word()?);
        // The global data share is not modelled.
        demand(bit(word, 17) == (number == GWS_INIT))?;
        let is_plain = |opcode: &&Opcode| {
            matches!(opcode.action, Action::Atomic(_)) && !opcode.name.contains("rtn")
        };
        let (opcode, returns) = match Opcode::find(Encoding::Ds, number) {
            Some(opcode) => (opcode, !is_plain(&opcode)),
            None if number & RETURNING == 0 => return None,
            None => (
                Opcode::find(Encoding::Ds, number - RETURNING).filter(is_plain)?,
                true,
            ),
        };
        let mut operation = Operation::new(opcode, Encoding::Ds, Form::Only);
        let (result, data, count) = shape(opcode);
        let field = |index: u32, words| registers(bits(second, 8 * index + 7, 8 * index), words);
        operation.result = field(3, if returns { result } else { 0 })?;
        operation.sources[0] = field(0, u8::from(opcode.name != "nop"))?;
        for index in 1..=count {
            operation.sources[usize::from(index)] = field(index.into(), data)?;
        }
        operation.immediate = bits(word, 15, 0) as i32;
        Some(operation)
    }

    pub(super) fn flat(&mut self, word: u32) -> Option<Operation> {
        let (number, second) = (bits(word, 24, 18), self.word()?);
        let form = *[Form::Flat, Form::Scratch, Form::Global].get(bits(word, 17, 16) as usize)?;
        let mut operation = access(
            number,
            form,
            word,
            bits(second, 31, 24),
            bits(second, 15, 8),
        )?;
        let is_atomic = matches!(operation.opcode.action, Action::Atomic(_));
        demand(!matches!(operation.opcode.action, Action::Other(_)))?;
        demand(!is_atomic || form == Form::Global || form == Form::Flat && number != ATOMIC_CSUB)?;
        operation.modifiers.slc = bit(word, 15);
        operation.immediate = signed(word, 13);

        let (vector, scalar) = (bits(second, 7, 0), bits(second, 22, 16));
        let base = |words| match scalar == NULL.into() {
            true => Some(Operand::OFF),
            false => sgprs(scalar, Kind::B32, words),
        };
        (operation.sources[0], operation.sources[3]) = match form {
            Form::Scratch if bit(second, 23) => (registers(vector, 1)?, base(1)?),
            Form::Scratch => (Operand::OFF, base(1)?),
            Form::Global => (
                registers(vector, 1 + u8::from(scalar == NULL.into()))?,
                base(2)?,
            ),
            _ => {
                demand(operation.immediate >= 0)?;
                (registers(vector, 2)?, Operand::ABSENT)
            }
        };
        Some(operation)
    }

    pub(super) fn buffer(&mut self, word: u32) -> Option<Operation> {
        let second = self.word()?;
        let (has_index, has_offset, data) = (bit(second, 23), bit(second, 22), bits(second, 15, 8));
        let form = Form::Buffer {
            has_index,
            has_offset,
        };
        let mut operation = access(bits(word, 25, 18), form, word, data, data)?;
        if let Action::Other(_) = operation.opcode.action {
            return Some(Operation::new(operation.opcode, Encoding::Vmem, form));
        }
        // Texture fail enable is not modelled.
        demand(!bit(second, 21) && bits(second, 31, 24) != LITERAL)?;
        operation.result.is_implicit = operation.sources[1].words != 0;
        operation.modifiers.slc = bit(word, 12);
        operation.immediate = bits(word, 11, 0) as i32;
        operation.sources[0] = match u8::from(has_index) + u8::from(has_offset) {
            0 => Operand::OFF,
            words => registers(bits(second, 7, 0), words)?,
        };
        operation.sources[2] = sgprs(bits(second, 20, 16) * 4, Kind::B32, 4)?;
        operation.sources[3] = self.source(bits(second, 31, 24), Kind::B32)?;
        Some(operation)
    }
}

/// What FLAT and MUBUF have in common. An atomic's two operands are one run of registers.
fn access(number: u32, form: Form, word: u32, result: u32, data: u32) -> Option<Operation> {
    let opcode = Opcode::find(Encoding::Vmem, number)?;
    let mut operation = Operation::new(opcode, Encoding::Vmem, form);
    (operation.modifiers.glc, operation.modifiers.dlc) = (bit(word, 14), bit(word, 13));
    let (returned, words, count) = shape(opcode);
    let returns = operation.modifiers.glc || !matches!(opcode.action, Action::Atomic(_));
    demand(returns || number != ATOMIC_CSUB)?;
    operation.result = registers(result, if returns { returned } else { 0 })?;
    operation.sources[1] = registers(data, words * count)?;
    Some(operation)
}
