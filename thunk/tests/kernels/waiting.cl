// Kernels that cannot end until something else has run.

#define LOAD(word) __opencl_atomic_load(word, memory_order_acquire, memory_scope_all_svm_devices)
#define ADD(word, value) \
	__opencl_atomic_fetch_add(word, value, memory_order_acq_rel, memory_scope_all_svm_devices)

// Each work-item counts itself in words[0], waits until that reaches `total`, and counts itself again
// in words[1].
kernel void meet(global atomic_uint *words, uint total)
{
	ADD(&words[0], 1);
	while (LOAD(&words[0]) < total)
		;
	ADD(&words[1], 1);
}
