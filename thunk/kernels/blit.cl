// Copies and fills on the AQL queue, for where a copy engine cannot do them. Built by cross/kernels.
//
// The grid has `stride` work-items, and each moves every `stride`th unit. A unit has 1 or 4 bytes,
// or in a copy 16.

#define GROUP 256
#define BLIT kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

typedef union {
	uchar bytes[64];
	uint words[16];
} Pattern;

static uint item(void)
{
	return __builtin_amdgcn_workgroup_id_x() * GROUP + __builtin_amdgcn_workitem_id_x();
}

static void move(global void *to, global const void *from, ulong i, uint unit)
{
	if (unit == 16)
		((global uint4 *)to)[i] = ((global const uint4 *)from)[i];
	else if (unit == 4)
		((global uint *)to)[i] = ((global const uint *)from)[i];
	else
		((global uchar *)to)[i] = ((global const uchar *)from)[i];
}

BLIT copy(global void *to, global const void *from, ulong units, uint stride, uint unit)
{
	for (ulong i = item(); i < units; i += stride)
		move(to, from, i, unit);
}

// The bytes from one row to the next, and from one layer to the next.
typedef struct {
	ulong row, layer;
} Pitches;

typedef struct {
	uint x, y, z;
} Extent;

// Here the grid has three dimensions, and so has the stride. A group is `across` by `down`.
kernel __attribute__((amdgpu_flat_work_group_size(GROUP, GROUP))) void
copy_box(global uchar *to, Pitches out, global const uchar *from, Pitches in, Extent units,
	 Extent stride, uint across, uint down, uint unit)
{
	uint left = __builtin_amdgcn_workgroup_id_x() * across + __builtin_amdgcn_workitem_id_x();
	uint top = __builtin_amdgcn_workgroup_id_y() * down + __builtin_amdgcn_workitem_id_y();

	for (ulong z = __builtin_amdgcn_workgroup_id_z(); z < units.z; z += stride.z)
		for (ulong y = top; y < units.y; y += stride.y)
			for (ulong x = left; x < units.x; x += stride.x)
				move(to + z * out.layer + y * out.row,
				     from + z * in.layer + y * in.row, x, unit);
}

// The pattern has `period` units, and `stride` is a multiple of that.
BLIT fill(global void *to, Pattern pattern, uint period, ulong units, uint stride, uint unit)
{
	uint place = item() % period;
	uint value = unit == 4 ? pattern.words[place] : pattern.bytes[place];

	for (ulong i = item(); i < units; i += stride)
		if (unit == 4)
			((global uint *)to)[i] = value;
		else
			((global uchar *)to)[i] = value;
}
