// HIP, without its headers: a mangled name, a device variable and `extern __shared__`.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

__device__ unsigned factor = 3;

__global__ void scale(unsigned *data)
{
	extern __shared__ volatile unsigned staged[];
	unsigned item = __builtin_amdgcn_workitem_id_x();
	unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + item;

	staged[item] = data[i];
	data[i] = staged[item] * factor;
}
