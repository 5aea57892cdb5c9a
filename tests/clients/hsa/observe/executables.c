/* Readers, executables and their symbols. */
#include "observe.h"

#define EXECUTABLE(...) ATTRIBUTE(HSA_EXECUTABLE_INFO_, __VA_ARGS__)
#define SYMBOL(...) ATTRIBUTE(HSA_EXECUTABLE_SYMBOL_INFO_, __VA_ARGS__)
#define LOAD hsa_executable_load_agent_code_object
#define NEAR HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR

static const struct attribute of_executables[] = {
	EXECUTABLE(PROFILE), EXECUTABLE(STATE), EXECUTABLE(DEFAULT_FLOAT_ROUNDING_MODE),
};
static const struct attribute of_symbols[] = {
	SYMBOL(TYPE), SYMBOL(NAME_LENGTH), SYMBOL(NAME, TEXT), SYMBOL(MODULE_NAME_LENGTH),
	SYMBOL(MODULE_NAME, TEXT), SYMBOL(AGENT, HANDLE), SYMBOL(VARIABLE_ADDRESS, VARYING), SYMBOL(LINKAGE),
	SYMBOL(IS_DEFINITION), SYMBOL(VARIABLE_ALLOCATION), SYMBOL(VARIABLE_SEGMENT),
	SYMBOL(VARIABLE_ALIGNMENT), SYMBOL(VARIABLE_SIZE), SYMBOL(VARIABLE_IS_CONST),
	SYMBOL(KERNEL_OBJECT, VARYING), SYMBOL(KERNEL_KERNARG_SEGMENT_SIZE),
	SYMBOL(KERNEL_KERNARG_SEGMENT_ALIGNMENT), SYMBOL(KERNEL_GROUP_SEGMENT_SIZE),
	SYMBOL(KERNEL_PRIVATE_SEGMENT_SIZE), SYMBOL(KERNEL_DYNAMIC_CALLSTACK), SYMBOL(KERNEL_CALL_CONVENTION),
	SYMBOL(INDIRECT_FUNCTION_OBJECT, VARYING), SYMBOL(INDIRECT_FUNCTION_CALL_CONVENTION),
};

struct names {
	size_t count;
	char at[32][32];
	hsa_status_t answer;
};

static hsa_status_t add_name(hsa_executable_t, hsa_executable_symbol_t symbol, void *data)
{
	struct names *names = data;

	if (names->count < COUNT(names->at))
		NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, names->at[names->count++]));
	return names->answer;
}

static hsa_status_t add_agents_name(hsa_executable_t executable, hsa_agent_t, hsa_executable_symbol_t symbol, void *data)
{
	return add_name(executable, symbol, data);
}

/* Sorted, since no order is promised. */
static void see_names(const char *call, hsa_status_t status, struct names *names)
{
	char text[sizeof(names->at) + 1] = "";

	qsort(names->at, names->count, sizeof(*names->at), (void *)strcmp);
	for (size_t i = 0; i < names->count; i++)
		strcat(strcat(text, " "), names->at[i]);
	see(call, "%s,%s", status_name(status), text);
	*names = (struct names){};
}

#define SEE_NAMES(call) see_names(#call, call, &names)

static void see_symbols(hsa_executable_t executable)
{
	struct names names = {};

	SEE_NAMES(hsa_executable_iterate_symbols(executable, add_name, &names));
	SEE_NAMES(hsa_executable_iterate_program_symbols(executable, add_name, &names));
	SEE_NAMES(hsa_executable_iterate_agent_symbols(executable, gpu, add_agents_name, &names));
	SEE_NAMES(hsa_executable_iterate_agent_symbols(executable, cpu, add_agents_name, &names));
}

static void see_state(const char *state, hsa_executable_t executable)
{
	uint32_t result = 99;

	topic("%s", state);
	SEE_ATTRIBUTES(hsa_executable_get_info, executable.handle, of_executables);
	SEE(hsa_executable_validate(executable, &result));
	SEE(hsa_executable_validate_alt(executable, "", &result));
	see("the result", "%u", result);
	see_symbols(executable);
}

GROUP(observe_executables, "executables")
{
	hsa_loaded_code_object_t loaded = {};
	hsa_executable_t executable;
	int file = memfd_create("code", 0);
	reader_t reader;

	start();
	SEE(hsa_executable_create_alt(HSA_PROFILE_BASE, NEAR, "", &executable));
	see_state("empty", executable);
	SEE(hsa_code_object_reader_create_from_memory(v5.start, SIZE(v5), &reader));
	SEE(hsa_executable_load_agent_code_object(executable, gpu, reader, "", &loaded));
	must("it gives a handle", loaded.handle);
	see_state("loaded", executable);
	SEE(hsa_executable_freeze(executable, ""));
	SEE(hsa_code_object_reader_destroy(reader));
	see_state("frozen", executable);
	must("it computes without its reader", computes(new_queue(), executable));
	SEE(hsa_executable_destroy(executable));

	topic("from a file");
	must("the file is written", write(file, v5.start, SIZE(v5)) == (ssize_t)SIZE(v5));
	SEE(hsa_code_object_reader_create_from_file(file, &reader));
	close(file);
	SEE(hsa_executable_create(HSA_PROFILE_FULL, HSA_EXECUTABLE_STATE_UNFROZEN, NULL, &executable));
	SEE(LOAD(executable, gpu, reader, NULL, NULL));
	SEE(hsa_executable_freeze(executable, NULL));
	must("it computes", computes(new_queue(), executable));

	NEED(hsa_executable_create(HSA_PROFILE_FULL, HSA_EXECUTABLE_STATE_FROZEN, NULL, &executable));
	see_state("made frozen", executable);
	SEE(LOAD(executable, gpu, reader, NULL, NULL));
}

GROUP(observe_symbols, "symbols")
{
	static const char *const names[] = { "reverse.kd", "scratch_256.kd", "dynamic_stack.kd", "table", "primes" };
	struct names seen = { .answer = HSA_STATUS_INFO_BREAK };
	hsa_executable_symbol_t symbol = {};
	hsa_executable_t executable;
	uint64_t object = 1;

	start();
	executable = frozen(v5);
	for (size_t i = 0; i < COUNT(names); i++) {
		topic("%s", names[i]);
		SEE_ATTRIBUTES(hsa_executable_symbol_get_info, symbol_of(executable, names[i]).handle, of_symbols);
	}
	topic("finding");
	SEE(hsa_executable_get_symbol(executable, NULL, "scale.kd", gpu, 0, &symbol));
	must("both ways give one handle", symbol.handle == symbol_of(executable, "scale.kd").handle);
	SEE(hsa_executable_get_symbol(executable, "module", "scale.kd", gpu, 0, &symbol));
	SEE(hsa_executable_get_symbol_by_name(executable, "scale", &gpu, &symbol));
	SEE(hsa_executable_get_symbol_by_name(executable, "", &gpu, &symbol));
	SEE(hsa_executable_get_symbol_by_name(executable, "scale.kd", &cpu, &symbol));
	SEE(hsa_executable_get_symbol_by_name(executable, "scale.kd", NULL, &symbol));
	SEE(hsa_executable_get_symbol_by_name(executable, "table", NULL, &symbol));
	SEE(hsa_executable_iterate_symbols(executable, add_name, &seen));
	SEE(hsa_executable_iterate_agent_symbols(executable, gpu, add_agents_name, &seen));
	must("each iteration stopped at once", seen.count == 2);

	topic("before freezing");
	NEED(LOAD(executable = new_executable(), gpu, new_reader(v5), NULL, NULL));
	SEE(hsa_executable_symbol_get_info(symbol_of(executable, "scale.kd"), HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
	see_whether("a kernel has an address", object);
}

static uint32_t result_of(hsa_executable_t executable, const char *kernel, uint32_t number)
{
	uint32_t *out = allocated(fine, page);

	return completes(new_queue(), dispatch_of(executable, kernel, 1, (struct arguments){ out, NULL, number })) ? *out : 0;
}

static void see_borrowing(hsa_executable_t executable)
{
	see_symbols(executable);
	if (SEE(LOAD(executable, gpu, new_reader(borrowing), NULL, NULL)) && SEE(hsa_executable_freeze(executable, NULL)))
		must("a kernel reads it", result_of(executable, "borrow", 0) == 1234);
}

GROUP(observe_variables, "variables")
{
	hsa_executable_t executable;
	uint32_t *word;

	start();
	word = allocated(fine, page);
	executable = frozen(v5);
	must("they start as the file has them", result_of(executable, "accumulate", 3) == 37);
	*word = 100;
	SEE(hsa_memory_copy((uint32_t *)address_of(executable, "table") + 2, word, 4));
	must("a kernel sees a change", result_of(executable, "accumulate", 0) == 139);
	SEE(hsa_memory_copy(word, address_of(executable, "total"), 4));
	must("the host sees the kernel's", *word == 139);
	must("another executable has its own", result_of(frozen(v5), "accumulate", 0) == 32);
	see_pointer("a variable", address_of(executable, "total"), NULL);

	*word = 1234;
	topic("an agent's");
	executable = new_executable();
	SEE(hsa_executable_agent_global_variable_define(executable, gpu, "elsewhere", word));
	SEE(hsa_executable_agent_global_variable_define(executable, gpu, "elsewhere", word));
	see_borrowing(executable);
	must("its symbol has its address", address_of(executable, "elsewhere") == word);
	SEE_ATTRIBUTES(hsa_executable_symbol_get_info, symbol_of(executable, "elsewhere").handle, of_symbols);
	SEE(hsa_executable_agent_global_variable_define(executable, gpu, "late", word));
	SEE(hsa_executable_readonly_variable_define(executable, gpu, "late", word));
	SEE(hsa_executable_global_variable_define(executable, "late", word));
	topic("read-only");
	executable = new_executable();
	SEE(hsa_executable_readonly_variable_define(executable, gpu, "elsewhere", word));
	SEE(hsa_executable_readonly_variable_define(executable, gpu, "elsewhere", word));
	see_borrowing(executable);
	topic("the program's");
	executable = new_executable();
	SEE(hsa_executable_global_variable_define(executable, "elsewhere", word));
	SEE(hsa_executable_global_variable_define(executable, "elsewhere", word));
	see_borrowing(executable);
	topic("undefined");
	TRY(LOAD(new_executable(), gpu, new_reader(borrowing), NULL, NULL));
}

GROUP(observe_bad_executables, "bad-executables")
{
	hsa_executable_t empty, ready, made, stale;
	hsa_executable_symbol_t symbol, found;
	struct names names = {};
	reader_t reader, new, gone;
	uint32_t value[64];

	start();
	empty = new_executable();
	ready = frozen(v5);
	reader = new_reader(v5);
	symbol = symbol_of(ready, "scale.kd");
	TRY(hsa_code_object_reader_create_from_memory(NULL, 64, &new));
	TRY(hsa_code_object_reader_create_from_memory(v5.start, 0, &new));
	TRY(hsa_code_object_reader_create_from_memory(v5.start, 64, NULL));
	TRY(hsa_code_object_reader_create_from_file(-1, &new));
	TRY(hsa_code_object_reader_create_from_file(999, &new));
	TRY(hsa_code_object_reader_create_from_file(memfd_create("empty", 0), &new));
	TRY(hsa_code_object_reader_create_from_file(open("/proc/self/exe", O_RDONLY), NULL));
	TRY(hsa_code_object_reader_destroy(JUNK(code_object_reader)));
	TRY(hsa_executable_create(BAD_ENUM, HSA_EXECUTABLE_STATE_UNFROZEN, NULL, &made));
	TRY(hsa_executable_create(HSA_PROFILE_FULL, BAD_ENUM, NULL, &made));
	TRY(hsa_executable_create_alt(BAD_ENUM, NEAR, NULL, &made));
	TRY(hsa_executable_create_alt(HSA_PROFILE_FULL, BAD_ENUM, NULL, &made));
	TRY(hsa_executable_destroy(JUNK(executable)));
	TRY(LOAD(NONE(executable), gpu, reader, NULL, NULL));
	TRY(LOAD(empty, NONE(agent), reader, NULL, NULL));
	TRY(LOAD(empty, JUNK(agent), reader, NULL, NULL));
	TRY(LOAD(empty, cpu, reader, NULL, NULL));
	TRY(LOAD(empty, gpu, NONE(code_object_reader), NULL, NULL));
	TRY(LOAD(empty, gpu, reader, "-no-such-option", NULL));
	TRY(LOAD(ready, gpu, reader, NULL, NULL));
	TRY(LOAD(empty, gpu, reader, NULL, NULL) ?: LOAD(empty, gpu, reader, NULL, NULL));
	TRY(hsa_executable_freeze(ready, NULL));
	TRY(hsa_executable_get_info(ready, HSA_EXECUTABLE_INFO_STATE, NULL));
	TRY(hsa_executable_get_info(NONE(executable), HSA_EXECUTABLE_INFO_STATE, value));
	TRY(hsa_executable_validate(ready, NULL));
	TRY(hsa_executable_validate(NONE(executable), value));
	TRY(hsa_executable_validate_alt(ready, NULL, NULL));
	TRY(hsa_executable_global_variable_define(empty, NULL, value));
	TRY(hsa_executable_global_variable_define(empty, "x", NULL));
	TRY(hsa_executable_global_variable_define(NONE(executable), "x", value));
	TRY(hsa_executable_agent_global_variable_define(empty, gpu, NULL, value));
	TRY(hsa_executable_agent_global_variable_define(empty, gpu, "x", NULL));
	TRY(hsa_executable_agent_global_variable_define(empty, JUNK(agent), "x", value));
	TRY(hsa_executable_readonly_variable_define(empty, gpu, NULL, value));
	TRY(hsa_executable_readonly_variable_define(empty, JUNK(agent), "x", value));
	TRY(hsa_executable_get_symbol(ready, NULL, NULL, gpu, 0, &found));
	TRY(hsa_executable_get_symbol(ready, NULL, "scale.kd", gpu, 0, NULL));
	TRY(hsa_executable_get_symbol_by_name(ready, NULL, &gpu, &found));
	TRY(hsa_executable_get_symbol_by_name(ready, "scale.kd", &gpu, NULL));
	TRY(hsa_executable_get_symbol_by_name(ready, "scale.kd", &JUNK(agent), &found));
	TRY(hsa_executable_get_symbol_by_name(NONE(executable), "scale.kd", &gpu, &found));
	TRY(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, NULL));
	TRY(hsa_executable_symbol_get_info(NONE(executable_symbol), HSA_EXECUTABLE_SYMBOL_INFO_TYPE, value));
	TRY(hsa_executable_symbol_get_info(JUNK(executable_symbol), HSA_EXECUTABLE_SYMBOL_INFO_TYPE, value));
	TRY(hsa_executable_iterate_symbols(ready, NULL, NULL));
	TRY(hsa_executable_iterate_symbols(NONE(executable), add_name, &names));
	TRY(hsa_executable_iterate_program_symbols(ready, NULL, NULL));
	TRY(hsa_executable_iterate_agent_symbols(ready, gpu, NULL, NULL));
	TRY(hsa_executable_iterate_agent_symbols(ready, JUNK(agent), add_agents_name, &names));
	NEED(hsa_executable_destroy(stale = new_executable()));
	TRY(hsa_executable_destroy(stale));
	NEED(hsa_code_object_reader_destroy(gone = new_reader(v5)));
	TRY(hsa_code_object_reader_destroy(gone));
}
