/* Every field of every struct that describes the machine. */
#include "observe.h"

/* What lies in a result before the call, so that a field left unwritten shows. */
#define UNWRITTEN 0xa5

static void *unwritten(size_t count, size_t size)
{
	return memset(malloc((count + 1) * size), UNWRITTEN, (count + 1) * size);
}

static void must_stop_at(const void *end)
{
	must("nothing is written past the end", *(const uint8_t *)end == UNWRITTEN);
}

static void see_node(const HsaNodeProperties *node)
{
	char name[HSA_PUBLIC_NAME_SIZE];

	SEE_FIELD(*node, NumCPUCores);
	SEE_FIELD(*node, NumFComputeCores);
	SEE_FIELD(*node, NumMemoryBanks);
	SEE_FIELD(*node, NumCaches);
	SEE_FIELD(*node, NumIOLinks);
	SEE_FIELD(*node, CComputeIdLo);
	SEE_FIELD(*node, FComputeIdLo);
	SEE_FIELD(*node, Capability.Value);
	SEE_FIELD(*node, MaxWavesPerSIMD);
	SEE_FIELD(*node, LDSSizeInKB);
	SEE_FIELD(*node, GDSSizeInKB);
	SEE_FIELD(*node, WaveFrontSize);
	SEE_FIELD(*node, NumShaderBanks);
	SEE_FIELD(*node, NumArrays);
	SEE_FIELD(*node, NumCUPerArray);
	SEE_FIELD(*node, NumSIMDPerCU);
	SEE_FIELD(*node, MaxSlotsScratchCU);
	SEE_FIELD(*node, EngineId.Value);
	SEE_FIELD(*node, VendorId);
	SEE_FIELD(*node, DeviceId);
	SEE_FIELD(*node, LocationId);
	SEE_FIELD(*node, LocalMemSize);
	SEE_FIELD(*node, MaxEngineClockMhzFCompute);
	SEE_FIELD(*node, MaxEngineClockMhzCCompute);
	SEE_FIELD(*node, DrmRenderMinor);
	for (size_t i = 0; i < sizeof(name); i++)
		name[i] = node->MarketingName[i] < 128 ? node->MarketingName[i] : '?';
	see("MarketingName", "\"%.*s\"", HSA_PUBLIC_NAME_SIZE, name);
	see("AMDName", "\"%.*s\"", HSA_PUBLIC_NAME_SIZE, node->AMDName);
	SEE_FIELD(*node, uCodeEngineVersions.Value);
	SEE_FIELD(*node, DebugProperties.Value);
	SEE_FIELD(*node, HiveID);
	SEE_FIELD(*node, NumSdmaEngines);
	SEE_FIELD(*node, NumSdmaXgmiEngines);
	SEE_FIELD(*node, NumSdmaQueuesPerEngine);
	SEE_FIELD(*node, NumCpQueues);
	SEE_FIELD(*node, NumGws);
	SEE_FIELD(*node, Integrated);
	SEE_FIELD(*node, Domain);
	SEE_FIELD(*node, UniqueID);
	SEE_FIELD(*node, VGPRSizePerCU);
	SEE_FIELD(*node, SGPRSizePerCU);
	SEE_FIELD(*node, NumXcc);
	SEE_FIELD(*node, KFDGpuID);
	SEE_FIELD(*node, FamilyID);
}

static void see_bank(const HsaMemoryProperties *bank)
{
	uint64_t base = bank->VirtualBaseAddress, size = bank->SizeInBytes;

	SEE_FIELD(*bank, HeapType);
	SEE_FIELD(*bank, Flags.MemoryProperty);
	SEE_FIELD(*bank, Width);
	SEE_FIELD(*bank, MemoryClockMax);
	/* These two lie where the library put them. */
	if (bank->HeapType == HSA_HEAPTYPE_DEVICE_SVM) {
		must("the GPU can address it", base && size && base + size <= GPU_LIMIT);
		must("it holds system memory", (uintptr_t)allocated(CPU, page, PAGED) - base < size);
		must("it holds VRAM", (uintptr_t)allocated(GPU, page, VRAM) - base < size);
	} else if (bank->HeapType == HSA_HEAPTYPE_MMIO_REMAP) {
		SEE_FIELD(*bank, SizeInBytes);
		see("the CPU's access", "%s", cpu_access((void *)base));
		see_pointer("pointer", (void *)base, (void *)base);
	} else {
		SEE_FIELD(*bank, SizeInBytes);
		SEE_FIELD(*bank, VirtualBaseAddress);
	}
}

static void see_banks(HSAuint32 node, HSAuint32 count)
{
	HsaMemoryProperties *banks = unwritten(count + 1, sizeof(*banks));

	topic("node %u", node);
	SEE(hsaKmtGetNodeMemoryProperties(node, 0, banks));
	must_stop_at(banks);
	SEE(hsaKmtGetNodeMemoryProperties(node, 1, banks));
	must_stop_at(banks + 1);
	SEE(hsaKmtGetNodeMemoryProperties(node, count + 1, banks));
	must_stop_at(banks + count + 1);
	see("the size of a bank too many", "%#lx", banks[count].SizeInBytes);
	NEED(hsaKmtGetNodeMemoryProperties(node, count, banks));
	for (HSAuint32 i = 0; i < count; i++) {
		topic("node %u bank %u", node, i);
		see_bank(&banks[i]);
	}
}

static void see_caches(HSAuint32 node, HSAuint32 count)
{
	HsaCacheProperties *caches = unwritten(count, sizeof(*caches));

	topic("node %u", node);
	SEE(hsaKmtGetNodeCacheProperties(node, 0, count + 1, caches));
	SEE(hsaKmtGetNodeCacheProperties(node, 0, 0, caches));
	must_stop_at(caches);
	SEE(hsaKmtGetNodeCacheProperties(node, 12345, count, caches));
	NEED(hsaKmtGetNodeCacheProperties(node, HSA_PROCESSORID_ALL, count, caches));
	must_stop_at(caches + count);
	for (HSAuint32 i = 0; i < count; i++) {
		const HsaCacheProperties *cache = &caches[i];
		char name[32], siblings[HSA_CPU_SIBLINGS * 16] = "", *end = siblings;

		for (int j = 0; j < HSA_CPU_SIBLINGS; j++)
			if (cache->SiblingMap[j])
				end += sprintf(end, " %d:%x", j, cache->SiblingMap[j]);
		sprintf(name, "cache %u", i);
		see(name, "processor=%#x level=%u size=%u line=%u lines=%u ways=%u latency=%u type=%#x%s",
		    cache->ProcessorIdLow, cache->CacheLevel, cache->CacheSize, cache->CacheLineSize,
		    cache->CacheLinesPerTag, cache->CacheAssociativity, cache->CacheLatency,
		    cache->CacheType.Value, siblings);
	}
}

static void see_links(HSAuint32 node, HSAuint32 count)
{
	HsaIoLinkProperties *links = unwritten(count, sizeof(*links));

	topic("node %u", node);
	SEE(hsaKmtGetNodeIoLinkProperties(node, count + 1, links));
	SEE(hsaKmtGetNodeIoLinkProperties(node, 0, links));
	must_stop_at(links);
	NEED(hsaKmtGetNodeIoLinkProperties(node, count, links));
	must_stop_at(links + count);
	for (HSAuint32 i = 0; i < count; i++) {
		topic("node %u link %u", node, i);
		SEE_FIELD(links[i], IoLinkType);
		SEE_FIELD(links[i], VersionMajor);
		SEE_FIELD(links[i], VersionMinor);
		SEE_FIELD(links[i], NodeFrom);
		SEE_FIELD(links[i], NodeTo);
		SEE_FIELD(links[i], Weight);
		SEE_FIELD(links[i], MinimumLatency);
		SEE_FIELD(links[i], MaximumLatency);
		SEE_FIELD(links[i], MinimumBandwidth);
		SEE_FIELD(links[i], MaximumBandwidth);
		SEE_FIELD(links[i], RecTransferSize);
		SEE_FIELD(links[i], Flags.LinkProperty);
	}
}

GROUP(observe_topology, "topology")
{
	HsaSystemProperties *system = unwritten(1, sizeof(*system));
	HsaMemoryProperties bank;
	HsaCacheProperties cache;
	HsaIoLinkProperties link;
	HsaNodeProperties none;

	if (!SEE(hsaKmtOpenKFD()) || !SEE(hsaKmtAcquireSystemProperties(system)))
		return;
	must_stop_at(system + 1);
	SEE_FIELD(*system, NumNodes);
	SEE_FIELD(*system, PlatformOem);
	SEE_FIELD(*system, PlatformId);
	SEE_FIELD(*system, PlatformRev);
	SEE(hsaKmtGetNodeProperties(NO_NODE, &none));
	SEE(hsaKmtGetNodeProperties(INVALID_NODEID, &none));
	SEE(hsaKmtGetNodeMemoryProperties(NO_NODE, 1, &bank));
	SEE(hsaKmtGetNodeCacheProperties(NO_NODE, 0, 1, &cache));
	SEE(hsaKmtGetNodeIoLinkProperties(NO_NODE, 1, &link));
	for (HSAuint32 id = 0; id < system->NumNodes; id++) {
		HsaNodeProperties *node = unwritten(1, sizeof(*node));

		topic("node %u", id);
		NEED(hsaKmtGetNodeProperties(id, node));
		must_stop_at(node + 1);
		see_node(node);
		see_banks(id, node->NumMemoryBanks);
		see_caches(id, node->NumCaches);
		see_links(id, node->NumIOLinks);
	}
}
