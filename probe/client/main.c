/* usage: client SOCKET queue|hsa|hip DOMAIN LOCATION LIBRARY... */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client.h"

/* A mapping of this size reserves addresses, and is not meant to be filled. */
#define RESERVATION ((size_t)1 << 30)

uint32_t pci_domain, pci_location;
const char *(*status_name)(int status);

static int parent = -1;

/* One line in one write, since the runtime's threads may come here through mmap. */
void say(const char *format, ...)
{
	char line[4096];
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	length = strcspn(line, "\n");
	line[length++] = '\n';
	while (send(parent, line, length, MSG_NOSIGNAL) < 0 && errno == EINTR)
		continue;
}

static void receive(void *to, size_t bytes)
{
	for (ssize_t got; bytes; bytes -= got, to = (char *)to + got) {
		got = TEMP_FAILURE_RETRY(read(parent, to, bytes));
		if (got <= 0)
			_exit(1);
	}
}

static int say_file(struct dl_phdr_info *file, size_t size, void *unused)
{
	(void)size, (void)unused;
	say("file %s", file->dlpi_name);
	return 0;
}

/* A runtime that has failed may not survive its own destructors, which would hide the cause. */
void stop(void)
{
	dl_iterate_phdr(say_file, NULL);
	fflush(NULL);
	_exit(1);
}

void announce(const char *kind, const char *step)
{
	char proceed;

	say("%s %s", kind, step);
	receive(&proceed, 1);
}

void check(const char *function, int status)
{
	if (!status)
		return;
	say("error %s %s", function, status_name(status));
	stop();
}

void *find(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);

	if (!function) {
		say("error dlsym undefined symbol: %s", name);
		stop();
	}
	return function;
}

void *code_for(const char *chip, size_t *bytes)
{
	void *code;

	say("chip %s", chip);
	receive(bytes, sizeof(*bytes));
	code = *bytes ? malloc(*bytes) : NULL;
	if (!code)
		stop();
	receive(code, *bytes);
	return code;
}

void compare(const char *what, const uint32_t found[WORDS], uint32_t stored)
{
	for (uint32_t i = 0; i < WORDS; i++) {
		uint32_t expected = i < stored ? i : UNTOUCHED;

		if (found[i] != expected) {
			say("wrong %u %u %u %s", i, found[i], expected, what);
			stop();
		}
	}
}

/* The runtime's calls come here, and the tracer sees only those that map a device. */
void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	void *mapped = (void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset);
	int error = errno;

	if (bytes >= RESERVATION && flags & MAP_ANONYMOUS)
		say("unreserved %zu", mapped == MAP_FAILED && error == ENOMEM ? bytes : 0);
	errno = error;
	return mapped;
}
extern __typeof__(mmap) mmap64 __attribute__((alias("mmap")));

int main(int count, char **words)
{
	if (count < 6)
		return 2;
	parent = atoi(words[1]);
	pci_domain = strtoul(words[3], NULL, 10);
	pci_location = strtoul(words[4], NULL, 10);
	fcntl(parent, F_SETFD, FD_CLOEXEC);
	/* The kernel names the process at a fault, and so does a failed assertion. */
	program_invocation_short_name = "kfdprobe";
	prctl(PR_SET_NAME, program_invocation_short_name);
	/* A check leaves no core file, of the CPU's or the GPU's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	setvbuf(stdout, NULL, _IONBF, 0);

	announce("step", "dlopen");
	for (int i = 5; i < count; i++) {
		if (!dlopen(words[i], RTLD_LAZY | RTLD_GLOBAL)) {
			say("error dlopen %s", dlerror());
			stop();
		}
	}
	dl_iterate_phdr(say_file, NULL);
	if (!strcmp(words[2], "queue"))
		try_queue();
	else if (!strcmp(words[2], "hsa"))
		try_hsa();
	else
		try_hip();
	dl_iterate_phdr(say_file, NULL);
	say("computed");
	announce("step", "exit");
	return 0;
}
