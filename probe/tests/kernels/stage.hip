// A template, of which one instance takes enough LDS to cost occupancy.

#include "hip.h"

template <int WORDS> __global__ __launch_bounds__(64) void stage(unsigned *data)
{
	__shared__ volatile unsigned staged[WORDS];
	unsigned item = __builtin_amdgcn_workitem_id_x();

	staged[item] = data[item];
	data[item] = staged[63 - item];
}

template __global__ void stage<64>(unsigned *);
template __global__ void stage<8192>(unsigned *);
