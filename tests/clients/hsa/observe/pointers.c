/* What the runtime knows of an address, and what a program can attach to one. */
#include "observe.h"

static const char *relative(const void *address, const void *base)
{
	intptr_t distance = (intptr_t)address - (intptr_t)base;

	return !address ? "none" : base && labs(distance) < (long)(64 * page) ? in_pages(distance) : "elsewhere";
}

void see_pointer(const char *name, const void *pointer, const void *base)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };
	hsa_agent_t *agents = NULL;
	bool has_cpu = false, has_gpu = false;
	uint32_t count = 0;
	hsa_status_t status = hsa_amd_pointer_info(pointer, &info, malloc, &count, &agents);

	if (status || info.type == HSA_EXT_POINTER_TYPE_UNKNOWN) {
		see(name, "%s", status ? status_name(status) : "unknown");
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		has_cpu |= agents[i].handle == cpu.handle;
		has_gpu |= agents[i].handle == gpu.handle;
	}
	see(name, "type %d, agent's base %s, host's base %s, size %s, owner %s, flags %#x, user data %p, for%s%s",
	    info.type, relative(info.agentBaseAddress, base), relative(info.hostBaseAddress, base),
	    base ? in_pages(info.sizeInBytes) : "any", handle_name(info.agentOwner.handle), info.global_flags,
	    info.userData, has_cpu ? " cpu" : "", has_gpu ? " gpu" : "");
	free(agents);
}

static void see_written(const void *pointer, uint32_t size)
{
	_Alignas(8) uint8_t bytes[128];
	size_t written = sizeof(bytes);
	hsa_amd_pointer_info_t *info = memset(bytes, 0xa5, sizeof(bytes));

	topic("with room for %u bytes", size);
	info->size = size;
	SEE(hsa_amd_pointer_info(pointer, info, NULL, NULL, NULL));
	while (bytes[written - 1] == 0xa5)
		written--;
	see("the size that it reports", "%u", info->size);
	must("it keeps to that room", written <= size);
}

GROUP(observe_pointers, "pointers")
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };
	char *memory, *device;

	start();
	memory = allocated(fine, 3 * page);
	device = allocated(vram, 3 * page);
	see_pointer("its last byte", memory + 3 * page - 1, memory);
	see_pointer("within VRAM", device + page + 5, device);
	see_pointer("the stack", &info, &info);
	see_pointer("the process's own", anonymous(page), NULL);
	see_pointer("nothing", (void *)0x1000, NULL);
	SEE(hsa_amd_pointer_info_set_userdata(memory, (void *)0x123));
	SEE(hsa_amd_pointer_info_set_userdata(device, (void *)0x456));
	see_pointer("with user data", memory + 1, memory);
	see_pointer("VRAM with user data", device, device);
	see_written(memory, 24);
	see_written(memory, 48);
	see_written(memory, 128);
	topic("bad");
	TRY(hsa_amd_pointer_info(memory, NULL, NULL, NULL, NULL));
	TRY(hsa_amd_pointer_info(NULL, &info, NULL, NULL, NULL));
	TRY(hsa_amd_pointer_info(memory, &(hsa_amd_pointer_info_t){}, NULL, NULL, NULL));
	TRY(hsa_amd_pointer_info_set_userdata(junk, NULL));
	TRY(hsa_amd_pointer_info_set_userdata(memory + 1, NULL));
	NEED(hsa_amd_memory_pool_free(memory));
	see_pointer("freed", memory, memory);
}

static void *notified;

static void add_one(void *pointer, void *count)
{
	notified = pointer;
	*(int *)count += 1;
}

static void add_ten(void *, void *count)
{
	*(int *)count += 10;
}

static void see_notices(pool_t pool)
{
	char *memory = allocated(pool, 2 * page);
	int count = 0;

	topic("%s", handle_name(pool.handle));
	SEE(hsa_amd_register_deallocation_callback(memory + 8, add_one, &count));
	SEE(hsa_amd_register_deallocation_callback(memory + 8, add_one, &count));
	SEE(hsa_amd_register_deallocation_callback(memory, add_ten, &count));
	SEE(hsa_amd_deregister_deallocation_callback(memory + 8, add_ten));
	SEE(hsa_amd_deregister_deallocation_callback(memory, add_ten));
	SEE(hsa_amd_deregister_deallocation_callback(memory, add_ten));
	must("none is called early", !count);
	SEE(hsa_amd_memory_pool_free(memory));
	must("those that remain are called, with their pointer", count == 2 && notified == memory + 8);
	SEE(hsa_amd_register_deallocation_callback(memory, add_one, &count));
}

GROUP(observe_deallocation, "deallocation")
{
	start();
	see_notices(fine);
	see_notices(vram);
	topic("bad");
	TRY(hsa_amd_register_deallocation_callback(junk, add_one, NULL));
	TRY(hsa_amd_register_deallocation_callback(NULL, add_one, NULL));
	TRY(hsa_amd_register_deallocation_callback(allocated(fine, page), NULL, NULL));
	TRY(hsa_amd_deregister_deallocation_callback(junk, add_one));
	TRY(hsa_amd_deregister_deallocation_callback(allocated(fine, page), NULL));
}
