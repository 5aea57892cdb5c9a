//! Every instruction that the interpreter knows: its number, its operands and what it does.
//!
//! A row reads like a function. The types of its parameters and result tell the decoder how wide each
//! operand is and which modifiers it takes, and the body is what one lane does:
//!
//! ```text
//! 0x12b fmac_f32 (a: f32, b: f32, c: f32 as Old) -> f32 = x.mode.fma(a, b, c);
//! ```
//!
//! To add an instruction, add its row. `cargo lab shaders::decoder` compares it with LLVM's.

mod compare;
mod control;
mod memory;
mod packed;
mod scalar;
mod scalar_float;
mod value;
mod vector_float;
mod vector_integer;

use crate::execute::{Lanes, Step, Unit};
use crate::float::Mode;
use crate::instruction::Operation;
pub(crate) use compare::condition_name;
pub(crate) use memory::Part;
pub(crate) use packed::{DUAL_DOT2_BF16, Element};
pub(crate) use value::{Kind, Output};

/// The encodings that number their opcodes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    /// VOP3. A short encoding's opcodes are among its own: VOPC's from 0, VOP2's from 0x100 and
    /// VOP1's from 0x180.
    Valu,
    Vop3p,
    Ds,
    /// FLAT with its GLOBAL and SCRATCH segments, and MUBUF.
    Vmem,
}

/// Where a source comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The encoding's next source field. A scalar instruction's `bool` is SCC.
    Field,
    /// What the destination holds.
    Old,
    /// The word after the instruction.
    Literal,
    /// The sixteen bits in the instruction.
    Short,
}

/// What a row's body knows besides its sources.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Context {
    pub(crate) mode: Mode,
    pub(crate) lane: u32,
    /// This half of the wave's VCC.
    pub(crate) vcc: u32,
    /// A comparison's condition, or which of a dot product's sources are signed.
    pub(crate) variant: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// It gives a value and SCC.
    Scalar(fn(Context, [u64; 3]) -> (u64, bool)),
    Vector(fn(&mut Lanes)),
    /// A vector operation on the low halves of its sources, and again on the high halves.
    Packed(fn(&mut Lanes)),
    /// WMMA, with the elements of its factors and of its sums.
    Matrix(Element, Element),
    /// It does as it likes with the wave.
    Other(fn(&mut Unit, &Operation) -> Step),
    /// So many bytes, and whether to extend their sign.
    Load(u8, bool, Part),
    Store(u8, Part),
    /// From what memory holds and two operands, to what it will hold.
    Atomic(fn(Context, [u64; 3]) -> (u64, bool)),
}

pub(crate) struct Opcode {
    pub(crate) number: u16,
    /// Without the encoding's prefix.
    pub(crate) name: &'static str,
    pub(crate) result: Kind,
    /// It also sets SCC, or a bit for each lane.
    pub(crate) has_flag: bool,
    pub(crate) sources: [(Kind, Role); 3],
    pub(crate) action: Action,
}

impl Opcode {
    pub(crate) fn find(encoding: Encoding, number: u32) -> Option<&'static Self> {
        let tables: &[&[Self]] = match encoding {
            Encoding::Sop1 => &[scalar::SOP1, control::SOP1, scalar_float::SOP1],
            Encoding::Sop2 => &[scalar::SOP2, scalar_float::SOP2],
            Encoding::Sopc => &[scalar::SOPC, scalar_float::SOPC],
            Encoding::Sopk => &[scalar::SOPK, control::SOPK],
            Encoding::Sopp => &[control::SOPP],
            Encoding::Smem => &[memory::SMEM],
            Encoding::Valu if number < 0x100 => &[compare::VALU],
            Encoding::Valu => &[vector_integer::VALU, vector_float::VALU, control::VALU],
            Encoding::Vop3p => &[packed::PAIRS, packed::SUMS, packed::MATRICES],
            Encoding::Ds => &[memory::DS, memory::DS_ATOMICS, memory::DS_OTHERS],
            Encoding::Vmem => &[memory::VMEM, memory::VMEM_ATOMICS, memory::CACHES],
        };
        let mut rows = tables.iter().copied().flatten();
        rows.find(|row| u32::from(row.number) == number)
    }

    const fn new(
        number: u16,
        name: &'static str,
        result: Kind,
        given: &[(Kind, Role)],
        action: Action,
    ) -> Self {
        let mut sources = [(Kind::None, Role::Field); 3];
        sources.split_at_mut(given.len()).0.copy_from_slice(given);
        Self {
            number,
            name,
            result,
            has_flag: false,
            sources,
            action,
        }
    }
}

/// Rows of one kind of [`Action`], whose bodies call their [`Context`] by the name that is given.
macro_rules! functions {
    ($action:ident $x:ident; $(
        $number:literal $name:ident ($($source:ident: $type:ty $(as $role:ident)?),*) -> $output:ty = $body:expr;
    )*) => {{
        use $crate::isa::{Action, Context, Opcode, Output, Role, value::Value};
        &[$(Opcode {
            has_flag: <$output as Output>::HAS_FLAG,
            ..Opcode::new(
                $number,
                stringify!($name),
                <$output as Output>::KIND,
                &[$((<$type as Value>::KIND, [$(Role::$role,)? Role::Field][0])),*],
                {
                    #[inline(always)]
                    #[allow(unused_variables)]
                    fn body($x: Context, [$($source,)* ..]: [u64; 3]) -> <$output as Output>::Computed {
                        $(let $source = <$type as Value>::unpack($source);)*
                        $body
                    }
                    $crate::isa::functions!(@$action body $output)
                },
            )
        }),*]
    }};
    (@Scalar $body:ident $output:ty) => { Action::Scalar(|x, sources| <$output>::finish($body(x, sources), false)) };
    (@Atomic $body:ident $output:ty) => { Action::Atomic(|x, sources| <$output>::finish($body(x, sources), false)) };
    (@Vector $body:ident $output:ty) => { Action::Vector(|lanes| lanes.each::<$output>($body)) };
    (@Packed $body:ident $output:ty) => { Action::Packed(|lanes| lanes.each::<$output>($body)) };
}
use functions;

/// Rows of [`Action::Other`], with the [`Kind`]s of the sources and of the result.
macro_rules! procedures {
    ($($number:literal $name:ident ($($source:ident),*) $(-> $result:ident)? = $body:expr;)*) => {{
        use $crate::isa::{Action, Kind, Opcode};
        &[$(Opcode::new(
            $number,
            stringify!($name),
            [$(Kind::$result,)? Kind::None][0],
            &[$((Kind::$source, $crate::isa::Role::Field)),*],
            Action::Other($body),
        )),*]
    }};
}
use procedures;
