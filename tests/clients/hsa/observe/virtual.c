/* Virtual memory: addresses, memory without one, and mappings between them. */
#include "observe.h"

#define CHUNK (2 * MIB)
#define RW HSA_ACCESS_PERMISSION_RW
#define FOR(agent, permission) (&(hsa_amd_memory_access_desc_t){ permission, agent })

typedef hsa_amd_vmem_alloc_handle_t handle_t;

static char *reserved(size_t size)
{
	void *address;

	NEED(hsa_amd_vmem_address_reserve(&address, size, 0, 0));
	return address;
}

static handle_t created(void)
{
	handle_t handle;

	NEED(hsa_amd_vmem_handle_create(vram, CHUNK, MEMORY_TYPE_PINNED, 0, &handle));
	return handle;
}

static char *mapped(handle_t handle)
{
	char *address = reserved(CHUNK);

	NEED(hsa_amd_vmem_map(address, CHUNK, 0, handle, 0));
	NEED(hsa_amd_vmem_set_access(address, CHUNK, FOR(gpu, RW), 1));
	return address;
}

static void see_access(void *address)
{
	hsa_access_permission_t permission;
	hsa_status_t status = hsa_amd_vmem_get_access(address, &permission, gpu);

	see("hsa_amd_vmem_get_access", "%s", status ? status_name(status) : (char *[]){ "none", "R", "W", "RW" }[permission & 3]);
}

static void see_type(const char *name, void *address)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };

	NEED(hsa_amd_pointer_info(address, &info, NULL, NULL, NULL));
	see(name, "type %d, size %zu, owner %s", info.type, info.sizeInBytes, handle_name(info.agentOwner.handle));
}

static bool holds_what_was_kept(void *address)
{
	void *back = allocated(fine, page);

	return gpu_copies(back, address, 256) && is_scribbled(back, 256, 1);
}

GROUP(observe_addresses, "addresses")
{
	void *address, *again;

	start();
	SEE(hsa_amd_vmem_address_reserve(&address, CHUNK, 0, 0));
	must("the GPU can address it", (uintptr_t)address < 1ULL << 47);
	see_type("reserved", address);
	SEE(hsa_amd_vmem_address_reserve(&again, CHUNK, (uintptr_t)address, 0));
	must("an address that is taken is not given twice", again != address);
	SEE(hsa_amd_vmem_address_free(address, CHUNK));
	SEE(hsa_amd_vmem_address_reserve(&again, CHUNK, UNUSED, 0));
	see_whether("one that is free is given", again == (void *)UNUSED);
	SEE(hsa_amd_vmem_address_reserve_align(&address, CHUNK, 0, GIB, 0));
	see_whether("it is aligned", (uintptr_t)address % GIB == 0);
	SEE(hsa_amd_vmem_address_reserve(&address, CHUNK, 0, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
	see_type("not registered", address);
	SEE(hsa_amd_vmem_address_free(address, CHUNK));
}

GROUP(observe_mappings, "mappings")
{
	hsa_amd_memory_type_t type = 9;
	handle_t handle, retained = {}, imported;
	char *address, *alias;
	pool_t pool = {};
	int fd;

	start();
	address = reserved(2 * CHUNK);
	SEE(hsa_amd_vmem_handle_create(vram, CHUNK, MEMORY_TYPE_PINNED, 0, &handle));
	SEE(hsa_amd_vmem_get_alloc_properties_from_handle(handle, &pool, &type));
	see("its properties", "%s, type %d", handle_name(pool.handle), type);
	SEE(hsa_amd_vmem_map(address, CHUNK, 0, handle, 0));
	SEE(hsa_amd_vmem_map(address + CHUNK, CHUNK, 0, created(), 0));
	see_access(address);
	SEE(hsa_amd_vmem_set_access(address, 2 * CHUNK, FOR(gpu, RW), 1));
	see_access(address);
	see_access(address + CHUNK + 8);
	see_type("mapped", address);
	must("the GPU keeps data across both", gpu_keeps(address + CHUNK - 128, 256));
	if (SEE(hsa_amd_vmem_set_access(address, CHUNK, FOR(cpu, RW), 1)))
		must("the CPU shares it", gpu_shares(address, address, 256));
	see_access(address);
	must("the GPU keeps data", gpu_keeps(address, 256));
	SEE(hsa_amd_vmem_set_access(address, CHUNK, FOR(gpu, HSA_ACCESS_PERMISSION_RO), 1));
	see_access(address);
	must("it reads what is read-only", holds_what_was_kept(address));
	must("a second mapping has the same data", holds_what_was_kept(alias = mapped(handle)));
	SEE(hsa_amd_vmem_retain_alloc_handle(&retained, alias));
	must("it is the same handle", retained.handle == handle.handle);
	SEE(hsa_amd_vmem_handle_release(retained));

	topic("shared");
	if (SEE(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0)) && SEE(hsa_amd_vmem_import_shareable_handle(fd, &imported))) {
		close(fd);
		must("it has the same data", holds_what_was_kept(mapped(imported)));
	}
	topic("released");
	SEE(hsa_amd_vmem_handle_release(handle));
	must("a mapping keeps the memory", holds_what_was_kept(alias));
	SEE(hsa_amd_vmem_unmap(alias, CHUNK));
	SEE(hsa_amd_vmem_unmap(address, CHUNK));
	see_access(address);
	SEE(hsa_amd_vmem_map(address, CHUNK, 0, created(), 0));
	SEE(hsa_amd_vmem_set_access(address, CHUNK, FOR(gpu, RW), 1));
	must("the address serves other memory", gpu_keeps(address, 256));
	SEE(hsa_amd_vmem_unmap(address, 2 * CHUNK));
	SEE(hsa_amd_vmem_address_free(address, 2 * CHUNK));
}

GROUP(observe_bad_virtual, "bad-virtual")
{
	handle_t handle, made, stale, bad = { (uintptr_t)junk };
	hsa_access_permission_t permission;
	hsa_amd_memory_type_t type;
	char *vacant, *used;
	void *address;
	pool_t pool;
	int fd;

	start();
	vacant = reserved(CHUNK);
	used = mapped(handle = created());
	TRY(hsa_amd_vmem_address_reserve(&address, 0, 0, 0));
	TRY(hsa_amd_vmem_address_reserve(&address, 100, 0, 0));
	TRY(hsa_amd_vmem_address_reserve(&address, 1ULL << 60, 0, 0));
	TRY(hsa_amd_vmem_address_reserve(NULL, CHUNK, 0, 0));
	TRY(hsa_amd_vmem_address_reserve_align(&address, CHUNK, 0, 3 * page, 0));
	TRY(hsa_amd_vmem_address_free(junk, CHUNK));
	TRY(hsa_amd_vmem_address_free(vacant, page));
	TRY(hsa_amd_vmem_address_free(used, CHUNK));
	TRY(hsa_amd_vmem_handle_create(vram, 0, MEMORY_TYPE_PINNED, 0, &made));
	TRY(hsa_amd_vmem_handle_create(vram, 100, MEMORY_TYPE_PINNED, 0, &made));
	TRY(hsa_amd_vmem_handle_create(vram, 1024 * GIB, MEMORY_TYPE_PINNED, 0, &made));
	TRY(hsa_amd_vmem_handle_create(vram, CHUNK, BAD_ENUM, 0, &made));
	TRY(hsa_amd_vmem_handle_create(vram, CHUNK, MEMORY_TYPE_PINNED, 0, NULL));
	TRY(hsa_amd_vmem_handle_create(fine, CHUNK, MEMORY_TYPE_PINNED, 0, &made));
	TRY(hsa_amd_vmem_handle_create(lds, CHUNK, MEMORY_TYPE_PINNED, 0, &made));
	TRY(hsa_amd_vmem_handle_create(JUNK(amd_memory_pool), CHUNK, MEMORY_TYPE_PINNED, 0, &made));
	TRY(hsa_amd_vmem_handle_release(bad));
	TRY(hsa_amd_vmem_map(vacant, CHUNK, 0, bad, 0));
	TRY(hsa_amd_vmem_map(vacant, 0, 0, handle, 0));
	TRY(hsa_amd_vmem_map(vacant, 2 * CHUNK, 0, handle, 0));
	TRY(hsa_amd_vmem_map(vacant, CHUNK, 0, handle, 1));
	TRY(hsa_amd_vmem_map(used, CHUNK, 0, handle, 0));
	TRY(hsa_amd_vmem_map(anonymous(CHUNK), CHUNK, 0, handle, 0));
	TRY(hsa_amd_vmem_unmap(vacant, CHUNK));
	TRY(hsa_amd_vmem_unmap(used, page));
	TRY(hsa_amd_vmem_set_access(vacant, CHUNK, FOR(gpu, RW), 1));
	TRY(hsa_amd_vmem_set_access(used, page, FOR(gpu, RW), 1));
	TRY(hsa_amd_vmem_set_access(used, CHUNK, FOR(JUNK(agent), RW), 1));
	TRY(hsa_amd_vmem_set_access(used, CHUNK, FOR(gpu, RW), 0));
	TRY(hsa_amd_vmem_set_access(used, CHUNK, NULL, 1));
	TRY(hsa_amd_vmem_get_access(vacant, &permission, gpu));
	TRY(hsa_amd_vmem_get_access(used, &permission, cpu));
	TRY(hsa_amd_vmem_get_access(used, NULL, gpu));
	TRY(hsa_amd_vmem_get_access(used, &permission, JUNK(agent)));
	TRY(hsa_amd_vmem_export_shareable_handle(&fd, bad, 0));
	TRY(hsa_amd_vmem_export_shareable_handle(NULL, handle, 0));
	TRY(hsa_amd_vmem_import_shareable_handle(-1, &made));
	TRY(hsa_amd_vmem_import_shareable_handle(open("/dev/null", O_RDONLY), &made));
	TRY(hsa_amd_vmem_retain_alloc_handle(&made, vacant));
	TRY(hsa_amd_vmem_retain_alloc_handle(NULL, used));
	TRY(hsa_amd_vmem_get_alloc_properties_from_handle(bad, &pool, &type));
	TRY(hsa_amd_vmem_get_alloc_properties_from_handle(handle, NULL, &type));
	NEED(hsa_amd_vmem_handle_release(stale = created()));
	TRY(hsa_amd_vmem_handle_release(stale));
}
