/*
 * Preloaded under a runtime, it runs the shell command $AT_HSA_COPY or $AT_HIP_SYNC once, inside the
 * first such call. The command's $PPID is the runtime's process.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void sabotage(const char *variable)
{
	static int done;
	const char *command = getenv(variable);

	if (command && !done++ && system(command))
		fprintf(stderr, "the sabotage failed\n");
}

int hsa_memory_copy(void *to, const void *from, size_t bytes)
{
	sabotage("AT_HSA_COPY");
	return ((__typeof__(&hsa_memory_copy))dlsym(RTLD_NEXT, __func__))(to, from, bytes);
}

int hipDeviceSynchronize(void)
{
	sabotage("AT_HIP_SYNC");
	return ((__typeof__(&hipDeviceSynchronize))dlsym(RTLD_NEXT, __func__))();
}

/* Each process that loads it leaves its user's id in the file $LOADED_BY. */
__attribute__((constructor)) static void sign(void)
{
	FILE *file = getenv("LOADED_BY") ? fopen(getenv("LOADED_BY"), "a") : NULL;

	if (file) {
		fprintf(file, "%d\n", geteuid());
		fclose(file);
	}
}
