/*
 * Calls libhsa-runtime64 and prints what happens, one `NAME<tab>VALUE` to a line, so that two
 * runtimes can be compared. No value depends on where memory lies, on the time or, where that can be
 * avoided, on the page size.
 */
#ifndef OBSERVE_H
#define OBSERVE_H

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "../../transcript/transcript.h"
#include "newer.h"

/* How long to wait for what must happen, and for what must not. */
#define PATIENCE_MS 15000
#define A_WHILE_MS 30
/* The GPU has addresses here, and neither runtime uses them unasked. */
#define UNUSED 0x700000000000
/* No enumeration has this value. */
#define BAD_ENUM 0x7777

#define EQ HSA_SIGNAL_CONDITION_EQ
#define NE HSA_SIGNAL_CONDITION_NE
#define LT HSA_SIGNAL_CONDITION_LT
#define GTE HSA_SIGNAL_CONDITION_GTE
#define BLOCKED HSA_WAIT_STATE_BLOCKED
#define ACTIVE HSA_WAIT_STATE_ACTIVE

/* Applies `check` to each memory order of an atomic operation, under its old and its new name. */
#define IN_EACH_ORDER(check, function, ...)          \
	check(function##_relaxed, __VA_ARGS__);      \
	check(function##_acquire, __VA_ARGS__);      \
	check(function##_scacquire, __VA_ARGS__);    \
	check(function##_release, __VA_ARGS__);      \
	check(function##_screlease, __VA_ARGS__);    \
	check(function##_acq_rel, __VA_ARGS__);      \
	check(function##_scacq_screl, __VA_ARGS__)

typedef hsa_amd_memory_pool_t pool_t;
typedef hsa_code_object_reader_t reader_t;

/* Handles that name nothing: NONE(agent) is zero, and JUNK(agent) points at bytes that mean nothing. */
#define NONE(kind) ((hsa_##kind##_t){ 0 })
#define JUNK(kind) ((hsa_##kind##_t){ (uintptr_t)junk })
extern uint64_t junk[512];

/* ---- fixtures.c */

extern hsa_agent_t cpu, gpu;
/* The CPU's pools, then the GPU's. */
extern pool_t fine, kernarg, coarse, vram, fine_vram, lds;
extern hsa_region_t system_region, vram_region;

/* What an iteration gave. */
struct handles {
	unsigned int count;
	uint64_t at[256];
	/* What the callback answers. */
	hsa_status_t answer;
};

/* A callback for any iteration over handles, whose data is a `struct handles`. */
extern void *const collect;

/* Initialises the runtime, and finds the above. */
void start(void);
/* "cpu", "vram" and so on. */
const char *handle_name(uint64_t handle);
/* Memory that the GPU may use. */
void *allocated(pool_t pool, size_t size);
/* Memory of the process's own, at an address that the GPU has too. */
char *anonymous(size_t size);
hsa_signal_t new_signal(hsa_signal_value_t value);
hsa_queue_t *new_queue(void);
uint64_t milliseconds(void);
uint64_t timestamp(void);
uint64_t ticks(uint64_t milliseconds);
/* Whether it comes to this value in time, and whether it still has it after a while. */
bool reaches(hsa_signal_t signal, hsa_signal_value_t value);
bool stays(hsa_signal_t signal, hsa_signal_value_t value);
bool counts_to(atomic_int *counter, int value);
void scribble(void *memory, size_t size, unsigned int seed);
bool is_scribbled(const void *memory, size_t size, unsigned int seed);
int open_files(void);

/* ---- attributes.c */

enum form { NUMBER, TEXT, PAGES, HANDLE, VARYING };

struct attribute {
	const char *name;
	int id;
	enum form form;
};

#define ATTRIBUTE(prefix, name, ...) { #name, prefix##name, __VA_ARGS__ + NUMBER }
/* Reports each attribute's value and how many bytes were written, and tries one that does not exist. */
#define SEE_ATTRIBUTES(function, handle, list) see_attributes(#function, function, handle, list, COUNT(list))

/* `function` takes a handle, an attribute and a place for the value. */
void see_attributes(const char *name, void *function, uint64_t handle, const struct attribute *list, size_t count);

/* ---- code.c: kernels.cl, built in several ways */

struct code {
	const char *start, *end;
};

#define SIZE(code) ((size_t)((code).end - (code).start))

extern const struct code v4, v5, generic, wave64, gfx1100, gfx1030, borrowing;

reader_t new_reader(struct code code);
hsa_executable_t new_executable(void);
hsa_executable_t frozen(struct code code);
hsa_executable_symbol_t symbol_of(hsa_executable_t executable, const char *name);
void *address_of(hsa_executable_t executable, const char *variable);

/* ---- work.c: has the GPU prove what a call reported */

/* Every kernel takes these. */
struct arguments {
	void *to;
	const void *from;
	uint32_t number;
};

#define GROUP_SIZE 64
#define HEADER(type) \
	(HSA_PACKET_TYPE_##type | 1 << HSA_PACKET_HEADER_BARRIER | \
	 HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE | \
	 HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE)

hsa_kernel_dispatch_packet_t dispatch_of(hsa_executable_t executable, const char *kernel, uint32_t items,
					 struct arguments arguments);
void submit(hsa_queue_t *queue, const void *packet);
/* Submits it with a signal of its own, and waits. */
bool completes(hsa_queue_t *queue, hsa_kernel_dispatch_packet_t packet);
bool runs_barrier(hsa_queue_t *queue);
/* Whether the kernel `scale` gives the right numbers. */
bool computes(hsa_queue_t *queue, hsa_executable_t executable);
/* These use a kernel, on a queue that is made on first use. */
bool gpu_copies(void *to, const void *from, size_t size);
bool gpu_keeps(void *address, size_t size);
/* Whether the CPU at `memory` and the GPU at `address` see each other's writes. */
bool gpu_shares(void *memory, void *address, size_t size);

/* ---- pointers.c */

/* All of hsa_amd_pointer_info's answer, with addresses relative to `base`. */
void see_pointer(const char *name, const void *pointer, const void *base);

/* ---- agents.c */

void see_isa_names(void);

/* ---- every_call.c */

/* Calls each supported function that gives a status, with zero for every argument. */
void try_every_call(void);

#endif
