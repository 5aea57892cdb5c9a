/*
 * Calls libhsakmt and prints what happens, one `NAME<tab>VALUE` to a line, so that two libraries
 * can be compared. No value depends on where memory lies, on the time or, where that can be
 * avoided, on the page size.
 */
#ifndef OBSERVE_H
#define OBSERVE_H

/* In this order: hsakmt.h names one of the driver's structs without declaring it. */
#include <hsakmt/linux/kfd_ioctl.h>
#include <hsakmt/hsakmt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../transcript/transcript.h"

/* The GPU's addresses end here. Those of an arm64 process go on to twice as much. */
#define GPU_LIMIT (1ULL << 47)
/* How long to wait for what must happen. */
#define PATIENCE_MS 10000

/* The lab's nodes. */
enum { CPU, GPU, NO_NODE };

#define FLAGS(...) ((HsaMemFlags){ .ui32 = { __VA_ARGS__ } })
#define PAGED FLAGS(.HostAccess = 1)
#define PINNED FLAGS(.HostAccess = 1, .NonPaged = 1)
#define VRAM FLAGS(.NonPaged = 1, .CoarseGrain = 1)
#define ADDRESS_ONLY FLAGS(.NonPaged = 1, .OnlyAddress = 1)
#define NODES(...) ((HSAuint32[]){ __VA_ARGS__ })

/* ---- driver.c: what the library asked of the driver */

const char *driver_flags(const void *address);
int driver_buffers(void);
/* The arguments of the last such request, as the driver left them. */
const void *last_request(unsigned long request);

/* ---- fixtures.c */

struct queue {
	HsaQueueResource resource;
	void *ring;
	uint64_t *pointers; /* AQL only */
	uint64_t position;
};

/* The start of amd_signal_t. */
struct signal {
	int64_t kind, value;
	uint64_t mailbox;
	uint32_t event_id;
};

#define RING_SIZE (64 * KIB)

/* Opens the library and acquires the topology. */
void start(void);
void *allocated(HSAuint32 node, size_t size, HsaMemFlags flags);
void *mapped(HSAuint32 node, size_t size, HsaMemFlags flags);
void release(void *memory, size_t size);
/* Memory of the process's own: wherever the kernel puts it, or where the GPU can address it. */
char *anonymous(size_t size);
char *anonymous_low(size_t size);
HsaEvent *new_event(HSA_EVENTTYPE type, bool manual_reset);
uint64_t milliseconds(void);
const char *cpu_access(void *address);
bool maps_render_node(void *address);
/* All of QueryPointerInfo's answer, with addresses relative to `base`. */
void see_pointer(const char *name, const void *pointer, const void *base);

/* ---- work.c: has the GPU prove what a call reported */

/* Gives `queue` a ring and, for AQL, its pointers. */
void prepare_queue(struct queue *queue, HSA_QUEUE_TYPE type);
HSAKMT_STATUS create_queue(struct queue *queue, HSA_QUEUE_TYPE type);
void submit_copy(struct queue *queue, uint64_t to, uint64_t from, size_t size);
void submit_trap(struct queue *queue, const HsaEvent *event);
void submit_barrier(struct queue *queue, struct signal *done);
/* Whether the queue gets through all that it was given. */
bool drains(struct queue *queue);
bool runs_copy(struct queue *queue);
bool runs_barrier(struct queue *queue);
/* These use a copy queue of their own, made on first use in each process. */
bool gpu_copies(uint64_t to, uint64_t from, size_t size);
bool gpu_keeps(uint64_t address, size_t size);
bool gpu_reads(void *memory, uint64_t address, size_t size);
bool gpu_shares(void *memory, uint64_t address, size_t size);

/* ---- lifecycle.c */

/* Calls each supported function: in this process, or each in a child after `setup`. */
void see_every_call(void (*setup)(void));

#endif
