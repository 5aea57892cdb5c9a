// A code object that leaves a symbol for the loader to find.

extern __attribute__((visibility("default"))) global uint elsewhere;

kernel void borrow(global uint *out)
{
	*out = elsewhere;
}
