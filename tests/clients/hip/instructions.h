// Instructions that only a builtin asks for, each against what the compiler's documentation says.

#define AMD(name) __builtin_amdgcn_##name

using f16x2 = f16 __attribute__((ext_vector_type(2)));
using f16x16 = f16 __attribute__((ext_vector_type(16)));
using f32x8 = float __attribute__((ext_vector_type(8)));
using i32x4 = int __attribute__((ext_vector_type(4)));
using i32x8 = int __attribute__((ext_vector_type(8)));

i64 dot(u32 a, bool is_a_signed, u32 b, bool is_b_signed, int width)
{
	auto element = [=](u32 word, bool is_signed, int first) {
		i64 value = word >> first & ((1 << width) - 1);
		return is_signed && value >> (width - 1) ? value - (1 << width) : value;
	};
	i64 sum = 0;

	for (int first = 0; first < 32; first += width)
		sum += element(a, is_a_signed, first) * element(b, is_b_signed, first);
	return sum;
}

// Halves that are small integers, so that no sum is rounded.
BOTH f16x2 small_pair(u32 bits) { return f16x2{ (f16)(int(bits % 16) - 8), (f16)(int(bits / 16 % 16) - 8) }; }

float small_dot(u32 a, u32 b) { return small_pair(a).x * small_pair(b).x + small_pair(a).y * small_pair(b).y; }

CHECK(dot_products)
{
	auto in = random_bits<u32>(500);

	AGREE(in, AMD(udot4)(a, b, c, false), (u32)(dot(a, false, b, false, 8) + c));
	AGREE(in, AMD(udot8)(a, b, c, true), (u32)std::min<i64>(dot(a, false, b, false, 4) + c, ~0u));
	AGREE(in, AMD(sudot4)(true, a, true, b, c, false), (i32)(dot(a, true, b, true, 8) + c));
	AGREE(in, AMD(sudot8)(false, a, true, b, c, false), (i32)(dot(a, false, b, true, 4) + c));
	AGREE(in, AMD(fdot2)(small_pair(a), -small_pair(b), c % 999, false) + 0.5f, c % 999 + 0.5f - small_dot(a, b));
	AGREE(in, AMD(fdot2)(small_pair(a), small_pair(b), c % 999, false) + 0.5f, c % 999 + 0.5f + small_dot(a, b));
	AGREE(in, AMD(perm)(a, b, c & 0x07070707), ({
		      u32 word = 0;
		      for (int first = 0; first < 32; first += 8)
			      word |= (u8)(((u64)a << 32 | b) >> (c >> first & 7) * 8) << first;
		      word;
	      }));
}

// Lane 5 is off, so what reads it gets zero or keeps the old value of 99.
__global__ void cross_lanes(u32 (*out)[32])
{
	u32 lane = threadIdx.x, own = 100 + lane;

	if (lane == 5)
		return;
	out[0][lane] = AMD(update_dpp)(99, own, 0x1b, 15, 15, false);	// quad_perm:[3,2,1,0]
	out[1][lane] = AMD(update_dpp)(99, own, 0x102, 15, 15, false);	// row_shl:2
	out[2][lane] = AMD(update_dpp)(99, own, 0x113, 15, 15, true);	// row_shr:3
	out[3][lane] = AMD(update_dpp)(99, own, 0x121, 2, 5, true);	// row_ror:1
	out[4][lane] = own + AMD(update_dpp)(0, own, 0x164, 15, 15, true); // row_xmask:4
	out[5][lane] = AMD(mov_dpp8)(own, 001234567);
	out[6][lane] = AMD(permlanex16)(99, own, 0x76543210, 0xfedcba98, false, false);
	out[7][lane] = AMD(permlane16)(99, own, 0x89abcdef, 0x01234567, false, true);
	out[8][lane] = AMD(ds_swizzle)(own, 3 << 10 | 0x1f);
	out[9][lane] = AMD(ds_permute)(4 * (lane + 7), own);
	out[10][lane] = AMD(readlane)(own, 17) + 1000 * AMD(readfirstlane)(own);
}

CHECK(lanes)
{
	Device<u32> result(11 * 32);

	cross_lanes<<<1, 32>>>((u32(*)[32])result.data);
	auto out = result.get();
	for (u32 lane = 0; lane < 32; lane++) {
		auto of = [](u32 other, u32 otherwise) { return other == 5 ? otherwise : 100 + other; };
		u32 in_row = lane % 16;
		u32 expected[] = {
			of(lane ^ 3, 99),
			in_row < 14 ? of(lane + 2, 99) : 99,
			in_row >= 3 ? of(lane - 3, 0) : 0,
			lane >= 16 && lane / 4 % 2 == 0 ? of(16 + (lane + 15) % 16, 0) : 99,
			100 + lane + of(lane ^ 4, 0),
			of(lane ^ 7, 0),
			of(lane ^ 16, 99),
			of(lane ^ 15, 0),
			of(lane ^ 3, 0),
			of((lane + 25) % 32, 0),
			100117,
		};
		for (u32 row = 0; row < 11 && lane != 5; row++)
			if (!EXPECT(out[32 * row + lane] == expected[row]))
				return (void)printf("in row %u, lane %u\n", row, lane);
	}
}

// The matrices are by rows. Each lane gives a row of A and a column of B, and gets half a column.
__global__ void matrix_products(const int8_t (*a)[16], const int8_t (*b)[16], int (*out)[16][16])
{
	u32 own = threadIdx.x % 16;
	int8_t bytes[2][16];
	f16x16 row, column, halves = 1;

	for (u32 k = 0; k < 16; k++) {
		row[k] = bytes[0][k] = a[own][k];
		column[k] = bytes[1][k] = b[k][own];
	}
	f32x8 floats = AMD(wmma_f32_16x16x16_f16_w32)(row, column, (f32x8)1);
	halves = AMD(wmma_f16_16x16x16_f16_w32)(row, column, halves, true);
	i32x8 integers = AMD(wmma_i32_16x16x16_iu8_w32)(true, __builtin_bit_cast(i32x4, bytes[0]), true,
							__builtin_bit_cast(i32x4, bytes[1]), (i32x8)1, false);
	for (u32 i = 0, y = threadIdx.x / 16; i < 8; i++, y += 2)
		out[0][y][own] = floats[i], out[1][y][own] = halves[2 * i + 1], out[2][y][own] = integers[i];
}

CHECK(wmma)
{
	auto a = uniform<int8_t>(256, -8, 8), b = uniform<int8_t>(256, -8, 8);
	Device<int8_t> left(a), right(b);
	Device<int> products(3 * 256);
	std::vector<int> expected(3 * 256, 1);

	matrix_products<<<1, 32>>>((int8_t(*)[16])left.data, (int8_t(*)[16])right.data, (int(*)[16][16])products.data);
	for (u32 i = 0; i < expected.size(); i++)
		for (u32 k = 0; k < 16; k++)
			expected[i] += a[i % 256 / 16 * 16 + k] * b[k * 16 + i % 16];
	EXPECT(products.get() == expected);
}

// One instruction under another MODE: two bits of rounding, and two that allow denormals in and out.
#define IN_MODE(rounding, denormals, instruction) \
	({ \
		asm volatile("s_round_mode " #rounding " * 5\n s_denorm_mode " #denormals " * 5\n" instruction \
			     "\n s_round_mode 0\n s_denorm_mode 15" \
			     : "=v"(a) \
			     : "v"(a), "v"(b), "v"(c)); \
		a; \
	})
#define ROUNDED(rounding, expression) \
	({ \
		volatile auto x = a, y = b, z = c; \
		fesetround(rounding); \
		x = expression; \
		fesetround(FE_TONEAREST); \
		a = x; \
	})

float flushed(float value) { return std::fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value; }

CHECK(float_modes)
{
	auto floats = random_bits<float>(3000);
	auto doubles = random_bits<double>(3000);

	AGREE(floats, IN_MODE(1, 3, "v_add_f32 %0, %1, %2"), ROUNDED(FE_UPWARD, x + y));
	AGREE(floats, IN_MODE(2, 3, "v_mul_f32 %0, %1, %2"), ROUNDED(FE_DOWNWARD, x * y));
	AGREE(floats, IN_MODE(3, 3, "v_fma_f32 %0, %1, %2, %3"), ROUNDED(FE_TOWARDZERO, fmaf(x, y, z)));
	AGREE(floats, IN_MODE(2, 3, "v_cvt_f32_i32 %0, %1"), ROUNDED(FE_DOWNWARD, as<int>((float)x)));
	AGREE(doubles, IN_MODE(1, 3, "v_fma_f64 %0, %1, -%2, |%3|"), ROUNDED(FE_UPWARD, fma(x, -y, fabs(z))));
	AGREE(doubles, IN_MODE(2, 3, "v_add_f64 %0, %1, %2"), ROUNDED(FE_DOWNWARD, x + y));
	AGREE(doubles, ({
		      float narrow;
		      asm("s_round_mode 4\n v_cvt_f32_f64 %0, %1\n s_round_mode 0" : "=v"(narrow) : "v"(a));
		      (double)narrow;
	      }), ROUNDED(FE_UPWARD, (float)x));
	AGREE(floats, IN_MODE(0, 0, "v_add_f32 %0, %1, %2"), flushed(flushed(a) + flushed(b)));
	AGREE(floats, IN_MODE(0, 1, "v_mul_f32 %0, %1, %2"), flushed(a * b));
	AGREE(floats, IN_MODE(0, 2, "v_mul_f32 %0, %1, %2"), flushed(a) * flushed(b));
	AGREE(floats, IN_MODE(0, 3, "v_mul_f32 %0, %1, %2 clamp"), a * b > 0 ? fminf(a * b, 1) : 0);
}

// The buffer ends after 40 of the 64 words. Past that, a load gives zero and a store is dropped.
__global__ void bounded(u32 *words, u32 *loaded)
{
#ifdef __HIP_DEVICE_COMPILE__
	auto buffer = AMD(make_buffer_rsrc)(words, 0, 4 * 40, 0x31004000);
	u32 offset = 4 * threadIdx.x;

	loaded[threadIdx.x] = AMD(raw_buffer_load_b32)(buffer, offset, 0, 0);
	AMD(raw_buffer_store_b16)(0xabcd, buffer, offset + 2, 0, 0);
#endif
}

CHECK(buffers)
{
	auto words = random_bits<u32>(64), loaded = words;
	Device<u32> buffer(words), result(64);

	bounded<<<1, 64>>>(buffer.data, result.data);
	std::fill(loaded.begin() + 40, loaded.end(), 0);
	for (u32 i = 0; i < 40; i++)
		words[i] = 0xabcd0000 | (u16)words[i];
	EXPECT(result.get() == loaded);
	EXPECT(buffer.get() == words);
}
