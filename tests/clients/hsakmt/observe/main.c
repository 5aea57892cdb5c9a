#include "observe.h"

static const struct group {
	const char *name;
	void (*body)(void);
	bool on_request;
} groups[] = {
	{ "closed", observe_closed, false },
	{ "unacquired", observe_unacquired, false },
	{ "reopening", observe_reopening, false },
	{ "reacquiring", observe_reacquiring, false },
	{ "topology", observe_topology, false },
	{ "allocation", observe_allocation, false },
	{ "bad-allocation", observe_bad_allocation, false },
	{ "placement", observe_placement, false },
	{ "sizes", observe_sizes, false },
	{ "fixed", observe_fixed, false },
	{ "mapping", observe_mapping, false },
	{ "scratch", observe_scratch, false },
	{ "registration", observe_registration, false },
	{ "bad-registration", observe_bad_registration, false },
	{ "pointers", observe_pointers, false },
	{ "svm", observe_svm, false },
	{ "xnack", observe_xnack, false },
	{ "dmabuf", observe_dmabuf, false },
	{ "libdrm", observe_libdrm, false },
	{ "queues", observe_queues, false },
	{ "bad-queues", observe_bad_queues, false },
	{ "queue-control", observe_queue_control, false },
	{ "events", observe_events, false },
	{ "event-limit", observe_event_limit, false },
	{ "faults", observe_faults, false },
	{ "device", observe_device, false },
	{ "runtime", observe_runtime, false },
	{ "null", observe_null, false },
	{ "threads", observe_threads, false },
	{ "fork", observe_fork, false },
	/* These two are not comparisons: they are about our library alone. */
	{ "unsupported", observe_unsupported, true },
	{ "refusal", observe_refusal, true },
};

size_t page;

static const struct group *named(const char *name)
{
	for (size_t i = 0; i < COUNT(groups); i++)
		if (!strcmp(groups[i].name, name))
			return &groups[i];
	fputs("usage: observe [GROUP...]\ngroups:", stderr);
	for (size_t i = 0; i < COUNT(groups); i++)
		fprintf(stderr, " %s", groups[i].name);
	fputs("\n", stderr);
	exit(2);
}

/* Exits with 1 if a group crashed, or found something broken. */
int main(int argc, char **argv)
{
	bool sound = true;

	page = sysconf(_SC_PAGESIZE);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < argc; i++)
		sound &= run_group(argv[i], named(argv[i])->body);
	for (size_t i = 0; argc == 1 && i < COUNT(groups); i++)
		if (!groups[i].on_request)
			sound &= run_group(groups[i].name, groups[i].body);
	return !sound;
}
