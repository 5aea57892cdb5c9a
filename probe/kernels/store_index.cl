// Each work-item stores its global index at that index. Built by cross/kernels.

kernel void store_index(global uint *out)
{
	uint i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
		 __builtin_amdgcn_workitem_id_x();

	out[i] = i;
}
