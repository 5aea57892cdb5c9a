// What a process does to itself once HIP has started.
#include <sys/wait.h>

static bool succeeds(pid_t child)
{
	int status;

	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static pid_t start_check(const char *name, int input)
{
	pid_t child = fork();

	if (child == 0) {
		dup2(input, STDIN_FILENO);
		execl("/proc/self/exe", "api", name, nullptr);
		_exit(127);
	}
	return child;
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

	EXPECT(succeeds(start_check("host_memory", STDIN_FILENO)) && works(gpu.data));
}

// The other half of `ipc`, in the child. The handle comes on standard input.
NAMED_CHECK(ipc_child)
{
	hipIpcMemHandle_t handle;
	void *memory;

	EXPECT(read(STDIN_FILENO, &handle, sizeof(handle)) == sizeof(handle));
	HIP(hipIpcOpenMemHandle(&memory, handle, hipIpcMemLazyEnablePeerAccess));
	step(memory, 3000, 8);
	HIP(hipDeviceSynchronize());
	HIP(hipIpcCloseMemHandle(memory));
}

// Another process changes a small buffer, and not its neighbour.
NAMED_CHECK(ipc)
{
	Words words = pattern(3000);
	Device<u32> neighbour(words), gpu(words);
	hipIpcMemHandle_t handle;
	int ends[2];

	HIP(hipDeviceSynchronize());
	HIP(hipIpcGetMemHandle(&handle, gpu.data));
	EXPECT(!pipe(ends) && write(ends[1], &handle, sizeof(handle)) == sizeof(handle));
	EXPECT(succeeds(start_check("ipc_child", ends[0])));
	close(ends[0]), close(ends[1]);
	EXPECT(gpu.get() == stepped(words, 8) && neighbour.get() == words);
}

// The other half of `exit_while_busy`. It frees nothing, and waits for nothing.
NAMED_CHECK(busy_child)
{
	hipStream_t stream;
	void *gpu, *host;

	HIP(hipStreamCreate(&stream));
	HIP(hipMalloc(&gpu, MIB));
	HIP(hipHostMalloc(&host, MIB));
	for (u32 turn = 0; turn < 20; turn++) {
		step(gpu, 20000, turn, stream);
		HIP(hipMemcpyAsync(host, gpu, MIB, hipMemcpyDeviceToHost, stream));
	}
	exit(0);
}

NAMED_CHECK(exit_while_busy)
{
	Device<u32> gpu(1000);

	EXPECT(succeeds(start_check("busy_child", STDIN_FILENO)) && works(gpu.data));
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
