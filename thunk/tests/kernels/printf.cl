// OpenCL's printf, which is always buffered.

// The device library's part: claims room after the buffer's two counts, if there is any.
global char *__printf_alloc(uint bytes)
{
	global uint *buffer = ((global uint *constant *)__builtin_amdgcn_implicitarg_ptr())[9];
	uint used = __atomic_load_n(buffer, __ATOMIC_RELAXED);

	do
		if (used + bytes > buffer[1])
			return 0;
	while (!__scoped_atomic_compare_exchange_n(buffer, &used, used + bytes, false, __ATOMIC_RELAXED,
						   __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE));
	return (global char *)(buffer + 2) + used;
}

kernel void kinds(int i, float f)
{
	printf("int: %d|%5u|%-4x|%03hhd|%ld|%c|100%%\n", -i, i, 255, (char)-i, -(long)i << 32, 'a' + i);
	printf("float: %.2f %e [%6s] [%.2s]\n", f, f, "texts", "texts");
	printf("vector: %v4hld %.1v3hlf %v2hhx\n", (int4)(1, 2, 3, i), (float3)(f, 1, 2), (uchar2)(1, 254));
}

kernel void numbers(uint first)
{
	printf("%u\n", first + __builtin_amdgcn_workitem_id_x());
}

kernel void floods(uint times)
{
	for (uint i = 0; i < times; i++)
		printf("%v16lu\n", (ulong16)i);
}

kernel void last_words(void)
{
	printf("so far\n");
	__builtin_trap();
}
