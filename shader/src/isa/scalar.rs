//! Scalar integer instructions.

use super::value::{Bit, Tested};
use super::{Opcode, functions};

#[rustfmt::skip]
pub(super) const SOP2: &[Opcode] = functions! { Scalar x;
    0  add_u32         (a: u32, b: u32)         -> (u32, bool) = a.overflowing_add(b);
    1  sub_u32         (a: u32, b: u32)         -> (u32, bool) = a.overflowing_sub(b);
    2  add_i32         (a: i32, b: i32)         -> (i32, bool) = a.overflowing_add(b);
    3  sub_i32         (a: i32, b: i32)         -> (i32, bool) = a.overflowing_sub(b);
    4  addc_u32        (a: u32, b: u32, c: Bit) -> (u32, bool) = a.carrying_add(b, c.0);
    5  subb_u32        (a: u32, b: u32, c: Bit) -> (u32, bool) = a.borrowing_sub(b, c.0);
    6  absdiff_i32     (a: i32, b: i32)         -> Tested<i32> = a.wrapping_sub(b).wrapping_abs();
    8  lshl_b32        (a: u32, b: u32)         -> Tested<u32> = a.wrapping_shl(b);
    9  lshl_b64        (a: u64, b: u32)         -> Tested<u64> = a.wrapping_shl(b);
    10 lshr_b32        (a: u32, b: u32)         -> Tested<u32> = a.wrapping_shr(b);
    11 lshr_b64        (a: u64, b: u32)         -> Tested<u64> = a.wrapping_shr(b);
    12 ashr_i32        (a: i32, b: u32)         -> Tested<i32> = a.wrapping_shr(b);
    13 ashr_i64        (a: i64, b: u32)         -> Tested<i64> = a.wrapping_shr(b);
    14 lshl1_add_u32   (a: u32, b: u32)         -> (u32, bool) = shift_and_add(a, 1, b);
    15 lshl2_add_u32   (a: u32, b: u32)         -> (u32, bool) = shift_and_add(a, 2, b);
    16 lshl3_add_u32   (a: u32, b: u32)         -> (u32, bool) = shift_and_add(a, 3, b);
    17 lshl4_add_u32   (a: u32, b: u32)         -> (u32, bool) = shift_and_add(a, 4, b);
    18 min_i32         (a: i32, b: i32)         -> (i32, bool) = (a.min(b), a < b);
    19 min_u32         (a: u32, b: u32)         -> (u32, bool) = (a.min(b), a < b);
    20 max_i32         (a: i32, b: i32)         -> (i32, bool) = (a.max(b), a >= b);
    21 max_u32         (a: u32, b: u32)         -> (u32, bool) = (a.max(b), a >= b);
    22 and_b32         (a: u32, b: u32)         -> Tested<u32> = a & b;
    23 and_b64         (a: u64, b: u64)         -> Tested<u64> = a & b;
    24 or_b32          (a: u32, b: u32)         -> Tested<u32> = a | b;
    25 or_b64          (a: u64, b: u64)         -> Tested<u64> = a | b;
    26 xor_b32         (a: u32, b: u32)         -> Tested<u32> = a ^ b;
    27 xor_b64         (a: u64, b: u64)         -> Tested<u64> = a ^ b;
    28 nand_b32        (a: u32, b: u32)         -> Tested<u32> = !(a & b);
    29 nand_b64        (a: u64, b: u64)         -> Tested<u64> = !(a & b);
    30 nor_b32         (a: u32, b: u32)         -> Tested<u32> = !(a | b);
    31 nor_b64         (a: u64, b: u64)         -> Tested<u64> = !(a | b);
    32 xnor_b32        (a: u32, b: u32)         -> Tested<u32> = !(a ^ b);
    33 xnor_b64        (a: u64, b: u64)         -> Tested<u64> = !(a ^ b);
    34 and_not1_b32    (a: u32, b: u32)         -> Tested<u32> = a & !b;
    35 and_not1_b64    (a: u64, b: u64)         -> Tested<u64> = a & !b;
    36 or_not1_b32     (a: u32, b: u32)         -> Tested<u32> = a | !b;
    37 or_not1_b64     (a: u64, b: u64)         -> Tested<u64> = a | !b;
    38 bfe_u32         (a: u32, b: u32)         -> Tested<u32> = field((a >> (b & 31)).into(), b >> 16 & 127) as u32;
    39 bfe_i32         (a: i32, b: u32)         -> Tested<i32> = signed_field((a >> (b & 31)).into(), b >> 16 & 127) as i32;
    40 bfe_u64         (a: u64, b: u32)         -> Tested<u64> = field(a >> (b & 63), b >> 16 & 127);
    41 bfe_i64         (a: i64, b: u32)         -> Tested<i64> = signed_field(a >> (b & 63), b >> 16 & 127);
    42 bfm_b32         (a: u32, b: u32)         -> u32 = (1u32.wrapping_shl(a) - 1).wrapping_shl(b);
    43 bfm_b64         (a: u32, b: u32)         -> u64 = (1u64.wrapping_shl(a) - 1).wrapping_shl(b);
    44 mul_i32         (a: i32, b: i32)         -> i32 = a.wrapping_mul(b);
    45 mul_hi_u32      (a: u32, b: u32)         -> u32 = a.carrying_mul(b, 0).1;
    46 mul_hi_i32      (a: i32, b: i32)         -> i32 = ((i64::from(a) * i64::from(b)) >> 32) as i32;
    48 cselect_b32     (a: u32, b: u32, c: Bit) -> u32 = if c.0 { a } else { b };
    49 cselect_b64     (a: u64, b: u64, c: Bit) -> u64 = if c.0 { a } else { b };
    50 pack_ll_b32_b16 (a: u32, b: u32)         -> u32 = a & 0xffff | b << 16;
    51 pack_lh_b32_b16 (a: u32, b: u32)         -> u32 = a & 0xffff | b & !0xffff;
    52 pack_hh_b32_b16 (a: u32, b: u32)         -> u32 = a >> 16 | b & !0xffff;
    53 pack_hl_b32_b16 (a: u32, b: u32)         -> u32 = a >> 16 | b << 16;
};

#[rustfmt::skip]
pub(super) const SOP1: &[Opcode] = functions! { Scalar x;
    0  mov_b32              (a: u32)                          -> u32 = a;
    1  mov_b64              (a: u64)                          -> u64 = a;
    2  cmov_b32             (a: u32, old: u32 as Old, c: Bit) -> u32 = if c.0 { a } else { old };
    3  cmov_b64             (a: u64, old: u64 as Old, c: Bit) -> u64 = if c.0 { a } else { old };
    4  brev_b32             (a: u32)                          -> u32 = a.reverse_bits();
    5  brev_b64             (a: u64)                          -> u64 = a.reverse_bits();
    8  ctz_i32_b32          (a: u32)                          -> u32 = found(a.trailing_zeros(), 32);
    9  ctz_i32_b64          (a: u64)                          -> u32 = found(a.trailing_zeros(), 64);
    10 clz_i32_u32          (a: u32)                          -> u32 = found(a.leading_zeros(), 32);
    11 clz_i32_u64          (a: u64)                          -> u32 = found(a.leading_zeros(), 64);
    12 cls_i32              (a: i32)                          -> u32 = found((a ^ a >> 31).leading_zeros(), 32);
    13 cls_i32_i64          (a: i64)                          -> u32 = found((a ^ a >> 63).leading_zeros(), 64);
    14 sext_i32_i8          (a: i32)                          -> i32 = (a as i8).into();
    15 sext_i32_i16         (a: i32)                          -> i32 = (a as i16).into();
    16 bitset0_b32          (a: u32, old: u32 as Old)         -> u32 = old & !1u32.wrapping_shl(a);
    17 bitset0_b64          (a: u32, old: u64 as Old)         -> u64 = old & !1u64.wrapping_shl(a);
    18 bitset1_b32          (a: u32, old: u32 as Old)         -> u32 = old | 1u32.wrapping_shl(a);
    19 bitset1_b64          (a: u32, old: u64 as Old)         -> u64 = old | 1u64.wrapping_shl(a);
    20 bitreplicate_b64_b32 (a: u32)                          -> u64 = crate::ones(a).map(|bit| 3 << (2 * bit)).sum();
    21 abs_i32              (a: i32)                          -> Tested<i32> = a.wrapping_abs();
    22 bcnt0_i32_b32        (a: u32)                          -> Tested<u32> = a.count_zeros();
    23 bcnt0_i32_b64        (a: u64)                          -> Tested<u32> = a.count_zeros();
    24 bcnt1_i32_b32        (a: u32)                          -> Tested<u32> = a.count_ones();
    25 bcnt1_i32_b64        (a: u64)                          -> Tested<u32> = a.count_ones();
    26 quadmask_b32         (a: u32)                          -> Tested<u32> = quads(a.into(), 1) as u32;
    27 quadmask_b64         (a: u64)                          -> Tested<u64> = quads(a, 1);
    28 wqm_b32              (a: u32)                          -> Tested<u32> = quads(a.into(), 4) as u32;
    29 wqm_b64              (a: u64)                          -> Tested<u64> = quads(a, 4);
    30 not_b32              (a: u32)                          -> Tested<u32> = !a;
    31 not_b64              (a: u64)                          -> Tested<u64> = !a;
};

#[rustfmt::skip]
pub(super) const SOPC: &[Opcode] = functions! { Scalar x;
    0  cmp_eq_i32  (a: i32, b: i32) -> bool = a == b;
    1  cmp_lg_i32  (a: i32, b: i32) -> bool = a != b;
    2  cmp_gt_i32  (a: i32, b: i32) -> bool = a > b;
    3  cmp_ge_i32  (a: i32, b: i32) -> bool = a >= b;
    4  cmp_lt_i32  (a: i32, b: i32) -> bool = a < b;
    5  cmp_le_i32  (a: i32, b: i32) -> bool = a <= b;
    6  cmp_eq_u32  (a: u32, b: u32) -> bool = a == b;
    7  cmp_lg_u32  (a: u32, b: u32) -> bool = a != b;
    8  cmp_gt_u32  (a: u32, b: u32) -> bool = a > b;
    9  cmp_ge_u32  (a: u32, b: u32) -> bool = a >= b;
    10 cmp_lt_u32  (a: u32, b: u32) -> bool = a < b;
    11 cmp_le_u32  (a: u32, b: u32) -> bool = a <= b;
    12 bitcmp0_b32 (a: u32, b: u32) -> bool = a.wrapping_shr(b) & 1 == 0;
    13 bitcmp1_b32 (a: u32, b: u32) -> bool = a.wrapping_shr(b) & 1 == 1;
    14 bitcmp0_b64 (a: u64, b: u32) -> bool = a.wrapping_shr(b) & 1 == 0;
    15 bitcmp1_b64 (a: u64, b: u32) -> bool = a.wrapping_shr(b) & 1 == 1;
    16 cmp_eq_u64  (a: u64, b: u64) -> bool = a == b;
    17 cmp_lg_u64  (a: u64, b: u64) -> bool = a != b;
};

#[rustfmt::skip]
pub(super) const SOPK: &[Opcode] = functions! { Scalar x;
    0  movk_i32    (k: i16 as Short)                        -> i32 = k.into();
    2  cmovk_i32   (a: i32 as Old, k: i16 as Short, c: Bit) -> i32 = if c.0 { k.into() } else { a };
    3  cmpk_eq_i32 (a: i32 as Old, k: i16 as Short)         -> bool = a == k.into();
    4  cmpk_lg_i32 (a: i32 as Old, k: i16 as Short)         -> bool = a != k.into();
    5  cmpk_gt_i32 (a: i32 as Old, k: i16 as Short)         -> bool = a > k.into();
    6  cmpk_ge_i32 (a: i32 as Old, k: i16 as Short)         -> bool = a >= k.into();
    7  cmpk_lt_i32 (a: i32 as Old, k: i16 as Short)         -> bool = a < k.into();
    8  cmpk_le_i32 (a: i32 as Old, k: i16 as Short)         -> bool = a <= k.into();
    9  cmpk_eq_u32 (a: u32 as Old, k: u16 as Short)         -> bool = a == k.into();
    10 cmpk_lg_u32 (a: u32 as Old, k: u16 as Short)         -> bool = a != k.into();
    11 cmpk_gt_u32 (a: u32 as Old, k: u16 as Short)         -> bool = a > k.into();
    12 cmpk_ge_u32 (a: u32 as Old, k: u16 as Short)         -> bool = a >= k.into();
    13 cmpk_lt_u32 (a: u32 as Old, k: u16 as Short)         -> bool = a < k.into();
    14 cmpk_le_u32 (a: u32 as Old, k: u16 as Short)         -> bool = a <= k.into();
    15 addk_i32    (a: i32 as Old, k: i16 as Short)         -> (i32, bool) = a.overflowing_add(k.into());
    16 mulk_i32    (a: i32 as Old, k: i16 as Short)         -> i32 = a.wrapping_mul(k.into());
};

fn shift_and_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

/// The lowest `width` bits.
pub(super) fn field(value: u64, width: u32) -> u64 {
    value & !u64::MAX.unbounded_shl(width)
}

pub(super) fn signed_field(value: i64, width: u32) -> i64 {
    let unused = 64u32.saturating_sub(width);
    value.unbounded_shl(unused).unbounded_shr(unused)
}

/// A search that went through all `width` bits gives -1.
pub(super) fn found(position: u32, width: u32) -> u32 {
    if position == width { !0 } else { position }
}

/// `width` ones for each group of four bits that has any.
fn quads(mask: u64, width: u32) -> u64 {
    let live = (0..16).filter(|quad| mask >> (4 * quad) & 15 != 0);
    live.map(|quad| field(!0, width) << (width * quad)).sum()
}
