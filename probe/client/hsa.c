/* One kernel through ROCr. The interface is declared here, so that building needs no ROCm. */
#include <stdio.h>
#include <string.h>

#include "client.h"

/* An agent, pool, signal, reader, executable or symbol. */
typedef struct { uint64_t handle; } handle;

struct queue {
	uint32_t type, features;
	struct dispatch *ring;
	handle doorbell;
	uint32_t packets;
};

struct dispatch {
	uint32_t header_and_setup;
	uint16_t group[3], reserved;
	uint32_t grid[3], private_bytes, group_bytes;
	uint64_t kernel;
	void *arguments;
	uint64_t reserved2;
	handle done;
};
_Static_assert(sizeof(struct dispatch) == 64, "an AQL packet");

enum { AGENT_NAME = 0, AGENT_PROFILE = 4, AGENT_DEVICE = 17, AGENT_BDFID = 0xa006, AGENT_DOMAIN = 0xa00f };
enum { DEVICE_CPU, DEVICE_GPU };
enum { POOL_SEGMENT = 0, POOL_FLAGS = 1, POOL_CAN_ALLOCATE = 5 };
enum { SEGMENT_GLOBAL = 0, FOR_ARGUMENTS = 1, COARSE_GRAINED = 4 };
enum { QUEUE_MULTI = 0, ROUNDING_DEFAULT = 0, SYMBOL_KERNEL_OBJECT = 22, CONDITION_EQ = 0, WAIT_BLOCKED = 0 };
/* A kernel dispatch in one dimension, with system-wide acquire and release. */
enum { DISPATCH = 2 | 2 << 9 | 2 << 11 | 1 << 16 };

int hsa_init(void);
int hsa_shut_down(void);
int hsa_status_string(int, const char **);
int hsa_iterate_agents(int (*)(handle, void *), void *);
int hsa_agent_get_info(handle, int, void *);
int hsa_amd_agent_iterate_memory_pools(handle, int (*)(handle, void *), void *);
int hsa_amd_memory_pool_get_info(handle, int, void *);
int hsa_amd_memory_pool_allocate(handle, size_t, uint32_t, void **);
int hsa_amd_agents_allow_access(uint32_t, const handle *, const uint32_t *, const void *);
int hsa_memory_copy(void *, const void *, size_t);
int hsa_queue_create(handle, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, struct queue **);
int hsa_queue_destroy(struct queue *);
uint64_t hsa_queue_add_write_index_screlease(struct queue *, uint64_t);
int hsa_code_object_reader_create_from_memory(const void *, size_t, handle *);
int hsa_executable_create_alt(int, int, const char *, handle *);
int hsa_executable_load_agent_code_object(handle, handle, handle, const char *, handle *);
int hsa_executable_freeze(handle, const char *);
int hsa_executable_get_symbol_by_name(handle, const char *, const handle *, handle *);
int hsa_executable_symbol_get_info(handle, int, void *);
int hsa_signal_create(int64_t, uint32_t, const handle *, handle *);
void hsa_signal_store_screlease(handle, int64_t);
int64_t hsa_signal_wait_scacquire(handle, int, int64_t, uint64_t, int);

/* What the GPU shares with the CPU. The hidden arguments are zero. */
struct shared {
	_Alignas(64) void *arguments[64];
	uint32_t words[WORDS];
};

struct pool_search {
	uint32_t flag;
	handle found;
};

static handle cpu, gpu;
static unsigned int gpus;

static const char *name_of_status(int status)
{
	static char name[96];
	const char *text = NULL;

	FIND(hsa_status_string)(status, &text);
	if (text)
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, ":"), text);
	else
		snprintf(name, sizeof(name), "status %#x", status);
	return name;
}

static int note_agent(handle agent, void *unused)
{
	uint32_t device, domain, location;

	(void)unused;
	ASK(hsa_agent_get_info, agent, AGENT_DEVICE, &device);
	if (device == DEVICE_CPU && !cpu.handle)
		cpu = agent;
	if (device != DEVICE_GPU)
		return 0;
	gpus++;
	ASK(hsa_agent_get_info, agent, AGENT_DOMAIN, &domain);
	ASK(hsa_agent_get_info, agent, AGENT_BDFID, &location);
	/* A card's partitions are numbered above its address. */
	if (domain == pci_domain && (location & 0xffff) == pci_location && !gpu.handle)
		gpu = agent;
	return 0;
}

const char *find_gpu(void)
{
	static char name[64];

	STEP(hsa_iterate_agents, note_agent, NULL);
	if (!gpu.handle) {
		say("absent %u", gpus);
		stop();
	}
	ASK(hsa_agent_get_info, gpu, AGENT_NAME, name);
	return name;
}

static int note_pool(handle pool, void *data)
{
	struct pool_search *search = data;
	uint32_t segment, flags;
	_Bool can_allocate;

	ASK(hsa_amd_memory_pool_get_info, pool, POOL_SEGMENT, &segment);
	if (segment != SEGMENT_GLOBAL || search->found.handle)
		return 0;
	ASK(hsa_amd_memory_pool_get_info, pool, POOL_FLAGS, &flags);
	ASK(hsa_amd_memory_pool_get_info, pool, POOL_CAN_ALLOCATE, &can_allocate);
	if (can_allocate && flags & search->flag)
		search->found = pool;
	return 0;
}

static handle find_pool(handle agent, uint32_t flag)
{
	struct pool_search search = {.flag = flag};

	ASK(hsa_amd_agent_iterate_memory_pools, agent, note_pool, &search);
	return search.found;
}

static void *allocate(handle pool, size_t bytes)
{
	void *memory;

	STEP(hsa_amd_memory_pool_allocate, pool, bytes, 0, &memory);
	ASK(hsa_amd_agents_allow_access, 1, &gpu, NULL, memory);
	return memory;
}

static uint64_t load_kernel(const char *chip)
{
	handle reader, executable, symbol;
	uint32_t profile;
	uint64_t kernel;
	size_t bytes;
	void *code = code_for(chip, &bytes);

	ASK(hsa_agent_get_info, gpu, AGENT_PROFILE, &profile);
	ASK(hsa_code_object_reader_create_from_memory, code, bytes, &reader);
	ASK(hsa_executable_create_alt, profile, ROUNDING_DEFAULT, NULL, &executable);
	STEP(hsa_executable_load_agent_code_object, executable, gpu, reader, NULL, NULL);
	STEP(hsa_executable_freeze, executable, NULL);
	ASK(hsa_executable_get_symbol_by_name, executable, "store_index.kd", &gpu, &symbol);
	ASK(hsa_executable_symbol_get_info, symbol, SYMBOL_KERNEL_OBJECT, &kernel);
	return kernel;
}

static void dispatch(struct queue *queue, uint64_t kernel, void *arguments)
{
	struct dispatch packet = {
		.group = {THREADS, 1, 1}, .grid = {THREADS, 1, 1}, .kernel = kernel, .arguments = arguments,
	}, *slot;
	uint64_t index;

	ASK(hsa_signal_create, 1, 0, NULL, &packet.done);
	announce("wait", "dispatch a kernel");
	index = FIND(hsa_queue_add_write_index_screlease)(queue, 1);
	slot = &queue->ring[index % queue->packets];
	packet.header_and_setup = slot->header_and_setup;
	*slot = packet;
	__atomic_store_n(&slot->header_and_setup, DISPATCH, __ATOMIC_RELEASE);
	FIND(hsa_signal_store_screlease)(queue->doorbell, index);
	/* The tracer has the time limit, and can see where the queue stands when it runs out. */
	while (FIND(hsa_signal_wait_scacquire)(packet.done, CONDITION_EQ, 0, UINT64_MAX, WAIT_BLOCKED))
		continue;
}

static int queue_on(handle agent, void *refusal)
{
	struct queue *queue;
	uint32_t device;
	int status;

	ASK(hsa_agent_get_info, agent, AGENT_DEVICE, &device);
	if (device != DEVICE_GPU)
		return 0;
	announce("step", "hsa_queue_create");
	status = FIND(hsa_queue_create)(agent, 1024, QUEUE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue);
	if (!status) {
		say("queued");
		STEP(hsa_queue_destroy, queue);
		stop();
	}
	*(int *)refusal = status;
	return 0;
}

/* Whether any GPU gets a queue. No packet is submitted. */
void try_queue(void)
{
	int refusal = 0;

	status_name = name_of_status;
	STEP(hsa_init);
	STEP(hsa_iterate_agents, queue_on, &refusal);
	check("hsa_queue_create", refusal);
	say("absent 0");
	stop();
}

void try_hsa(void)
{
	handle system, own;
	struct shared *shared;
	struct queue *queue;
	const char *chip;
	uint64_t kernel;
	void *output;

	status_name = name_of_status;
	STEP(hsa_init);
	chip = find_gpu();
	say("found");

	system = find_pool(cpu, FOR_ARGUMENTS);
	own = find_pool(gpu, COARSE_GRAINED);
	shared = allocate(system, sizeof(*shared));
	/* An old APU has no memory of its own. */
	output = allocate(own.handle ? own : system, sizeof(shared->words));
	STEP(hsa_queue_create, gpu, 1024, QUEUE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue);
	kernel = load_kernel(chip);

	*shared = (struct shared){.arguments = {output}};
	memset(shared->words, UNTOUCHED & 0xff, sizeof(shared->words));
	WAIT(hsa_memory_copy, output, shared->words, sizeof(shared->words));
	dispatch(queue, kernel, shared->arguments);
	memset(shared->words, 0xff, sizeof(shared->words));
	WAIT(hsa_memory_copy, shared->words, output, sizeof(shared->words));
	compare("the kernel", shared->words, THREADS);

	STEP(hsa_queue_destroy, queue);
	STEP(hsa_shut_down);
}
