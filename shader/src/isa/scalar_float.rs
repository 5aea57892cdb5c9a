//! Scalar floating-point instructions, which came with gfx11.5.

use super::compare::floats;
use super::value::Raw;
use super::vector_float::truncated_pair;
use super::{Opcode, functions};
use crate::float::{Float, Half};

#[rustfmt::skip]
pub(super) const SOP2: &[Opcode] = functions! { Scalar x;
    64 add_f32            (a: f32, b: f32)                    -> f32 = x.mode.add(a, b);
    65 sub_f32            (a: f32, b: f32)                    -> f32 = x.mode.sub(a, b);
    66 min_f32            (a: f32, b: f32)                    -> f32 = x.mode.min(a, b);
    67 max_f32            (a: f32, b: f32)                    -> f32 = x.mode.max(a, b);
    68 mul_f32            (a: f32, b: f32)                    -> f32 = x.mode.mul(a, b);
    69 fmaak_f32          (a: f32, b: f32, k: f32 as Literal) -> f32 = x.mode.fma(a, b, k);
    70 fmamk_f32          (a: f32, k: f32 as Literal, c: f32) -> f32 = x.mode.fma(a, k, c);
    71 fmac_f32           (a: f32, b: f32, c: f32 as Old)     -> f32 = x.mode.fma(a, b, c);
    72 cvt_pk_rtz_f16_f32 (a: f32, b: f32)                    -> [Half; 2] = truncated_pair(x.mode, a, b);
    73 add_f16            (a: Half, b: Half)                  -> Half = x.mode.add(a, b);
    74 sub_f16            (a: Half, b: Half)                  -> Half = x.mode.sub(a, b);
    75 min_f16            (a: Half, b: Half)                  -> Half = x.mode.min(a, b);
    76 max_f16            (a: Half, b: Half)                  -> Half = x.mode.max(a, b);
    77 mul_f16            (a: Half, b: Half)                  -> Half = x.mode.mul(a, b);
    78 fmac_f16           (a: Half, b: Half, c: Half as Old)  -> Half = x.mode.fma(a, b, c);
};

#[rustfmt::skip]
pub(super) const SOP1: &[Opcode] = functions! { Scalar x;
    96  ceil_f32       (a: f32)      -> f32 = a.ceil();
    97  floor_f32      (a: f32)      -> f32 = a.floor();
    98  trunc_f32      (a: f32)      -> f32 = a.trunc();
    99  rndne_f32      (a: f32)      -> f32 = a.round_ties_even();
    100 cvt_f32_i32    (a: i32)      -> f32 = x.mode.convert(a);
    101 cvt_f32_u32    (a: u32)      -> f32 = x.mode.convert(a);
    102 cvt_i32_f32    (a: f32)      -> i32 = a as i32;
    103 cvt_u32_f32    (a: f32)      -> u32 = a as u32;
    104 cvt_f16_f32    (a: f32)      -> Half = x.mode.convert(a);
    105 cvt_f32_f16    (a: Half)     -> f32 = a.wide() as f32;
    106 cvt_hi_f32_f16 (a: Raw<f32>) -> f32 = Half::of_bits(a.0.bits() >> 16).wide() as f32;
    107 ceil_f16       (a: Half)     -> Half = a.map(f64::ceil);
    108 floor_f16      (a: Half)     -> Half = a.map(f64::floor);
    109 trunc_f16      (a: Half)     -> Half = a.map(f64::trunc);
    110 rndne_f16      (a: Half)     -> Half = a.map(f64::round_ties_even);
};

/// Each stands for its sixteen conditions, as a vector comparison does.
#[rustfmt::skip]
pub(super) const SOPC: &[Opcode] = functions! { Scalar x;
    0x40 f32 (a: f32, b: f32)   -> bool = floats(x, a, b);
    0x50 f16 (a: Half, b: Half) -> bool = floats(x, a, b);
};
