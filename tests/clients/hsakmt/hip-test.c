/*
 * What HIP's users do, for tests/suites/hsakmt/hip.rs to run in the lab:
 *
 *   hip-test CHECKOUT GFX [CHECK... | -CHECK]
 *
 * GFX is the name that the GPU must go by. It runs the named checks, or all but one, or all, up to
 * the first failure. They share one process, since HIP compiles its own kernels whenever it starts.
 */
#define __HIP_PLATFORM_AMD__
#include <err.h>
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GPU_ADDRESS_LIMIT ((uintptr_t)1 << 47)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "line %d: not %s", __LINE__, #condition))
#define RETURNS(wanted, call) returns(wanted, call, #call, __LINE__)
#define HIP(call) RETURNS(hipSuccess, call)

static const char *checkout, *gfx;

static void returns(hipError_t wanted, hipError_t error, const char *call, int line)
{
	if (error != wanted)
		errx(1, "line %d: %s from %s", line, hipGetErrorName(error), call);
}

/* ---- Data */

static uint8_t pattern(unsigned seed, size_t at)
{
	return ((uint32_t)at + seed * 0x01000193u) * 0x9e3779b1u >> 24;
}

/* Returns the seed of a pattern that no other buffer has had, so that stale data cannot pass. */
static unsigned fill(void *buffer, size_t size)
{
	static _Atomic unsigned last;
	unsigned seed = ++last;

	for (size_t at = 0; at < size; at++)
		((uint8_t *)buffer)[at] = pattern(seed, at);
	return seed;
}

static void must_hold(const void *buffer, size_t size, unsigned seed)
{
	for (size_t at = 0; at < size; at++)
		if (((const uint8_t *)buffer)[at] != pattern(seed, at))
			errx(1, "byte %zu of %zu at %p is wrong", at, size, buffer);
}

/* Copies a new pattern from `host` to `device`, spoils it in `host`, and copies it back. */
static void round_trip_through(void *device, void *host, size_t size, hipStream_t stream)
{
	unsigned seed = fill(host, size);

	HIP(hipMemcpyAsync(device, host, size, hipMemcpyHostToDevice, stream));
	HIP(hipStreamSynchronize(stream));
	memset(host, ~pattern(seed, 0), size);
	HIP(hipMemcpyAsync(host, device, size, hipMemcpyDeviceToHost, stream));
	HIP(hipStreamSynchronize(stream));
	must_hold(host, size, seed);
}

static void round_trip(void *host, size_t size, hipStream_t stream)
{
	void *device;

	HIP(hipMalloc(&device, size));
	round_trip_through(device, host, size, stream);
	HIP(hipFree(device));
}

/* ---- The device */

static void device(void)
{
	hipDeviceProp_t properties;
	int count;

	HIP(hipGetDeviceCount(&count));
	REQUIRE(count == 1);
	HIP(hipGetDeviceProperties(&properties, 0));
	REQUIRE(!strcmp(properties.gcnArchName, gfx));
	/* The lab's RX 7600M XT. HIP counts its 32 compute units in pairs. */
	REQUIRE(properties.multiProcessorCount == 16);
	REQUIRE(properties.warpSize == 32);
	REQUIRE(properties.sharedMemPerBlock == 64 * KIB);
	REQUIRE(properties.totalGlobalMem > 8000 * MIB && properties.totalGlobalMem <= 8192 * MIB);
}

/* ---- Memory */

static void allocation(void)
{
	size_t before, during, after, total;
	void *memory;

	HIP(hipMemGetInfo(&before, &total));
	RETURNS(hipErrorOutOfMemory, hipMalloc(&memory, 2 * total));
	HIP(hipMalloc(&memory, 64 * MIB));
	HIP(hipMemGetInfo(&during, &total));
	REQUIRE(during + 64 * MIB <= before);
	HIP(hipFree(memory));
	HIP(hipMemGetInfo(&after, &total));
	REQUIRE(after >= during + 64 * MIB);
}

/* HIP stages the small ones in a buffer of its own. It pins the last, as `hip` lowers the threshold. */
static void pageable_copies(void)
{
	static const size_t sizes[] = { 1, 4 * KIB + 1, 300 * KIB, 3 * MIB + 5 };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		char *host = malloc(sizes[i] + 3);

		REQUIRE(host);
		round_trip(host + 3, sizes[i], NULL);
		free(host);
	}
}

/* As with a model's weights. The driver pins only for writing, so HIP may have to stage this one too. */
static void read_only_copy(void)
{
	static const uint8_t weights[2 * MIB] = { 1, [MIB] = 2, [2 * MIB - 1] = 3 };
	void *copy = malloc(sizeof(weights)), *device;

	HIP(hipMalloc(&device, sizeof(weights)));
	REQUIRE(copy);
	round_trip_through(device, copy, sizeof(weights), NULL);
	HIP(hipMemcpy(device, weights, sizeof(weights), hipMemcpyHostToDevice));
	HIP(hipMemcpy(copy, device, sizeof(weights), hipMemcpyDeviceToHost));
	REQUIRE(!memcmp(copy, weights, sizeof(weights)));
	HIP(hipFree(device));
	free(copy);
}

static void host_malloc(void)
{
	static const unsigned flags[] = { hipHostMallocDefault, hipHostMallocCoherent,
					  hipHostMallocNonCoherent, hipHostMallocWriteCombined };

	for (size_t i = 0; i < COUNT(flags); i++) {
		void *host, *alias;

		HIP(hipHostMalloc(&host, 100 * KIB + 1, flags[i]));
		HIP(hipHostGetDevicePointer(&alias, host, 0));
		REQUIRE(alias == host);
		round_trip(host, 100 * KIB + 1, NULL);
		HIP(hipHostFree(host));
	}
}

static void register_and_copy(void *host, size_t size)
{
	HIP(hipHostRegister(host, size, hipHostRegisterDefault));
	round_trip(host, size, NULL);
}

static void host_register(void)
{
	char stack[5000], *small = malloc(3000), *large = malloc(MIB + 7);

	register_and_copy(small, 3000);
	register_and_copy(large, MIB + 7);
	register_and_copy(stack, sizeof(stack));
	HIP(hipHostUnregister(small));
	HIP(hipHostUnregister(large));
	HIP(hipHostUnregister(stack));
	RETURNS(hipErrorHostMemoryNotRegistered, hipHostUnregister(small));
	register_and_copy(large, MIB);
	HIP(hipHostUnregister(large));
	free(small);
	free(large);
}

static void host_register_neighbours(void)
{
	char *page = aligned_alloc(4 * KIB, 4 * KIB);

	register_and_copy(page, KIB);
	register_and_copy(page + 2 * KIB, KIB);
	HIP(hipHostUnregister(page));
	round_trip(page + 2 * KIB, KIB, NULL);
	HIP(hipHostUnregister(page + 2 * KIB));
	free(page);
}

/* On arm64 the heap lies above the GPU's aperture, so a kernel needs another address for it. */
static void host_register_in_aperture(void)
{
	void *host = malloc(MIB), *alias;

	REQUIRE((uintptr_t)host >= GPU_ADDRESS_LIMIT);
	HIP(hipHostRegister(host, MIB, hipHostRegisterMapped));
	HIP(hipHostGetDevicePointer(&alias, host, 0));
	HIP(hipHostUnregister(host));
	free(host);
	REQUIRE(alias && (uintptr_t)alias + MIB <= GPU_ADDRESS_LIMIT);
}

/*
 * HIP takes this memory from a plain mmap, and the GPU must use the same address. The lab complains
 * only of a process's first access above the aperture, so this check comes last and hides no other.
 */
static void managed(void)
{
	void *memory;

	HIP(hipMallocManaged(&memory, 256 * KIB, hipMemAttachGlobal));
	if ((uintptr_t)memory >= GPU_ADDRESS_LIMIT)
		printf("provokes: %p is above the GPU's\n", memory);
	round_trip(memory, 256 * KIB, NULL);
	HIP(hipFree(memory));
}

static void managed_prefetch(void)
{
	const size_t size = 256 * KIB;
	unsigned seed;
	void *memory;
	int where;

	HIP(hipMallocManaged(&memory, size, hipMemAttachGlobal));
	seed = fill(memory, size);
	HIP(hipMemAdvise(memory, size, hipMemAdviseSetPreferredLocation, 0));
	HIP(hipMemRangeGetAttribute(&where, sizeof(where), hipMemRangeAttributePreferredLocation, memory, size));
	REQUIRE(where == 0);
	HIP(hipMemPrefetchAsync(memory, size, 0, NULL));
	HIP(hipDeviceSynchronize());
	HIP(hipMemRangeGetAttribute(&where, sizeof(where), hipMemRangeAttributeLastPrefetchLocation, memory, size));
	REQUIRE(where == 0);
	must_hold(memory, size, seed);
	HIP(hipFree(memory));
}

static void pointer_attributes(void)
{
	hipPointerAttribute_t of;
	char *device, *host, *shared;
	size_t size;
	void *base;

	HIP(hipMalloc((void **)&device, 3 * MIB));
	HIP(hipHostMalloc((void **)&host, 64 * KIB, hipHostMallocDefault));
	HIP(hipMallocManaged((void **)&shared, 64 * KIB, hipMemAttachGlobal));

	HIP(hipPointerGetAttributes(&of, device + 100));
	REQUIRE(of.type == hipMemoryTypeDevice && of.devicePointer == device + 100 && !of.isManaged);
	HIP(hipMemGetAddressRange(&base, &size, device + 100));
	REQUIRE(base == device && size == 3 * MIB);
	HIP(hipPointerGetAttributes(&of, host + 100));
	REQUIRE(of.type == hipMemoryTypeHost && of.hostPointer == host + 100);
	HIP(hipPointerGetAttributes(&of, shared));
	REQUIRE(of.isManaged);
	RETURNS(hipErrorInvalidValue, hipPointerGetAttributes(&of, &size));

	HIP(hipFree(device));
	HIP(hipHostFree(host));
	HIP(hipFree(shared));
}

static void fill_and_device_copy(void)
{
	static char host[2 * MIB];
	char *device;

	HIP(hipMalloc((void **)&device, 2 * MIB));
	HIP(hipMemset(device, 7, MIB));
	HIP(hipMemcpy(device + MIB, device, MIB, hipMemcpyDeviceToDevice));
	HIP(hipMemcpy(host, device, sizeof(host), hipMemcpyDeviceToHost));
	REQUIRE(host[0] == 7 && !memcmp(host, host + 1, sizeof(host) - 1));
	HIP(hipFree(device));
}

/* ---- Kernels */

static void load(hipModule_t *module, const char *file)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", checkout, file);
	HIP(hipModuleLoad(module, path));
}

static void run(hipModule_t module, const char *name, void **arguments, hipStream_t stream)
{
	hipFunction_t kernel;

	HIP(hipModuleGetFunction(&kernel, module, name));
	HIP(hipModuleLaunchKernel(kernel, 16, 1, 1, 64, 1, 1, 0, stream, arguments, NULL));
	HIP(hipStreamSynchronize(stream));
}

static void launch_on(hipStream_t stream)
{
	static float host[16 * 64];
	unsigned count = COUNT(host);
	hipModule_t module;
	void *vectors[3];

	for (size_t i = 0; i < COUNT(host); i++)
		host[i] = i;
	for (size_t i = 0; i < COUNT(vectors); i++) {
		HIP(hipMalloc(&vectors[i], sizeof(host)));
		HIP(hipMemcpyAsync(vectors[i], host, sizeof(host), hipMemcpyHostToDevice, stream));
	}
	load(&module, "thunk/examples/kernels/vector_add.hsaco");
	run(module, "vector_add", (void *[]){ &vectors[0], &vectors[1], &vectors[2], &count }, stream);
	HIP(hipMemcpy(host, vectors[2], sizeof(host), hipMemcpyDeviceToHost));
	for (size_t i = 0; i < COUNT(host); i++)
		REQUIRE(host[i] == 2 * i);
	HIP(hipModuleUnload(module));
	for (size_t i = 0; i < COUNT(vectors); i++)
		HIP(hipFree(vectors[i]));
}

static void launch(void)
{
	launch_on(NULL);
}

/* The GPU asks ROCr for scratch, and then for more. */
static void scratch(void)
{
	hipFunction_t kernel;
	hipModule_t module;
	uint32_t words[16 * 64];
	void *data;
	int bytes;

	load(&module, "thunk/tests/kernels/scratch.hsaco");
	HIP(hipModuleGetFunction(&kernel, module, "scratch_large"));
	HIP(hipFuncGetAttribute(&bytes, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel));
	REQUIRE(bytes >= 512);
	HIP(hipMalloc(&data, sizeof(words)));
	HIP(hipMemset(data, 0, sizeof(words)));
	run(module, "scratch_small", (void *[]){ &data }, NULL);
	run(module, "scratch_large", (void *[]){ &data }, NULL);
	HIP(hipMemcpy(words, data, sizeof(words), hipMemcpyDeviceToHost));
	for (uint32_t i = 0; i < COUNT(words); i++)
		REQUIRE(words[i] == i + i % 128);
	HIP(hipFree(data));
	HIP(hipModuleUnload(module));
}

/* ---- Streams, events, threads and fork */

static void streams(void)
{
	static const uint32_t half_of_the_units = 0xff;
	hipStream_t streams[3];
	int low, high;

	HIP(hipDeviceGetStreamPriorityRange(&low, &high));
	HIP(hipStreamCreateWithPriority(&streams[0], hipStreamNonBlocking, low));
	HIP(hipStreamCreateWithPriority(&streams[1], hipStreamDefault, high));
	HIP(hipExtStreamCreateWithCUMask(&streams[2], 1, &half_of_the_units));
	for (size_t i = 0; i < COUNT(streams); i++)
		launch_on(streams[i]);
	for (size_t i = 0; i < COUNT(streams); i++)
		HIP(hipStreamDestroy(streams[i]));
}

/* One stream uploads, and the other waits for its event and downloads. */
static void events(void)
{
	hipEvent_t start, uploaded, downloaded;
	void *source, *device, *target;
	hipStream_t up, down;
	float milliseconds;
	unsigned seed;

	HIP(hipStreamCreateWithFlags(&up, hipStreamNonBlocking));
	HIP(hipStreamCreateWithFlags(&down, hipStreamNonBlocking));
	HIP(hipEventCreate(&start));
	HIP(hipEventCreate(&uploaded));
	HIP(hipEventCreateWithFlags(&downloaded, hipEventBlockingSync));
	HIP(hipHostMalloc(&source, MIB, hipHostMallocDefault));
	HIP(hipHostMalloc(&target, MIB, hipHostMallocDefault));
	HIP(hipMalloc(&device, MIB));
	seed = fill(source, MIB);

	HIP(hipEventRecord(start, up));
	HIP(hipMemcpyAsync(device, source, MIB, hipMemcpyHostToDevice, up));
	HIP(hipEventRecord(uploaded, up));
	HIP(hipStreamWaitEvent(down, uploaded, 0));
	HIP(hipMemcpyAsync(target, device, MIB, hipMemcpyDeviceToHost, down));
	HIP(hipEventRecord(downloaded, down));
	HIP(hipEventSynchronize(downloaded));
	must_hold(target, MIB, seed);
	HIP(hipEventQuery(uploaded));
	HIP(hipEventElapsedTime(&milliseconds, start, downloaded));
	REQUIRE(milliseconds > 0);

	HIP(hipEventDestroy(start));
	HIP(hipEventDestroy(uploaded));
	HIP(hipEventDestroy(downloaded));
	HIP(hipStreamDestroy(up));
	HIP(hipStreamDestroy(down));
	HIP(hipHostFree(source));
	HIP(hipHostFree(target));
	HIP(hipFree(device));
}

static void note_success(hipStream_t stream, hipError_t status, void *has_run)
{
	(void)stream;
	*(_Atomic bool *)has_run = status == hipSuccess;
}

/* The runtime's own thread calls it, after sleeping on the driver's events. */
static void callback(void)
{
	static _Atomic bool has_run;

	HIP(hipStreamAddCallback(NULL, note_success, (void *)&has_run, 0));
	HIP(hipDeviceSynchronize());
	REQUIRE(has_run);
}

static void *copy_on_own_stream(void *unused)
{
	hipStream_t stream;
	void *host;

	HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	for (int round = 0; round < 4; round++) {
		HIP(hipHostMalloc(&host, 64 * KIB, hipHostMallocDefault));
		round_trip(host, 64 * KIB, stream);
		HIP(hipHostFree(host));
	}
	HIP(hipStreamDestroy(stream));
	return unused;
}

static void threads(void)
{
	pthread_t threads[3];

	for (size_t i = 0; i < COUNT(threads); i++)
		REQUIRE(!pthread_create(&threads[i], NULL, copy_on_own_stream, NULL));
	for (size_t i = 0; i < COUNT(threads); i++)
		REQUIRE(!pthread_join(threads[i], NULL));
}

/* As a data loader's workers do. Copy-on-write must not part the parent's pages from the GPU's. */
static void after_fork(void)
{
	void *pinned, *registered = malloc(256 * KIB);
	int status;
	pid_t child;

	HIP(hipHostMalloc(&pinned, 256 * KIB, hipHostMallocDefault));
	register_and_copy(registered, 256 * KIB);
	child = fork();
	if (!child)
		_exit(0);
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
	round_trip(pinned, 256 * KIB, NULL);
	round_trip(registered, 256 * KIB, NULL);
	HIP(hipHostUnregister(registered));
	HIP(hipHostFree(pinned));
	free(registered);
}

#define CHECK(function) { #function, function }

static const struct {
	const char *name;
	void (*run)(void);
} checks[] = {
	CHECK(device), CHECK(launch), CHECK(allocation), CHECK(pageable_copies),
	CHECK(read_only_copy), CHECK(host_malloc), CHECK(host_register), CHECK(host_register_neighbours),
	CHECK(host_register_in_aperture), CHECK(pointer_attributes), CHECK(fill_and_device_copy),
	CHECK(scratch), CHECK(streams), CHECK(events), CHECK(callback), CHECK(threads), CHECK(after_fork),
	CHECK(managed_prefetch), CHECK(managed),
};

static bool is_chosen(const char *name, char **names)
{
	if (!*names)
		return true;
	if (**names == '-')
		return strcmp(*names + 1, name);
	while (*names && strcmp(*names, name))
		names++;
	return *names;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: hip-test CHECKOUT GFX [CHECK... | -CHECK]");
	checkout = argv[1], gfx = argv[2];
	setlinebuf(stdout);
	for (size_t i = 0; i < COUNT(checks); i++) {
		if (!is_chosen(checks[i].name, argv + 3))
			continue;
		checks[i].run();
		printf("ok: %s\n", checks[i].name);
	}
	return 0;
}
