/* What the library has asked of the driver. */
#include "observe.h"
#include "../../spy.h"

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
	for (size_t i = 0; i < buffer_count; i++)
		if ((uintptr_t)address - buffers[i].va_addr < buffers[i].size)
			return flag_names(buffers[i].flags);
	return "no buffer";
}
