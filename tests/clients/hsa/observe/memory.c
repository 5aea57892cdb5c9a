/* Allocating memory, giving access to it, and exporting it. */
#include "observe.h"

#define ALLOCATE hsa_amd_memory_pool_allocate

static void see_allocation(pool_t pool, uint32_t flags)
{
	char *memory;

	topic("%s, flags %u", handle_name(pool.handle), flags);
	if (!SEE(hsa_amd_memory_pool_allocate(pool, 2 * page + 1, flags, (void **)&memory)))
		return;
	must("it starts a page that the GPU can address", (uintptr_t)memory % page == 0 && (uintptr_t)memory < 1ULL << 47);
	see_pointer("at first", memory, memory);
	SEE(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
	must("the GPU keeps data there", gpu_keeps(memory + 2 * page, 256));
	if (SEE(hsa_amd_agents_allow_access(2, (hsa_agent_t[]){ cpu, gpu }, NULL, memory)))
		must("the CPU shares it", gpu_shares(memory, memory, 256));
	see_pointer("with access", memory, memory);
	SEE(hsa_amd_memory_pool_free(memory));
}

GROUP(observe_allocation, "allocation")
{
	void *memory;

	start();
	see_allocation(fine, 0);
	see_allocation(kernarg, 0);
	see_allocation(coarse, 0);
	see_allocation(vram, 0);
	see_allocation(fine_vram, 0);
	for (uint32_t flag = HSA_AMD_MEMORY_POOL_PCIE_FLAG; flag <= HSA_AMD_MEMORY_POOL_UNCACHED_FLAG; flag *= 2) {
		see_allocation(fine, flag);
		see_allocation(vram, flag);
	}
	topic("large");
	SEE(ALLOCATE(vram, GIB, 0, &memory));
	must("the GPU keeps data at its end", gpu_keeps((char *)memory + GIB - 256, 256));
	see_whether("it is aligned to 2 MiB", (uintptr_t)memory % (2 * MIB) == 0);
	SEE(hsa_memory_free(memory));
}

GROUP(observe_regions, "regions")
{
	char *own = anonymous(page);
	void *memory;

	start();
	SEE(hsa_memory_allocate(system_region, page, &memory));
	see_pointer("system memory", memory, memory);
	must("the GPU shares it unasked", gpu_shares(memory, memory, 256));
	SEE(hsa_memory_free(memory));
	SEE(hsa_memory_allocate(vram_region, page, &memory));
	see_pointer("VRAM", memory, memory);
	SEE(hsa_memory_assign_agent(memory, gpu, HSA_ACCESS_PERMISSION_RW));
	must("the GPU keeps data there", gpu_keeps(memory, 256));
	SEE(hsa_memory_register(own, page));
	see_pointer("registered", own, own);
	SEE(hsa_memory_deregister(own, page));
	SEE(hsa_memory_register(NULL, page));
	SEE(hsa_memory_deregister(junk, 1));
	TRY(hsa_memory_register(own, 0));
	TRY(hsa_memory_assign_agent(NULL, gpu, HSA_ACCESS_PERMISSION_RW));
	TRY(hsa_memory_assign_agent(memory, JUNK(agent), HSA_ACCESS_PERMISSION_RW));
	TRY(hsa_memory_assign_agent(memory, gpu, BAD_ENUM));
	TRY(hsa_memory_allocate(system_region, 0, &memory));
	TRY(hsa_memory_allocate(system_region, page, NULL));
	TRY(hsa_memory_allocate(system_region, SIZE_MAX, &memory));
	TRY(hsa_memory_allocate(JUNK(region), page, &memory));
	TRY(hsa_memory_free(junk));
	SEE(hsa_amd_memory_pool_free(memory));
}

GROUP(observe_bad_memory, "bad-memory")
{
	char *memory, *device;
	uint32_t flags = 1;
	bool result = true;
	void *made;

	start();
	memory = allocated(fine, 2 * page);
	device = allocated(vram, 2 * page);
	TRY(ALLOCATE(fine, 0, 0, &made));
	TRY(ALLOCATE(fine, page, 0, NULL));
	TRY(ALLOCATE(fine, page, 1 << 20, &made));
	TRY(ALLOCATE(fine, 1024 * GIB, 0, &made));
	TRY(ALLOCATE(vram, 1024 * GIB, 0, &made));
	TRY(ALLOCATE(vram, SIZE_MAX, 0, &made));
	TRY(ALLOCATE(vram, 5 * GIB, 0, &made) ?: ALLOCATE(vram, 5 * GIB, 0, &made));
	TRY(ALLOCATE(lds, 64, 0, &made));
	TRY(ALLOCATE(NONE(amd_memory_pool), page, 0, &made));
	TRY(ALLOCATE(JUNK(amd_memory_pool), page, 0, &made));
	TRY(hsa_amd_memory_pool_free(junk));
	TRY(hsa_amd_memory_pool_free(memory + page));
	TRY(hsa_amd_memory_pool_free(device + 1));
	TRY(hsa_amd_agents_allow_access(0, &gpu, NULL, memory));
	TRY(hsa_amd_agents_allow_access(1, NULL, NULL, memory));
	TRY(hsa_amd_agents_allow_access(1, &gpu, &flags, memory));
	TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, NULL));
	TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, junk));
	TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, memory + page));
	TRY(hsa_amd_agents_allow_access(1, &JUNK(agent), NULL, memory));
	SEE(hsa_amd_memory_pool_can_migrate(fine, vram, &result));
	see_whether("it can", result);
	TRY(hsa_amd_memory_pool_can_migrate(fine, vram, NULL));
	TRY(hsa_amd_memory_pool_can_migrate(JUNK(amd_memory_pool), vram, &result));
	TRY(hsa_amd_memory_pool_can_migrate(fine, JUNK(amd_memory_pool), &result));
	TRY(hsa_amd_memory_migrate(memory, vram, 0));
	TRY(hsa_amd_memory_migrate(memory, vram, 1));
	TRY(hsa_amd_memory_migrate(NULL, vram, 0));
	TRY(hsa_amd_memory_migrate(memory, JUNK(amd_memory_pool), 0));
	NEED(hsa_amd_memory_pool_free(memory));
	NEED(hsa_amd_memory_pool_free(device));
	topic("freed");
	TRY(hsa_amd_memory_pool_free(memory));
	TRY(hsa_amd_memory_pool_free(device));
}

static void see_export(pool_t pool)
{
	char *memory = allocated(pool, 2 * MIB);
	uint64_t offset = 1;
	int fd;

	topic("%s", handle_name(pool.handle));
	if (!SEE(hsa_amd_portable_export_dmabuf(memory + page, page, &fd, &offset)))
		return;
	see("the offset", "%s", in_pages(offset));
	see("the file's size", "%ld", lseek(fd, 0, SEEK_END));
	SEE(hsa_amd_portable_close_dmabuf(fd));
	must("the file is closed", fcntl(fd, F_GETFD) < 0);
}

GROUP(observe_dmabuf, "dmabuf")
{
	uint64_t offset;
	char *memory;
	int fd;

	start();
	see_export(vram);
	see_export(fine);
	see_export(kernarg);
	memory = allocated(vram, 2 * MIB);
	topic("with flags");
	for (int flags = 0; flags <= 2 && hsa_amd_portable_export_dmabuf_v2; flags++)
		SEE(hsa_amd_portable_export_dmabuf_v2(memory, page, &fd, &offset, flags));
	topic("bad");
	TRY(hsa_amd_portable_export_dmabuf(memory, 0, &fd, &offset));
	TRY(hsa_amd_portable_export_dmabuf(memory, 4 * MIB, &fd, &offset));
	TRY(hsa_amd_portable_export_dmabuf(memory, page, NULL, &offset));
	TRY(hsa_amd_portable_export_dmabuf(memory, page, &fd, NULL));
	TRY(hsa_amd_portable_export_dmabuf(junk, 8, &fd, &offset));
	TRY(hsa_amd_portable_close_dmabuf(-1));
}
