/* Allocating, placing, mapping and freeing. */
#include "observe.h"

#define HOST .HostAccess = 1
#define FIXED .FixedAddress = 1

static bool is_zero(const char *memory, size_t size)
{
	return !memory[0] && !memcmp(memory, memory + 1, size - 1);
}

/* One buffer's whole life. */
static void see_kind(const char *name, HSAuint32 node, HsaMemFlags flags)
{
	int buffers = driver_buffers();
	size_t size = 4 * page;
	HSAuint64 alternate = 1;
	const char *access;
	char *memory = NULL;
	uint64_t address;

	topic("%s", name);
	if (!see_status("allocate", hsaKmtAllocMemory(node, size, flags, (void **)&memory)))
		return;
	address = (uintptr_t)memory;
	see_whether("below the GPU's limit", address < GPU_LIMIT);
	must("aligned", address && address % page == 0);
	see("the driver's flags", "%s", driver_flags(memory));
	see("the CPU's access", "%s", access = cpu_access(memory));
	if (node == GPU && flags.ui32.NonPaged && !flags.ui32.OnlyAddress)
		see_whether("a debugger finds it", maps_render_node(memory));
	see_pointer("new", memory, memory);
	if (strcmp(access, "none") && !(node == GPU && flags.ui32.NonPaged))
		must("zeroed", is_zero(memory, size));

	if (see_status("map", hsaKmtMapMemoryToGPU(memory, size, &alternate))) {
		see("the alternate address", "%s", !alternate ? "0" : alternate == address ? "same" : "other");
		see_pointer("mapped", memory + size - 1, memory);
		if (strcmp(access, "read,write"))
			must("the GPU uses it", flags.ui32.ReadOnly || gpu_keeps(address, size));
		else if (flags.ui32.ReadOnly)
			must("the GPU reads it", gpu_reads(memory, address, size));
		else
			must("the GPU shares it", gpu_shares(memory, address, size));
		if (flags.ui32.AQLQueueMemory && !strcmp(access, "read,write"))
			must("the GPU has it twice", gpu_shares(memory, address + size, size));
	}
	see_status("unmap", hsaKmtUnmapMemoryToGPU(memory));
	see_status("free", hsaKmtFreeMemory(memory, size));
	see_pointer("freed", memory, memory);
	see("the CPU's access once freed", "%s", cpu_access(memory));
	must("the driver has it no more", driver_buffers() == buffers);
}

GROUP(observe_allocation, "allocation")
{
	const struct kfd_ioctl_set_memory_policy_args *policy = last_request(AMDKFD_IOC_SET_MEMORY_POLICY);

	start();
	must("the GPU copies", gpu_keeps((uintptr_t)mapped(CPU, page, PINNED), page));
	SEE_FIELD(*policy, default_policy);
	SEE_FIELD(*policy, alternate_policy);

	see_kind("paged", CPU, PAGED);
	see_kind("paged, no host access", CPU, FLAGS());
	see_kind("paged, coarse", CPU, FLAGS(HOST, .CoarseGrain = 1));
	see_kind("paged, uncached", CPU, FLAGS(HOST, .Uncached = 1));
	see_kind("paged, extended coherence", CPU, FLAGS(HOST, .ExtendedCoherent = 1));
	see_kind("paged, executable", CPU, FLAGS(HOST, .ExecuteAccess = 1));
	see_kind("paged, read-only", CPU, FLAGS(HOST, .ReadOnly = 1));
	see_kind("paged, AQL", CPU, FLAGS(HOST, .AQLQueueMemory = 1));
	see_kind("paged, bound", CPU, FLAGS(HOST, .NoSubstitute = 1));
	see_kind("paged, unbound", CPU, FLAGS(HOST, .NoNUMABind = 1));
	see_kind("paged, with hints", CPU, FLAGS(HOST, .CachePolicy = 1, .AtomicAccessFull = 1));
	see_kind("paged, from the GPU", GPU, PAGED);
	see_kind("paged, only an address", CPU, FLAGS(HOST, .OnlyAddress = 1));
	see_kind("pinned", CPU, PINNED);
	see_kind("pinned, no host access", CPU, FLAGS(.NonPaged = 1));
	see_kind("pinned, coarse", CPU, FLAGS(HOST, .NonPaged = 1, .CoarseGrain = 1));
	see_kind("pinned, uncached", CPU, FLAGS(HOST, .NonPaged = 1, .Uncached = 1));
	see_kind("pinned, read-only", CPU, FLAGS(HOST, .NonPaged = 1, .ReadOnly = 1));
	see_kind("pinned, AQL", CPU, FLAGS(HOST, .NonPaged = 1, .AQLQueueMemory = 1));
	see_kind("GTT", GPU, FLAGS(HOST, .NonPaged = 1, .GTTAccess = 1));
	see_kind("VRAM", GPU, VRAM);
	see_kind("VRAM, fine", GPU, FLAGS(.NonPaged = 1));
	see_kind("VRAM, host access", GPU, FLAGS(HOST, .NonPaged = 1, .CoarseGrain = 1));
	see_kind("VRAM, uncached", GPU, FLAGS(.NonPaged = 1, .Uncached = 1));
	see_kind("VRAM, extended coherence", GPU, FLAGS(.NonPaged = 1, .ExtendedCoherent = 1));
	see_kind("VRAM, read-only", GPU, FLAGS(HOST, .NonPaged = 1, .ReadOnly = 1));
	see_kind("VRAM, AQL", GPU, FLAGS(HOST, .NonPaged = 1, .AQLQueueMemory = 1));
	see_kind("VRAM, contiguous", GPU, FLAGS(.NonPaged = 1, .Contiguous = 1));
	see_kind("VRAM, only an address", GPU, ADDRESS_ONLY);
	see_kind("VRAM, no address", GPU, FLAGS(.NonPaged = 1, .NoAddress = 1));
}

static HSAKMT_STATUS allocate(HSAuint32 node, uint64_t size, uint64_t alignment, HsaMemFlags flags)
{
	void *memory = NULL;
	HSAKMT_STATUS status = hsaKmtAllocMemoryAlign(node, size, alignment, flags, &memory);

	if (status == HSAKMT_STATUS_SUCCESS && !memory)
		must("success comes with an address", false);
	return status;
}

GROUP(observe_bad_allocation, "bad-allocation")
{
	char *memory, *own = anonymous(page);
	int buffers;

	start();
	buffers = driver_buffers();
	SEE(allocate(NO_NODE, page, 0, PAGED));
	SEE(allocate(CPU, 0, 0, PAGED));
	SEE(allocate(CPU, 100, 0, PAGED));
	SEE(allocate(GPU, page + 1, 0, VRAM));
	SEE(allocate(CPU, 4096, 0, FLAGS(HOST, .PageSize = HSA_PAGE_SIZE_64KB)));
	SEE(allocate(CPU, MIB, 0, FLAGS(HOST, .PageSize = HSA_PAGE_SIZE_2MB)));
	SEE(allocate(CPU, 2 * MIB, 0, FLAGS(HOST, .PageSize = HSA_PAGE_SIZE_1GB)));
	SEE(allocate(CPU, page, 2048, PAGED));
	SEE(allocate(CPU, page, 3 * page, PAGED));
	SEE(allocate(CPU, 2 * MIB, MIB, FLAGS(HOST, .PageSize = HSA_PAGE_SIZE_2MB)));
	SEE(allocate(CPU, page, 1ULL << 62, PAGED));
	SEE(allocate(CPU, page, 0, FLAGS(HOST, FIXED)));
	SEE(allocate(CPU, page, 0, FLAGS(HOST, .CoarseGrain = 1, .Uncached = 1)));
	SEE(allocate(CPU, page, 0, FLAGS(HOST, .CoarseGrain = 1, .ExtendedCoherent = 1)));
	SEE(allocate(CPU, page, 0, FLAGS(HOST, .Uncached = 1, .ExtendedCoherent = 1)));
	SEE(allocate(GPU, page, 0, FLAGS(.NonPaged = 1, .OnlyAddress = 1, .NoAddress = 1)));
	SEE(allocate(GPU, 64 * GIB, 0, VRAM));
	SEE(allocate(CPU, 64 * GIB, 0, PINNED));
	SEE(allocate(CPU, 64 * GIB, 0, PAGED));
	SEE(allocate(GPU, 1ULL << 60, 0, VRAM));
	SEE(allocate(CPU, 1ULL << 60, 0, PAGED));
	SEE(allocate(GPU, -page, 0, VRAM));
	SEE(allocate(GPU, 1ULL << 60, 0, ADDRESS_ONLY));
	must("refusals leave no buffer", driver_buffers() == buffers);

	topic("freeing");
	memory = allocated(CPU, 2 * page, PINNED);
	SEE(hsaKmtFreeMemory(NULL, page));
	SEE(hsaKmtFreeMemory(own, page));
	must("the process keeps its own memory", !strcmp(cpu_access(own), "read,write"));
	SEE(hsaKmtFreeMemory(memory + page, page));
	see_pointer("after freeing its middle", memory, memory);
	SEE(hsaKmtFreeMemory(memory, 0));
	see_pointer("after freeing no bytes of it", memory, memory);
	SEE(hsaKmtFreeMemory(memory, 2 * page));
	memory = mapped(GPU, page, VRAM);
	see_status("while mapped", hsaKmtFreeMemory(memory, page));
	see_pointer("after freeing it while mapped", memory, memory);
}

/* Whether several such buffers, among small ones, all start at a multiple of `multiple`. */
static bool all_aligned(uint64_t size, uint64_t alignment, HsaMemFlags flags, uint64_t multiple)
{
	uintptr_t bits = 0;

	for (int i = 0; i < 6; i++) {
		void *memory;

		allocated(GPU, (i + 1) * page, flags);
		NEED(hsaKmtAllocMemoryAlign(GPU, size, alignment, flags, &memory));
		bits |= (uintptr_t)memory;
	}
	return bits % multiple == 0;
}

static void see_guard_pages(void)
{
	uint64_t wanted = strtoul(getenv("HSA_SVM_GUARD_PAGES") ?: "1", NULL, 10) * page;
	char *buffers[8];
	bool apart = true;

	for (size_t i = 0; i < COUNT(buffers); i++) {
		buffers[i] = allocated(CPU, page, PINNED);
		for (size_t j = 0; j < i; j++)
			apart &= (uint64_t)labs(buffers[i] - buffers[j]) >= page + wanted;
	}
	must("buffers have their guard pages between them", apart);
	if (wanted)
		see("the CPU's access to a guard page", "%s", cpu_access(buffers[3] + page));
}

GROUP(observe_placement, "placement")
{
	start();
	see_guard_pages();
	must("paged memory is aligned as asked", all_aligned(page, 4 * MIB, PAGED, 4 * MIB));
	must("VRAM is aligned as asked", all_aligned(page, MIB, VRAM, MIB));
	must("an address is aligned as asked", all_aligned(page, GIB, ADDRESS_ONLY, GIB));
	see_whether("64 KiB is aligned to its size", all_aligned(64 * KIB, 0, VRAM, 64 * KIB));
	see_whether("2 MiB is aligned to its size", all_aligned(2 * MIB, 0, ADDRESS_ONLY, 2 * MIB));
	see_whether("1 GiB is aligned to its size", all_aligned(GIB, 0, ADDRESS_ONLY, GIB));
	if (getenv("HSA_RESERVE_SVM"))
		must("addresses fit in 40 bits", (uintptr_t)allocated(GPU, page, VRAM) < 1ULL << 40);
}

GROUP(observe_sizes, "sizes")
{
	char *memory;

	start();
	/* ROCr 6.1 asks for multiples of 4 KiB, whatever the page size. */
	memory = mapped(CPU, 12 * KIB, PAGED);
	must("12 KiB of paged memory work", gpu_shares(memory, (uintptr_t)memory, 12 * KIB));
	memory = mapped(CPU, 4 * KIB, PINNED);
	must("4 KiB of pinned memory work", gpu_shares(memory, (uintptr_t)memory, 4 * KIB));
	must("4 KiB of VRAM work", gpu_keeps((uintptr_t)mapped(GPU, 4 * KIB, VRAM), 4 * KIB));
	memory = mapped(CPU, 6 * MIB, FLAGS(HOST, .PageSize = HSA_PAGE_SIZE_2MB));
	must("6 MiB of paged memory work", gpu_shares(memory, (uintptr_t)memory, 6 * MIB));
	must("512 MiB of VRAM work", gpu_keeps((uintptr_t)mapped(GPU, 512 * MIB, VRAM), 512 * MIB));
}

static void see_fixed(const char *name, HSAuint32 node, char *wanted, HsaMemFlags flags)
{
	void *memory = wanted;

	topic("%s", name);
	flags.ui32.FixedAddress = 1;
	if (!see_status("allocate", hsaKmtAllocMemory(node, page, flags, &memory)))
		return;
	must("it lies there", memory == wanted);
	if (!flags.ui32.OnlyAddress && see_status("map", hsaKmtMapMemoryToGPU(memory, page, NULL)))
		must("the GPU uses it", gpu_keeps((uintptr_t)memory, page));
	see_status("unmap", hsaKmtUnmapMemoryToGPU(memory));
	see_status("free", hsaKmtFreeMemory(memory, page));
}

/* An address that the library gave out for such memory, and has taken back. */
static char *vacated(HSAuint32 node, HsaMemFlags flags)
{
	char *memory = allocated(node, 16 * page, flags);

	NEED(hsaKmtFreeMemory(memory, 16 * page));
	return memory + 4 * page;
}

GROUP(observe_fixed, "fixed")
{
	char *own = anonymous_low(page), *unused = anonymous_low(page);

	start();
	must("the GPU copies", gpu_keeps((uintptr_t)mapped(CPU, page, PINNED), page));
	see_fixed("paged", CPU, vacated(CPU, PAGED), PAGED);
	see_fixed("pinned", CPU, vacated(CPU, PINNED), PINNED);
	see_fixed("VRAM", GPU, vacated(GPU, VRAM), VRAM);
	see_fixed("only an address", GPU, vacated(GPU, ADDRESS_ONLY), ADDRESS_ONLY);
	see_fixed("on another buffer", GPU, allocated(GPU, page, VRAM), VRAM);
	see_fixed("unaligned", GPU, vacated(GPU, VRAM) + 100, VRAM);
	munmap(unused, page);
	see_fixed("at an unused address", GPU, unused, VRAM);
	see_fixed("above the GPU's limit", GPU, (char *)GPU_LIMIT + GIB, VRAM);
	*own = 1;
	see_fixed("on the process's own memory", CPU, own, PAGED);
	must("that is untouched", *own == 1);
}

static HSAKMT_STATUS map_to(void *memory, HSAuint64 count, HSAuint32 *nodes)
{
	HSAuint64 alternate;

	return hsaKmtMapMemoryToGPUNodes(memory, page, &alternate, (HsaMemMapFlags){}, count, nodes);
}

static void see_mapping(const char *name, HSAuint32 node, HsaMemFlags flags)
{
	char *memory = allocated(node, 2 * page, flags);

	topic("%s", name);
	see_status("unmap what is not mapped", hsaKmtUnmapMemoryToGPU(memory));
	SEE(map_to(memory, 0, NODES(GPU)));
	SEE(map_to(memory, 1, NULL));
	SEE(map_to(memory, 1, NODES(NO_NODE)));
	SEE(map_to(memory, 1, NODES(CPU)));
	SEE(map_to(memory, 2, NODES(CPU, GPU)));
	see_pointer("after refusals", memory, memory);
	SEE(map_to(memory, 1, NODES(GPU)));
	see_pointer("mapped to a node", memory, memory);
	must("the GPU has all of it", gpu_keeps((uintptr_t)memory, 2 * page));
	SEE(map_to(memory, 1, NODES(GPU)));
	SEE(hsaKmtMapMemoryToGPU(memory, 2 * page, NULL));
	see_pointer("mapped three times", memory, memory);
	SEE(hsaKmtUnmapMemoryToGPU(memory));
	see_pointer("unmapped once", memory, memory);
	SEE(hsaKmtMapMemoryToGPU(memory + 8, 0, NULL));
	see_pointer("mapped by an address in its first page", memory, memory);
	must("the GPU has it again", gpu_keeps((uintptr_t)memory, 2 * page));
	SEE(hsaKmtUnmapMemoryToGPU(memory + page));
	see_pointer("unmapped by its second page", memory, memory);
	SEE(hsaKmtUnmapMemoryToGPU(memory + 8));
	see_pointer("unmapped by an address in its first page", memory, memory);
	SEE(hsaKmtRegisterMemory(memory, 2 * page));
	SEE(hsaKmtRegisterMemoryToNodes(memory, 2 * page, 1, NODES(GPU)));
	SEE(hsaKmtDeregisterMemory(memory));
	SEE(hsaKmtFreeMemory(memory, 2 * page));
}

GROUP(observe_mapping, "mapping")
{
	start();
	see_mapping("paged", CPU, PAGED);
	see_mapping("pinned", CPU, PINNED);
	see_mapping("VRAM", GPU, VRAM);
	topic("no buffer");
	SEE(hsaKmtMapMemoryToGPU(NULL, page, NULL));
	SEE(map_to(NULL, 1, NODES(GPU)));
	SEE(hsaKmtUnmapMemoryToGPU(NULL));
	SEE(hsaKmtUnmapMemoryToGPU(anonymous_low(page)));
	SEE(map_to(allocated(GPU, page, ADDRESS_ONLY), 1, NODES(GPU)));
	SEE(map_to(allocated(GPU, page, FLAGS(.NonPaged = 1, .NoAddress = 1)), 1, NODES(GPU)));
}

/* Scratch is a range of addresses, of which each mapped piece gets VRAM. */
GROUP(observe_scratch, "scratch")
{
	const struct kfd_ioctl_set_scratch_backing_va_args *backing =
		last_request(AMDKFD_IOC_SET_SCRATCH_BACKING_VA);
	HsaMemFlags flags = FLAGS(HOST, .Scratch = 1);
	size_t size = 16 * MIB, piece = 4 * page;
	char *base, *second;
	HSAuint64 alternate;
	int buffers;

	start();
	must("the GPU copies", gpu_keeps((uintptr_t)mapped(CPU, page, PINNED), page));
	buffers = driver_buffers();
	SEE(allocate(CPU, size, 0, flags));
	SEE(allocate(GPU, size, MIB, flags));
	base = allocated(GPU, size, flags);
	second = base + MIB;
	must("aligned to 64 KiB", (uintptr_t)base % (64 * KIB) == 0);
	must("the driver is told where", backing->va_addr == (uintptr_t)base >> 16);
	must("it has no memory yet", driver_buffers() == buffers);
	see_status("a second range", allocate(GPU, size, 0, flags));
	see_pointer("the range", base, base);

	SEE(hsaKmtMapMemoryToGPU(base, piece, &alternate));
	SEE(hsaKmtMapMemoryToGPU(second, piece, &alternate));
	must("the GPU uses both", gpu_keeps((uintptr_t)base, piece) && gpu_keeps((uintptr_t)second, piece));
	see("the driver's flags", "%s", driver_flags(second));
	see("the CPU's access", "%s", cpu_access(second));
	must("a debugger finds it", maps_render_node(second));
	see_pointer("a piece", second, second);
	SEE(hsaKmtMapMemoryToGPU(base + size - page, piece, &alternate));
	SEE(hsaKmtUnmapMemoryToGPU(base + 2 * MIB));
	SEE(hsaKmtUnmapMemoryToGPU(second));
	must("its memory goes", driver_buffers() == buffers + 1);
	must("no mapping keeps that", !maps_render_node(second));
	SEE(hsaKmtUnmapMemoryToGPU(second));
	SEE(hsaKmtMapMemoryToGPU(second, 2 * piece, &alternate));
	must("the GPU uses the larger piece", gpu_keeps((uintptr_t)second, 2 * piece));
	SEE(hsaKmtFreeMemory(base, size));
	must("all its memory goes", driver_buffers() == buffers);
	see_status("a new range", allocate(GPU, 4 * GIB, 0, flags));
}
