//! SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Decoder, LITERAL, demand, sgprs};
use crate::bits;
use crate::instruction::{Form, Operand, Operation, Place};
use crate::isa::{Action, Encoding, Kind, Opcode, Role};

const SETREG_IMM32: u32 = 19;
const FIRST_FLOAT_COMPARISON: u32 = 0x40;

impl Decoder<'_> {
    pub(super) fn scalar(
        &mut self,
        encoding: Encoding,
        number: u32,
        word: u32,
    ) -> Option<Operation> {
        let condition = match (encoding, number) {
            (Encoding::Sopc, FIRST_FLOAT_COMPARISON..) => number % 16,
            _ => 0,
        };
        // Floats have no condition that is always false or always true.
        demand(
            number < FIRST_FLOAT_COMPARISON || encoding != Encoding::Sopc || condition % 15 != 0,
        )?;
        let opcode = Opcode::find(encoding, number - condition)?;
        let mut operation = Operation::new(opcode, encoding, Form::Only);
        operation.variant = condition as u8;
        operation.immediate = match encoding {
            Encoding::Sopk | Encoding::Sopp => bits(word, 15, 0),
            _ => bits(word, 7, 0),
        } as i32;

        let destination = bits(word, 22, 16);
        if opcode.result != Kind::None {
            operation.result = sgprs(destination, opcode.result, self.words_of(opcode.result))?;
        }
        let mut fields = match (encoding, number) {
            (Encoding::Sopk, SETREG_IMM32) => [LITERAL, 0],
            (Encoding::Sopk, _) => [destination, 0],
            _ => [bits(word, 7, 0), bits(word, 15, 8)],
        }
        .into_iter();
        for (source, &(kind, role)) in operation.sources.iter_mut().zip(&opcode.sources) {
            *source = match (kind, role) {
                (Kind::None, _) => break,
                (Kind::Mask, _) => Operand::new(Place::Scc, Kind::B32, 1).implicit(),
                (_, Role::Field) => self.source(fields.next()?, kind)?,
                (_, Role::Literal) => self.source(LITERAL, kind)?,
                (_, Role::Old) if opcode.result == Kind::None => self.source(destination, kind)?,
                (_, Role::Old) => operation.result.implicit(),
                (_, Role::Short) => Operand {
                    constant: bits(word, 15, 0).into(),
                    ..Operand::new(Place::Literal(bits(word, 15, 0)), kind, 1).implicit()
                },
            };
        }
        if let Action::Other(_) = opcode.action
            && opcode.name.starts_with("movrels")
        {
            demand(matches!(operation.sources[0].place, Place::Sgpr(_)))?;
        }
        Some(operation)
    }
}
