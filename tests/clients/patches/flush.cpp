// ROCr's flush of write-combined memory is inline, so this gives it assembly of its own.
#include "core/inc/amd_gpu_agent.h"

void flush(const rocr::AMD::GpuAgent& gpu, void* p, size_t n) { gpu.PcieWcFlush(p, n); }
