/*
 * Does with AMD's runtime what thunk.rs does with ours, which describes the first two arguments. A
 * third is the size of a buffer.
 */
#include "../../../cross/lab/tests/runtime.h"
#include "../timing.h"

#include <err.h>
#include <unistd.h>

static hsa_amd_memory_pool_t pool;
static hsa_queue_t *queue;
static bool is_vram;
static size_t size;

static void publish(void)
{
	publish_barrier(queue, (hsa_signal_t){});
}

static void drain(void)
{
	while (hsa_queue_load_read_index_scacquire(queue) < hsa_queue_load_write_index_relaxed(queue))
		continue;
}

static void cycle_buffer(void)
{
	void *buffer;

	TRY(hsa_amd_memory_pool_allocate(pool, size, 0, &buffer));
	if (!is_vram)
		TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, buffer));
	TRY(hsa_amd_memory_pool_free(buffer));
}

static void cycle_signal(void)
{
	TRY(hsa_signal_destroy(new_signal()));
}

int main(int argc, char **argv)
{
	const char *work = argc > 1 ? argv[1] : "";
	int length = argc > 2 ? atoi(argv[2]) : 1;
	hsa_signal_t done;

	setvbuf(stdout, NULL, _IOLBF, 0);
	start_runtime();
	queue = new_queue(1024);
	done = new_signal();
	publish_barrier(queue, done);
	MUST(completes(done));
	puts("barrier: complete");

	size = argc > 3 ? atol(argv[3]) : 4096;
	is_vram = !strcmp(work, "vram");
	pool = first_pool(is_vram ? gpu : cpu);
	if (!strcmp(work, "publish"))
		measure(length, publish, drain);
	else if (is_vram || !strcmp(work, "gtt"))
		measure(length, cycle_buffer, NULL);
	else if (!strcmp(work, "signal"))
		measure(length, cycle_signal, NULL);
	else if (!strcmp(work, "hold"))
		pause();
	else if (strcmp(work, "barrier"))
		errx(2, "no work is named \"%s\"", work);
	return 0;
}
