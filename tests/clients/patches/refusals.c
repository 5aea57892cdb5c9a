// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Preloaded into a ROCm program. Before its first compute queue is created, this sends that request
 * with one field spoilt at a time, and checks the errno and what the kernel logs.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/ioctl.h>
#include <linux/kfd_ioctl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ENOTSUPP 524
#define UNMAPPED 0x12340000

typedef struct kfd_ioctl_create_queue_args queue_args;

static int kfd, kmsg, failures;
static unsigned long create_queue;

/* A request's size depends on the headers that it was built with, so there is room to spare. */
static int create(const queue_args *args, const void *whole)
{
	char copy[_IOC_SIZEMASK];

	memcpy(copy, whole, _IOC_SIZE(create_queue));
	memcpy(copy, args, offsetof(queue_args, ctl_stack_size) + sizeof(args->ctl_stack_size));
	return syscall(SYS_ioctl, kfd, create_queue, copy) ? errno : 0;
}

/* Counts the refusals logged since the last call, and leaves the last in `line`. */
static int logged(char line[static 1024])
{
	char record[1024];
	ssize_t length;
	int count = 0;

	*line = '\0';
	while ((length = read(kmsg, record, sizeof(record) - 1)) > 0) {
		record[length] = '\0';
		if (strstr(record, "queue refused: ")) {
			strcpy(line, strstr(record, "queue refused: "));
			line[strcspn(line, "\n")] = '\0';
			count++;
		}
	}
	return count;
}

static void report(int passed, const char *what, int error, const char *line)
{
	printf("%s: %s: errno %d, %s\n", passed ? "ok" : "FAILED", what, error,
	       *line ? line : "nothing logged");
	failures += !passed;
}

#define SPOIL(change, wanted, words)                                                            \
	do {                                                                                    \
		queue_args args = *good;                                                        \
		args.change;                                                                    \
		int error = create(&args, good), count = logged(line);                          \
		report(error == wanted && count == 1 && strstr(line, words), #change, error, line); \
	} while (0)

static void spoil(const queue_args *good)
{
	queue_args flood = *good;
	char line[1024];
	int count;

	SPOIL(queue_type = 99, ENOTSUPP, "unknown type 99");
	SPOIL(gpu_id = 1, EINVAL, "could not find gpu id 0x1");
	SPOIL(eop_buffer_address = 1ULL << 55, EFAULT, "can't access eop buffer");
	SPOIL(ctx_save_restore_address = 1ULL << 55, EFAULT, "can't access ctx save restore");
	SPOIL(write_pointer_address = UNMAPPED, EINVAL, "write pointer at 0x12340000 is not mapped");
	SPOIL(read_pointer_address = UNMAPPED, EINVAL, "read pointer at 0x12340000 is not mapped");
	SPOIL(ring_base_address = UNMAPPED, EINVAL, "ring at 0x12340000 is not mapped");
	SPOIL(ring_size = 1 << 24, EINVAL, "must be a whole mapping of size 0x1000000, but is in");
	SPOIL(eop_buffer_address = UNMAPPED, EINVAL, "eop buffer at 0x12340000 is not mapped");
	SPOIL(eop_buffer_size = 8, EINVAL, "eop bo size 0x8 is less than node eop buf size 0x1000");
	SPOIL(ctl_stack_size = 8, EINVAL, "ctl stack size 0x8 not equal to node ctl stack size 0x4000");
	SPOIL(ctx_save_restore_size = 8, EINVAL, "cwsr size 0x8 not sufficient for node cwsr size 0xaa4000");
	SPOIL(ctx_save_restore_address = UNMAPPED, EINVAL,
	      "cwsr area at 0x12340000 must be a whole mapping of size 0xaac000");

	flood.queue_type = 99;
	for (int i = 0; i < 200; i++)
		create(&flood, good);
	count = logged(line);
	report(count > 0 && count <= 20, "200 refusals are rate-limited", 0, line);
}

int ioctl(int fd, unsigned long request, void *argument)
{
	const queue_args *args = argument;
	char line[1024];
	int result;

	if (create_queue || _IOC_TYPE(request) != 'K' || _IOC_NR(request) != _IOC_NR(AMDKFD_IOC_CREATE_QUEUE) ||
	    args->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
		return syscall(SYS_ioctl, fd, request, argument);

	kfd = fd;
	create_queue = request;
	kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
	lseek(kmsg, 0, SEEK_END);
	spoil(args);
	result = syscall(SYS_ioctl, fd, request, argument);
	report(logged(line) == 0 && result == 0, "the unspoilt request", result ? errno : 0, line);
	if (failures)
		exit(1);
	return result;
}
