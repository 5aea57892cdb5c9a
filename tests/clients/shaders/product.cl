// The benchmark's matrix product, for the GPU and, as C, for the CPU. The input holds A and then B.

#ifdef __OPENCL_C_VERSION__
#define GLOBAL global
#else
#define GLOBAL
#endif

static void element(GLOBAL const float *in, GLOBAL float *out, unsigned index)
{
	unsigned row = index / N % N, column = index % N;
	float sum = 0;

	for (unsigned k = 0; k < N; k++)
		sum = __builtin_fmaf(in[row * N + k], in[(N + k) * N + column], sum);
	out[row * N + column] = sum;
}

#ifdef __OPENCL_C_VERSION__
// A grid of more than N * N does the same work again.
kernel void product(global const float *in, global float *out)
{
	element(in, out, __builtin_amdgcn_workgroup_id_x() * GROUP + __builtin_amdgcn_workitem_id_x());
}
#else
#include <stdio.h>
#include <time.h>

static float in[2 * N * N], out[2 * N * N];

int main(void)
{
	FILE *input = fopen("input", "rb"), *expected = fopen("expected", "wb");
	clock_t start;

	if (!input || !expected || fread(in, sizeof(in), 1, input) != 1)
		return 1;
	start = clock();
	for (unsigned index = 0; index < N * N; index++)
		element(in, out, index);
	printf("product: %f s\n", (double)(clock() - start) / CLOCKS_PER_SEC);
	return fwrite(out, sizeof(out), 1, expected) != 1 || fclose(expected);
}
#endif
