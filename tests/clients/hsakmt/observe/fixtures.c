/* What most groups need before they can begin, and ways to describe memory. */
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>

#include "observe.h"

void start(void)
{
	HsaSystemProperties system;

	NEED(hsaKmtOpenKFD());
	NEED(hsaKmtAcquireSystemProperties(&system));
}

void *allocated(HSAuint32 node, size_t size, HsaMemFlags flags)
{
	void *memory = NULL;

	NEED(hsaKmtAllocMemory(node, size, flags, &memory));
	return memory;
}

void *mapped(HSAuint32 node, size_t size, HsaMemFlags flags)
{
	void *memory = allocated(node, size, flags);

	NEED(hsaKmtMapMemoryToGPU(memory, size, NULL));
	return memory;
}

void release(void *memory, size_t size)
{
	NEED(hsaKmtUnmapMemoryToGPU(memory));
	NEED(hsaKmtFreeMemory(memory, size));
}

static char *map_anonymous(void *address, size_t size, int flags)
{
	char *memory = mmap(address, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | flags, -1, 0);

	if (memory == MAP_FAILED)
		err(2, "mmap");
	return memory;
}

char *anonymous(size_t size)
{
	return map_anonymous(NULL, size, 0);
}

char *anonymous_low(size_t size)
{
	static char *next = (char *)(GPU_LIMIT / 3 & -GIB);

	next += GIB;
	return map_anonymous(next, size, MAP_FIXED_NOREPLACE);
}

HsaEvent *new_event(HSA_EVENTTYPE type, bool manual_reset)
{
	HsaEventDescriptor descriptor = { .EventType = type };
	HsaEvent *event;

	NEED(hsaKmtCreateEvent(&descriptor, manual_reset, false, &event));
	return event;
}

uint64_t milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static sigjmp_buf before_access;

static void abandon_access(int signal)
{
	siglongjmp(before_access, signal);
}

const char *cpu_access(void *address)
{
	const char *volatile access = "none";
	volatile uint32_t *word = address;

	signal(SIGSEGV, abandon_access);
	signal(SIGBUS, abandon_access);
	if (!sigsetjmp(before_access, true)) {
		uint32_t value = *word;

		access = "read";
		*word = value;
		access = "read,write";
	}
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
	return access;
}

/* Where it does, a debugger finds the buffer, whatever the process may do there. */
bool maps_render_node(void *address)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	bool found = false;
	char line[512];

	if (!maps)
		err(1, "/proc/self/maps");
	while (fgets(line, sizeof(line), maps))
		if (sscanf(line, "%lx-%lx", &start, &end) == 2 && (uintptr_t)address - start < end - start)
			found = strstr(line, "/dev/dri/renderD");
	fclose(maps);
	return found;
}

static void print_address(FILE *text, const char *name, uint64_t address, const void *base)
{
	uint64_t offset = address - (uintptr_t)base;

	if (!address)
		fprintf(text, " %s=0", name);
	else if (offset < 16 * page)
		fprintf(text, " %s=base+%s", name, in_pages(offset));
	else
		fprintf(text, " %s=elsewhere", name);
}

static void print_nodes(FILE *text, const char *name, const HSAuint32 *nodes, HSAuint32 count)
{
	fprintf(text, " %s=[", name);
	for (HSAuint32 i = 0; i < count; i++)
		fprintf(text, i ? ",%u" : "%u", nodes[i]);
	fputc(']', text);
}

void see_pointer(const char *name, const void *pointer, const void *base)
{
	static const char *const types[] = { "unknown", "allocated", "user", "graphics", "shared", "reserved" };
	HsaPointerInfo info;
	HSAKMT_STATUS status;
	char line[256];
	FILE *text;

	memset(&info, 0xff, sizeof(info));
	status = hsaKmtQueryPointerInfo(pointer, &info);
	if (status != HSAKMT_STATUS_SUCCESS && info.Type == HSA_POINTER_UNKNOWN) {
		see_status(name, status);
		return;
	}
	if (status != HSAKMT_STATUS_SUCCESS || info.Type >= COUNT(types)) {
		see(name, "BROKEN: status %d with type %d", status, info.Type);
		return;
	}
	if (!(text = fmemopen(line, sizeof(line), "w")))
		err(2, "fmemopen");
	fputs(types[info.Type], text);
	/* AMD's library leaves a reservation's node uninitialised. */
	if (info.Type != HSA_POINTER_RESERVED_ADDR)
		fprintf(text, " node=%u", info.Node);
	fprintf(text, " flags=%#x size=%s", info.MemFlags.Value, in_pages(info.SizeInBytes));
	print_address(text, "cpu", (uintptr_t)info.CPUAddress, base);
	print_address(text, "gpu", info.GPUAddress, base);
	print_nodes(text, "registered", info.RegisteredNodes, info.NRegisteredNodes);
	print_nodes(text, "mapped", info.MappedNodes, info.NMappedNodes);
	fprintf(text, " data=%#lx", (uintptr_t)info.UserData);
	fclose(text);
	see(name, "%s", line);
}
