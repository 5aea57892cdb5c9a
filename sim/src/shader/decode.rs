//! From words to instructions, by the formats in AMD's RDNA3 manual.
//!
//! An instruction is refused if it has any bit set that the interpreter would not act on: clamping,
//! negation, DPP, GDS and the like. Cache policy is the exception, since it changes no result here.

use std::array;

use super::bits;
use super::table::{Action, DUAL, Encoding, MASK, Opcode, Shape};

/// Operand codes. The first three are also places among the scalar registers.
pub(super) const VCC: u32 = 106;
pub(super) const NULL: u32 = 124;
pub(super) const EXEC: u32 = 126;
const ZERO: u32 = 128;
const VGPR: u32 = 256;

/// The inline constants from code 240, the last of which is 1/2π.
pub(super) const FLOATS: [f32; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.159_154_94];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    /// The instruction has no such operand.
    Absent,
    /// This part of an address is left out.
    Off,
    Null,
    Sgpr(usize),
    Vgpr(usize),
    Integer(i32),
    Float(f32),
    Literal(u32),
    /// SOPK's constant.
    Short(i16),
    SharedBase,
    PrivateBase,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) place: Place,
    pub(super) words: usize,
}

/// Which of an opcode's encodings an operation has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Only,
    E32,
    E64,
    Dual,
    Flat,
    Scratch,
    Global,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operation {
    pub(super) opcode: &'static Opcode,
    pub(super) form: Form,
    /// In the order of a [`Shape`].
    pub(super) operands: [Operand; 5],
    /// SOPP's constant, or an address's offset.
    pub(super) immediate: i32,
    /// DLC, GLC and SLC, from the lowest bit.
    pub(super) policy: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub(super) first: Operation,
    /// The other half of a VOPD instruction.
    pub(super) second: Option<Operation>,
}

/// Takes as many words from `next` as the instruction has.
pub(super) fn decode(next: &mut dyn FnMut() -> Option<u32>, wave64: bool) -> Option<Instruction> {
    let word = next()?;
    let mut decoder = Decoder {
        next,
        wave64,
        literal: None,
    };
    let first = match word >> 26 {
        0b00_0000..=0b01_1111 => decoder.short_vector(word),
        0b10_0000..=0b10_1111 => decoder.scalar(word),
        0b11_0010 => return decoder.dual(word),
        0b11_0101 => decoder.long_vector(word),
        0b11_0110 => decoder.lds(word),
        0b11_0111 => decoder.flat(word),
        0b11_1000 => decoder.buffer(word),
        0b11_1101 => decoder.scalar_load(word),
        _ => None,
    }?;
    Some(Instruction {
        first,
        second: None,
    })
}

struct Decoder<'a> {
    next: &'a mut dyn FnMut() -> Option<u32>,
    wave64: bool,
    /// An instruction has at most one, however many operands name it.
    literal: Option<u32>,
}

impl Decoder<'_> {
    fn scalar(&mut self, word: u32) -> Option<Operation> {
        let (sdst, ssrc1, ssrc0) = (bits(word, 22, 16), bits(word, 15, 8), bits(word, 7, 0));
        let (encoding, number, codes) = match bits(word, 29, 23) {
            0x7f => return self.program_control(word),
            0x7e => (Encoding::Sopc, sdst, [0, 0, ssrc0, ssrc1, 0]),
            0x7d => (Encoding::Sop1, ssrc1, [sdst, 0, ssrc0, 0, 0]),
            number @ 0x60.. => (Encoding::Sopk, number - 0x60, [sdst, 0, sdst, ZERO, 0]),
            number => (Encoding::Sop2, number, [sdst, 0, ssrc0, ssrc1, 0]),
        };
        let mut operation = self.operation(Opcode::find(encoding, number)?, Form::Only, codes)?;
        if encoding == Encoding::Sopk {
            operation.operands[3].place = Place::Short(word as i16);
        }
        Some(operation)
    }

    fn program_control(&mut self, word: u32) -> Option<Operation> {
        let opcode = Opcode::find(Encoding::Sopp, bits(word, 22, 16))?;
        let immediate = bits(word, 15, 0).cast_signed();
        require(immediate == 0 || !matches!(opcode.action, Action::End | Action::Barrier))?;
        Some(Operation {
            immediate,
            ..self.operation(opcode, Form::Only, [0; 5])?
        })
    }

    fn scalar_load(&mut self, word: u32) -> Option<Operation> {
        let high = (self.next)()?;
        let opcode = Opcode::find(Encoding::Smem, bits(word, 25, 18))?;
        require(bits(word, 17, 15) | bits(high, 24, 21) == 0)?;
        let (sdata, sbase, soffset) = (bits(word, 12, 6), bits(word, 5, 0), bits(high, 31, 25));
        Some(Operation {
            immediate: sign_extend(high, 21),
            policy: bits(word, 14, 13),
            ..self.operation(opcode, Form::Only, [sdata, 0, 2 * sbase, 0, soffset])?
        })
    }

    /// VOPC, VOP1 and VOP2, in which a lane mask is always VCC.
    fn short_vector(&mut self, word: u32) -> Option<Operation> {
        let (vdst, vsrc1, src0) = (bits(word, 24, 17), bits(word, 16, 9), bits(word, 8, 0));
        let number = match bits(word, 30, 25) {
            0x3e => vdst,
            0x3f if vsrc1 < 0x80 => 0x180 + vsrc1,
            0x3f => return None,
            number => 0x100 + number,
        };
        let codes = [VGPR + vdst, VCC, src0, VGPR + vsrc1, VCC];
        self.operation(Opcode::find(Encoding::Valu, number)?, Form::E32, codes)
    }

    /// VOP3, and VOP3SD, which has a lane mask in place of some modifiers.
    fn long_vector(&mut self, word: u32) -> Option<Operation> {
        let high = (self.next)()?;
        let opcode = Opcode::find(Encoding::Valu, bits(word, 25, 16))?;
        let vdst = bits(word, 7, 0);
        let (mask, modifiers) = match opcode.shape {
            [0, MASK, ..] => (vdst, bits(word, 15, 8)),
            [_, MASK, ..] => (bits(word, 14, 8), bits(word, 15, 15)),
            _ => (0, bits(word, 15, 8)),
        };
        require(modifiers | bits(high, 31, 27) == 0 && mask < ZERO)?;
        let [a, b, c] = [0, 9, 18].map(|low| bits(high, low + 8, low));
        require(opcode.shape[4] != MASK || c < ZERO)?;
        let form = match opcode.number {
            ..0x200 => Form::E64,
            _ => Form::Only,
        };
        self.operation(opcode, form, [VGPR + vdst, mask, a, b, c])
    }

    fn dual(&mut self, word: u32) -> Option<Instruction> {
        let high = (self.next)()?;
        require(!self.wave64)?;
        let mut half = |number, vdst, sources| {
            let (_, number) = DUAL.into_iter().find(|&(dual, _)| dual == number)?;
            let (src0, vsrc1) = (bits(sources, 8, 0), bits(sources, 16, 9));
            let codes = [VGPR + vdst, 0, src0, VGPR + vsrc1, 0];
            self.operation(Opcode::find(Encoding::Valu, number)?, Form::Dual, codes)
        };
        // One result is in an even register, and the other in an odd one.
        let x = bits(high, 31, 24);
        let y = bits(high, 23, 17) << 1 | !x & 1;
        Some(Instruction {
            first: half(bits(word, 25, 22), x, word)?,
            second: Some(half(bits(word, 21, 17), y, high)?),
        })
    }

    fn lds(&mut self, word: u32) -> Option<Operation> {
        let [address, data, _, vdst] = vgprs((self.next)()?);
        let opcode = Opcode::find(Encoding::Ds, bits(word, 25, 18))?;
        require(bits(word, 17, 16) == 0)?;
        Some(Operation {
            immediate: bits(word, 15, 0).cast_signed(),
            ..self.operation(opcode, Form::Only, [vdst, 0, address, data, 0])?
        })
    }

    fn flat(&mut self, word: u32) -> Option<Operation> {
        let high = (self.next)()?;
        let opcode = Opcode::find(Encoding::Flat, bits(word, 25, 18))?;
        let [address, data, _, vdst] = vgprs(high);
        let (saddr, sve) = (bits(high, 22, 16), bits(high, 23, 23) as u8);
        let immediate = sign_extend(word, 13);
        // The words of the address that are in vector registers, and in scalar ones.
        let (form, vector, scalar) = match (bits(word, 17, 16), saddr, sve) {
            (0, NULL, 0) if immediate >= 0 => (Form::Flat, 2, 0),
            (1, _, _) => (Form::Scratch, sve, u8::from(saddr != NULL)),
            (2, NULL, 0) => (Form::Global, 2, 0),
            (2, _, 0) => (Form::Global, 1, 2),
            _ => return None,
        };
        let shape = [opcode.shape[0], 0, vector, opcode.shape[3], scalar];
        let mut operands = self.operands(shape, [vdst, 0, address, data, saddr])?;
        for part in [2, 4] {
            if shape[part] == 0 && form != Form::Flat {
                operands[part].place = Place::Off;
            }
        }
        Some(Operation {
            opcode,
            form,
            operands,
            immediate,
            policy: bits(word, 15, 13),
        })
    }

    /// Only those that have no operands.
    fn buffer(&mut self, word: u32) -> Option<Operation> {
        require((self.next)()? | bits(word, 17, 0) == 0)?;
        let opcode = Opcode::find(Encoding::Mubuf, bits(word, 25, 18))?;
        self.operation(opcode, Form::Only, [0; 5])
    }

    fn operation(
        &mut self,
        opcode: &'static Opcode,
        form: Form,
        codes: [u32; 5],
    ) -> Option<Operation> {
        Some(Operation {
            opcode,
            form,
            operands: self.operands(opcode.shape, codes)?,
            immediate: 0,
            policy: 0,
        })
    }

    fn operands(&mut self, shape: Shape, codes: [u32; 5]) -> Option<[Operand; 5]> {
        let mut operands = shape.map(|words| Operand {
            place: Place::Absent,
            words: match words {
                MASK => 1 + usize::from(self.wave64),
                _ => words.into(),
            },
        });
        for (operand, code) in operands.iter_mut().zip(codes) {
            if operand.words != 0 {
                operand.place = self.place(code, operand.words as u32)?;
            }
        }
        Some(operands)
    }

    fn place(&mut self, code: u32, words: u32) -> Option<Place> {
        let aligned = code.is_multiple_of(words.min(4));
        Some(match code {
            ..VCC if aligned && code + words <= VCC => Place::Sgpr(code as usize),
            VCC | 107 | EXEC | 127 if aligned && words <= 2 => Place::Sgpr(code as usize),
            NULL if words <= 2 => Place::Null,
            ZERO..=192 => Place::Integer((code - ZERO).cast_signed()),
            193..=208 => Place::Integer(192 - code.cast_signed()),
            235 => Place::SharedBase,
            237 => Place::PrivateBase,
            // How these two widen depends on the operand's type, which the table does not have.
            240..=248 if words == 1 => Place::Float(FLOATS[code as usize - 240]),
            255 if words == 1 => {
                self.literal = self.literal.or_else(&mut self.next);
                Place::Literal(self.literal?)
            }
            VGPR.. if code + words <= 2 * VGPR => Place::Vgpr((code - VGPR) as usize),
            _ => return None,
        })
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// Each byte of a word, as the code of a vector register.
fn vgprs(word: u32) -> [u32; 4] {
    array::from_fn(|byte| VGPR + (word >> (8 * byte) & 0xff))
}

fn sign_extend(word: u32, width: u32) -> i32 {
    (word << (32 - width)).cast_signed() >> (32 - width)
}
