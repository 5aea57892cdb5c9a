// c = a + b, for vectors of n floats. Built by cross/kernels.

kernel void vector_add(global const float *a, global const float *b, global float *c, uint n)
{
	uint i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
		 __builtin_amdgcn_workitem_id_x();

	if (i < n)
		c[i] = a[i] + b[i];
}
