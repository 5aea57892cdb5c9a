// Kernels for kfd-thunk that use AMD's device library. In each, the work-item with the index `chosen`
// does what the name says, and then all store their index.

#include <hip/hip_runtime.h>

#include <cassert>

extern "C" __device__ void __ockl_grid_sync(void);

#define KERNEL(name, statement) \
	extern "C" __global__ void name(unsigned *out, unsigned chosen) \
	{ \
		unsigned i = blockIdx.x * blockDim.x + threadIdx.x; \
		if (i == chosen) { \
			statement; \
		} \
		out[i] = i; \
	}

__device__ void *volatile allocated;

KERNEL(asserts, assert(i != chosen))
KERNEL(prints, printf("item %u of block %u: %.2f %s\n", i, (unsigned)blockIdx.x, i / 2.0, i % 2 ? "odd" : "even"))
KERNEL(allocates, allocated = malloc(16))
KERNEL(aborts, abort())
KERNEL(syncs_grid, __ockl_grid_sync())

// Volatile, or the compiler would run the constructor itself.
__device__ volatile unsigned constructions;

struct Counted {
	__device__ Counted() { constructions = constructions + 1; }
};

// It takes -fgpu-allow-device-init.
__device__ Counted counted;
