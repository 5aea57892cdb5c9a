/*
 * Stands in for libc's ioctl, to note what the library asks of KFD. The lab has no caches and runs
 * no trap handler, so a wrong flag or address would show nowhere else.
 */
#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "observe.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last[256][16];
/* The live buffers. */
static struct kfd_ioctl_alloc_memory_of_gpu_args buffers[1024];
static size_t buffer_count;

static void forget(uint64_t handle)
{
	for (size_t i = 0; i < buffer_count; i++)
		if (buffers[i].handle == handle)
			buffers[i] = buffers[--buffer_count];
}

static void note(unsigned int request, const void *arguments)
{
	if (_IOC_SIZE(request) <= sizeof(*last))
		memcpy(last[_IOC_NR(request)], arguments, _IOC_SIZE(request));
	if (request == AMDKFD_IOC_FREE_MEMORY_OF_GPU)
		forget(((const struct kfd_ioctl_free_memory_of_gpu_args *)arguments)->handle);
	if (request == AMDKFD_IOC_ALLOC_MEMORY_OF_GPU && buffer_count < COUNT(buffers))
		memcpy(&buffers[buffer_count++], arguments, sizeof(*buffers));
}

int ioctl(int fd, unsigned long request, ...)
{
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

const void *last_request(unsigned long request)
{
	return last[_IOC_NR(request)];
}

int driver_buffers(void)
{
	return buffer_count;
}

const char *driver_flags(const void *address)
{
	static const char *const names[32] = {
		"vram", "gtt", "userptr", "doorbell", "mmio", [23] = "contiguous", "ext-coherent",
		"uncached", "coherent", "aql", "no-substitute", "public", "executable", "writable",
	};
	static char text[512];

	for (size_t i = 0; i < buffer_count; i++) {
		char *end = text;

		if ((uintptr_t)address - buffers[i].va_addr >= buffers[i].size)
			continue;
		for (size_t bit = 0; bit < COUNT(names); bit++)
			if (buffers[i].flags >> bit & 1)
				end += sprintf(end, "%s%s", end == text ? "" : ",", names[bit] ?: "?");
		return text;
	}
	return "no buffer";
}
