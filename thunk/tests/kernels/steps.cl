// Work whose result shows the order in which it ran.

static uint item(void)
{
	return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
	       __builtin_amdgcn_workitem_id_x();
}

kernel void scale_add(global uint *data, uint factor, uint term)
{
	data[item()] = data[item()] * factor + term;
}

kernel void swap_halves(global uint4 *data)
{
	data[item()] = data[item()].zwxy;
}

typedef struct {
	uint words[1000];
} Page;

kernel void add_from_page(global uint *sum, Page page)
{
	*sum += page.words[0] + page.words[999];
}

// Spins until the CPU sets the word.
kernel void wait(volatile global uint *go)
{
	while (!*go)
		__builtin_amdgcn_s_sleep(1);
}
