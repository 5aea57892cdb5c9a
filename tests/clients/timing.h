/* The benchmarks' clock, and the lines that tests/src/speed.rs reads. */
#pragma once

#include <stdio.h>
#include <time.h>

#define BURSTS 15
#ifndef TIMING_CLOCK
#define TIMING_CLOCK CLOCK_MONOTONIC
#endif

static inline double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(TIMING_CLOCK, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

/* Times bursts of operations, after as many to warm up. `settle` comes before each, if it is given. */
static inline void measure(int length, void (*operation)(void), void (*settle)(void))
{
	double times[BURSTS], start;

	for (int burst = 0; burst < 2 * BURSTS; burst++) {
		if (burst == BURSTS)
			printf("warm: %d\n", BURSTS * length);
		if (settle)
			settle();
		/* After a sleep the first reading is slow, which is no cost of the operation's. */
		nanoseconds();
		start = nanoseconds();
		for (int i = 0; i < length; i++)
			operation();
		times[burst % BURSTS] = (nanoseconds() - start) / length;
	}
	for (int burst = 0; burst < BURSTS; burst++)
		printf("time: %.0f\n", times[burst]);
}
