/* What the lab's programs on AMD's runtime share: starting it, and ending at the first failure. */
#pragma once

#include <err.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#define MUST(condition) ((condition) ? (void)0 : errx(1, "line %d: not so: %s", __LINE__, #condition))
/* For a call of the runtime's or of the thunk's. Both answer 0 for success. */
#define TRY(call) try(call, #call, __LINE__)

static hsa_agent_t cpu, gpu;

static inline void try(int status, const char *call, int line)
{
	if (status)
		errx(1, "line %d: status %#x: %s", line, status, call);
}

static inline hsa_status_t note_agent(hsa_agent_t agent, void *unused)
{
	hsa_device_type_t type;

	(void)unused;
	TRY(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
	*(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
	return HSA_STATUS_SUCCESS;
}

/* Sets `cpu` and `gpu`. */
static inline void start_runtime(void)
{
	cpu = gpu = (hsa_agent_t){};
	TRY(hsa_init());
	TRY(hsa_iterate_agents(note_agent, NULL));
	if (!gpu.handle)
		errx(1, "the runtime finds no GPU");
}

static inline hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *found)
{
	*(hsa_amd_memory_pool_t *)found = pool;
	return HSA_STATUS_INFO_BREAK;
}

/* A CPU's is fine-grained system memory, and a GPU's is coarse-grained VRAM. */
static inline hsa_amd_memory_pool_t first_pool(hsa_agent_t agent)
{
	hsa_amd_memory_pool_t pool;

	MUST(hsa_amd_agent_iterate_memory_pools(agent, note_pool, &pool) == HSA_STATUS_INFO_BREAK);
	return pool;
}
