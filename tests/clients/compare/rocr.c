/*
 * Does with AMD's runtime what thunk.rs does with ours. Its arguments are triples:
 * FILE KERNEL POINTERS. A kernel gets so many pointers to one buffer, and then values of 1.
 */
#include "observer.h"
#include "../../../cross/lab/tests/runtime.h"

#include <err.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/hsa_ven_amd_loader.h>

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
/* What HIP gives a dynamic stack. */
#define STACK_BYTES 1024

static hsa_region_t kernarg_region;
static hsa_ven_amd_loader_1_01_pfn_t loader;

static hsa_status_t find_kernarg_region(hsa_region_t region, void *found)
{
	uint32_t flags = 0;

	hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
	*(hsa_region_t *)found = region;
	return flags & HSA_REGION_GLOBAL_FLAG_KERNARG ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static hsa_status_t find_object(hsa_executable_t unused, hsa_loaded_code_object_t object, void *found)
{
	(void)unused;
	*(hsa_loaded_code_object_t *)found = object;
	return HSA_STATUS_SUCCESS;
}

/* ROCr leaves bundles to HIP, so the GPU's entry is picked here. */
static hsa_code_object_reader_t read_code(const char *path)
{
	const size_t most = 1 << 20;
	char *code = malloc(most), *table = code + strlen(BUNDLE_MAGIC) + sizeof(uint64_t);
	char id[128] = "hipv4-amdgcn-amd-amdhsa--";
	struct { uint64_t offset, bytes, id_bytes; } entry = {};
	hsa_code_object_reader_t reader;
	FILE *file = fopen(path, "rb");

	if (!file || !code)
		err(1, "%s", path);
	entry.bytes = fread(code, 1, most, file);
	if (!feof(file))
		errx(1, "cannot read all of %s", path);
	fclose(file);
	if (!memcmp(code, BUNDLE_MAGIC, strlen(BUNDLE_MAGIC))) {
		TRY(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, id + strlen(id)));
		table = memmem(table, code + entry.bytes - table, id, strlen(id));
		if (!table)
			errx(1, "%s has no %s", path, id);
		memcpy(&entry, table - sizeof(entry), sizeof(entry));
	}
	TRY(hsa_code_object_reader_create_from_memory(code + entry.offset, entry.bytes, &reader));
	return reader;
}

/*
 * ROCr supplies scratch only when the firmware stops at a packet and asks, which the lab's
 * gfx1201 never does. So this asks in its place, with the packet in the ring and not yet rung.
 */
static void ask_for_scratch(amd_queue_t *queue, const hsa_kernel_dispatch_packet_t *packet)
{
	const uint16_t *descriptor;
	uint32_t lanes;

	TRY(loader.hsa_ven_amd_loader_query_host_address((void *)packet->kernel_object,
							 (const void **)&descriptor));
	lanes = descriptor[56 / 2] & 1 << 10 ? 32 : 64;
	if (packet->private_segment_size * lanes <= queue->scratch_wave64_lane_byte_size * 64)
		return;
	hsa_signal_store_screlease(queue->queue_inactive_signal, lanes == 32 ? 0x400 : 1);
	MUST(completes(queue->queue_inactive_signal));
}

static void dispatch(hsa_queue_t *queue, hsa_executable_symbol_t kernel, int pointers)
{
	uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
	hsa_kernel_dispatch_packet_t *packet = queue->base_address;
	uint64_t *arguments;
	bool dynamic_stack;
	char gfx[64];

	packet += index % queue->size;
	*packet = (hsa_kernel_dispatch_packet_t){
		.header = HSA_PACKET_TYPE_KERNEL_DISPATCH, .setup = 1,
		.workgroup_size_x = 128, .workgroup_size_y = 1, .workgroup_size_z = 1,
		.grid_size_x = 128, .grid_size_y = 1, .grid_size_z = 1,
	};
#define GET(what, into) \
	TRY(hsa_executable_symbol_get_info(kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_##what, into))
	GET(OBJECT, &packet->kernel_object);
	GET(GROUP_SEGMENT_SIZE, &packet->group_segment_size);
	GET(PRIVATE_SEGMENT_SIZE, &packet->private_segment_size);
	GET(DYNAMIC_CALLSTACK, &dynamic_stack);
	packet->private_segment_size += dynamic_stack ? STACK_BYTES : 0;
	TRY(hsa_memory_allocate(kernarg_region, 4096, (void **)&arguments));
	for (int i = 0; i < pointers + 1; i++)
		arguments[i] = i < pointers ? (uint64_t)&arguments[128] : 1ULL << 32 | 1;
	packet->kernarg_address = arguments;
	packet->completion_signal = new_signal();

	TRY(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, gfx));
	if (!strcmp(gfx, "gfx1201"))
		ask_for_scratch((amd_queue_t *)queue, packet);
	hsa_signal_store_screlease(queue->doorbell_signal, index);
	MUST(completes(packet->completion_signal));
}

static void run(hsa_queue_t *queue, const char *path, const char *kernel_name, int pointers)
{
	hsa_loaded_code_object_t object;
	hsa_executable_symbol_t kernel;
	hsa_executable_t executable;
	char name[256], symbol[256];
	uint64_t address, bytes;
	const void *contents;

	snprintf(name, sizeof(name), "%s:%s", basename(path), kernel_name);
	snprintf(symbol, sizeof(symbol), "%s.kd", kernel_name);
	TRY(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
				      &executable));
	TRY(hsa_executable_load_agent_code_object(executable, gpu, read_code(path), NULL, NULL));
	TRY(hsa_executable_freeze(executable, NULL));
	TRY(hsa_executable_get_symbol_by_name(executable, symbol, &gpu, &kernel));

	TRY(loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, find_object,
									     &object));
#define GET_LOAD(what, into) \
	TRY(loader.hsa_ven_amd_loader_loaded_code_object_get_info( \
		object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_##what, into))
	GET_LOAD(BASE, &address);
	GET_LOAD(SIZE, &bytes);
	/* The copy that ROCr relocates and uploads. */
	TRY(loader.hsa_ven_amd_loader_query_host_address((void *)address, &contents));
	observe_image(name, address, contents, bytes);

	dispatch(queue, kernel, pointers);
	observe_dispatch(name, (uint64_t)&((amd_queue_t *)queue)->read_dispatch_id, address);
}

int main(int argc, char **argv)
{
	hsa_queue_t *queue;

	patience_seconds = 30;
	start_runtime();
	MUST(hsa_agent_iterate_regions(gpu, find_kernarg_region, &kernarg_region) == HSA_STATUS_INFO_BREAK);
	TRY(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof(loader), &loader));
	queue = new_queue(1024);
	observe_queue((uint64_t)&((amd_queue_t *)queue)->read_dispatch_id);

	for (int i = 1; i + 2 < argc; i += 3)
		run(queue, argv[i], argv[i + 1], atoi(argv[i + 2]));

	TRY(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_LOW));
	TRY(hsa_amd_queue_cu_set_mask(queue, 128, (uint32_t[4]){ 0xff }));
	observe_process();
	return 0;
}
