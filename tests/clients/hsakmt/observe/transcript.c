/* Prints observations, and keeps a crash or a hang within the process that it is a result of. */
#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "observe.h"

#define GROUP_SECONDS 240
#define CHILD_SECONDS 60

/* The statuses of leave(). With any other, err() or the library has cut the process short. */
enum { LEFT_SOUND = 100, LEFT_BROKEN };

static const char *group;
static char current_topic[128];
static bool broken;

void topic(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(current_topic, sizeof(current_topic), format, arguments);
	va_end(arguments);
}

void see(const char *name, const char *format, ...)
{
	va_list arguments;

	if (!strncmp(name, "hsaKmt", strlen("hsaKmt")))
		name += strlen("hsaKmt");
	printf("%s: %s%s%s\t", group, current_topic, *current_topic ? ": " : "", name);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

static const char *status_name(HSAKMT_STATUS status)
{
#define NAME(name) case HSAKMT_STATUS_##name: return #name
	switch (status) {
	NAME(SUCCESS);
	NAME(ERROR);
	NAME(DRIVER_MISMATCH);
	NAME(INVALID_PARAMETER);
	NAME(INVALID_HANDLE);
	NAME(INVALID_NODE_UNIT);
	NAME(NO_MEMORY);
	NAME(BUFFER_TOO_SMALL);
	NAME(NOT_IMPLEMENTED);
	NAME(NOT_SUPPORTED);
	NAME(UNAVAILABLE);
	NAME(OUT_OF_RESOURCES);
	NAME(KERNEL_IO_CHANNEL_NOT_OPENED);
	NAME(KERNEL_COMMUNICATION_ERROR);
	NAME(KERNEL_ALREADY_OPENED);
	NAME(HSAMMU_UNAVAILABLE);
	NAME(WAIT_FAILURE);
	NAME(WAIT_TIMEOUT);
	NAME(MEMORY_ALREADY_REGISTERED);
	NAME(MEMORY_NOT_REGISTERED);
	NAME(MEMORY_ALIGNMENT);
	}
	return "BROKEN: no such status";
}

bool see_status(const char *call, HSAKMT_STATUS status)
{
	see(call, "%s", status_name(status));
	return status == HSAKMT_STATUS_SUCCESS;
}

void see_whether(const char *name, bool holds)
{
	see(name, "%s", holds ? "yes" : "no");
}

bool must(const char *name, bool holds)
{
	see(name, "%s", holds ? "yes" : "BROKEN");
	broken |= !holds;
	return holds;
}

void need(const char *call, HSAKMT_STATUS status)
{
	if (status == HSAKMT_STATUS_SUCCESS)
		return;
	see(call, "BROKEN: %s", status_name(status));
	broken = true;
	leave();
}

const char *in_pages(uint64_t bytes)
{
	static char texts[4][48];
	static unsigned int next;
	char *text = texts[next++ % COUNT(texts)];

	/* Just below a page boundary is the same place whatever the page size. */
	long pages = (bytes + page / 2) / page, rest = bytes - pages * page;

	if (!pages)
		sprintf(text, "%ld", rest);
	else
		sprintf(text, rest ? "%ldP%+ld" : "%ldP", pages, rest);
	return text;
}

void leave(void)
{
	_exit(broken ? LEFT_BROKEN : LEFT_SOUND);
}

static pid_t fork_for(unsigned int seconds)
{
	pid_t child = fork();

	if (child < 0)
		err(2, "fork");
	if (!child) {
		broken = false;
		alarm(seconds);
	}
	return child;
}

/* Returns NULL if the child came to its own end. */
static const char *fate(pid_t child)
{
	static char text[32];
	int status;

	if (waitpid(child, &status, 0) < 0)
		err(2, "waitpid");
	if (WIFSIGNALED(status))
		return WTERMSIG(status) == SIGALRM ? "hangs" : "crashes";
	status = WEXITSTATUS(status);
	broken |= status != LEFT_SOUND;
	if (status == LEFT_SOUND || status == LEFT_BROKEN)
		return NULL;
	snprintf(text, sizeof(text), "BROKEN: exits with %d", status);
	return text;
}

bool go_apart(void (*setup)(void), const char *call)
{
	pid_t child = fork_for(CHILD_SECONDS);
	const char *end;

	if (!child) {
		setup();
		return true;
	}
	if ((end = fate(child)))
		see(call, "%s", end);
	return false;
}

static void see_end(const char *name, void (*body)(void), unsigned int seconds)
{
	pid_t child = fork_for(seconds);
	const char *end;

	if (!child) {
		body();
		leave();
	}
	end = fate(child);
	see(name, "%s", end ?: "ends");
	broken |= !!end;
}

void see_child(const char *name, void (*body)(void))
{
	see_end(name, body, CHILD_SECONDS);
}

bool run_group(const char *name, void (*body)(void))
{
	group = name;
	broken = false;
	see_end("the process", body, GROUP_SECONDS);
	return !broken;
}
