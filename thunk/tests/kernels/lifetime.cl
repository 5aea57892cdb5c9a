// Constructors and destructors, each of which adds its digit to a number.

#define EXPORTED __attribute__((visibility("protected")))

// Volatile, or the compiler would run the constructors itself.
EXPORTED volatile global uint history;
EXPORTED global uint *volatile global obituary;

static void add(uint digit)
{
	history = 10 * history + digit;
}

__attribute__((constructor(102))) void second(void)
{
	add(2);
}

__attribute__((constructor(101))) void first(void)
{
	add(1);
}

__attribute__((destructor)) void last(void)
{
	add(4);
	if (obituary)
		*obituary = history;
}

kernel void between(void)
{
	add(3);
}
