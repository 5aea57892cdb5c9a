// What the Orion O6 report ran: sixteen threads each store their index. It prints the last.
#include <hip/hip_runtime.h>
#include <stdio.h>

__global__ void store_index(int *data) { data[threadIdx.x] = threadIdx.x; }

int main()
{
	int *device, data[16];

	if (hipMalloc(&device, sizeof(data)) != hipSuccess)
		return 1;
	store_index<<<1, 16>>>(device);
	if (hipGetLastError() != hipSuccess ||
	    hipMemcpy(data, device, sizeof(data), hipMemcpyDeviceToHost) != hipSuccess)
		return 1;
	printf("data[15] = %d\n", data[15]);
	return hipFree(device) != hipSuccess;
}
