//! VOP3P: instructions on pairs of halves, dot products and matrix products.

use super::value::{Mixed, Sat, exact};
use super::{Action, Kind, Opcode, Role, functions};
use crate::float::{Brain, Float, Half};

#[rustfmt::skip]
pub(super) const PAIRS: &[Opcode] = functions! { Packed x;
    0  pk_mad_i16     (a: i16, b: i16, c: i16)    -> Sat<i16> = exact(a) * exact(b) + exact(c);
    1  pk_mul_lo_u16  (a: u16, b: u16)            -> u16 = a.wrapping_mul(b);
    2  pk_add_i16     (a: i16, b: i16)            -> Sat<i16> = exact(a) + exact(b);
    3  pk_sub_i16     (a: i16, b: i16)            -> Sat<i16> = exact(a) - exact(b);
    4  pk_lshlrev_b16 (a: u16, b: u16)            -> u16 = b << (a & 15);
    5  pk_lshrrev_b16 (a: u16, b: u16)            -> u16 = b >> (a & 15);
    6  pk_ashrrev_i16 (a: u16, b: i16)            -> i16 = b >> (a & 15);
    7  pk_max_i16     (a: i16, b: i16)            -> i16 = a.max(b);
    8  pk_min_i16     (a: i16, b: i16)            -> i16 = a.min(b);
    9  pk_mad_u16     (a: u16, b: u16, c: u16)    -> Sat<u16> = exact(a) * exact(b) + exact(c);
    10 pk_add_u16     (a: u16, b: u16)            -> Sat<u16> = exact(a) + exact(b);
    11 pk_sub_u16     (a: u16, b: u16)            -> Sat<u16> = exact(a) - exact(b);
    12 pk_max_u16     (a: u16, b: u16)            -> u16 = a.max(b);
    13 pk_min_u16     (a: u16, b: u16)            -> u16 = a.min(b);
    14 pk_fma_f16     (a: Half, b: Half, c: Half) -> Half = x.mode.fma(a, b, c);
    15 pk_add_f16     (a: Half, b: Half)          -> Half = x.mode.add(a, b);
    16 pk_mul_f16     (a: Half, b: Half)          -> Half = x.mode.mul(a, b);
    17 pk_min_f16     (a: Half, b: Half)          -> Half = x.mode.min(a, b);
    18 pk_max_f16     (a: Half, b: Half)          -> Half = x.mode.max(a, b);
    // This one is encoded as VOP2, and has its number there.
    0x13c pk_fmac_f16 (a: Half, b: Half, c: Half as Old) -> Half = x.mode.fma(a, b, c);
};

#[rustfmt::skip]
pub(super) const SUMS: &[Opcode] = functions! { Vector x;
    19 dot2_f32_f16  (a: [Half; 2], b: [Half; 2], c: f32)   -> f32 = dot2(a, b, c);
    26 dot2_f32_bf16 (a: [Brain; 2], b: [Brain; 2], c: f32) -> f32 = dot2(a, b, c);
    22 dot4_i32_iu8  (a: u32, b: u32, c: i32)       -> Sat<i32> = dot::<8>(a, b, x.variant) + exact(c);
    23 dot4_u32_u8   (a: u32, b: u32, c: u32)       -> Sat<u32> = dot::<8>(a, b, 0) + exact(c);
    24 dot8_i32_iu4  (a: u32, b: u32, c: i32)       -> Sat<i32> = dot::<4>(a, b, x.variant) + exact(c);
    25 dot8_u32_u4   (a: u32, b: u32, c: u32)       -> Sat<u32> = dot::<4>(a, b, 0) + exact(c);
    32 fma_mix_f32   (a: Mixed, b: Mixed, c: Mixed) -> f32 = x.mode.fma(a.0, b.0, c.0);
    33 fma_mixlo_f16 (a: Mixed, b: Mixed, c: Mixed) -> Half = x.mode.convert(x.mode.fma(a.0, b.0, c.0));
    34 fma_mixhi_f16 (a: Mixed, b: Mixed, c: Mixed) -> Half = x.mode.convert(x.mode.fma(a.0, b.0, c.0));
};

/// It exists only as half of a VOPD pair.
#[rustfmt::skip]
pub(crate) const DUAL_DOT2_BF16: &[Opcode] = functions! { Vector x;
    0x100 dot2acc_f32_bf16 (a: [Brain; 2], b: [Brain; 2], c: f32 as Old) -> f32 = dot2(a, b, c);
};

/// What a matrix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F32,
    F16,
    Bf16,
    Integer(u8),
}

impl Element {
    pub(crate) const fn bits(self) -> u8 {
        match self {
            Self::F32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Integer(bits) => bits,
        }
    }
}

#[rustfmt::skip]
pub(super) const MATRICES: &[Opcode] = &[
    matrix(64, "wmma_f32_16x16x16_f16",   Element::F16,        Element::F32),
    matrix(65, "wmma_f32_16x16x16_bf16",  Element::Bf16,       Element::F32),
    matrix(66, "wmma_f16_16x16x16_f16",   Element::F16,        Element::F16),
    matrix(67, "wmma_bf16_16x16x16_bf16", Element::Bf16,       Element::Bf16),
    matrix(68, "wmma_i32_16x16x16_iu8",   Element::Integer(8), Element::Integer(32)),
    matrix(69, "wmma_i32_16x16x16_iu4",   Element::Integer(4), Element::Integer(32)),
];

const fn matrix(number: u16, name: &'static str, factors: Element, sums: Element) -> Opcode {
    let (result, addend) = match sums {
        Element::F32 => (Kind::Raw32, Kind::Raw32),
        Element::F16 => (Kind::Halves, Kind::Halves),
        Element::Bf16 => (Kind::Brains, Kind::Brains),
        Element::Integer(_) => (Kind::Sat32, Kind::B32),
    };
    let factor = (Kind::B32, Role::Field);
    let sources = [factor, factor, (addend, Role::Field)];
    Opcode::new(
        number,
        name,
        result,
        &sources,
        Action::Matrix(factors, sums),
    )
}

/// AMD does not say how the hardware rounds within a sum. This rounds at the end.
#[inline(always)]
pub(super) fn dot2<F: Float, S: Float>(a: [F; 2], b: [F; 2], c: S) -> S {
    S::nearest(a[0].wide() * b[0].wide() + a[1].wide() * b[1].wide() + c.wide())
}

/// `signs` has a bit for each word whose elements are signed.
#[inline(always)]
fn dot<const BITS: u32>(a: u32, b: u32, signs: u8) -> i64 {
    let element = |word: u32, index: u32, is_signed: bool| {
        let top = word << (32 - BITS * (index + 1));
        match is_signed {
            true => top.cast_signed() >> (32 - BITS),
            false => (top >> (32 - BITS)).cast_signed(),
        }
    };
    let product = |index| element(a, index, signs & 1 != 0) * element(b, index, signs & 2 != 0);
    exact((0..32 / BITS).map(product).sum::<i32>())
}
