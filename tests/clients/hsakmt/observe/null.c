/* A null pointer wherever a function takes one that it would use. */
#include "observe.h"

static HsaEventDescriptor descriptor;
static char *memory;

static void start_with_memory(void)
{
	start();
	memory = mapped(CPU, RING_SIZE, PINNED);
}

static int exported(void)
{
	HSAuint64 offset;
	int fd;

	NEED(hsaKmtExportDMABufHandle(memory, page, &fd, &offset));
	return fd;
}

GROUP(observe_null, "null")
{
	HSAuint32 word = ~0U;
	HSAuint64 offset;
	HsaEvent *event;
	int fd;

	SEE_APART(start, hsaKmtGetVersion(NULL));
	SEE_APART(start, hsaKmtCreateEvent(NULL, false, false, &event));
	SEE_APART(start, hsaKmtCreateEvent(&descriptor, false, false, NULL));
	SEE_APART(start, hsaKmtWaitOnMultipleEvents(&(HsaEvent *){ NULL }, 1, true, 0));
	SEE_APART(start_with_memory, hsaKmtCreateQueue(GPU, HSA_QUEUE_SDMA, 100, 0, memory, RING_SIZE, NULL, NULL));
	SEE_APART(start, hsaKmtSetQueueCUMask(0, 32, &word));
	SEE_APART(start, hsaKmtAllocQueueGWS(0, 1, &word));
	SEE_APART(start, hsaKmtAvailableMemory(GPU, NULL));
	SEE_APART(start_with_memory, hsaKmtExportDMABufHandle(memory, page, NULL, &offset));
	SEE_APART(start_with_memory, hsaKmtExportDMABufHandle(memory, page, &fd, NULL));
	SEE_APART(start_with_memory, hsaKmtRegisterGraphicsHandleToNodes(exported(), NULL, 1, NODES(GPU)));
	SEE_APART(start, hsaKmtSVMSetAttr(anonymous_low(page), page, 1, NULL));
	SEE_APART(start, hsaKmtSVMGetAttr(anonymous_low(page), page, 1, NULL));
	SEE_APART(start, hsaKmtGetXNACKMode(NULL));
	SEE_APART(start, hsaKmtGetAMDGPUDeviceHandle(GPU, NULL));
	SEE_APART(start, hsaKmtGetClockCounters(GPU, NULL));
	SEE_APART(start, hsaKmtGetTileConfig(GPU, NULL));
	SEE_APART(start, hsaKmtGetTileConfig(GPU, &(HsaGpuTileConfig){ .NumTileConfigs = 8 }));
	SEE_APART(start, hsaKmtOpenSMI(GPU, NULL));
	SEE_APART(start, hsaKmtGetRuntimeCapabilities(NULL));

	/* Neither library crashes on these. */
	start_with_memory();
	SEE(hsaKmtAcquireSystemProperties(NULL));
	SEE(hsaKmtGetNodeProperties(GPU, NULL));
	SEE(hsaKmtGetNodeMemoryProperties(GPU, 1, NULL));
	SEE(hsaKmtGetNodeCacheProperties(GPU, 0, 1, NULL));
	SEE(hsaKmtGetNodeIoLinkProperties(GPU, 1, NULL));
	SEE(hsaKmtAllocMemory(CPU, page, PAGED, NULL));
	SEE(hsaKmtQueryPointerInfo(memory, NULL));
	SEE(hsaKmtDestroyEvent(NULL));
	SEE(hsaKmtSetEvent(NULL));
	SEE(hsaKmtResetEvent(NULL));
	SEE(hsaKmtQueryEventState(NULL));
	SEE(hsaKmtWaitOnEvent(NULL, 0));
	SEE(hsaKmtWaitOnEvent_Ext(NULL, 0, NULL));
	SEE(hsaKmtWaitOnMultipleEvents(NULL, 1, true, 0));
	SEE(hsaKmtWaitOnMultipleEvents_Ext(NULL, 1, true, 0, NULL));
}
