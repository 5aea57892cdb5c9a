/* Lending the process's own memory to the GPU. */
#include "observe.h"

/* The GPU's address need not be the CPU's, so this reports only how the answer relates to both. */
static void see_locked(const char *name, char *host, char *device)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) }, by_device = info;

	NEED(hsa_amd_pointer_info(host, &info, NULL, NULL, NULL));
	NEED(hsa_amd_pointer_info(device, &by_device, NULL, NULL, NULL));
	if (info.type == HSA_EXT_POINTER_TYPE_UNKNOWN) {
		see(name, "unknown");
		return;
	}
	see(name, "type %d, and %d at the GPU's address, bases %s and %s, size %s, owner %s, flags %#x", info.type,
	    by_device.type, in_pages((char *)info.hostBaseAddress - host), in_pages((char *)info.agentBaseAddress - device),
	    in_pages(info.sizeInBytes), handle_name(info.agentOwner.handle), info.global_flags);
}

static void see_lock(const char *name, char *host, size_t size)
{
	void *device;

	topic("%s", name);
	if (!SEE(hsa_amd_memory_lock(host, size, NULL, 0, &device)))
		return;
	must("the GPU shares it", gpu_shares(host, device, 256));
	must("to its end", gpu_shares(host + size - 256, (char *)device + size - 256, 256));
	see_locked("locked", host, device);
	SEE(hsa_amd_memory_unlock(host));
	see_locked("unlocked", host, device);
}

GROUP(observe_locking, "locking")
{
	char *host = anonymous(4 * page);
	void *first, *second;

	start();
	see_lock("whole pages", anonymous(2 * page), 2 * page);
	see_lock("across a boundary", anonymous(2 * page) + page - 300, 600);
	for (int i = 0; i < 3; i++) {
		pool_t pool = (pool_t[]){ fine, kernarg, coarse }[i];

		host = anonymous(page);
		topic("to %s", handle_name(pool.handle));
		SEE(hsa_amd_memory_lock_to_pool(host, page, &gpu, 1, pool, 0, &first));
		must("the GPU shares it", gpu_shares(host, first, 256));
		see_locked("locked", host, first);
		SEE(hsa_amd_memory_unlock(host));
	}
	topic("twice");
	host = anonymous(4 * page);
	SEE(hsa_amd_memory_lock(host, page, &gpu, 1, &first));
	SEE(hsa_amd_memory_lock(host, page, &gpu, 1, &second));
	see_whether("both have one address", first == second);
	SEE(hsa_amd_memory_unlock(host));
	must("it is still shared", gpu_shares(host, second, 256));
	SEE(hsa_amd_memory_unlock(host));
	topic("overlapping");
	SEE(hsa_amd_memory_lock(host, 3 * page, &gpu, 1, &first));
	SEE(hsa_amd_memory_lock(host + 2 * page, 2 * page, &gpu, 1, &second));
	SEE(hsa_amd_memory_unlock(host));
	must("the second is still shared", gpu_shares(host + 2 * page, second, 256));
	SEE(hsa_amd_memory_unlock(host + 2 * page));
}

/* On arm64, mmap and the stack are above the GPU's addresses. */
GROUP(observe_high_locking, "high-locking")
{
	char *host = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *device;

	start();
	SEE(hsa_amd_memory_lock(host, page, NULL, 0, &device));
	see_whether("the GPU's address is within 47 bits", (uintptr_t)device < 1ULL << 47);
	must("the GPU shares it", gpu_shares(host, device, 256));
	SEE(hsa_amd_memory_unlock(host));
}

GROUP(observe_bad_locking, "bad-locking")
{
	char *host = anonymous(page), *unmapped = anonymous(page);
	void *device;

	munmap(unmapped, page);
	start();
	TRY(hsa_amd_memory_lock(NULL, page, NULL, 0, &device));
	TRY(hsa_amd_memory_lock(host, 0, NULL, 0, &device));
	TRY(hsa_amd_memory_lock(host, page, NULL, 0, NULL));
	TRY(hsa_amd_memory_lock(host, page, NULL, 1, &device));
	TRY(hsa_amd_memory_lock(host, page, &gpu, 0, &device));
	TRY(hsa_amd_memory_lock(host, page, &JUNK(agent), 1, &device));
	TRY(hsa_amd_memory_lock(host, page, &cpu, 1, &device));
	TRY(hsa_amd_memory_lock(unmapped, page, NULL, 0, &device));
	TRY(hsa_amd_memory_lock(allocated(fine, page), page, NULL, 0, &device));
	TRY(hsa_amd_memory_lock_to_pool(host, page, NULL, 0, vram, 0, &device));
	TRY(hsa_amd_memory_lock_to_pool(host, page, NULL, 0, JUNK(amd_memory_pool), 0, &device));
	TRY(hsa_amd_memory_lock_to_pool(host, page, NULL, 0, fine, 1, &device));
	TRY(hsa_amd_memory_unlock(host));
}
