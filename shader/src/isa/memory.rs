//! Loads, stores and atomics.

use super::control::nothing;
use super::{Action, Kind, Opcode, functions, procedures};
use crate::execute::{Step, Unit};
use crate::float::Mode;
use crate::instruction::Operation;
use Part::*;

/// The part of a register that a load fills or a store takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    All,
    Low,
    High,
    /// Two values from two addresses, whose offsets count so many values.
    Two(u8),
}

#[rustfmt::skip]
pub(super) const SMEM: &[Opcode] = &[
    load(0,  "load_b32",         4,  All),
    load(1,  "load_b64",         8,  All),
    load(2,  "load_b128",        16, All),
    load(3,  "load_b256",        32, All),
    load(4,  "load_b512",        64, All),
    load(8,  "buffer_load_b32",  4,  All),
    load(9,  "buffer_load_b64",  8,  All),
    load(10, "buffer_load_b128", 16, All),
    load(11, "buffer_load_b256", 32, All),
    load(12, "buffer_load_b512", 64, All),
    Opcode::new(32, "gl1_inv",    Kind::None, &[], Action::Other(invalidate)),
    Opcode::new(33, "dcache_inv", Kind::None, &[], Action::Other(invalidate)),
];

#[rustfmt::skip]
pub(super) const VMEM: &[Opcode] = &[
    load  (16, "load_u8",          1,  All),
    signed(17, "load_i8",          1,  All),
    load  (18, "load_u16",         2,  All),
    signed(19, "load_i16",         2,  All),
    load  (20, "load_b32",         4,  All),
    load  (21, "load_b64",         8,  All),
    load  (22, "load_b96",         12, All),
    load  (23, "load_b128",        16, All),
    store (24, "store_b8",         1,  All),
    store (25, "store_b16",        2,  All),
    store (26, "store_b32",        4,  All),
    store (27, "store_b64",        8,  All),
    store (28, "store_b96",        12, All),
    store (29, "store_b128",       16, All),
    load  (30, "load_d16_u8",      1,  Low),
    signed(31, "load_d16_i8",      1,  Low),
    load  (32, "load_d16_b16",     2,  Low),
    load  (33, "load_d16_hi_u8",   1,  High),
    signed(34, "load_d16_hi_i8",   1,  High),
    load  (35, "load_d16_hi_b16",  2,  High),
    store (36, "store_d16_hi_b8",  1,  High),
    store (37, "store_d16_hi_b16", 2,  High),
];

#[rustfmt::skip]
pub(super) const CACHES: &[Opcode] = procedures! {
    43 gl0_inv () = nothing;
    44 gl1_inv () = invalidate;
};

/// Atomics keep denormals and round to nearest, whatever the wave's mode.
const IEEE: Mode = Mode(0xf0);

#[rustfmt::skip]
pub(super) const VMEM_ATOMICS: &[Opcode] = functions! { Atomic x;
    51 atomic_swap_b32    (_old: u32, a: u32)        -> u32 = a;
    52 atomic_cmpswap_b32 (old: u32, a: u32, b: u32) -> u32 = if old == b { a } else { old };
    53 atomic_add_u32     (old: u32, a: u32)         -> u32 = old.wrapping_add(a);
    54 atomic_sub_u32     (old: u32, a: u32)         -> u32 = old.wrapping_sub(a);
    55 atomic_csub_u32    (old: u32, a: u32)         -> u32 = old.saturating_sub(a);
    56 atomic_min_i32     (old: i32, a: i32)         -> i32 = old.min(a);
    57 atomic_min_u32     (old: u32, a: u32)         -> u32 = old.min(a);
    58 atomic_max_i32     (old: i32, a: i32)         -> i32 = old.max(a);
    59 atomic_max_u32     (old: u32, a: u32)         -> u32 = old.max(a);
    60 atomic_and_b32     (old: u32, a: u32)         -> u32 = old & a;
    61 atomic_or_b32      (old: u32, a: u32)         -> u32 = old | a;
    62 atomic_xor_b32     (old: u32, a: u32)         -> u32 = old ^ a;
    63 atomic_inc_u32     (old: u32, a: u32)         -> u32 = increment(old.into(), a.into()) as u32;
    64 atomic_dec_u32     (old: u32, a: u32)         -> u32 = decrement(old.into(), a.into()) as u32;
    65 atomic_swap_b64    (_old: u64, a: u64)        -> u64 = a;
    66 atomic_cmpswap_b64 (old: u64, a: u64, b: u64) -> u64 = if old == b { a } else { old };
    67 atomic_add_u64     (old: u64, a: u64)         -> u64 = old.wrapping_add(a);
    68 atomic_sub_u64     (old: u64, a: u64)         -> u64 = old.wrapping_sub(a);
    69 atomic_min_i64     (old: i64, a: i64)         -> i64 = old.min(a);
    70 atomic_min_u64     (old: u64, a: u64)         -> u64 = old.min(a);
    71 atomic_max_i64     (old: i64, a: i64)         -> i64 = old.max(a);
    72 atomic_max_u64     (old: u64, a: u64)         -> u64 = old.max(a);
    73 atomic_and_b64     (old: u64, a: u64)         -> u64 = old & a;
    74 atomic_or_b64      (old: u64, a: u64)         -> u64 = old | a;
    75 atomic_xor_b64     (old: u64, a: u64)         -> u64 = old ^ a;
    76 atomic_inc_u64     (old: u64, a: u64)         -> u64 = increment(old, a);
    77 atomic_dec_u64     (old: u64, a: u64)         -> u64 = decrement(old, a);
    80 atomic_cmpswap_f32 (old: f32, a: f32, b: f32) -> f32 = if old == b { a } else { old };
    81 atomic_min_f32     (old: f32, a: f32)         -> f32 = IEEE.min(old, a);
    82 atomic_max_f32     (old: f32, a: f32)         -> f32 = IEEE.max(old, a);
    86 atomic_add_f32     (old: f32, a: f32)         -> f32 = old + a;
};

#[rustfmt::skip]
pub(super) const DS: &[Opcode] = &[
    store (30,  "store_b8",                 1,  All),
    store (31,  "store_b16",                2,  All),
    store (13,  "store_b32",                4,  All),
    store (77,  "store_b64",                8,  All),
    store (222, "store_b96",                12, All),
    store (223, "store_b128",               16, All),
    store (160, "store_b8_d16_hi",          1,  High),
    store (161, "store_b16_d16_hi",         2,  High),
    store (14,  "store_2addr_b32",          4,  Two(1)),
    store (15,  "store_2addr_stride64_b32", 4,  Two(64)),
    store (78,  "store_2addr_b64",          8,  Two(1)),
    store (79,  "store_2addr_stride64_b64", 8,  Two(64)),
    load  (58,  "load_u8",                  1,  All),
    signed(57,  "load_i8",                  1,  All),
    load  (60,  "load_u16",                 2,  All),
    signed(59,  "load_i16",                 2,  All),
    load  (54,  "load_b32",                 4,  All),
    load  (118, "load_b64",                 8,  All),
    load  (254, "load_b96",                 12, All),
    load  (255, "load_b128",                16, All),
    load  (162, "load_u8_d16",              1,  Low),
    load  (163, "load_u8_d16_hi",           1,  High),
    signed(164, "load_i8_d16",              1,  Low),
    signed(165, "load_i8_d16_hi",           1,  High),
    load  (166, "load_u16_d16",             2,  Low),
    load  (167, "load_u16_d16_hi",          2,  High),
    load  (55,  "load_2addr_b32",           4,  Two(1)),
    load  (56,  "load_2addr_stride64_b32",  4,  Two(64)),
    load  (119, "load_2addr_b64",           8,  Two(1)),
    load  (120, "load_2addr_stride64_b64",  8,  Two(64)),
];

/// Those without `rtn` in their names also have a form that returns the old value, 32 further on.
#[rustfmt::skip]
pub(super) const DS_ATOMICS: &[Opcode] = functions! { Atomic x;
    0   add_u32           (old: u32, a: u32)         -> u32 = old.wrapping_add(a);
    1   sub_u32           (old: u32, a: u32)         -> u32 = old.wrapping_sub(a);
    2   rsub_u32          (old: u32, a: u32)         -> u32 = a.wrapping_sub(old);
    3   inc_u32           (old: u32, a: u32)         -> u32 = increment(old.into(), a.into()) as u32;
    4   dec_u32           (old: u32, a: u32)         -> u32 = decrement(old.into(), a.into()) as u32;
    5   min_i32           (old: i32, a: i32)         -> i32 = old.min(a);
    6   max_i32           (old: i32, a: i32)         -> i32 = old.max(a);
    7   min_u32           (old: u32, a: u32)         -> u32 = old.min(a);
    8   max_u32           (old: u32, a: u32)         -> u32 = old.max(a);
    9   and_b32           (old: u32, a: u32)         -> u32 = old & a;
    10  or_b32            (old: u32, a: u32)         -> u32 = old | a;
    11  xor_b32           (old: u32, a: u32)         -> u32 = old ^ a;
    12  mskor_b32         (old: u32, a: u32, b: u32) -> u32 = old & !a | b;
    16  cmpstore_b32      (old: u32, a: u32, b: u32) -> u32 = if old == b { a } else { old };
    17  cmpstore_f32      (old: f32, a: f32, b: f32) -> f32 = if old == b { a } else { old };
    18  min_f32           (old: f32, a: f32)         -> f32 = IEEE.min(old, a);
    19  max_f32           (old: f32, a: f32)         -> f32 = IEEE.max(old, a);
    21  add_f32           (old: f32, a: f32)         -> f32 = old + a;
    121 add_rtn_f32       (old: f32, a: f32)         -> f32 = old + a;
    45  storexchg_rtn_b32 (_old: u32, a: u32)        -> u32 = a;
    52  wrap_rtn_b32      (old: u32, a: u32, b: u32) -> u32 = old.checked_sub(a).unwrap_or(old.wrapping_add(b));
    64  add_u64           (old: u64, a: u64)         -> u64 = old.wrapping_add(a);
    65  sub_u64           (old: u64, a: u64)         -> u64 = old.wrapping_sub(a);
    66  rsub_u64          (old: u64, a: u64)         -> u64 = a.wrapping_sub(old);
    67  inc_u64           (old: u64, a: u64)         -> u64 = increment(old, a);
    68  dec_u64           (old: u64, a: u64)         -> u64 = decrement(old, a);
    69  min_i64           (old: i64, a: i64)         -> i64 = old.min(a);
    70  max_i64           (old: i64, a: i64)         -> i64 = old.max(a);
    71  min_u64           (old: u64, a: u64)         -> u64 = old.min(a);
    72  max_u64           (old: u64, a: u64)         -> u64 = old.max(a);
    73  and_b64           (old: u64, a: u64)         -> u64 = old & a;
    74  or_b64            (old: u64, a: u64)         -> u64 = old | a;
    75  xor_b64           (old: u64, a: u64)         -> u64 = old ^ a;
    76  mskor_b64         (old: u64, a: u64, b: u64) -> u64 = old & !a | b;
    80  cmpstore_b64      (old: u64, a: u64, b: u64) -> u64 = if old == b { a } else { old };
    81  cmpstore_f64      (old: f64, a: f64, b: f64) -> f64 = if old == b { a } else { old };
    82  min_f64           (old: f64, a: f64)         -> f64 = IEEE.min(old, a);
    83  max_f64           (old: f64, a: f64)         -> f64 = IEEE.max(old, a);
    109 storexchg_rtn_b64 (_old: u64, a: u64)        -> u64 = a;
};

/// These go through the LDS's crossbar, and touch none of its memory.
#[rustfmt::skip]
pub(super) const DS_OTHERS: &[Opcode] = procedures! {
    20  nop          ()                = nothing;
    // Only the other GWS instructions could see what it sets. HIP 5.7 runs it before a cooperative launch.
    25  gws_init     (B32)             = nothing;
    53  swizzle_b32  (B32) -> B32      = |unit, op| unit.swizzle(op);
    178 permute_b32  (B32, B32) -> B32 = |unit, op| unit.push_to_lanes(op);
    179 bpermute_b32 (B32, B32) -> B32 = |unit, op| unit.pull_from_lanes(op);
};

const fn load(number: u16, name: &'static str, bytes: u8, part: Part) -> Opcode {
    let action = Action::Load(bytes, false, part);
    Opcode::new(number, name, Kind::B32, &[], action)
}

const fn signed(number: u16, name: &'static str, bytes: u8, part: Part) -> Opcode {
    let action = Action::Load(bytes, true, part);
    Opcode::new(number, name, Kind::B32, &[], action)
}

const fn store(number: u16, name: &'static str, bytes: u8, part: Part) -> Opcode {
    Opcode::new(number, name, Kind::None, &[], Action::Store(bytes, part))
}

/// There is no cache, but a wave that does this may be waiting for another group's store. One that
/// invalidates only GL0 is looking at its own group's, as after each barrier.
fn invalidate(unit: &mut Unit, _: &Operation) -> Step {
    unit.has_polled = true;
    Ok(())
}

fn increment(old: u64, limit: u64) -> u64 {
    if old >= limit { 0 } else { old + 1 }
}

fn decrement(old: u64, limit: u64) -> u64 {
    old.wrapping_sub(1).min(limit)
}
