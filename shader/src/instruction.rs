//! An instruction, once it is decoded.

use crate::isa::{Encoding, Kind, Opcode};

// Scalar registers, by their operand codes.
pub(crate) const VCC: u8 = 106;
pub(crate) const TTMP: u8 = 108;
pub(crate) const NULL: u8 = 124;
pub(crate) const M0: u8 = 125;
pub(crate) const EXEC: u8 = 126;

/// Where the driver puts LDS and scratch among flat addresses. Each aperture spans 4 GiB.
pub(crate) const SHARED_BASE: u64 = 1 << 48;
pub(crate) const PRIVATE_BASE: u64 = 2 << 48;

pub(crate) struct Instruction {
    pub(crate) first: Operation,
    /// The other half of a VOPD pair.
    pub(crate) second: Option<Box<Operation>>,
    pub(crate) words: usize,
}

impl Instruction {
    pub(crate) fn operations(&self) -> impl Iterator<Item = &Operation> {
        [&self.first].into_iter().chain(self.second.as_deref())
    }
}

/// Which of an opcode's encodings is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Only,
    /// VOP1, VOP2 or VOPC.
    Short,
    /// VOP3.
    Long,
    Dual,
    Flat,
    Scratch,
    Global,
    Buffer {
        has_index: bool,
        has_offset: bool,
    },
}

pub(crate) struct Operation {
    pub(crate) opcode: &'static Opcode,
    pub(crate) encoding: Encoding,
    pub(crate) form: Form,
    pub(crate) result: Operand,
    /// Where a comparison or a carry goes.
    pub(crate) flag: Operand,
    /// For a memory access: the vector part of the address, the data, more data or a buffer's
    /// descriptor, and the scalar part of the address.
    pub(crate) sources: [Operand; 4],
    /// An offset, or a scalar instruction's constant.
    pub(crate) immediate: i32,
    /// See [`Context::variant`](crate::isa::Context::variant).
    pub(crate) variant: u8,
    pub(crate) modifiers: Modifiers,
    pub(crate) dpp: Option<Dpp>,
}

impl Operation {
    pub(crate) fn new(opcode: &'static Opcode, encoding: Encoding, form: Form) -> Self {
        Self {
            opcode,
            encoding,
            form,
            result: Operand::ABSENT,
            flag: Operand::ABSENT,
            sources: [Operand::ABSENT; 4],
            immediate: 0,
            variant: 0,
            modifiers: Modifiers::default(),
            dpp: None,
        }
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = &Operand> {
        [&self.result, &self.flag].into_iter().chain(&self.sources)
    }
}

/// As they are encoded, with a bit for each source. The decoder folds those into the operands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Modifiers {
    pub(crate) abs: u8,
    pub(crate) neg: u8,
    pub(crate) neg_hi: u8,
    pub(crate) op_sel: u8,
    pub(crate) op_sel_hi: u8,
    pub(crate) omod: u8,
    pub(crate) clamp: bool,
    pub(crate) glc: bool,
    pub(crate) slc: bool,
    pub(crate) dlc: bool,
}

/// Each lane takes its first source from another lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dpp {
    pub(crate) pattern: Pattern,
    /// A bit for each row of 16 lanes that is written, and for each bank of 4 in a row.
    pub(crate) row_mask: u8,
    pub(crate) bank_mask: u8,
    /// A lane that has no source reads zero. Otherwise it is not written.
    pub(crate) bound_ctrl: bool,
    pub(crate) fetches_inactive: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pattern {
    /// Three bits for each of eight lanes.
    Eight(u32),
    /// Two bits for each of four.
    Quad(u8),
    ShiftLeft(u8),
    ShiftRight(u8),
    RotateRight(u8),
    Mirror,
    HalfMirror,
    Share(u8),
    Xor(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Absent,
    /// A part of an address that is left out.
    Off,
    Null,
    Scc,
    Sgpr(u8),
    Vgpr(u8),
    /// A constant, by its operand code.
    Inline(u8),
    Literal(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub(crate) place: Place,
    pub(crate) kind: Kind,
    pub(crate) words: u8,
    /// Assembly leaves it out.
    pub(crate) is_implicit: bool,
    /// Its value, unless it is a register.
    pub(crate) constant: u64,
    /// Whether the low half of the value is the high half of the word, and whether the high half is.
    pub(crate) halves: [bool; 2],
    /// The sign bits that `abs` clears, and that `neg` then flips, in its top word.
    pub(crate) cleared: u32,
    pub(crate) flipped: u32,
}

impl Operand {
    pub(crate) const ABSENT: Self = Self::new(Place::Absent, Kind::None, 0);
    pub(crate) const OFF: Self = Self::new(Place::Off, Kind::None, 0);
    pub(crate) const STRAIGHT: [bool; 2] = [false, true];

    pub(crate) const fn new(place: Place, kind: Kind, words: u8) -> Self {
        Self {
            place,
            kind,
            words,
            is_implicit: false,
            constant: 0,
            halves: Self::STRAIGHT,
            cleared: 0,
            flipped: 0,
        }
    }

    pub(crate) fn implicit(mut self) -> Self {
        self.is_implicit = true;
        self
    }
}
