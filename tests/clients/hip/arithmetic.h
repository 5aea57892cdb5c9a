// What each work-item does on its own.

CHECK(division)
{
	auto wide = random_bits<u64>(2000);
	auto narrow = random_bits<i32>(2000);

	SAME(wide, b ? a / b ^ a % b << 7 : 0);
	SAME(wide, b + 1 > 1 ? (i64)a / (i64)b + 3 * ((i64)a % (i64)b) : 0);
	SAME(wide, (u64)(((unsigned __int128)a << 64 | c) / (b | 1)));
	SAME(narrow, (u32)b + 1 > 1 ? a / b ^ a % b : 0);
	AGREE(wide, (u64)__umul64hi(a, b), (u64)((unsigned __int128)a * b >> 64));
}

CHECK(bit_counts)
{
	auto in = random_bits<u64>(1000);

	AGREE(in, (int)(__popcll(a) + 100 * __popc(b)), __builtin_popcountl(a) + 100 * __builtin_popcount(b));
	AGREE(in, (int)(__clzll(a) + 100 * __clz(b)),
	      (a ? __builtin_clzl(a) : 64) + 100 * ((u32)b ? __builtin_clz(b) : 32));
	AGREE(in, (int)(__ffsll((long long)a) + 100 * __ffs((int)b)), __builtin_ffsl(a) + 100 * __builtin_ffs(b));
	AGREE(in, (u64)(__brevll(a) ^ __brev(b)), __builtin_bitreverse64(a) ^ __builtin_bitreverse32(b));
}

// Random bits, so every exponent meets every other, and denormals and overflows are common.
CHECK(floats)
{
	auto in = random_bits<float>(20000);

	SAME(in, a / b);
	SAME(in, sqrtf(a));
	SAME(in, fmaf(a, b, c) - a * c);
	SAME(in, fmodf(a, b));
	SAME(in, rintf(a) + floorf(b));
}

CHECK(doubles)
{
	auto in = random_bits<double>(20000);
	auto integers = random_bits<i64>(1000);

	SAME(in, a / b);
	SAME(in, sqrt(a));
	SAME(in, fma(a, b, c) - a * c);
	SAME(in, (float)a);
	SAME(in, fabs(a) < 0x1p63 ? (i64)a : 0);
	SAME(integers, (double)a + (float)b);
}

// The device library's functions are good to a few units in the last place.
CHECK(functions)
{
	auto floats = uniform<float>(1000, -20, 20);
	auto doubles = uniform<double>(1000, -20, 20);
	auto huge = random_bits<double>(1000);
	auto huge_floats = random_bits<float>(1000);

#define BOTH_SIZES(function, ...) \
	NEAR(floats, function##f(__VA_ARGS__), function##f(__VA_ARGS__), 1e-6); \
	NEAR(doubles, function(__VA_ARGS__), function(__VA_ARGS__), 2e-15)
	BOTH_SIZES(sin, a);
	BOTH_SIZES(tan, a);
	BOTH_SIZES(exp, a);
	BOTH_SIZES(log, a);
	BOTH_SIZES(pow, a * a, b / 2);
	BOTH_SIZES(atan2, a, b);
	BOTH_SIZES(tanh, a);
	BOTH_SIZES(erf, a / 8);
	BOTH_SIZES(cbrt, a);
	NEAR(huge, cos(a), cos(a), 2e-15);
	NEAR(huge_floats, cosf(a), cosf(a), 1e-6);
	NEAR(floats, 2 + __sinf(a) * __cosf(b), 2 + sinf(a) * cosf(b), 1e-5);
	NEAR(floats, __expf(a) * rsqrtf(b * b), expf(a) / fabsf(b), 1e-5);
}

__device__ u32 fma_of_pairs(u32 a, u32 b, u32 c)
{
	__half2 x, y, z;

	memcpy((void *)&x, &a, 4), memcpy((void *)&y, &b, 4), memcpy((void *)&z, &c, 4);
	x = __hfma2(x, __lowhigh2highlow(y), z);
	memcpy(&a, &x, 4);
	return a;
}

f16 fma_of_halves(u16 a, u16 b, u16 c) { return fma(as<f16>(a), as<f16>(b), (double)as<f16>(c)); }

CHECK(halves)
{
	auto in = random_bits<f16>(5000);
	auto pairs = random_bits<u32>(2000);
	auto floats = uniform<float>(2000, -70000, 70000);

	SAME(in, (f16)((f16)(a * b) + c));
	SAME(in, (f16)(a / b));
	SAME(in, (float)a * (float)b + (float)c);
	AGREE(floats, __half2float(__float2half(a / b)) + __half2float(__float2half(c)), (float)(f16)(a / b) + (float)(f16)c);
	AGREE(pairs, as<f16>((u16)fma_of_pairs(a, b, c)), fma_of_halves(a, b >> 16, c));
	AGREE(pairs, as<f16>((u16)(fma_of_pairs(a, b, c) >> 16)), fma_of_halves(a >> 16, b, c >> 16));
}

template <u32 WORDS> BOTH u32 shuffled_array(u32 a, u32 b)
{
	u32 table[WORDS];

	for (u32 i = 0; i < WORDS; i++)
		table[i] = a * i;
	for (u32 i = 0; i < 50; i++, b = b * 69069 + 1)
		table[b % WORDS] += table[(b >> 12) % WORDS] + ((u8 *)table)[b % (4 * WORDS)];
	for (u32 i = 0; i < WORDS; i += 3)
		a = a * 31 + table[i];
	return a;
}

// ROCr keeps the first's scratch. The second's is too much to keep, and is lent for each dispatch.
CHECK(private_arrays)
{
	auto in = random_bits<u32>(200);

	SAME(in, shuffled_array<300>(a, b));
	SAME(in, shuffled_array<3000>(a, b));
	SAME(in, shuffled_array<3001>(a, c));
	SAME(in, shuffled_array<16>(a, b));
}

BOTH u32 collatz(u64 n)
{
	u32 steps = 0;

	for (; n > 1; steps++) {
		if (steps == 300)
			return 0;
		n = n % 2 ? 3 * n + 1 : n / 2;
	}
	return steps;
}

BOTH __attribute__((noinline)) u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) * 3 + fibonacci(n - 2); }
BOTH __attribute__((noinline)) u32 twice(u32 n) { return 2 * n; }

CHECK(divergence)
{
	auto in = random_bits<u32>(500);

	SAME(in, collatz(a));
	SAME(in, (b % 2 ? fibonacci : twice)(a % 9));
}
