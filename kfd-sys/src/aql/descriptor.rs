//! The kernel descriptor, which the compiler writes and the firmware reads.

abi! {
    /// What a kernel's waves start with. The `SGPR` values fill scalar registers in this order.
    flags KernelCodeProperties(u16, "KERNEL_CODE_PROPERTY_") {
        /// The buffer descriptor for scratch.
        ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER = 1 << 0,
        /// The address of the dispatch packet.
        ENABLE_SGPR_DISPATCH_PTR = 1 << 1,
        /// The address of the [`AmdQueue`](super::AmdQueue).
        ENABLE_SGPR_QUEUE_PTR = 1 << 2,
        /// The address of the arguments.
        ENABLE_SGPR_KERNARG_SEGMENT_PTR = 1 << 3,
        /// The packet's index.
        ENABLE_SGPR_DISPATCH_ID = 1 << 4,
        /// What flat addressing of scratch needs.
        ENABLE_SGPR_FLAT_SCRATCH_INIT = 1 << 5,
        /// The size of a work-item's scratch.
        ENABLE_SGPR_PRIVATE_SEGMENT_SIZE = 1 << 6,
        /// Waves have 32 lanes, not 64. From gfx10.
        ENABLE_WAVEFRONT_SIZE32 = 1 << 10,
        /// The stack may outgrow `private_segment_fixed_size`.
        USES_DYNAMIC_STACK = 1 << 11,
    }

    /// A kernel, as found at its `.kd` symbol. The GPU needs it aligned to 64 bytes.
    struct KernelDescriptor("kernel_descriptor_t", 64) {
        /// Bytes of static LDS for each work-group.
        group_segment_fixed_size: u32 as Hex,
        /// Bytes of scratch for each work-item.
        private_segment_fixed_size: u32 as Hex,
        /// Bytes of arguments, or zero if not stated.
        kernarg_size: u32 as Hex,
        reserved0: [u8; 4] as Reserved,
        /// The distance from this descriptor to the first instruction.
        kernel_code_entry_byte_offset: i64,
        reserved1: [u8; 20] as Reserved,
        /// The `COMPUTE_PGM_RSRC3` register, from gfx90a.
        compute_pgm_rsrc3: u32 as Hex,
        /// The `COMPUTE_PGM_RSRC1` register: register counts and floating-point modes.
        compute_pgm_rsrc1: u32 as Hex,
        /// The `COMPUTE_PGM_RSRC2` register: scratch, the ids that waves receive, and exceptions.
        compute_pgm_rsrc2: u32 as Hex,
        /// What waves start with.
        kernel_code_properties: KernelCodeProperties,
        /// Reserved at first. Newer compilers ask in its first two bytes for preloaded arguments.
        reserved2: [u8; 6] as Hex,
    }
}
