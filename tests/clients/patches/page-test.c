// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Uses the parts of AMD's runtime that took pages and addresses to be x86's: page-test PART. */
#include "../../../cross/lab/tests/runtime.h"

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static size_t page;

static void test_memory(void)
{
	start_runtime();
	for (int i = 0; i < 2; i++) {
		hsa_amd_memory_pool_t pool = first_pool(i ? gpu : cpu);
		size_t granule;
		void *byte;

		TRY(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE,
						 &granule));
		TRY(hsa_amd_memory_pool_allocate(pool, 1, 0, &byte));
		TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, byte));
		check(granule == page && (size_t)byte % page == 0,
		      i ? "VRAM comes in pages" : "system memory comes in pages");
		TRY(hsa_amd_memory_pool_free(byte));
	}
}

static void test_ring(void)
{
	hsa_queue_t *queue;
	uint32_t least;

	start_runtime();
	queue = new_queue(64);
	TRY(hsa_agent_get_info(gpu, HSA_AGENT_INFO_QUEUE_MIN_SIZE, &least));
	check(queue->size == least && least * 64 == page, "the smallest ring is a page");
	/* This is UPDATE_QUEUE, which checks the ring again. */
	TRY(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
	test_barrier(queue, new_signal());
	TRY(hsa_queue_destroy(queue));
}

static void test_svm(void)
{
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *part = pages + 4096 + 8;
	hsa_amd_svm_attribute_pair_t set = { HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 1 };
	hsa_amd_svm_attribute_pair_t got[] = { { HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 0 },
					       { HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0 } };
	hsa_signal_t done;

	start_runtime();
	TRY(hsa_amd_svm_attributes_set(part, 100, &set, 1));
	done = new_signal();
	TRY(hsa_amd_svm_prefetch_async(part, 100, cpu, 0, NULL, done));
	check(completes(done), "a prefetch of part of a page completes");
	TRY(hsa_amd_svm_attributes_get(part, 100, got, 2));
	check(got[0].value && got[1].value == cpu.handle, "its attributes read back");
}

/* Gives a range to the GPU and takes it away, which KFD reports to the runtime's profiler. */
static void lend(void *range, size_t size)
{
	hsa_amd_svm_attribute_pair_t access = { HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle };

	TRY(hsa_amd_svm_attributes_set(range, size, &access, 1));
	MUST(mmap(range, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == range);
}

static void test_profile(void)
{
	size_t size = 3 * page;
	char *range = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32], line[256], wanted[64], *found = NULL;
	int log = memfd_create("profile", 0);
	time_t deadline;
	FILE *events;

	sprintf(path, "/proc/self/fd/%d", log);
	setenv("HSA_SVM_PROFILE", path, 1);
	start_runtime();
	/* The profiler subscribes from a thread of its own, and buffers what it writes. */
	for (deadline = time(NULL) + 60; lseek(log, 0, SEEK_END) == 0 && time(NULL) < deadline;)
		lend(range, size);
	TRY(hsa_shut_down());

	events = fopen(path, "r");
	while (events && !found && fgets(line, sizeof(line), events))
		found = strstr(line, "UNMAP_FROM_CPU");
	check(found != NULL, "the profile has an unmapping");
	sprintf(wanted, "[%p, %p]", range, range + size - 1);
	printf("unmapped %s, and it says %s", wanted, found);
	check(strstr(found, wanted) != NULL, "the profile has that range");
}

/* Has the GPU's copy engine move a word. */
static void copy_word(volatile void *to, hsa_agent_t to_agent, void *from, hsa_agent_t from_agent)
{
	MUST(copies((void *)to, to_agent, from, from_agent, sizeof(uint64_t)));
}

static void note_error(hsa_status_t status, hsa_queue_t *queue, void *unused)
{
	const char *text = "";

	(void)unused;
	hsa_status_string(status, &text);
	printf("the runtime stops queue %lu: %.*s\n", queue->id, (int)strcspn(text, ":"), text);
}

/* Makes a queue that holds one packet, and leaves its doorbell unrung. */
static hsa_queue_t *queue_with(const void *packet)
{
	hsa_queue_t *queue;

	TRY(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, note_error, NULL, 0, 0, &queue));
	memcpy(queue->base_address, packet, sizeof(hsa_barrier_and_packet_t));
	hsa_queue_store_write_index_screlease(queue, 1);
	return queue;
}

/*
 * Firmware stops at a dispatch that lacks scratch, and asks for it through a signal that the
 * runtime clears once it has some. This asks in its place, and so needs no kernel.
 */
static void ask_for_scratch(uint32_t lane_bytes, int use_once, const char *what)
{
	const hsa_signal_value_t wave32_lacks_scratch = 0x401;
	hsa_kernel_dispatch_packet_t dispatch = {
		.header = HSA_PACKET_TYPE_KERNEL_DISPATCH,
		.setup = 1,
		.workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
		.grid_size_x = 64, .grid_size_y = 1, .grid_size_z = 1,
		.private_segment_size = lane_bytes,
	};
	amd_queue_t *queue = (amd_queue_t *)queue_with(&dispatch);
	uint64_t *words = allocate(cpu, 1 << 20), *last;
	uint32_t size;

	hsa_signal_store_screlease(queue->queue_inactive_signal, wave32_lacks_scratch);
	check(completes(queue->queue_inactive_signal) &&
	      !!(queue->queue_properties & AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE) == use_once, what);

	size = queue->scratch_resource_descriptor[2];
	last = (uint64_t *)(queue->scratch_backing_memory_location + size) - 1;
	printf("it is %#x bytes at %#lx\n", size, queue->scratch_backing_memory_location);
	words[0] = (uint64_t)last;
	copy_word(last, gpu, &words[0], cpu);
	copy_word(&words[1], cpu, last, gpu);
	check(words[1] == words[0], "the GPU can use its last word");
}

/* The runtime has one reserve, which hides a failure from the first queue. */
static void test_scratch(void)
{
	start_runtime();
	ask_for_scratch(64, 0, "a queue gets lasting scratch");
	ask_for_scratch(64, 0, "a second queue gets lasting scratch");
	/* Too much to keep for every wave of the GPU. This dispatch alone needs 4 MiB and 4096 bytes. */
	ask_for_scratch(8200, 1, "a queue gets use-once scratch");
	ask_for_scratch(8200, 1, "a second queue gets use-once scratch");
}

static void test_doorbell(void)
{
	hsa_barrier_and_packet_t barrier = { .header = HSA_PACKET_TYPE_BARRIER_AND };
	amd_signal_t *doorbell;
	uint64_t *index;

	start_runtime();
	barrier.completion_signal = new_signal();
	doorbell = (amd_signal_t *)queue_with(&barrier)->doorbell_signal.handle;
	index = allocate(cpu, 1 << 20);
	*index = 0;
	check(hsa_signal_load_scacquire(barrier.completion_signal) == 1, "a packet waits for its doorbell");
	copy_word(doorbell->hardware_doorbell_ptr, gpu, index, cpu);
	check(completes(barrier.completion_signal), "the GPU rings the doorbell, and the packet completes");
}

/* Fresh pages of the program's own, which the GPU may use. The thunk makes them an SVM range if it can. */
static uint64_t *locked(size_t size, uint64_t **for_gpu)
{
	/* Left to itself, mmap() would choose addresses above the GPU's aperture. */
	static char *hint = (char *)(1UL << 40);
	void *pages = mmap(hint += 1 << 24, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	TRY(hsa_amd_memory_lock(pages, size, &gpu, 1, (void **)for_gpu));
	return pages;
}

static void test_lock(void)
{
	size_t last = page / sizeof(uint64_t) - 1;
	uint64_t *words, *for_gpu, *vram;

	start_runtime();
	vram = allocate(gpu, 1 << 20);
	words = locked(page, &for_gpu);
	words[0] = 0x5a5a;
	copy_word(vram, gpu, for_gpu, cpu);
	copy_word(for_gpu + last, cpu, vram, gpu);
	check(words[last] == words[0], "the GPU reads a locked page's first word, and writes its last");
}

/* One page more than a page has GPU pages. KFD's BUG_ON() also needs two of them to be adjacent. */
static void test_lengths(void)
{
	uint64_t *for_gpu;

	start_runtime();
	for (int i = 0; i < 200; i++)
		locked((page / 4096 + 1) * page, &for_gpu);
	puts("ok: 200 ranges of an awkward length are locked");
}

/* This ends in a memory access fault, if the driver unmaps what it mapped. */
static void test_stale(void)
{
	uint64_t *words, *for_gpu, *vram;

	start_runtime();
	vram = allocate(gpu, 1 << 20);
	words = locked(page, &for_gpu);
	for_gpu += page / sizeof(uint64_t) - 1;
	copy_word(vram, gpu, for_gpu, cpu);
	puts("ok: the GPU reads a locked page");
	munmap(words, page);
	copy_word(vram, gpu, for_gpu, cpu);
	check(0, "it still does after munmap");
}

struct handles {
	hsa_amd_ipc_signal_t signal;
	hsa_amd_ipc_memory_t memory;
};

/* Shares a signal, which it returns, and 100 bytes whose length is given as the pool's granule. */
static hsa_signal_t share(struct handles *handles)
{
	hsa_signal_t done;
	void *memory;

	start_runtime();
	TRY(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &done));
	TRY(hsa_amd_ipc_signal_create(done, &handles->signal));
	TRY(hsa_amd_memory_pool_allocate(first_pool(gpu), 100, 0, &memory));
	TRY(hsa_amd_ipc_memory_create(memory, page, &handles->memory));
	puts("ok: a signal and a buffer have handles");
	return done;
}

static void test_share(void)
{
	share(&(struct handles){ 0 });
}

/* The other process, whose GPU queue clears the signal. */
static void answer(int socket)
{
	struct handles handles;
	hsa_signal_t done;
	void *memory;

	MUST(read(socket, &handles, sizeof(handles)) == sizeof(handles));
	start_runtime();
	TRY(hsa_amd_ipc_signal_attach(&handles.signal, &done));
	TRY(hsa_amd_ipc_memory_attach(&handles.memory, page, 1, &gpu, &memory));
	test_barrier(new_queue(1024), done);
	TRY(hsa_amd_ipc_memory_detach(memory));
	TRY(hsa_signal_destroy(done));
	/* A handle is an address, which the kernel can no longer read once it is unmapped. */
	check(write(socket, (void *)done.handle, 1) < 0, "detaching unmaps the signal");
	exit(0);
}

static void test_attach(void)
{
	struct handles handles;
	int sockets[2], status;
	hsa_signal_t done;

	MUST(!socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	if (!fork())
		answer(sockets[1]);
	done = share(&handles);
	check(write(sockets[0], &handles, sizeof(handles)) > 0 && wait(&status) > 0 && status == 0,
	      "another process attaches to them");
	check(completes(done), "its GPU's write to the signal arrives here");
}

#define PART(name) { #name, test_##name }

static const struct {
	const char *name;
	void (*run)(void);
} parts[] = {
	PART(memory), PART(ring), PART(svm), PART(profile), PART(scratch), PART(doorbell), PART(lock),
	PART(lengths), PART(stale), PART(share), PART(attach),
};

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	page = sysconf(_SC_PAGESIZE);
	for (size_t i = 0; argc == 2 && i < sizeof(parts) / sizeof(*parts); i++) {
		if (strcmp(argv[1], parts[i].name) == 0) {
			parts[i].run();
			return 0;
		}
	}
	fputs("usage: page-test PART\n", stderr);
	return 2;
}
