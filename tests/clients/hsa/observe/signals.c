/* Signals: their operations, and waiting for one or for several. */
#include "observe.h"

/* Each operation starts from 12, and has 10 as its operand. */
#define CHANGES(function, wanted)                                                      \
	hsa_signal_store_relaxed(signal, 12);                                          \
	function(signal, 10);                                                          \
	must(#function, hsa_signal_load_relaxed(signal) == (wanted))
#define EXCHANGES(function, ...)                                                       \
	hsa_signal_store_relaxed(signal, 12);                                          \
	must(#function, function(signal, 10) == 12 && hsa_signal_load_relaxed(signal) == 10)
#define SWAPS(function, ...)                                                           \
	hsa_signal_store_relaxed(signal, 12);                                          \
	must(#function, function(signal, 11, 9) == 12 && function(signal, 12, 10) == 12 && \
			hsa_signal_load_relaxed(signal) == 10)

static void see_operations(const char *kind, hsa_signal_t signal)
{
	topic("%s", kind);
	must("hsa_signal_load_relaxed", hsa_signal_load_relaxed(signal) == INT64_MIN);
	must("hsa_signal_load_acquire", hsa_signal_load_acquire(signal) == INT64_MIN);
	must("hsa_signal_load_scacquire", hsa_signal_load_scacquire(signal) == INT64_MIN);
	CHANGES(hsa_signal_store_relaxed, 10);
	CHANGES(hsa_signal_store_release, 10);
	CHANGES(hsa_signal_store_screlease, 10);
	CHANGES(hsa_signal_silent_store_relaxed, 10);
	CHANGES(hsa_signal_silent_store_screlease, 10);
	IN_EACH_ORDER(CHANGES, hsa_signal_add, 22);
	IN_EACH_ORDER(CHANGES, hsa_signal_subtract, 2);
	IN_EACH_ORDER(CHANGES, hsa_signal_and, 8);
	IN_EACH_ORDER(CHANGES, hsa_signal_or, 14);
	IN_EACH_ORDER(CHANGES, hsa_signal_xor, 6);
	IN_EACH_ORDER(EXCHANGES, hsa_signal_exchange);
	IN_EACH_ORDER(SWAPS, hsa_signal_cas);
	hsa_signal_store_relaxed(signal, INT64_MAX);
	hsa_signal_add_relaxed(signal, 1);
	must("a sum wraps", hsa_signal_load_relaxed(signal) == INT64_MIN);
	SEE(hsa_signal_destroy(signal));
}

static void see_value_pointer(const char *kind, hsa_signal_t signal)
{
	volatile hsa_signal_value_t *value;

	topic("%s", kind);
	if (!SEE(hsa_amd_signal_value_pointer(signal, &value)))
		return;
	*value = 77;
	must("it points at the value", hsa_signal_load_relaxed(signal) == 77);
	see("its offset", "%ld", (uintptr_t)value - signal.handle);
}

GROUP(observe_signals, "signals")
{
	hsa_signal_t signal;

	start();
	see_operations("plain", new_signal(INT64_MIN));
	NEED(hsa_amd_signal_create(INT64_MIN, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
	see_operations("GPU only", signal);
	see_value_pointer("plain", new_signal(0));
	SEE(hsa_amd_signal_create(0, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
	see_value_pointer("GPU only", signal);
	SEE(hsa_signal_create(0, 1, &gpu, &signal));
	see_value_pointer("for the GPU", signal);
	SEE(hsa_signal_create(0, 2, (hsa_agent_t[]){ cpu, gpu }, &signal));
	see_value_pointer("for both", signal);
}

GROUP(observe_many_signals, "many-signals")
{
	static hsa_signal_t many[5000];
	bool distinct = true;

	start();
	if (!take_turn("more than the driver has events"))
		return;
	for (size_t i = 0; i < COUNT(many); i++)
		many[i] = new_signal(i);
	for (size_t i = 0; i < COUNT(many); i++)
		distinct &= hsa_signal_load_relaxed(many[i]) == (int64_t)i;
	must("more than the driver has events", distinct && runs_barrier(new_queue()));
	end_turn(false);
}

static void *set_later(void *signal)
{
	usleep(A_WHILE_MS * 1000);
	hsa_signal_store_screlease(*(hsa_signal_t *)signal, 0);
	return NULL;
}

/* Sets it to 1 now, and to 0 in a while. */
static void clear_later(hsa_signal_t *signal)
{
	pthread_t thread;

	hsa_signal_store_relaxed(*signal, 1);
	pthread_create(&thread, NULL, set_later, signal);
	pthread_detach(thread);
}

static void see_wait(const char *name, typeof(hsa_signal_wait_relaxed) wait, hsa_signal_t signal, int state)
{
	uint64_t begin = milliseconds(), patience = ticks(PATIENCE_MS);

	topic("%s: %s", name, state == BLOCKED ? "blocked" : "active");
	hsa_signal_store_relaxed(signal, -5);
	must("a condition that holds ends it",
	     wait(signal, EQ, -5, patience, state) == -5 && wait(signal, NE, 0, patience, state) == -5 &&
	     wait(signal, LT, 1, patience, state) == -5 && wait(signal, GTE, -5, patience, state) == -5 &&
	     milliseconds() - begin < PATIENCE_MS);
	must("with no time, it gives the value", wait(signal, EQ, 0, 0, state) == -5);
	begin = milliseconds();
	must("so it does at a timeout", wait(signal, GTE, 0, ticks(A_WHILE_MS), state) == -5);
	see_whether("which it waits for", milliseconds() - begin >= A_WHILE_MS - 2);
	clear_later(&signal);
	must("another thread ends it", wait(signal, LT, 1, UINT64_MAX, state) == 0);
}

GROUP(observe_waits, "waits")
{
	hsa_signal_t signal;

	start();
	signal = new_signal(0);
	see_wait("hsa_signal_wait_scacquire", hsa_signal_wait_scacquire, signal, BLOCKED);
	see_wait("hsa_signal_wait_scacquire", hsa_signal_wait_scacquire, signal, ACTIVE);
	see_wait("hsa_signal_wait_acquire", hsa_signal_wait_acquire, signal, BLOCKED);
	see_wait("hsa_signal_wait_relaxed", hsa_signal_wait_relaxed, signal, BLOCKED);
	NEED(hsa_amd_signal_create(0, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
	see_wait("GPU only", hsa_signal_wait_scacquire, signal, BLOCKED);
}

#define SEE_INDEX(call)                                                                   \
	do {                                                                              \
		if (!take_turn(#call))                                                    \
			break;                                                            \
		hsa_signal_value_t got[3] = { -1, -1, -1 };                               \
		int index = call;                                                         \
		see(#call, "%d, values %ld %ld %ld", index, got[0], got[1], got[2]);      \
		end_turn(false);                                                          \
	} while (0)

GROUP(observe_wait_many, "wait-many")
{
	hsa_signal_condition_t below[3] = { LT, LT, LT };
	hsa_signal_value_t ones[3] = { 1, 1, 1 }, value = -1;
	hsa_signal_t signals[3], which = {};
	hsa_signal_group_t group;

	start();
	for (int i = 0; i < 3; i++)
		signals[i] = new_signal(5 + i);
	topic("none holds");
	SEE_INDEX(hsa_amd_signal_wait_any(3, signals, below, ones, 0, ACTIVE, got));
	SEE_INDEX(hsa_amd_signal_wait_any(3, signals, below, ones, ticks(A_WHILE_MS), BLOCKED, got));
	topic("one comes to hold");
	clear_later(&signals[1]);
	SEE_INDEX(hsa_amd_signal_wait_any(3, signals, below, ones, UINT64_MAX, BLOCKED, got));
	SEE_INDEX(hsa_amd_signal_wait_any(3, signals, below, ones, UINT64_MAX, ACTIVE, NULL));
	SEE_INDEX(hsa_amd_signal_wait_all(3, signals, below, ones, ticks(A_WHILE_MS), BLOCKED, got));
	topic("all come to hold");
	hsa_signal_store_relaxed(signals[0], -3);
	clear_later(&signals[2]);
	SEE_INDEX(hsa_amd_signal_wait_all(3, signals, below, ones, ticks(5000), BLOCKED, got));
	SEE_INDEX(hsa_amd_signal_wait_all(3, signals, below, ones, UINT64_MAX, ACTIVE, NULL));
	SEE_INDEX(hsa_amd_signal_wait_any(3, signals, below, ones, UINT64_MAX, BLOCKED, got));

	topic("a group");
	hsa_signal_store_relaxed(signals[0], 1);
	hsa_signal_store_relaxed(signals[1], 1);
	SEE(hsa_signal_group_create(3, signals, 1, &cpu, &group));
	clear_later(&signals[2]);
	SEE(hsa_signal_group_wait_any_scacquire(group, below, ones, BLOCKED, &which, &value));
	must("it names the signal and its value", which.handle == signals[2].handle && value == 0);
	hsa_signal_store_relaxed(signals[0], -9);
	SEE(hsa_signal_group_wait_any_relaxed(group, below, ones, ACTIVE, &which, &value));
	must("of two, it names the first", which.handle == signals[0].handle && value == -9);
	SEE(hsa_signal_group_destroy(group));

	topic("with a null signal");
	signals[0] = NONE(signal);
	SEE_INDEX(hsa_amd_signal_wait_any(3, signals, below, ones, 0, ACTIVE, got));
	SEE_INDEX(hsa_amd_signal_wait_all(3, signals, below, ones, 0, ACTIVE, got));
	topic("with no signals");
	SEE_INDEX(hsa_amd_signal_wait_any(0, signals, below, ones, 0, ACTIVE, got));
	SEE_INDEX(hsa_amd_signal_wait_all(0, signals, below, ones, 0, ACTIVE, got));
}

GROUP(observe_bad_signals, "bad-signals")
{
	hsa_signal_condition_t condition = EQ;
	volatile hsa_signal_value_t *pointer;
	hsa_signal_t signal, stale, made;
	hsa_signal_group_t group, new;
	hsa_signal_value_t value = 0;

	start();
	signal = new_signal(0);
	NEED(hsa_signal_group_create(1, &signal, 1, &cpu, &group));
	NEED(hsa_signal_destroy(stale = new_signal(0)));
	TRY(hsa_signal_destroy(stale));
	TRY(hsa_signal_destroy(JUNK(signal)));
	TRY(hsa_signal_create(0, 0, NULL, NULL));
	TRY(hsa_signal_create(0, 1, NULL, &made));
	TRY(hsa_signal_create(0, 2, (hsa_agent_t[]){ cpu, cpu }, &made));
	TRY(hsa_signal_create(0, 1, &JUNK(agent), &made));
	TRY(hsa_amd_signal_create(0, 1, NULL, 0, &made));
	TRY(hsa_amd_signal_create(0, 0, NULL, 1 << 20, &made));
	TRY(hsa_amd_signal_value_pointer(signal, NULL));
	TRY(hsa_amd_signal_value_pointer(NONE(signal), &pointer));
	TRY(hsa_amd_signal_value_pointer(JUNK(signal), &pointer));
	TRY(hsa_signal_group_create(0, &signal, 1, &cpu, &new));
	TRY(hsa_signal_group_create(1, NULL, 1, &cpu, &new));
	TRY(hsa_signal_group_create(1, &signal, 0, &cpu, &new));
	TRY(hsa_signal_group_create(1, &signal, 1, NULL, &new));
	TRY(hsa_signal_group_create(1, &signal, 1, &cpu, NULL));
	TRY(hsa_signal_group_create(1, &JUNK(signal), 1, &cpu, &new));
	TRY(hsa_signal_group_create(1, &signal, 1, &JUNK(agent), &new));
	TRY(hsa_signal_group_destroy(JUNK(signal_group)));
	TRY(hsa_signal_group_wait_any_relaxed(JUNK(signal_group), &condition, &value, ACTIVE, &made, &value));
	TRY(hsa_signal_group_wait_any_relaxed(group, NULL, &value, ACTIVE, &made, &value));
	TRY(hsa_signal_group_wait_any_relaxed(group, &condition, &value, ACTIVE, NULL, &value));
	NEED(hsa_signal_group_destroy(group));
	TRY(hsa_signal_group_destroy(group));
}
