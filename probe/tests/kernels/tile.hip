// Reverses a tile that it keeps in registers. With a large TILE there are too few of them.

#include "hip.h"

__global__ __launch_bounds__(1024) void reverse(volatile float *data)
{
	float tile[TILE];

	data += __builtin_amdgcn_workitem_id_x() * TILE;
#pragma unroll
	for (int i = 0; i < TILE; i++)
		tile[i] = data[i];
#pragma unroll
	for (int i = 0; i < TILE; i++)
		data[i] = tile[TILE - 1 - i];
}
