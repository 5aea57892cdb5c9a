/* What ROCr 7.2 has and the headers of 6.4 lack, so that one program runs on both. */
#define NEWER __attribute__((weak)) hsa_status_t

NEWER hsa_amd_memory_get_preferred_copy_engine(hsa_agent_t to, hsa_agent_t from, uint32_t *mask);
NEWER hsa_amd_portable_export_dmabuf_v2(const void *memory, size_t size, int *fd, uint64_t *offset, uint64_t flags);
NEWER hsa_amd_ais_file_read(uint64_t file, void *memory, uint64_t size, int64_t offset, uint64_t *done, int32_t *error);
NEWER hsa_amd_ais_file_write(uint64_t file, void *memory, uint64_t size, int64_t offset, uint64_t *done, int32_t *error);

#define HSA_STATUS_ERROR_RESOURCE_BUSY 46
#define HSA_STATUS_ERROR_NOT_SUPPORTED 47
#define HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX 0xa116
#define HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT 0xa117
#define HSA_AMD_AGENT_INFO_CLOCK_COUNTERS 0xa118
#define HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG 4
#define HSA_AMD_MEMORY_POOL_UNCACHED_FLAG 8
#define HSA_AMD_VMEM_ADDRESS_NO_REGISTER 1
#define HSA_AMD_SYSTEM_SHUTDOWN_EVENT 3
