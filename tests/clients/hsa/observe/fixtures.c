/* What the groups start from. */
#include <dirent.h>
#include <err.h>
#include <time.h>

#include "observe.h"

uint64_t junk[512] = { [0 ... 511] = 0x5a5a5a5a5a5a5a5a };
hsa_agent_t cpu, gpu;
pool_t fine, kernarg, coarse, vram, fine_vram, lds;
hsa_region_t system_region, vram_region;

static hsa_status_t add_handle(uint64_t handle, struct handles *handles)
{
	if (handles->count < COUNT(handles->at))
		handles->at[handles->count++] = handle;
	return handles->answer;
}

void *const collect = add_handle;

static pool_t pool_with(hsa_agent_t agent, uint32_t segment, uint32_t flags)
{
	struct handles pools = {};

	NEED(hsa_amd_agent_iterate_memory_pools(agent, collect, &pools));
	for (unsigned int i = 0; i < pools.count; i++) {
		pool_t pool = { pools.at[i] };
		uint32_t its_segment, its_flags = 0;

		NEED(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &its_segment));
		if (its_segment == HSA_AMD_SEGMENT_GLOBAL)
			NEED(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &its_flags));
		if (its_segment == segment && its_flags == flags)
			return pool;
	}
	return (pool_t){};
}

static hsa_region_t first_region(hsa_agent_t agent)
{
	struct handles regions = {};

	NEED(hsa_agent_iterate_regions(agent, collect, &regions));
	return (hsa_region_t){ regions.at[0] };
}

void start(void)
{
	enum { KERNARG = 1, FINE = 2, COARSE = 4, EXTENDED = 8 };
	struct handles agents = {};

	NEED(hsa_init());
	NEED(hsa_iterate_agents(collect, &agents));
	cpu.handle = agents.at[0];
	gpu.handle = agents.at[1];
	fine = pool_with(cpu, HSA_AMD_SEGMENT_GLOBAL, FINE);
	kernarg = pool_with(cpu, HSA_AMD_SEGMENT_GLOBAL, KERNARG | FINE);
	coarse = pool_with(cpu, HSA_AMD_SEGMENT_GLOBAL, COARSE);
	vram = pool_with(gpu, HSA_AMD_SEGMENT_GLOBAL, COARSE);
	fine_vram = pool_with(gpu, HSA_AMD_SEGMENT_GLOBAL, EXTENDED);
	lds = pool_with(gpu, HSA_AMD_SEGMENT_GROUP, 0);
	system_region = first_region(cpu);
	vram_region = first_region(gpu);
}

const char *handle_name(uint64_t handle)
{
#define NAME(object) if (handle == object.handle) return #object
	if (!handle)
		return "none";
	NAME(cpu);
	NAME(gpu);
	NAME(fine);
	NAME(kernarg);
	NAME(coarse);
	NAME(vram);
	NAME(fine_vram);
	NAME(lds);
	return "another";
}

void *allocated(pool_t pool, size_t size)
{
	void *memory;

	NEED(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
	NEED(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
	return memory;
}

char *anonymous(size_t size)
{
	static _Atomic uintptr_t next = UNUSED + GIB;
	void *wanted = (void *)atomic_fetch_add(&next, (size + 4 * MIB) & -(2 * MIB));
	void *memory = mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory != wanted)
		err(2, "mmap");
	return memory;
}

hsa_signal_t new_signal(hsa_signal_value_t value)
{
	hsa_signal_t signal;

	NEED(hsa_signal_create(value, 0, NULL, &signal));
	return signal;
}

hsa_queue_t *new_queue(void)
{
	hsa_queue_t *queue;

	NEED(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
	return queue;
}

uint64_t milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

uint64_t timestamp(void)
{
	uint64_t now;

	NEED(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &now));
	return now;
}

uint64_t ticks(uint64_t milliseconds)
{
	uint64_t frequency;

	NEED(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
	return frequency / 1000 * milliseconds;
}

bool reaches(hsa_signal_t signal, hsa_signal_value_t value)
{
	/* A wait may end early. One that ends only with its time has not been woken. */
	for (uint64_t end = milliseconds() + PATIENCE_MS; milliseconds() < end;)
		if (hsa_signal_wait_scacquire(signal, EQ, value, ticks(PATIENCE_MS + 100), BLOCKED) == value)
			return milliseconds() < end;
	return false;
}

bool stays(hsa_signal_t signal, hsa_signal_value_t value)
{
	usleep(A_WHILE_MS * 1000);
	return hsa_signal_load_scacquire(signal) == value;
}

bool counts_to(atomic_int *counter, int value)
{
	for (uint64_t end = milliseconds() + PATIENCE_MS; *counter < value && milliseconds() < end;)
		usleep(1000);
	return *counter == value;
}

/* It does not repeat with any power of two. */
static uint8_t scribbled(size_t offset, unsigned int seed)
{
	return offset % 251 + seed;
}

void scribble(void *memory, size_t size, unsigned int seed)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)memory)[i] = scribbled(i, seed);
}

bool is_scribbled(const void *memory, size_t size, unsigned int seed)
{
	for (size_t i = 0; i < size; i++)
		if (((const volatile uint8_t *)memory)[i] != scribbled(i, seed))
			return false;
	return true;
}

int open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}
