/* What regions and pools say of themselves. */
#include "observe.h"

#define REGION(...) ATTRIBUTE(HSA_REGION_INFO_, __VA_ARGS__)
#define AMD(...) ATTRIBUTE(HSA_AMD_REGION_INFO_, __VA_ARGS__)
#define POOL(...) ATTRIBUTE(HSA_AMD_MEMORY_POOL_INFO_, __VA_ARGS__)
#define ACCESS(...) ATTRIBUTE(HSA_AMD_AGENT_MEMORY_POOL_INFO_, __VA_ARGS__)

static const struct attribute of_regions[] = {
	REGION(SEGMENT), REGION(GLOBAL_FLAGS), REGION(SIZE), REGION(ALLOC_MAX_SIZE),
	REGION(ALLOC_MAX_PRIVATE_WORKGROUP_SIZE), REGION(RUNTIME_ALLOC_ALLOWED),
	REGION(RUNTIME_ALLOC_GRANULE, PAGES), REGION(RUNTIME_ALLOC_ALIGNMENT, PAGES),
	AMD(HOST_ACCESSIBLE), AMD(BASE, VARYING), AMD(BUS_WIDTH), AMD(MAX_CLOCK_FREQUENCY),
};
static const struct attribute of_pools[] = {
	POOL(SEGMENT), POOL(GLOBAL_FLAGS), POOL(SIZE), POOL(RUNTIME_ALLOC_ALLOWED),
	POOL(RUNTIME_ALLOC_GRANULE, PAGES), POOL(RUNTIME_ALLOC_ALIGNMENT, PAGES), POOL(ACCESSIBLE_BY_ALL),
	POOL(ALLOC_MAX_SIZE), POOL(LOCATION), POOL(RUNTIME_ALLOC_REC_GRANULE, PAGES),
};
static const struct attribute of_access[] = { ACCESS(ACCESS), ACCESS(NUM_LINK_HOPS) };

static hsa_agent_t asker;

static hsa_status_t amd_agent_memory_pool_get_info(pool_t pool, int attribute, void *value)
{
	return hsa_amd_agent_memory_pool_get_info(asker, pool, attribute, value);
}

static void see_access(hsa_agent_t agent, pool_t pool)
{
	hsa_amd_memory_pool_link_info_t link[4] = {};

	asker = agent;
	SEE_ATTRIBUTES(amd_agent_memory_pool_get_info, pool.handle, of_access);
	SEE(amd_agent_memory_pool_get_info(pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, link));
	see("the link", "type %d, distance %u, latency %u-%u, bandwidth %u-%u, atomics %d and %d, coherent %d",
	    link->link_type, link->numa_distance, link->min_latency, link->max_latency, link->min_bandwidth,
	    link->max_bandwidth, link->atomic_support_32bit, link->atomic_support_64bit, link->coherent_support);
}

static void see_memory_of(hsa_agent_t agent)
{
	const char *name = handle_name(agent.handle);
	struct handles regions = {}, pools = {};

	topic("%s", name);
	SEE(hsa_agent_iterate_regions(agent, collect, &regions));
	SEE(hsa_amd_agent_iterate_memory_pools(agent, collect, &pools));
	for (unsigned int i = 0; i < regions.count; i++) {
		topic("%s: region %u", name, i);
		see("as a pool", "%s", handle_name(regions.at[i]));
		SEE_ATTRIBUTES(hsa_region_get_info, regions.at[i], of_regions);
	}
	for (unsigned int i = 0; i < pools.count; i++) {
		topic("%s: pool %u", name, i);
		SEE_ATTRIBUTES(hsa_amd_memory_pool_get_info, pools.at[i], of_pools);
		topic("%s: pool %u: from the CPU", name, i);
		see_access(cpu, (pool_t){ pools.at[i] });
		topic("%s: pool %u: from the GPU", name, i);
		see_access(gpu, (pool_t){ pools.at[i] });
	}
}

GROUP(observe_pools, "pools")
{
	struct handles seen = {};
	char value[256];

	start();
	see_memory_of(cpu);
	see_memory_of(gpu);
	topic("bad");
	TRY(hsa_agent_iterate_regions(gpu, NULL, NULL));
	TRY(hsa_agent_iterate_regions(JUNK(agent), collect, &seen));
	TRY(hsa_amd_agent_iterate_memory_pools(gpu, NULL, NULL));
	TRY(hsa_amd_agent_iterate_memory_pools(JUNK(agent), collect, &seen));
	TRY(hsa_region_get_info(vram_region, HSA_REGION_INFO_SIZE, NULL));
	TRY(hsa_region_get_info(NONE(region), HSA_REGION_INFO_SIZE, value));
	TRY(hsa_region_get_info(JUNK(region), HSA_REGION_INFO_SIZE, value));
	TRY(hsa_amd_memory_pool_get_info(vram, HSA_AMD_MEMORY_POOL_INFO_SIZE, NULL));
	TRY(hsa_amd_memory_pool_get_info(NONE(amd_memory_pool), HSA_AMD_MEMORY_POOL_INFO_SIZE, value));
	TRY(hsa_amd_memory_pool_get_info(JUNK(amd_memory_pool), HSA_AMD_MEMORY_POOL_INFO_SIZE, value));
	TRY(hsa_amd_agent_memory_pool_get_info(gpu, vram, 0, NULL));
	TRY(hsa_amd_agent_memory_pool_get_info(JUNK(agent), vram, 0, value));
	TRY(hsa_amd_agent_memory_pool_get_info(gpu, JUNK(amd_memory_pool), 0, value));
}
