/* Runs a program, and prints `time: NANOSECONDS` from its start to its line `barrier: ...`. */
#include "timing.h"

#include <err.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	posix_spawn_file_actions_t actions;
	double start, end = 0;
	int ends[2], status;
	char line[256];
	FILE *output;
	pid_t child;

	if (argc < 2)
		errx(2, "usage: stopwatch PROGRAM [ARGS...]");
	if (pipe(ends) || !(output = fdopen(ends[0], "r")))
		err(1, "pipe");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

	start = nanoseconds();
	if (posix_spawnp(&child, argv[1], &actions, NULL, argv + 1, environ))
		errx(1, "cannot run %s", argv[1]);
	close(ends[1]);
	while (fgets(line, sizeof(line), output))
		if (!strncmp(line, "barrier:", strlen("barrier:")))
			end = nanoseconds();
	if (waitpid(child, &status, 0) < 0 || status || !end)
		errx(1, "%s failed", argv[1]);
	printf("time: %.0f\n", end - start);
	return 0;
}
