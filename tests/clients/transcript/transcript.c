/* Prints observations, and keeps a crash or a hang within the process that it is a result of. */
#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "transcript.h"

#define GROUP_SECONDS 240
#define CHILD_SECONDS 60
#define TURN_SECONDS 20

/* The statuses of leave(). With any other, err() or the library has cut the process short. */
enum { LEFT_SOUND = 100, LEFT_BROKEN };

static const char *group;
static char current_topic[128];
static bool broken;

/* How far a body has come. It outlives the process that runs the body. */
static struct progress {
	unsigned int turns;
	bool in_turn;
	char topic[sizeof(current_topic)], name[256];
} *progress;
/* The turns that this process has come to, and what a turn has set aside of its time. */
static unsigned int turns, seconds_left;

static bool is_repeating(void)
{
	return progress && turns < progress->turns;
}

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

	if (is_repeating())
		return;
	if (!strncmp(name, function_prefix, strlen(function_prefix)))
		name += strlen(function_prefix);
	printf("%s: %s%s%s\t", group, current_topic, *current_topic ? ": " : "", name);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

bool see_status(const char *call, int status)
{
	see(call, "%s", status_name(status));
	return !status;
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

void need(const char *call, int status)
{
	if (!status)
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

bool take_turn(const char *name)
{
	if (turns++ < progress->turns)
		return false;
	progress->turns = turns;
	progress->in_turn = true;
	strcpy(progress->topic, current_topic);
	snprintf(progress->name, sizeof(progress->name), "%s", name);
	seconds_left = alarm(TURN_SECONDS);
	return true;
}

void end_turn(bool spoiled)
{
	if (spoiled)
		leave();
	progress->in_turn = false;
	alarm(seconds_left);
}

static void see_end(const char *name, void (*body)(void), unsigned int seconds)
{
	struct progress *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char own_topic[sizeof(current_topic)];
	const char *end;

	if (shared == MAP_FAILED)
		err(2, "mmap");
	strcpy(own_topic, current_topic);
	do {
		shared->in_turn = false;
		pid_t child = fork_for(seconds);

		if (!child) {
			progress = shared;
			turns = 0;
			body();
			leave();
		}
		end = fate(child);
		if (end && shared->in_turn) {
			topic("%s", shared->topic);
			see(shared->name, "%s", end);
			topic("%s", own_topic);
		}
	} while (shared->in_turn);
	munmap(shared, sizeof(*shared));
	see(name, "%s", end ?: "ends");
	broken |= !!end;
}

void see_child(const char *name, void (*body)(void))
{
	if (!is_repeating())
		see_end(name, body, CHILD_SECONDS);
}

bool run_group(const char *name, void (*body)(void))
{
	group = name;
	broken = false;
	see_end("the process", body, GROUP_SECONDS);
	return !broken;
}
