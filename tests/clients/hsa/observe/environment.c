/* The variables that hide a GPU, or give it another name. */
#include "observe.h"

static const char *variable, *value;

static bool see_agents(void)
{
	struct handles agents = {};
	hsa_status_t status;
	char name[64] = "none";

	setenv(variable, value, 1);
	if (!take_turn("the GPU"))
		return false;
	status = hsa_init() ?: hsa_iterate_agents(collect, &agents);
	if (agents.count > 1)
		NEED(hsa_agent_get_info((hsa_agent_t){ agents.at[1] }, HSA_AGENT_INFO_NAME, name));
	see("the GPU", "%s, %u agents, %s", status_name(status), agents.count, name);
	end_turn(false);
	return agents.count > 1;
}

static void see_visible(void)
{
	struct handles agents = {}, pools = {};
	hsa_signal_t signal;
	void *memory;

	if (see_agents() || hsa_iterate_agents(collect, &agents))
		return;
	NEED(hsa_amd_agent_iterate_memory_pools((hsa_agent_t){ agents.at[0] }, collect, &pools));
	see("without it, memory and signals", "%s", status_name(
		hsa_amd_memory_pool_allocate((pool_t){ pools.at[0] }, page, 0, &memory) ?: hsa_signal_create(0, 0, NULL, &signal)));
}

static void see_override(void)
{
	if (!see_agents())
		return;
	start();
	see_isa_names();
	if (!strcmp(value, "11.0.0")) {
		must("gfx1100's code computes", computes(new_queue(), frozen(gfx1100)));
		SEE(hsa_executable_load_agent_code_object(new_executable(), gpu, new_reader(v5), NULL, NULL));
	}
}

static void see_each(const char *name, const char *const *values, size_t count, void (*body)(void))
{
	variable = name;
	for (size_t i = 0; i < count; i++) {
		topic("%s=%s", name, value = values[i]);
		see_child("the process", body);
	}
}

/* The lab's GPU has no serial number, so no UUID names it. */
GROUP(observe_visible_devices, "visible-devices")
{
	static const char *const values[] = {
		"0", "1", "", "-1", "0,0", "0,1", "1,0", " 0 ", "0,junk", "junk,0", "0x", "00", ",0",
		"GPU-XX", "GPU-0", "GPU-0123456789abcdef", "0,GPU-0123456789abcdef",
	};

	see_each("ROCR_VISIBLE_DEVICES", values, COUNT(values), see_visible);
}

GROUP(observe_override, "override")
{
	static const char *const values[] = { "11.0.0", "11.0.2", "10.3.0", "11.0", "11.0.0x", "11.9.9", "junk", "" };

	see_each("HSA_OVERRIDE_GFX_VERSION", values, COUNT(values), see_override);
}
