/* Starting and stopping the runtime. */
#include "observe.h"

GROUP(observe_uninitialised, "uninitialised")
{
	SEE(hsa_shut_down());
	try_every_call();
}

GROUP(observe_shut_down, "shut-down")
{
	start();
	SEE(hsa_shut_down());
	SEE(hsa_shut_down());
	try_every_call();
}

GROUP(observe_references, "references")
{
	struct handles agents = {};
	hsa_signal_t signal;

	start();
	signal = new_signal(5);
	SEE(hsa_init());
	SEE(hsa_iterate_agents(collect, &agents));
	must("the agents are the same", agents.count == 2 && agents.at[1] == gpu.handle);
	SEE(hsa_shut_down());
	must("a signal outlives all but the last", hsa_signal_load_relaxed(signal) == 5);
	must("so does the GPU", computes(new_queue(), frozen(v5)));
	SEE(hsa_shut_down());
	SEE(hsa_iterate_agents(collect, &agents));
}

static void see_restarts(bool with_work)
{
	int files[3];

	for (size_t round = 0; round < COUNT(files); round++) {
		topic("round %zu", round);
		if (!SEE(hsa_init()))
			return;
		start();
		NEED(hsa_shut_down());
		/* All of these are left for hsa_shut_down. */
		if (with_work) {
			allocated(vram, MIB);
			new_signal(1);
			must("the GPU computes", computes(new_queue(), frozen(v5)));
		}
		SEE(hsa_shut_down());
		files[round] = open_files();
	}
	see("more files are open than before", "%d", files[2] - files[1]);
}

GROUP(observe_restarts, "restarts")
{
	see_restarts(false);
}

GROUP(observe_untidy_restarts, "untidy-restarts")
{
	see_restarts(true);
}
