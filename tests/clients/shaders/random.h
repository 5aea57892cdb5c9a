/*
 * What the random kernels stand on, as OpenCL C, HIP or C++ for the GPU, and as C for the CPU.
 *
 * A kernel is two functions. Each work-item puts the result of the first in LDS, and after a barrier
 * the second may read any of them. ITEMS, GROUP and WORDS come from the command line.
 */
typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef i16 i16x2 __attribute__((ext_vector_type(2)));
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef u8 u8x4 __attribute__((ext_vector_type(4)));

#if defined(__OPENCL_C_VERSION__)
#define ENTRY kernel
#define DEVICE static
#define GLOBAL global
#define SHARED local
#elif defined(__HIP__)
#define ENTRY extern "C" __attribute__((global))
#define DEVICE static __attribute__((device))
#define GLOBAL
#define SHARED __attribute__((shared))
#elif defined(__AMDGPU__)
#define ENTRY extern "C" __attribute__((amdgpu_kernel, visibility("protected")))
#define DEVICE static
#define GLOBAL
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#else
#define DEVICE static
#define GLOBAL
#endif

#define PARAMETERS u32 group, u32 item, GLOBAL const u32 *in

#ifdef __AMDGPU__
#define KERNEL(name)									\
	ENTRY void name(GLOBAL const u32 *in, GLOBAL u32 *out)				\
	{										\
		SHARED u32 lds[GROUP];							\
		u32 group = __builtin_amdgcn_workgroup_id_x();				\
		u32 item = __builtin_amdgcn_workitem_id_x();				\
											\
		lds[item] = name##_first(group, item, in);				\
		__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");			\
		__builtin_amdgcn_s_barrier();						\
		__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");			\
		name##_second(group, item, in, (const u32 *)lds,			\
			      out + (group * GROUP + item) * (WORDS / ITEMS));		\
	}
#define fma_f16 __builtin_fmaf16
#else
#include <stdio.h>

/* Constructors run in the order of their definitions. */
#define KERNEL(name)									\
	__attribute__((constructor)) static void name(void)				\
	{										\
		run(name##_first, name##_second);					\
	}
#define fma_f16(a, b, c) (f16)__builtin_fma(a, b, c)

/* Reads the input from a file of that name, and prints the output. */
static void run(u32 first(PARAMETERS), void second(PARAMETERS, const u32 *, u32 *))
{
	u32 in[WORDS], out[WORDS] = { 0 }, lds[GROUP];
	FILE *file = fopen("input", "rb");

	if (!file || fread(in, sizeof(in), 1, file) != 1 || fclose(file))
		__builtin_trap();
	for (u32 group = 0; group < ITEMS / GROUP; group++) {
		for (u32 item = 0; item < GROUP; item++)
			lds[item] = first(group, item, in);
		for (u32 item = 0; item < GROUP; item++)
			second(group, item, in, lds, out + (group * GROUP + item) * (WORDS / ITEMS));
	}
	fwrite(out, sizeof(out), 1, stdout);
}

int main(void)
{
	return 0;
}
#endif

#define fma_f32 __builtin_fmaf
#define fma_f64 __builtin_fma

/* Processors may differ on a NaN's bits, so none is let in or out but one quiet one. */
#define CASTS(type, bits, is_nan)							\
	DEVICE type type##_of(u64 from)							\
	{										\
		union { bits b; type x; } u = { (bits)from };				\
		type x = u.x;								\
		return is_nan ? (type)__builtin_nanf("") : x;				\
	}										\
	DEVICE u64 of_##type(type x)							\
	{										\
		union { type x; bits b; } u = { x };					\
		return is_nan ? 1 : u.b;						\
	}

CASTS(f16, u16, x != x)
CASTS(f32, u32, x != x)
CASTS(f64, u64, x != x)

#define VECTOR_CASTS(type)								\
	DEVICE type type##_of(u64 from)							\
	{										\
		union { u32 b; type x; } u = { (u32)from };				\
		return u.x;								\
	}										\
	DEVICE u64 of_##type(type x)							\
	{										\
		union { type x; u32 b; } u = { x };					\
		return u.b;								\
	}

VECTOR_CASTS(u16x2)
VECTOR_CASTS(i16x2)
VECTOR_CASTS(u8x4)

DEVICE f16x2 f16x2_of(u64 from)
{
	f16x2 x = { f16_of(from), f16_of(from >> 16) };
	return x;
}

DEVICE u64 of_f16x2(f16x2 x)
{
	return of_f16(x.x) | of_f16(x.y) << 16;
}
