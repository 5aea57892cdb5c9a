/* Agents, with their caches, instruction sets and wavefronts. */
#include "observe.h"

#define HSA(...) ATTRIBUTE(HSA_AGENT_INFO_, __VA_ARGS__)
#define AMD(...) ATTRIBUTE(HSA_AMD_AGENT_INFO_, __VA_ARGS__)
#define CACHE(...) ATTRIBUTE(HSA_CACHE_INFO_, __VA_ARGS__)
#define ISA(...) ATTRIBUTE(HSA_ISA_INFO_, __VA_ARGS__)
#define IMAGE(...) ATTRIBUTE(HSA_EXT_AGENT_INFO_, __VA_ARGS__)

static const struct attribute of_agents[] = {
	HSA(NAME, TEXT), HSA(VENDOR_NAME, TEXT), HSA(FEATURE), HSA(MACHINE_MODEL), HSA(PROFILE),
	HSA(DEFAULT_FLOAT_ROUNDING_MODE), HSA(BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES),
	HSA(FAST_F16_OPERATION), HSA(WAVEFRONT_SIZE), HSA(WORKGROUP_MAX_DIM), HSA(WORKGROUP_MAX_SIZE),
	HSA(GRID_MAX_DIM), HSA(GRID_MAX_SIZE), HSA(FBARRIER_MAX_SIZE), HSA(QUEUES_MAX), HSA(QUEUE_MIN_SIZE),
	HSA(QUEUE_MAX_SIZE), HSA(QUEUE_TYPE), HSA(NODE), HSA(DEVICE), HSA(CACHE_SIZE), HSA(ISA, VARYING),
	HSA(EXTENSIONS), HSA(VERSION_MAJOR), HSA(VERSION_MINOR),
	AMD(CHIP_ID), AMD(CACHELINE_SIZE), AMD(COMPUTE_UNIT_COUNT), AMD(MAX_CLOCK_FREQUENCY),
	AMD(DRIVER_NODE_ID), AMD(MAX_ADDRESS_WATCH_POINTS), AMD(BDFID), AMD(MEMORY_WIDTH),
	AMD(MEMORY_MAX_FREQUENCY), AMD(PRODUCT_NAME, TEXT), AMD(MAX_WAVES_PER_CU), AMD(NUM_SIMDS_PER_CU),
	AMD(NUM_SHADER_ENGINES), AMD(NUM_SHADER_ARRAYS_PER_SE), AMD(HDP_FLUSH, VARYING), AMD(DOMAIN),
	AMD(COOPERATIVE_QUEUES), AMD(UUID, TEXT), AMD(ASIC_REVISION), AMD(SVM_DIRECT_HOST_ACCESS),
	AMD(COOPERATIVE_COMPUTE_UNIT_COUNT), AMD(MEMORY_AVAIL, VARYING), AMD(TIMESTAMP_FREQUENCY),
	AMD(ASIC_FAMILY_ID), AMD(UCODE_VERSION), AMD(SDMA_UCODE_VERSION), AMD(NUM_SDMA_ENG),
	AMD(NUM_SDMA_XGMI_ENG), AMD(IOMMU_SUPPORT), AMD(NUM_XCC), AMD(DRIVER_UID), AMD(NEAREST_CPU, HANDLE),
	AMD(MEMORY_PROPERTIES), AMD(AQL_EXTENSIONS), AMD(SCRATCH_LIMIT_MAX), AMD(SCRATCH_LIMIT_CURRENT),
	AMD(CLOCK_COUNTERS, VARYING),
	IMAGE(IMAGE_1D_MAX_ELEMENTS), IMAGE(IMAGE_1DA_MAX_ELEMENTS), IMAGE(IMAGE_1DB_MAX_ELEMENTS),
	IMAGE(IMAGE_2D_MAX_ELEMENTS), IMAGE(IMAGE_2DA_MAX_ELEMENTS), IMAGE(IMAGE_2DDEPTH_MAX_ELEMENTS),
	IMAGE(IMAGE_2DADEPTH_MAX_ELEMENTS), IMAGE(IMAGE_3D_MAX_ELEMENTS), IMAGE(IMAGE_ARRAY_MAX_LAYERS),
	IMAGE(MAX_IMAGE_RD_HANDLES), IMAGE(MAX_IMAGE_RORW_HANDLES), IMAGE(MAX_SAMPLER_HANDLERS),
	IMAGE(IMAGE_LINEAR_ROW_PITCH_ALIGNMENT),
};
static const struct attribute of_caches[] = {
	CACHE(NAME_LENGTH), CACHE(LEVEL), CACHE(SIZE),
};
static const struct attribute of_isas[] = {
	ISA(NAME_LENGTH), ISA(NAME, TEXT), ISA(CALL_CONVENTION_COUNT),
	ISA(CALL_CONVENTION_INFO_WAVEFRONT_SIZE), ISA(CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT),
	ISA(MACHINE_MODELS), ISA(PROFILES), ISA(DEFAULT_FLOAT_ROUNDING_MODES),
	ISA(BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES), ISA(FAST_F16_OPERATION), ISA(WORKGROUP_MAX_DIM),
	ISA(WORKGROUP_MAX_SIZE), ISA(GRID_MAX_DIM), ISA(GRID_MAX_SIZE), ISA(FBARRIER_MAX_SIZE),
};
static const struct attribute of_wavefronts[] = { ATTRIBUTE(HSA_WAVEFRONT_INFO_, SIZE) };

/* The header promises an array of characters, and AMD's writes a pointer to one. */
static void see_cache_name(hsa_cache_t cache)
{
	union { char text[128]; const char *pointer; } name = {};
	bool is_pointer;

	SEE(hsa_cache_get_info(cache, HSA_CACHE_INFO_NAME, &name));
	is_pointer = name.pointer && !msync((void *)((uintptr_t)name.pointer & -page), 1, MS_ASYNC);
	see("its name", "%s\"%s\"", is_pointer ? "a pointer to " : "", is_pointer ? name.pointer : name.text);
}

static void see_agent(hsa_agent_t agent)
{
	const char *name = handle_name(agent.handle);
	struct handles caches = {}, isas = {};
	uint32_t last_size = ~0U;
	uint16_t mask = 99;

	topic("%s", name);
	SEE_ATTRIBUTES(hsa_agent_get_info, agent.handle, of_agents);
	SEE(hsa_agent_iterate_isas(agent, collect, &isas));
	see("instruction sets", "%u", isas.count);
	SEE(hsa_agent_iterate_caches(agent, collect, &caches));
	see("caches", "%u", caches.count);
	for (unsigned int i = 0; i < caches.count; i++) {
		uint32_t size;

		/* A GPU has many of each kind. */
		NEED(hsa_cache_get_info((hsa_cache_t){ caches.at[i] }, HSA_CACHE_INFO_SIZE, &size));
		if (size == last_size)
			continue;
		last_size = size;
		topic("%s: cache %u", name, i);
		SEE_ATTRIBUTES(hsa_cache_get_info, caches.at[i], of_caches);
		see_cache_name((hsa_cache_t){ caches.at[i] });
	}
	topic("%s", name);
	if (take_turn("hsa_agent_get_exception_policies")) {
		SEE(hsa_agent_get_exception_policies(agent, HSA_PROFILE_BASE, &mask));
		see("policies", "%u", mask);
		end_turn(false);
	}
}

GROUP(observe_agents, "agents")
{
	struct handles agents = {};
	size_t before, after;

	start();
	SEE(hsa_iterate_agents(collect, &agents));
	must("there are two", agents.count == 2);
	see_agent(cpu);
	see_agent(gpu);
	NEED(hsa_agent_get_info(gpu, (int)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &before));
	allocated(vram, 64 * MIB);
	NEED(hsa_agent_get_info(gpu, (int)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &after));
	must("an allocation lowers what is available", after + 64 * MIB <= before && after + 80 * MIB > before);
}

GROUP(observe_coherency, "coherency")
{
	hsa_amd_coherency_type_t type = BAD_ENUM;

	start();
	SEE(hsa_amd_coherency_get_type(gpu, &type));
	see("at first", "%d", type);
	for (int wanted = 1; wanted >= 0; wanted--) {
		SEE(hsa_amd_coherency_set_type(gpu, wanted));
		SEE(hsa_amd_coherency_get_type(gpu, &type));
		see("then", "%d", type);
	}
	TRY(hsa_amd_coherency_get_type(cpu, &type));
	TRY(hsa_amd_coherency_get_type(JUNK(agent), &type));
	TRY(hsa_amd_coherency_get_type(gpu, NULL));
	TRY(hsa_amd_coherency_set_type(cpu, 0));
	TRY(hsa_amd_coherency_set_type(gpu, BAD_ENUM));
}

static const char *isa_name(hsa_isa_t isa)
{
	static char name[128];

	NEED(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, memset(name, 0, sizeof(name))));
	return name;
}

void see_isa_names(void)
{
	struct handles isas = {};

	NEED(hsa_agent_iterate_isas(gpu, collect, &isas));
	for (unsigned int i = 0; i < isas.count; i++)
		see("instruction set", "%s", isa_name((hsa_isa_t){ isas.at[i] }));
}

static hsa_status_t isa_get_info(hsa_isa_t isa, int attribute, void *value)
{
	return hsa_isa_get_info(isa, attribute, 0, value);
}

static void see_isa(hsa_isa_t isa)
{
	struct handles wavefronts = {};
	hsa_round_method_t method = 0;
	uint16_t mask = 99;
	hsa_isa_t named;

	topic("%s", isa_name(isa));
	SEE_ATTRIBUTES(hsa_isa_get_info_alt, isa.handle, of_isas);
	SEE_ATTRIBUTES(isa_get_info, isa.handle, of_isas);
	SEE(hsa_isa_from_name(isa_name(isa), &named));
	see_whether("its name gives the same handle", named.handle == isa.handle);
	SEE(hsa_isa_get_exception_policies(isa, HSA_PROFILE_FULL, &mask));
	see("policies", "%u", mask);
	for (int type = HSA_FP_TYPE_16; type <= HSA_FP_TYPE_64; type *= 2) {
		SEE(hsa_isa_get_round_method(isa, type, HSA_FLUSH_MODE_FTZ, &method));
		see("method", "%d", method);
	}
	SEE(hsa_isa_iterate_wavefronts(isa, collect, &wavefronts));
	for (unsigned int i = 0; i < wavefronts.count; i++)
		SEE_ATTRIBUTES(hsa_wavefront_get_info, wavefronts.at[i], of_wavefronts);
}

GROUP(observe_isas, "isas")
{
	static const char *const targets[] = {
		"gfx1102", "gfx1100", "gfx11-generic", "gfx1030", "gfx90a", "gfx90a:xnack-", "gfx90a:sramecc+:xnack+",
		"gfx1102:xnack+", "gfx9999", "",
	};
	struct handles isas = {};
	hsa_isa_t own, other;
	char name[128];
	bool result;

	start();
	NEED(hsa_agent_iterate_isas(gpu, collect, &isas));
	for (unsigned int i = 0; i < isas.count; i++)
		see_isa((hsa_isa_t){ isas.at[i] });
	NEED(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &own));
	must("the agent's own comes first", own.handle == isas.at[0]);
	for (size_t i = 0; i < COUNT(targets); i++) {
		snprintf(name, sizeof(name), "amdgcn-amd-amdhsa--%s", targets[i]);
		topic("named %s", name);
		if (!SEE(hsa_isa_from_name(name, &other)))
			continue;
		see("its name", "%s", isa_name(other));
		SEE(hsa_isa_compatible(other, own, &result));
		see_whether("its code runs on the GPU", result);
		SEE(hsa_isa_compatible(own, other, &result));
		see_whether("it runs the GPU's code", result);
	}
}

/* An iteration ends at the first answer that is not success, and passes it on. */
#define SEE_STOP(call)                                                                \
	for (int error = 0; error < 2; error++) {                                     \
		struct handles seen = { .answer = error ? HSA_STATUS_ERROR_FATAL : HSA_STATUS_INFO_BREAK }; \
		hsa_status_t status = call;                                           \
		see(#call, "%s after %u", status_name(status), seen.count);           \
	}

GROUP(observe_bad_agents, "bad-agents")
{
	struct handles caches = {}, wavefronts = {}, seen = {};
	hsa_round_method_t method;
	char value[256];
	uint16_t mask;
	hsa_isa_t isa;
	bool result;

	start();
	NEED(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &isa));
	NEED(hsa_agent_iterate_caches(gpu, collect, &caches));
	NEED(hsa_isa_iterate_wavefronts(isa, collect, &wavefronts));
	SEE_STOP(hsa_iterate_agents(collect, &seen));
	SEE_STOP(hsa_agent_iterate_caches(gpu, collect, &seen));
	SEE_STOP(hsa_agent_iterate_isas(gpu, collect, &seen));
	SEE_STOP(hsa_agent_iterate_regions(gpu, collect, &seen));
	SEE_STOP(hsa_amd_agent_iterate_memory_pools(cpu, collect, &seen));
	SEE_STOP(hsa_isa_iterate_wavefronts(isa, collect, &seen));

	TRY(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, NULL));
	TRY(hsa_agent_get_info(NONE(agent), HSA_AGENT_INFO_NAME, value));
	TRY(hsa_agent_get_info(JUNK(agent), HSA_AGENT_INFO_NAME, value));
	TRY(hsa_agent_get_info((hsa_agent_t){ 0xdead0 }, HSA_AGENT_INFO_NAME, value));
	TRY(hsa_agent_get_info((hsa_agent_t){ vram.handle }, HSA_AGENT_INFO_NAME, value));
	TRY(hsa_agent_get_exception_policies(gpu, BAD_ENUM, &mask));
	TRY(hsa_agent_get_exception_policies(gpu, HSA_PROFILE_BASE, NULL));
	TRY(hsa_agent_get_exception_policies(JUNK(agent), HSA_PROFILE_BASE, &mask));
	TRY(hsa_agent_iterate_caches(gpu, NULL, NULL));
	TRY(hsa_agent_iterate_caches(JUNK(agent), collect, &seen));
	TRY(hsa_agent_iterate_isas(gpu, NULL, NULL));
	TRY(hsa_agent_iterate_isas(JUNK(agent), collect, &seen));
	TRY(hsa_cache_get_info((hsa_cache_t){ caches.at[0] }, HSA_CACHE_INFO_SIZE, NULL));
	TRY(hsa_cache_get_info(NONE(cache), HSA_CACHE_INFO_SIZE, value));
	TRY(hsa_cache_get_info(JUNK(cache), HSA_CACHE_INFO_SIZE, value));
	TRY(hsa_isa_from_name(NULL, &isa));
	TRY(hsa_isa_from_name("gfx1102", &isa));
	TRY(hsa_isa_from_name("", &isa));
	TRY(hsa_isa_from_name("amdgcn-amd-amdhsa--gfx1102", NULL));
	TRY(hsa_isa_get_info(isa, HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONT_SIZE, 9, value));
	TRY(hsa_isa_get_info(isa, HSA_ISA_INFO_NAME, 0, NULL));
	TRY(hsa_isa_get_info(NONE(isa), HSA_ISA_INFO_NAME, 0, value));
	TRY(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, NULL));
	TRY(hsa_isa_get_info_alt(NONE(isa), HSA_ISA_INFO_NAME, value));
	TRY(hsa_isa_get_info_alt(JUNK(isa), HSA_ISA_INFO_NAME, value));
	TRY(hsa_isa_get_exception_policies(isa, BAD_ENUM, &mask));
	TRY(hsa_isa_get_exception_policies(isa, HSA_PROFILE_BASE, NULL));
	TRY(hsa_isa_get_exception_policies(NONE(isa), HSA_PROFILE_BASE, &mask));
	TRY(hsa_isa_get_round_method(isa, BAD_ENUM, HSA_FLUSH_MODE_FTZ, &method));
	TRY(hsa_isa_get_round_method(isa, HSA_FP_TYPE_32, BAD_ENUM, &method));
	TRY(hsa_isa_get_round_method(isa, HSA_FP_TYPE_32, HSA_FLUSH_MODE_FTZ, NULL));
	TRY(hsa_isa_get_round_method(NONE(isa), HSA_FP_TYPE_32, HSA_FLUSH_MODE_FTZ, &method));
	TRY(hsa_isa_iterate_wavefronts(isa, NULL, NULL));
	TRY(hsa_isa_iterate_wavefronts(NONE(isa), collect, &seen));
	TRY(hsa_isa_compatible(isa, isa, NULL));
	TRY(hsa_isa_compatible(NONE(isa), isa, &result));
	TRY(hsa_isa_compatible(isa, NONE(isa), &result));
	TRY(hsa_wavefront_get_info((hsa_wavefront_t){ wavefronts.at[0] }, HSA_WAVEFRONT_INFO_SIZE, NULL));
	TRY(hsa_wavefront_get_info(NONE(wavefront), HSA_WAVEFRONT_INFO_SIZE, value));
	TRY(hsa_wavefront_get_info(JUNK(wavefront), HSA_WAVEFRONT_INFO_SIZE, value));
}
