/* dma-bufs, and libdrm on the address space that KFD uses. */
#include <fcntl.h>

#include "observe.h"

/* The few parts of libdrm's amdgpu.h that are used here. */
enum { HANDLE_DMA_BUF = 2, DOMAIN_GTT = 2, VA_MAP = 1, VA_UNMAP = 2 };
struct bo_request { uint64_t size, alignment; uint32_t domain; uint64_t flags; };
struct bo_import { void *bo; uint64_t size; };
struct bo_metadata { uint64_t flags, tiling; uint32_t size, words[64]; };
int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, void **device);
int amdgpu_device_deinitialize(void *device);
int amdgpu_bo_alloc(void *device, struct bo_request *request, void **bo);
int amdgpu_bo_import(void *device, int type, uint32_t handle, struct bo_import *result);
int amdgpu_bo_export(void *bo, int type, uint32_t *handle);
int amdgpu_bo_set_metadata(void *bo, struct bo_metadata *metadata);
int amdgpu_bo_cpu_map(void *bo, void **memory);
int amdgpu_bo_va_op(void *bo, uint64_t offset, uint64_t size, uint64_t address, uint64_t flags,
		    uint32_t operation);
int amdgpu_bo_free(void *bo);

static bool see_import(int fd, HsaGraphicsResourceInfo *info, HSAuint64 count, HSAuint32 *nodes)
{
	memset(info, 0xff, sizeof(*info));
	if (!see_status("import", hsaKmtRegisterGraphicsHandleToNodes(fd, info, count, nodes)))
		return false;
	see("imported", "size=%s node=%u metadata=%u", in_pages(info->SizeInBytes), info->NodeId,
	    info->MetadataSizeInBytes);
	see_pointer("the import", info->MemoryAddress, info->MemoryAddress);
	return true;
}

static void see_round_trip(const char *name, HSAuint32 node, HsaMemFlags flags)
{
	char *window = mapped(CPU, page, PINNED);
	size_t size = 4 * page;
	char *memory = mapped(node, size, flags), *alias;
	HsaGraphicsResourceInfo info;
	HSAuint64 offset;
	int fd;

	topic("%s", name);
	SEE(hsaKmtExportDMABufHandle(memory, size + 1, &fd, &offset));
	SEE(hsaKmtExportDMABufHandle(memory + page, size, &fd, &offset));
	if (!SEE(hsaKmtExportDMABufHandle(memory + page + 8, 100, &fd, &offset)))
		return;
	see("exported", "offset=%s size=%s", in_pages(offset), in_pages(lseek(fd, 0, SEEK_END)));
	see_whether("closed on exec", fcntl(fd, F_GETFD) & FD_CLOEXEC);
	SEE(hsaKmtRegisterGraphicsHandleToNodes(fd, &info, 0, NODES(GPU)));
	SEE(hsaKmtRegisterGraphicsHandleToNodes(fd, &info, 1, NULL));
	SEE(hsaKmtRegisterGraphicsHandleToNodes(fd, &info, 1, NODES(NO_NODE)));
	if (!see_import(fd, &info, 1, NODES(GPU)))
		return;
	must("the descriptor is still the caller's", !close(fd));
	alias = info.MemoryAddress;
	see("the CPU's access", "%s", cpu_access(alias));
	SEE(hsaKmtMapMemoryToGPU(alias, size, NULL));
	see_pointer("mapped", alias + page, alias);

	strcpy(window, "one buffer");
	must("the GPU writes to the original", gpu_copies((uintptr_t)memory + page, (uintptr_t)window, 16));
	release(memory, size);
	must("the import has that, and outlives it",
	     gpu_copies((uintptr_t)window + 16, (uintptr_t)alias + page, 16) && !strcmp(window + 16, window));
	if (SEE(hsaKmtExportDMABufHandle(alias, size, &fd, &offset)))
		close(fd);
	SEE(hsaKmtUnmapMemoryToGPU(alias));
	SEE(hsaKmtDeregisterMemory(alias));
	see_pointer("deregistered", alias, alias);
}

GROUP(observe_dmabuf, "dmabuf")
{
	HsaGraphicsResourceInfo info;
	HSAuint64 offset;
	void *memory;
	int fd;

	start();
	see_round_trip("VRAM", GPU, VRAM);
	see_round_trip("pinned", CPU, PINNED);
	see_round_trip("paged", CPU, PAGED);

	topic("without an address");
	memory = allocated(GPU, page, VRAM);
	NEED(hsaKmtExportDMABufHandle(memory, page, &fd, &offset));
	if (see_import(fd, &info, 0, NULL)) {
		SEE(hsaKmtMapMemoryToGPU(info.MemoryAddress, page, NULL));
		SEE(hsaKmtExportDMABufHandle(info.MemoryAddress, page, &fd, &offset));
		SEE(hsaKmtFreeMemory(info.MemoryAddress, page));
		see_pointer("freed", info.MemoryAddress, info.MemoryAddress);
	}

	topic("no buffer");
	SEE(hsaKmtExportDMABufHandle(NULL, page, &fd, &offset));
	SEE(hsaKmtExportDMABufHandle(anonymous(page), page, &fd, &offset));
	memory = allocated(GPU, page, ADDRESS_ONLY);
	see_status("only an address", hsaKmtExportDMABufHandle(memory, page, &fd, &offset));
	SEE(hsaKmtRegisterGraphicsHandleToNodes(STDIN_FILENO, &info, 1, NODES(GPU)));
	SEE(hsaKmtRegisterGraphicsHandleToNodes(999, &info, 1, NODES(GPU)));
}

/* What ROCr's virtual memory calls do: libdrm maps one of KFD's buffers at one of its addresses. */
static void see_virtual_memory(void *device, HSAuint32 node, HsaMemFlags address_flags)
{
	size_t size = 2 * MIB;
	void *address = allocated(node, size, address_flags);
	void *handle = allocated(GPU, size, FLAGS(.NonPaged = 1, .NoAddress = 1, .CoarseGrain = 1));
	struct bo_import import;
	HSAuint64 offset;
	int fd;

	topic("KFD's buffer at an address from node %u", node);
	NEED(hsaKmtExportDMABufHandle(handle, size, &fd, &offset));
	if (!must("libdrm imports it", !amdgpu_bo_import(device, HANDLE_DMA_BUF, fd, &import)))
		return;
	must("libdrm maps it", !amdgpu_bo_va_op(import.bo, 0, size, (uintptr_t)address, 0, VA_MAP));
	must("KFD's queue uses it there", gpu_keeps((uintptr_t)address, size));
	must("libdrm unmaps it", !amdgpu_bo_va_op(import.bo, 0, size, (uintptr_t)address, 0, VA_UNMAP));
	must("libdrm frees it", !amdgpu_bo_free(import.bo));
	close(fd);
	SEE(hsaKmtFreeMemory(handle, size));
	SEE(hsaKmtFreeMemory(address, size));
}

/* What graphics interoperation does: KFD maps one of libdrm's buffers. */
static void see_graphics_buffer(void *device, uint32_t metadata_size)
{
	struct bo_request request = { .size = page, .domain = DOMAIN_GTT };
	struct bo_metadata metadata = { .size = metadata_size };
	HsaGraphicsResourceInfo info;
	void *bo, *memory;
	uint32_t fd;

	topic("libdrm's buffer with %u bytes of metadata", metadata_size);
	memset(metadata.words, 0x3c, sizeof(metadata.words));
	if (!must("libdrm makes it", !amdgpu_bo_alloc(device, &request, &bo) &&
				     !amdgpu_bo_set_metadata(bo, &metadata) && !amdgpu_bo_cpu_map(bo, &memory) &&
				     !amdgpu_bo_export(bo, HANDLE_DMA_BUF, &fd)) ||
	    !see_import(fd, &info, 1, NODES(GPU)))
		return;
	must("the metadata comes along", !memcmp(info.Metadata, metadata.words, metadata_size));
	if (SEE(hsaKmtMapMemoryToGPUNodes(info.MemoryAddress, page, NULL, (HsaMemMapFlags){}, 1, NODES(GPU))))
		must("the GPU shares it", gpu_shares(memory, (uintptr_t)info.MemoryAddress, page));
	SEE(hsaKmtUnmapMemoryToGPU(info.MemoryAddress));
	SEE(hsaKmtDeregisterMemory(info.MemoryAddress));
}

static void *libdrm_device(void)
{
	int fd = open("/dev/dri/renderD128", O_RDWR);
	uint32_t major, minor;
	void *device = NULL;

	amdgpu_device_initialize(fd, &major, &minor, &device);
	close(fd);
	return device;
}

/* libdrm has one device for each GPU, so a program that also draws has chosen the address space. */
static void see_libdrm_first(void)
{
	void *own = libdrm_device(), *device;

	start();
	NEED(hsaKmtGetAMDGPUDeviceHandle(GPU, &device));
	must("the library takes the program's device", device == own);
	see_virtual_memory(device, GPU, ADDRESS_ONLY);
}

GROUP(observe_libdrm, "libdrm")
{
	void *device, *again;

	see_child("a program that used libdrm first", see_libdrm_first);
	start();
	SEE(hsaKmtGetAMDGPUDeviceHandle(CPU, &device));
	SEE(hsaKmtGetAMDGPUDeviceHandle(NO_NODE, &device));
	NEED(hsaKmtGetAMDGPUDeviceHandle(GPU, &device));
	NEED(hsaKmtGetAMDGPUDeviceHandle(GPU, &again));
	must("the handle stays the same", device == again);
	must("it is libdrm's own", libdrm_device() == device && !amdgpu_device_deinitialize(device));
	see_virtual_memory(device, CPU, FLAGS(.OnlyAddress = 1));
	see_graphics_buffer(device, 16);
	see_graphics_buffer(device, 256);
}
