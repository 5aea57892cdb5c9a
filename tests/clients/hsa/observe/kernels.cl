// The observer's kernels. Each takes the same arguments, runs in groups of 64, and needs no hidden ones.

#define KERNEL(name) kernel void name(global uint *to, global const uint *from, uint number)
#define LOCAL_ID __builtin_amdgcn_workitem_id_x()
#define ID (__builtin_amdgcn_workgroup_id_x() * 64 + LOCAL_ID)
#define EXPORTED __attribute__((visibility("default")))

#ifdef BORROWING

extern EXPORTED global uint elsewhere;

KERNEL(borrow)
{
	*to = elsewhere;
}

#else

EXPORTED global uint table[4] = { 10, 20, 30, 40 };
EXPORTED global uint total;
EXPORTED global uint *global third = &table[2];
EXPORTED constant uint primes[4] = { 2, 3, 5, 7 };

KERNEL(accumulate)
{
	*to = total += *third + primes[number];
}

KERNEL(scale)
{
	to[ID] = from[ID] * number;
}

KERNEL(reverse)
{
	local uint shared[64];

	shared[LOCAL_ID] = from[ID];
	__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
	__builtin_amdgcn_s_barrier();
	__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
	to[ID] = shared[63 - LOCAL_ID];
}

// An array that is indexed at run time lives in scratch.
#define SCRATCH(words)                                                    \
	KERNEL(scratch_##words)                                           \
	{                                                                 \
		volatile uint own[words];                                 \
		_Pragma("nounroll") for (uint i = 0; i < words; i += 15)  \
			own[i] = ID + i;                                  \
		to[ID] = own[from[ID] % (words / 15) * 15];               \
	}

SCRATCH(16)
SCRATCH(256)
SCRATCH(4096)
SCRATCH(30000)

KERNEL(dynamic_stack)
{
	volatile private uint *own = (volatile private uint *)__builtin_alloca(4 * number);

	own[number - 1] = number;
	*to = own[number - 1];
}

KERNEL(trap)
{
	__builtin_trap();
}

KERNEL(illegal)
{
	__asm volatile(".long 0xbfff0001");
}

#endif
