// Kernels that stop their queue, and one that only looks as if it would.

#define NOWHERE 0x0bad000000000000ul

kernel void aborts(global uint *out)
{
	*out = 1;
	__builtin_trap();
}

// What is left of an abort on gfx11.0, whose privileged waves pass over `s_trap 2`.
kernel void aborts_by_message(global uint *out)
{
	uint doorbell = __builtin_amdgcn_s_sendmsg_rtn(0x80) & 0x3ff;

	__builtin_amdgcn_s_sendmsg(1, doorbell | 0x400);
	for (;;)
		__asm volatile("s_sethalt 5");
}

kernel void breaks(global uint *out)
{
	__asm volatile("s_nop 0\n s_trap 7");
}

kernel void is_illegal(global uint *out)
{
	__asm volatile("s_nop 0\n s_nop 0\n .long 0xbfff0001");
}

static __attribute__((noinline)) void store(volatile global uint *to)
{
	*to = 1;
}

kernel void violates(global uint *out)
{
	store((global uint *)((ulong)out | NOWHERE));
}

// It never returns in AMD's device library, either.
static __attribute__((noinline)) void __assert_fail(global uint *out)
{
	for (;;)
		*(volatile global uint *)out = 1;
}

kernel void asserts(global uint *out)
{
	if (out)
		__assert_fail(out);
}

// The flags of a comparison must survive the handler.
kernel void debugs(global uint *out)
{
	uint equal;

	__asm volatile("s_cmp_eq_u32 1, 1\n s_trap 3\n s_cselect_b32 %0, 7, 9" : "=s"(equal) : : "scc");
	out[__builtin_amdgcn_workitem_id_x()] = equal;
}
