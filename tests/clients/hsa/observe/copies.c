/* Copies and fills, with the copy engines and without. */
#include "observe.h"

#define ROOM (256 * KIB)
#define COPY hsa_amd_memory_async_copy
#define ON_ENGINE hsa_amd_memory_async_copy_on_engine

static char *source, *back, *device, *other;

static void start_with_buffers(void)
{
	start();
	source = allocated(fine, ROOM);
	back = allocated(fine, ROOM);
	device = allocated(vram, ROOM);
	other = allocated(vram, ROOM);
}

static bool copies(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size)
{
	hsa_signal_t done = new_signal(1);

	NEED(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, 0, NULL, done));
	return reaches(done, 0);
}

/* From the host to VRAM, within it, back, and within the host, each time at another alignment. */
static bool goes_round(size_t size)
{
	scribble(source + 1, size, size);
	memset(back, 0, size + 8);
	return copies(device + 2, gpu, source + 1, cpu, size) && copies(other + 7, gpu, device + 2, gpu, size) &&
	       copies(source + 4, cpu, other + 7, gpu, size) && copies(back + 3, cpu, source + 4, cpu, size) &&
	       is_scribbled(back + 3, size, size) && !back[2] && !back[size + 3];
}

static void see_dependencies(const char *name, void *to, hsa_agent_t agent)
{
	hsa_signal_t before[5], done = new_signal(2);

	topic("%s", name);
	for (size_t i = 0; i < COUNT(before); i++)
		before[i] = new_signal(1);
	SEE(hsa_amd_memory_async_copy(to, agent, source, cpu, 256, COUNT(before), before, done));
	for (size_t i = 1; i < COUNT(before); i++)
		hsa_signal_store_screlease(before[i], 0);
	must("it waits for every signal", stays(done, 2));
	scribble(source, 256, 9);
	hsa_signal_store_screlease(before[0], 0);
	must("it takes one from its own", reaches(done, 1));
	must("it copies what was there by then", gpu_copies(back + 256, to, 256) && is_scribbled(back + 256, 256, 9));
}

static void see_engines(hsa_agent_t to, hsa_agent_t from)
{
	uint32_t mask = 0xa5;

	topic("engines from the %s to the %s", handle_name(from.handle), handle_name(to.handle));
	SEE(hsa_amd_memory_copy_engine_status(to, from, &mask));
	see("free", "%#x", mask);
	if (hsa_amd_memory_get_preferred_copy_engine) {
		mask = 0xa5;
		SEE(hsa_amd_memory_get_preferred_copy_engine(to, from, &mask));
		see("preferred", "%#x", mask);
	}
}

static void see_fill(const char *name, char *memory)
{
	uint32_t *words = (uint32_t *)back;
	bool right = true;

	topic("filling %s", name);
	if (!SEE(hsa_amd_memory_fill(memory, 0, 2048)))
		return;
	SEE(hsa_amd_memory_fill(memory + 4, 0x12345678, 1001));
	NEED(hsa_memory_copy(back, memory, 8192));
	for (int i = 0; i < 2048; i++)
		right &= words[i] == (i >= 1 && i <= 1001 ? 0x12345678 : 0);
	must("just those words change", right);
}

static void see_copies(void)
{
	char *own = anonymous(ROOM), *own_back = anonymous(ROOM);
	hsa_signal_t done;
	void *locked;

	start_with_buffers();
	see_engines(gpu, cpu);
	see_engines(cpu, gpu);
	see_engines(gpu, gpu);
	topic("asynchronous");
	must("one byte", goes_round(1));
	must("a few", goes_round(63));
	must("many", goes_round(200001));
	NEED(hsa_amd_memory_lock(own, ROOM, NULL, 0, &locked));
	scribble(own, 999, 4);
	must("locked memory", copies(device, gpu, locked, cpu, 999) && copies((char *)locked + 999, cpu, device, gpu, 999) &&
			      is_scribbled(own + 999, 999, 4));
	NEED(hsa_amd_memory_unlock(own));
	see_dependencies("to VRAM", device, gpu);
	see_dependencies("within the host", back, cpu);

	for (unsigned int engine = 1; engine <= 2; engine *= 2) {
		topic("on engine %u", engine);
		scribble(source, 999, engine);
		done = new_signal(2);
		if (SEE(hsa_amd_memory_async_copy_on_engine(device, gpu, source, cpu, 999, 0, NULL, done, engine, false)) &&
		    reaches(done, 1) && SEE(ON_ENGINE(back, cpu, device, gpu, 999, 0, NULL, done, engine, true)))
			must("it copies", reaches(done, 0) && is_scribbled(back, 999, engine));
	}

	topic("synchronous");
	scribble(own, 70001, 5);
	SEE(hsa_memory_copy(device + 1, own, 70001));
	SEE(hsa_memory_copy(other, device + 1, 70001));
	SEE(hsa_memory_copy(back + 2, other, 70001));
	SEE(hsa_memory_copy(own_back, back + 2, 70001));
	must("through a pool", is_scribbled(own_back, 70001, 5));
	SEE(hsa_memory_copy(own_back + 3, other, 70001));
	must("to the process's own memory", is_scribbled(own_back + 3, 70001, 5));
	see_fill("VRAM", device);
	see_fill("system memory", source);
	see_fill("the process's own memory", own);
}

GROUP(observe_copies, "copies")
{
	see_copies();
}

GROUP(observe_copies_without_sdma, "copies-without-sdma")
{
	setenv("HSA_ENABLE_SDMA", "0", 1);
	see_copies();
}

GROUP(observe_many_dependencies, "many-dependencies")
{
	hsa_signal_t before[20], done;

	start_with_buffers();
	done = new_signal(1);
	for (size_t i = 0; i < COUNT(before); i++)
		before[i] = new_signal(1);
	if (!take_turn("a copy waits for twenty signals"))
		return;
	NEED(COPY(device, gpu, source, cpu, 256, COUNT(before), before, done));
	for (size_t i = 0; i < COUNT(before) - 1; i++)
		hsa_signal_store_screlease(before[i], 0);
	bool waits = stays(done, 1);

	hsa_signal_store_screlease(before[COUNT(before) - 1], 0);
	must("a copy waits for twenty signals", waits && reaches(done, 0));
	end_turn(false);
}

GROUP(observe_bad_copies, "bad-copies")
{
	hsa_signal_t done;
	uint32_t mask;

	start_with_buffers();
	done = new_signal(1);
	SEE(COPY(device, gpu, source, cpu, 0, 0, NULL, done));
	see_whether("an empty copy leaves its signal", stays(done, 1));
	SEE(hsa_memory_copy(device, source, 0));
	SEE(hsa_amd_memory_fill(device, 0, 0));
	TRY(COPY(NULL, gpu, source, cpu, 8, 0, NULL, done));
	TRY(COPY(device, gpu, NULL, cpu, 8, 0, NULL, done));
	TRY(COPY(device, JUNK(agent), source, cpu, 8, 0, NULL, done));
	TRY(COPY(device, gpu, source, NONE(agent), 8, 0, NULL, done));
	TRY(COPY(device, gpu, source, cpu, 8, 1, NULL, done));
	TRY(COPY(device, gpu, source, cpu, 8, 0, &done, done));
	TRY(COPY(device, gpu, source, cpu, 8, 1, &JUNK(signal), done));
	TRY(COPY(device, gpu, source, cpu, 8, 0, NULL, NONE(signal)));
	TRY(COPY(device, gpu, source, cpu, 8, 0, NULL, JUNK(signal)));
	TRY(ON_ENGINE(device, gpu, source, cpu, 8, 0, NULL, done, 0, false));
	TRY(ON_ENGINE(device, gpu, source, cpu, 8, 0, NULL, done, 3, false));
	TRY(ON_ENGINE(device, gpu, source, cpu, 8, 0, NULL, done, 0x8000, false));
	TRY(ON_ENGINE(NULL, gpu, source, cpu, 8, 0, NULL, done, 1, false));
	TRY(hsa_amd_memory_copy_engine_status(cpu, cpu, &mask));
	TRY(hsa_amd_memory_copy_engine_status(gpu, cpu, NULL));
	TRY(hsa_amd_memory_copy_engine_status(JUNK(agent), cpu, &mask));
	if (hsa_amd_memory_get_preferred_copy_engine) {
		TRY(hsa_amd_memory_get_preferred_copy_engine(gpu, cpu, NULL));
		TRY(hsa_amd_memory_get_preferred_copy_engine(JUNK(agent), cpu, &mask));
	}
	TRY(hsa_memory_copy(NULL, source, 8));
	TRY(hsa_memory_copy(device, NULL, 8));
	TRY(hsa_amd_memory_fill(NULL, 0, 1));
	TRY(hsa_amd_memory_fill(device + 1, 0, 1));
	TRY(hsa_amd_memory_fill(source, 0, GIB));
}
