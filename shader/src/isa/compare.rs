//! Vector comparisons.
//!
//! A row stands for all the conditions of its type, and for their `v_cmpx` forms. The opcode's low
//! bits are a set of the outcomes that count as true: less, equal, greater and unordered.

use super::value::Raw;
use super::{Context, Opcode, functions};
use crate::float::math::class;
use crate::float::{Float, Half};

#[rustfmt::skip]
pub(super) const VALU: &[Opcode] = functions! { Vector x;
    0x00 f16       (a: Half, b: Half)      -> bool = floats(x, a, b);
    0x10 f32       (a: f32, b: f32)        -> bool = floats(x, a, b);
    0x20 f64       (a: f64, b: f64)        -> bool = floats(x, a, b);
    0x30 i16       (a: i16, b: i16)        -> bool = ordered(x, a, b);
    0x38 u16       (a: u16, b: u16)        -> bool = ordered(x, a, b);
    0x40 i32       (a: i32, b: i32)        -> bool = ordered(x, a, b);
    0x48 u32       (a: u32, b: u32)        -> bool = ordered(x, a, b);
    0x50 i64       (a: i64, b: i64)        -> bool = ordered(x, a, b);
    0x58 u64       (a: u64, b: u64)        -> bool = ordered(x, a, b);
    0x7d class_f16 (a: Raw<Half>, b: u16)  -> bool = b >> class(a.0) & 1 != 0;
    0x7e class_f32 (a: Raw<f32>, b: u32)   -> bool = b >> class(a.0) & 1 != 0;
    0x7f class_f64 (a: Raw<f64>, b: u32)   -> bool = b >> class(a.0) & 1 != 0;
};

#[inline(always)]
fn ordered<T: PartialOrd>(x: Context, a: T, b: T) -> bool {
    let counts = |outcome: u8| x.variant & outcome != 0;
    counts(1) & (a < b) | counts(2) & (a == b) | counts(4) & (a > b)
}

#[inline(always)]
pub(super) fn floats(x: Context, a: impl Float, b: impl Float) -> bool {
    let (a, b) = (a.wide(), b.wide());
    ordered(x, a, b) | (x.variant & 8 != 0) & (a.is_nan() | b.is_nan())
}

pub(crate) fn condition_name(condition: u8, is_float: bool) -> &'static str {
    let names = match is_float {
        true => "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt t",
        false => "f lt eq le gt ne ge t",
    };
    names.split(' ').nth(condition.into()).unwrap_or("")
}
