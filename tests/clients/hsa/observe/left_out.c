/* What our runtime has only in order to refuse it. The arguments are as good as they can be. */
#include <hsa/hsa_ext_finalize.h>

#include "observe.h"

#define REFUSES(call) see_refusal(#call, call)
#define RW HSA_ACCESS_PERMISSION_RW
#define LINEAR HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR

static void see_refusal(const char *call, hsa_status_t status)
{
	bool is_error = status != HSA_STATUS_SUCCESS && status != HSA_STATUS_INFO_BREAK;

	see(call, "%s%s", is_error ? "" : "BROKEN: ", status_name(status));
}

static void see_not_advertised(const char *name, uint16_t id)
{
	uint8_t of_system[128], of_agent[128];
	bool said[4] = {};
	void *table[64];
	uint16_t minor;

	NEED(hsa_system_get_info(HSA_SYSTEM_INFO_EXTENSIONS, of_system));
	NEED(hsa_agent_get_info(gpu, HSA_AGENT_INFO_EXTENSIONS, of_agent));
	hsa_system_extension_supported(id, 1, 0, &said[0]);
	hsa_system_major_extension_supported(id, 1, &minor, &said[1]);
	hsa_agent_extension_supported(id, gpu, 1, 0, &said[2]);
	hsa_agent_major_extension_supported(id, gpu, 1, &minor, &said[3]);
	topic("%s", name);
	must("no mask has it", !((of_system[id / 8] | of_agent[id / 8]) & 1 << id % 8));
	must("no function says that it is supported", !memchr(said, true, sizeof(said)));
	REFUSES(hsa_system_get_major_extension_table(id, 1, sizeof(table), table));
}

static void see_images(void *memory)
{
	hsa_ext_image_descriptor_t shape = {
		HSA_EXT_IMAGE_GEOMETRY_2D, 8, 8, 0, 0, { HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT, HSA_EXT_IMAGE_CHANNEL_ORDER_R },
	};
	hsa_ext_image_region_t region = { .range = { 1, 1, 1 } };
	hsa_ext_image_data_info_t info;
	hsa_ext_sampler_t sampler = {};
	hsa_ext_image_t image = {};
	uint32_t words[4];

	see_not_advertised("images", HSA_EXTENSION_IMAGES);
	REFUSES(hsa_ext_image_get_capability(gpu, shape.geometry, &shape.format, words));
	REFUSES(hsa_ext_image_get_capability_with_layout(gpu, shape.geometry, &shape.format, LINEAR, words));
	REFUSES(hsa_ext_image_data_get_info(gpu, &shape, RW, &info));
	REFUSES(hsa_ext_image_data_get_info_with_layout(gpu, &shape, RW, LINEAR, 0, 0, &info));
	REFUSES(hsa_ext_image_create(gpu, &shape, memory, RW, &image));
	REFUSES(hsa_ext_image_create_with_layout(gpu, &shape, memory, RW, LINEAR, 0, 0, &image));
	REFUSES(hsa_amd_image_create(gpu, &shape, memory, memory, RW, &image));
	REFUSES(hsa_amd_image_get_info_max_dim(gpu, (int)HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS, words));
	REFUSES(hsa_ext_image_copy(gpu, image, &region.offset, image, &region.offset, &region.range));
	REFUSES(hsa_ext_image_import(gpu, memory, 32, 0, image, &region));
	REFUSES(hsa_ext_image_export(gpu, image, memory, 32, 0, &region));
	REFUSES(hsa_ext_image_clear(gpu, image, memory, &region));
	REFUSES(hsa_ext_image_destroy(gpu, image));
	REFUSES(hsa_ext_sampler_create(gpu, &(hsa_ext_sampler_descriptor_t){}, &sampler));
	REFUSES(hsa_ext_sampler_create_v2(gpu, memory, &sampler));
	REFUSES(hsa_ext_sampler_destroy(gpu, sampler));
}

static void see_finalizer(void *memory)
{
	hsa_ext_program_t program = {};
	hsa_code_object_t object;
	hsa_isa_t isa;

	see_not_advertised("the finalizer", HSA_EXTENSION_FINALIZER);
	NEED(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &isa));
	REFUSES(hsa_ext_program_create(HSA_MACHINE_MODEL_LARGE, HSA_PROFILE_BASE, 0, NULL, &program));
	REFUSES(hsa_ext_program_add_module(program, memory));
	REFUSES(hsa_ext_program_iterate_modules(program, collect, memory));
	REFUSES(hsa_ext_program_get_info(program, HSA_EXT_PROGRAM_INFO_PROFILE, memory));
	REFUSES(hsa_ext_program_finalize(program, isa, 0, (hsa_ext_control_directives_t){}, NULL, 0, &object));
	REFUSES(hsa_ext_program_destroy(program));
}

static void see_old_code_objects(void *memory)
{
	hsa_code_object_t object = { (uintptr_t)v5.start };
	hsa_code_symbol_t symbol = {};
	size_t size;

	topic("deprecated code objects");
	REFUSES(hsa_code_object_deserialize((void *)v5.start, SIZE(v5), NULL, &object));
	REFUSES(hsa_code_object_serialize(object, collect, NONE(callback_data), NULL, &memory, &size));
	REFUSES(hsa_code_object_get_info(object, HSA_CODE_OBJECT_INFO_TYPE, memory));
	REFUSES(hsa_code_object_get_symbol(object, "scale.kd", &symbol));
	REFUSES(hsa_code_object_get_symbol_from_name(object, NULL, "scale.kd", &symbol));
	REFUSES(hsa_code_object_iterate_symbols(object, collect, memory));
	REFUSES(hsa_code_symbol_get_info(symbol, HSA_CODE_SYMBOL_INFO_TYPE, memory));
	REFUSES(hsa_executable_load_code_object(new_executable(), gpu, object, NULL));
	REFUSES(hsa_executable_load_program_code_object(new_executable(), new_reader(v5), NULL, NULL));
	REFUSES(hsa_code_object_destroy(object));
}

static void see_sharing(void *device)
{
	hsa_amd_ipc_memory_t handle = {};
	hsa_signal_t signal = new_signal(0);
	uint64_t number;
	void *address;
	int fd, error;

	topic("sharing");
	NEED(hsa_amd_portable_export_dmabuf(device, page, &fd, &number));
	REFUSES(hsa_amd_interop_map_buffer(1, &gpu, fd, 0, &number, &address, NULL, NULL));
	REFUSES(hsa_amd_interop_unmap_buffer(device));
	REFUSES(hsa_amd_signal_create(0, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal) ?: hsa_amd_ipc_signal_create(signal, &handle));
	REFUSES(hsa_amd_ipc_signal_attach(&handle, &signal));
	REFUSES(hsa_amd_ais_file_write(memfd_create("file", 0), device, page, 0, &number, &error));
	REFUSES(hsa_amd_ais_file_read(memfd_create("file", 0), device, page, 0, &number, &error));
}

static void see_profilers(void *memory)
{
	hsa_ven_amd_pcs_t sampling = {};
	uint32_t timeout = 0, size;
	bool lost;

	see_not_advertised("counters", HSA_EXTENSION_AMD_AQLPROFILE);
	REFUSES(hsa_amd_spm_acquire(gpu));
	REFUSES(hsa_amd_spm_set_dest_buffer(gpu, page, &timeout, &size, memory, &lost));
	REFUSES(hsa_amd_spm_release(gpu));
	see_not_advertised("PC sampling", HSA_EXTENSION_AMD_PC_SAMPLING);
	REFUSES(hsa_ven_amd_pcs_iterate_configuration(gpu, collect, memory));
	REFUSES(hsa_ven_amd_pcs_create(gpu, 0, 0, 1000, 1000, page, collect, memory, &sampling));
	REFUSES(hsa_ven_amd_pcs_create_from_id(1, gpu, 0, 0, 1000, 1000, page, collect, memory, &sampling));
	REFUSES(hsa_ven_amd_pcs_start(sampling));
	REFUSES(hsa_ven_amd_pcs_flush(sampling));
	REFUSES(hsa_ven_amd_pcs_stop(sampling));
	REFUSES(hsa_ven_amd_pcs_destroy(sampling));
}

GROUP(observe_left_out, "left-out", .on_request = true)
{
	void *memory;

	start();
	memory = allocated(fine, page);
	see_images(memory);
	see_finalizer(memory);
	see_old_code_objects(memory);
	see_sharing(allocated(vram, page));
	see_profilers(memory);
}
