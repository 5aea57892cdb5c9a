// The trap handler, for gfx9 to gfx12. A wave that cannot go on leaves a record of where and why,
// tells the driver, and halts.
//
// The driver's own handler jumps here with:
//
//   ttmp[0:1]    the wave's PC in 48 bits, and above it the number that `s_trap` gave
//   ttmp12       STATUS, or on gfx12 STATE_PRIV, as it was before the trap
//   ttmp[14:15]  the table of records: 64 bits for each doorbell
//
// ttmp2 to ttmp5 are free. A record is the PC, with the mask of exceptions from bit 48 up. It is one
// store, so of several waves that trap together, one's record is left whole.

.set GFX, .amdgcn.gfx_generation_number
.set MINOR, .amdgcn.gfx_generation_minor

// The driver's masks of exceptions
.set ABORT, 1 << 0
.set TRAP, 1 << 1
.set MATH_ERROR, 1 << 2
.set ILLEGAL_INSTRUCTION, 1 << 3
.set MEMORY_VIOLATION, 1 << 4
.set APERTURE_VIOLATION, 1 << 5

// LLVM's numbers for `s_trap`
.set ID_ABORT, 2
.set ID_DEBUG, 3
// The loader puts this one at the start of the function that reports a failed assert.
.set ID_ASSERT, 14
// In a record's mask, and not the driver's
.set FAILED_ASSERT, 1 << 15

.set DOORBELL_BITS, 10
.set STATUS_NO_VGPRS, 24

.if GFX >= 12
	.set ID_FIELD, 28 | 4 << 16
	.set FLAG_MEM_VIOL, 4
	.set FLAG_ILLEGAL_INST, 6
	.set FLAG_HOST_TRAP, 7
	.set FLAG_XNACK_ERROR, 12
	.set HALT, 14
.else
	.set ID_FIELD, 16 | 8 << 16
	.set FLAG_MEM_VIOL, 8
	.set FLAG_ILLEGAL_INST, 11
	.set FLAG_XNACK_ERROR, 28
	.set HALT, 13
.endif

// Goes to `stop` with this mask, if a bit of the wave's flags is set.
.macro stop_if flag, mask
	s_mov_b32 ttmp4, \mask
	s_bitcmp1_b32 ttmp3, \flag
	s_cbranch_scc1 stop
.endm

// Waits for every load, store and message.
.macro drain
.if GFX >= 12
	s_wait_idle
.else
	s_waitcnt 0
.if GFX >= 10
	s_waitcnt_vscnt null, 0
.endif
.endif
.endm

.text
	s_bfe_u32 ttmp2, ttmp1, ID_FIELD
.if GFX >= 12
	s_getreg_b32 ttmp3, hwreg(HW_REG_WAVE_EXCP_FLAG_PRIV)
.else
	s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS)
.endif
	stop_if FLAG_XNACK_ERROR, MEMORY_VIOLATION
	stop_if FLAG_MEM_VIOL, APERTURE_VIOLATION
	stop_if FLAG_ILLEGAL_INST, ILLEGAL_INSTRUCTION

	// A profiler's sample is no fault of the wave's.
.if GFX >= 12
	s_bitcmp1_b32 ttmp3, FLAG_HOST_TRAP
	s_cbranch_scc0 no_sample
	s_setreg_imm32_b32 hwreg(HW_REG_WAVE_EXCP_FLAG_PRIV, FLAG_HOST_TRAP, 1), 0
	s_branch leave
no_sample:
.else
	s_bitcmp1_b32 ttmp1, 24
	s_cbranch_scc1 leave
.endif

	s_cmp_eq_u32 ttmp2, ID_DEBUG
	s_cbranch_scc1 step_over
	s_cmp_eq_u32 ttmp2, ID_ABORT
	s_cselect_b32 ttmp4, ABORT, TRAP
	// With no `s_trap`, what is left is an exception that MODE enables.
	s_cmp_eq_u32 ttmp2, 0
	s_cselect_b32 ttmp4, MATH_ERROR, ttmp4
	s_cmp_lg_u32 ttmp2, ID_ASSERT
	s_cbranch_scc1 stop

	// The place that matters is the call, which is just before the return address.
	s_sub_u32 ttmp0, s30, 4
	s_subb_u32 ttmp1, s31, 0
	s_mov_b32 ttmp4, ABORT | FAILED_ASSERT

stop:
	// The wave never runs again, so its registers are free once nothing is on its way to them.
	drain
.if GFX >= 11
	s_sendmsg_rtn_b32 ttmp5, sendmsg(MSG_RTN_GET_DOORBELL)
	drain
.else
	// The answer replaces EXEC_LO, and has no top bit.
	s_mov_b32 exec_lo, 1 << 31
	s_sendmsg sendmsg(MSG_GET_DOORBELL)
await_doorbell:
	s_nop 7
	s_bitcmp1_b32 exec_lo, 31
	s_cbranch_scc1 await_doorbell
	s_mov_b32 ttmp5, exec_lo
.endif
	s_and_b32 ttmp5, ttmp5, (1 << DOORBELL_BITS) - 1

.if GFX >= 11
	// A wave that is about to end may have given its vector registers back.
	s_getreg_b32 ttmp2, hwreg(HW_REG_STATUS)
	s_bitcmp1_b32 ttmp2, STATUS_NO_VGPRS
	s_cbranch_scc1 report
.endif
.if GFX <= 10
	// After an arithmetic exception, vector instructions need this first.
	v_clrexcp
.endif
	s_mov_b64 exec, 1
	s_pack_ll_b32_b16 ttmp2, ttmp1, ttmp4
	s_lshl_b32 ttmp3, ttmp5, 3
	s_nop 4
	v_mov_b32 v0, ttmp0
	v_mov_b32 v1, ttmp2
	v_mov_b32 v2, ttmp3
.if GFX >= 12
	global_store_b64 v2, v[0:1], ttmp[14:15] scope:SCOPE_SYS
.elseif GFX == 9 && MINOR >= 4
	global_store_dwordx2 v2, v[0:1], ttmp[14:15] sc0 sc1
.else
	global_store_dwordx2 v2, v[0:1], ttmp[14:15] glc slc
.endif
	drain

report:
	// The driver reports a page fault itself, and with its address.
	s_cmp_eq_u32 ttmp4, MEMORY_VIOLATION
	s_cbranch_scc1 halt
	s_andn2_b32 ttmp4, ttmp4, FAILED_ASSERT
	s_lshl_b32 ttmp4, ttmp4, DOORBELL_BITS
	s_or_b32 m0, ttmp4, ttmp5
	s_nop 0
	s_sendmsg sendmsg(MSG_INTERRUPT)
	drain

halt:
	// A wave cannot be preempted inside the handler, nor if it is halted at `s_endpgm`.
	s_bitset1_b32 ttmp12, HALT
	s_getpc_b64 ttmp[0:1]
here:
	s_add_u32 ttmp0, ttmp0, parked - here
	s_addc_u32 ttmp1, ttmp1, 0
	s_branch leave

step_over:
	s_add_u32 ttmp0, ttmp0, 4
	s_addc_u32 ttmp1, ttmp1, 0

leave:
	s_and_b32 ttmp1, ttmp1, 0xffff
	// Chips that can replay an access: the driver's handler has moved that state out of IB_STS.
.if GFX == 9
.if MINOR >= 4
	s_lshr_b32 ttmp2, ttmp13, 26
.else
	s_lshr_b32 ttmp2, ttmp11, 26
.endif
	s_lshl_b32 ttmp2, ttmp2, 15
	s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.elseif GFX == 10 && MINOR < 3
	s_bfe_u32 ttmp2, ttmp11, 24 | 7 << 16
	s_lshr_b32 ttmp3, ttmp11, 31
	s_lshl_b32 ttmp2, ttmp2, 15
	s_lshl_b32 ttmp3, ttmp3, 25
	s_or_b32 ttmp2, ttmp2, ttmp3
	s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.endif

	// EXECZ and VCCZ follow only from a write to their registers.
	s_and_b64 exec, exec, exec
	s_and_b64 vcc, vcc, vcc
	// The rest may have been changed by the scheduler, or by another wave at a barrier.
.if GFX >= 12
	s_lshr_b32 ttmp2, ttmp12, 9
	s_setreg_b32 hwreg(HW_REG_WAVE_STATE_PRIV, 9, 7), ttmp2
.elseif GFX == 9
	s_lshr_b32 ttmp2, ttmp12, 3
	s_setreg_b32 hwreg(HW_REG_STATUS, 3, 29), ttmp2
	s_nop 2
	s_setreg_b32 hwreg(HW_REG_STATUS, 0, 1), ttmp12
.else
	s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
.endif
	s_rfe_b64 ttmp[0:1]

parked:
	s_sethalt 1
	s_branch parked
