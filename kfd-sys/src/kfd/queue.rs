//! User-mode queues.

use super::IOCTL_KIND;

constants! {
    /// The largest `queue_percentage`.
    pub MAX_QUEUE_PERCENTAGE: u32 = 100 => "KFD_MAX_QUEUE_PERCENTAGE";
    /// The largest `queue_priority`.
    pub MAX_QUEUE_PRIORITY: u32 = 15 => "KFD_MAX_QUEUE_PRIORITY";
    /// The smallest `ring_size`. Newer drivers raise a smaller one to this.
    pub MIN_QUEUE_RING_SIZE: u32 = 1024 => "KFD_MIN_QUEUE_RING_SIZE";
}

abi! {
    /// Which engine reads a queue, and in which packet format.
    enum QueueType(u32, "KFD_IOC_QUEUE_TYPE_") {
        /// The command processor, reading PM4.
        COMPUTE = 0,
        /// A copy engine.
        SDMA = 1,
        /// The command processor, reading AQL.
        COMPUTE_AQL = 2,
        /// A copy engine set aside for XGMI links.
        SDMA_XGMI = 3,
        /// The copy engine named by `sdma_engine_id`. From version 1.17.
        SDMA_BY_ENG_ID = 4,
    }

    /// Creates a queue. Clients built before version 1.17 send only the first 88 bytes.
    ///
    /// From Linux 6.12 each buffer must be a GPU mapping of exactly the size that is expected.
    ioctl CreateQueue(CREATE_QUEUE = read_write 0x02, "struct kfd_ioctl_create_queue_args", 96) {
        /// Address of the ring.
        ring_base_address: u64,
        /// Address of the write pointer, which the process advances.
        write_pointer_address: u64,
        /// Address of the read pointer, which the GPU advances.
        read_pointer_address: u64,
        /// Out: the `mmap` offset of the process's doorbells on `/dev/kfd`. From gfx9, the low
        /// bits locate this queue's doorbell among them.
        doorbell_offset: u64,
        /// Bytes in the ring: a power of two.
        ring_size: u32 as Hex,
        /// The GPU.
        gpu_id: u32,
        /// The engine and packet format.
        queue_type: QueueType,
        /// Bits 7:0 are at most 100, and zero leaves the queue idle. Bits 15:8 pick an XCC for PM4.
        queue_percentage: u32,
        /// From 0, the lowest, to [`MAX_QUEUE_PRIORITY`].
        queue_priority: u32,
        /// Out: the queue's id within the process.
        queue_id: u32,
        /// Address of a compute queue's end-of-pipe buffer.
        eop_buffer_address: u64,
        /// Its size.
        eop_buffer_size: u64,
        /// Address of the area where a compute queue's preempted waves are saved (CWSR).
        ctx_save_restore_address: u64,
        /// That area's size for one XCC, without the debugger's part.
        ctx_save_restore_size: u32 as Hex,
        /// How much of that size is control stack.
        ctl_stack_size: u32 as Hex,
        /// The engine, for [`QueueType::SDMA_BY_ENG_ID`].
        sdma_engine_id: u32,
        /// Bytes of metadata ring after the ring, or zero. Padding before version 1.22.
        metadata_ring_size: u32 as Hex,
    }

    /// Destroys a queue. Until this succeeds the GPU may still use the queue's buffers.
    ioctl DestroyQueue(DESTROY_QUEUE = read_write 0x03, "struct kfd_ioctl_destroy_queue_args", 8) {
        /// The queue.
        queue_id: u32,
        pad: u32 as Reserved,
    }

    /// Changes a queue's ring or its scheduling.
    ioctl UpdateQueue(UPDATE_QUEUE = write 0x07, "struct kfd_ioctl_update_queue_args", 24) {
        /// Address of the ring. Zero idles the queue.
        ring_base_address: u64,
        /// The queue.
        queue_id: u32,
        /// As in [`CreateQueue`].
        ring_size: u32 as Hex,
        /// As in [`CreateQueue`].
        queue_percentage: u32,
        /// As in [`CreateQueue`].
        queue_priority: u32,
    }

    /// Confines a queue to some of the compute units.
    ioctl SetCuMask(SET_CU_MASK = write 0x1a, "struct kfd_ioctl_set_cu_mask_args", 16) {
        /// The queue.
        queue_id: u32,
        /// Bits in the mask: a multiple of 32.
        num_cu_mask: u32,
        /// Address of the mask, an array of `u32`.
        cu_mask_ptr: u64,
    }

    /// Reads how much state an idle queue has saved.
    ioctl GetQueueWaveState(
        GET_QUEUE_WAVE_STATE = read_write 0x1b, "struct kfd_ioctl_get_queue_wave_state_args", 24
    ) {
        /// Address of a buffer for the control stack.
        ctl_stack_address: u64,
        /// Out: bytes of control stack in use.
        ctl_stack_used_size: u32 as Hex,
        /// Out: bytes of wave state in use.
        save_area_used_size: u32 as Hex,
        /// The queue.
        queue_id: u32,
        pad: u32 as Reserved,
    }

    /// Gives a queue the global wave sync unit, which cooperative launches use.
    ioctl AllocQueueGws(
        ALLOC_QUEUE_GWS = read_write 0x1e, "struct kfd_ioctl_alloc_queue_gws_args", 16
    ) {
        /// The queue.
        queue_id: u32,
        /// How many resources to take. Zero gives them back.
        num_gws: u32,
        /// Out: the index of the first.
        first_gws: u32,
        pad: u32 as Reserved,
    }

    /// The start of each XCC's part of a queue's save area. Offsets count from this header.
    struct ContextSaveAreaHeader("struct kfd_context_save_area_header", 40) {
        /// Out: the top of the saved control stack.
        control_stack_offset: u32 as Hex = "wave_state.control_stack_offset",
        /// Out: its size.
        control_stack_size: u32 as Hex = "wave_state.control_stack_size",
        /// Out: where the saved waves lie.
        wave_state_offset: u32 as Hex = "wave_state.wave_state_offset",
        /// Out: their size.
        wave_state_size: u32 as Hex = "wave_state.wave_state_size",
        /// Where the debugger's memory starts, 64-byte-aligned.
        debug_offset: u32 as Hex,
        /// Its size.
        debug_size: u32 as Hex,
        /// CPU address of a `u64` into which the driver ORs the queue's
        /// [exceptions](super::ExceptionMask).
        err_payload_addr: u64,
        /// The event that it then signals.
        err_event_id: u32,
        reserved1: u32 as Reserved,
    }
}
