/* Shared virtual memory: the attributes of the process's own ranges, and moving them. */
#include "observe.h"

#define PAIR(name, value) (&(hsa_amd_svm_attribute_pair_t){ HSA_AMD_SVM_ATTRIB_##name, value })
#define SET(name, value) hsa_amd_svm_attributes_set(memory, size, PAIR(name, value), 1)
#define GET(name, form) see_attribute(#name, PAIR(name, 0), form)

static char *memory;
static size_t size;

static void see_attribute(const char *name, hsa_amd_svm_attribute_pair_t *pair, enum form form)
{
	hsa_status_t status = hsa_amd_svm_attributes_get(memory, size, pair, 1);

	if (status)
		see_status(name, status);
	else if (form == HANDLE)
		see(name, "%s", handle_name(pair->value));
	else
		see(name, "%#lx", pair->value);
}

static void see_range(const char *when)
{
	hsa_amd_svm_attribute_pair_t *access = PAIR(ACCESS_QUERY, gpu.handle);

	topic("%s", when);
	GET(GLOBAL_FLAG, NUMBER);
	GET(READ_ONLY, NUMBER);
	GET(HIVE_LOCAL, NUMBER);
	GET(MIGRATION_GRANULARITY, NUMBER);
	GET(PREFERRED_LOCATION, HANDLE);
	GET(PREFETCH_LOCATION, HANDLE);
	GET(READ_MOSTLY, NUMBER);
	GET(GPU_EXEC, NUMBER);
	SEE(hsa_amd_svm_attributes_get(memory, size, access, 1));
	see("the GPU's access", "%#lx", access->attribute);
}

static void see_prefetch(hsa_agent_t agent)
{
	hsa_signal_t before = new_signal(1), done = new_signal(1);

	topic("prefetching to the %s", handle_name(agent.handle));
	scribble(memory, size, 6);
	if (!SEE(hsa_amd_svm_prefetch_async(memory, size, agent, 1, &before, done)))
		return;
	must("it waits for its signal", stays(done, 1));
	hsa_signal_store_screlease(before, 0);
	must("it completes", reaches(done, 0));
	GET(PREFETCH_LOCATION, HANDLE);
	must("the data is kept", is_scribbled(memory, size, 6));
}

static bool start_with_range(void)
{
	start();
	memory = anonymous(size = 4 * page);
	return SEE(hsa_amd_svm_attributes_set(anonymous(page), page, PAIR(AGENT_ACCESSIBLE, gpu.handle), 1));
}

GROUP(observe_svm, "svm")
{
	if (!start_with_range()) {
		TRY(hsa_amd_svm_attributes_get(memory, size, PAIR(READ_ONLY, 0), 1));
		TRY(hsa_amd_svm_prefetch_async(memory, size, gpu, 0, NULL, new_signal(1)));
		return;
	}
	see_range("at first");
	if (SEE(hsa_amd_svm_attributes_set(memory, size, PAIR(AGENT_ACCESSIBLE, gpu.handle), 1)))
		must("the GPU shares it", gpu_shares(memory, memory, 256));
	see_pointer("its pointer", memory, memory);
	see_prefetch(gpu);
	see_prefetch(cpu);
	topic("setting");
	SEE(SET(GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED));
	SEE(SET(READ_ONLY, 1));
	SEE(SET(HIVE_LOCAL, 1));
	SEE(SET(MIGRATION_GRANULARITY, 4));
	SEE(SET(PREFERRED_LOCATION, gpu.handle));
	SEE(SET(READ_MOSTLY, 1));
	SEE(SET(GPU_EXEC, 1));
	SEE(SET(AGENT_ACCESSIBLE_IN_PLACE, gpu.handle));
	see_range("all set");
	size = page;
	SEE(SET(GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED));
	SEE(SET(READ_ONLY, 0));
	SEE(SET(PREFERRED_LOCATION, cpu.handle));
	SEE(SET(AGENT_NO_ACCESS, gpu.handle));
	see_range("one page changed");
	size = 4 * page;
	see_range("mixed");
}

GROUP(observe_bad_svm, "bad-svm")
{
	hsa_amd_svm_attribute_pair_t unknown = { BAD_ENUM, 0 }, twice[2] = { *PAIR(READ_ONLY, 1), *PAIR(READ_ONLY, 0) };
	char *unmapped = anonymous(page);

	if (!start_with_range())
		return;
	munmap(unmapped, page);
	TRY(SET(GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE));
	TRY(SET(PREFETCH_LOCATION, gpu.handle));
	TRY(SET(ACCESS_QUERY, gpu.handle));
	TRY(SET(AGENT_ACCESSIBLE, 0));
	TRY(SET(AGENT_ACCESSIBLE, (uintptr_t)junk));
	TRY(SET(PREFERRED_LOCATION, (uintptr_t)junk));
	TRY(hsa_amd_svm_attributes_set(memory, size, &unknown, 1));
	TRY(hsa_amd_svm_attributes_set(memory, size, twice, 2));
	TRY(hsa_amd_svm_attributes_set(memory, size, NULL, 1));
	TRY(hsa_amd_svm_attributes_set(memory, 0, PAIR(READ_ONLY, 1), 1));
	TRY(hsa_amd_svm_attributes_set(unmapped, page, PAIR(READ_ONLY, 1), 1));
	TRY(hsa_amd_svm_attributes_get(memory, size, &unknown, 1));
	TRY(hsa_amd_svm_attributes_get(memory, size, NULL, 1));
	TRY(hsa_amd_svm_attributes_get(memory, size, PAIR(AGENT_ACCESSIBLE, gpu.handle), 1));
	TRY(hsa_amd_svm_attributes_get(unmapped, page, PAIR(READ_ONLY, 0), 1));
	TRY(hsa_amd_svm_prefetch_async(memory, size, JUNK(agent), 0, NULL, new_signal(1)));
	TRY(hsa_amd_svm_prefetch_async(memory, size, gpu, 1, NULL, new_signal(1)));
	TRY(hsa_amd_svm_prefetch_async(memory, size, gpu, 0, NULL, JUNK(signal)));
}
