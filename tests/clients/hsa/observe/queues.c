/* Queues as objects: making them, their indices, and their settings. */
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>

#include "observe.h"

#define MULTI HSA_QUEUE_TYPE_MULTI
#define CREATE(agent, size, type, queue) hsa_queue_create(agent, size, type, NULL, NULL, 0, 0, queue)

#define LOADS(function, wanted) must(#function, function(queue) == wanted)
#define STORES(function, load) function(queue, ++index), must(#function, load(queue) == index)
#define ADDS(function, ...) \
	index += 3, must(#function, function(queue, 3) == index - 3 && hsa_queue_load_write_index_relaxed(queue) == index)
#define SWAPS(function, ...)                                                                             \
	index++, must(#function, function(queue, 0, 0) == index - 1 && function(queue, index - 1, index) == index - 1 && \
				 hsa_queue_load_write_index_relaxed(queue) == index)

static void see_write_index(hsa_queue_t *queue)
{
	uint64_t index = 1ULL << 40;

	STORES(hsa_queue_store_write_index_relaxed, hsa_queue_load_write_index_relaxed);
	STORES(hsa_queue_store_write_index_release, hsa_queue_load_write_index_relaxed);
	STORES(hsa_queue_store_write_index_screlease, hsa_queue_load_write_index_relaxed);
	LOADS(hsa_queue_load_write_index_relaxed, index);
	LOADS(hsa_queue_load_write_index_acquire, index);
	LOADS(hsa_queue_load_write_index_scacquire, index);
	IN_EACH_ORDER(ADDS, hsa_queue_add_write_index);
	IN_EACH_ORDER(SWAPS, hsa_queue_cas_write_index);
	hsa_queue_store_write_index_relaxed(queue, 0);
}

static void see_read_index(hsa_queue_t *queue)
{
	uint64_t index = 1ULL << 40;

	STORES(hsa_queue_store_read_index_relaxed, hsa_queue_load_read_index_relaxed);
	STORES(hsa_queue_store_read_index_release, hsa_queue_load_read_index_relaxed);
	STORES(hsa_queue_store_read_index_screlease, hsa_queue_load_read_index_relaxed);
	LOADS(hsa_queue_load_read_index_relaxed, index);
	LOADS(hsa_queue_load_read_index_acquire, index);
	LOADS(hsa_queue_load_read_index_scacquire, index);
}

static void see_queue(const hsa_queue_t *queue)
{
	const hsa_barrier_and_packet_t *ring = queue->base_address;
	bool invalid = true;

	see("it has", "type %u, features %u, size %u", queue->type, queue->features, queue->size);
	for (uint32_t i = 0; i < queue->size; i++)
		invalid &= (ring[i].header & 0xff) == HSA_PACKET_TYPE_INVALID;
	see_whether("every packet is invalid", invalid);
	see("its indices", "%lu, %lu", hsa_queue_load_read_index_relaxed(queue), hsa_queue_load_write_index_relaxed(queue));
}

/* Kernels and HIP read these. */
static void see_descriptor(const amd_queue_t *queue)
{
	SEE_FIELD(*queue, group_segment_aperture_base_hi);
	SEE_FIELD(*queue, private_segment_aperture_base_hi);
	SEE_FIELD(*queue, max_cu_id);
	SEE_FIELD(*queue, max_wave_id);
	SEE_FIELD(*queue, queue_properties);
	SEE_FIELD(*queue, read_dispatch_id_field_base_byte_offset);
	see("the doorbell's kind", "%ld", ((amd_signal_t *)queue->hsa_queue.doorbell_signal.handle)->kind);
}

GROUP(observe_queues, "queues")
{
	static const struct attribute attributes[] = {
		ATTRIBUTE(HSA_AMD_QUEUE_INFO_, AGENT, HANDLE), ATTRIBUTE(HSA_AMD_QUEUE_INFO_, DOORBELL_ID, VARYING),
	};
	static const uint32_t sizes[] = { 1, 32, 64, 4096, 131072 };
	hsa_queue_t *queue, *other;

	start();
	for (size_t i = 0; i < COUNT(sizes); i++) {
		topic("of %u", sizes[i]);
		if (!SEE(hsa_queue_create(gpu, sizes[i], MULTI, NULL, NULL, 0, 0, &queue)))
			continue;
		see_queue(queue);
		must("it runs", runs_barrier(queue));
		SEE(hsa_queue_destroy(queue));
	}
	for (int type = HSA_QUEUE_TYPE_SINGLE; type <= HSA_QUEUE_TYPE_COOPERATIVE; type++) {
		topic("of type %d", type);
		if (!SEE(hsa_queue_create(gpu, 64, type, NULL, NULL, 256, 1024, &queue)))
			continue;
		see("its type", "%u", queue->type);
		must("it computes", computes(queue, frozen(v5)));
		SEE(hsa_queue_destroy(queue));
	}
	topic("plain");
	queue = new_queue();
	other = new_queue();
	must("ids differ", queue->id != other->id);
	see_descriptor((amd_queue_t *)queue);
	SEE_ATTRIBUTES(hsa_amd_queue_get_info, (uintptr_t)queue, attributes);
	see_write_index(queue);
	for (int i = 0; i < 200; i++)
		submit(queue, &(hsa_barrier_and_packet_t){ .header = HEADER(BARRIER_AND) });
	must("it goes round its ring", runs_barrier(queue));
	SEE(hsa_queue_inactivate(queue));
	SEE(hsa_queue_inactivate(queue));
	SEE(hsa_queue_destroy(queue));
	must("another still runs", runs_barrier(other));
}

GROUP(observe_soft_queues, "soft-queues")
{
	hsa_signal_t doorbell;
	hsa_queue_t *queue;
	hsa_agent_t agent;
	uint32_t mask = 1;

	start();
	doorbell = new_signal(0);
	if (SEE(hsa_soft_queue_create(system_region, 16, MULTI, HSA_QUEUE_FEATURE_AGENT_DISPATCH, doorbell, &queue))) {
		see_queue(queue);
		must("it has the doorbell", queue->doorbell_signal.handle == doorbell.handle);
		see_write_index(queue);
		see_read_index(queue);
		TRY(hsa_amd_queue_cu_set_mask(queue, 32, &mask));
		TRY(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
		TRY(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_AGENT, &agent));
		TRY(hsa_queue_inactivate(queue));
		SEE(hsa_queue_destroy(queue));
	}
	TRY(hsa_soft_queue_create(system_region, 0, MULTI, 2, doorbell, &queue));
	TRY(hsa_soft_queue_create(system_region, 17, MULTI, 2, doorbell, &queue));
	TRY(hsa_soft_queue_create(system_region, 16, BAD_ENUM, 2, doorbell, &queue));
	TRY(hsa_soft_queue_create(system_region, 16, MULTI, 2, NONE(signal), &queue));
	TRY(hsa_soft_queue_create(system_region, 16, MULTI, 2, JUNK(signal), &queue));
	TRY(hsa_soft_queue_create(system_region, 16, MULTI, 2, doorbell, NULL));
	TRY(hsa_soft_queue_create(JUNK(region), 16, MULTI, 2, doorbell, &queue));
	SEE(hsa_signal_destroy(doorbell));
}

static void see_mask(hsa_queue_t *queue)
{
	uint32_t mask[3] = { 0xa5, 0xa5, 0xa5 };
	hsa_status_t status = hsa_amd_queue_cu_get_mask(queue, 64, mask);

	see("hsa_amd_queue_cu_get_mask", "%s, %#x %#x %#x", status_name(status), mask[0], mask[1], mask[2]);
}

GROUP(observe_queue_settings, "queue-settings")
{
	hsa_executable_t executable;
	hsa_queue_t *queue;

	start();
	queue = new_queue();
	executable = frozen(v5);
	see_mask(queue);
	SEE(hsa_amd_queue_cu_set_mask(queue, 32, (uint32_t[]){ 0xff0 }));
	see_mask(queue);
	must("it computes with a mask", computes(queue, executable));
	SEE(hsa_amd_queue_cu_set_mask(queue, 64, (uint32_t[]){ 0xf, ~0U }));
	see_mask(queue);
	SEE(hsa_amd_queue_cu_set_mask(queue, 0, NULL));
	see_mask(queue);
	for (int priority = HSA_AMD_QUEUE_PRIORITY_LOW; priority <= HSA_AMD_QUEUE_PRIORITY_HIGH; priority++) {
		SEE(hsa_amd_queue_set_priority(queue, priority));
		must("it computes with that priority", computes(queue, executable));
	}
}

GROUP(observe_bad_queues, "bad-queues")
{
	hsa_queue_t *queue, *made, *junk_queue = (hsa_queue_t *)&junk[256];
	uint32_t mask[2] = { 3 };
	hsa_agent_t agent;

	start();
	queue = new_queue();
	TRY(CREATE(gpu, 0, MULTI, &made));
	TRY(CREATE(gpu, 100, MULTI, &made));
	TRY(CREATE(gpu, 262144, MULTI, &made));
	TRY(CREATE(gpu, 1U << 31, MULTI, &made));
	TRY(CREATE(gpu, 64, BAD_ENUM, &made));
	TRY(CREATE(gpu, 64, MULTI, NULL));
	TRY(CREATE(cpu, 64, MULTI, &made));
	TRY(CREATE(JUNK(agent), 64, MULTI, &made));
	TRY(hsa_queue_create(gpu, 64, MULTI, NULL, NULL, GIB, 0, &made));
	TRY(hsa_queue_destroy(junk_queue));
	TRY(hsa_queue_inactivate(junk_queue));
	TRY(hsa_amd_queue_cu_set_mask(queue, 32, NULL));
	TRY(hsa_amd_queue_cu_set_mask(queue, 31, mask));
	TRY(hsa_amd_queue_cu_set_mask(queue, 32, (uint32_t[]){ 0 }));
	TRY(hsa_amd_queue_cu_set_mask(queue, 32, (uint32_t[]){ 1 }));
	TRY(hsa_amd_queue_cu_set_mask(NULL, 32, mask));
	TRY(hsa_amd_queue_cu_get_mask(queue, 32, NULL));
	TRY(hsa_amd_queue_cu_get_mask(queue, 31, mask));
	TRY(hsa_amd_queue_cu_get_mask(queue, 0, mask));
	TRY(hsa_amd_queue_cu_get_mask(NULL, 32, mask));
	TRY(hsa_amd_queue_set_priority(queue, BAD_ENUM));
	TRY(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_AGENT, NULL));
	TRY(hsa_amd_queue_get_info(NULL, HSA_AMD_QUEUE_INFO_AGENT, &agent));
	NEED(hsa_queue_destroy(queue));
	topic("destroyed");
	TRY(hsa_queue_destroy(queue));
}
