// What work-items do together: shuffles, LDS and atomics.

__global__ void shuffle(const u32 *in, u32 *out)
{
	u32 i = threadIdx.x, value = in[i], sum = value;

	for (int distance = 16; distance; distance /= 2)
		sum += __shfl_xor(sum, distance);
	out += 6 * i;
	out[0] = sum;
	out[1] = __shfl(value, in[i] % 32);
	out[2] = __shfl_up(value, 3, 8);
	out[3] = __shfl_down((double)value, 5);
	out[4] = __ballot(value % 2);
	if (i % 3)
		out[5] = __ballot(1) ^ __any(value % 5 == 0) ^ __all(value % 5) << 1;
}

CHECK(shuffles)
{
	auto in = random_bits<u32>(64);
	Device<u32> source(in), result(6 * 64);

	shuffle<<<1, 64>>>(source.data, result.data);
	auto out = result.get();
	for (u32 i = 0; i < 64; i++) {
		u32 first = i / 32 * 32, lane = i % 32, sum = 0, odd = 0, active = 0, any = 0;

		for (u32 j = first; j < first + 32; j++) {
			sum += in[j];
			odd |= in[j] % 2 << j % 32;
			active |= u32(j % 3 != 0) << j % 32;
			any |= j % 3 && in[j] % 5 == 0;
		}
		u32 expected[] = { sum, in[first + in[i] % 32], in[i % 8 < 3 ? i : i - 3], in[lane > 26 ? i : i + 5],
				   odd, i % 3 ? active ^ any ^ !any << 1 : 0 };
		if (!EXPECT(!memcmp(&out[6 * i], expected, sizeof(expected))))
			return;
	}
}

constexpr u32 TILE = 16, SIDE = 48;

__global__ void tiled_product(const float *a, const float *b, float *c)
{
	__shared__ float left[TILE][TILE];
	extern __shared__ float right[];
	u32 x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * blockDim.x + x, row = blockIdx.y * TILE + y;
	float sum = 0;

	for (u32 start = 0; start < SIDE; start += TILE) {
		left[y][x] = a[row * SIDE + start + x];
		right[y * TILE + x] = b[(start + y) * SIDE + column];
		__syncthreads();
		for (u32 k = 0; k < TILE; k++)
			sum = fmaf(left[y][k], right[k * TILE + x], sum);
		__syncthreads();
	}
	c[row * SIDE + column] = sum;
}

// A bitonic sort by the largest group that there is, in all of LDS.
__global__ void sort(u64 *data, u32 *odd)
{
	__shared__ u64 keys[8000];
	u64 *own = keys + 8000 - 1024;
	u32 i = threadIdx.x;

	own[i] = data[i];
	for (u32 size = 2; size <= 1024; size *= 2) {
		for (u32 distance = size / 2; distance; distance /= 2) {
			__syncthreads();
			u64 a = own[i], b = own[i ^ distance];
			__syncthreads();
			own[i] = !(i & size) == !(i & distance) ? (a < b ? a : b) : (a < b ? b : a);
		}
	}
	data[i] = own[i];
#ifdef __OPTIMIZE__
	*odd = __syncthreads_count(own[i] % 2);
#else // Clang 22 cannot compile that at -O0.
	atomicAdd(odd, own[i] % 2);
#endif
}

CHECK(lds)
{
	auto a = uniform<float>(SIDE * SIDE, -1, 1), b = uniform<float>(SIDE * SIDE, -1, 1), c = a;
	auto keys = random_bits<u64>(1024);
	Device<float> left(a), right(b), product(SIDE * SIDE);
	Device<u64> sorted(keys);
	Device<u32> odd(1);

	tiled_product<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE), TILE * TILE * sizeof(float)>>>(
		left.data, right.data, product.data);
	for (u32 i = 0; i < SIDE * SIDE; i++) {
		c[i] = 0;
		for (u32 k = 0; k < SIDE; k++)
			c[i] = fmaf(a[i / SIDE * SIDE + k], b[k * SIDE + i % SIDE], c[i]);
	}
	EXPECT(product.get() == c);

	sort<<<1, 1024>>>(sorted.data, odd.data);
	std::sort(keys.begin(), keys.end());
	EXPECT(sorted.get() == keys);
	EXPECT(odd.get()[0] == std::count_if(keys.begin(), keys.end(), [](u64 key) { return key % 2; }));
}

// None of these depends on the order of the work-items. The floats are small integers.
struct Tally {
	unsigned long long wide_sum, wide_most;
	double double_sum;
	float float_sum, unsafe_sum;
	int least, most;
	u32 sum, difference, any, all, parity, up, down, swapped, product, last;
};

__device__ void count(Tally *tally, u32 value)
{
	atomicAdd(&tally->wide_sum, (unsigned long long)value << 20);
	atomicMax(&tally->wide_most, (unsigned long long)value * value);
	atomicAdd(&tally->double_sum, value);
	atomicAdd(&tally->float_sum, value % 100);
	unsafeAtomicAdd(&tally->unsafe_sum, (float)(value % 7));
	atomicMin(&tally->least, (int)value);
	atomicMax(&tally->most, (int)value);
	atomicAdd(&tally->sum, value);
	atomicSub(&tally->difference, value);
	atomicOr(&tally->any, value & 0xf0f0);
	atomicAnd(&tally->all, value | 0xff00);
	atomicXor(&tally->parity, value);
	atomicInc(&tally->up, 36);
	atomicDec(&tally->down, 36);
	atomicAdd(&tally->swapped, atomicExch(&tally->last, value));
	for (u32 old = 0, seen; (seen = atomicCAS(&tally->product, old, old * (value | 1))) != old;)
		old = seen;
}

// The first is counted in memory by every group, and the second in LDS by one.
__global__ void tally(const u32 *in, u32 size, Tally *tallies)
{
	__shared__ Tally own;

	count(&tallies[0], in[blockIdx.x * blockDim.x + threadIdx.x]);
	if (blockIdx.x)
		return;
	own = tallies[1];
	__syncthreads();
	for (u32 i = threadIdx.x; i < size; i += blockDim.x)
		count(&own, in[i]);
	__syncthreads();
	tallies[1] = own;
}

CHECK(atomics)
{
	auto in = random_bits<u32>(400);
	Tally cpu = {};

	cpu.all = ~0u, cpu.product = 1;
	Device<u32> source(in);
	Device<Tally> tallies({ cpu, cpu });
	tally<<<4, 100>>>(source.data, in.size(), tallies.data);
	for (u32 value : in) {
		cpu.wide_sum += (u64)value << 20;
		cpu.wide_most = std::max<u64>(cpu.wide_most, (u64)value * value);
		cpu.double_sum += value, cpu.float_sum += value % 100, cpu.unsafe_sum += value % 7;
		cpu.least = std::min<int>(cpu.least, value), cpu.most = std::max<int>(cpu.most, value);
		cpu.sum += value, cpu.difference -= value, cpu.swapped += value, cpu.product *= value | 1;
		cpu.any |= value & 0xf0f0, cpu.all &= value | 0xff00, cpu.parity ^= value;
		cpu.up = (cpu.up + 1) % 37, cpu.down = (cpu.down + 36) % 37;
	}
	for (Tally gpu : tallies.get()) {
		gpu.swapped += gpu.last, gpu.last = 0;
		EXPECT(!memcmp(&gpu, &cpu, sizeof(cpu)));
	}
}
