//! Instructions that steer the wave, or move values between its lanes and registers.

use super::{Opcode, procedures};
use crate::execute::{Step, Trap, Unit};
use crate::instruction::Operation;

#[rustfmt::skip]
pub(super) const SOPP: &[Opcode] = procedures! {
    0  nop                        () = nothing;
    2  sethalt                    () = |unit, op| unit.halt_if(op.immediate & 1 != 0);
    3  sleep                      () = |unit, _| unit.sleep();
    4  set_inst_prefetch_distance () = nothing;
    5  clause                     () = nothing;
    7  delay_alu                  () = nothing;
    8  waitcnt_depctr             () = nothing;
    9  waitcnt                    () = nothing;
    10 wait_idle                  () = nothing;
    16 trap                       () = |_, op| Err(Trap::Software(op.immediate as u8));
    17 round_mode                 () = |unit, op| unit.set_mode(0, op.immediate);
    18 denorm_mode                () = |unit, op| unit.set_mode(4, op.immediate);
    31 code_end                   () = |_, _| Err(Trap::illegal("is past the end of the code"));
    32 branch                     () = |unit, op| unit.branch_if(op, true);
    33 cbranch_scc0               () = |unit, op| unit.branch_if(op, !unit.wave.scc);
    34 cbranch_scc1               () = |unit, op| unit.branch_if(op, unit.wave.scc);
    35 cbranch_vccz               () = |unit, op| unit.branch_if(op, unit.wave.vcc() == 0);
    36 cbranch_vccnz              () = |unit, op| unit.branch_if(op, unit.wave.vcc() != 0);
    37 cbranch_execz              () = |unit, op| unit.branch_if(op, unit.wave.exec() == 0);
    38 cbranch_execnz             () = |unit, op| unit.branch_if(op, unit.wave.exec() != 0);
    // No debugger is attached.
    39 cbranch_cdbgsys            () = nothing;
    40 cbranch_cdbguser           () = nothing;
    41 cbranch_cdbgsys_or_user    () = nothing;
    42 cbranch_cdbgsys_and_user   () = nothing;
    48 endpgm                     () = |unit, _| unit.end();
    52 wakeup                     () = nothing;
    53 setprio                    () = nothing;
    54 sendmsg                    () = |unit, op| unit.send_message(op);
    56 incperflevel               () = nothing;
    57 decperflevel               () = nothing;
    58 ttracedata                 () = nothing;
    59 ttracedata_imm             () = nothing;
    60 icache_inv                 () = |unit, _| unit.forget_code();
    61 barrier                    () = |unit, _| unit.await_barrier();
};

/// A source here is in the destination's field.
#[rustfmt::skip]
pub(super) const SOPK: &[Opcode] = procedures! {
    1  version          ()        = nothing;
    17 getreg_b32       () -> B32 = |unit, op| unit.get_register(op);
    18 setreg_b32       (B32)     = |unit, op| unit.set_register(op);
    19 setreg_imm32_b32 (B32)     = |unit, op| unit.set_register(op);
    20 call_b64         () -> B64 = |unit, op| unit.link(op).and_then(|()| unit.branch_if(op, true));
    24 waitcnt_vscnt    (B32)     = nothing;
    25 waitcnt_vmcnt    (B32)     = nothing;
    26 waitcnt_expcnt   (B32)     = nothing;
    27 waitcnt_lgkmcnt  (B32)     = nothing;
};

#[rustfmt::skip]
pub(super) const SOP1: &[Opcode] = procedures! {
    32 and_saveexec_b32      (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| a & exec);
    33 and_saveexec_b64      (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| a & exec);
    34 or_saveexec_b32       (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| a | exec);
    35 or_saveexec_b64       (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| a | exec);
    36 xor_saveexec_b32      (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| a ^ exec);
    37 xor_saveexec_b64      (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| a ^ exec);
    38 nand_saveexec_b32     (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| !(a & exec));
    39 nand_saveexec_b64     (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| !(a & exec));
    40 nor_saveexec_b32      (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| !(a | exec));
    41 nor_saveexec_b64      (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| !(a | exec));
    42 xnor_saveexec_b32     (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| !(a ^ exec));
    43 xnor_saveexec_b64     (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| !(a ^ exec));
    44 and_not0_saveexec_b32 (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| !a & exec);
    45 and_not0_saveexec_b64 (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| !a & exec);
    46 or_not0_saveexec_b32  (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| !a | exec);
    47 or_not0_saveexec_b64  (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| !a | exec);
    48 and_not1_saveexec_b32 (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| a & !exec);
    49 and_not1_saveexec_b64 (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| a & !exec);
    50 or_not1_saveexec_b32  (B32) -> B32 = |unit, op| unit.save_exec(op, |a, exec| a | !exec);
    51 or_not1_saveexec_b64  (B64) -> B64 = |unit, op| unit.save_exec(op, |a, exec| a | !exec);
    52 and_not0_wrexec_b32   (B32) -> B32 = |unit, op| unit.write_exec(op, |a, exec| !a & exec);
    53 and_not0_wrexec_b64   (B64) -> B64 = |unit, op| unit.write_exec(op, |a, exec| !a & exec);
    54 and_not1_wrexec_b32   (B32) -> B32 = |unit, op| unit.write_exec(op, |a, exec| a & !exec);
    55 and_not1_wrexec_b64   (B64) -> B64 = |unit, op| unit.write_exec(op, |a, exec| a & !exec);
    64 movrels_b32           (B32) -> B32 = |unit, op| unit.move_scalar(op, 0, unit.wave.m0());
    65 movrels_b64           (B64) -> B64 = |unit, op| unit.move_scalar(op, 0, unit.wave.m0());
    66 movreld_b32           (B32) -> B32 = |unit, op| unit.move_scalar(op, unit.wave.m0(), 0);
    67 movreld_b64           (B64) -> B64 = |unit, op| unit.move_scalar(op, unit.wave.m0(), 0);
    71 getpc_b64             () -> B64    = |unit, op| unit.link(op);
    72 setpc_b64             (B64)        = |unit, op| unit.jump(op);
    73 swappc_b64            (B64) -> B64 = |unit, op| unit.jump(op);
    74 rfe_b64               (B64)        = |unit, op| unit.leave_handler(op);
    76 sendmsg_rtn_b32       () -> B32    = |unit, op| unit.ask(op);
    77 sendmsg_rtn_b64       () -> B64    = |unit, op| unit.ask(op);
};

#[rustfmt::skip]
pub(super) const VALU: &[Opcode] = procedures! {
    0x100 illegal           ()                     = |_, _| Err(Trap::illegal("is illegal"));
    0x180 nop               ()                     = nothing;
    0x19b pipeflush         ()                     = nothing;
    0x182 readfirstlane_b32 (B32) -> B32           = |unit, op| unit.read_lane(op, unit.wave.exec().trailing_zeros());
    0x360 readlane_b32      (B32, B32) -> B32      = |unit, op| unit.read_lane(op, unit.wave.scalar(&op.sources[1]) as u32);
    0x361 writelane_b32     (B32, B32) -> B32      = |unit, op| unit.write_lane(op);
    0x25b permlane16_b32    (B32, B32, B32) -> B32 = |unit, op| unit.permute_rows(op, 0);
    0x25c permlanex16_b32   (B32, B32, B32) -> B32 = |unit, op| unit.permute_rows(op, 16);
    0x1e7 permlane64_b32    (B32) -> B32           = |unit, op| unit.exchange_halves(op);
    0x1c2 movreld_b32       (B32) -> B32           = |unit, op| unit.move_vector(op, unit.wave.m0(), 0);
    0x1c3 movrels_b32       (B32) -> B32           = |unit, op| unit.move_vector(op, 0, unit.wave.m0());
    0x1c4 movrelsd_b32      (B32) -> B32           = |unit, op| unit.move_vector(op, unit.wave.m0(), unit.wave.m0());
    0x1e5 swap_b32          (B32) -> B32           = |unit, op| unit.swap(op);
    0x1e6 swap_b16          (B16) -> B16           = |unit, op| unit.swap(op);
};

/// It concerns only timing, caches or profiling.
pub(super) fn nothing(_: &mut Unit, _: &Operation) -> Step {
    Ok(())
}
