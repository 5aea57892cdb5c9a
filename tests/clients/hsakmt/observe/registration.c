/* Lending the process's own memory to the GPU, and asking what an address is. */
#include "observe.h"

/* Maps registered memory, and returns the GPU's address for it, or 0. */
static uint64_t see_mapped(char *memory, size_t size)
{
	HSAuint64 address = 0;

	if (!see_status("map", hsaKmtMapMemoryToGPU(memory, size, &address)))
		return 0;
	see_whether("at the CPU's address", address == (uintptr_t)memory);
	must("at the same offset in its page", address % page == (uintptr_t)memory % page);
	/* The lab would let an access up there through, with a complaint. A GPU may not. */
	if (must("below the GPU's limit", address + size <= GPU_LIMIT))
		must("the GPU shares it", gpu_shares(memory, address, size));
	see("the driver's flags", "%s", driver_flags((void *)address));
	return address;
}

/* The rest of a registration's life. */
static void see_registered(char *memory, size_t size, HSAKMT_STATUS status)
{
	uint64_t address;

	if (!see_status("register", status))
		return;
	see_pointer("registered", memory, memory);
	address = see_mapped(memory, size);
	see_pointer("its last byte", memory + size - 1, memory);
	see_pointer("just past it", memory + size, memory);
	see_pointer("by the GPU's address", (void *)address, memory);
	see_status("set user data", hsaKmtSetMemoryUserData(memory, (void *)0x1234));
	see_status("unmap", hsaKmtUnmapMemoryToGPU(memory));
	see_pointer("unmapped", memory, memory);
	see_status("deregister", hsaKmtDeregisterMemory(memory));
	see_pointer("deregistered", memory, memory);
	must("the process keeps it", !strcmp(cpu_access(memory), "read,write"));
}

static void see_twice(char *memory)
{
	uint64_t first;

	SEE(hsaKmtRegisterMemory(memory, page));
	SEE(hsaKmtRegisterMemory(memory, page));
	first = see_mapped(memory, page);
	must("both have one address", see_mapped(memory, page) == first);
	SEE(hsaKmtUnmapMemoryToGPU(memory));
	SEE(hsaKmtDeregisterMemory(memory));
	see_pointer("given up once", memory, memory);
	if (first && first < GPU_LIMIT)
		must("the GPU still shares it", gpu_shares(memory, first, page));
	SEE(hsaKmtUnmapMemoryToGPU(memory));
	SEE(hsaKmtDeregisterMemory(memory));
	see_pointer("given up twice", memory, memory);
	SEE(hsaKmtDeregisterMemory(memory));
}

static void see_overlapping(char *memory)
{
	char *inner = memory + page;
	uint64_t outer_address, inner_address;

	SEE(hsaKmtRegisterMemory(memory, 3 * page));
	SEE(hsaKmtRegisterMemory(inner, 3 * page));
	SEE(hsaKmtRegisterMemory(memory, page));
	outer_address = see_mapped(memory, 3 * page);
	inner_address = see_mapped(inner, 3 * page);
	see_pointer("where only the last lies", memory + 3 * page, memory);
	see_pointer("where two lie", memory + 2 * page, memory);
	see_pointer("where two begin", memory, memory);
	SEE(hsaKmtUnmapMemoryToGPU((void *)outer_address));
	SEE(hsaKmtDeregisterMemory((void *)outer_address));
	see_pointer("what is left at the start", memory, memory);
	if (inner_address && inner_address < GPU_LIMIT)
		must("the GPU still shares the other", gpu_shares(inner, inner_address, 3 * page));
	SEE(hsaKmtUnmapMemoryToGPU(inner));
	SEE(hsaKmtDeregisterMemory(inner));
	SEE(hsaKmtDeregisterMemory(memory));
}

static void see_ways(const char *where, char *(*obtain)(size_t))
{
	size_t size = 2 * page;
	char *memory;

	topic("%s, plain", where);
	memory = obtain(size + page);
	see_registered(memory, size, hsaKmtRegisterMemory(memory, size));
	topic("%s, unaligned", where);
	memory = obtain(size + page) + 200;
	see_registered(memory, size + 40, hsaKmtRegisterMemory(memory, size + 40));
	topic("%s, to a node", where);
	memory = obtain(size + page);
	see_registered(memory, size, hsaKmtRegisterMemoryToNodes(memory, size, 1, NODES(GPU)));
	topic("%s, fine", where);
	memory = obtain(size + page);
	see_registered(memory, size, hsaKmtRegisterMemoryWithFlags(memory, size, PAGED));
	topic("%s, extended coherence", where);
	memory = obtain(size + page);
	see_registered(memory, size, hsaKmtRegisterMemoryWithFlags(
		memory, size, FLAGS(.HostAccess = 1, .ExtendedCoherent = 1)));
	topic("%s, twice", where);
	see_twice(obtain(page));
	topic("%s, overlapping", where);
	see_overlapping(obtain(4 * page));
}

GROUP(observe_registration, "registration")
{
	char *heap = malloc(1000);
	int buffers;

	start();
	must("the GPU copies", gpu_keeps((uintptr_t)mapped(CPU, page, PINNED), page));
	buffers = driver_buffers();
	must("malloc and mmap give addresses above the GPU's limit",
	     (uintptr_t)heap >= GPU_LIMIT && (uintptr_t)anonymous(page) >= GPU_LIMIT);
	see_ways("low", anonymous_low);
	see_ways("high", anonymous);
	topic("high, from malloc");
	see_registered(heap, 1000, hsaKmtRegisterMemory(heap, 1000));
	topic("at the end");
	must("no buffer is left", driver_buffers() == buffers);
}

static char *hole(void)
{
	char *memory = anonymous_low(page);

	munmap(memory, page);
	return memory;
}

static char *read_only(char *memory)
{
	mprotect(memory, page, PROT_READ);
	return memory;
}

GROUP(observe_bad_registration, "bad-registration")
{
	char *low = anonymous_low(page), *high = anonymous(page);

	/* With HSA_CHECK_USERPTR, a crash is what the user asked for. */
	SEE_APART(start, hsaKmtRegisterMemory(hole(), page));
	SEE_APART(start, hsaKmtRegisterMemory(NULL, page));
	SEE_APART(start, hsaKmtRegisterMemory(low, 2 * page));
	SEE_APART(start, hsaKmtRegisterMemory(low, -page));
	start();
	SEE(hsaKmtRegisterMemory(read_only(anonymous_low(page)), page));
	SEE(hsaKmtRegisterMemory(read_only(anonymous(page)), page));
	SEE(hsaKmtRegisterMemory(low, 0));
	SEE(hsaKmtRegisterMemoryToNodes(high, page, 0, NODES(GPU)));
	SEE(hsaKmtRegisterMemoryToNodes(high, page, 1, NULL));
	SEE(hsaKmtRegisterMemoryToNodes(high, page, 1, NODES(NO_NODE)));
	SEE(hsaKmtRegisterMemoryWithFlags(high, page, FLAGS()));
	SEE(hsaKmtRegisterMemoryWithFlags(high, page, PINNED));
	SEE(hsaKmtRegisterMemoryWithFlags(high, page, FLAGS(.CoarseGrain = 1, .ExtendedCoherent = 1)));
	SEE(hsaKmtDeregisterMemory(high));
	SEE(hsaKmtDeregisterMemory(NULL));

	topic("never registered");
	SEE(hsaKmtMapMemoryToGPU(hole(), page, NULL));
	SEE(hsaKmtMapMemoryToGPUNodes(low, page, NULL, (HsaMemMapFlags){}, 1, NODES(GPU)));
	see_mapped(low, page);
	topic("high, never registered");
	see_mapped(anonymous(page), page);

	topic("other nodes the second time");
	SEE(hsaKmtRegisterMemoryToNodes(high, page, 1, NODES(GPU)));
	SEE(hsaKmtRegisterMemoryToNodes(high, page, 1, NODES(GPU)));
	SEE(hsaKmtRegisterMemory(high, page));
}

GROUP(observe_pointers, "pointers")
{
	char *memory, *other;

	start();
	memory = mapped(CPU, 3 * page, PAGED);
	other = allocated(GPU, page, VRAM);
	see_pointer("null", NULL, NULL);
	see_pointer("the stack", &memory, NULL);
	see_pointer("the last address", (void *)UINTPTR_MAX, NULL);
	see_pointer("just before", memory - 1, memory);
	see_pointer("the middle", memory + page + 1, memory);
	see_pointer("just past", memory + 3 * page, memory);

	topic("user data");
	SEE(hsaKmtSetMemoryUserData(memory, (void *)0x11));
	SEE(hsaKmtSetMemoryUserData(other, (void *)0x22));
	see_pointer("the first", memory + 2 * page, memory);
	see_pointer("the second", other, other);
	SEE(hsaKmtSetMemoryUserData(memory + 8, (void *)0x33));
	SEE(hsaKmtSetMemoryUserData(memory + page, (void *)0x44));
	SEE(hsaKmtUnmapMemoryToGPU(memory));
	see_pointer("unmapped", memory, memory);
	SEE(hsaKmtSetMemoryUserData(memory, NULL));
	see_pointer("cleared", memory, memory);
	SEE(hsaKmtSetMemoryUserData(&memory, NULL));
	SEE(hsaKmtSetMemoryUserData(NULL, NULL));
	release(other, page);
	SEE(hsaKmtSetMemoryUserData(other, NULL));
	other = allocated(GPU, page, VRAM);
	see_pointer("a new buffer", other, other);
}
