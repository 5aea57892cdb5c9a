/*
 * Stands in for libc's ioctl, to hear what a library asks of KFD. The lab has no caches, so a wrong
 * flag would show nowhere else. Include KFD's header first.
 */
#pragma once

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The includer's. It gets each request of KFD's that has succeeded, one at a time. */
static void note(unsigned int request, const void *arguments);

int ioctl(int fd, unsigned long request, ...)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	va_list rest;
	void *arguments;
	int result;

	va_start(rest, request);
	arguments = va_arg(rest, void *);
	va_end(rest);
	if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE)
		return syscall(SYS_ioctl, fd, request, arguments);

	/* A handle can be given out again as soon as it is freed, so the note must come first. */
	if ((unsigned int)request == AMDKFD_IOC_FREE_MEMORY_OF_GPU) {
		pthread_mutex_lock(&lock);
		result = syscall(SYS_ioctl, fd, request, arguments);
	} else {
		result = syscall(SYS_ioctl, fd, request, arguments);
		pthread_mutex_lock(&lock);
	}
	if (!result)
		note(request, arguments);
	pthread_mutex_unlock(&lock);
	return result;
}

/* The flags of an ALLOC_MEMORY_OF_GPU, in words that last until the next call. */
static const char *flag_names(uint32_t flags)
{
	static const char *const names[32] = {
		"vram", "gtt", "userptr", "doorbell", "mmio", [23] = "contiguous", "ext-coherent",
		"uncached", "coherent", "aql", "no-substitute", "public", "executable", "writable",
	};
	static char text[512];
	char *end = text;

	*end = '\0';
	for (int bit = 0; bit < 32; bit++)
		if (flags >> bit & 1)
			end += sprintf(end, "%s%s", end == text ? "" : ",", names[bit] ?: "?");
	return text;
}
