//! Allocating, mapping and sharing memory.

use super::IOCTL_KIND;

constants! {
    /// Offset, in the MMIO page, of the register that flushes the CPU's writes to VRAM.
    pub MMIO_REMAP_HDP_MEM_FLUSH_CNTL: usize = 0 => "KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL";
    /// Offset, in the MMIO page, of the register that flushes register writes.
    pub MMIO_REMAP_HDP_REG_FLUSH_CNTL: usize = 4 => "KFD_MMIO_REMAP_HDP_REG_FLUSH_CNTL";
}

abi! {
    /// One kind of memory, from the low bits, and any attributes, from the high ones.
    flags AllocFlags(u32, "KFD_IOC_ALLOC_MEM_FLAGS_") {
        /// The GPU's own memory.
        VRAM = 1 << 0,
        /// System memory that the driver allocates.
        GTT = 1 << 1,
        /// System memory that the process already has.
        USERPTR = 1 << 2,
        /// The process's doorbells, so that a GPU can ring them.
        DOORBELL = 1 << 3,
        /// The page of HDP flush registers.
        MMIO_REMAP = 1 << 4,
        /// The GPU may write.
        WRITABLE = 1 << 31,
        /// The GPU may fetch instructions.
        EXECUTABLE = 1 << 30,
        /// VRAM that the CPU can reach. Refused unless the BAR covers all of VRAM.
        PUBLIC = 1 << 29,
        /// Do not fall back on another kind of memory.
        NO_SUBSTITUTE = 1 << 28,
        /// Allocate half the size and map it twice, for AQL rings on gfx7 and gfx8.
        AQL_QUEUE_MEM = 1 << 27,
        /// Fine-grained: coherent while a kernel runs.
        COHERENT = 1 << 26,
        /// The GPU does not cache it.
        UNCACHED = 1 << 25,
        /// Coherent for system-scope atomics between devices too.
        EXT_COHERENT = 1 << 24,
        /// Physically contiguous VRAM. From version 1.16.
        CONTIGUOUS = 1 << 23,
    }

    /// Allocates a buffer. No GPU sees it before [`MapMemoryToGpu`].
    ioctl AllocMemoryOfGpu(
        ALLOC_MEMORY_OF_GPU = read_write 0x16, "struct kfd_ioctl_alloc_memory_of_gpu_args", 40
    ) {
        /// The GPU address, which the caller chooses.
        va_addr: u64,
        /// Bytes, which the driver rounds up to CPU pages.
        size: u64,
        /// Out: the buffer's handle.
        handle: u64,
        /// In and out: the CPU address for [`AllocFlags::USERPTR`], then the offset for `mmap`.
        mmap_offset: u64,
        /// The GPU that owns the buffer.
        gpu_id: u32,
        /// Its kind and attributes.
        flags: AllocFlags,
    }

    /// Frees a buffer that no GPU has mapped.
    ioctl FreeMemoryOfGpu(
        FREE_MEMORY_OF_GPU = write 0x17, "struct kfd_ioctl_free_memory_of_gpu_args", 8
    ) {
        /// The buffer.
        handle: u64,
    }

    /// Enters a buffer in the page tables of some GPUs.
    ioctl MapMemoryToGpu(
        MAP_MEMORY_TO_GPU = read_write 0x18, "struct kfd_ioctl_map_memory_to_gpu_args", 24
    ) {
        /// The buffer.
        handle: u64,
        /// Address of a `u32` array of GPU ids.
        device_ids_array_ptr: u64,
        /// Its length.
        n_devices: u32,
        /// In and out: how many are done. Start at zero, and keep it when retrying.
        n_success: u32,
    }

    /// Removes a buffer from the page tables of some GPUs.
    ioctl UnmapMemoryFromGpu(
        UNMAP_MEMORY_FROM_GPU = read_write 0x19, "struct kfd_ioctl_unmap_memory_from_gpu_args", 24
    ) {
        /// The buffer.
        handle: u64,
        /// Address of a `u32` array of GPU ids.
        device_ids_array_ptr: u64,
        /// Its length.
        n_devices: u32,
        /// In and out: how many are done. Start at zero, and keep it when retrying.
        n_success: u32,
    }

    /// Reads how much VRAM can still be allocated. From version 1.9.
    ioctl AvailableMemory(
        AVAILABLE_MEMORY = read_write 0x23, "struct kfd_ioctl_get_available_memory_args", 16
    ) {
        /// Out: bytes.
        available: u64,
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Describes a dma-buf that amdgpu exported.
    ioctl GetDmabufInfo(
        GET_DMABUF_INFO = read_write 0x1c, "struct kfd_ioctl_get_dmabuf_info_args", 32
    ) {
        /// Out: the buffer's size.
        size: u64,
        /// Address of room for its metadata, or zero.
        metadata_ptr: u64,
        /// In and out: the size of that room, then of the metadata.
        metadata_size: u32 as Hex,
        /// Out: the GPU that owns the buffer.
        gpu_id: u32,
        /// Out: its kind.
        flags: AllocFlags,
        /// The dma-buf.
        dmabuf_fd: u32,
    }

    /// Makes a buffer of a dma-buf.
    ioctl ImportDmabuf(IMPORT_DMABUF = read_write 0x1d, "struct kfd_ioctl_import_dmabuf_args", 24) {
        /// The GPU address, which the caller chooses.
        va_addr: u64,
        /// Out: the buffer's handle.
        handle: u64,
        /// The GPU that imports it.
        gpu_id: u32,
        /// The dma-buf.
        dmabuf_fd: u32,
    }

    /// Makes a dma-buf of a buffer. From version 1.12.
    ioctl ExportDmabuf(EXPORT_DMABUF = read_write 0x24, "struct kfd_ioctl_export_dmabuf_args", 16) {
        /// The buffer.
        handle: u64,
        /// Flags for the new descriptor, such as `O_CLOEXEC`.
        flags: u32 as Hex,
        /// Out: the descriptor.
        dmabuf_fd: u32,
    }
}
