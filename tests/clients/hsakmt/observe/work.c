/* Gives the GPU work, so that a call's success is proved and not merely reported. */
#include "observe.h"

enum { SDMA_COPY = 1, SDMA_FENCE = 5, SDMA_TRAP = 6 };
enum { AQL_INVALID = 1, AQL_BARRIER_AND = 3 };
/* An AQL packet's size. SDMA packets are padded to it with zeros, which do nothing. */
#define SLOT 64
/* The bytes that a test moves, at each end of a buffer. */
#define SAMPLE 64
/* Indices into an AQL queue's pointers, where amd_queue_t has them. */
enum { WRITE_INDEX = 7, READ_INDEX = 16 };

void prepare_queue(struct queue *queue, HSA_QUEUE_TYPE type)
{
	*queue = (struct queue){ .ring = mapped(CPU, RING_SIZE, PINNED) };
	if (type != HSA_QUEUE_COMPUTE_AQL)
		return;
	for (size_t at = 0; at < RING_SIZE; at += SLOT)
		((char *)queue->ring)[at] = AQL_INVALID;
	queue->pointers = mapped(CPU, page, PINNED);
	queue->resource.Queue_write_ptr_aql = &queue->pointers[WRITE_INDEX];
	queue->resource.Queue_read_ptr_aql = &queue->pointers[READ_INDEX];
}

HSAKMT_STATUS create_queue(struct queue *queue, HSA_QUEUE_TYPE type)
{
	prepare_queue(queue, type);
	return hsaKmtCreateQueue(GPU, type, 100, HSA_QUEUE_PRIORITY_NORMAL, queue->ring, RING_SIZE, NULL,
				 &queue->resource);
}

static void ring_doorbell(struct queue *queue, uint64_t value)
{
	__atomic_store_n(queue->resource.Queue_write_ptr_aql, queue->position, __ATOMIC_SEQ_CST);
	__atomic_store_n(queue->resource.Queue_DoorBell_aql, value, __ATOMIC_SEQ_CST);
}

static void submit_sdma(struct queue *queue, const uint32_t packets[SLOT / 4])
{
	memcpy((char *)queue->ring + queue->position % RING_SIZE, packets, SLOT);
	queue->position += SLOT;
	ring_doorbell(queue, queue->position);
}

void submit_copy(struct queue *queue, uint64_t to, uint64_t from, size_t size)
{
	submit_sdma(queue, (uint32_t[SLOT / 4]){ SDMA_COPY, size - 1, 0, from, from >> 32, to, to >> 32 });
}

void submit_trap(struct queue *queue, const HsaEvent *event)
{
	uint64_t mailbox = event->EventData.HWData2;

	submit_sdma(queue, (uint32_t[SLOT / 4]){ SDMA_FENCE, mailbox, mailbox >> 32, event->EventId,
						 SDMA_TRAP, event->EventId });
}

void submit_barrier(struct queue *queue, struct signal *done)
{
	uint64_t *packet = (uint64_t *)((char *)queue->ring + queue->position * SLOT % RING_SIZE);

	packet[7] = (uintptr_t)done;
	__atomic_store_n(packet, AQL_BARRIER_AND, __ATOMIC_RELEASE);
	ring_doorbell(queue, queue->position++);
}

static bool becomes(const void *word, uint64_t value)
{
	uint64_t deadline = milliseconds() + PATIENCE_MS;

	while (__atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE) != value) {
		if (milliseconds() > deadline)
			return false;
		usleep(200);
	}
	return true;
}

bool drains(struct queue *queue)
{
	return becomes(queue->resource.Queue_read_ptr_aql, queue->position);
}

/* Fills a sample with what no earlier one held. */
static void scribble(void *sample)
{
	static uint64_t serial;
	uint64_t value = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED) << 32 | getpid() << 8;

	for (size_t at = 0; at < SAMPLE; at += sizeof(value), value++)
		memcpy((char *)sample + at, &value, sizeof(value));
}

bool runs_copy(struct queue *queue)
{
	char *memory = mapped(CPU, page, PINNED);

	scribble(memory);
	submit_copy(queue, (uintptr_t)memory + SAMPLE, (uintptr_t)memory, SAMPLE);
	if (!drains(queue) || memcmp(memory, memory + SAMPLE, SAMPLE))
		return false;
	release(memory, page);
	return true;
}

bool runs_barrier(struct queue *queue)
{
	struct signal *done = mapped(CPU, page, PINNED);

	done->value = 1;
	submit_barrier(queue, done);
	if (!becomes(&done->value, 0) || !drains(queue))
		return false;
	release(done, page);
	return true;
}

static struct {
	pid_t owner;
	struct queue queue;
	char *out, *in;
	bool stopped;
} copier;

static void need_copier(void)
{
	if (copier.owner == getpid())
		return;
	copier.owner = getpid();
	NEED(create_queue(&copier.queue, HSA_QUEUE_SDMA));
	copier.out = mapped(CPU, page, PINNED);
	copier.in = copier.out + SAMPLE;
	copier.stopped = false;
}

bool gpu_copies(uint64_t to, uint64_t from, size_t size)
{
	need_copier();
	/* A fault stops the process's queues for good. */
	if (!copier.stopped) {
		submit_copy(&copier.queue, to, from, size);
		copier.stopped = !drains(&copier.queue);
	}
	return !copier.stopped;
}

static bool gpu_puts(uint64_t address)
{
	need_copier();
	scribble(copier.out);
	return gpu_copies(address, (uintptr_t)copier.out, SAMPLE);
}

static bool gpu_finds(uint64_t address, const void *expected)
{
	need_copier();
	return gpu_copies((uintptr_t)copier.in, address, SAMPLE) && !memcmp(copier.in, expected, SAMPLE);
}

/* What the GPU writes, it reads back. */
bool gpu_keeps(uint64_t address, size_t size)
{
	uint64_t last = address + size - SAMPLE;

	return gpu_puts(address) && gpu_finds(address, copier.out) &&
	       gpu_puts(last) && gpu_finds(last, copier.out);
}

/* What the CPU writes to `memory`, the GPU reads at `address`. */
bool gpu_reads(void *memory, uint64_t address, size_t size)
{
	char *last = (char *)memory + size - SAMPLE;

	scribble(memory);
	scribble(last);
	return gpu_finds(address, memory) && gpu_finds(address + size - SAMPLE, last);
}

/* And the other way too. */
bool gpu_shares(void *memory, uint64_t address, size_t size)
{
	return gpu_reads(memory, address, size) && gpu_puts(address) && !memcmp(memory, copier.out, SAMPLE);
}
