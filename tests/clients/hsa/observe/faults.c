/* How a page fault, or a queue's error, reaches the program. */
#include <signal.h>

#include "observe.h"

static atomic_int calls;
static hsa_amd_event_t last_event;
static hsa_status_t answer, queue_error;
static hsa_queue_t *failed;

static hsa_status_t on_event(const hsa_amd_event_t *event, void *counter)
{
	last_event = *event;
	++*(atomic_int *)counter;
	return answer;
}

static void on_queue_error(hsa_status_t status, hsa_queue_t *queue, void *counter)
{
	queue_error = status;
	failed = queue;
	++*(atomic_int *)counter;
}

static void on_abort(int)
{
	see("the runtime aborts, after so many calls of a handler", "%d", calls);
	leave();
}

static void expect_abort(void)
{
	usleep(PATIENCE_MS * 1000);
	see("the runtime aborts", "no");
}

static void start_watching(void)
{
	signal(SIGABRT, on_abort);
	start();
}

static hsa_signal_t store_to(void *address)
{
	hsa_kernel_dispatch_packet_t packet =
		dispatch_of(frozen(v5), "scale", 1, (struct arguments){ address, allocated(fine, page), 1 });

	packet.completion_signal = new_signal(1);
	submit(new_queue(), &packet);
	return packet.completion_signal;
}

static void see_fault(void *address)
{
	const hsa_amd_gpu_memory_fault_info_t *fault = &last_event.memory_fault;

	SEE(hsa_amd_register_system_event_handler(on_event, &calls));
	for (hsa_signal_t done = store_to(address); !calls && hsa_signal_load_scacquire(done);)
		usleep(1000);
	if (!calls) {
		see("the event", "none: the store goes through");
		return;
	}
	see("the event", "type %d, on the %s, %ld bytes from the address, reasons %#x", last_event.event_type,
	    handle_name(fault->agent.handle), fault->virtual_address - (uintptr_t)address, fault->fault_reason_mask);
}

static void missing_page(void)
{
	start_watching();
	see_fault((void *)UNUSED);
}

static void read_only_page(void)
{
	hsa_amd_vmem_alloc_handle_t handle;
	void *address;

	start_watching();
	NEED(hsa_amd_vmem_address_reserve(&address, 2 * MIB, 0, 0));
	NEED(hsa_amd_vmem_handle_create(vram, 2 * MIB, MEMORY_TYPE_PINNED, 0, &handle));
	NEED(hsa_amd_vmem_map(address, 2 * MIB, 0, handle, 0));
	NEED(hsa_amd_vmem_set_access(address, 2 * MIB, &(hsa_amd_memory_access_desc_t){ HSA_ACCESS_PERMISSION_RO, gpu }, 1));
	see_fault(address);
}

static void refused_fault(void)
{
	start_watching();
	answer = HSA_STATUS_ERROR;
	NEED(hsa_amd_register_system_event_handler(on_event, &calls));
	NEED(hsa_amd_register_system_event_handler(on_event, &calls));
	store_to((void *)UNUSED);
	expect_abort();
}

static void unhandled_fault(void)
{
	start_watching();
	store_to((void *)UNUSED);
	expect_abort();
}

static void shutting_down(void)
{
	start();
	NEED(hsa_amd_register_system_event_handler(on_event, &calls));
	NEED(hsa_shut_down());
	see("events", "%d, of type %d", calls, last_event.event_type);
}

static void see_case(const char *name, void (*body)(void))
{
	topic("%s", name);
	see_child("the process", body);
}

GROUP(observe_faults, "faults")
{
	setenv("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1", 1);
	see_case("a missing page", missing_page);
	see_case("a read-only page", read_only_page);
	see_case("two handlers that refuse", refused_fault);
	see_case("no handler", unhandled_fault);
	see_case("shutting down", shutting_down);
}

static const char *kernel;
static void (*spoil)(hsa_kernel_dispatch_packet_t *packet);

static void queue_fails(void)
{
	hsa_kernel_dispatch_packet_t packet;
	hsa_queue_t *queue;
	void *memory;

	start_watching();
	memory = allocated(fine, page);
	NEED(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, on_queue_error, &calls, 0, 0, &queue));
	packet = dispatch_of(frozen(v5), kernel, 1, (struct arguments){ memory, memory, 1 });
	packet.completion_signal = new_signal(1);
	if (spoil)
		spoil(&packet);
	submit(queue, &packet);
	must("the callback gets the queue", counts_to(&calls, 1) && failed == queue);
	see_status("its status", queue_error);
	must("the packet does not complete", stays(packet.completion_signal, 1));
	see("calls", "%d", calls);
	SEE(hsa_queue_destroy(queue));
	must("a new queue computes", computes(new_queue(), frozen(v5)));
}

static void unhandled_error(void)
{
	hsa_kernel_dispatch_packet_t packet;

	start_watching();
	packet = dispatch_of(frozen(v5), "trap", 1, (struct arguments){});
	submit(new_queue(), &packet);
	expect_abort();
}

static void no_dimensions(hsa_kernel_dispatch_packet_t *packet) { packet->setup = 0; }
static void no_code(hsa_kernel_dispatch_packet_t *packet) { packet->kernel_object = 0; }
static void unknown_type(hsa_kernel_dispatch_packet_t *packet) { packet->header |= 0x7f; }
static void too_much_lds(hsa_kernel_dispatch_packet_t *packet) { packet->group_segment_size = MIB; }
static void too_much_scratch(hsa_kernel_dispatch_packet_t *packet) { packet->private_segment_size = 64 * MIB; }
static void wild_store(hsa_kernel_dispatch_packet_t *packet) { *(uint64_t *)packet->kernarg_address = 0xbadULL << 48; }

#define SEE_ERROR(name, change) (kernel = name, spoil = change, see_case(spoil ? #change : name, queue_fails))

GROUP(observe_queue_errors, "queue-errors")
{
	setenv("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1", 1);
	SEE_ERROR("trap", NULL);
	SEE_ERROR("illegal", NULL);
	SEE_ERROR("scale", wild_store);
	SEE_ERROR("scale", no_dimensions);
	SEE_ERROR("scale", no_code);
	SEE_ERROR("scale", unknown_type);
	SEE_ERROR("scale", too_much_lds);
	SEE_ERROR("scratch_16", too_much_scratch);
	see_case("no callback", unhandled_error);
}
