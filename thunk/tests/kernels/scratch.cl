// Private arrays that are indexed at run time, and so live in scratch.

// Work-item i replaces data[i] with i + data[i] % words.
static void look_up(global uint *data, volatile uint *table, uint words)
{
	uint i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
		 __builtin_amdgcn_workitem_id_x();

#pragma nounroll
	for (uint word = 0; word < words; word++)
		table[word] = i + word;
	data[i] = table[data[i] % words];
}

kernel void scratch_small(global uint *data)
{
	volatile uint table[16];

	look_up(data, table, 16);
}

kernel void scratch_large(global uint *data)
{
	volatile uint table[128];

	look_up(data, table, 128);
}
