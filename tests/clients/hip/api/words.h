// What the checks of the API share: words that are all different, and a kernel that changes them.

constexpr size_t MIB = 1 << 20;
using Words = std::vector<u32>;

// HIP 5.7 has no fine-grained VRAM over PCIe, and its virtual memory is not tried.
#define CHECK_FROM_HIP_6(name) DEFINE_CHECK(name, HIP_VERSION_MAJOR >= 6)

// Requires this error, and clears it.
#define REFUSED(call, error) (EXPECT((call) == (error)), (void)hipGetLastError())

static Words pattern(size_t count)
{
	static u32 next;
	Words words(count);

	for (u32 &word : words)
		word = ++next * 0x9e3779b1;
	return words;
}

// The result depends on the order of the steps.
BOTH u32 stepped(u32 word, u32 addend) { return word * 3 + addend; }

static Words stepped(Words words, u32 addend)
{
	for (u32 &word : words)
		word = stepped(word, addend);
	return words;
}

__global__ void step_each(u32 *data, size_t count, u32 addend)
{
	size_t i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < count)
		data[i] = stepped(data[i], addend);
}

static void step(void *data, size_t count, u32 addend, hipStream_t stream = nullptr)
{
	step_each<<<(count + 255) / 256, 256, 0, stream>>>((u32 *)data, count, addend);
	HIP(hipGetLastError());
}

static void put(void *to, const Words &words) { HIP(hipMemcpy(to, words.data(), 4 * words.size(), hipMemcpyHostToDevice)); }

static Words get(const void *from, size_t count)
{
	Words words(count);

	HIP(hipMemcpy(words.data(), from, 4 * count, hipMemcpyDeviceToHost));
	return words;
}

// Whether copies and a kernel all reach this device memory.
static bool works(void *memory, size_t count = 1000)
{
	Words words = pattern(count);

	put(memory, words);
	step(memory, count, 1);
	return get(memory, count) == stepped(words, 1);
}

// Whether the CPU and a kernel see each other's writes, through these two addresses.
static bool is_shared(void *host, void *device, size_t count)
{
	Words words = pattern(count);

	memcpy(host, words.data(), 4 * count);
	step(device, count, 2);
	HIP(hipDeviceSynchronize());
	return !memcmp(host, stepped(words, 2).data(), 4 * count);
}

struct Stream {
	hipStream_t stream;

	Stream() { HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking)); }
	Stream(const Stream &) = delete;
	~Stream() { HIP(hipStreamDestroy(stream)); }
	operator hipStream_t() const { return stream; }
};

template <class T> struct Pinned {
	T *data;

	explicit Pinned(size_t count, unsigned flags = 0)
	{
		HIP(hipHostMalloc(&data, count * sizeof(T), flags));
		memset(data, 0, count * sizeof(T));
	}
	Pinned(const Pinned &) = delete;
	~Pinned() { HIP(hipHostFree(data)); }
};
