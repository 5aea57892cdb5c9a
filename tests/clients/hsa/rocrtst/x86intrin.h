/* rocrtst's timer reads the x86 cycle counter, only to find its rate, which it then does not use. */
#include <stdint.h>

static inline uint64_t __rdtscp(unsigned int *)
{
	static uint64_t ticks;

	return ticks += 1000000000;
}
