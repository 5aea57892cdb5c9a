/* Has a copy engine write where it may not, and waits for the fault: fault past|freed|unmapped */
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define RING 0x10000000
#define POINTERS 0x20000000
#define TARGET 0x30000000
#define SIZE 0x10000
#define CALL(name, args) do { if (ioctl(kfd, AMDKFD_IOC_##name, args)) exit(9); } while (0)

static int kfd, render;
static uint32_t gpu;

static struct kfd_ioctl_map_memory_to_gpu_args buffer(uint64_t address, uint64_t size)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args alloc = {
		.va_addr = address, .size = size, .gpu_id = gpu,
		.flags = KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE,
	};
	CALL(ALLOC_MEMORY_OF_GPU, &alloc);
	mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, render,
	     alloc.mmap_offset);
	struct kfd_ioctl_map_memory_to_gpu_args map = { alloc.handle, (uintptr_t)&gpu, 1, 0 };
	CALL(MAP_MEMORY_TO_GPU, &map);
	map.n_success = 0;
	return map;
}

int main(int argc, char **argv)
{
	uint64_t page = getpagesize(), slice = page > 8192 ? page : 8192;
	int past = !strcmp(argv[argc - 1], "past");

	kfd = open("/dev/kfd", O_RDWR);
	render = open("/dev/dri/renderD128", O_RDWR);
	struct kfd_ioctl_get_process_apertures_args apertures = { 0 };
	CALL(GET_PROCESS_APERTURES, &apertures);
	gpu = apertures.process_apertures[0].gpu_id;
	CALL(ACQUIRE_VM, &((struct kfd_ioctl_acquire_vm_args){ render, gpu }));
	struct kfd_ioctl_create_event_args event = { .event_type = KFD_IOC_EVENT_MEMORY };
	CALL(CREATE_EVENT, &event);

	buffer(RING, SIZE);
	buffer(POINTERS, page);
	struct kfd_ioctl_map_memory_to_gpu_args target = buffer(TARGET, SIZE);
	if (!past)
		CALL(UNMAP_MEMORY_FROM_GPU, &target);
	if (!strcmp(argv[argc - 1], "freed"))
		CALL(FREE_MEMORY_OF_GPU, &target.handle);

	struct kfd_ioctl_create_queue_args queue = {
		.ring_base_address = RING, .ring_size = SIZE, .gpu_id = gpu,
		.write_pointer_address = POINTERS, .read_pointer_address = POINTERS + 64,
		.queue_type = KFD_IOC_QUEUE_TYPE_SDMA, .queue_percentage = 100,
	};
	CALL(CREATE_QUEUE, &queue);
	char *doorbells = mmap(NULL, slice, PROT_READ | PROT_WRITE, MAP_SHARED, kfd,
			       queue.doorbell_offset & -slice);
	uint32_t fence[] = { 5, TARGET + (past ? SIZE + 0x1000 : 0), 0, 1 };
	memcpy((void *)RING, fence, sizeof(fence));
	__atomic_store_n((uint64_t *)POINTERS, sizeof(fence), __ATOMIC_SEQ_CST);
	__sync_synchronize();
	*(volatile uint64_t *)(doorbells + queue.doorbell_offset % slice) = sizeof(fence);

	struct kfd_event_data data = { .event_id = event.event_id };
	CALL(WAIT_EVENTS, &((struct kfd_ioctl_wait_events_args){ (uintptr_t)&data, 1, 0, 90000, 0 }));
	return 0;
}
