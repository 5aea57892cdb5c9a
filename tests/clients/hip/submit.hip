// Times HIP's calls for submitting work, as tests/clients/speed/stream.rs does kfd-thunk's. That
// program loads this file's kernel.
//
//   submit launch N    launches the kernel, in bursts of N
//   submit replay N    launches a graph of N such kernels
//
// With `poll` after N, it polls between bursts, so that its thread never sleeps.

#include <hip/hip_runtime.h>

#include <cstdlib>
#include <cstring>

#define TIMING_CLOCK CLOCK_THREAD_CPUTIME_ID
#include "../timing.h"

extern "C" __global__ void add(const unsigned *a, const unsigned *b, unsigned *sum, unsigned n)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < n)
		sum[i] = a[i] + b[i];
}

static hipStream_t stream;
static hipGraphExec_t replayable;
static unsigned *one, *sum, n = 1;
static bool polls;

static void check(hipError_t error)
{
	if (error != hipSuccess) {
		fprintf(stderr, "%s\n", hipGetErrorString(error));
		exit(1);
	}
}

static void launch()
{
	void *arguments[] = { &sum, &one, &sum, &n };

	check(hipLaunchKernel((const void *)add, dim3(1), dim3(1), arguments, 0, stream));
}

static void replay()
{
	check(hipGraphLaunch(replayable, stream));
}

static void settle()
{
	while (polls && hipStreamQuery(stream) == hipErrorNotReady)
		;
	check(hipStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
	unsigned kernels = argc >= 3 ? atoi(argv[2]) : 0, total;
	hipGraph_t graph;

	setlinebuf(stdout);
	polls = argc == 4;
	check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	check(hipMalloc(&one, sizeof(*one)));
	check(hipMalloc(&sum, sizeof(*sum)));
	check(hipMemsetD32Async(one, 1, 1, stream));
	check(hipMemsetD32Async(sum, 0, 1, stream));
	if (kernels && !strcmp(argv[1], "launch")) {
		measure(kernels, launch, settle);
	} else if (kernels && !strcmp(argv[1], "replay")) {
		check(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
		for (unsigned i = 0; i < kernels; i++)
			launch();
		check(hipStreamEndCapture(stream, &graph));
		check(hipGraphInstantiate(&replayable, graph, nullptr, nullptr, 0));
		measure(1, replay, settle);
	} else {
		return 2;
	}
	settle();
	check(hipMemcpy(&total, sum, sizeof(total), hipMemcpyDeviceToHost));
	return total != 2 * BURSTS * kernels;
}
