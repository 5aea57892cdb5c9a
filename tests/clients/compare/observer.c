/*
 * Linked into both peers, so that one piece of code reports on the two runtimes. It hears what they
 * ask of the driver, and reads memory by AMD's own headers.
 */
#include "observer.h"

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <inttypes.h>
#include <linux/kfd_ioctl.h>
#include <stdlib.h>
#include <string.h>

#include "../spy.h"

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#define NUMBER(name) _IOC_NR(AMDKFD_IOC_##name)
#define SHOW(prefix, from, field) show(prefix, #field, (from)->field)

/* Newer than some kernel headers. */
#define RUNTIME_ENABLE 0x25

/* The context-save area's header, likewise. */
struct save_header {
	uint32_t control_stack_offset, control_stack_size, wave_state_offset, wave_state_size;
	uint32_t debug_offset, debug_size;
	uint64_t err_payload_addr;
	uint32_t err_event_id, reserved;
};

static struct call {
	unsigned number;
	union {
		struct kfd_ioctl_alloc_memory_of_gpu_args alloc;
		struct kfd_ioctl_create_queue_args create;
		struct kfd_ioctl_update_queue_args update;
		struct kfd_ioctl_set_memory_policy_args policy;
		struct kfd_ioctl_set_cu_mask_args mask;
		uint32_t words[32];
	};
	uint32_t first_mask_word;
} calls[4096];
static size_t call_count;

static void note(unsigned int request, const void *args)
{
	struct call call = { .number = _IOC_NR(request) };

	if (call.number == NUMBER(WAIT_EVENTS) || _IOC_SIZE(request) > sizeof(call.words))
		return;
	memcpy(call.words, args, _IOC_SIZE(request));
	if (call.number == NUMBER(SET_CU_MASK))
		call.first_mask_word = *(uint32_t *)call.mask.cu_mask_ptr;
	if (call_count == LENGTH(calls))
		abort();
	calls[call_count] = call;
	__atomic_store_n(&call_count, call_count + 1, __ATOMIC_RELEASE);
}

/* The latest call of this number before `before`, or of them all if that is null. */
static const struct call *latest(unsigned number, const struct call *before)
{
	const struct call *call = before ?: calls + __atomic_load_n(&call_count, __ATOMIC_ACQUIRE);

	while (call != calls)
		if ((--call)->number == number)
			return call;
	return NULL;
}

#define EACH(call, name) \
	for (const struct call *call = NULL; (call = latest(NUMBER(name), call));)

static void say(const char *prefix, const char *field, const char *value)
{
	printf("%s.%s\t%s\n", prefix, field, value);
	fflush(stdout);
}

static void show(const char *prefix, const char *field, uint64_t value)
{
	char text[32];

	sprintf(text, "%#" PRIx64, value);
	say(prefix, field, text);
}

/* Addresses differ from run to run, so what is compared is the memory behind them. */
static void show_memory(const char *prefix, const char *field, uint64_t address)
{
	EACH(call, ALLOC_MEMORY_OF_GPU)
		if (address - call->alloc.va_addr < call->alloc.size)
			return say(prefix, field, flag_names(call->alloc.flags));
	say(prefix, field, address ? "svm" : "null");
}

static amd_queue_t *queue_at(uint64_t read_index)
{
	return (amd_queue_t *)(read_index - offsetof(amd_queue_t, read_dispatch_id));
}

void observe_image(const char *name, uint64_t address, const void *contents, uint64_t bytes)
{
	uint64_t hash = 0xcbf29ce484222325, pointers = 0;

	/* FNV-1a over its words, with each pointer into the image taken as an offset. */
	for (uint64_t offset = 0; offset < bytes; offset += sizeof(uint64_t)) {
		uint64_t word = 0, left = bytes - offset;

		memcpy(&word, contents + offset, left < sizeof(word) ? left : sizeof(word));
		if (word - address < bytes) {
			word -= address;
			pointers++;
		}
		for (int byte = 0; byte < 8; byte++)
			hash = (hash ^ (uint8_t)(word >> 8 * byte)) * 0x100000001b3;
	}
	show(name, "image.bytes", bytes);
	show(name, "image.hash", hash);
	show(name, "image.pointers", pointers);
	show_memory(name, "image.memory", address);
}

static void show_scratch(const char *prefix, const amd_queue_t *queue)
{
	const uint32_t *descriptor = queue->scratch_resource_descriptor;
	uint64_t address = descriptor[0] | (uint64_t)(descriptor[1] & 0xffff) << 32;

	SHOW(prefix, queue, compute_tmpring_size);
	show_memory(prefix, "scratch_resource_descriptor.memory", address);
	show(prefix, "scratch_resource_descriptor.1", descriptor[1] & ~0xffff);
	show(prefix, "scratch_resource_descriptor.2", descriptor[2]);
	show(prefix, "scratch_resource_descriptor.3", descriptor[3]);
	show(prefix, "scratch_backing_memory_location.less_descriptors",
	     queue->scratch_backing_memory_location - address);
	SHOW(prefix, queue, scratch_backing_memory_byte_size);
	SHOW(prefix, queue, scratch_wave64_lane_byte_size);
	SHOW(prefix, queue, queue_properties);
}

static void show_amd_queue(const amd_queue_t *queue, uint64_t ring)
{
	const amd_signal_t *doorbell = (void *)queue->hsa_queue.doorbell_signal.handle;
	const amd_signal_t *inactive = (void *)queue->queue_inactive_signal.handle;
	/* The words that ROCr's versions name differently, or not at all. */
	static const int unnamed[][2] = { { 40, 56 }, { 88, 128 }, { 184, 192 }, { 200, 256 } };
	const char *prefix = "amd_queue";

	SHOW(prefix, queue, hsa_queue.type);
	SHOW(prefix, queue, hsa_queue.features);
	show(prefix, "hsa_queue.base_address.is_ring", (uint64_t)queue->hsa_queue.base_address == ring);
	SHOW(prefix, queue, hsa_queue.size);
	SHOW(prefix, queue, hsa_queue.id);
	SHOW(prefix, queue, write_dispatch_id);
	SHOW(prefix, queue, group_segment_aperture_base_hi);
	SHOW(prefix, queue, private_segment_aperture_base_hi);
	SHOW(prefix, queue, max_cu_id);
	SHOW(prefix, queue, max_wave_id);
	SHOW(prefix, queue, max_legacy_doorbell_dispatch_id_plus_1);
	SHOW(prefix, queue, read_dispatch_id);
	SHOW(prefix, queue, read_dispatch_id_field_base_byte_offset);
	show_scratch(prefix, queue);
	for (size_t range = 0; range < LENGTH(unnamed); range++) {
		for (int offset = unnamed[range][0]; offset < unnamed[range][1]; offset += 8) {
			char field[32];

			sprintf(field, "at_%d", offset);
			show(prefix, field, ((const uint64_t *)queue)[offset / 8]);
		}
	}

	SHOW("doorbell_signal", doorbell, kind);
	show_memory("doorbell_signal", "value.memory", doorbell->value);
	show("doorbell_signal", "queue_ptr.is_queue", (void *)doorbell->queue_ptr == queue);
	SHOW("inactive_signal", inactive, kind);
	SHOW("inactive_signal", inactive, value);
	show_memory("inactive_signal", "memory", (uint64_t)inactive);
	show_memory("inactive_signal", "event_mailbox_ptr.memory", inactive->event_mailbox_ptr);
}

static void show_save_header(const struct save_header *header, const amd_queue_t *queue)
{
	const amd_signal_t *inactive = (void *)queue->queue_inactive_signal.handle;
	const char *prefix = "cwsr_header";

	SHOW(prefix, header, control_stack_offset);
	SHOW(prefix, header, control_stack_size);
	SHOW(prefix, header, wave_state_offset);
	SHOW(prefix, header, wave_state_size);
	SHOW(prefix, header, debug_offset);
	SHOW(prefix, header, debug_size);
	show_memory(prefix, "err_payload_addr.memory", header->err_payload_addr);
	show(prefix, "err_event_id.is_inactive_signals", header->err_event_id == inactive->event_id);
	SHOW(prefix, header, reserved);
}

void observe_queue(uint64_t read_index)
{
	const amd_queue_t *queue = queue_at(read_index);
	const char *prefix = "CREATE_QUEUE";

	EACH(call, CREATE_QUEUE) {
		const struct kfd_ioctl_create_queue_args *args = &call->create;

		if (args->read_pointer_address != read_index)
			continue;
		SHOW(prefix, args, gpu_id);
		SHOW(prefix, args, queue_type);
		SHOW(prefix, args, queue_percentage);
		SHOW(prefix, args, queue_priority);
		SHOW(prefix, args, ring_size);
		SHOW(prefix, args, eop_buffer_size);
		SHOW(prefix, args, ctx_save_restore_size);
		SHOW(prefix, args, ctl_stack_size);
		show(prefix, "write_pointer_address.offset", args->write_pointer_address - (uint64_t)queue);
		show_memory(prefix, "read_pointer_address.memory", read_index);
		show_memory(prefix, "ring_base_address.memory", args->ring_base_address);
		show_memory(prefix, "eop_buffer_address.memory", args->eop_buffer_address);
		show_memory(prefix, "ctx_save_restore_address.memory", args->ctx_save_restore_address);
		show("ring", "first_header", *(uint16_t *)args->ring_base_address);
		show_amd_queue(queue, args->ring_base_address);
		show_save_header((void *)args->ctx_save_restore_address, queue);
		return;
	}
	abort();
}

/* The dispatch is the last packet. The GPU has overwritten only its type. */
void observe_dispatch(const char *name, uint64_t read_index, uint64_t image)
{
	const amd_queue_t *queue = queue_at(read_index);
	const hsa_kernel_dispatch_packet_t *packet = queue->hsa_queue.base_address;

	packet += (queue->write_dispatch_id - 1) % queue->hsa_queue.size;
	show(name, "kernel_object.offset", packet->kernel_object - image);
	SHOW(name, packet, private_segment_size);
	SHOW(name, packet, group_segment_size);
	show_memory(name, "kernarg_address.memory", (uint64_t)packet->kernarg_address);
	show_memory(name, "completion_signal.memory", packet->completion_signal.handle);
	show_scratch(name, queue);
}

/* ROCr invalidates on a queue of its own, so the packet may be in any ring. */
static void show_invalidation(void)
{
	const char *prefix = "invalidation";

	EACH(call, CREATE_QUEUE) {
		const uint32_t *slot = (void *)call->create.ring_base_address;

		if (call->create.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
			continue;
		for (uint32_t left = call->create.ring_size / 64; left; left--, slot += 16) {
			const uint32_t *commands = (void *)(slot[2] | (uint64_t)slot[3] << 32);
			char text[256] = "";

			/* A vendor packet whose first command is INDIRECT_BUFFER. */
			if (slot[0] >> 16 != 1 || slot[1] != 0xc0023f00)
				continue;
			for (uint32_t word = 0; word < (slot[4] & 0xf); word++)
				sprintf(text + strlen(text), word ? ",%x" : "%x", commands[word]);
			show(prefix, "ordering", slot[0] & 0xff00);
			show(prefix, "control", slot[4]);
			show(prefix, "dw_cnt_remain", slot[5]);
			say(prefix, "commands", text);
			show_memory(prefix, "commands.memory", (uint64_t)commands);
			return;
		}
	}
	abort();
}

void observe_process(void)
{
	const struct call *policy = latest(NUMBER(SET_MEMORY_POLICY), NULL);
	const struct call *update = latest(NUMBER(UPDATE_QUEUE), NULL);
	const struct call *mask = latest(NUMBER(SET_CU_MASK), NULL);
	const struct call *runtime = latest(RUNTIME_ENABLE, NULL);

	SHOW("SET_MEMORY_POLICY", &policy->policy, default_policy);
	SHOW("SET_MEMORY_POLICY", &policy->policy, alternate_policy);
	SHOW("SET_MEMORY_POLICY", &policy->policy, alternate_aperture_base);
	SHOW("SET_MEMORY_POLICY", &policy->policy, alternate_aperture_size);
	SHOW("UPDATE_QUEUE", &update->update, ring_size);
	SHOW("UPDATE_QUEUE", &update->update, queue_percentage);
	SHOW("UPDATE_QUEUE", &update->update, queue_priority);
	SHOW("SET_CU_MASK", &mask->mask, num_cu_mask);
	SHOW("SET_CU_MASK", mask, first_mask_word);
	show("RUNTIME_ENABLE", "called", !!runtime);
	show("RUNTIME_ENABLE", "r_debug.is_set", runtime && (runtime->words[0] || runtime->words[1]));
	show("RUNTIME_ENABLE", "mode_mask", runtime ? runtime->words[2] : 0);
	show("SET_SCRATCH_BACKING_VA", "called", !!latest(NUMBER(SET_SCRATCH_BACKING_VA), NULL));
	show("SET_TRAP_HANDLER", "called", !!latest(NUMBER(SET_TRAP_HANDLER), NULL));
	show_invalidation();
}
