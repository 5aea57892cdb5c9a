// Globals of each kind: initialised, zeroed, constant, and pointers that need relocating.

// A pointer to a protected symbol gets R_AMDGPU_RELATIVE64, and to a default one R_AMDGPU_ABS64.
#define PROTECTED __attribute__((visibility("protected")))
#define DEFAULT __attribute__((visibility("default")))

DEFAULT global uint table[4] = { 10, 20, 30, 40 };
PROTECTED global uint total;
PROTECTED global uint *global source = &table[2];
PROTECTED global uint *global sink = &total;
PROTECTED constant uint primes[4] = { 2, 3, 5, 7 };

kernel void accumulate(uint prime)
{
	*sink += *source + primes[prime];
}
