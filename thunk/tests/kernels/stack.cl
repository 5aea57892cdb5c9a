// A kernel whose stack the compiler cannot bound.

kernel void dynamic_stack(global uint *out, uint words)
{
	volatile private uint *table = (volatile private uint *)__builtin_alloca(4 * words);

	table[words - 1] = words;
	*out = table[words - 1];
}
