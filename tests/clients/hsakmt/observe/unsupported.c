/* The functions that our library has only in order to say that it does not support them. */
#include "observe.h"

#define REFUSES(call) must(#call, call == HSAKMT_STATUS_NOT_SUPPORTED)

static void see_refusals(void *memory)
{
	HsaMemoryRange range = { memory, page };
	struct kfd_ioctl_dbg_trap_args trap = {};
	HsaSharedMemoryHandle shared = {};
	HsaPcSamplingInfo sampling = {};
	HsaDbgWaveMessage message = {};
	HsaCounterProperties *counters;
	HsaCounter counter = {};
	HsaPmcTraceRoot trace;
	HSAuint32 word = 0;
	HSAuint64 number;
	void *address;
	bool lost;

	REFUSES(hsaKmtDbgRegister(GPU));
	REFUSES(hsaKmtDbgUnregister(GPU));
	REFUSES(hsaKmtDbgWavefrontControl(GPU, HSA_DBG_WAVEOP_HALT, HSA_DBG_WAVEMODE_SINGLE, 0, &message));
	REFUSES(hsaKmtDbgAddressWatch(GPU, 0, NULL, NULL, NULL, NULL));
	REFUSES(hsaKmtDbgEnable(&address, &word));
	REFUSES(hsaKmtDbgDisable());
	REFUSES(hsaKmtDbgGetDeviceData(&address, &word, &word));
	REFUSES(hsaKmtDbgGetQueueData(&address, &word, &word, false));
	REFUSES(hsaKmtDebugTrapIoctl(&trap, NULL, &number));
	REFUSES(hsaKmtPmcGetCounterProperties(GPU, &counters));
	REFUSES(hsaKmtPmcRegisterTrace(GPU, 1, &counter, &trace));
	REFUSES(hsaKmtPmcUnregisterTrace(GPU, 1));
	REFUSES(hsaKmtPmcAcquireTraceAccess(GPU, 1));
	REFUSES(hsaKmtPmcReleaseTraceAccess(GPU, 1));
	REFUSES(hsaKmtPmcStartTrace(1, memory, page));
	REFUSES(hsaKmtPmcQueryTrace(1));
	REFUSES(hsaKmtPmcStopTrace(1));
	REFUSES(hsaKmtSPMAcquire(GPU));
	REFUSES(hsaKmtSPMRelease(GPU));
	REFUSES(hsaKmtSPMSetDestBuffer(GPU, page, &word, &word, memory, &lost));
	REFUSES(hsaKmtPcSamplingSupport());
	REFUSES(hsaKmtPcSamplingQueryCapabilities(GPU, &sampling, 1, &word));
	REFUSES(hsaKmtPcSamplingCreate(GPU, &sampling, &word));
	REFUSES(hsaKmtPcSamplingDestroy(GPU, 1));
	REFUSES(hsaKmtPcSamplingStart(GPU, 1));
	REFUSES(hsaKmtPcSamplingStop(GPU, 1));
	REFUSES(hsaKmtProcessVMRead(getpid(), &range, 1, &range, 1, &number));
	REFUSES(hsaKmtProcessVMWrite(getpid(), &range, 1, &range, 1, &number));
	REFUSES(hsaKmtMapGraphicHandle(GPU, 0, 0, 0, page, &number));
	REFUSES(hsaKmtUnmapGraphicHandle(GPU, (uintptr_t)memory, page));
	REFUSES(hsaKmtReplaceAsanHeaderPage(memory));
	REFUSES(hsaKmtReturnAsanHeaderPage(memory));
	REFUSES(hsaKmtShareMemory(memory, page, &shared));
	REFUSES(hsaKmtRegisterSharedHandle(&shared, &address, &number));
	REFUSES(hsaKmtRegisterSharedHandleToNodes(&shared, &address, &number, 1, NODES(GPU)));
}

GROUP(observe_unsupported, "unsupported", .on_request = true)
{
	start();
	see_refusals(mapped(CPU, page, PINNED));
}
