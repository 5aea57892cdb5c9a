/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the programs on AMD's runtime share. Each ends at its first failure, with status 1. */
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call) try(call, #call)
/* As check(), but silent while it holds. */
#define MUST(condition) ((condition) ? (void)0 : check(0, #condition))

static hsa_agent_t cpu, gpu;
/* How long completes() waits. */
static int patience_seconds = 5;

static inline void try(hsa_status_t status, const char *call)
{
	const char *text = "";

	if (status == HSA_STATUS_SUCCESS)
		return;
	hsa_status_string(status, &text);
	printf("FAILED: %.*s: %#x %.*s\n", (int)strcspn(call, "("), call, status,
	       (int)strcspn(text, ":"), text);
	exit(1);
}

static inline void check(int passed, const char *what)
{
	printf("%s: %s\n", passed ? "ok" : "FAILED", what);
	if (!passed)
		exit(1);
}

static inline hsa_status_t note_agent(hsa_agent_t agent, void *unused)
{
	hsa_device_type_t type;

	(void)unused;
	TRY(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
	*(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
	return HSA_STATUS_SUCCESS;
}

/* Sets `cpu` and `gpu`. */
static inline void start_runtime(void)
{
	cpu = gpu = (hsa_agent_t){};
	TRY(hsa_init());
	TRY(hsa_iterate_agents(note_agent, NULL));
	MUST(gpu.handle);
}

static inline hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *found)
{
	*(hsa_amd_memory_pool_t *)found = pool;
	return HSA_STATUS_INFO_BREAK;
}

/* A CPU's is fine-grained system memory, and a GPU's is coarse-grained VRAM. */
static inline hsa_amd_memory_pool_t first_pool(hsa_agent_t agent)
{
	hsa_amd_memory_pool_t pool = {};

	MUST(hsa_amd_agent_iterate_memory_pools(agent, note_pool, &pool) == HSA_STATUS_INFO_BREAK);
	return pool;
}

/* Memory of this agent's that the GPU may use. */
static inline void *allocate(hsa_agent_t agent, size_t bytes)
{
	void *memory;

	TRY(hsa_amd_memory_pool_allocate(first_pool(agent), bytes, 0, &memory));
	TRY(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
	return memory;
}

static inline hsa_queue_t *new_queue(uint32_t packets)
{
	hsa_queue_t *queue;

	TRY(hsa_queue_create(gpu, packets, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
	return queue;
}

static inline hsa_signal_t new_signal(void)
{
	hsa_signal_t signal;

	TRY(hsa_signal_create(1, 0, NULL, &signal));
	return signal;
}

static inline int completes(hsa_signal_t signal)
{
	uint64_t second;

	TRY(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &second));
	return !hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, patience_seconds * second,
					  HSA_WAIT_STATE_BLOCKED);
}

/* What HIP does for each packet: claim a slot, see that it is free, fill it and ring. */
static inline void publish_barrier(hsa_queue_t *queue, hsa_signal_t done)
{
	uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
	hsa_barrier_and_packet_t *packet = queue->base_address;

	while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
		continue;
	packet += index & (queue->size - 1);
	memset(&packet->reserved1, 0, sizeof(*packet) - sizeof(uint32_t));
	packet->completion_signal = done;
	__atomic_store_n((uint32_t *)packet, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
	hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static inline void test_barrier(hsa_queue_t *queue, hsa_signal_t done)
{
	publish_barrier(queue, done);
	check(completes(done), "a barrier packet completes");
}

/* Whether the GPU's copy engine completes the copy. */
static inline int copies(void *to, hsa_agent_t to_agent, void *from, hsa_agent_t from_agent, size_t bytes)
{
	hsa_signal_t done = new_signal();

	TRY(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, 0, NULL, done));
	return completes(done) && hsa_signal_destroy(done) == HSA_STATUS_SUCCESS;
}
