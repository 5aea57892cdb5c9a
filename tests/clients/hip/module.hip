// What api.hip loads and unloads: a kernel, and variables with and without a first value.
#include <hip/hip_runtime.h>

__device__ unsigned addend = 7;
__device__ unsigned launches;

extern "C" __global__ void add(unsigned *data)
{
	data[threadIdx.x] += addend + launches;
	__syncthreads();
	if (threadIdx.x == 0)
		launches++;
}
