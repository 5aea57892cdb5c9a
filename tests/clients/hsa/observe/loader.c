/* The loader extension, through its table. */
#include "observe.h"

#define LOADED(...) ATTRIBUTE(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_, __VA_ARGS__)
#define INFO(name) HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_##name

#define query_host_address table.hsa_ven_amd_loader_query_host_address
#define query_segment_descriptors table.hsa_ven_amd_loader_query_segment_descriptors
#define query_executable table.hsa_ven_amd_loader_query_executable
#define iterate_loaded_code_objects table.hsa_ven_amd_loader_executable_iterate_loaded_code_objects
#define loaded_code_object_get_info table.hsa_ven_amd_loader_loaded_code_object_get_info
#define reader_from_part_of_file table.hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size
#define iterate_executables table.hsa_ven_amd_loader_iterate_executables

static hsa_ven_amd_loader_1_03_pfn_t table;

static const struct attribute attributes[] = {
	LOADED(EXECUTABLE, VARYING), LOADED(KIND), LOADED(AGENT, HANDLE), LOADED(CODE_OBJECT_STORAGE_TYPE),
	LOADED(CODE_OBJECT_STORAGE_MEMORY_BASE, VARYING), LOADED(CODE_OBJECT_STORAGE_MEMORY_SIZE),
	LOADED(CODE_OBJECT_STORAGE_FILE), LOADED(LOAD_DELTA, VARYING), LOADED(LOAD_BASE, VARYING),
	LOADED(LOAD_SIZE),
};

static hsa_status_t keep(hsa_executable_t, hsa_loaded_code_object_t loaded, void *data)
{
	*(hsa_loaded_code_object_t *)data = loaded;
	return HSA_STATUS_SUCCESS;
}

static void see_uri(hsa_loaded_code_object_t loaded, const char *wanted)
{
	char uri[512] = "";
	uint32_t length = 0;

	SEE(loaded_code_object_get_info(loaded, INFO(URI_LENGTH), &length));
	SEE(loaded_code_object_get_info(loaded, INFO(URI), uri));
	must("the URI has that length", strlen(uri) == length);
	see("the URI", "%s", strcmp(uri, wanted) ? uri : "names where the code came from");
}

static void see_segments(hsa_executable_t executable, const char *base)
{
	hsa_ven_amd_loader_segment_descriptor_t segments[16] = {};
	size_t count = 0, wrong;

	SEE(query_segment_descriptors(NULL, &count));
	see("segments", "%zu", count);
	if (count >= COUNT(segments) || !SEE(query_segment_descriptors(segments, &count)))
		return;
	for (typeof(*segments) *it = segments; it < segments + count; it++)
		see("a segment", "of the %s and %s executable, storage %d of %zu bytes at %zu, %zu bytes at %ld",
		    handle_name(it->agent.handle), it->executable.handle == executable.handle ? "this" : "another",
		    it->code_object_storage_type, it->code_object_storage_size, it->code_object_storage_offset,
		    it->segment_size, (const char *)it->segment_base - base);
	wrong = count + 1;
	SEE(query_segment_descriptors(segments, &wrong));
}

static void see_part_of_file(void)
{
	int file = open("/tmp/observed code", O_RDWR | O_CREAT | O_TRUNC, 0600);
	hsa_executable_t executable = new_executable();
	hsa_loaded_code_object_t loaded;
	reader_t reader;
	char uri[128];

	topic("part of a file");
	must("the file is written", pwrite(file, v5.start, SIZE(v5), 5000) == (ssize_t)SIZE(v5));
	if (!SEE(reader_from_part_of_file(file, 5000, SIZE(v5), &reader)))
		return;
	NEED(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
	NEED(hsa_executable_freeze(executable, NULL));
	must("it computes", computes(new_queue(), executable));
	sprintf(uri, "file:///tmp/observed%%20code#offset=5000&size=%zu", SIZE(v5));
	see_uri(loaded, uri);
	unlink("/tmp/observed code");
	TRY(reader_from_part_of_file(file, 5000, 0, &reader));
	TRY(reader_from_part_of_file(file, GIB, 64, &reader));
	TRY(reader_from_part_of_file(file, 5000, 64, NULL));
	TRY(reader_from_part_of_file(-1, 0, 64, &reader));
}

GROUP(observe_loader, "loader")
{
	struct code code = { memcpy(malloc(SIZE(v5)), v5.start, SIZE(v5)), NULL };
	hsa_loaded_code_object_t loaded = {};
	hsa_executable_t executable, found = {};
	struct handles executables = {};
	const uint32_t *host = NULL;
	char *base, *kernel, uri[128];

	start();
	NEED(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof(table), &table));
	code.end = code.start + SIZE(v5);
	executable = frozen(code);
	SEE(iterate_executables(collect, &executables));
	must("it finds the one", executables.count == 1 && executables.at[0] == executable.handle);
	SEE(iterate_loaded_code_objects(executable, keep, &loaded));
	SEE_ATTRIBUTES(loaded_code_object_get_info, loaded.handle, attributes);
	sprintf(uri, "memory://%d#offset=%p&size=%zu", getpid(), code.start, SIZE(code));
	see_uri(loaded, uri);
	NEED(loaded_code_object_get_info(loaded, INFO(LOAD_BASE), &base));
	see_segments(executable, base);

	kernel = (char *)dispatch_of(executable, "reverse", 1, (struct arguments){}).kernel_object;
	see("a kernel's offset", "%ld", kernel - base);
	SEE(query_executable(kernel, &found));
	must("it is the kernel's", found.handle == executable.handle);
	if (SEE(query_host_address(kernel, (const void **)&host)))
		must("the host reads the kernel's LDS size there", *host == 4 * GROUP_SIZE);
	if (SEE(query_host_address(address_of(executable, "table"), (const void **)&host)))
		must("and a variable's first value", host[1] == 20);

	topic("bad");
	TRY(query_host_address(NULL, (const void **)&host));
	TRY(query_host_address(junk, (const void **)&host));
	TRY(query_host_address(kernel, NULL));
	TRY(query_executable(NULL, &found));
	TRY(query_executable(junk, &found));
	TRY(query_executable(kernel, NULL));
	TRY(query_segment_descriptors(NULL, NULL));
	TRY(query_segment_descriptors(NULL, &(size_t){ 1 }));
	TRY(iterate_executables(NULL, NULL));
	TRY(iterate_loaded_code_objects(executable, NULL, NULL));
	TRY(iterate_loaded_code_objects(NONE(executable), keep, &loaded));
	TRY(loaded_code_object_get_info(loaded, INFO(KIND), NULL));
	TRY(loaded_code_object_get_info(NONE(loaded_code_object), INFO(KIND), uri));
	NEED(hsa_executable_destroy(executable));
	topic("destroyed");
	TRY(query_executable(kernel, &found));
	see_part_of_file();
}
