/* Sharing VRAM with another process. */
#include "observe.h"

#define ATTACH hsa_amd_ipc_memory_attach

static hsa_amd_ipc_memory_t handle;

static void importer(void)
{
	char *back, *address;

	start();
	back = allocated(fine, page);
	NEED(ATTACH(&handle, page, 1, &gpu, (void **)&address));
	must("hsa_amd_ipc_memory_attach gives the data", gpu_copies(back, address, 256) && is_scribbled(back, 256, 1));
	scribble(back, 256, 8);
	must("the GPU writes there", gpu_copies(address, back, 256));
	must("hsa_amd_ipc_memory_detach", !hsa_amd_ipc_memory_detach(address));
	must("a second detach is refused", hsa_amd_ipc_memory_detach(address));
}

/* AMD's cannot share memory in the lab, as its own rocrtst shows, so this judges ours alone. */
GROUP(observe_ipc, "ipc", .on_request = true)
{
	hsa_amd_ipc_memory_t other = {};
	char *device, *back;
	void *address;

	start();
	allocated(vram, page);
	device = allocated(vram, page);
	must("hsa_amd_ipc_memory_create", !hsa_amd_ipc_memory_create(device, page, &handle));
	/* Not with gpu_copies, whose queue the child would inherit. */
	back = allocated(fine, page);
	scribble(back, 256, 1);
	NEED(hsa_memory_copy(device, back, 256));
	see_child("the importer", importer);
	must("the exporter sees what it wrote", gpu_copies(back, device, 256) && is_scribbled(back, 256, 8));

	topic("it refuses");
	must("system memory", hsa_amd_ipc_memory_create(back, page, &other));
	must("another size", hsa_amd_ipc_memory_create(device, 2 * page, &other));
	must("a null pointer", hsa_amd_ipc_memory_create(device, page, NULL) && ATTACH(NULL, page, 1, &gpu, &address));
	must("more than there is", ATTACH(&handle, GIB, 1, &gpu, &address));
	must("a bad agent", ATTACH(&handle, page, 1, &JUNK(agent), &address));
	must("detaching its own", hsa_amd_ipc_memory_detach(device));
	NEED(hsa_amd_memory_pool_free(device));
	must("memory that is freed", ATTACH(&handle, page, 1, &gpu, &address));
}
