// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Uses the parts of AMD's runtime that took pages and addresses to be x86's: page-test PART. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define main hsa_test
#include "../../cross/lab/tests/hsa-test.c"
#undef main

static size_t page;

static void start(void)
{
	TRY(hsa_init());
	TRY(hsa_iterate_agents(note_agent, NULL));
}

static hsa_amd_memory_pool_t pool_of(hsa_agent_t agent)
{
	hsa_amd_memory_pool_t pool;

	TRY(hsa_amd_agent_iterate_memory_pools(agent, first_pool, &pool));
	return pool;
}

static void test_memory(void)
{
	start();
	for (int i = 0; i < 2; i++) {
		hsa_amd_memory_pool_t pool = pool_of(i ? gpu : cpu);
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
	hsa_signal_t done;
	uint32_t least;

	start();
	TRY(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
	TRY(hsa_agent_get_info(gpu, HSA_AGENT_INFO_QUEUE_MIN_SIZE, &least));
	check(queue->size == least && least * 64 == page, "the smallest ring is a page");
	/* This is UPDATE_QUEUE, which checks the ring again. */
	TRY(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
	TRY(hsa_signal_create(1, 0, NULL, &done));
	test_barrier(queue, done);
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

	start();
	TRY(hsa_amd_svm_attributes_set(part, 100, &set, 1));
	TRY(hsa_signal_create(1, 0, NULL, &done));
	TRY(hsa_amd_svm_prefetch_async(part, 100, cpu, 0, NULL, done));
	check(completes(done), "a prefetch of part of a page completes");
	TRY(hsa_amd_svm_attributes_get(part, 100, got, 2));
	check(got[0].value && got[1].value == cpu.handle, "its attributes read back");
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

	start();
	TRY(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &done));
	TRY(hsa_amd_ipc_signal_create(done, &handles->signal));
	TRY(hsa_amd_memory_pool_allocate(pool_of(gpu), 100, 0, &memory));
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
	hsa_queue_t *queue;
	hsa_signal_t done;
	void *memory;

	if (read(socket, &handles, sizeof(handles)) != sizeof(handles))
		exit(1);
	start();
	TRY(hsa_amd_ipc_signal_attach(&handles.signal, &done));
	TRY(hsa_amd_ipc_memory_attach(&handles.memory, page, 1, &gpu, &memory));
	TRY(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
	test_barrier(queue, done);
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

	if (socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets))
		check(0, "socketpair");
	if (!fork())
		answer(sockets[1]);
	done = share(&handles);
	check(write(sockets[0], &handles, sizeof(handles)) > 0 && wait(&status) > 0 && status == 0,
	      "another process attaches to them");
	check(completes(done), "its GPU's write to the signal arrives here");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} parts[] = {
		{ "memory", test_memory }, { "ring", test_ring },     { "svm", test_svm },
		{ "share", test_share },   { "attach", test_attach },
	};

	setvbuf(stdout, NULL, _IOLBF, 0);
	page = sysconf(_SC_PAGESIZE);
	for (size_t i = 0; argc == 2 && i < sizeof(parts) / sizeof(*parts); i++) {
		if (strcmp(argv[1], parts[i].name) == 0) {
			parts[i].run();
			return 0;
		}
	}
	fputs("usage: page-test memory|ring|svm|share|attach\n", stderr);
	return 2;
}
