/* A fill, copies and one kernel through HIP, by functions that are the same in every release. */
#include <stdio.h>
#include <string.h>

#include "client.h"

enum { TO_DEVICE = 1, TO_HOST = 2 };

int hipInit(unsigned int);
int hipRuntimeGetVersion(int *);
const char *hipGetErrorName(int);
int hipGetDeviceCount(int *);
int hipDeviceGetByPCIBusId(int *, const char *);
int hipSetDevice(int);
int hipMalloc(void **, size_t);
int hipFree(void *);
int hipMemset(void *, int, size_t);
int hipMemcpy(void *, const void *, size_t, int);
int hipDeviceSynchronize(void);
int hipModuleLoadData(void **, const void *);
int hipModuleGetFunction(void **, void *, const char *);
int hipModuleLaunchKernel(void *, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int,
			  unsigned int, unsigned int, void *, void **, void **);

static void choose_device(void)
{
	char address[32];
	int count, device;

	ASK(hipGetDeviceCount, &count);
	snprintf(address, sizeof(address), "%04x:%02x:%02x.%x", pci_domain, pci_location >> 8,
		 pci_location >> 3 & 0x1f, pci_location & 7);
	if (FIND(hipDeviceGetByPCIBusId)(&device, address)) {
		say("absent %d", count);
		stop();
	}
	ASK(hipSetDevice, device);
}

static void expect(const char *what, const void *on_gpu, uint32_t stored)
{
	uint32_t words[WORDS];

	memset(words, 0xff, sizeof(words));
	WAIT(hipDeviceSynchronize);
	WAIT(hipMemcpy, words, on_gpu, sizeof(words), TO_HOST);
	compare(what, words, stored);
}

void try_hip(void)
{
	void *output, *module, *kernel, *code;
	uint32_t indices[WORDS];
	size_t bytes;
	int version;

	status_name = FIND(hipGetErrorName);
	STEP(hipInit, 0);
	ASK(hipRuntimeGetVersion, &version);
	say("version %d", version);
	choose_device();
	say("found");

	STEP(hipMalloc, &output, sizeof(indices));
	STEP(hipMemset, output, UNTOUCHED & 0xff, sizeof(indices));
	expect("a fill", output, 0);

	code = code_for(find_gpu(), &bytes);
	STEP(hipModuleLoadData, &module, code);
	ASK(hipModuleGetFunction, &kernel, module, "store_index");
	STEP(hipModuleLaunchKernel, kernel, 1, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&output}, NULL);
	expect("the kernel", output, THREADS);

	for (uint32_t i = 0; i < WORDS; i++)
		indices[i] = i;
	WAIT(hipMemcpy, output, indices, sizeof(indices), TO_DEVICE);
	expect("a copy to the GPU", output, WORDS);
	STEP(hipFree, output);
}
