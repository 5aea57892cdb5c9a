//! Queues and signals as the firmware sees them: `amd_hsa_queue.h` and `amd_hsa_signal.h`.

constants! {
    /// The [`HsaQueue::kind`] of a queue that several threads may write.
    pub QUEUE_TYPE_MULTI: u32 = 0 => "HSA_QUEUE_TYPE_MULTI";
    /// The [`HsaQueue::kind`] of a queue with one writer.
    pub QUEUE_TYPE_SINGLE: u32 = 1 => "HSA_QUEUE_TYPE_SINGLE";
    /// The bit of [`HsaQueue::features`] that says the queue runs kernels.
    pub QUEUE_FEATURE_KERNEL_DISPATCH: u32 = 1 => "HSA_QUEUE_FEATURE_KERNEL_DISPATCH";
}

abi! {
    /// The part of a queue that the HSA standard defines.
    struct HsaQueue("hsa_queue_t", 40) {
        /// [`QUEUE_TYPE_MULTI`] or [`QUEUE_TYPE_SINGLE`].
        kind: u32 = "type",
        /// [`QUEUE_FEATURE_KERNEL_DISPATCH`].
        features: u32 as Hex,
        /// Address of the ring.
        base_address: u64,
        /// The signal that stands for the doorbell.
        doorbell_signal: u64,
        /// Packets in the ring: a power of two.
        size: u32,
        reserved1: u32 as Reserved,
        /// An id that is unique in the process.
        id: u64 as Decimal,
    }

    /// Options of a queue.
    flags QueueProperties(u32, "AMD_QUEUE_PROPERTIES_") {
        /// Waves have a trap handler.
        ENABLE_TRAP_HANDLER = 1 << 0,
        /// Pointers have 64 bits.
        IS_PTR64 = 1 << 1,
        /// Registers are set aside for that handler to debug with.
        ENABLE_TRAP_HANDLER_DEBUG_SGPRS = 1 << 2,
        /// Completion signals receive start and end times.
        ENABLE_PROFILING = 1 << 3,
        /// Scratch is handed back after one dispatch.
        USE_SCRATCH_ONCE = 1 << 4,
    }

    /// An AQL queue's state. The firmware finds it from the address of `read_dispatch_id`.
    ///
    /// Newer firmware uses the reserved fields, and more after them, so give it a zeroed page.
    #[repr(align(64))]
    struct AmdQueue("amd_queue_t", 256) {
        /// The standard part.
        hsa_queue: HsaQueue,
        /// What firmware and runtime tell each other that they support.
        caps: u32 as Hex,
        reserved1: [u32; 3] as Reserved,
        /// The write index: packets reserved so far. It never wraps.
        write_dispatch_id: u64 as Decimal,
        /// The high half of the LDS aperture's base.
        group_segment_aperture_base_hi: u32 as Hex,
        /// The high half of the scratch aperture's base.
        private_segment_aperture_base_hi: u32 as Hex,
        /// Compute units, less one.
        max_cu_id: u32,
        /// Waves in one compute unit, less one.
        max_wave_id: u32,
        /// The write index that firmware with a 32-bit doorbell reads.
        max_legacy_doorbell_dispatch_id_plus_1: u64 as Decimal,
        /// A lock among the writers of such a doorbell.
        legacy_doorbell_lock: u32,
        reserved2: [u32; 9] as Reserved,
        /// The read index: packets that the firmware has taken. It never wraps.
        read_dispatch_id: u64 as Decimal,
        /// The offset of `read_dispatch_id` in this structure.
        read_dispatch_id_field_base_byte_offset: u32 as Hex,
        /// The `COMPUTE_TMPRING_SIZE` register: waves with scratch, and how much each has.
        compute_tmpring_size: u32 as Hex,
        /// The buffer descriptor for scratch.
        scratch_resource_descriptor: [u32; 4] as Hex,
        /// Address of the queue's scratch; before gfx9, its offset in the process's.
        scratch_backing_memory_location: u64,
        /// Its size.
        scratch_backing_memory_byte_size: u64,
        /// Bytes of it for each lane of a 64-lane wave.
        scratch_wave64_lane_byte_size: u32 as Hex,
        /// The queue's options.
        queue_properties: QueueProperties,
        reserved3: [u32; 2] as Reserved = "",
        /// The signal that receives a code when the queue stops on an error or for more scratch.
        queue_inactive_signal: u64,
        reserved4: [u32; 14] as Reserved = "",
    }

    /// What an [`AmdSignal`] is.
    enum SignalKind(i64, "AMD_SIGNAL_KIND_") {
        /// Not a signal.
        INVALID = 0,
        /// A value in memory.
        USER = 1,
        /// A 64-bit doorbell.
        DOORBELL = -1,
        /// A 32-bit doorbell.
        LEGACY_DOORBELL = -2,
    }

    /// A signal. Its address is the handle that packets carry.
    #[repr(align(64))]
    struct AmdSignal("amd_signal_t", 64) {
        /// What it is.
        kind: SignalKind,
        /// Its value; for a doorbell, the doorbell's address.
        value: i64,
        /// Address of its event's slot in the event page, or zero for no interrupt.
        event_mailbox_ptr: u64,
        /// That event.
        event_id: u32,
        reserved1: u32 as Reserved,
        /// When the packet started, by the GPU's clock, if its queue is profiled.
        start_ts: u64 as Decimal,
        /// When it ended.
        end_ts: u64 as Decimal,
        /// For a doorbell, the address of its [`AmdQueue`].
        queue_ptr: u64,
        reserved3: [u32; 2] as Reserved,
    }
}
