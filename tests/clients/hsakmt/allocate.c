/*
 * usage: allocate paged|pinned|vram BYTES LENGTH [LIVE]
 *
 * Times bursts of LENGTH operations on the thunk. One operation frees a buffer and allocates another
 * that the GPU can use. With LIVE, it does so among that many, in an order that leaves holes.
 */
#include "../timing.h"

#include <hsakmt/linux/kfd_ioctl.h>
#include <hsakmt/hsakmt.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call) ((call) ? errx(1, "%s failed", #call) : (void)0)
/* A prime, so that stepping by it visits every live buffer. */
#define STRIDE 1021

/* The lab's node 0 is its CPU, and node 1 its GPU. */
static HSAuint32 node;
static HsaMemFlags flags;
static size_t size, live;
static void **buffers;

static void replace(void)
{
	static size_t next;

	next = (next + STRIDE) % live;
	TRY(hsaKmtUnmapMemoryToGPU(buffers[next]));
	TRY(hsaKmtFreeMemory(buffers[next], size));
	TRY(hsaKmtAllocMemory(node, size, flags, &buffers[next]));
	TRY(hsaKmtMapMemoryToGPU(buffers[next], size, NULL));
}

int main(int argc, char **argv)
{
	HsaSystemProperties system;
	int length;

	if (argc < 4 || !(size = atol(argv[2])) || (length = atoi(argv[3])) < 1 ||
	    !(live = argc > 4 ? atol(argv[4]) : 1))
		errx(2, "usage: allocate paged|pinned|vram BYTES LENGTH [LIVE]");
	setvbuf(stdout, NULL, _IOLBF, 0);
	node = !strcmp(argv[1], "vram");
	flags.ui32.NonPaged = !!strcmp(argv[1], "paged");
	flags.ui32.HostAccess = !node;
	flags.ui32.CoarseGrain = node;
	TRY(hsaKmtOpenKFD());
	TRY(hsaKmtAcquireSystemProperties(&system));
	if (!(buffers = calloc(live, sizeof(*buffers))))
		err(1, "calloc");
	/* The lab is slow to map, and the library's tables are as full without it. */
	for (size_t i = 0; i < live; i++)
		TRY(hsaKmtAllocMemory(node, size, flags, &buffers[i]));
	measure(length, replace, NULL);
	return 0;
}
