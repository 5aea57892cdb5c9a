/* Functions that the runtime calls on a thread of its own. */
#include "observe.h"

struct calls {
	atomic_int count;
	hsa_signal_value_t value;
	pid_t thread;
	/* The handler asks to stay until it has been called so often. */
	int wanted;
	hsa_signal_t rearm;
};

static bool handler(hsa_signal_value_t value, void *data)
{
	struct calls *calls = data;
	bool stay = calls->count + 1 < calls->wanted;

	calls->value = value;
	calls->thread = gettid();
	if (calls->rearm.handle)
		hsa_signal_store_screlease(calls->rearm, 1);
	calls->count++;
	return stay;
}

static void function(void *data)
{
	handler(0, data);
}

static bool registers_another(hsa_signal_value_t, void *data)
{
	NEED(hsa_amd_signal_async_handler(new_signal(3), EQ, 3, handler, data));
	return false;
}

static bool rests_at(struct calls *calls, int count)
{
	usleep(A_WHILE_MS * 1000);
	return calls->count == count;
}

GROUP(observe_handlers, "handlers")
{
	static struct calls once, thrice = { .wanted = 3 }, early, pair, nested, packet, plain, many;
	hsa_signal_t signal, signals[100];

	start();
	topic("once");
	SEE(hsa_amd_signal_async_handler(signal = new_signal(1), LT, 1, handler, &once));
	must("it is not called early", rests_at(&once, 0));
	hsa_signal_store_screlease(signal, -4);
	must("it gets the value", counts_to(&once.count, 1) && once.value == -4);
	must("on another thread", once.thread != gettid());
	hsa_signal_store_screlease(signal, -5);
	must("it is not called again", rests_at(&once, 1));

	topic("staying");
	SEE(hsa_amd_signal_async_handler(thrice.rearm = new_signal(1), EQ, 0, handler, &thrice));
	for (int i = 1; i <= 3; i++) {
		hsa_signal_subtract_screlease(thrice.rearm, 1);
		must("it is called", counts_to(&thrice.count, i));
	}
	hsa_signal_store_screlease(thrice.rearm, 0);
	must("until it has had enough", rests_at(&thrice, 3));

	topic("others");
	NEED(hsa_amd_signal_async_handler(new_signal(9), GTE, 9, handler, &early));
	must("a condition that holds already", counts_to(&early.count, 1));
	NEED(hsa_amd_signal_async_handler(signal = new_signal(1), NE, 1, handler, &pair));
	NEED(hsa_amd_signal_async_handler(signal, EQ, 0, handler, &pair));
	hsa_signal_store_screlease(signal, 0);
	must("two on one signal", counts_to(&pair.count, 2));
	NEED(hsa_amd_signal_async_handler(new_signal(0), EQ, 0, registers_another, &nested));
	must("one that registers another", counts_to(&nested.count, 1));
	NEED(hsa_amd_signal_async_handler(signal = new_signal(1), EQ, 0, handler, &packet));
	submit(new_queue(), &(hsa_barrier_and_packet_t){ .header = HEADER(BARRIER_AND), .completion_signal = signal });
	must("one on a packet's signal", counts_to(&packet.count, 1));
	for (size_t i = 0; i < COUNT(signals); i++)
		NEED(hsa_amd_signal_async_handler(signals[i] = new_signal(1), EQ, 0, handler, &many));
	for (size_t i = 0; i < COUNT(signals); i++)
		hsa_signal_store_screlease(signals[i], 0);
	must("a hundred", counts_to(&many.count, COUNT(signals)));
	SEE(hsa_amd_async_function(function, &plain));
	must("a function runs on another thread", counts_to(&plain.count, 1) && plain.thread != gettid());
	NEED(hsa_amd_signal_async_handler(signal = new_signal(1), EQ, 0, handler, &once));
	SEE(hsa_signal_destroy(signal));
	must("destroying its signal does not call it", rests_at(&once, 1));
	SEE(hsa_shut_down());
}

GROUP(observe_bad_handlers, "bad-handlers")
{
	static struct calls calls;
	hsa_signal_t gpu_only;

	start();
	NEED(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &gpu_only));
	TRY(hsa_amd_signal_async_handler(new_signal(1), EQ, 0, NULL, NULL));
	TRY(hsa_amd_signal_async_handler(NONE(signal), EQ, 0, handler, &calls));
	TRY(hsa_amd_signal_async_handler(JUNK(signal), EQ, 0, handler, &calls));
	TRY(hsa_amd_signal_async_handler(gpu_only, EQ, 0, handler, &calls));
	TRY(hsa_amd_signal_async_handler(new_signal(1), BAD_ENUM, 0, handler, &calls));
	TRY(hsa_amd_async_function(NULL, &calls));
}
