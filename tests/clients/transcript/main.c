#include "transcript.h"

#define EACH(it) for (const struct group *it = __start_groups; it < __stop_groups; it++)

extern const struct group __start_groups[], __stop_groups[];
size_t page;

static const struct group *named(const char *name)
{
	EACH(group)
		if (!strcmp(group->name, name))
			return group;
	fputs("usage: observe [GROUP...]\ngroups:", stderr);
	EACH(group)
		fprintf(stderr, " %s", group->name);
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
	EACH(group)
		if (argc == 1 && !group->on_request)
			sound &= run_group(group->name, group->body);
	return !sound;
}
