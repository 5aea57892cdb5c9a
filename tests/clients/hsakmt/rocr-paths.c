/* What ROCr asks of its thunk beyond a queue and a copy. It exits with 1 at the first failure. */
#include "../../../cross/lab/tests/runtime.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define BLOCK (2 << 20)
#define SAMPLE 4096

/* Whether the GPU reads at one address what it has written at the other. */
static int is_same_memory(void *written, void *read)
{
	static char pattern;
	char *sent = allocate(cpu, 2 * SAMPLE), *received = sent + SAMPLE;
	int same;

	memset(sent, ++pattern, SAMPLE);
	memset(received, 0, SAMPLE);
	MUST(copies(written, gpu, sent, cpu, SAMPLE) && copies(received, cpu, read, gpu, SAMPLE));
	same = !memcmp(sent, received, SAMPLE);
	TRY(hsa_amd_memory_pool_free(sent));
	return same;
}

static void virtual_memory(void)
{
	hsa_amd_memory_access_desc_t access[] = { { HSA_ACCESS_PERMISSION_RW, gpu }, { HSA_ACCESS_PERMISSION_RW, cpu } };
	hsa_amd_vmem_alloc_handle_t handles[2];
	void *ranges[2];
	int dmabuf;

	TRY(hsa_amd_vmem_handle_create(first_pool(gpu), BLOCK, MEMORY_TYPE_NONE, 0, &handles[0]));
	TRY(hsa_amd_vmem_export_shareable_handle(&dmabuf, handles[0], 0));
	TRY(hsa_amd_vmem_import_shareable_handle(dmabuf, &handles[1]));
	close(dmabuf);
	for (int i = 0; i < 2; i++) {
		TRY(hsa_amd_vmem_address_reserve(&ranges[i], BLOCK, 0, 0));
		TRY(hsa_amd_vmem_map(ranges[i], BLOCK, 0, handles[i], 0));
		TRY(hsa_amd_vmem_set_access(ranges[i], BLOCK, access, 2 - i));
	}
	MUST(is_same_memory(ranges[0], ranges[1]));
	TRY(hsa_amd_memory_fill(ranges[0], 0x07070707, 16));
	MUST(*(volatile uint32_t *)ranges[0] == 0x07070707);
	for (int i = 1; i >= 0; i--) {
		TRY(hsa_amd_vmem_unmap(ranges[i], BLOCK));
		TRY(hsa_amd_vmem_handle_release(handles[i]));
		TRY(hsa_amd_vmem_address_free(ranges[i], BLOCK));
	}
}

/* The second of two small buffers lies inside ROCr's block, not at its start. */
static void sharing_a_fragment(void)
{
	char *first = allocate(gpu, 2 * SAMPLE), *second = allocate(gpu, 2 * SAMPLE), *imported;
	uint64_t offset;
	size_t bytes;
	int dmabuf;

	TRY(hsa_amd_portable_export_dmabuf(second, 2 * SAMPLE, &dmabuf, &offset));
	TRY(hsa_amd_interop_map_buffer(1, &gpu, dmabuf, 0, &bytes, (void **)&imported, NULL, NULL));
	MUST(offset && is_same_memory(second, imported + offset));
	TRY(hsa_amd_interop_unmap_buffer(imported));
	TRY(hsa_amd_portable_close_dmabuf(dmabuf));
	TRY(hsa_amd_memory_pool_free(second));
	TRY(hsa_amd_memory_pool_free(first));
}

static void overlapping_locks(void)
{
	char *heap = calloc(1, BLOCK), *brief, *whole, *inner;

	TRY(hsa_amd_memory_lock(heap, 2 * SAMPLE, NULL, 0, (void **)&brief));
	TRY(hsa_amd_memory_lock(heap, BLOCK, NULL, 0, (void **)&whole));
	TRY(hsa_amd_memory_lock(heap + 100, 2 * SAMPLE, NULL, 0, (void **)&inner));
	MUST(is_same_memory(brief + 100, inner));
	TRY(hsa_amd_memory_unlock(heap));
	MUST(is_same_memory(whole + 100, inner));
	TRY(hsa_amd_memory_unlock(heap));
	TRY(hsa_amd_memory_unlock(heap + 100));
	free(heap);
}

static atomic_int lockers;

static void *lock_and_unlock(void *heap)
{
	void *locked;

	for (int round = 0; round < 100; round++) {
		TRY(hsa_amd_memory_lock(heap, SAMPLE, NULL, 0, &locked));
		TRY(hsa_amd_memory_unlock(heap));
	}
	lockers--;
	return NULL;
}

/* ROCr reads the thunk's list of nodes after the call that lent it has returned. */
static void asking_while_others_unlock(void)
{
	void *heap = calloc(1, SAMPLE);
	pthread_t threads[2];

	lockers = 2;
	for (int i = 0; i < 2; i++)
		MUST(!pthread_create(&threads[i], NULL, lock_and_unlock, heap));
	while (lockers) {
		hsa_amd_pointer_info_t info = { .size = sizeof(info) };
		hsa_agent_t *agents = NULL;
		uint32_t count = 0;

		TRY(hsa_amd_pointer_info(heap, &info, malloc, &count, &agents));
		MUST(!count || agents[0].handle == gpu.handle);
		free(agents);
	}
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	free(heap);
}

/* With large pages its ring has grown, and ROCr goes on passing the size that it asked for. */
static void changing_the_smallest_queue(void)
{
	hsa_queue_t *queue = new_queue(64);
	uint32_t mask = 0xf;

	MUST(queue->size * 64 == (size_t)getpagesize());
	TRY(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
	TRY(hsa_amd_queue_cu_set_mask(queue, 32, &mask));
	TRY(hsa_queue_destroy(queue));
}

int main(void)
{
	void (*const paths[])(void) = {
		virtual_memory, sharing_a_fragment, overlapping_locks, asking_while_others_unlock,
		changing_the_smallest_queue,
	};

	patience_seconds = 60;
	/* So each but the first also shows that the runtime can start again. */
	for (size_t i = 0; i < sizeof(paths) / sizeof(*paths); i++) {
		start_runtime();
		paths[i]();
		TRY(hsa_shut_down());
	}
	return 0;
}
