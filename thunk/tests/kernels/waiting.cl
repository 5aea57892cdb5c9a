// Kernels that cannot end until something else has run.

#define LOAD(word) __opencl_atomic_load(word, memory_order_acquire, memory_scope_all_svm_devices)
#define ADD(word, value) \
	__opencl_atomic_fetch_add(word, value, memory_order_acq_rel, memory_scope_all_svm_devices)

// The first group waits for the last, with plain loads and a fence as in HIP's __threadfence().
kernel void await_last(global uint *word, uint last)
{
	if (__builtin_amdgcn_workgroup_id_x() == last)
		*word = 1;
	while (__builtin_amdgcn_workgroup_id_x() == 0 && !*word)
		__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
}

// Each work-item counts itself in words[0], waits until that reaches `total`, and counts itself again
// in words[1].
kernel void meet(global atomic_uint *words, uint total)
{
	ADD(&words[0], 1);
	while (LOAD(&words[0]) < total)
		;
	ADD(&words[1], 1);
}
