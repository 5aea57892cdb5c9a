/* Gives the GPU work, to prove what a call reported. */
#include "observe.h"

#define GET(attribute, value) \
	NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_##attribute, value))

hsa_kernel_dispatch_packet_t dispatch_of(hsa_executable_t executable, const char *kernel, uint32_t items,
					 struct arguments arguments)
{
	hsa_kernel_dispatch_packet_t packet = {
		.header = HEADER(KERNEL_DISPATCH), .setup = 1,
		.workgroup_size_x = GROUP_SIZE, .workgroup_size_y = 1, .workgroup_size_z = 1,
		.grid_size_x = items, .grid_size_y = 1, .grid_size_z = 1,
		.kernarg_address = memcpy(allocated(kernarg, page), &arguments, sizeof(arguments)),
	};
	hsa_executable_symbol_t symbol;
	char name[64];

	snprintf(name, sizeof(name), "%s.kd", kernel);
	symbol = symbol_of(executable, name);
	GET(OBJECT, &packet.kernel_object);
	GET(GROUP_SEGMENT_SIZE, &packet.group_segment_size);
	GET(PRIVATE_SEGMENT_SIZE, &packet.private_segment_size);
	return packet;
}

void submit(hsa_queue_t *queue, const void *packet)
{
	uint64_t index = hsa_queue_add_write_index_scacq_screl(queue, 1);
	char *slot = (char *)queue->base_address + index % queue->size * 64;
	uint32_t first;

	while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
		usleep(100);
	memcpy(&first, packet, 4);
	memcpy(slot + 4, (const char *)packet + 4, 60);
	__atomic_store_n((uint32_t *)slot, first, __ATOMIC_RELEASE);
	hsa_signal_store_screlease(queue->doorbell_signal, index);
}

bool completes(hsa_queue_t *queue, hsa_kernel_dispatch_packet_t packet)
{
	packet.completion_signal = new_signal(1);
	submit(queue, &packet);
	if (!reaches(packet.completion_signal, 0))
		return false;
	NEED(hsa_signal_destroy(packet.completion_signal));
	return true;
}

bool runs_barrier(hsa_queue_t *queue)
{
	/* Every kind of packet has its signal in the same place. */
	return completes(queue, (hsa_kernel_dispatch_packet_t){ .header = HEADER(BARRIER_AND) });
}

bool computes(hsa_queue_t *queue, hsa_executable_t executable)
{
	enum { ITEMS = 3 * GROUP_SIZE };
	uint32_t *data = allocated(fine, page);
	bool right;

	for (uint32_t i = 0; i <= ITEMS; i++)
		data[i] = i;
	right = completes(queue, dispatch_of(executable, "scale", ITEMS, (struct arguments){ data, data, 7 }));
	for (uint32_t i = 0; i <= ITEMS; i++)
		right &= data[i] == (i < ITEMS ? 7 * i : i);
	return right;
}

bool gpu_copies(void *to, const void *from, size_t size)
{
	static hsa_executable_t executable;
	static hsa_queue_t *queue;

	if (!queue) {
		queue = new_queue();
		executable = frozen(v5);
	}
	return completes(queue, dispatch_of(executable, "scale", size / 4, (struct arguments){ to, from, 1 }));
}

bool gpu_keeps(void *address, size_t size)
{
	char *there = allocated(fine, 2 * size), *back = there + size;

	scribble(there, size, 1);
	memset(back, 0, size);
	return gpu_copies(address, there, size) && gpu_copies(back, address, size) && is_scribbled(back, size, 1);
}

bool gpu_shares(void *memory, void *address, size_t size)
{
	char *other = allocated(fine, size);

	scribble(memory, size, 2);
	if (!gpu_copies(other, address, size) || !is_scribbled(other, size, 2))
		return false;
	scribble(other, size, 3);
	return gpu_copies(address, other, size) && is_scribbled(memory, size, 3);
}
