/* Creating, changing and destroying queues. */
#include "observe.h"

#define CREATED ((const struct kfd_ioctl_create_queue_args *)last_request(AMDKFD_IOC_CREATE_QUEUE))
#define UPDATED ((const struct kfd_ioctl_update_queue_args *)last_request(AMDKFD_IOC_UPDATE_QUEUE))

static HSAKMT_STATUS create(struct queue *queue, HSAuint32 node, HSA_QUEUE_TYPE type, HSAuint32 percent,
			    HSA_QUEUE_PRIORITY priority, void *ring, HSAuint64 size)
{
	return hsaKmtCreateQueue(node, type, percent, priority, ring, size, NULL, &queue->resource);
}

static bool runs(struct queue *queue, HSA_QUEUE_TYPE type)
{
	return type == HSA_QUEUE_COMPUTE_AQL ? runs_barrier(queue) : runs_copy(queue);
}

static void see_save_area(const HsaEvent *event, const volatile HSAint64 *reason)
{
	const HsaUserContextSaveAreaHeader *header = (void *)CREATED->ctx_save_restore_address;

	SEE_FIELD(*CREATED, eop_buffer_size);
	SEE_FIELD(*CREATED, ctx_save_restore_size);
	SEE_FIELD(*CREATED, ctl_stack_size);
	if (!header)
		return;
	see("the EOP buffer's flags", "%s", driver_flags((void *)CREATED->eop_buffer_address));
	see("the save area's flags", "%s", driver_flags(header));
	must("the save area is below the GPU's limit", (uintptr_t)header < GPU_LIMIT);
	must("its header names the event", header->ErrorEventId == event->EventId);
	must("its header names the error's place", header->ErrorReason == reason);
	must("the debugger's part follows it", header->DebugOffset == CREATED->ctx_save_restore_size);
	SEE_FIELD(*header, DebugSize);
}

static void see_type(const char *name, HSA_QUEUE_TYPE type)
{
	HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	HSAint64 *reason = mapped(CPU, page, PINNED);
	struct queue queue;
	HsaQueueResource *resource = &queue.resource;

	topic("%s", name);
	prepare_queue(&queue, type);
	resource->ErrorReason = reason;
	if (!see_status("create", hsaKmtCreateQueue(GPU, type, 100, HSA_QUEUE_PRIORITY_NORMAL, queue.ring,
						    RING_SIZE, event, resource)))
		return;
	SEE_FIELD(*CREATED, queue_type);
	SEE_FIELD(*CREATED, queue_percentage);
	SEE_FIELD(*CREATED, ring_size);
	must("the caller has the driver's pointers", resource->QueueRptrValue == CREATED->read_pointer_address &&
						     resource->QueueWptrValue == CREATED->write_pointer_address);
	must("they start at 0", !*resource->Queue_read_ptr_aql && !*resource->Queue_write_ptr_aql);
	see("the pointers' flags", "%s", driver_flags(resource->Queue_write_ptr));
	see("the doorbell's flags", "%s", driver_flags(resource->Queue_DoorBell));
	see_save_area(event, reason);
	/* The lab runs no PM4. */
	if (type != HSA_QUEUE_COMPUTE)
		must("it runs", runs(&queue, type) && runs(&queue, type));
	see_status("destroy", hsaKmtDestroyQueue(resource->QueueId));
}

static void see_priorities(void)
{
	struct queue queue;

	prepare_queue(&queue, HSA_QUEUE_SDMA);
	for (int priority = HSA_QUEUE_PRIORITY_MINIMUM; priority <= HSA_QUEUE_PRIORITY_MAXIMUM; priority++) {
		topic("priority %d", priority);
		NEED(create(&queue, GPU, HSA_QUEUE_SDMA, 100, priority, queue.ring, RING_SIZE));
		SEE_FIELD(*CREATED, queue_priority);
		NEED(hsaKmtDestroyQueue(queue.resource.QueueId));
	}
}

/* ROCr's smallest ring has 64 packets, in paged memory of just that size. */
static void see_small_ring(void)
{
	struct queue queue;

	topic("a ring of 4 KiB");
	prepare_queue(&queue, HSA_QUEUE_COMPUTE_AQL);
	queue.ring = memcpy(mapped(CPU, 4 * KIB, PAGED), queue.ring, 4 * KIB);
	if (!see_status("create", create(&queue, GPU, HSA_QUEUE_COMPUTE_AQL, 100, 0, queue.ring, 4 * KIB)))
		return;
	must("it runs", runs_barrier(&queue));
	see_status("destroy", hsaKmtDestroyQueue(queue.resource.QueueId));
}

static void see_several(void)
{
	struct queue queues[4];
	bool all_run = true;
	int buffers;

	topic("several");
	for (size_t i = 0; i < COUNT(queues); i++)
		NEED(create_queue(&queues[i], i % 2 ? HSA_QUEUE_SDMA : HSA_QUEUE_COMPUTE_AQL));
	for (size_t i = 0; i < COUNT(queues); i++)
		all_run &= runs(&queues[i], i % 2 ? HSA_QUEUE_SDMA : HSA_QUEUE_COMPUTE_AQL);
	must("all run", all_run);

	buffers = driver_buffers();
	NEED(hsaKmtDestroyQueue(queues[0].resource.QueueId));
	NEED(create(&queues[0], GPU, HSA_QUEUE_COMPUTE_AQL, 100, 0, queues[0].ring, RING_SIZE));
	must("replacing one leaves no buffer", driver_buffers() == buffers);
	must("the others still run", runs_copy(&queues[1]) && runs_barrier(&queues[2]));
}

GROUP(observe_queues, "queues")
{
	start();
	/* So that no queue's event has the id 0, which also stands for none. */
	new_event(HSA_EVENTTYPE_SIGNAL, false);
	see_type("AQL", HSA_QUEUE_COMPUTE_AQL);
	see_type("PM4", HSA_QUEUE_COMPUTE);
	see_type("SDMA", HSA_QUEUE_SDMA);
	see_type("XGMI", HSA_QUEUE_SDMA_XGMI);
	see_priorities();
	see_small_ring();
	see_several();
}

static HSAKMT_STATUS create_sdma(HSAuint32 node, HSAuint64 size)
{
	struct queue queue;

	prepare_queue(&queue, HSA_QUEUE_SDMA);
	return create(&queue, node, HSA_QUEUE_SDMA, 100, 0, queue.ring, size);
}

static HSAKMT_STATUS destroy_twice(void)
{
	struct queue queue;

	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	NEED(hsaKmtDestroyQueue(queue.resource.QueueId));
	return hsaKmtDestroyQueue(queue.resource.QueueId);
}

static void see_exhaustion(void)
{
	HSAKMT_STATUS status;
	struct queue queue;
	int count = 0;

	topic("too many SDMA queues");
	while (!(status = create_queue(&queue, HSA_QUEUE_SDMA)) && count < 100)
		count++;
	see("made", "%d", count);
	see_status("the next", status);
}

GROUP(observe_bad_queues, "bad-queues")
{
	const HSA_QUEUE_TYPE aql = HSA_QUEUE_COMPUTE_AQL;
	struct queue queue, *q = &queue;
	char *ring, *unmapped;
	int buffers;

	SEE_APART(start, create_sdma(CPU, RING_SIZE));
	SEE_APART(start, create_sdma(GPU, 4 * GIB + RING_SIZE));
	SEE_APART(start, destroy_twice());
	SEE_APART(start, hsaKmtDestroyQueue(INVALID_QUEUEID));
	start();
	NEED(create_queue(q, aql));
	NEED(hsaKmtDestroyQueue(queue.resource.QueueId));
	ring = queue.ring;
	unmapped = allocated(CPU, RING_SIZE, PINNED);
	buffers = driver_buffers();
	SEE(create(q, NO_NODE, aql, 100, 0, ring, RING_SIZE));
	SEE(create(q, GPU, aql, 101, 0, ring, RING_SIZE));
	SEE(create(q, GPU, aql, 100, -4, ring, RING_SIZE));
	SEE(create(q, GPU, aql, 100, 4, ring, RING_SIZE));
	SEE(create(q, GPU, aql, 100, 0, NULL, RING_SIZE));
	SEE(create(q, GPU, aql, 100, 0, unmapped, RING_SIZE));
	SEE(create(q, GPU, aql, 100, 0, ring + RING_SIZE / 2, RING_SIZE));
	SEE(create(q, GPU, aql, 100, 0, ring, RING_SIZE - 256));
	SEE(create(q, GPU, aql, 100, 0, ring, 2 * RING_SIZE));
	queue.resource.Queue_write_ptr = NULL;
	see_status("no write pointer", create(q, GPU, aql, 100, 0, ring, RING_SIZE));
	must("refusals leave no buffer", driver_buffers() == buffers);
	SEE(create(q, GPU, 0, 100, 0, ring, RING_SIZE));
	SEE(create(q, GPU, HSA_QUEUE_MULTIMEDIA_DECODE, 100, 0, ring, RING_SIZE));
	SEE(create(q, GPU, HSA_QUEUE_DMA_AQL, 100, 0, ring, RING_SIZE));
	SEE(hsaKmtDestroyQueue(0));

	topic("a ring in use");
	NEED(create_queue(q, HSA_QUEUE_SDMA));
	SEE(hsaKmtUnmapMemoryToGPU(queue.ring));
	SEE(hsaKmtFreeMemory(queue.ring, RING_SIZE));
	must("the queue still runs", runs_copy(q));
	see_exhaustion();
}

static void see_info(const char *name, HSA_QUEUEID id)
{
	char *area = (char *)CREATED->ctx_save_restore_address;
	HsaQueueInfo info = {};

	if (!see_status(name, hsaKmtGetQueueInfo(id, &info)))
		return;
	see("info", "error=%u type=%u CUs=%u mask=%#x saved=%lu stack=%lu", info.QueueDetailError,
	    info.QueueTypeExtended, info.NumCUAssigned, *info.CUMaskInfo, info.SaveAreaSizeInBytes,
	    info.ControlStackUsedInBytes);
	must("it points into the save area",
	     (char *)info.SaveAreaHeader == area &&
	     (char *)info.UserContextSaveArea == area + CREATED->ctl_stack_size &&
	     (char *)info.ControlStackTop == (char *)info.UserContextSaveArea - info.ControlStackUsedInBytes);
}

static void see_updates(struct queue *queue)
{
	HSA_QUEUEID id = queue->resource.QueueId;
	struct signal *done = mapped(CPU, page, PINNED);
	void *ring = queue->ring;

	topic("updating");
	SEE(hsaKmtUpdateQueue(id, 50, HSA_QUEUE_PRIORITY_HIGH, ring, RING_SIZE, NULL));
	SEE_FIELD(*UPDATED, queue_percentage);
	SEE_FIELD(*UPDATED, queue_priority);
	SEE(hsaKmtUpdateQueue(id, 101, 0, ring, RING_SIZE, NULL));
	SEE(hsaKmtUpdateQueue(id, 100, 4, ring, RING_SIZE, NULL));
	SEE(hsaKmtUpdateQueue(id, 100, 0, ring, RING_SIZE - 256, NULL));
	SEE(hsaKmtUpdateQueue(id, 100, 0, anonymous_low(RING_SIZE), RING_SIZE, NULL));
	SEE(hsaKmtUpdateQueue(0, 100, 0, ring, RING_SIZE, NULL));
	must("it runs", runs_barrier(queue));

	topic("stopped");
	SEE(hsaKmtUpdateQueue(id, 0, 0, ring, RING_SIZE, NULL));
	see_info("GetQueueInfo", id);
	submit_barrier(queue, done);
	usleep(50000);
	must("work waits", *queue->resource.Queue_read_ptr_aql < queue->position);
	SEE(hsaKmtUpdateQueue(id, 100, 0, ring, RING_SIZE, NULL));
	must("work resumes", drains(queue));
	SEE(hsaKmtUpdateQueue(id, 0, 0, NULL, 0, NULL));
	SEE(hsaKmtUpdateQueue(id, 100, 0, ring, RING_SIZE, NULL));
}

static void see_masks(struct queue *queue)
{
	HSA_QUEUEID id = queue->resource.QueueId;
	HSAuint32 mask[4] = { 0x0f0f, 0x3 };

	topic("masking");
	SEE(hsaKmtSetQueueCUMask(id, 0, mask));
	SEE(hsaKmtSetQueueCUMask(id, 16, mask));
	SEE(hsaKmtSetQueueCUMask(id, 32, NULL));
	/* gfx10 and later take compute units in pairs. */
	SEE(hsaKmtSetQueueCUMask(id, 32, &(HSAuint32){ 0x1 }));
	SEE(hsaKmtSetQueueCUMask(id, 32, mask));
	SEE(hsaKmtSetQueueCUMask(id, 128, mask));
	must("it runs", runs_barrier(queue));
	SEE(hsaKmtUpdateQueue(id, 0, 0, queue->ring, RING_SIZE, NULL));
	see_info("GetQueueInfo", id);
}

GROUP(observe_queue_control, "queue-control")
{
	struct queue copies, queue;
	HSAuint32 first = 7;
	HsaQueueInfo info;

	start();
	NEED(create_queue(&copies, HSA_QUEUE_SDMA));
	NEED(create_queue(&queue, HSA_QUEUE_COMPUTE_AQL));
	see_info("GetQueueInfo of a running queue", queue.resource.QueueId);
	SEE(hsaKmtGetQueueInfo(copies.resource.QueueId, &info));
	SEE(hsaKmtGetQueueInfo(0, &info));
	SEE(hsaKmtGetQueueInfo(queue.resource.QueueId, NULL));
	see_updates(&queue);
	see_masks(&queue);

	topic("GWS");
	SEE(hsaKmtAllocQueueGWS(queue.resource.QueueId, 1, &first));
	see("first", "%u", first);
	SEE(hsaKmtAllocQueueGWS(queue.resource.QueueId, 1, &first));
	SEE(hsaKmtAllocQueueGWS(queue.resource.QueueId, 0, NULL));
	SEE(hsaKmtDestroyQueue(queue.resource.QueueId));
}

/* The same mistake twice, for the guest to count the library's complaints. */
GROUP(observe_refusal, "refusal", .on_request = true)
{
	struct queue queue;

	start();
	prepare_queue(&queue, HSA_QUEUE_SDMA);
	for (int i = 0; i < 2; i++)
		must("refused", create(&queue, GPU, HSA_QUEUE_SDMA, 100, 0, queue.ring, RING_SIZE - 256));
}
