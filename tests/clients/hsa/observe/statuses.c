#include "observe.h"

#define STATUS(name) { #name, HSA_STATUS_##name }
#define ERROR(name) { #name, HSA_STATUS_ERROR_##name }

const char function_prefix[] = "hsa_";

static const struct {
	const char *name;
	int status;
} statuses[] = {
	STATUS(SUCCESS), STATUS(INFO_BREAK), STATUS(ERROR), STATUS(CU_MASK_REDUCED), ERROR(INVALID_ARGUMENT),
	ERROR(INVALID_QUEUE_CREATION), ERROR(INVALID_ALLOCATION), ERROR(INVALID_AGENT), ERROR(INVALID_REGION),
	ERROR(INVALID_SIGNAL), ERROR(INVALID_QUEUE), ERROR(OUT_OF_RESOURCES), ERROR(INVALID_PACKET_FORMAT),
	ERROR(RESOURCE_FREE), ERROR(NOT_INITIALIZED), ERROR(REFCOUNT_OVERFLOW), ERROR(INCOMPATIBLE_ARGUMENTS),
	ERROR(INVALID_INDEX), ERROR(INVALID_ISA), ERROR(INVALID_ISA_NAME), ERROR(INVALID_CODE_OBJECT),
	ERROR(INVALID_EXECUTABLE), ERROR(FROZEN_EXECUTABLE), ERROR(INVALID_SYMBOL_NAME),
	ERROR(VARIABLE_ALREADY_DEFINED), ERROR(VARIABLE_UNDEFINED), ERROR(EXCEPTION),
	ERROR(INVALID_CODE_SYMBOL), ERROR(INVALID_EXECUTABLE_SYMBOL), ERROR(INVALID_FILE),
	ERROR(INVALID_CODE_OBJECT_READER), ERROR(INVALID_CACHE), ERROR(INVALID_WAVEFRONT),
	ERROR(INVALID_SIGNAL_GROUP), ERROR(INVALID_RUNTIME_STATE), ERROR(FATAL), ERROR(INVALID_MEMORY_POOL),
	ERROR(MEMORY_APERTURE_VIOLATION), ERROR(ILLEGAL_INSTRUCTION), ERROR(MEMORY_FAULT),
	ERROR(OUT_OF_REGISTERS), ERROR(RESOURCE_BUSY), ERROR(NOT_SUPPORTED),
};

const char *status_name(int status)
{
	for (size_t i = 0; i < COUNT(statuses); i++)
		if (statuses[i].status == status)
			return statuses[i].name;
	return "BROKEN: no such status";
}

/* Each runtime has its own words. Programs and their users search for the name that comes first. */
static void see_strings(void)
{
	for (size_t i = 0; i < COUNT(statuses); i++) {
		const char *text = NULL;
		hsa_status_t status = hsa_status_string(statuses[i].status, &text);

		text = text ?: "";
		see(statuses[i].name, "%s, %.*s", status_name(status), (int)strcspn(text, ":"), text);
	}
}

GROUP(observe_statuses, "statuses")
{
	const char *text;

	topic("before hsa_init");
	SEE(hsa_status_string(HSA_STATUS_ERROR, &text));
	start();
	topic("hsa_status_string");
	see_strings();
	TRY(hsa_status_string(BAD_ENUM, &text));
	TRY(hsa_status_string(-1, &text));
	TRY(hsa_status_string(HSA_STATUS_SUCCESS, NULL));
}
