/* Packets that run: kernels, barriers, scratch, and their times. */
#include "observe.h"

static bool reverses(hsa_queue_t *queue, hsa_executable_t executable)
{
	uint32_t *data = allocated(fine, page);
	bool right;

	for (uint32_t i = 0; i < 2 * GROUP_SIZE; i++)
		data[i] = i;
	right = completes(queue, dispatch_of(executable, "reverse", 2 * GROUP_SIZE, (struct arguments){ data, data, 0 }));
	for (uint32_t i = 0; i < 2 * GROUP_SIZE; i++)
		right &= data[i] == (i ^ (GROUP_SIZE - 1));
	return right;
}

static bool uses_scratch(hsa_queue_t *queue, hsa_executable_t executable, uint32_t words, uint32_t items)
{
	uint32_t *data = allocated(fine, 4 * items);
	char kernel[32];
	bool right;

	sprintf(kernel, "scratch_%u", words);
	for (uint32_t i = 0; i < items; i++)
		data[i] = 37 * i;
	right = completes(queue, dispatch_of(executable, kernel, items, (struct arguments){ data, data, 0 }));
	for (uint32_t i = 0; i < items; i++)
		right &= data[i] == i + 37 * i % (words / 15) * 15;
	return right;
}

static void see_kernels(const char *name, struct code code)
{
	hsa_executable_t executable = frozen(code);
	hsa_queue_t *queue = new_queue();

	topic("%s", name);
	must("a kernel computes", computes(queue, executable));
	must("one uses LDS", reverses(queue, executable));
	must("one uses scratch", uses_scratch(queue, executable, 256, 128));
	SEE(hsa_queue_destroy(queue));
	SEE(hsa_executable_destroy(executable));
}

GROUP(observe_kernels, "kernels")
{
	start();
	see_kernels("version 4", v4);
	see_kernels("version 5", v5);
	see_kernels("generic", generic);
	see_kernels("wave64", wave64);
}

GROUP(observe_scratch, "scratch")
{
	hsa_kernel_dispatch_packet_t packet;
	hsa_executable_t executable;
	hsa_queue_t *queue;
	uint32_t *out;

	start();
	executable = frozen(v5);
	queue = new_queue();
	must("a little", uses_scratch(queue, executable, 16, 64));
	must("more", uses_scratch(queue, executable, 256, 64));
	must("for more waves", uses_scratch(queue, executable, 256, 8192));
	must("much", uses_scratch(queue, executable, 4096, 256));
	must("nearly the most that a wave can have", uses_scratch(queue, executable, 30000, 64));
	must("a little again", uses_scratch(queue, executable, 16, 256));
	must("in the other wave size", uses_scratch(queue, frozen(wave64), 4096, 128));
	must("on a second queue", uses_scratch(new_queue(), executable, 256, 128));
	out = allocated(fine, page);
	packet = dispatch_of(executable, "dynamic_stack", 1, (struct arguments){ out, NULL, 200 });
	packet.private_segment_size += 1024;
	must("for a stack that the packet sizes", completes(queue, packet) && *out == 200);

	topic("the limit");
	SEE(hsa_amd_agent_set_async_scratch_limit(gpu, MIB));
	must("much", uses_scratch(queue, executable, 4096, 256));
	TRY(hsa_amd_agent_set_async_scratch_limit(gpu, SIZE_MAX));
	TRY(hsa_amd_agent_set_async_scratch_limit(cpu, MIB));
	TRY(hsa_amd_agent_set_async_scratch_limit(JUNK(agent), MIB));
}

GROUP(observe_barriers, "barriers")
{
	hsa_barrier_and_packet_t barrier = { .header = HEADER(BARRIER_AND) };
	hsa_signal_t first, second, done;
	hsa_queue_t *queue;

	start();
	queue = new_queue();
	barrier.dep_signal[0] = first = new_signal(1);
	barrier.dep_signal[4] = second = new_signal(1);
	barrier.completion_signal = done = new_signal(3);
	submit(queue, &barrier);
	hsa_signal_store_screlease(first, 0);
	must("AND waits for both", stays(done, 3));
	submit(new_queue(), &(hsa_barrier_and_packet_t){ .header = HEADER(BARRIER_AND), .completion_signal = second });
	must("another queue releases it", reaches(done, 2));

	hsa_signal_store_screlease(first, 1);
	hsa_signal_store_screlease(second, 1);
	barrier.header = HEADER(BARRIER_OR);
	submit(queue, &barrier);
	must("OR waits", stays(done, 2));
	hsa_signal_store_screlease(second, 0);
	must("for either", reaches(done, 1));

	submit(queue, &(hsa_amd_barrier_value_packet_t){
		.header = { HEADER(VENDOR_SPECIFIC), HSA_AMD_PACKET_TYPE_BARRIER_VALUE },
		.signal = first, .value = 8, .mask = 12, .cond = EQ, .completion_signal = done });
	must("a barrier on a value waits", stays(done, 1));
	hsa_signal_store_screlease(first, 11);
	must("for that value", reaches(done, 0));
}

/* The two clocks are matched only now and then, so this allows for a second's error. */
static bool lies_within(uint64_t begin, uint64_t first, uint64_t last)
{
	return first && first <= last && begin <= first + ticks(1000) && last <= timestamp() + ticks(1000);
}

GROUP(observe_profiling, "profiling")
{
	hsa_amd_profiling_async_copy_time_t copy = {};
	hsa_amd_profiling_dispatch_time_t time = {};
	uint64_t begin, tick = 0, later = 0, frequency;
	hsa_kernel_dispatch_packet_t packet;
	hsa_queue_t *queue;
	hsa_signal_t done;
	char *memory;

	start();
	queue = new_queue();
	memory = allocated(fine, 2 * page);
	packet = dispatch_of(frozen(v5), "scale", 64, (struct arguments){ memory, memory, 1 });
	packet.completion_signal = done = new_signal(1);
	SEE(hsa_amd_profiling_set_profiler_enabled(queue, 1));
	begin = timestamp();
	submit(queue, &packet);
	must("a dispatch completes", reaches(done, 0));
	SEE(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
	must("at the time that it reports", lies_within(begin, time.start, time.end));
	SEE(hsa_amd_profiling_set_profiler_enabled(queue, 0));

	/* A signal has the GPU's own times after its first 32 bytes. */
	NEED(hsa_agent_get_info(gpu, (int)HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY, &frequency));
	uint64_t raw = ((uint64_t *)done.handle)[4];
	SEE(hsa_amd_profiling_convert_tick_to_system_domain(gpu, raw, &tick));
	must("a tick converts to the same time", lies_within(begin, tick, tick));
	NEED(hsa_amd_profiling_convert_tick_to_system_domain(gpu, raw + frequency, &later));
	must("a second of ticks converts to a second", later - tick > ticks(800) && later - tick < ticks(1200));

	SEE(hsa_amd_profiling_async_copy_enable(true));
	for (int to_gpu = 0; to_gpu < 2; to_gpu++) {
		topic("a copy to the %s", to_gpu ? "GPU" : "CPU");
		begin = timestamp();
		NEED(hsa_amd_memory_async_copy(to_gpu ? allocated(vram, page) : memory + page, to_gpu ? gpu : cpu,
					       memory, cpu, page, 0, NULL, done = new_signal(1)));
		must("it completes", reaches(done, 0));
		SEE(hsa_amd_profiling_get_async_copy_time(done, &copy));
		must("at the time that it reports", lies_within(begin, copy.start, copy.end));
	}
	SEE(hsa_amd_profiling_async_copy_enable(false));

	topic("bad");
	TRY(hsa_amd_profiling_get_dispatch_time(gpu, done, NULL));
	TRY(hsa_amd_profiling_get_dispatch_time(cpu, done, &time));
	TRY(hsa_amd_profiling_get_dispatch_time(JUNK(agent), done, &time));
	TRY(hsa_amd_profiling_get_dispatch_time(gpu, JUNK(signal), &time));
	TRY(hsa_amd_profiling_get_async_copy_time(done, NULL));
	TRY(hsa_amd_profiling_get_async_copy_time(JUNK(signal), &copy));
	TRY(hsa_amd_profiling_get_async_copy_time(new_signal(0), &copy));
	TRY(hsa_amd_profiling_convert_tick_to_system_domain(gpu, raw, NULL));
	TRY(hsa_amd_profiling_convert_tick_to_system_domain(cpu, raw, &tick));
	TRY(hsa_amd_profiling_convert_tick_to_system_domain(JUNK(agent), raw, &tick));
}
