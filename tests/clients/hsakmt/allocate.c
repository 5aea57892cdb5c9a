/*
 * usage: allocate rocr|thunk paged|pinned|vram BYTES LENGTH [LIVE]
 *
 * Times bursts of LENGTH operations. One operation frees a buffer and allocates another that the
 * GPU can use. With LIVE, it does so among that many, in an order that leaves holes.
 */
#include "../runtime.h"
#include "../timing.h"

#include <hsakmt/linux/kfd_ioctl.h>
#include <hsakmt/hsakmt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BURSTS 7
/* A prime, so that stepping by it visits every live buffer. */
#define STRIDE 1021

static void *(*allocate)(void);
static void (*release)(void *);
static bool is_vram;
static size_t size;

/* ---- Through ROCr */

static hsa_amd_memory_pool_t pool;

static void *rocr_allocate(void)
{
	void *buffer;

	TRY(hsa_amd_memory_pool_allocate(pool, size, 0, &buffer));
	if (!is_vram)
		TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, buffer));
	return buffer;
}

static void rocr_release(void *buffer)
{
	TRY(hsa_amd_memory_pool_free(buffer));
}

static void start_rocr(void)
{
	start_runtime();
	pool = first_pool(is_vram ? gpu : cpu);
	allocate = rocr_allocate;
	release = rocr_release;
}

/* ---- Straight on the thunk */

static HsaMemFlags flags;
/* The lab is slow to map, and the library's tables are as full without it. */
static bool is_filling;

static void *thunk_allocate(void)
{
	void *buffer;

	/* The lab's node 0 is its CPU, and node 1 its GPU. */
	TRY(hsaKmtAllocMemory(is_vram, size, flags, &buffer));
	if (!is_filling)
		TRY(hsaKmtMapMemoryToGPU(buffer, size, NULL));
	return buffer;
}

static void thunk_release(void *buffer)
{
	TRY(hsaKmtUnmapMemoryToGPU(buffer));
	TRY(hsaKmtFreeMemory(buffer, size));
}

static void start_thunk(bool is_paged)
{
	HsaSystemProperties system;

	TRY(hsaKmtOpenKFD());
	TRY(hsaKmtAcquireSystemProperties(&system));
	flags.ui32.NonPaged = !is_paged;
	flags.ui32.HostAccess = !is_vram;
	flags.ui32.CoarseGrain = is_vram;
	allocate = thunk_allocate;
	release = thunk_release;
}

/* ---- Timing */

static void **buffers;
static size_t live;

static double time_burst(int length)
{
	double start = nanoseconds();
	static size_t next;

	for (int i = 0; i < length; i++) {
		next = (next + STRIDE) % live;
		release(buffers[next]);
		buffers[next] = allocate();
	}
	return (nanoseconds() - start) / length;
}

int main(int argc, char **argv)
{
	double times[BURSTS];
	int length;

	if (argc < 5 || !(size = atol(argv[3])) || (length = atoi(argv[4])) < 1 ||
	    !(live = argc > 5 ? atol(argv[5]) : 1))
		errx(2, "usage: allocate rocr|thunk paged|pinned|vram BYTES LENGTH [LIVE]");
	setvbuf(stdout, NULL, _IOLBF, 0);
	is_vram = !strcmp(argv[2], "vram");
	if (!strcmp(argv[1], "rocr"))
		start_rocr();
	else
		start_thunk(!strcmp(argv[2], "paged"));
	if (!(buffers = calloc(live, sizeof(*buffers))))
		err(1, "calloc");
	is_filling = true;
	for (size_t i = 0; i < live; i++)
		buffers[i] = allocate();
	is_filling = false;

	time_burst(length);
	printf("warm: %d\n", BURSTS * length);
	for (int i = 0; i < BURSTS; i++)
		times[i] = time_burst(length);
	for (int i = 0; i < BURSTS; i++)
		printf("time: %.0f\n", times[i]);
	return 0;
}
