/*
 * Fails each system call of the runtime's start-up in turn, in whichever thread, from hsa_init to a
 * first completed packet. Each turn is a new process, which must get an error or succeed, hold no
 * more after hsa_shut_down than an undisturbed one does, and then start at its second attempt.
 *
 *   start-up [TURN]
 *
 * Run it with GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0, or glibc keeps ended threads' stacks.
 */
#include "../../../cross/lab/tests/runtime.h"
#include "holdings.h"
#include "saboteur.h"

#include <malloc.h>

/* What the undisturbed process held, which it leaves for the others. */
static struct holdings *usual;

/* Goes as far as it can, and gives back what it got. Returns what stopped it, if anything did. */
static const char *attempt(void)
{
	const char *obstacle = NULL;
	hsa_queue_t *queue = NULL;
	hsa_signal_t done = {};

	if (hsa_init()) {
		disarm();
		MUST(hsa_shut_down() == HSA_STATUS_ERROR_NOT_INITIALIZED);
		return "hsa_init fails";
	}
	gpu.handle = 0;
	if (hsa_iterate_agents(note_agent, NULL) || !gpu.handle) {
		obstacle = "there is no GPU";
	} else if (hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue)) {
		obstacle = "hsa_queue_create fails", queue = NULL;
	} else if (hsa_signal_create(1, 0, NULL, &done)) {
		obstacle = "hsa_signal_create fails", done.handle = 0;
	} else {
		publish_barrier(queue, done);
		/* A wait may end early. If the packet never completes, the saboteur sees a hang. */
		while (!completes(done))
			continue;
	}
	disarm();
	if (done.handle)
		TRY(hsa_signal_destroy(done));
	if (queue)
		TRY(hsa_queue_destroy(queue));
	TRY(hsa_shut_down());
	return obstacle;
}

static void undisturbed(void)
{
	MUST(!attempt());
	*usual = settled_holdings();
	print_holdings("undisturbed", *usual);
	MUST(!attempt());
	MUST(comes_to(*usual, true));
}

static void disturbed(void)
{
	arm();
	const char *obstacle = attempt();

	printf("%s\n", obstacle ?: "it starts");
	/* It may not have got as far as opening what the driver never gives back. */
	MUST(comes_to(*usual, false));
	MUST(!attempt());
	MUST(comes_to(*usual, true));
}

int main(int argc, char **argv)
{
	int turn = argc > 1 ? atoi(argv[1]) : 1, turns = 0, bad = 0;

	setlinebuf(stdout);
	/* Rust aborts when it has no heap, so there is one heap, which need never grow. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	void *volatile room = malloc(64 << 20);
	free(room);

	usual = shared(sizeof(*usual));
	if (!sabotage(undisturbed, 0).passed)
		return 1;
	do {
		struct outcome outcome = sabotage(disturbed, turn++);

		bad += !outcome.passed;
		if (!outcome.struck)
			break;
		turns++;
	} while (argc == 1);
	printf("%d calls were failed, and %d turns went wrong\n", turns, bad);
	return bad != 0;
}
