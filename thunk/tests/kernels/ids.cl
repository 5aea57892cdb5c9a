// What a kernel is told about its place in the grid.

// Each work-item stores its group's ids and its own, in a grid that is width by height by any depth.
kernel void ids(global uint *out, uint width, uint height)
{
	uint gx = __builtin_amdgcn_workgroup_id_x(), ix = __builtin_amdgcn_workitem_id_x();
	uint gy = __builtin_amdgcn_workgroup_id_y(), iy = __builtin_amdgcn_workitem_id_y();
	uint gz = __builtin_amdgcn_workgroup_id_z(), iz = __builtin_amdgcn_workitem_id_z();
	uint x = gx * __builtin_amdgcn_workgroup_size_x() + ix;
	uint y = gy * __builtin_amdgcn_workgroup_size_y() + iy;
	uint z = gz * __builtin_amdgcn_workgroup_size_z() + iz;

	out += 2 * ((z * height + y) * width + x);
	out[0] = gx | gy << 8 | gz << 16;
	out[1] = ix | iy << 8 | iz << 16;
}

// Copies the hidden arguments that describe the grid: the global offsets in version 4, and from
// version 5 everything up to the number of dimensions.
kernel void hidden(global uint *out)
{
	constant uint *hidden = (constant uint *)__builtin_amdgcn_implicitarg_ptr();

#pragma unroll
	for (int i = 0; i < (VERSION == 4 ? 6 : 17); i++)
		out[i] = hidden[i];
}

// Reads the address of the hostcall buffer, as printf and malloc do.
kernel void hostcall(global ulong *out)
{
	*out = ((constant ulong *)__builtin_amdgcn_implicitarg_ptr())[VERSION == 4 ? 3 : 10];
}
