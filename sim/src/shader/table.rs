//! Every instruction that the interpreter knows: its number, its operands and what it does.
//!
//! To add one, add its row and run `cargo lab gpu_code::listing`. If none of our kernels
//! uses it, it needs a line in `tests/data/extra.s` too.

use kfd_sys::kfd::ExceptionCode;

use super::wave::Wave;
use Action::*;
use Encoding::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    /// VOP3, and the short encodings, whose opcodes all have a VOP3 number too.
    Valu,
    Ds,
    /// FLAT, with its GLOBAL and SCRATCH segments.
    Flat,
    Mubuf,
}

/// The words in each operand, or 0 for none: the result, the lane mask that is written, and three
/// sources. For a memory instruction the sources are the address, the data and the scalar part of
/// the address.
pub(super) type Shape = [u8; 5];

/// In a [`Shape`], a bit for each lane: one word in wave32, and two in wave64.
pub(super) const MASK: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// From two sources and SCC to the result and SCC.
    Scalar(fn(u64, u64, bool) -> (u64, bool)),
    /// The result is the old EXEC, and the new one comes from the source and the old.
    SaveExec(fn(u64, u64) -> u64),
    /// The result is the next instruction's address. With a source, it jumps there.
    Link,
    Branch(fn(&Wave) -> bool),
    Barrier,
    End,
    Raise(ExceptionCode),
    /// It concerns only timing or caches.
    Nothing,
    Vector(fn(u32, u32, u32) -> u32),
    Float(fn(f32, f32) -> f32),
    /// For 64-bit operands, and for a result with a carry.
    Wide(fn(u64, u64, u64) -> (u64, bool)),
    Compare(fn(u32, u32) -> bool),
    /// A comparison into EXEC.
    Narrow(fn(u32, u32) -> bool),
    /// A load if it has a result, and otherwise a store.
    Transfer,
}

#[derive(Debug)]
pub(super) struct Opcode {
    pub(super) encoding: Encoding,
    pub(super) number: u32,
    /// For [`Flat`], what follows the segment's name.
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) action: Action,
}

impl Opcode {
    pub(super) fn find(encoding: Encoding, number: u32) -> Option<&'static Self> {
        TABLE
            .iter()
            .find(|opcode| opcode.number == number && opcode.encoding == encoding)
    }
}

macro_rules! opcodes {
    ($($encoding:ident $number:literal $name:ident $shape:expr, $action:expr;)+) => {
        &[$(Opcode {
            encoding: $encoding,
            number: $number,
            name: stringify!($name),
            shape: $shape,
            action: $action,
        }),+]
    };
}

const NONE: Shape = [0; 5];
const UNARY: Shape = [1, 0, 1, 0, 0];
const BINARY: Shape = [1, 0, 1, 1, 0];
const TERNARY: Shape = [1, 0, 1, 1, 1];
const UNARY_64: Shape = [2, 0, 2, 0, 0];
const BINARY_64: Shape = [2, 0, 2, 2, 0];
const TEST: Shape = [0, 0, 1, 1, 0];
const TEST_LANES: Shape = [0, MASK, 1, 1, 0];

#[rustfmt::skip]
pub(super) static TABLE: &[Opcode] = opcodes! {
    Sop1  0x00  s_mov_b32           UNARY,                 Scalar(|a, _, scc| (a, scc));
    Sop1  0x01  s_mov_b64           UNARY_64,              Scalar(|a, _, scc| (a, scc));
    Sop1  0x20  s_and_saveexec_b32  UNARY,                 SaveExec(|a, exec| a & exec);
    Sop1  0x21  s_and_saveexec_b64  UNARY_64,              SaveExec(|a, exec| a & exec);
    Sop1  0x47  s_getpc_b64         [2, 0, 0, 0, 0],       Link;
    Sop1  0x48  s_setpc_b64         [0, 0, 2, 0, 0],       Link;
    Sop1  0x49  s_swappc_b64        UNARY_64,              Link;

    Sop2  0x00  s_add_u32           BINARY,                Scalar(|a, b, _| carry(a + b));
    Sop2  0x02  s_add_i32           BINARY,                Scalar(|a, b, _| signed(a, b, i32::overflowing_add));
    Sop2  0x03  s_sub_i32           BINARY,                Scalar(|a, b, _| signed(a, b, i32::overflowing_sub));
    Sop2  0x04  s_addc_u32          BINARY,                Scalar(|a, b, scc| carry(a + b + u64::from(scc)));
    Sop2  0x08  s_lshl_b32          BINARY,                Scalar(|a, b, _| nonzero(a << (b & 31) & 0xffff_ffff));
    Sop2  0x09  s_lshl_b64          [2, 0, 2, 1, 0],       Scalar(|a, b, _| nonzero(a << (b & 63)));
    Sop2  0x0a  s_lshr_b32          BINARY,                Scalar(|a, b, _| nonzero(a >> (b & 31)));
    Sop2  0x0f  s_lshl2_add_u32     BINARY,                Scalar(|a, b, _| carry((a << 2) + b));
    Sop2  0x16  s_and_b32           BINARY,                Scalar(|a, b, _| nonzero(a & b));
    Sop2  0x18  s_or_b32            BINARY,                Scalar(|a, b, _| nonzero(a | b));
    Sop2  0x19  s_or_b64            BINARY_64,             Scalar(|a, b, _| nonzero(a | b));
    Sop2  0x2c  s_mul_i32           BINARY,                Scalar(|a, b, scc| (a * b, scc));

    Sopc  0x06  s_cmp_eq_u32        TEST,                  Scalar(|a, b, _| (0, a == b));
    Sopc  0x07  s_cmp_lg_u32        TEST,                  Scalar(|a, b, _| (0, a != b));

    Sopk  0x00  s_movk_i32          [1, 0, 0, 1, 0],       Scalar(|_, k, scc| (k, scc));
    Sopk  0x03  s_cmpk_eq_i32       TEST,                  Scalar(|a, k, _| (0, a == k));
    Sopk  0x04  s_cmpk_lg_i32       TEST,                  Scalar(|a, k, _| (0, a != k));
    Sopk  0x18  s_waitcnt_vscnt     TEST,                  Nothing;

    Sopp  0x00  s_nop               NONE,                  Nothing;
    Sopp  0x05  s_clause            NONE,                  Nothing;
    Sopp  0x07  s_delay_alu         NONE,                  Nothing;
    Sopp  0x09  s_waitcnt           NONE,                  Nothing;
    Sopp  0x10  s_trap              NONE,                  Raise(ExceptionCode::QUEUE_WAVE_TRAP);
    Sopp  0x1f  s_code_end          NONE,                  Raise(ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION);
    Sopp  0x20  s_branch            NONE,                  Branch(|_| true);
    Sopp  0x21  s_cbranch_scc0      NONE,                  Branch(|wave| !wave.scc);
    Sopp  0x22  s_cbranch_scc1      NONE,                  Branch(|wave| wave.scc);
    Sopp  0x25  s_cbranch_execz     NONE,                  Branch(|wave| wave.exec() == 0);
    Sopp  0x30  s_endpgm            NONE,                  End;
    Sopp  0x3d  s_barrier           NONE,                  Barrier;

    Smem  0x00  s_load_b32          [1, 0, 2, 0, 1],       Transfer;
    Smem  0x01  s_load_b64          [2, 0, 2, 0, 1],       Transfer;
    Smem  0x02  s_load_b128         [4, 0, 2, 0, 1],       Transfer;
    Smem  0x03  s_load_b256         [8, 0, 2, 0, 1],       Transfer;
    Smem  0x04  s_load_b512         [16, 0, 2, 0, 1],      Transfer;

    Valu  0x04c v_cmp_gt_u32        TEST_LANES,            Compare(|a, b| a > b);
    Valu  0x0c9 v_cmpx_lt_u32       TEST,                  Narrow(|a, b| a < b);
    Valu  0x0cc v_cmpx_gt_u32       TEST,                  Narrow(|a, b| a > b);
    Valu  0x103 v_add_f32           BINARY,                Float(|a, b| a + b);
    Valu  0x108 v_mul_f32           BINARY,                Float(|a, b| a * b);
    Valu  0x118 v_lshlrev_b32       BINARY,                Vector(|a, b, _| b.wrapping_shl(a));
    Valu  0x119 v_lshrrev_b32       BINARY,                Vector(|a, b, _| b.wrapping_shr(a));
    Valu  0x11b v_and_b32           BINARY,                Vector(|a, b, _| a & b);
    Valu  0x11c v_or_b32            BINARY,                Vector(|a, b, _| a | b);
    Valu  0x120 v_add_co_ci_u32     [1, MASK, 1, 1, MASK], Wide(|a, b, c| carry(a + b + c));
    Valu  0x125 v_add_nc_u32        BINARY,                Vector(|a, b, _| a.wrapping_add(b));
    Valu  0x126 v_sub_nc_u32        BINARY,                Vector(|a, b, _| a.wrapping_sub(b));
    Valu  0x181 v_mov_b32           UNARY,                 Vector(|a, _, _| a);
    Valu  0x1b7 v_not_b32           UNARY,                 Vector(|a, _, _| !a);
    Valu  0x210 v_bfe_u32           TERNARY,               Vector(|a, b, c| a.wrapping_shr(b) & !u32::MAX.wrapping_shl(c));
    Valu  0x246 v_lshl_add_u32      TERNARY,               Vector(|a, b, c| a.wrapping_shl(b).wrapping_add(c));
    Valu  0x247 v_add_lshl_u32      TERNARY,               Vector(|a, b, c| a.wrapping_add(b).wrapping_shl(c));
    Valu  0x255 v_add3_u32          TERNARY,               Vector(|a, b, c| a.wrapping_add(b).wrapping_add(c));
    Valu  0x258 v_or3_b32           TERNARY,               Vector(|a, b, c| a | b | c);
    Valu  0x2fe v_mad_u64_u32       [2, MASK, 1, 1, 2],    Wide(|a, b, c| (a * b).overflowing_add(c));
    Valu  0x300 v_add_co_u32        [1, MASK, 1, 1, 0],    Wide(|a, b, _| carry(a + b));
    Valu  0x32c v_mul_lo_u32        BINARY,                Vector(|a, b, _| a.wrapping_mul(b));
    Valu  0x33c v_lshlrev_b64       [2, 0, 1, 2, 0],       Wide(|a, b, _| (b << (a & 63), false));

    Ds    0x0d  ds_store_b32        [0, 0, 1, 1, 0],       Transfer;
    Ds    0x36  ds_load_b32         [1, 0, 1, 0, 0],       Transfer;

    Flat  0x14  load_b32            [1, 0, 2, 0, 2],       Transfer;
    Flat  0x15  load_b64            [2, 0, 2, 0, 2],       Transfer;
    Flat  0x16  load_b96            [3, 0, 2, 0, 2],       Transfer;
    Flat  0x17  load_b128           [4, 0, 2, 0, 2],       Transfer;
    Flat  0x1a  store_b32           [0, 0, 2, 1, 2],       Transfer;
    Flat  0x1b  store_b64           [0, 0, 2, 2, 2],       Transfer;
    Flat  0x1c  store_b96           [0, 0, 2, 3, 2],       Transfer;
    Flat  0x1d  store_b128          [0, 0, 2, 4, 2],       Transfer;

    Mubuf 0x2b  buffer_gl0_inv      NONE,                  Nothing;
};

/// What may be half of a VOPD instruction: its number there, and its number in VOP3.
pub(super) const DUAL: [(u32, u32); 6] = [
    (3, 0x108),
    (4, 0x103),
    (8, 0x181),
    (16, 0x125),
    (17, 0x118),
    (18, 0x11b),
];

fn carry(sum: u64) -> (u64, bool) {
    (sum, sum >> 32 != 0)
}

fn nonzero(result: u64) -> (u64, bool) {
    (result, result != 0)
}

fn signed(a: u64, b: u64, operation: fn(i32, i32) -> (i32, bool)) -> (u64, bool) {
    let (result, overflow) = operation(a as i32, b as i32);
    (result as u64, overflow)
}
