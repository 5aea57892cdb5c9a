//! The packets of `hsa.h` and `hsa_ext_amd.h`.

use super::Header;

constants! {
    /// The size of every packet, and so of a slot in the ring.
    pub PACKET_BYTES: usize = 64 => "sizeof(hsa_kernel_dispatch_packet_t)";
}

abi! {
    /// Runs a kernel over a grid.
    struct KernelDispatch("hsa_kernel_dispatch_packet_t", 64) {
        /// Type and ordering.
        header: Header,
        /// The grid's dimensions, from 1 to 3.
        setup: u16,
        /// Work-items along a work-group's x.
        workgroup_size_x: u16,
        /// Along its y: 1 if unused.
        workgroup_size_y: u16,
        /// Along its z: 1 if unused.
        workgroup_size_z: u16,
        reserved0: u16 as Reserved,
        /// Work-items, not work-groups, along the grid's x.
        grid_size_x: u32,
        /// Along its y: 1 if unused.
        grid_size_y: u32,
        /// Along its z: 1 if unused.
        grid_size_z: u32,
        /// Bytes of scratch for each work-item.
        private_segment_size: u32 as Hex,
        /// Bytes of LDS for each work-group, static and dynamic together.
        group_segment_size: u32 as Hex,
        /// Address of the [`KernelDescriptor`](super::KernelDescriptor).
        kernel_object: u64,
        /// Address of the arguments, aligned to at least 16 bytes.
        kernarg_address: u64,
        reserved2: u64 as Reserved,
        /// The signal to decrement on completion.
        completion_signal: u64,
    }

    /// Holds the queue until all, or any, of its signals are zero. The header says which.
    struct Barrier("hsa_barrier_and_packet_t", 64) {
        /// Type and ordering.
        header: Header,
        reserved0: u16 as Reserved,
        reserved1: u32 as Reserved,
        /// The signals. A zero handle is satisfied for AND, and never for OR.
        dep_signal: [u64; 5],
        reserved2: u64 as Reserved,
        /// The signal to decrement on completion.
        completion_signal: u64,
    }

    /// Which of AMD's packets a vendor-specific one is.
    enum VendorFormat(u8, "HSA_AMD_PACKET_TYPE_") {
        /// A [`Pm4IndirectBuffer`](super::Pm4IndirectBuffer).
        PM4_IB as "AMD_AQL_FORMAT_PM4_IB" = 1,
        /// A [`BarrierValue`].
        BARRIER_VALUE = 2,
    }

    /// How a signal's value is compared with another.
    enum SignalCondition(u32, "HSA_SIGNAL_CONDITION_") {
        /// Equal.
        EQ = 0,
        /// Not equal.
        NE = 1,
        /// Less.
        LT = 2,
        /// Greater or equal.
        GTE = 3,
    }

    /// Holds the queue until a signal's masked value meets a condition. Not all firmware has it.
    struct BarrierValue("hsa_amd_barrier_value_packet_t", 64) {
        /// Ordering, and the vendor-specific type.
        header: Header = "header.header",
        /// [`VendorFormat::BARRIER_VALUE`].
        amd_format: VendorFormat = "header.AmdFormat",
        reserved: u8 as Reserved = "header.reserved",
        reserved0: u32 as Reserved,
        /// The signal to watch.
        signal: u64,
        /// What to compare it with.
        value: i64,
        /// The bits of the signal that count.
        mask: i64 as Hex,
        /// The comparison.
        cond: SignalCondition,
        reserved1: u32 as Reserved,
        reserved2: u64 as Reserved,
        reserved3: u64 as Reserved,
        /// The signal to decrement on completion.
        completion_signal: u64,
    }
}
