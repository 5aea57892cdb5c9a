//! Vector instructions on integers and bits.

use super::scalar::{field, found, signed_field};
use super::value::{Bit, Raw, Sat, exact};
use super::{Opcode, functions};
use crate::float::Half;
use crate::join;

#[rustfmt::skip]
pub(super) const VALU: &[Opcode] = functions! { Vector x;
    // Moves
    0x181 mov_b32          (a: u32)                             -> u32 = a;
    0x19c mov_b16          (a: u16)                             -> u16 = a;
    0x101 cndmask_b32      (a: Raw<f32>, b: Raw<f32>, c: Bit)   -> Raw<f32> = if c.0 { b } else { a };
    0x25d cndmask_b16      (a: Raw<Half>, b: Raw<Half>, c: Bit) -> Raw<Half> = if c.0 { b } else { a };
    0x1ea cvt_i32_i16      (a: i16)                 -> i32 = a.into();
    0x1eb cvt_u32_u16      (a: u16)                 -> u32 = a.into();
    0x1e2 sat_pk_u8_i16    (a: i32)                 -> u16 = ((a as i16).clamp(0, 255) as u16) | ((a >> 16).clamp(0, 255) as u16) << 8;
    0x323 cvt_pk_u16_u32   (a: u32, b: u32)         -> u32 = a.min(0xffff) | b.min(0xffff) << 16;
    0x324 cvt_pk_i16_i32   (a: i32, b: i32)         -> i32 = a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16;

    // Sums
    0x125 add_nc_u32       (a: u32, b: u32)         -> Sat<u32> = exact(a) + exact(b);
    0x126 sub_nc_u32       (a: u32, b: u32)         -> Sat<u32> = exact(a) - exact(b);
    0x127 subrev_nc_u32    (a: u32, b: u32)         -> Sat<u32> = exact(b) - exact(a);
    0x326 add_nc_i32       (a: i32, b: i32)         -> Sat<i32> = exact(a) + exact(b);
    0x325 sub_nc_i32       (a: i32, b: i32)         -> Sat<i32> = exact(a) - exact(b);
    0x303 add_nc_u16       (a: u16, b: u16)         -> Sat<u16> = exact(a) + exact(b);
    0x304 sub_nc_u16       (a: u16, b: u16)         -> Sat<u16> = exact(a) - exact(b);
    0x30d add_nc_i16       (a: i16, b: i16)         -> Sat<i16> = exact(a) + exact(b);
    0x30e sub_nc_i16       (a: i16, b: i16)         -> Sat<i16> = exact(a) - exact(b);
    0x300 add_co_u32       (a: u32, b: u32)         -> (Sat<u32>, bool) = carry(exact(a) + exact(b));
    0x301 sub_co_u32       (a: u32, b: u32)         -> (Sat<u32>, bool) = carry(exact(a) - exact(b));
    0x302 subrev_co_u32    (a: u32, b: u32)         -> (Sat<u32>, bool) = carry(exact(b) - exact(a));
    0x120 add_co_ci_u32    (a: u32, b: u32, c: Bit) -> (Sat<u32>, bool) = carry(exact(a) + exact(b) + exact(c.0));
    0x121 sub_co_ci_u32    (a: u32, b: u32, c: Bit) -> (Sat<u32>, bool) = carry(exact(a) - exact(b) - exact(c.0));
    0x122 subrev_co_ci_u32 (a: u32, b: u32, c: Bit) -> (Sat<u32>, bool) = carry(exact(b) - exact(a) - exact(c.0));
    0x255 add3_u32         (a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_add(c);
    0x245 xad_u32          (a: u32, b: u32, c: u32) -> u32 = (a ^ b).wrapping_add(c);
    0x246 lshl_add_u32     (a: u32, b: u32, c: u32) -> u32 = a.wrapping_shl(b).wrapping_add(c);
    0x247 add_lshl_u32     (a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_shl(c);

    // Products
    0x109 mul_i32_i24      (a: i32, b: i32)         -> Sat<i32> = i24(a) * i24(b);
    0x10a mul_hi_i32_i24   (a: i32, b: i32)         -> i32 = ((i24(a) * i24(b)) >> 32) as i32;
    0x10b mul_u32_u24      (a: u32, b: u32)         -> Sat<u32> = u24(a) * u24(b);
    0x10c mul_hi_u32_u24   (a: u32, b: u32)         -> u32 = ((u24(a) * u24(b)) >> 32) as u32;
    0x20a mad_i32_i24      (a: i32, b: i32, c: i32) -> Sat<i32> = i24(a) * i24(b) + exact(c);
    0x20b mad_u32_u24      (a: u32, b: u32, c: u32) -> Sat<u32> = u24(a) * u24(b) + exact(c);
    0x32c mul_lo_u32       (a: u32, b: u32)         -> u32 = a.wrapping_mul(b);
    0x32d mul_hi_u32       (a: u32, b: u32)         -> u32 = a.carrying_mul(b, 0).1;
    0x32e mul_hi_i32       (a: i32, b: i32)         -> i32 = ((exact(a) * exact(b)) >> 32) as i32;
    0x305 mul_lo_u16       (a: u16, b: u16)         -> u16 = a.wrapping_mul(b);
    0x241 mad_u16          (a: u16, b: u16, c: u16) -> Sat<u16> = exact(a) * exact(b) + exact(c);
    0x253 mad_i16          (a: i16, b: i16, c: i16) -> Sat<i16> = exact(a) * exact(b) + exact(c);
    0x259 mad_u32_u16      (a: u16, b: u16, c: u32) -> Sat<u32> = exact(a) * exact(b) + exact(c);
    0x25a mad_i32_i16      (a: i16, b: i16, c: i32) -> Sat<i32> = exact(a) * exact(b) + exact(c);
    0x2fe mad_u64_u32      (a: u32, b: u32, c: u64) -> (u64, bool) = (u64::from(a) * u64::from(b)).overflowing_add(c);
    0x2ff mad_i64_i32      (a: i32, b: i32, c: i64) -> (i64, bool) = { let sum = i128::from(exact(a) * exact(b)) + i128::from(c); (sum as i64, sum < 0) };

    // Extremes
    0x111 min_i32          (a: i32, b: i32)         -> i32 = a.min(b);
    0x112 max_i32          (a: i32, b: i32)         -> i32 = a.max(b);
    0x113 min_u32          (a: u32, b: u32)         -> u32 = a.min(b);
    0x114 max_u32          (a: u32, b: u32)         -> u32 = a.max(b);
    0x30c min_i16          (a: i16, b: i16)         -> i16 = a.min(b);
    0x30a max_i16          (a: i16, b: i16)         -> i16 = a.max(b);
    0x30b min_u16          (a: u16, b: u16)         -> u16 = a.min(b);
    0x309 max_u16          (a: u16, b: u16)         -> u16 = a.max(b);
    0x21a min3_i32         (a: i32, b: i32, c: i32) -> i32 = a.min(b).min(c);
    0x21b min3_u32         (a: u32, b: u32, c: u32) -> u32 = a.min(b).min(c);
    0x24a min3_i16         (a: i16, b: i16, c: i16) -> i16 = a.min(b).min(c);
    0x24b min3_u16         (a: u16, b: u16, c: u16) -> u16 = a.min(b).min(c);
    0x21d max3_i32         (a: i32, b: i32, c: i32) -> i32 = a.max(b).max(c);
    0x21e max3_u32         (a: u32, b: u32, c: u32) -> u32 = a.max(b).max(c);
    0x24d max3_i16         (a: i16, b: i16, c: i16) -> i16 = a.max(b).max(c);
    0x24e max3_u16         (a: u16, b: u16, c: u16) -> u16 = a.max(b).max(c);
    0x220 med3_i32         (a: i32, b: i32, c: i32) -> i32 = median(a, b, c);
    0x221 med3_u32         (a: u32, b: u32, c: u32) -> u32 = median(a, b, c);
    0x250 med3_i16         (a: i16, b: i16, c: i16) -> i16 = median(a, b, c);
    0x251 med3_u16         (a: u16, b: u16, c: u16) -> u16 = median(a, b, c);
    0x262 maxmin_u32       (a: u32, b: u32, c: u32) -> u32 = a.max(b).min(c);
    0x263 minmax_u32       (a: u32, b: u32, c: u32) -> u32 = a.min(b).max(c);
    0x264 maxmin_i32       (a: i32, b: i32, c: i32) -> i32 = a.max(b).min(c);
    0x265 minmax_i32       (a: i32, b: i32, c: i32) -> i32 = a.min(b).max(c);

    // Shifts
    0x118 lshlrev_b32      (a: u32, b: u32)         -> u32 = b.wrapping_shl(a);
    0x119 lshrrev_b32      (a: u32, b: u32)         -> u32 = b.wrapping_shr(a);
    0x11a ashrrev_i32      (a: u32, b: i32)         -> i32 = b.wrapping_shr(a);
    0x338 lshlrev_b16      (a: u16, b: u16)         -> u16 = b << (a & 15);
    0x339 lshrrev_b16      (a: u16, b: u16)         -> u16 = b >> (a & 15);
    0x33a ashrrev_i16      (a: u16, b: i16)         -> i16 = b >> (a & 15);
    0x33c lshlrev_b64      (a: u32, b: u64)         -> u64 = b.wrapping_shl(a);
    0x33d lshrrev_b64      (a: u32, b: u64)         -> u64 = b.wrapping_shr(a);
    0x33e ashrrev_i64      (a: u32, b: i64)         -> i64 = b.wrapping_shr(a);
    0x216 alignbit_b32     (a: u32, b: u32, c: u16) -> u32 = (join(b, a) >> (c & 31)) as u32;
    0x217 alignbyte_b32    (a: u32, b: u32, c: u16) -> u32 = (join(b, a) >> (8 * (c & 3))) as u32;

    // Logic
    0x1b7 not_b32          (a: u32)                 -> u32 = !a;
    0x11b and_b32          (a: u32, b: u32)         -> u32 = a & b;
    0x11c or_b32           (a: u32, b: u32)         -> u32 = a | b;
    0x11d xor_b32          (a: u32, b: u32)         -> u32 = a ^ b;
    0x11e xnor_b32         (a: u32, b: u32)         -> u32 = !(a ^ b);
    0x1e9 not_b16          (a: u16)                 -> u16 = !a;
    0x362 and_b16          (a: u16, b: u16)         -> u16 = a & b;
    0x363 or_b16           (a: u16, b: u16)         -> u16 = a | b;
    0x364 xor_b16          (a: u16, b: u16)         -> u16 = a ^ b;
    0x240 xor3_b32         (a: u32, b: u32, c: u32) -> u32 = a ^ b ^ c;
    0x258 or3_b32          (a: u32, b: u32, c: u32) -> u32 = a | b | c;
    0x257 and_or_b32       (a: u32, b: u32, c: u32) -> u32 = a & b | c;
    0x256 lshl_or_b32      (a: u32, b: u32, c: u32) -> u32 = a.wrapping_shl(b) | c;

    // Bits and bytes
    0x1b8 bfrev_b32        (a: u32)                 -> u32 = a.reverse_bits();
    0x1b9 clz_i32_u32      (a: u32)                 -> u32 = found(a.leading_zeros(), 32);
    0x1ba ctz_i32_b32      (a: u32)                 -> u32 = found(a.trailing_zeros(), 32);
    0x1bb cls_i32          (a: i32)                 -> u32 = found((a ^ a >> 31).leading_zeros(), 32);
    0x31e bcnt_u32_b32     (a: u32, b: u32)         -> u32 = a.count_ones().wrapping_add(b);
    0x31f mbcnt_lo_u32_b32 (a: u32, b: u32)         -> u32 = field(a.into(), x.lane).count_ones().wrapping_add(b);
    0x320 mbcnt_hi_u32_b32 (a: u32, b: u32)         -> u32 = field(join(0, a), x.lane).count_ones().wrapping_add(b);
    0x210 bfe_u32          (a: u32, b: u32, c: u32) -> u32 = a.wrapping_shr(b) & (1u32.wrapping_shl(c) - 1);
    0x211 bfe_i32          (a: i32, b: u32, c: u32) -> i32 = signed_field(a.wrapping_shr(b).into(), c & 31) as i32;
    0x212 bfi_b32          (a: u32, b: u32, c: u32) -> u32 = a & b | !a & c;
    0x31d bfm_b32          (a: u32, b: u32)         -> u32 = (1u32.wrapping_shl(a) - 1).wrapping_shl(b);
    0x244 perm_b32         (a: u32, b: u32, c: u32) -> u32 = u32::from_le_bytes(c.to_le_bytes().map(|choice| pick(join(b, a), choice)));
    0x215 lerp_u8          (a: u32, b: u32, c: u32) -> u32 = (0..4).map(|i| ((byte(a, i) + byte(b, i) + byte(c, i) % 2) / 2) << (8 * i)).sum();
    0x222 sad_u8           (a: u32, b: u32, c: u32) -> Sat<u32> = distance(a, b, false) + exact(c);
    0x223 sad_hi_u8        (a: u32, b: u32, c: u32) -> Sat<u32> = (distance(a, b, false) << 16) + exact(c);
    0x239 msad_u8          (a: u32, b: u32, c: u32) -> Sat<u32> = distance(a, b, true) + exact(c);
    0x224 sad_u16          (a: u32, b: u32, c: u32) -> Sat<u32> = exact((a as u16).abs_diff(b as u16)) + exact((a >> 16).abs_diff(b >> 16)) + exact(c);
    0x225 sad_u32          (a: u32, b: u32, c: u32) -> Sat<u32> = exact(a.abs_diff(b)) + exact(c);
    0x23a qsad_pk_u16_u8   (a: u64, b: u32, c: u64) -> u64 = sliding_distances(a, b, c, false);
    0x23b mqsad_pk_u16_u8  (a: u64, b: u32, c: u64) -> u64 = sliding_distances(a, b, c, true);
};

#[inline(always)]
fn carry(exact: i64) -> (i64, bool) {
    (exact, exact >> 32 != 0)
}

#[inline(always)]
fn i24(value: i32) -> i64 {
    exact(value << 8 >> 8)
}

#[inline(always)]
fn u24(value: u32) -> i64 {
    exact(value & 0xff_ffff)
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

fn byte(word: u32, index: u32) -> u32 {
    word >> (8 * index) & 0xff
}

/// One of eight bytes, the sign of one of their pairs, or a constant.
fn pick(bytes: u64, choice: u8) -> u8 {
    match choice {
        0..8 => (bytes >> (8 * choice)) as u8,
        8..12 => ((bytes >> (16 * (choice - 8))) as i16 >> 15) as u8,
        12 => 0,
        _ => 0xff,
    }
}

/// The sum of the bytes' differences. With a mask, a zero in `reference` matches anything.
fn distance(word: u32, reference: u32, is_masked: bool) -> i64 {
    let counted = (0..4).filter(|&index| !is_masked || byte(reference, index) != 0);
    (counted.map(|index| exact(byte(word, index).abs_diff(byte(reference, index))))).sum()
}

fn sliding_distances(bytes: u64, reference: u32, sums: u64, is_masked: bool) -> u64 {
    let sum = |index: u32| {
        let distance = distance((bytes >> (8 * index)) as u32, reference, is_masked);
        u64::from(((sums >> (16 * index)) as u16).wrapping_add(distance as u16)) << (16 * index)
    };
    (0..4).map(sum).sum()
}
