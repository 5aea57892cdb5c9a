/* The calls that are each one request about a GPU or the process. */
#include <fcntl.h>

#include "observe.h"

static void see_clocks(HSAuint32 node)
{
	HsaClockCounters first, second;

	topic("node %u's clocks", node);
	if (!SEE(hsaKmtGetClockCounters(node, &first)))
		return;
	usleep(2000);
	NEED(hsaKmtGetClockCounters(node, &second));
	SEE_FIELD(first, SystemClockFrequencyHz);
	see_whether("the GPU's advances", second.GPUClockCounter > first.GPUClockCounter);
	must("the CPU's advances", second.CPUClockCounter > first.CPUClockCounter);
	must("the system's advances", second.SystemClockCounter > first.SystemClockCounter);
}

static void see_tiles(void)
{
	HSAuint32 tiles[40], macro_tiles[40];
	HsaGpuTileConfig config = { tiles, macro_tiles, COUNT(tiles), COUNT(macro_tiles), 7, 7, 7, {} };

	topic("tiles");
	memset(tiles, 0xff, sizeof(tiles));
	memset(macro_tiles, 0xff, sizeof(macro_tiles));
	SEE(hsaKmtGetTileConfig(NO_NODE, &config));
	SEE(hsaKmtGetTileConfig(CPU, &config));
	SEE(hsaKmtGetTileConfig(GPU, &config));
	SEE_FIELD(config, NumTileConfigs);
	SEE_FIELD(config, NumMacroTileConfigs);
	SEE_FIELD(config, GbAddrConfig);
	SEE_FIELD(config, NumBanks);
	SEE_FIELD(config, NumRanks);
	SEE_FIELD(config, TileConfig[0]);
	SEE_FIELD(config, MacroTileConfig[0]);
	SEE(hsaKmtGetTileConfig(GPU, &(HsaGpuTileConfig){}));
}

static void see_available_memory(void)
{
	HSAuint64 before, during;

	topic("available memory");
	SEE(hsaKmtAvailableMemory(NO_NODE, &before));
	SEE(hsaKmtAvailableMemory(CPU, &before));
	NEED(hsaKmtAvailableMemory(GPU, &before));
	must("the driver's figure",
	     before == ((const struct kfd_ioctl_get_available_memory_args *)
			last_request(AMDKFD_IOC_AVAILABLE_MEMORY))->available && before > GIB);
	allocated(GPU, 64 * MIB, VRAM);
	NEED(hsaKmtAvailableMemory(GPU, &during));
	see_whether("a buffer takes from it", during <= before - 64 * MIB);
}

static void see_trap_handler(void)
{
	const struct kfd_ioctl_set_trap_handler_args *told = last_request(AMDKFD_IOC_SET_TRAP_HANDLER);
	char *code = mapped(CPU, page, PINNED), *data = mapped(CPU, page, PINNED);

	topic("trap handler");
	SEE(hsaKmtSetTrapHandler(NO_NODE, code, page, data, page));
	SEE(hsaKmtSetTrapHandler(CPU, code, page, data, page));
	SEE(hsaKmtSetTrapHandler(GPU, code, page, data, page));
	must("the driver is told", told->tba_addr == (uintptr_t)code && told->tma_addr == (uintptr_t)data);
	SEE(hsaKmtSetTrapHandler(GPU, NULL, 0, NULL, 0));
	must("the driver is told again", !told->tba_addr && !told->tma_addr);
}

static void see_smi(void)
{
	uint64_t mask = HSA_SMI_EVENT_MASK_FROM_INDEX(HSA_SMI_EVENT_VMFAULT);
	char path[32], target[64] = "";
	int fd;

	topic("SMI");
	SEE(hsaKmtOpenSMI(NO_NODE, &fd));
	SEE(hsaKmtOpenSMI(CPU, &fd));
	if (!SEE(hsaKmtOpenSMI(GPU, &fd)))
		return;
	sprintf(path, "/proc/self/fd/%d", fd);
	see("the descriptor", "%s", readlink(path, target, sizeof(target) - 1) > 0 ? target : "BROKEN");
	must("it takes a mask", write(fd, &mask, sizeof(mask)) == sizeof(mask));
	must("it is the caller's", !close(fd));
}

GROUP(observe_device, "device")
{
	start();
	for (HSAuint32 node = CPU; node <= NO_NODE; node++) {
		see_clocks(node);
		topic("node %u's policy", node);
		SEE(hsaKmtSetMemoryPolicy(node, HSA_CACHING_CACHED, HSA_CACHING_NONCACHED, NULL, 0));
		SEE(hsaKmtSetMemoryPolicy(node, 9, 9, (void *)1, 1));
	}
	see_tiles();
	see_available_memory();
	see_trap_handler();
	see_smi();
}

GROUP(observe_runtime, "runtime")
{
	const struct kfd_ioctl_runtime_enable_args *told = last_request(AMDKFD_IOC_RUNTIME_ENABLE);
	static char r_debug[64];
	HSAuint32 capabilities = 7;
	struct queue queue;

	start();
	SEE(hsaKmtCheckRuntimeDebugSupport());
	SEE(hsaKmtGetRuntimeCapabilities(&capabilities));
	see("capabilities", "%#x", capabilities);
	SEE(hsaKmtRuntimeDisable());
	topic("enabled");
	if (SEE(hsaKmtRuntimeEnable(r_debug, true)))
		must("the driver is told where", told->r_debug == (uintptr_t)r_debug);
	SEE_FIELD(*told, mode_mask);
	SEE(hsaKmtGetRuntimeCapabilities(&capabilities));
	see("capabilities", "%#x", capabilities);
	SEE(hsaKmtRuntimeEnable(r_debug, false));
	SEE(hsaKmtRuntimeDisable());
	SEE_FIELD(*told, mode_mask);
	topic("with a queue");
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	SEE(hsaKmtRuntimeEnable(r_debug, false));
}
