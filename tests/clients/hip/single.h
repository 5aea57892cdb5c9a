// Single instructions that the random kernels do not reach, each against C.

// %0 is the result, which starts as c. %1, %2 and %3 are a, b and c.
#define VECTOR(type, text) \
	({ \
		auto result = c; \
		asm(text : "+&v"(result) : "v"(a), "v"(b), "v"(c)); \
		as<type>(result); \
	})
#define WORD(text, ...) AGREE(words, VECTOR(u32, text), (u32)(__VA_ARGS__))
#define FLOAT(text, ...) AGREE(floats, VECTOR(float, text), (float)(__VA_ARGS__))

BOTH u32 pair(u16 low, u16 high) { return low | high << 16; }
BOTH f16 low(u32 word) { return as<f16>((u16)word); }
BOTH f16 high(u32 word) { return as<f16>((u16)(word >> 16)); }
u32 halves(double low, double high) { return pair(as<u16>((f16)low), as<u16>((f16)high)); }

u32 byte_distances(u32 a, u32 b, bool skips_zeros)
{
	u32 sum = 0;

	for (; a | b; a >>= 8, b >>= 8)
		sum += skips_zeros && !(u8)b ? 0 : abs((u8)a - (u8)b);
	return sum;
}

CHECK(vector_integers)
{
	auto words = random_bits<u32>(300);

	WORD("v_alignbyte_b32 %0, %1, %2, 3", ((u64)a << 32 | b) >> 24);
	WORD("v_bfm_b32 %0, %1, %2", ((1u << a % 32) - 1) << b % 32);
	WORD("v_minmax_i32 %0, %1, %2, %3", std::max<i32>(std::min<i32>(a, b), c));
	WORD("v_minmax_u32 %0, %1, %2, %3", std::max(std::min(a, b), c));
	WORD("v_sad_u8 %0, %1, %2, %3", byte_distances(a, b, false) + c);
	WORD("v_sad_hi_u8 %0, %1, %2, %3", (byte_distances(a, b, false) << 16) + c);
	WORD("v_msad_u8 %0, %1, %2, %3", byte_distances(a, b, true) + c);
	WORD("v_sad_u16 %0, %1, %2, %3", abs((u16)a - (u16)b) + abs(int(a >> 16) - int(b >> 16)) + c);
	WORD("v_lerp_u8 %0, %1, %2, 0", (a & b) + ((a ^ b) >> 1 & 0x7f7f7f7f));
	WORD("v_cvt_pk_u16_u32 %0, %1, %2", pair(std::min(a, 65535u), std::min(b, 65535u)));
	WORD("v_cvt_pk_i16_i32 %0, %1, %2", pair(std::clamp<i32>(a, -32768, 32767), std::clamp<i32>(b, -32768, 32767)));
	WORD("v_pk_mad_i16 %0, %1, %2, %3 op_sel:[1,0,0] op_sel_hi:[0,1,1]", pair((a >> 16) * b + c, a * (b >> 16) + (c >> 16)));
	WORD("v_mad_i32_i24 %0, %1, %2, %3 clamp",
	     std::clamp<i64>((i64)(i32(a << 8) >> 8) * (i32(b << 8) >> 8) + (i32)c, INT32_MIN, INT32_MAX));
}

CHECK(vector_floats)
{
	auto floats = uniform<float>(300, -300, 300);
	std::vector<u32> words;

	for (size_t i = 0; i < floats.size(); i += 2)
		words.push_back(halves(floats[i] / 30, floats[i + 1] / 30));
	FLOAT("v_subrev_f32 %0, %1, %2", b - a);
	FLOAT("v_fract_f32 %0, %1", a - floorf(a));
	FLOAT("v_min3_f32 %0, %1, %2, %3", std::min({ a, b, c }));
	FLOAT("v_med3_f32 %0, %1, %2, %3", std::clamp(a, std::min(b, c), std::max(b, c)));
	FLOAT("v_minmax_f32 %0, %1, -%2, |%3|", std::max(std::min(a, -b), fabsf(c)));
	FLOAT("v_mul_dx9_zero_f32 %0, %1, %2", a * b);
	AGREE(floats, VECTOR(i32, "v_cvt_floor_i32_f32 %0, %1"), (i32)floorf(a));
	AGREE(floats, VECTOR(i32, "v_cvt_nearest_i32_f32 %0, %1"), (i32)floor(a + 0.5));
	AGREE(floats, VECTOR(u32, "v_cvt_pk_i16_f32 %0, %1, %2"), pair((int16_t)a, (int16_t)b));
	AGREE(floats, VECTOR(u32, "v_cvt_pk_rtz_f16_f32 %0, %1, %2"),
	      halves(as<float>(as<u32>(a) & ~0x1fff), as<float>(as<u32>(b) & ~0x1fff)));
	AGREE(floats, VECTOR(u32, "v_cvt_pk_rtz_f16_f32 %0, %1, -%1 clamp"),
	      fabsf(a) >= 1 ? halves(a > 0, a < 0) : as<u16>((f16)as<float>(as<u32>(a) & 0x7fffe000)) << (a < 0 ? 16 : 0));
	WORD("v_pk_fmac_f16 %0, %1, %2", halves(fma(low(a), low(b), (double)low(c)), fma(high(a), high(b), (double)high(c))));
	AGREE(words, as<u32>(f16x2{ low(c), (f16)__builtin_fmaf16(high(a), -low(b), high(c)) }),
	      halves(low(c), fma(high(a), -low(b), (double)high(c))));
	WORD("v_fma_mixhi_f16 %0, %1, -%2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]", halves(low(c), fmaf(high(a), -low(b), 1)));
	WORD("v_dot2_f32_f16 %0, %1, %2, 2.0 neg_hi:[0,1,0]", as<u32>(float((double)low(a) * low(b) - (double)high(a) * high(b) + 2)));
	AGREE(words, as<u32>(f16x2{ -high(a), low(b) + (f16)1 }), halves(-high(a), low(b) + 1.0));
	AGREE(words, AMD(fmed3h)(low(a), low(b), high(c)), std::clamp(low(a), std::min(low(b), high(c)), std::max(low(b), high(c))));
	AGREE(words, AMD(fracth)(low(a)), std::min<f16>(low(a) - floor((double)low(a)), 0x1.ffcp-1));
	AGREE(words, __builtin_ldexpf16(low(a), b % 32 - 20), (f16)ldexp((double)low(a), b % 32 - 20));
	NEAR(words, __builtin_exp2f16(low(a)), (f16)exp2((double)low(a)), 1e-3);
	NEAR(words, __builtin_log2f16(low(a)), (f16)log2((double)low(a)), 1e-3);
	NEAR(words, (f16)(2 + AMD(sinh)(low(a))), (f16)(2 + sin(2 * M_PI * low(a))), 1e-3);
}

// The scalar unit takes each lane's values in turn. SCC starts as c's lowest bit, and is added to the
// result.
#define SCALAR(text, ...) \
	AGREE(words, ({ \
		      u32 own = 0; \
		      for (u32 lane = 0; lane < 32; lane++) { \
			      u32 result, x, y, scc; \
			      asm volatile("v_readfirstlane_b32 %3, %7\n v_readlane_b32 %0, %6, %3\n" \
					   "v_readlane_b32 %1, %4, %3\n v_readlane_b32 %2, %5, %3\n" \
					   "s_bitcmp1_b32 %0, 0\n" text "\n s_cselect_b32 %3, 1, 0" \
					   : "=&s"(result), "=&s"(x), "=&s"(y), "=&s"(scc) \
					   : "v"(a), "v"(b), "v"(c), "v"(lane) \
					   : "scc"); \
			      own = threadIdx.x % 32 == lane ? result + scc : own; \
		      } \
		      own; \
	      }), \
	      (u32)(__VA_ARGS__))

// As SCALAR has it, for an instruction that sets SCC unless its result is zero.
u32 tested(u32 result) { return result + (result != 0); }

CHECK(scalars)
{
	auto words = random_bits<u32>(192);

	SCALAR("s_absdiff_i32 %0, %1, %2", tested((i32)(a - b) < 0 ? b - a : a - b));
	SCALAR("s_nand_b32 %0, %1, %2", tested(~(a & b)));
	SCALAR("s_xnor_b32 %0, %1, %2", tested(~(a ^ b)));
	SCALAR("s_bcnt0_i32_b32 %0, %1", tested(__builtin_popcount(~a)));
	SCALAR("s_wqm_b32 %0, %1", tested(((a | a >> 1 | a >> 2 | a >> 3) & 0x11111111) * 15));
	SCALAR("s_bfm_b32 %0, %1, %2", (((1u << a % 32) - 1) << b % 32) + c % 2);
	SCALAR("s_bitset0_b32 %0, %1", (c & ~(1u << a % 32)) + c % 2);
	SCALAR("s_cmov_b32 %0, %1", c % 2 ? a + 1 : c);
	SCALAR("s_cmovk_i32 %0, -2", c % 2 ? -1 : c);
	SCALAR("s_cmpk_le_i32 %0, -3", c + ((i32)c <= -3));
	SCALAR("s_cmpk_ge_u32 %0, 0x8000", c + (c >= 0x8000));
	SCALAR("s_lshl3_add_u32 %0, %1, %2", a * 8 + b + (a * 8ul + b > ~0u));
	SCALAR("s_pack_hh_b32_b16 %0, %1, %2", pair(a >> 16, b >> 16) + c % 2);
	SCALAR("s_pack_lh_b32_b16 %0, %1, %2", pair(a, b >> 16) + c % 2);
}

// A work-item has 16 bytes of LDS here, and as many 512 and 1,024 bytes further on.
__device__ u32 own_lds()
{
	__shared__ u64 words[3 * 1536 / 8];

	asm volatile("" : : "v"(words) : "memory");
	return (u32)(u64)&words[threadIdx.x % 32 * 2] + threadIdx.x / 32 * 1536;
}

// %0 is the result, which starts as c. %1 is the address, and %2 and %3 are a and b.
#define LDS(in, text, ...) \
	AGREE(in, ({ \
		      asm volatile(text "\n s_waitcnt lgkmcnt(0)" : "+&v"(c) : "v"(own_lds()), "v"(a), "v"(b) : "memory"); \
		      c; \
	      }), \
	      (decltype(c))(__VA_ARGS__))

// As arguments, these are loaded 8 and 16 at a time.
struct Words {
	u32 eight[8], sixteen[16];
};

__global__ void weigh(Words words, u32 *sum)
{
	for (u32 i = 0; i < 24; i++)
		*sum = *sum * 3 + (i < 8 ? words.eight[i] : words.sixteen[i - 8]);
}

CHECK(loads_and_stores)
{
	auto words = random_bits<u32>(192);
	auto longs = random_bits<u64>(192);
	Device<u32> sum(1);
	Words arguments;

	LDS(words, "ds_store_b32 %1, %2\n ds_load_i8 %0, %1 offset:1", (int8_t)(a >> 8));
	LDS(words, "ds_store_b32 %1, %2\n ds_load_i16 %0, %1 offset:2", (i32)a >> 16);
	LDS(words, "ds_store_b16 %1, %2\n ds_load_u16 %0, %1", (u16)a);
	LDS(words, "ds_store_b16_d16_hi %1, %2\n ds_load_u16_d16 %0, %1", pair(a >> 16, c >> 16));
	LDS(words, "ds_store_b32 %1, %2\n ds_load_u16_d16_hi %0, %1", pair(c, a));
	LDS(words, "ds_store_b32 %1, %2\n ds_load_i8_d16_hi %0, %1", pair(c, (int8_t)a));
	LDS(words, "ds_store_2addr_stride64_b32 %1, %2, %3 offset1:2\n ds_load_b32 %0, %1 offset:512", b);
	LDS(longs, "ds_store_2addr_b64 %1, %2, %3 offset0:1\n ds_load_b64 %0, %1 offset:8", a);
	LDS(longs, "ds_store_2addr_stride64_b64 %1, %2, %3 offset1:2\n ds_load_b64 %0, %1 offset:1024", b);
	LDS(longs, "ds_store_b64 %1, %2 offset:512\n ds_store_b64 %1, %3\n ds_load_2addr_stride64_b32 %0, %1 offset0:2",
	    b << 32 | (u32)a);

	memcpy(&arguments, words.data(), sizeof(arguments));
	weigh<<<1, 1>>>(arguments, sum.data);
	EXPECT(sum.get()[0] == std::accumulate(&words[0], &words[24], 0u, [](u32 sum, u32 word) { return sum * 3 + word; }));
}

template <class T> __device__ T global_words[1024];

// What an atomic returns and what it leaves, in LDS and in memory.
template <class T, class F> __device__ T in_both(T first, F atomic)
{
	__shared__ T words[96];
	T *shared = &words[threadIdx.x], *global = &global_words<T>[blockIdx.x * 96 + threadIdx.x];

	*shared = *global = first;
	__threadfence();
	bool is_right = atomic(shared) == first && atomic(global) == first;
	__threadfence();
	return is_right && *(volatile T *)shared == *(volatile T *)global ? *(volatile T *)shared : 12345;
}

__device__ __attribute__((noinline)) u32 add_anywhere(u32 *word, u32 value)
{
	return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

#define ATOMIC(in, operation, ...) \
	AGREE(in, in_both(a, [=](auto *word) { \
		      return __hip_atomic_##operation(word, b, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); \
	      }), (decltype(a))(__VA_ARGS__))
#define ATOMICS(in) \
	ATOMIC(in, fetch_add, (u64)a + b); \
	ATOMIC(in, fetch_sub, (u64)a - b); \
	ATOMIC(in, fetch_and, a & b); \
	ATOMIC(in, fetch_or, a | b); \
	ATOMIC(in, fetch_xor, a ^ b); \
	ATOMIC(in, exchange, b); \
	EXTREMES(in)
#define EXTREMES(in) \
	ATOMIC(in, fetch_min, std::min(a, b)); \
	ATOMIC(in, fetch_max, std::max(a, b))

CHECK(returning_atomics)
{
	auto words = random_bits<u32>(192);
	auto longs = random_bits<u64>(192);
	auto ints = random_bits<i32>(192);
	auto signed_longs = random_bits<i64>(192);
	auto floats = uniform<float>(192, -9, 9);
	auto doubles = uniform<double>(192, -9, 9);

	ATOMICS(words);
	ATOMICS(longs);
	EXTREMES(ints);
	EXTREMES(signed_longs);
	EXTREMES(floats);
	EXTREMES(doubles);
	ATOMIC(floats, fetch_add, a + b);
	AGREE(words, (c = add_anywhere(&a, b), c ^ a), a ^ (a + b));
}
