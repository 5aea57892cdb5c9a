// HIP kernels against the CPU, for tests/suites/hip.rs to run in the lab:
//
//   suite [CHECK...]
//
// With no names it runs each check that works on any machine and leaves the process alive. They are
// one file to the compiler and one process to HIP, since both take long to start.
#include "common.h"

#include "arithmetic.h"
#include "faults.h"
#include "groups.h"
#include "instructions.h"
#include "runtime.h"
#include "single.h"

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (const Check &check : checks) {
		auto is_named = [&](const char *name) { return !strcmp(name, check.name); };

		if (argc == 1 ? !check.is_usual : std::none_of(argv + 1, argv + argc, is_named))
			continue;
		int before = failures;
		check.run();
		HIP(hipDeviceSynchronize());
		printf("%s: %s\n", failures == before ? "ok" : "FAILED", check.name);
	}
	printf("%d failed\n", failures);
	return failures != 0;
}
