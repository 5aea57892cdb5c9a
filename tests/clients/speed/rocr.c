/* Does with AMD's runtime what thunk.rs does with ours, which describes the arguments. */
#include "../runtime.h"
#include "../timing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BURSTS 15

static hsa_amd_memory_pool_t pool;
static hsa_queue_t *queue;

/* What HIP does for each packet: claim a slot, see that it is free, fill it and ring. */
static void publish_barrier(hsa_signal_t done)
{
	uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
	hsa_barrier_and_packet_t *packet = queue->base_address;

	while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
		continue;
	packet += index & (queue->size - 1);
	memset(&packet->reserved1, 0, sizeof(*packet) - sizeof(uint32_t));
	packet->completion_signal = done;
	__atomic_store_n((uint32_t *)packet, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
	hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void publish(void)
{
	publish_barrier((hsa_signal_t){});
}

static void cycle_gtt(void)
{
	void *buffer;

	TRY(hsa_amd_memory_pool_allocate(pool, 4096, 0, &buffer));
	TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, buffer));
	TRY(hsa_amd_memory_pool_free(buffer));
}

static void cycle_vram(void)
{
	void *buffer;

	TRY(hsa_amd_memory_pool_allocate(pool, 4096, 0, &buffer));
	TRY(hsa_amd_memory_pool_free(buffer));
}

static void cycle_signal(void)
{
	hsa_signal_t signal;

	TRY(hsa_signal_create(1, 0, NULL, &signal));
	TRY(hsa_signal_destroy(signal));
}

static double time_burst(int length, void (*operation)(void))
{
	double start;

	while (hsa_queue_load_read_index_scacquire(queue) < hsa_queue_load_write_index_relaxed(queue))
		continue;
	start = nanoseconds();
	for (int i = 0; i < length; i++)
		operation();
	return (nanoseconds() - start) / length;
}

static void measure(int length, void (*operation)(void))
{
	double times[BURSTS];

	for (int i = 0; i < BURSTS; i++)
		time_burst(length, operation);
	printf("warm: %d\n", BURSTS * length);
	for (int i = 0; i < BURSTS; i++)
		times[i] = time_burst(length, operation);
	for (int i = 0; i < BURSTS; i++)
		printf("time: %.0f\n", times[i]);
}

int main(int argc, char **argv)
{
	const char *work = argc > 1 ? argv[1] : "";
	int length = argc > 2 ? atoi(argv[2]) : 1;
	hsa_signal_t done;

	setvbuf(stdout, NULL, _IOLBF, 0);
	start_runtime();
	TRY(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
	TRY(hsa_signal_create(1, 0, NULL, &done));
	publish_barrier(done);
	while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
					 HSA_WAIT_STATE_BLOCKED))
		continue;
	puts("barrier: complete");

	pool = first_pool(strcmp(work, "vram") ? cpu : gpu);
	if (!strcmp(work, "publish"))
		measure(length, publish);
	else if (!strcmp(work, "gtt"))
		measure(length, cycle_gtt);
	else if (!strcmp(work, "vram"))
		measure(length, cycle_vram);
	else if (!strcmp(work, "signal"))
		measure(length, cycle_signal);
	else if (!strcmp(work, "hold"))
		pause();
	else if (strcmp(work, "barrier"))
		errx(2, "no work is named \"%s\"", work);
	return 0;
}
