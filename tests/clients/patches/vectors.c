/* Compiles, as C, C++ or HIP, only if HIP's char vectors are signed. */
#include <assert.h>
#include <hip/amd_detail/amd_hip_vector_types.h>

#define IS_SIGNED(vector) \
	static_assert((__typeof__(((vector *)0)->x))-1 < 0, #vector " is unsigned")

IS_SIGNED(char1);
IS_SIGNED(char2);
IS_SIGNED(char3);
IS_SIGNED(char4);

#ifdef __HIP__
#include <hip/hip_runtime.h>

#ifdef __x86_64__
static_assert(__is_same(char4, HIP_vector_type<char, 4>), "x86's mangled names have changed");
#endif

/* What names the element's type must have followed it. */
__device__ float use(texture<char4> raw, texture<char4, 1, hipReadModeNormalizedFloat> scaled)
{
	char4 texel = tex1Dfetch(raw, 0);

	return amd_mixed_dot(texel, make_char4(-1, -2, -3, -4), 0, false) + tex1Dfetch(scaled, 0).x;
}
#endif
