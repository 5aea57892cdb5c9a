// Each group reverses its part of the data, through LDS.

static void reverse(global uint *data, local uint *lds, uint size)
{
	uint i = __builtin_amdgcn_workitem_id_x();

	data += __builtin_amdgcn_workgroup_id_x() * size;
	lds[i] = data[i];
	__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
	__builtin_amdgcn_s_barrier();
	__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
	data[i] = lds[size - 1 - i];
}

__attribute__((reqd_work_group_size(128, 1, 1)))
kernel void reverse_static(global uint *data)
{
	local uint lds[128];

	reverse(data, lds, 128);
}

kernel void reverse_dynamic(global uint *data, local uint *lds)
{
	reverse(data, lds, __builtin_amdgcn_workgroup_size_x());
}

// Stores where its own LDS and that of its arguments begin.
kernel void lds_layout(global uint *out, local uchar *bytes, local uint4 *vectors)
{
	volatile local uint own[3];

	own[__builtin_amdgcn_workitem_id_x()] = 0;
	out[0] = (uint)(size_t)own;
	out[1] = (uint)(size_t)bytes;
	out[2] = (uint)(size_t)vectors;
}
