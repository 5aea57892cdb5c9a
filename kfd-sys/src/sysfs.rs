//! Values in the files under `/sys/class/kfd/kfd/topology`, as in `linux/kfd_sysfs.h`.

constants! {
    WATCH_POINTS_MASK: u32 = 0xf << 8 => "HSA_CAP_WATCH_POINTS_TOTALBITS_MASK";
    DOORBELL_TYPE_MASK: u32 = 0x3 << 12 => "HSA_CAP_DOORBELL_TYPE_TOTALBITS_MASK";
    ASIC_REVISION_MASK: u32 = 0xf << 22 => "HSA_CAP_ASIC_REVISION_MASK";
    /// A 32-bit doorbell that takes a dword offset into the ring.
    pub DOORBELL_TYPE_PRE_1_0: u32 = 0 => "HSA_CAP_DOORBELL_TYPE_PRE_1_0";
    /// A 32-bit doorbell that takes the write index.
    pub DOORBELL_TYPE_1_0: u32 = 1 => "HSA_CAP_DOORBELL_TYPE_1_0";
    /// A 64-bit doorbell that takes the last packet's index, from gfx9.
    pub DOORBELL_TYPE_2_0: u32 = 2 => "HSA_CAP_DOORBELL_TYPE_2_0";
}

abi! {
    /// A node's `capability`. The methods read the three numbers packed among the flags.
    flags Capability(u32, "HSA_CAP_") {
        /// It can be removed while the system runs.
        HOT_PLUGGABLE = 1 << 0,
        /// It translates addresses through the IOMMU.
        ATS_PRESENT = 1 << 1,
        /// It also serves graphics.
        SHARED_WITH_GRAPHICS = 1 << 2,
        /// Ring sizes are powers of two.
        QUEUE_SIZE_POW2 = 1 << 3,
        /// Ring sizes fit in 32 bits.
        QUEUE_SIZE_32BIT = 1 << 4,
        /// It can report an idle queue.
        QUEUE_IDLE_EVENT = 1 << 5,
        /// Its address space is limited.
        VA_LIMIT = 1 << 6,
        /// It has watchpoints.
        WATCH_POINTS_SUPPORTED = 1 << 7,
        /// An AQL ring must be mapped twice, end to end.
        AQL_QUEUE_DOUBLE_MAP = 1 << 14,
        /// It can be debugged.
        TRAP_DEBUG_SUPPORT = 1 << 15,
        /// A debugger can choose what makes waves trap.
        TRAP_DEBUG_WAVE_LAUNCH_TRAP_OVERRIDE_SUPPORTED = 1 << 16,
        /// A debugger can choose how waves start.
        TRAP_DEBUG_WAVE_LAUNCH_MODE_SUPPORTED = 1 << 17,
        /// Memory exceptions can be made exact.
        TRAP_DEBUG_PRECISE_MEMORY_OPERATIONS_SUPPORTED = 1 << 18,
        /// Where `SRAM_EDCSUPPORTED` once was.
        RESERVED_WAS_SRAM_EDCSUPPORTED = 1 << 19,
        /// Its VRAM has ECC.
        MEM_EDCSUPPORTED = 1 << 20,
        /// It reports hardware errors as events.
        RASEVENTNOTIFY = 1 << 21,
        /// Its on-chip memory has ECC.
        SRAM_EDCSUPPORTED = 1 << 26,
        /// The [`Svm`](crate::kfd::Svm) call works.
        SVMAPI_SUPPORTED = 1 << 27,
        /// The CPU's access to its memory is coherent.
        FLAGS_COHERENTHOSTACCESS = 1 << 28,
        /// Its firmware is new enough for the debugger's interface.
        TRAP_DEBUG_FIRMWARE_SUPPORTED = 1 << 29,
        /// Arithmetic exceptions can be made exact.
        TRAP_DEBUG_PRECISE_ALU_OPERATIONS_SUPPORTED = 1 << 30,
        /// One compute queue can be reset alone.
        PER_QUEUE_RESET_SUPPORTED = 1 << 31,
    }

    /// A node's `capability2`.
    flags Capability2(u32, "HSA_CAP2_") {
        /// One SDMA queue can be reset alone.
        PER_SDMA_QUEUE_RESET_SUPPORTED = 1 << 0,
        /// It can report LDS addresses that are out of range.
        TRAP_DEBUG_LDS_OUT_OF_ADDR_RANGE_SUPPORTED = 1 << 1,
    }

    /// A node's `debug_prop`. Bits 3:0 and 9:4 give the lowest and highest bit of a watch mask.
    flags DebugProperties(u64, "HSA_DBG_") {
        /// A wave can always be traced back to its dispatch.
        DISPATCH_INFO_ALWAYS_VALID = 1 << 10,
        /// Watchpoints are not shared among processes.
        WATCHPOINTS_EXCLUSIVE = 1 << 11,
    }

    /// A memory bank's `heap_type`.
    enum HeapType(u32, "HSA_MEM_HEAP_TYPE_") {
        /// System memory.
        SYSTEM = 0,
        /// VRAM that the CPU can reach in full.
        FB_PUBLIC = 1,
        /// VRAM behind a small BAR.
        FB_PRIVATE = 2,
        /// The global data share.
        GPU_GDS = 3,
        /// The local data share.
        GPU_LDS = 4,
        /// Scratch.
        GPU_SCRATCH = 5,
    }

    /// A memory bank's `flags`.
    flags MemoryFlags(u32, "HSA_MEM_FLAGS_") {
        /// It can be removed while the system runs.
        HOT_PLUGGABLE = 1 << 0,
        /// It keeps its contents without power.
        NON_VOLATILE = 1 << 1,
    }

    /// A cache's `type`.
    flags CacheType(u32, "HSA_CACHE_TYPE_") {
        /// It holds data.
        DATA = 1 << 0,
        /// It holds instructions.
        INSTRUCTION = 1 << 1,
        /// It belongs to a CPU.
        CPU = 1 << 2,
        /// It belongs to compute units.
        HSACU = 1 << 3,
    }

    /// A link's `type`.
    enum LinkType(u32, "HSA_IOLINK_TYPE_") {
        /// Not stated.
        UNDEFINED = 0,
        /// HyperTransport.
        HYPERTRANSPORT = 1,
        /// PCI Express.
        PCIEXPRESS = 2,
        /// Arm's AMBA.
        AMBA = 3,
        /// MIPI.
        MIPI = 4,
        /// Intel's QuickPath 1.1.
        QPI_1_1 = 5,
        /// RapidIO.
        RAPID_IO = 8,
        /// InfiniBand.
        INFINIBAND = 9,
        /// AMD's Infinity Fabric between sockets and GPUs.
        XGMI = 11,
        /// AMD's XGOP.
        XGOP = 12,
        /// Gen-Z.
        GZ = 13,
        /// RDMA over Ethernet.
        ETHERNET_RDMA = 14,
        /// Some other RDMA.
        RDMA_OTHER = 15,
        /// None of these.
        OTHER = 16,
    }

    /// A link's `flags`.
    flags LinkFlags(u32, "HSA_IOLINK_FLAGS_") {
        /// The link is in use.
        ENABLED = 1 << 0,
        /// It does not keep caches coherent.
        NON_COHERENT = 1 << 1,
        /// It does not carry 32-bit atomics.
        NO_ATOMICS_32_BIT = 1 << 2,
        /// It does not carry 64-bit atomics.
        NO_ATOMICS_64_BIT = 1 << 3,
        /// It does not carry DMA between devices.
        NO_PEER_TO_PEER_DMA = 1 << 4,
    }
}

impl Capability {
    /// What an AQL queue's doorbell takes: [`DOORBELL_TYPE_2_0`] or an earlier type.
    pub const fn doorbell_type(self) -> u32 {
        self.number(DOORBELL_TYPE_MASK)
    }

    /// Log2 of the number of watchpoints.
    pub const fn watch_points_log2(self) -> u32 {
        self.number(WATCH_POINTS_MASK)
    }

    /// The chip's revision.
    pub const fn asic_revision(self) -> u32 {
        self.number(ASIC_REVISION_MASK)
    }

    const fn number(self, mask: u32) -> u32 {
        (self.0 & mask) >> mask.trailing_zeros()
    }
}
