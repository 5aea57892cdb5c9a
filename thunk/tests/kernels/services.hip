// Built unoptimised, so each kernel declares every service. The device library is not linked, and
// its parts are stood in for. `libraries::device_library` runs the real one.

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))

using u32 = unsigned;
using u64 = unsigned long;
using Global = __attribute__((address_space(1))) char;

// Places among the hidden arguments, in words.
enum { PRINTF_BUFFER = 9, HOSTCALL_BUFFER = 10, GRID_BARRIER = 11, HEAP = 12 };

template <typename T> static DEVICE T *hidden(int place)
{
	return ((T **)__builtin_amdgcn_implicitarg_ptr())[place];
}

extern "C" DEVICE int printf(const char *, ...);

// For one work-item, with room to spare.
extern "C" DEVICE __attribute__((used)) Global *__printf_alloc(u32 bytes)
{
	u32 *buffer = hidden<u32>(PRINTF_BUFFER);

	return (Global *)(buffer + 2) + (*buffer += bytes) - bytes;
}

KERNEL declares(u32 *out)
{
	*out = hidden<u32>(HEAP)[0] + 42;
}

KERNEL prints(const char *text, int i)
{
	printf("%s has %d: %.3f %*lx %c\n", text, -i, i / 8.0, 6, 0xabcul, 'z');
	printf(text, i);
}

KERNEL calls_host(u32 service, u64 argument)
{
	u64 **buffer = hidden<u64 *>(HOSTCALL_BUFFER);
	u64 *header = buffer[0], *payload = buffer[1], *signal = buffer[2];

	header[1] = 1;
	header[2] = service;
	payload[1] = argument;
	signal[1]++;
	for (;;)
		__builtin_amdgcn_s_sleep(1);
}

extern "C" DEVICE u32 __ockl_grid_sync()
{
	return *hidden<u32>(GRID_BARRIER);
}

KERNEL syncs_grid(u32 *out)
{
	*out = __ockl_grid_sync();
}
