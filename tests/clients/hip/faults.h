// Kernels that end their process, or at least their queue.

__global__ void store(u32 *data, size_t index) { data[index] = 1; }

__global__ void unknown_instruction()
{
#ifdef __HIP_DEVICE_COMPILE__
	asm volatile(".long 0xbfff0000");
#endif
}

NAMED_CHECK(stray_store)
{
	Device<u32> buffer(1 << 20);

	printf("the buffer is at %p\n", buffer.data);
	store<<<1, 1>>>(buffer.data, 1ul << 32);
}

NAMED_CHECK(unknown_instruction) { unknown_instruction<<<1, 1>>>(); }
