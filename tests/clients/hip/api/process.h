// What a process does to itself once HIP has started.
#include <sys/wait.h>

static bool succeeds(pid_t child)
{
	int status;

	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// The parent's first write to a page after a fork may move it, and the GPU must follow.
CHECK(fork)
{
	Words words = pattern(5000), heap(50000);
	Device<u32> gpu(words);
	Pinned<u32> pinned(5000);
	void *alias = registered(heap.data() + 20000, 20000);
	int ends[2];
	char byte;

	EXPECT(!pipe(ends));
	step(gpu.data, gpu.size, 1);
	pid_t child = fork();
	if (child == 0) {
		close(ends[1]);
		_exit(read(ends[0], &byte, 1));
	}
	EXPECT(is_shared(pinned.data, pinned.data, 5000) && is_shared(heap.data() + 20000, alias, 5000));
	close(ends[0]), close(ends[1]);
	EXPECT(succeeds(child));
	EXPECT(is_shared(pinned.data, pinned.data, 5000) && is_shared(heap.data() + 20000, alias, 5000));
	step(gpu.data, gpu.size, 2);
	EXPECT(gpu.get() == stepped(stepped(words, 1), 2));
	EXPECT(system("exit 3") == 3 << 8);
	HIP(hipHostUnregister(heap.data() + 20000));
}

// The child starts a HIP of its own, while the parent's lives.
NAMED_CHECK(fork_and_exec)
{
	Device<u32> gpu(1000);
	pid_t child = fork();

	if (child == 0) {
		execl("/proc/self/exe", "api", "host_memory", nullptr);
		_exit(127);
	}
	EXPECT(succeeds(child) && works(gpu.data));
}

CHECK(device_reset)
{
	for (int again = 0; again < 2; again++) {
		hipStream_t stream;
		void *memory;

		HIP(hipStreamCreate(&stream));
		HIP(hipMalloc(&memory, MIB));
		step(memory, 1000, 1, stream);
		EXPECT(works(memory));
		HIP(hipDeviceReset());
	}
	Device<u32> gpu(1000);
	EXPECT(works(gpu.data));
}
