/* Threads, and fork. */
#include <err.h>
#include <pthread.h>

#include "observe.h"

#define THREADS 4
#define ROUNDS 12

static pthread_barrier_t together;
static HsaEvent *wake_up;

/* Each returns its argument if all went well. */
static void *use_everything(void *token)
{
	HSAKMT_STATUS opened;
	HsaSystemProperties system;
	struct queue queue;
	bool sound = true;

	pthread_barrier_wait(&together);
	opened = hsaKmtOpenKFD();
	sound &= opened == HSAKMT_STATUS_SUCCESS || opened == HSAKMT_STATUS_KERNEL_ALREADY_OPENED;
	NEED(hsaKmtAcquireSystemProperties(&system));
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	for (int round = 0; round < ROUNDS && sound; round++) {
		HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, false);
		void *memory = round % 2 ? mapped(GPU, page, VRAM) : mapped(CPU, page, PAGED);
		HsaPointerInfo info;

		NEED(hsaKmtSetMemoryUserData(memory, token));
		sound &= runs_copy(&queue);
		submit_trap(&queue, event);
		sound &= !hsaKmtWaitOnEvent(event, PATIENCE_MS);
		NEED(hsaKmtQueryPointerInfo(memory, &info));
		sound &= info.UserData == token && info.CPUAddress == memory;
		release(memory, page);
		NEED(hsaKmtDestroyEvent(event));
	}
	NEED(hsaKmtDestroyQueue(queue.resource.QueueId));
	return sound ? token : NULL;
}

static void *sleep_on_event(void *token)
{
	return hsaKmtWaitOnEvent(wake_up, HSA_EVENTTIMEOUT_INFINITE) ? NULL : token;
}

static void spawn(pthread_t *thread, void *(*body)(void *))
{
	void *token = thread;

	if (pthread_create(thread, NULL, body, token))
		err(2, "pthread_create");
}

static bool went_well(pthread_t *thread)
{
	void *result;

	return !pthread_join(*thread, &result) && result == thread;
}

GROUP(observe_threads, "threads")
{
	pthread_t threads[THREADS], sleeper;
	struct queue queue;
	bool sound = true;
	int opens = 0;

	pthread_barrier_init(&together, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		spawn(&threads[i], use_everything);
	for (int i = 0; i < THREADS; i++)
		sound &= went_well(&threads[i]);
	must("threads start and work at once", sound);

	/* ROCr always has a thread asleep like this. */
	wake_up = new_event(HSA_EVENTTYPE_SIGNAL, false);
	spawn(&sleeper, sleep_on_event);
	usleep(100000);
	NEED(hsaKmtDestroyEvent(new_event(HSA_EVENTTYPE_SIGNAL, false)));
	NEED(create_queue(&queue, HSA_QUEUE_COMPUTE_AQL));
	must("a waiter holds nobody up", runs_barrier(&queue));
	SEE(hsaKmtSetEvent(wake_up));
	must("it wakes", went_well(&sleeper));

	while (opens < 100 && !hsaKmtCloseKFD())
		opens++;
	see("opens that were counted", "%d", opens);
}

static char *parents_pinned, *parents_paged;

static void child_that_does_not_open(void)
{
	HsaSystemProperties system;

	see("the CPU's access to pinned memory", "%s", cpu_access(parents_pinned));
	see("the CPU's access to paged memory", "%s", cpu_access(parents_paged));
	SEE(hsaKmtAcquireSystemProperties(&system));
	see_every_call(NULL);
}

static void child_that_works(void)
{
	HsaSystemProperties system;
	struct queue queue;
	HsaEvent *event;
	char *memory;

	memory = mapped(CPU, page, PAGED);
	must("the GPU shares its memory", gpu_shares(memory, (uintptr_t)memory, page));
	must("the GPU uses its VRAM", gpu_keeps((uintptr_t)mapped(GPU, page, VRAM), page));
	NEED(create_queue(&queue, HSA_QUEUE_COMPUTE_AQL));
	must("a barrier runs", runs_barrier(&queue));
	event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	submit_trap(&queue, event);
	must("an interrupt arrives", !hsaKmtWaitOnEvent(event, PATIENCE_MS));
	SEE(hsaKmtAcquireSystemProperties(&system));
	SEE(hsaKmtCloseKFD());
	SEE(hsaKmtCloseKFD());
}

static void child_that_starts(void)
{
	start();
	see_pointer("the parent's memory", parents_pinned, parents_pinned);
	child_that_works();
}

/* AMD's library keeps the parent's topology, and sets nothing up until that is released. */
static void child_that_releases_first(void)
{
	HsaSystemProperties system;

	SEE(hsaKmtOpenKFD());
	SEE(hsaKmtReleaseSystemProperties());
	SEE(hsaKmtAcquireSystemProperties(&system));
	child_that_works();
}

/* As kfdtest's children do: they give up the parent's one open before they make their own. */
static void child_that_closes_first(void)
{
	SEE(hsaKmtReleaseSystemProperties());
	SEE(hsaKmtCloseKFD());
	SEE(hsaKmtCloseKFD());
	start();
	child_that_works();
}

GROUP(observe_fork, "fork")
{
	struct queue queue;
	pthread_t sleeper;

	start();
	parents_pinned = mapped(CPU, page, PINNED);
	parents_paged = mapped(CPU, page, PAGED);
	NEED(create_queue(&queue, HSA_QUEUE_COMPUTE_AQL));
	wake_up = new_event(HSA_EVENTTYPE_SIGNAL, false);
	spawn(&sleeper, sleep_on_event);
	usleep(100000);

	topic("a child that does not open");
	see_child("the process", child_that_does_not_open);
	topic("a child that starts");
	see_child("the process", child_that_starts);
	topic("a child that releases first");
	see_child("the process", child_that_releases_first);
	topic("a child that closes first");
	see_child("the process", child_that_closes_first);

	topic("the parent");
	must("its queue runs", runs_barrier(&queue));
	must("the GPU shares its pinned memory", gpu_shares(parents_pinned, (uintptr_t)parents_pinned, page));
	must("the GPU shares its paged memory", gpu_shares(parents_paged, (uintptr_t)parents_paged, page));
	SEE(hsaKmtSetEvent(wake_up));
	must("its waiter wakes", went_well(&sleeper));
}
