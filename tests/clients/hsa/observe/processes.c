/* Threads, and children. */
#include "observe.h"

#define THREADS 4

static hsa_signal_t sum;
static atomic_int failures;

static void in_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, body, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *initialise(void *)
{
	failures += hsa_init() != HSA_STATUS_SUCCESS;
	return NULL;
}

static void *shut_down(void *)
{
	failures += hsa_shut_down() != HSA_STATUS_SUCCESS;
	return NULL;
}

static void *work(void *)
{
	hsa_executable_t executable = frozen(v5);
	hsa_queue_t *queue = new_queue();
	char *host = allocated(fine, page);

	for (int round = 0; round < 10; round++) {
		void *device = allocated(vram, page);
		hsa_signal_t there = new_signal(1), back = new_signal(1);

		scribble(host, 512, gettid() + round);
		NEED(hsa_amd_memory_async_copy(device, gpu, host, cpu, 512, 0, NULL, there));
		NEED(hsa_amd_memory_async_copy(host + 512, cpu, device, gpu, 512, 1, &there, back));
		failures += !computes(queue, executable) || !reaches(back, 0) || !is_scribbled(host + 512, 512, gettid() + round);
		NEED(hsa_amd_memory_pool_free(device));
		hsa_signal_add_scacq_screl(sum, 1);
	}
	/* All of them wait on one signal. */
	failures += !reaches(sum, 10 * THREADS);
	NEED(hsa_queue_destroy(queue));
	NEED(hsa_executable_destroy(executable));
	return NULL;
}

GROUP(observe_threads, "threads")
{
	start();
	sum = new_signal(0);
	in_threads(work);
	must("each copies and computes", !failures);
}

/* AMD's has a race here, so it gives nothing steady to compare with. */
GROUP(observe_racing_starts, "racing-starts", .on_request = true)
{
	in_threads(initialise);
	must("each thread initialises it", !failures);
	start();
	must("it computes", computes(new_queue(), frozen(v5)));
	in_threads(shut_down);
	must("each shuts it down", !failures && !hsa_shut_down());
	must("no reference is left", hsa_shut_down() == HSA_STATUS_ERROR_NOT_INITIALIZED);
}

static void idle(void)
{
}

static void asks(void)
{
	char name[64];

	TRY(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, name));
}

static void allocates(void)
{
	void *memory;

	TRY(hsa_amd_memory_pool_allocate(vram, 4 * MIB, 0, &memory));
}

static void starts_and_computes(void)
{
	if (!take_turn("it starts and computes"))
		return;
	start();
	see_whether("it starts and computes", computes(new_queue(), frozen(v5)));
	end_turn(false);
}

GROUP(observe_fork, "fork")
{
	char *host = anonymous(page);
	hsa_executable_t executable;
	hsa_queue_t *queue;
	void *locked;

	start();
	queue = new_queue();
	executable = frozen(v5);
	NEED(hsa_amd_memory_lock(host, page, NULL, 0, &locked));
	see_child("a child that does nothing", idle);
	topic("in a child");
	see_child("one that asks", asks);
	see_child("one that allocates", allocates);
	topic("afterwards");
	must("system() works", system("true") == 0);
	must("the parent still computes", computes(queue, executable));
	must("and shares what it locked", gpu_shares(host, locked, 256));
	SEE(hsa_shut_down());
	topic("after hsa_shut_down");
	see_child("a child", starts_and_computes);
}
