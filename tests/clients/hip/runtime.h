// What the runtime does with kernels of its own, and how queues wait for each other.

CHECK(fills_and_copies)
{
	auto cpu = random_bits<u8>(300000);
	Device<u8> gpu(cpu);
	struct { size_t to, from, size; } copies[] = {
		{ 1, 100002, 1 }, { 3, 100000, 77 }, { 4096, 150001, 70001 }, { 80013, 200013, 16400 }, { 256, 262144, 4096 },
	};

	for (auto [to, from, size] : copies) {
		HIP(hipMemset(gpu.data + from + size / 2, (u8)size, size / 3 + 1));
		memset(&cpu[from + size / 2], (u8)size, size / 3 + 1);
		HIP(hipMemcpy(gpu.data + to, gpu.data + from, size, hipMemcpyDeviceToDevice));
		memcpy(&cpu[to], &cpu[from], size);
	}
	HIP(hipMemsetD32(gpu.data + 120004, 0x01020304, 1001));
	std::fill_n((u32 *)&cpu[120004], 1001, 0x01020304);
	HIP(hipMemcpy2D(gpu.data + 130001, 100, gpu.data + 7, 64, 33, 20, hipMemcpyDeviceToDevice));
	for (int row = 0; row < 20; row++)
		memcpy(&cpu[130001 + 100 * row], &cpu[7 + 64 * row], 33);
	EXPECT(gpu.get() == cpu);
}

__constant__ u32 factor;
__device__ u32 total = 5;

__global__ void step(u32 *data, u32 addend)
{
	u32 i = blockIdx.x * blockDim.x + threadIdx.x;

	data[i] = data[i] * factor + addend;
	if (i == 0)
		total += addend;
}

// Two streams take turns at a buffer, and the order shows in the result.
CHECK(streams_and_events)
{
	auto cpu = random_bits<u32>(4096);
	Device<u32> gpu(cpu);
	hipEvent_t events[7];
	hipStream_t streams[2];
	float milliseconds;
	u32 three = 3, sum;

	HIP(hipMemcpyToSymbol(HIP_SYMBOL(factor), &three, sizeof(three)));
	for (hipStream_t &stream : streams)
		HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	for (hipEvent_t &event : events)
		HIP(hipEventCreate(&event));
	HIP(hipEventRecord(events[0], streams[0]));
	for (u32 turn = 1; turn < 7; turn++) {
		HIP(hipStreamWaitEvent(streams[turn % 2], events[turn - 1], 0));
		step<<<16, 256, 0, streams[turn % 2]>>>(gpu.data, turn);
		HIP(hipEventRecord(events[turn], streams[turn % 2]));
		for (u32 &word : cpu)
			word = word * 3 + turn;
	}
	HIP(hipEventSynchronize(events[6]));
	EXPECT(gpu.get() == cpu);
	HIP(hipMemcpyFromSymbol(&sum, HIP_SYMBOL(total), sizeof(sum)));
	EXPECT(sum == 5 + 21);
	HIP(hipEventElapsedTime(&milliseconds, events[0], events[6]));
	EXPECT(milliseconds > 0 && milliseconds < 1e6);
	for (hipEvent_t event : events)
		HIP(hipEventDestroy(event));
	for (hipStream_t stream : streams)
		HIP(hipStreamDestroy(stream));
}

__global__ void relay(volatile u32 *word, u32 awaited)
{
	for (u64 start = wall_clock64(); wall_clock64() - start < 1000;)
		;
	while (*word != awaited)
		;
	*word = awaited + 1;
}

// The first kernel waits for the second, which waits for the CPU.
CHECK(waiting_kernels)
{
	hipStream_t streams[2];
	u32 *word;

	HIP(hipHostMalloc(&word, sizeof(*word), hipHostMallocCoherent));
	*word = 0;
	for (hipStream_t &stream : streams)
		HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	relay<<<1, 1, 0, streams[0]>>>(word, 2);
	relay<<<1, 1, 0, streams[1]>>>(word, 1);
	EXPECT(hipStreamQuery(streams[0]) == hipErrorNotReady && hipStreamQuery(streams[1]) == hipErrorNotReady);
	(void)hipGetLastError();
	__atomic_store_n(word, 1, __ATOMIC_RELEASE);
	for (hipStream_t stream : streams) {
		HIP(hipStreamSynchronize(stream));
		HIP(hipStreamDestroy(stream));
	}
	EXPECT(*word == 3);
	HIP(hipHostFree(word));
}

__global__ void pass_on(u32 *words, u32 *out)
{
	u32 i = blockIdx.x * blockDim.x + threadIdx.x;

	words[i] = 3 * i;
	cooperative_groups::this_grid().sync();
	out[i] = words[1023 - i];
}

NAMED_CHECK(cooperative_launch)
{
	Device<u32> words(1024), out(1024);
	void *arguments[] = { &words.data, &out.data };
	u32 i = 1024;

	HIP(hipLaunchCooperativeKernel((void *)pass_on, 16, 64, arguments, 0, nullptr));
	for (u32 word : out.get())
		EXPECT(word == 3 * --i);
}

__global__ void greet(double value)
{
	if (threadIdx.x % 33 == 1)
		printf("%s from %u.%u: %.2f %lld\n", "hello", (u32)blockIdx.x, (u32)threadIdx.x, value, -(1ll << 40));
	assert(value > 0);
}

// These two call the host, and so need PCIe atomics.
NAMED_CHECK(printf) { greet<<<2, 64>>>(2.5); }
NAMED_CHECK(assert) { greet<<<1, 1>>>(-1); }
