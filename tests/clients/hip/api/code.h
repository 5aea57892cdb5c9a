// Code that is loaded or compiled as the program runs, and kernels that need a stack or a heap.
#include <filesystem>
#include <fstream>
#include <hip/hiprtc.h>

#if HIP_VERSION_MAJOR > 5 && !defined(__HIP_DEVICE_COMPILE__)
#pragma comment(lib, "hiprtc")
#endif

// Launches a module's `add` on 64 words.
static void launch_add(hipModule_t module, u32 *data)
{
	void *arguments[] = { &data };
	hipFunction_t add;

	HIP(hipModuleGetFunction(&add, module, "add"));
	HIP(hipModuleLaunchKernel(add, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
	HIP(hipDeviceSynchronize());
}

// Two copies are loaded at a time. Each has its own variables, whatever was at their address before.
CHECK(modules)
{
	std::ifstream file(std::filesystem::read_symlink("/proc/self/exe").replace_filename("module"));
	std::vector<char> image(std::istreambuf_iterator<char>(file), {});
	Device<u32> gpu(64);
	u32 wanted = 0;

	if (!EXPECT(!image.empty()))
		return;
	for (u32 turn = 0; turn < 10; turn++) {
		hipModule_t changed, fresh;
		hipFunction_t absent;
		void *addend;
		size_t size;

		HIP(hipModuleLoadData(&changed, image.data()));
		HIP(hipModuleLoadData(&fresh, image.data()));
		REFUSED(hipModuleGetFunction(&absent, fresh, "absent"), hipErrorNotFound);
		HIP(hipModuleGetGlobal(&addend, &size, changed, "addend"));
		EXPECT(size == 4 && get(addend, 1)[0] == 7);
		put(addend, { 100 * turn });
		launch_add(changed, gpu.data);
		HIP(hipModuleUnload(changed));
		launch_add(fresh, gpu.data);
		launch_add(fresh, gpu.data);
		HIP(hipModuleUnload(fresh));
		wanted += 100 * turn + 7 + 8;
	}
	EXPECT(gpu.get() == Words(64, wanted));
}

NAMED_CHECK(hiprtc)
{
	const char *source = "extern \"C\" __global__ void add(unsigned *data) { data[threadIdx.x] += threadIdx.x; }";
	Words wanted(64);
	Device<u32> gpu(64);
	hipDeviceProp_t properties;
	hiprtcProgram program;
	hipModule_t module;
	size_t size = 0;

	// To ask for itself, hiprtc wants a link that only HIP's development package has.
	HIP(hipGetDeviceProperties(&properties, 0));
	std::string chip = std::string("--offload-arch=") + properties.gcnArchName;
	const char *options[] = { chip.c_str() };

	EXPECT(!hiprtcCreateProgram(&program, source, "add.hip", 0, nullptr, nullptr));
	if (!EXPECT(!hiprtcCompileProgram(program, 1, options) && !hiprtcGetCodeSize(program, &size))) {
		hiprtcGetProgramLogSize(program, &size);
		std::vector<char> log(size + 1);
		hiprtcGetProgramLog(program, log.data());
		puts(log.data());
		return;
	}
	std::vector<char> image(size);
	EXPECT(!hiprtcGetCode(program, image.data()) && !hiprtcDestroyProgram(&program));
	HIP(hipModuleLoadData(&module, image.data()));
	launch_add(module, gpu.data);
	HIP(hipModuleUnload(module));
	std::iota(wanted.begin(), wanted.end(), 0);
	EXPECT(gpu.get() == wanted);
}

// Its table is too irregular for registers.
template <u32 SIZE> BOTH u32 through_table(u32 word)
{
	volatile u32 table[SIZE];

	for (u32 i = 0; i < SIZE; i++)
		table[i] = word + i * i;
	for (u32 i = 0; i < 8; i++)
		word = stepped(word, table[word % SIZE]);
	return word + table[SIZE - 1];
}

template <u32 SIZE> __global__ void use_scratch(u32 *data)
{
	u32 i = blockIdx.x * blockDim.x + threadIdx.x;

	data[i] = through_table<SIZE>(data[i]);
}

template <u32 SIZE> void launch_with_scratch(Device<u32> &gpu, Words &words, hipStream_t stream)
{
	use_scratch<SIZE><<<gpu.size / 64, 64, 0, stream>>>(gpu.data);
	for (u32 &word : words)
		word = through_table<SIZE>(word);
}

// The queue's scratch must grow while later kernels are already waiting behind.
CHECK(growing_scratch)
{
	Stream first, second;

	for (hipStream_t stream : { first.stream, second.stream }) {
		Words words = pattern(192);
		Device<u32> gpu(words);

		launch_with_scratch<16>(gpu, words, stream);
		launch_with_scratch<500>(gpu, words, stream);
		launch_with_scratch<16>(gpu, words, stream);
		launch_with_scratch<12000>(gpu, words, stream);
		launch_with_scratch<500>(gpu, words, stream);
		HIP(hipStreamSynchronize(stream));
		EXPECT(gpu.get() == words);
	}
}

BOTH __attribute__((noinline)) u32 descend(u32 word, u32 depth)
{
	volatile u32 kept[4] = { word, depth, word ^ depth, 1 };

	if (!depth)
		return word;
	u32 below = descend(stepped(word, depth), depth - 1);
	return stepped(below, kept[below % 4]);
}

__global__ void recurse(u32 *data, u32 depth) { data[threadIdx.x] = descend(data[threadIdx.x], depth + threadIdx.x % 4); }

// The second needs more than the usual stack.
CHECK(recursion)
{
	size_t usual;

	HIP(hipDeviceGetLimit(&usual, hipLimitStackSize));
	for (u32 depth : { 5, 100 }) {
		Words words = pattern(96);
		Device<u32> gpu(words);

		HIP(hipDeviceSetLimit(hipLimitStackSize, depth == 5 ? usual : 12000));
		recurse<<<1, 96>>>(gpu.data, depth);
		for (u32 i = 0; i < 96; i++)
			words[i] = descend(words[i], depth + i % 4);
		EXPECT(gpu.get() == words);
	}
	HIP(hipDeviceSetLimit(hipLimitStackSize, usual));
}

__global__ void allocate(u32 **blocks)
{
	u32 i = threadIdx.x, count = i ? 10 * i : 5000;

	blocks[i] = (u32 *)malloc(4 * count);
	if (blocks[i])
		blocks[i][0] = count, blocks[i][count - 1] = i;
}

__global__ void release(u32 **blocks, u32 *out)
{
	u32 *block = blocks[threadIdx.x];

	out[threadIdx.x] = block ? block[block[0] - 1] : ~0u;
	free(block);
}

// The kernel calls the host for memory, and so needs PCIe atomics.
NAMED_CHECK(device_malloc)
{
	Device<u32 *> blocks(16);
	Device<u32> out(16);
	Words wanted(16);

	allocate<<<1, 16>>>(blocks.data);
	release<<<1, 16>>>(blocks.data, out.data);
	std::iota(wanted.begin(), wanted.end(), 0);
	EXPECT(out.get() == wanted);
}
