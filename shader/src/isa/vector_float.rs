//! Vector instructions on floats.
//!
//! The hardware's transcendental functions are good to about one unit in the last place. These are
//! rounded from an `f64`'s.

use super::packed::dot2;
use super::value::Raw;
use super::{Opcode, functions};
use crate::bit;
use crate::float::math::*;
use crate::float::{Brain, Float, Half, Mode, Rounding};

#[rustfmt::skip]
pub(super) const VALU: &[Opcode] = functions! { Vector x;
    // Arithmetic
    0x103 add_f32             (a: f32, b: f32)                       -> f32 = x.mode.add(a, b);
    0x104 sub_f32             (a: f32, b: f32)                       -> f32 = x.mode.sub(a, b);
    0x105 subrev_f32          (a: f32, b: f32)                       -> f32 = x.mode.sub(b, a);
    0x108 mul_f32             (a: f32, b: f32)                       -> f32 = x.mode.mul(a, b);
    0x213 fma_f32             (a: f32, b: f32, c: f32)               -> f32 = x.mode.fma(a, b, c);
    0x12b fmac_f32            (a: f32, b: f32, c: f32 as Old)        -> f32 = x.mode.fma(a, b, c);
    0x12c fmamk_f32           (a: f32, k: f32 as Literal, c: f32)    -> f32 = x.mode.fma(a, k, c);
    0x12d fmaak_f32           (a: f32, b: f32, k: f32 as Literal)    -> f32 = x.mode.fma(a, b, k);
    0x107 mul_dx9_zero_f32    (a: f32, b: f32)                       -> f32 = if a == 0.0 || b == 0.0 { 0.0 } else { x.mode.mul(a, b) };
    0x209 fma_dx9_zero_f32    (a: f32, b: f32, c: f32)               -> f32 = if a == 0.0 || b == 0.0 { c } else { x.mode.fma(a, b, c) };
    0x106 fmac_dx9_zero_f32   (a: f32, b: f32, c: f32 as Old)        -> f32 = if a == 0.0 || b == 0.0 { c } else { x.mode.fma(a, b, c) };
    0x31c ldexp_f32           (a: f32, b: i32)                       -> f32 = x.mode.ldexp(a, b);
    0x132 add_f16             (a: Half, b: Half)                     -> Half = x.mode.add(a, b);
    0x133 sub_f16             (a: Half, b: Half)                     -> Half = x.mode.sub(a, b);
    0x134 subrev_f16          (a: Half, b: Half)                     -> Half = x.mode.sub(b, a);
    0x135 mul_f16             (a: Half, b: Half)                     -> Half = x.mode.mul(a, b);
    0x248 fma_f16             (a: Half, b: Half, c: Half)            -> Half = x.mode.fma(a, b, c);
    0x136 fmac_f16            (a: Half, b: Half, c: Half as Old)     -> Half = x.mode.fma(a, b, c);
    0x137 fmamk_f16           (a: Half, k: Half as Literal, c: Half) -> Half = x.mode.fma(a, k, c);
    0x138 fmaak_f16           (a: Half, b: Half, k: Half as Literal) -> Half = x.mode.fma(a, b, k);
    0x13b ldexp_f16           (a: Half, b: i16)                      -> Half = x.mode.ldexp(a, b.into());
    0x327 add_f64             (a: f64, b: f64)                       -> f64 = x.mode.add(a, b);
    0x328 mul_f64             (a: f64, b: f64)                       -> f64 = x.mode.mul(a, b);
    0x214 fma_f64             (a: f64, b: f64, c: f64)               -> f64 = x.mode.fma(a, b, c);
    0x32b ldexp_f64           (a: f64, b: i32)                       -> f64 = x.mode.ldexp(a, b);

    // Dot products
    0x102 dot2acc_f32_f16     (a: [Half; 2], b: [Half; 2], c: f32 as Old) -> f32 = dot2(a, b, c);
    0x266 dot2_f16_f16        (a: [Half; 2], b: [Half; 2], c: Half)       -> Half = dot2(a, b, c);
    0x267 dot2_bf16_bf16      (a: [Brain; 2], b: [Brain; 2], c: Brain)    -> Brain = dot2(a, b, c);

    // Extremes
    0x10f min_f32             (a: f32, b: f32)            -> f32 = x.mode.min(a, b);
    0x110 max_f32             (a: f32, b: f32)            -> f32 = x.mode.max(a, b);
    0x219 min3_f32            (a: f32, b: f32, c: f32)    -> f32 = x.mode.min(x.mode.min(a, b), c);
    0x21c max3_f32            (a: f32, b: f32, c: f32)    -> f32 = x.mode.max(x.mode.max(a, b), c);
    0x25e maxmin_f32          (a: f32, b: f32, c: f32)    -> f32 = x.mode.min(x.mode.max(a, b), c);
    0x25f minmax_f32          (a: f32, b: f32, c: f32)    -> f32 = x.mode.max(x.mode.min(a, b), c);
    0x21f med3_f32            (a: f32, b: f32, c: f32)    -> f32 = x.mode.median(a, b, c);
    0x13a min_f16             (a: Half, b: Half)          -> Half = x.mode.min(a, b);
    0x139 max_f16             (a: Half, b: Half)          -> Half = x.mode.max(a, b);
    0x249 min3_f16            (a: Half, b: Half, c: Half) -> Half = x.mode.min(x.mode.min(a, b), c);
    0x24c max3_f16            (a: Half, b: Half, c: Half) -> Half = x.mode.max(x.mode.max(a, b), c);
    0x260 maxmin_f16          (a: Half, b: Half, c: Half) -> Half = x.mode.min(x.mode.max(a, b), c);
    0x261 minmax_f16          (a: Half, b: Half, c: Half) -> Half = x.mode.max(x.mode.min(a, b), c);
    0x24f med3_f16            (a: Half, b: Half, c: Half) -> Half = x.mode.median(a, b, c);
    0x329 min_f64             (a: f64, b: f64)            -> f64 = x.mode.min(a, b);
    0x32a max_f64             (a: f64, b: f64)            -> f64 = x.mode.max(a, b);

    // Parts of a number
    0x1a0 fract_f32           (a: f32)  -> f32 = fract(a);
    0x1a1 trunc_f32           (a: f32)  -> f32 = a.trunc();
    0x1a2 ceil_f32            (a: f32)  -> f32 = a.ceil();
    0x1a3 rndne_f32           (a: f32)  -> f32 = a.round_ties_even();
    0x1a4 floor_f32           (a: f32)  -> f32 = a.floor();
    0x1bf frexp_exp_i32_f32   (a: f32)  -> i32 = frexp(a).1;
    0x1c0 frexp_mant_f32      (a: f32)  -> f32 = frexp(a).0;
    0x1df fract_f16           (a: Half) -> Half = fract(a);
    0x1dd trunc_f16           (a: Half) -> Half = a.map(f64::trunc);
    0x1dc ceil_f16            (a: Half) -> Half = a.map(f64::ceil);
    0x1de rndne_f16           (a: Half) -> Half = a.map(f64::round_ties_even);
    0x1db floor_f16           (a: Half) -> Half = a.map(f64::floor);
    0x1da frexp_exp_i16_f16   (a: Half) -> i16 = frexp(a).1 as i16;
    0x1d9 frexp_mant_f16      (a: Half) -> Half = frexp(a).0;
    0x1be fract_f64           (a: f64)  -> f64 = fract(a);
    0x197 trunc_f64           (a: f64)  -> f64 = a.trunc();
    0x198 ceil_f64            (a: f64)  -> f64 = a.ceil();
    0x199 rndne_f64           (a: f64)  -> f64 = a.round_ties_even();
    0x19a floor_f64           (a: f64)  -> f64 = a.floor();
    0x1bc frexp_exp_i32_f64   (a: f64)  -> i32 = frexp(a).1;
    0x1bd frexp_mant_f64      (a: f64)  -> f64 = frexp(a).0;

    // Transcendentals
    0x1a5 exp_f32             (a: f32)  -> f32 = approximate(a, f64::exp2);
    0x1a7 log_f32             (a: f32)  -> f32 = approximate(a, f64::log2);
    0x1aa rcp_f32             (a: f32)  -> f32 = approximate(a, f64::recip);
    0x1ab rcp_iflag_f32       (a: f32)  -> f32 = approximate(a, f64::recip);
    0x1ae rsq_f32             (a: f32)  -> f32 = approximate(a, rsqrt);
    0x1b3 sqrt_f32            (a: f32)  -> f32 = approximate(a, f64::sqrt);
    0x1b5 sin_f32             (a: f32)  -> f32 = a.map(sin_of_turns);
    0x1b6 cos_f32             (a: f32)  -> f32 = a.map(cos_of_turns);
    0x1d8 exp_f16             (a: Half) -> Half = a.map(f64::exp2);
    0x1d7 log_f16             (a: Half) -> Half = a.map(f64::log2);
    0x1d4 rcp_f16             (a: Half) -> Half = a.map(f64::recip);
    0x1d6 rsq_f16             (a: Half) -> Half = a.map(rsqrt);
    0x1d5 sqrt_f16            (a: Half) -> Half = a.map(f64::sqrt);
    0x1e0 sin_f16             (a: Half) -> Half = a.map(sin_of_turns);
    0x1e1 cos_f16             (a: Half) -> Half = a.map(cos_of_turns);
    0x1af rcp_f64             (a: f64)  -> f64 = a.recip();
    0x1b1 rsq_f64             (a: f64)  -> f64 = rsqrt(a);
    0x1b4 sqrt_f64            (a: f64)  -> f64 = a.sqrt();
    0x32f trig_preop_f64      (a: f64, b: u32) -> f64 = trig_preop(a, b);

    // Division
    0x2fc div_scale_f32       (a: f32, b: f32, c: f32)                -> (f32, bool) = div_scale(a, b, c);
    0x2fd div_scale_f64       (a: f64, b: f64, c: f64)                -> (f64, bool) = div_scale(a, b, c);
    0x237 div_fmas_f32        (a: Raw<f32>, b: Raw<f32>, c: Raw<f32>) -> f32 = div_fmas(x.mode, a.0, b.0, c.0, bit(x.vcc, x.lane % 32));
    0x238 div_fmas_f64        (a: Raw<f64>, b: Raw<f64>, c: Raw<f64>) -> f64 = div_fmas(x.mode, a.0, b.0, c.0, bit(x.vcc, x.lane % 32));
    0x254 div_fixup_f16       (a: Half, b: Half, c: Half)             -> Half = div_fixup(a, b, c);
    0x227 div_fixup_f32       (a: f32, b: f32, c: f32)                -> f32 = div_fixup(a, b, c);
    0x228 div_fixup_f64       (a: f64, b: f64, c: f64)                -> f64 = div_fixup(a, b, c);

    // Conversions. One to an integer saturates, and takes NaN to zero, as Rust's does.
    0x188 cvt_i32_f32         (a: f32)  -> i32 = a as i32;
    0x187 cvt_u32_f32         (a: f32)  -> u32 = a as u32;
    0x18c cvt_nearest_i32_f32 (a: f32)  -> i32 = (a.wide() + 0.5).floor() as i32;
    0x18d cvt_floor_i32_f32   (a: f32)  -> i32 = a.floor() as i32;
    0x183 cvt_i32_f64         (a: f64)  -> i32 = a as i32;
    0x195 cvt_u32_f64         (a: f64)  -> u32 = a as u32;
    0x1d3 cvt_i16_f16         (a: Half) -> i16 = a.wide() as i16;
    0x1d2 cvt_u16_f16         (a: Half) -> u16 = a.wide() as u16;
    0x1e3 cvt_norm_i16_f16    (a: Half) -> u16 = snorm(a) as u16;
    0x1e4 cvt_norm_u16_f16    (a: Half) -> u16 = unorm(a) as u16;
    0x185 cvt_f32_i32         (a: i32)  -> f32 = x.mode.convert(a);
    0x186 cvt_f32_u32         (a: u32)  -> f32 = x.mode.convert(a);
    0x191 cvt_f32_ubyte0      (a: u32)  -> f32 = (a as u8).into();
    0x192 cvt_f32_ubyte1      (a: u32)  -> f32 = ((a >> 8) as u8).into();
    0x193 cvt_f32_ubyte2      (a: u32)  -> f32 = ((a >> 16) as u8).into();
    0x194 cvt_f32_ubyte3      (a: u32)  -> f32 = ((a >> 24) as u8).into();
    0x18e cvt_off_f32_i4      (a: i32)  -> f32 = (a << 28 >> 28) as f32 / 16.0;
    0x184 cvt_f64_i32         (a: i32)  -> f64 = a.into();
    0x196 cvt_f64_u32         (a: u32)  -> f64 = a.into();
    0x1d1 cvt_f16_i16         (a: i16)  -> Half = x.mode.convert(a);
    0x1d0 cvt_f16_u16         (a: u16)  -> Half = x.mode.convert(a);
    0x18a cvt_f16_f32         (a: f32)  -> Half = x.mode.convert(a);
    0x18b cvt_f32_f16         (a: Half) -> f32 = a.wide() as f32;
    0x18f cvt_f32_f64         (a: f64)  -> f32 = f32::rounded(a, x.mode.rounding::<f64>());
    0x190 cvt_f64_f32         (a: f32)  -> f64 = a.into();

    // Packing
    0x311 pack_b32_f16        (a: Half, b: Half)       -> [Half; 2] = [a, b];
    0x12f cvt_pk_rtz_f16_f32  (a: f32, b: f32)         -> [Half; 2] = truncated_pair(x.mode, a, b);
    0x306 cvt_pk_i16_f32      (a: f32, b: f32)         -> i32 = i32::from(a as i16) & 0xffff | i32::from(b as i16) << 16;
    0x307 cvt_pk_u16_f32      (a: f32, b: f32)         -> u32 = u32::from(a as u16) | u32::from(b as u16) << 16;
    0x312 cvt_pk_norm_i16_f16 (a: Half, b: Half)       -> u32 = snorm(a) | snorm(b) << 16;
    0x313 cvt_pk_norm_u16_f16 (a: Half, b: Half)       -> u32 = unorm(a) | unorm(b) << 16;
    0x321 cvt_pk_norm_i16_f32 (a: f32, b: f32)         -> u32 = snorm(a) | snorm(b) << 16;
    0x322 cvt_pk_norm_u16_f32 (a: f32, b: f32)         -> u32 = unorm(a) | unorm(b) << 16;
    0x226 cvt_pk_u8_f32       (a: f32, b: u32, c: u32) -> u32 = c & !(0xff << (b % 4 * 8)) | u32::from(a.round_ties_even() as u8) << (b % 4 * 8);

    // Cube maps
    0x20c cubeid_f32          (a: f32, b: f32, c: f32) -> f32 = cube(a, b, c)[0];
    0x20d cubesc_f32          (a: f32, b: f32, c: f32) -> f32 = cube(a, b, c)[1];
    0x20e cubetc_f32          (a: f32, b: f32, c: f32) -> f32 = cube(a, b, c)[2];
    0x20f cubema_f32          (a: f32, b: f32, c: f32) -> f32 = cube(a, b, c)[3];
};

fn snorm(a: impl Float) -> u32 {
    normalised(a, -1.0, 32767.0)
}

fn unorm(a: impl Float) -> u32 {
    normalised(a, 0.0, 65535.0)
}

pub(super) fn truncated_pair(mode: Mode, a: f32, b: f32) -> [Half; 2] {
    let pair = [a, b].map(|value| Half::rounded(value.into(), Rounding::TowardZero));
    match mode.flushes_outputs(Half::FORMAT) {
        true => pair.map(Half::flushed),
        false => pair,
    }
}
