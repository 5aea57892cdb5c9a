// Threads that submit at once. There are more streams than queues, so they ring doorbells out of order.
#include <thread>

constexpr u32 THREADS = 8, TURNS = 10000;

__global__ void take_turn(u32 *state, const u32 *input, u32 *trail) { *trail = *state = stepped(*state, *input); }

// Each turn is a launch and a copy. The copies go up, across and down in rotation, and each kernel's
// result depends on all before it. Returns how many turns came out right.
static u32 run_turns(u32 thread)
{
	Pinned<u32> inputs(TURNS), outputs(TURNS);
	Device<u32> state(1), input(1), trail(TURNS);
	u32 cpu_state = 0, cpu_input = 0, right = 0;
	Stream stream;

	for (u32 turn = 0; turn < TURNS; turn++) {
		inputs.data[turn] = (thread * TURNS + turn + 1) * 0x9e3779b1;
		take_turn<<<1, 1, 0, stream>>>(state.data, input.data, trail.data + turn);
		HIP(hipGetLastError());
		if (turn % 3 == 0)
			HIP(hipMemcpyAsync(input.data, inputs.data + turn, 4, hipMemcpyHostToDevice, stream));
		else if (turn % 3 == 1)
			HIP(hipMemcpyAsync(input.data, state.data, 4, hipMemcpyDeviceToDevice, stream));
		else
			HIP(hipMemcpyAsync(outputs.data + turn, state.data, 4, hipMemcpyDeviceToHost, stream));
	}
	HIP(hipStreamSynchronize(stream));
	Words found = trail.get();
	for (u32 turn = 0; turn < TURNS; turn++) {
		cpu_state = stepped(cpu_state, cpu_input);
		if (turn % 3 != 2)
			cpu_input = turn % 3 ? cpu_state : inputs.data[turn];
		right += found[turn] == cpu_state && outputs.data[turn] == (turn % 3 == 2 ? cpu_state : 0);
	}
	return right;
}

NAMED_CHECK(eight_threads)
{
	std::vector<std::thread> threads;
	u32 right[THREADS];

	for (u32 i = 0; i < THREADS; i++)
		threads.emplace_back([&, i] { right[i] = run_turns(i); });
	for (u32 i = 0; i < THREADS; i++) {
		threads[i].join();
		printf("thread %u: %u launches and copies were right\n", i, right[i]);
		EXPECT(right[i] == TURNS);
	}
}
