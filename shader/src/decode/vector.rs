//! VOP1, VOP2, VOPC, VOP3, VOP3P and VOPD, and the DPP word that may follow them.

use super::{Decoder, FIRST_VGPR, LITERAL, demand, sgprs, vgprs};
use crate::instruction::{Dpp, EXEC, Form, Modifiers, Operand, Operation, Pattern, Place, VCC};
use crate::isa::{Action, DUAL_DOT2_BF16, Element, Encoding, Kind, Opcode, Role};
use crate::{bit, bits};

// Where the short encodings' opcodes start among VOP3's, and where those with no other form do.
const VOP2: u32 = 0x100;
const VOP1: u32 = 0x180;
const VOP3: u32 = 0x200;

const PK_FMAC_F16: u32 = 0x13c;
const READFIRSTLANE: u16 = 0x182;
const READLANE: u16 = 0x360;
const WRITELANE: u16 = 0x361;
const PERMLANE16: u16 = 0x25b;
const PERMLANEX16: u16 = 0x25c;
const FMA_MIXHI: u16 = 34;
/// The dot products whose `neg` bits say which sources are signed.
const SIGNED_DOTS: [u16; 2] = [22, 24];
/// The opcodes of VOP1 and VOP2 that VOP3 lacks.
const ONLY_SHORT: [u32; 11] = [
    0x100, 0x102, 0x12c, 0x12d, 0x137, 0x138, 0x13c, 0x182, 0x1e5, 0x1e6, 0x1e7,
];
/// VOPD's opcodes, in order, by their numbers in VOP3.
const DUAL: [u32; 19] = [
    0x12b, 0x12d, 0x12c, 0x108, 0x103, 0x104, 0x105, 0x107, 0x181, 0x101, 0x110, 0x10f, 0x102,
    VOP2, VOP3, VOP3, 0x125, 0x118, 0x11b,
];

/// The fields that every vector encoding has, or implies.
struct Fields {
    destination: u32,
    flag: u32,
    sources: [u32; 3],
}

impl Fields {
    fn short(destination: u32, first: u32, second_vgpr: u32) -> Self {
        Self {
            destination,
            flag: VCC.into(),
            sources: [first, FIRST_VGPR + second_vgpr, VCC.into()],
        }
    }

    fn long(word: u32, second: u32) -> Self {
        Self {
            destination: bits(word, 7, 0),
            flag: bits(word, 14, 8),
            sources: [0, 9, 18].map(|low| bits(second, low + 8, low)),
        }
    }
}

/// An operation with no operands yet. A comparison's number holds its condition, and whether it
/// writes EXEC.
fn find(number: u32, form: Form) -> Option<Operation> {
    let condition = match number % 0x80 {
        _ if number >= VOP2 => 0,
        ..0x30 => number % 16,
        // 16-bit integers have no condition that is always false or always true.
        0x30..0x40 => Some(number % 8).filter(|condition| condition % 7 != 0)?,
        0x40..0x60 => number % 8,
        _ => 0,
    };
    let (encoding, row) = match number {
        ..VOP2 => (Encoding::Valu, number % 0x80 - condition),
        PK_FMAC_F16 => (Encoding::Vop3p, number),
        _ => (Encoding::Valu, number),
    };
    let mut operation = Operation::new(Opcode::find(encoding, row)?, encoding, form);
    operation.variant = condition as u8;
    if (0x80..VOP2).contains(&number) {
        operation.flag.place = Place::Sgpr(EXEC);
    }
    Some(operation)
}

impl Decoder<'_> {
    pub(super) fn short_vector(&mut self, word: u32) -> Option<Operation> {
        let number = match bits(word, 30, 25) {
            0x3f => Some(VOP1 + bits(word, 16, 9)).filter(|&number| number < VOP3)?,
            0x3e => bits(word, 24, 17),
            number => VOP2 + number,
        };
        // Only a word of zeros is `v_illegal`.
        demand(number != VOP2 || word == 0)?;
        let is_only = ONLY_SHORT.contains(&number);
        let mut operation = find(number, if is_only { Form::Only } else { Form::Short })?;
        let mut fields = Fields::short(bits(word, 24, 17), bits(word, 8, 0), bits(word, 16, 9));
        if let Some(dpp) = self.dpp(&mut operation, &mut fields)? {
            let pick =
                |first: u32| (bits(dpp, first, first) | bits(dpp, first + 2, first + 2) << 1) as u8;
            if !matches!(operation.dpp?.pattern, Pattern::Eight(_)) {
                (operation.modifiers.neg, operation.modifiers.abs) = (pick(20), pick(21));
            }
        }

        if number == PK_FMAC_F16 {
            self.operands(&mut operation, fields)?;
            // An inline constant goes to both halves.
            let first = &mut operation.sources[0];
            first.halves[1] = !matches!(first.place, Place::Inline(_));
            demand(operation.modifiers.neg | operation.modifiers.abs == 0)?;
            return Some(operation);
        }
        // The top bit of a 16-bit operand's register picks its half.
        let mut op_sel = 0;
        let mut take_half = |code: &mut u32, kind: Kind, index: usize| {
            if kind.bits() == 16 && *code & 0x80 != 0 {
                (*code, op_sel) = (*code - 0x80, op_sel | 1 << index);
            }
        };
        let opcode = operation.opcode;
        take_half(&mut fields.destination, opcode.result, 3);
        let encoded = (0..3).filter(|&index| opcode.sources[index].1 == Role::Field);
        for (code, index) in fields.sources.iter_mut().zip(encoded) {
            if *code >= FIRST_VGPR {
                take_half(code, opcode.sources[index].0, index);
            }
        }
        operation.modifiers.op_sel = op_sel;
        self.operands(&mut operation, fields)?;
        apply_modifiers(operation)
    }

    pub(super) fn long_vector(&mut self, word: u32) -> Option<Operation> {
        let (number, second) = (bits(word, 25, 16), self.word()?);
        demand(!ONLY_SHORT.contains(&number))?;
        let form = if number < VOP3 {
            Form::Long
        } else {
            Form::Only
        };
        let (mut operation, mut fields) = (find(number, form)?, Fields::long(word, second));
        let modifiers = &mut operation.modifiers;
        (modifiers.neg, modifiers.omod) = (bits(second, 31, 29) as u8, bits(second, 28, 27) as u8);
        modifiers.clamp = bit(word, 15);
        if number < VOP2 {
            fields.flag = fields.destination;
        }
        // A carry's register takes the place of these two.
        if number < VOP2 || !operation.opcode.has_flag {
            (modifiers.abs, modifiers.op_sel) = (bits(word, 10, 8) as u8, bits(word, 14, 11) as u8);
        }
        self.dpp(&mut operation, &mut fields)?;
        self.operands(&mut operation, fields)?;
        apply_modifiers(operation)
    }

    pub(super) fn dual(&mut self, word: u32) -> Option<[Operation; 2]> {
        let second = self.word().filter(|_| !self.is_wave64)?;
        let mut half = |number: u32, destination: u32, word: u32| {
            let mut operation = match *DUAL.get(number as usize)? {
                VOP2 => Operation::new(&DUAL_DOT2_BF16[0], Encoding::Valu, Form::Dual),
                number => find(number, Form::Dual)?,
            };
            let fields = Fields::short(destination, bits(word, 8, 0), bits(word, 16, 9));
            self.operands(&mut operation, fields)?;
            operation.sources[2].is_implicit |= operation.sources[2].kind == Kind::Mask;
            Some(operation)
        };
        // One destination is odd and the other even.
        let x = bits(second, 31, 24);
        let y = bits(second, 23, 17) << 1 | !x & 1;
        let first = half(bits(word, 25, 22), x, word)?;
        Some([first, half(bits(word, 21, 17), y, second)?])
    }

    pub(super) fn packed(&mut self, word: u32) -> Option<Operation> {
        let second = self.word()?;
        let opcode = Opcode::find(Encoding::Vop3p, bits(word, 22, 16))?;
        let mut operation = Operation::new(opcode, Encoding::Vop3p, Form::Only);
        let modifiers = Modifiers {
            neg: bits(second, 31, 29) as u8,
            neg_hi: bits(word, 10, 8) as u8,
            op_sel: bits(word, 13, 11) as u8,
            op_sel_hi: (bits(second, 28, 27) | bits(word, 14, 14) << 2) as u8,
            clamp: bit(word, 15),
            ..Modifiers::default()
        };
        operation.modifiers = modifiers;
        demand(!modifiers.clamp || opcode.result.takes_clamp())?;
        let mut fields = Fields::long(word, second);
        if let Action::Matrix(factors, sums) = opcode.action {
            return self.matrix(operation, fields, factors, sums);
        }
        let is_pair = matches!(opcode.action, Action::Packed(_));
        self.dpp(&mut operation, &mut fields)?;
        demand(!is_pair || operation.dpp.is_none())?;
        self.operands(&mut operation, fields)?;
        operation.result.halves[0] = opcode.number == FMA_MIXHI;

        let mut negated = modifiers.neg;
        if SIGNED_DOTS.contains(&opcode.number) {
            (operation.variant, negated) = (negated & 3, negated & !3);
        }
        for (index, source) in operation.sources[..3].iter_mut().enumerate() {
            let has = |mask: u8| mask >> index & 1 != 0;
            let sign = |mask: u8, position: u32| u32::from(has(mask)) << position;
            match source.kind {
                Kind::None => {}
                Kind::Mixed if has(modifiers.op_sel_hi) => {
                    let code = match source.place {
                        Place::Inline(code) => Some(code.into()),
                        _ => None,
                    };
                    *source = code.map_or(Some(*source), |code| self.source(code, Kind::F16))?;
                    (source.kind, source.halves[0]) = (Kind::F16, has(modifiers.op_sel));
                    (source.cleared, source.flipped) =
                        (sign(modifiers.neg_hi, 15), sign(negated, 15));
                }
                Kind::Mixed | Kind::F32 => {
                    (source.cleared, source.flipped) =
                        (sign(modifiers.neg_hi, 31), sign(negated, 31));
                }
                Kind::B32 => demand(!has(negated | modifiers.neg_hi))?,
                // LLVM has even integers' sign bits flipped in this way.
                _ => {
                    source.halves = [has(modifiers.op_sel), has(modifiers.op_sel_hi)];
                    source.flipped = sign(negated, 15) | sign(modifiers.neg_hi, 31);
                }
            }
        }
        Some(operation)
    }

    fn matrix(
        &mut self,
        mut operation: Operation,
        fields: Fields,
        factors: Element,
        sums: Element,
    ) -> Option<Operation> {
        let (opcode, modifiers) = (operation.opcode, operation.modifiers);
        let (rows, [a, b, c]) = (if self.is_wave64 { 4 } else { 8 }, fields.sources);
        let factor =
            |code: u32| vgprs(code.checked_sub(FIRST_VGPR)?, Kind::B32, factors.bits() / 2);
        let addend = match c.checked_sub(FIRST_VGPR) {
            Some(first) => vgprs(first, opcode.sources[2].0, rows)?,
            None => self.source(c, opcode.sources[2].0)?,
        };
        demand(matches!(addend.place, Place::Vgpr(_) | Place::Inline(_)))?;
        operation.result = vgprs(fields.destination, opcode.result, rows)?;
        operation.sources = [factor(a)?, factor(b)?, addend, Operand::ABSENT];
        demand(modifiers.op_sel_hi == 7 && (!modifiers.clamp || opcode.result == Kind::Sat32))?;
        demand(modifiers.op_sel & !(4 * u8::from(sums.bits() == 16)) == 0)?;
        demand(!matches!(sums, Element::Integer(_)) || modifiers.neg & 4 | modifiers.neg_hi == 0)?;
        Some(operation)
    }

    /// If the first source says that a DPP word follows, takes the source from that, and returns it.
    fn dpp(&mut self, operation: &mut Operation, fields: &mut Fields) -> Option<Option<u32>> {
        let (code, opcode) = (fields.sources[0], operation.opcode);
        if ![233, 234, 250].contains(&code) {
            return Some(None);
        }
        let is_narrow = |&(kind, role): &(Kind, Role)| kind.bits() < 64 && role != Role::Literal;
        demand(opcode.sources.iter().all(is_narrow) && opcode.result.bits() < 64)?;
        demand(!matches!(opcode.action, Action::Other(_)) && !fields.sources.contains(&LITERAL))?;
        let word = self.word()?;
        fields.sources[0] = FIRST_VGPR + bits(word, 7, 0);
        let (control, amount) = (bits(word, 16, 8), bits(word, 11, 8) as u8);
        operation.dpp = Some(match code {
            250 => Dpp {
                pattern: match control {
                    ..=0xff => Pattern::Quad(control as u8),
                    0x101..=0x10f => Pattern::ShiftLeft(amount),
                    0x111..=0x11f => Pattern::ShiftRight(amount),
                    0x121..=0x12f => Pattern::RotateRight(amount),
                    0x140 => Pattern::Mirror,
                    0x141 => Pattern::HalfMirror,
                    0x150..=0x15f => Pattern::Share(amount),
                    0x160..=0x16f => Pattern::Xor(amount),
                    _ => return None,
                },
                row_mask: bits(word, 31, 28) as u8,
                bank_mask: bits(word, 27, 24) as u8,
                bound_ctrl: bit(word, 19),
                fetches_inactive: bit(word, 18),
            },
            _ => Dpp {
                pattern: Pattern::Eight(word >> 8),
                row_mask: 15,
                bank_mask: 15,
                bound_ctrl: true,
                fetches_inactive: code == 234,
            },
        });
        Some(Some(word))
    }

    fn operands(&mut self, operation: &mut Operation, fields: Fields) -> Option<()> {
        let opcode = operation.opcode;
        let (kind, is_valu) = (opcode.result, operation.encoding == Encoding::Valu);
        operation.result = match (kind, opcode.number) {
            (Kind::None, _) => Operand::ABSENT,
            (_, READFIRSTLANE | READLANE) => sgprs(fields.destination, kind, 1)?,
            _ => vgprs(fields.destination, kind, self.words_of(kind))?,
        };
        if opcode.has_flag {
            let mask = |code: u32| sgprs(code, Kind::Mask, self.words_of(Kind::Mask));
            operation.flag = match operation.flag.place {
                Place::Sgpr(EXEC) => mask(EXEC.into())?.implicit(),
                _ => mask(fields.flag)?,
            };
        }
        let mut codes = fields.sources.into_iter();
        for (index, &(kind, role)) in opcode.sources.iter().enumerate() {
            let is_scalar = match opcode.number {
                _ if kind == Kind::Mask => true,
                READLANE | PERMLANE16 | PERMLANEX16 => index != 0,
                number => number == WRITELANE,
            };
            let source = match role {
                _ if kind == Kind::None => break,
                Role::Old => Operand {
                    kind,
                    ..operation.result
                }
                .implicit(),
                Role::Literal => self.source(LITERAL, kind)?,
                _ if is_scalar => self.scalar_source(codes.next()?, kind)?,
                _ => self.source(codes.next()?, kind)?,
            };
            // Of the instructions that move between lanes and registers, only this one takes any source.
            let needs_vgpr =
                matches!(opcode.action, Action::Other(_)) && opcode.name != "movreld_b32";
            demand(!is_valu || !needs_vgpr || is_scalar || matches!(source.place, Place::Vgpr(_)))?;
            operation.sources[index] = source;
        }
        Some(())
    }
}

/// Folds VOP3's modifiers into the operands, if they suit them.
fn apply_modifiers(mut operation: Operation) -> Option<Operation> {
    let (opcode, modifiers) = (operation.opcode, operation.modifiers);
    let is_comparison = opcode.result == Kind::None && opcode.has_flag;
    // On a comparison of floats it asks for an exception, and those are not modelled.
    let clamped = if is_comparison {
        opcode.sources[0].0
    } else {
        opcode.result
    };
    demand(!modifiers.clamp || clamped.takes_clamp())?;
    demand(modifiers.omod == 0 || opcode.result.format().is_some())?;
    if let PERMLANE16 | PERMLANEX16 = opcode.number {
        demand(modifiers.abs | modifiers.neg | modifiers.op_sel & !3 == 0)?;
        return Some(operation);
    }

    let is_high = modifiers.op_sel & 8 != 0;
    demand(!is_high || opcode.result.bits() == 16)?;
    operation.result.halves[0] = is_high;
    for (index, source) in operation.sources[..3].iter_mut().enumerate() {
        let has = |mask: u8| mask >> index & 1 != 0;
        if opcode.sources[index].1 == Role::Old {
            demand(!has(modifiers.abs | modifiers.neg | modifiers.op_sel))?;
            source.halves[0] = is_high;
            continue;
        }
        demand(source.kind.takes_sign() || !has(modifiers.abs | modifiers.neg))?;
        demand(source.kind.bits() == 16 || !has(modifiers.op_sel))?;
        let signs = match source.kind {
            Kind::Halves | Kind::Brains => 0x8000_8000,
            kind if kind.bits() == 16 => 1 << 15,
            _ => 1 << 31,
        };
        source.halves[0] = has(modifiers.op_sel);
        source.cleared = signs * u32::from(has(modifiers.abs));
        source.flipped = signs * u32::from(has(modifiers.neg));
    }
    Some(operation)
}
