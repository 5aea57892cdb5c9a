// Opcodes and operands that the project's kernels lack, and lines that the tests run.
// `cargo lab gpu_code::listing` assembles this for each size of wave.

.if LANES == 32
	s_and_saveexec_b32 s0, s2
	s_setpc_b64 s[0:1]
	s_swappc_b64 s[0:1], s[0:1]
	s_mov_b64 s[0:1], src_shared_base
	s_mov_b32 vcc_hi, exec_hi
	s_add_u32 s0, s2, s3
	s_add_i32 s0, s2, s3
	s_sub_i32 s0, s2, s3
	s_lshl_b32 s0, s2, s3
	s_or_b64 s[0:1], s[0:1], s[2:3]
	s_cmp_eq_u32 s2, s3
	s_movk_i32 s0, 0xfffe
	s_cmpk_eq_i32 s2, 0xfffe
	s_nop 0x41
	s_trap 2
	s_code_end
	s_branch -1
	s_cbranch_scc0 1
	s_waitcnt vmcnt(63) expcnt(7) lgkmcnt(63)
	s_delay_alu 0
	s_delay_alu instid0(TRANS32_DEP_3) | instid1(FMA_ACCUM_CYCLE_1)
	s_load_b256 s[8:15], s[0:1], s2 offset:0x10 glc dlc
	s_load_b32 s0, s[0:1], s2
	s_load_b32 s0, s[0:1], -4

	v_cmp_gt_u32_e32 vcc_lo, v1, v2
	v_cmp_gt_u32_e64 s0, v1, v2
	v_cmpx_lt_u32_e32 v1, v2
	v_add_co_ci_u32_e32 v0, vcc_lo, v1, v2, vcc_lo
	v_mul_f32_e32 v0, -0.5, v2
	v_mul_f32_e64 v0, 4.0, 0.15915494
	v_lshrrev_b32_e32 v0, v1, v2
	v_or_b32_e32 v0, v1, v2
	v_sub_nc_u32_e32 v0, v1, v2
	v_add3_u32 v0, 0x1234, v1, 0x1234
	v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0
	v_dual_mul_f32 v0, v1, v2 :: v_dual_add_nc_u32 v1, v2, v3
	v_dual_add_f32 v1, v1, v2 :: v_dual_and_b32 v0, 0x3ff, v3
	v_dual_mov_b32 v0, 0x100 :: v_dual_lshlrev_b32 v1, 0x100, v3

	global_load_b64 v[0:1], v[2:3], off offset:-8 glc slc dlc
	global_load_b96 v[0:2], v3, s[0:1]
	flat_load_b128 v[0:3], v[4:5] offset:4095
	scratch_load_b32 v0, v1, off
	scratch_store_b32 v0, v1, s2
	scratch_store_b64 off, v[0:1], off offset:8
.else
	s_and_saveexec_b64 s[0:1], s[2:3]
	s_or_b64 exec, exec, vcc
	v_cmp_gt_u32_e32 vcc, v1, v2
	v_add_co_ci_u32_e64 v0, s[0:1], v1, v2, s[2:3]
.endif
