/* Opening and closing, acquiring and releasing, and every call at the wrong time. */
#include "observe.h"

void see_every_call(void (*setup)(void))
{
	HsaEventDescriptor descriptor = { .EventType = HSA_EVENTTYPE_SIGNAL };
	HSA_SVM_ATTRIBUTE attribute = { HSA_SVM_ATTR_ACCESS, GPU };
	char *memory = anonymous_low(RING_SIZE);
	HSAuint32 word = 0, mask = ~0U;
	HsaQueueResource resource = {};
	HsaGpuTileConfig tiles = {};
	HsaGraphicsResourceInfo graphics;
	HsaAMDGPUDeviceHandle device;
	HsaMemoryProperties bank;
	HsaCacheProperties cache;
	HsaIoLinkProperties link;
	HsaClockCounters clocks;
	HsaNodeProperties node;
	HsaVersionInfo version;
	HsaPointerInfo pointer;
	HsaQueueInfo queue;
	HsaEvent *event;
	HSAuint64 number = 0;
	void *address;
	int integer;

	SEE_APART(setup, hsaKmtGetVersion(&version));
	SEE_APART(setup, hsaKmtGetNodeProperties(GPU, &node));
	SEE_APART(setup, hsaKmtGetNodeMemoryProperties(GPU, 1, &bank));
	SEE_APART(setup, hsaKmtGetNodeCacheProperties(GPU, 0, 1, &cache));
	SEE_APART(setup, hsaKmtGetNodeIoLinkProperties(GPU, 1, &link));
	SEE_APART(setup, hsaKmtCreateEvent(&descriptor, false, false, &event));
	SEE_APART(setup, hsaKmtDestroyEvent(NULL));
	SEE_APART(setup, hsaKmtSetEvent(NULL));
	SEE_APART(setup, hsaKmtResetEvent(NULL));
	SEE_APART(setup, hsaKmtQueryEventState(NULL));
	SEE_APART(setup, hsaKmtWaitOnEvent(NULL, 0));
	SEE_APART(setup, hsaKmtWaitOnEvent_Ext(NULL, 0, &number));
	SEE_APART(setup, hsaKmtWaitOnMultipleEvents(NULL, 1, true, 0));
	SEE_APART(setup, hsaKmtWaitOnMultipleEvents_Ext(NULL, 1, true, 0, &number));
	SEE_APART(setup, hsaKmtCreateQueue(GPU, HSA_QUEUE_SDMA, 100, 0, memory, RING_SIZE, NULL, &resource));
	SEE_APART(setup, hsaKmtUpdateQueue(0, 100, 0, memory, RING_SIZE, NULL));
	SEE_APART(setup, hsaKmtDestroyQueue(0));
	SEE_APART(setup, hsaKmtSetQueueCUMask(0, 0, &mask));
	SEE_APART(setup, hsaKmtGetQueueInfo(0, &queue));
	SEE_APART(setup, hsaKmtAllocQueueGWS(0, 1, &word));
	SEE_APART(setup, hsaKmtSetMemoryPolicy(GPU, HSA_CACHING_CACHED, HSA_CACHING_CACHED, NULL, 0));
	SEE_APART(setup, hsaKmtAllocMemory(CPU, page, PAGED, &address));
	SEE_APART(setup, hsaKmtAllocMemoryAlign(GPU, page, page, VRAM, &address));
	SEE_APART(setup, hsaKmtFreeMemory(memory, page));
	SEE_APART(setup, hsaKmtAvailableMemory(GPU, &number));
	SEE_APART(setup, hsaKmtRegisterMemory(memory, page));
	SEE_APART(setup, hsaKmtRegisterMemoryToNodes(memory, page, 1, NODES(GPU)));
	SEE_APART(setup, hsaKmtRegisterMemoryWithFlags(memory, page, PAGED));
	SEE_APART(setup, hsaKmtRegisterGraphicsHandleToNodes(STDIN_FILENO, &graphics, 1, NODES(GPU)));
	SEE_APART(setup, hsaKmtExportDMABufHandle(memory, page, &integer, &number));
	SEE_APART(setup, hsaKmtDeregisterMemory(memory));
	SEE_APART(setup, hsaKmtMapMemoryToGPU(memory, page, &number));
	SEE_APART(setup, hsaKmtMapMemoryToGPUNodes(memory, page, &number, (HsaMemMapFlags){}, 1, NODES(GPU)));
	SEE_APART(setup, hsaKmtUnmapMemoryToGPU(memory));
	SEE_APART(setup, hsaKmtQueryPointerInfo(memory, &pointer));
	SEE_APART(setup, hsaKmtSetMemoryUserData(memory, NULL));
	SEE_APART(setup, hsaKmtSVMSetAttr(memory, page, 1, &attribute));
	SEE_APART(setup, hsaKmtSVMGetAttr(memory, page, 1, &attribute));
	SEE_APART(setup, hsaKmtSetXNACKMode(0));
	SEE_APART(setup, hsaKmtGetXNACKMode(&integer));
	SEE_APART(setup, hsaKmtGetAMDGPUDeviceHandle(GPU, &device));
	SEE_APART(setup, hsaKmtGetClockCounters(GPU, &clocks));
	SEE_APART(setup, hsaKmtSetTrapHandler(GPU, NULL, 0, NULL, 0));
	SEE_APART(setup, hsaKmtGetTileConfig(GPU, &tiles));
	SEE_APART(setup, hsaKmtOpenSMI(GPU, &integer));
	SEE_APART(setup, hsaKmtCheckRuntimeDebugSupport());
	SEE_APART(setup, hsaKmtRuntimeEnable(NULL, false));
	SEE_APART(setup, hsaKmtRuntimeDisable());
	SEE_APART(setup, hsaKmtGetRuntimeCapabilities(&word));
}

static void open_only(void)
{
	NEED(hsaKmtOpenKFD());
}

/* Memory, a queue and an event, all working together. */
static void must_work(void)
{
	HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	struct queue copies, barriers;

	if (SEE(create_queue(&copies, HSA_QUEUE_SDMA))) {
		must("a copy runs", runs_copy(&copies));
		submit_trap(&copies, event);
		must("an interrupt arrives", !hsaKmtWaitOnEvent(event, PATIENCE_MS));
		SEE(hsaKmtDestroyQueue(copies.resource.QueueId));
	}
	if (SEE(create_queue(&barriers, HSA_QUEUE_COMPUTE_AQL))) {
		must("a barrier runs", runs_barrier(&barriers));
		SEE(hsaKmtDestroyQueue(barriers.resource.QueueId));
	}
	SEE(hsaKmtDestroyEvent(event));
}

GROUP(observe_closed, "closed")
{
	HsaSystemProperties system;

	topic("before opening");
	SEE(hsaKmtCloseKFD());
	SEE(hsaKmtAcquireSystemProperties(&system));
	SEE(hsaKmtReleaseSystemProperties());
	see_every_call(NULL);

	topic("after closing");
	start();
	SEE(hsaKmtReleaseSystemProperties());
	SEE(hsaKmtCloseKFD());
	SEE(hsaKmtCloseKFD());
	SEE(hsaKmtAcquireSystemProperties(&system));
	see_every_call(NULL);
}

/* A library may refuse this, but what it accepts must work. */
static void lend_early(void)
{
	char *memory = anonymous_low(page);
	HsaSystemProperties system;
	HSAuint64 address;

	open_only();
	if (hsaKmtRegisterMemory(memory, page) || hsaKmtMapMemoryToGPU(memory, page, &address))
		return;
	NEED(hsaKmtAcquireSystemProperties(&system));
	must("the GPU shares memory that was lent early", gpu_shares(memory, address, page));
}

GROUP(observe_unacquired, "unacquired")
{
	see_every_call(open_only);
	see_child("lending early", lend_early);
}

GROUP(observe_reopening, "reopening")
{
	HsaSystemProperties system;
	HsaNodeProperties node;
	HsaVersionInfo version;
	struct queue queue;
	HsaEvent *event;
	char *memory;

	topic("opened twice");
	start();
	SEE(hsaKmtOpenKFD());
	SEE(hsaKmtCloseKFD());
	if (SEE(hsaKmtGetVersion(&version)))
		see("version", "%u.%u", version.KernelInterfaceMajorVersion,
		    version.KernelInterfaceMinorVersion);

	topic("closed with things in use");
	memory = mapped(CPU, page, PINNED);
	event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	SEE(hsaKmtCloseKFD());
	SEE(hsaKmtGetVersion(&version));
	SEE(hsaKmtSetEvent(event));
	SEE(hsaKmtWaitOnEvent(event, 0));
	see("the CPU's access", "%s", cpu_access(memory));

	topic("opened again");
	SEE(hsaKmtOpenKFD());
	SEE(hsaKmtGetNodeProperties(GPU, &node));
	SEE(hsaKmtAcquireSystemProperties(&system));
	see_pointer("the old memory", memory, memory);
	must("the old queue runs", runs_copy(&queue));
	SEE(hsaKmtSetEvent(event));
	SEE(hsaKmtWaitOnEvent(event, 0));
	SEE(hsaKmtDestroyQueue(queue.resource.QueueId));
	SEE(hsaKmtDestroyEvent(event));
	must_work();
}

GROUP(observe_reacquiring, "reacquiring")
{
	HsaSystemProperties system;
	HsaNodeProperties node;
	void *address;
	char *memory;

	start();
	memory = mapped(CPU, page, PINNED);
	topic("acquired twice");
	SEE(hsaKmtAcquireSystemProperties(&system));
	must_work();

	topic("released");
	SEE(hsaKmtReleaseSystemProperties());
	SEE(hsaKmtGetNodeProperties(GPU, &node));
	SEE(hsaKmtAllocMemory(CPU, page, PAGED, &address));
	SEE(hsaKmtReleaseSystemProperties());

	topic("acquired again");
	SEE(hsaKmtAcquireSystemProperties(&system));
	see_pointer("the old memory", memory, memory);
	must_work();

	/* As hsa_shut_down and hsa_init do. */
	topic("released, closed and started again");
	SEE(hsaKmtReleaseSystemProperties());
	SEE(hsaKmtCloseKFD());
	start();
	must_work();
}
