/* The system's attributes, and its extensions. */
#include "observe.h"

#define HSA(...) ATTRIBUTE(HSA_SYSTEM_INFO_, __VA_ARGS__)
#define AMD(...) ATTRIBUTE(HSA_AMD_SYSTEM_INFO_, __VA_ARGS__)

static const struct attribute attributes[] = {
	HSA(VERSION_MAJOR), HSA(VERSION_MINOR), HSA(TIMESTAMP, VARYING), HSA(TIMESTAMP_FREQUENCY),
	HSA(SIGNAL_MAX_WAIT), HSA(ENDIANNESS), HSA(MACHINE_MODEL), HSA(EXTENSIONS),
	AMD(BUILD_VERSION, VARYING), AMD(SVM_SUPPORTED), AMD(SVM_ACCESSIBLE_BY_DEFAULT), AMD(MWAITX_ENABLED),
	AMD(DMABUF_SUPPORTED), AMD(VIRTUAL_MEM_API_SUPPORTED), AMD(XNACK_ENABLED), AMD(EXT_VERSION_MAJOR),
	AMD(EXT_VERSION_MINOR),
};

static hsa_status_t system_get_info(uint64_t, int attribute, void *value)
{
	return hsa_system_get_info(attribute, value);
}

GROUP(observe_system, "system")
{
	uint64_t before, start_ms, passed;

	start();
	SEE_ATTRIBUTES(system_get_info, 0, attributes);
	start_ms = milliseconds();
	before = timestamp();
	usleep(100000);
	passed = (timestamp() - before) / ticks(1);
	must("the timestamp runs at its frequency", passed >= 98 && passed <= milliseconds() - start_ms + 2);
	TRY(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, NULL));
}

static void see_support(const char *name, hsa_status_t status, const bool *result, const uint16_t *minor)
{
	if (status)
		see_status(name, status);
	else if (*result && minor)
		see(name, "yes, minor version %u", *minor);
	else
		see_whether(name, *result);
}

#define SEE_SUPPORT(call, minor) (result = false, see_support(#call, call, &result, minor))

static void see_extension(uint16_t id)
{
	const char *name = NULL;
	uint16_t minor = 99;
	bool result;

	topic("extension %#x", id);
	SEE(hsa_extension_get_name(id, &name));
	see("its name", "%s", name ?: "none");
	SEE_SUPPORT(hsa_system_extension_supported(id, 1, 0, &result), NULL);
	SEE_SUPPORT(hsa_system_extension_supported(id, 1, 99, &result), NULL);
	SEE_SUPPORT(hsa_system_extension_supported(id, 2, 0, &result), NULL);
	SEE_SUPPORT(hsa_system_major_extension_supported(id, 1, &minor, &result), &minor);
	SEE_SUPPORT(hsa_system_major_extension_supported(id, 2, &minor, &result), &minor);
	SEE_SUPPORT(hsa_agent_extension_supported(id, cpu, 1, 0, &result), NULL);
	SEE_SUPPORT(hsa_agent_extension_supported(id, gpu, 1, 0, &result), NULL);
	SEE_SUPPORT(hsa_agent_extension_supported(id, gpu, 2, 0, &result), NULL);
	SEE_SUPPORT(hsa_agent_major_extension_supported(id, cpu, 1, &minor, &result), &minor);
	SEE_SUPPORT(hsa_agent_major_extension_supported(id, gpu, 1, &minor, &result), &minor);
}

static void see_table(const char *call, hsa_status_t status, void **table)
{
	int count = 0;

	while (table[count])
		table[count++] = NULL;
	see(call, "%s, %d functions", status_name(status), count);
}

#define SEE_TABLE(call) see_table(#call, call, table)

GROUP(observe_extensions, "extensions")
{
	enum { LOADER = HSA_EXTENSION_AMD_LOADER };
	void *table[64] = {};
	uint16_t minor;
	bool result;

	start();
	for (uint16_t id = 0; id <= 4; id++) {
		see_extension(id);
		see_extension(HSA_AMD_FIRST_EXTENSION + id);
	}
	topic("tables");
	for (uint16_t minor = 0; minor <= 4; minor++)
		SEE_TABLE(hsa_system_get_extension_table(LOADER, 1, minor, table));
	SEE_TABLE(hsa_system_get_extension_table(LOADER, 2, 0, table));
	SEE_TABLE(hsa_system_get_extension_table(BAD_ENUM, 1, 0, table));
	SEE_TABLE(hsa_system_get_major_extension_table(LOADER, 1, 400, table));
	SEE_TABLE(hsa_system_get_major_extension_table(LOADER, 1, 16, table));
	SEE_TABLE(hsa_system_get_major_extension_table(LOADER, 1, 0, table));
	SEE_TABLE(hsa_system_get_major_extension_table(LOADER, 2, 400, table));
	SEE_TABLE(hsa_system_get_major_extension_table(BAD_ENUM, 1, 400, table));
	topic("bad");
	TRY(hsa_system_get_extension_table(LOADER, 1, 0, NULL));
	TRY(hsa_system_get_major_extension_table(LOADER, 1, 16, NULL));
	TRY(hsa_extension_get_name(LOADER, NULL));
	TRY(hsa_system_extension_supported(LOADER, 1, 0, NULL));
	TRY(hsa_system_major_extension_supported(LOADER, 1, NULL, &result));
	TRY(hsa_system_major_extension_supported(LOADER, 1, &minor, NULL));
	TRY(hsa_agent_extension_supported(LOADER, gpu, 1, 0, NULL));
	TRY(hsa_agent_extension_supported(LOADER, JUNK(agent), 1, 0, &result));
	TRY(hsa_agent_major_extension_supported(LOADER, gpu, 1, &minor, NULL));
	TRY(hsa_agent_major_extension_supported(LOADER, JUNK(agent), 1, &minor, &result));
}

GROUP(observe_logging, "logging")
{
	uint8_t none[8] = {}, all[8] = { 0xff };

	start();
	SEE(hsa_amd_enable_logging(all, fopen("/dev/null", "w")));
	must("the GPU computes", computes(new_queue(), frozen(v5)));
	SEE(hsa_amd_enable_logging(none, NULL));
}
