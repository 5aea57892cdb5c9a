// Times HIP's everyday calls, for tests/suites/hsa/speed.rs. Each kind has a line `work: TITLE`, and
// then its times. They share a process, since HIP takes long to start.
#include "../timing.h"
#include "common.h"

#include <sys/mman.h>

constexpr size_t SMALL = 4096, LARGE = 4 << 20;

__global__ void count(u32 *total) { ++*total; }

static hipStream_t stream;
static u32 *total, launches;
static void *to, *from;
static size_t size;

static void launch()
{
	count<<<1, 1, 0, stream>>>(total);
	launches++;
}

static void settle() { HIP(hipStreamSynchronize(stream)); }

static void round_trip() { launch(), settle(); }

static void copy()
{
	HIP(hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream));
	settle();
}

static void cycle_device_memory()
{
	HIP(hipMalloc(&to, size));
	HIP(hipFree(to));
}

static void cycle_host_memory()
{
	HIP(hipHostMalloc(&to, size));
	HIP(hipHostFree(to));
}

static void time(const char *title, size_t bytes, int length, void (*operation)())
{
	size = bytes;
	printf("work: %s", title);
	printf(bytes ? ", %zu KiB\n" : "\n", bytes >> 10);
	measure(length, operation, settle);
}

// New bytes go up, across and down.
static void time_copies(size_t bytes, int length)
{
	std::vector<u8> pageable(bytes), wanted = random_bits<u8>(bytes);
	Device<u8> first(bytes), second(bytes);
	auto time_copy = [&](const char *title, void *destination, void *source) {
		to = destination, from = source;
		time(title, bytes, length, copy);
	};
	void *pinned;

	HIP(hipHostMalloc(&pinned, bytes));
	time_copy("Copy from pageable memory", first.data, wanted.data());
	time_copy("Copy to pinned memory", pinned, first.data);
	time_copy("Copy from pinned memory", second.data, pinned);
	HIP(hipMemsetAsync(first.data, 0, bytes, stream));
	time_copy("Copy within the device", first.data, second.data);
	time_copy("Copy to pageable memory", pageable.data(), first.data);
	EXPECT(pageable == wanted);
	HIP(hipHostFree(pinned));

	// With 48-bit addresses the heap is above the GPU's aperture. With fewer it is inside, as this is.
	void *hint = (void *)(1ul << 45), *low = mmap(hint, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT(low == hint);
	time_copy("Copy to low pageable memory", low, first.data);
	EXPECT(!memcmp(low, wanted.data(), bytes));
	time_copy("Copy from low pageable memory", second.data, low);
	munmap(low, bytes);
}

int main()
{
	Device<u32> counter(1);

	total = counter.data;
	HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	time("Launch", 0, 100, launch);
	time("Launch and synchronise", 0, 8, round_trip);
	EXPECT(counter.get()[0] == launches);
	time_copies(SMALL, 4);
	time_copies(LARGE, 1);
	time("hipMalloc and hipFree", SMALL, 16, cycle_device_memory);
	time("hipMalloc and hipFree", 16 * LARGE, 1, cycle_device_memory);
	time("hipHostMalloc and hipHostFree", SMALL, 4, cycle_host_memory);
	time("hipHostMalloc and hipHostFree", LARGE, 1, cycle_host_memory);
	return failures != 0;
}
