//! The debugger's interface, and the four calls that it replaced.

use super::{ExceptionCode, ExceptionMask, IOCTL_KIND, QueueType};
use crate::sysfs::{Capability, Capability2};

constants! {
    /// Set in a queue id that the hardware failed to suspend or resume.
    pub DBG_QUEUE_ERROR_MASK: u32 = 1 << 30 => "KFD_DBG_QUEUE_ERROR_MASK";
    /// Set in a queue id that names no queue that can be suspended or resumed.
    pub DBG_QUEUE_INVALID_MASK: u32 = 1 << 31 => "KFD_DBG_QUEUE_INVALID_MASK";
}

abi! {
    /// Acts on a process that the caller traces. From version 1.13.
    ///
    /// Suspending and resuming return a count, which [`ioctl`](crate::ioctl) does not pass on; the
    /// queue ids tell the same.
    ioctl DbgTrap(DBG_TRAP = read_write 0x26, "struct kfd_ioctl_dbg_trap_args", 32) {
        /// The process.
        pid: u32,
        /// The operation.
        op: DbgTrapOp,
        /// In and out: a union, which holds the bytes of the operation's argument.
        args: [u64; 3] = "set_node_address_watch",
    }

    /// What [`DbgTrap`] does.
    enum DbgTrapOp(u32, "KFD_IOC_DBG_TRAP_") {
        /// Takes [`DbgTrapEnable`].
        ENABLE = 0,
        /// Detaches, and takes no argument.
        DISABLE = 1,
        /// Takes [`DbgTrapSendRuntimeEvent`].
        SEND_RUNTIME_EVENT = 2,
        /// Takes [`DbgTrapSetExceptionsEnabled`].
        SET_EXCEPTIONS_ENABLED = 3,
        /// Takes [`DbgTrapSetWaveLaunchOverride`].
        SET_WAVE_LAUNCH_OVERRIDE = 4,
        /// Takes [`DbgTrapSetWaveLaunchMode`].
        SET_WAVE_LAUNCH_MODE = 5,
        /// Takes [`DbgTrapSuspendQueues`].
        SUSPEND_QUEUES = 6,
        /// Takes [`DbgTrapResumeQueues`].
        RESUME_QUEUES = 7,
        /// Takes [`DbgTrapSetNodeAddressWatch`].
        SET_NODE_ADDRESS_WATCH = 8,
        /// Takes [`DbgTrapClearNodeAddressWatch`].
        CLEAR_NODE_ADDRESS_WATCH = 9,
        /// Takes [`DbgTrapSetFlags`].
        SET_FLAGS = 10,
        /// Takes [`DbgTrapQueryDebugEvent`].
        QUERY_DEBUG_EVENT = 11,
        /// Takes [`DbgTrapQueryExceptionInfo`].
        QUERY_EXCEPTION_INFO = 12,
        /// Takes [`DbgTrapQueueSnapshot`].
        GET_QUEUE_SNAPSHOT = 13,
        /// Takes [`DbgTrapDeviceSnapshot`].
        GET_DEVICE_SNAPSHOT = 14,
    }

    /// Attaches to the process.
    struct DbgTrapEnable("struct kfd_ioctl_dbg_trap_enable_args", 24) {
        /// The exceptions to be told of.
        exception_mask: ExceptionMask,
        /// Address of a [`RuntimeInfo`] to fill.
        rinfo_ptr: u64,
        /// In and out: its size, then the driver's size for it.
        rinfo_size: u32 as Hex,
        /// A descriptor that the driver writes to when an exception is raised.
        dbg_fd: u32,
    }

    /// How far a process's runtime has come.
    enum RuntimeState(u32, "DEBUG_RUNTIME_STATE_") {
        /// It has not announced itself.
        DISABLED = 0,
        /// It can be debugged.
        ENABLED = 1,
        /// It is enabled, but the GPU's debug hardware is taken.
        ENABLED_BUSY = 2,
        /// It is enabled, but setting up for debugging failed.
        ENABLED_ERROR = 3,
    }

    /// What a process passed to [`RuntimeEnable`](super::RuntimeEnable).
    struct RuntimeInfo("struct kfd_runtime_info", 16) {
        /// Address of the loader's `r_debug`.
        r_debug: u64,
        /// The runtime's state.
        runtime_state: RuntimeState,
        /// Nonzero if waves start with their trap temporaries set.
        ttmp_setup: u32,
    }

    /// Passes exceptions on to the process's runtime.
    struct DbgTrapSendRuntimeEvent("struct kfd_ioctl_dbg_trap_send_runtime_event_args", 16) {
        /// The exceptions.
        exception_mask: ExceptionMask,
        /// The GPU that they concern.
        gpu_id: u32,
        /// The queue that they concern.
        queue_id: u32,
    }

    /// Changes which exceptions the debugger is told of.
    struct DbgTrapSetExceptionsEnabled("struct kfd_ioctl_dbg_trap_set_exceptions_enabled_args", 8) {
        /// The exceptions.
        exception_mask: ExceptionMask,
    }

    /// How a debugger's [`TrapMask`] combines with a kernel's own.
    enum TrapOverrideMode(u32, "KFD_DBG_TRAP_OVERRIDE_") {
        /// Both apply.
        OR = 0,
        /// Only the debugger's applies.
        REPLACE = 1,
    }

    /// What makes a wave trap.
    flags TrapMask(u32, "KFD_DBG_TRAP_MASK_") {
        /// An invalid floating-point operation.
        FP_INVALID = 1 << 0,
        /// A denormal operand.
        FP_INPUT_DENORMAL = 1 << 1,
        /// Floating-point division by zero.
        FP_DIVIDE_BY_ZERO = 1 << 2,
        /// Floating-point overflow.
        FP_OVERFLOW = 1 << 3,
        /// Floating-point underflow.
        FP_UNDERFLOW = 1 << 4,
        /// A rounded result.
        FP_INEXACT = 1 << 5,
        /// Integer division by zero.
        INT_DIVIDE_BY_ZERO = 1 << 6,
        /// A watchpoint.
        DBG_ADDRESS_WATCH = 1 << 7,
        /// A bad memory access.
        DBG_MEMORY_VIOLATION = 1 << 8,
        /// Its start.
        TRAP_ON_WAVE_START = 1 << 30,
        /// Its end.
        TRAP_ON_WAVE_END = 1 << 31,
    }

    /// Sets what makes new waves trap.
    struct DbgTrapSetWaveLaunchOverride(
        "struct kfd_ioctl_dbg_trap_set_wave_launch_override_args", 16
    ) {
        /// How the mask applies.
        override_mode: TrapOverrideMode,
        /// In and out: the new mask, then the old one.
        enable_mask: TrapMask,
        /// In and out: the bits to change, then those that can be changed.
        support_request_mask: TrapMask,
        pad: u32 as Reserved,
    }

    /// How new waves start.
    enum WaveLaunchMode(u32, "KFD_DBG_TRAP_WAVE_LAUNCH_MODE_") {
        /// Running.
        NORMAL = 0,
        /// Halted.
        HALT = 1,
        /// Trapping after each instruction.
        DEBUG = 3,
    }

    /// Sets how new waves start.
    struct DbgTrapSetWaveLaunchMode("struct kfd_ioctl_dbg_trap_set_wave_launch_mode_args", 8) {
        /// The mode.
        launch_mode: WaveLaunchMode,
        pad: u32 as Reserved,
    }

    /// Stops queues and saves their waves.
    struct DbgTrapSuspendQueues("struct kfd_ioctl_dbg_trap_suspend_queues_args", 24) {
        /// Exceptions to clear on them.
        exception_mask: ExceptionMask,
        /// Address of a `u32` array of queue ids, in which the driver marks failures.
        queue_array_ptr: u64,
        /// Its length.
        num_queues: u32,
        /// How long waves may run on first, in thousands of GPU clock cycles.
        grace_period: u32,
    }

    /// Lets suspended queues run.
    struct DbgTrapResumeQueues("struct kfd_ioctl_dbg_trap_resume_queues_args", 16) {
        /// Address of a `u32` array of queue ids, in which the driver marks failures.
        queue_array_ptr: u64,
        /// Its length.
        num_queues: u32,
        pad: u32 as Reserved,
    }

    /// Which accesses hit a watchpoint.
    enum AddressWatchMode(u32, "KFD_DBG_TRAP_ADDRESS_WATCH_MODE_") {
        /// Reads.
        READ = 0,
        /// Writes and atomics.
        NONREAD = 1,
        /// Atomics.
        ATOMIC = 2,
        /// All of them.
        ALL = 3,
    }

    /// Sets a watchpoint.
    struct DbgTrapSetNodeAddressWatch("struct kfd_ioctl_dbg_trap_set_node_address_watch_args", 24) {
        /// The address to watch.
        address: u64,
        /// The accesses to catch.
        mode: AddressWatchMode,
        /// The address bits to compare.
        mask: u32 as Hex,
        /// The GPU.
        gpu_id: u32,
        /// Out: the watchpoint's id.
        id: u32,
    }

    /// Removes a watchpoint.
    struct DbgTrapClearNodeAddressWatch(
        "struct kfd_ioctl_dbg_trap_clear_node_address_watch_args", 8
    ) {
        /// The GPU.
        gpu_id: u32,
        /// The watchpoint.
        id: u32,
    }

    /// Modes that trade speed for exact exceptions.
    flags TrapFlags(u32, "KFD_DBG_TRAP_FLAG_") {
        /// One memory operation at a time.
        SINGLE_MEM_OP = 1 << 0,
        /// One arithmetic operation at a time.
        SINGLE_ALU_OP = 1 << 1,
        /// Report LDS addresses that are out of range.
        LDS_OUT_OF_ADDR_RANGE = 1 << 2,
    }

    /// Sets the process's debug modes.
    struct DbgTrapSetFlags("struct kfd_ioctl_dbg_trap_set_flags_args", 8) {
        /// In and out: the new modes, then the old ones.
        flags: TrapFlags,
        pad: u32 as Reserved,
    }

    /// Finds one source with exceptions pending.
    struct DbgTrapQueryDebugEvent("struct kfd_ioctl_dbg_trap_query_debug_event_args", 16) {
        /// In and out: the exceptions to clear, then those raised.
        exception_mask: ExceptionMask,
        /// Out: the GPU that raised them.
        gpu_id: u32,
        /// Out: the queue that raised them.
        queue_id: u32,
    }

    /// Reads the details of one exception.
    struct DbgTrapQueryExceptionInfo("struct kfd_ioctl_dbg_trap_query_exception_info_args", 24) {
        /// Address of room for the details.
        info_ptr: u64,
        /// In and out: the size of that room, then of the details.
        info_size: u32 as Hex,
        /// The queue or GPU that raised it.
        source_id: u32,
        /// The exception.
        exception_code: ExceptionCode,
        /// Nonzero to clear it.
        clear_exception: u32,
    }

    /// Lists the process's queues.
    struct DbgTrapQueueSnapshot("struct kfd_ioctl_dbg_trap_queue_snapshot_args", 24) {
        /// Exceptions to clear on them.
        exception_mask: ExceptionMask,
        /// Address of an array of [`QueueSnapshotEntry`] to fill.
        snapshot_buf_ptr: u64,
        /// In and out: its length, then how many queues there are.
        num_queues: u32,
        /// In and out: its stride, then the bytes filled in each entry.
        entry_size: u32 as Hex,
    }

    /// One queue, as it was [created](super::CreateQueue).
    struct QueueSnapshotEntry("struct kfd_queue_snapshot_entry", 64) {
        /// Its pending exceptions.
        exception_status: ExceptionMask,
        /// Address of its ring.
        ring_base_address: u64,
        /// Address of its write pointer.
        write_pointer_address: u64,
        /// Address of its read pointer.
        read_pointer_address: u64,
        /// Address of its save area.
        ctx_save_restore_address: u64,
        /// Its id.
        queue_id: u32,
        /// Its GPU.
        gpu_id: u32,
        /// Bytes in its ring.
        ring_size: u32 as Hex,
        /// Its engine and packet format.
        queue_type: QueueType,
        /// Bytes in its save area for one XCC.
        ctx_save_restore_area_size: u32 as Hex,
        reserved: u32 as Reserved,
    }

    /// Lists the process's GPUs.
    struct DbgTrapDeviceSnapshot("struct kfd_ioctl_dbg_trap_device_snapshot_args", 24) {
        /// Exceptions to clear on them.
        exception_mask: ExceptionMask,
        /// Address of an array of [`DbgDeviceInfoEntry`] to fill.
        snapshot_buf_ptr: u64,
        /// In and out: its length, then how many GPUs there are.
        num_devices: u32,
        /// In and out: its stride, then the bytes filled in each entry.
        entry_size: u32 as Hex,
    }

    /// One GPU: its [apertures](super::ProcessDeviceApertures) and some topology properties.
    struct DbgDeviceInfoEntry("struct kfd_dbg_device_info_entry", 128) {
        /// Its pending exceptions.
        exception_status: ExceptionMask,
        /// Start of the LDS aperture.
        lds_base: u64,
        /// Its last byte.
        lds_limit: u64,
        /// Start of the scratch aperture.
        scratch_base: u64,
        /// Its last byte.
        scratch_limit: u64,
        /// Start of the aperture for mapped memory.
        gpuvm_base: u64,
        /// Its last byte.
        gpuvm_limit: u64,
        /// The GPU.
        gpu_id: u32,
        /// PCI bus, device and function.
        location_id: u32 as Hex,
        /// PCI vendor.
        vendor_id: u32 as Hex,
        /// PCI device.
        device_id: u32 as Hex,
        /// PCI revision.
        revision_id: u32 as Hex,
        /// PCI subsystem vendor.
        subsystem_vendor_id: u32 as Hex,
        /// PCI subsystem device.
        subsystem_device_id: u32 as Hex,
        /// Version of the compute firmware.
        fw_version: u32,
        /// The instruction set, such as 110002 for gfx1102.
        gfx_target_version: u32,
        /// SIMDs in all.
        simd_count: u32,
        /// Waves that one SIMD can hold.
        max_waves_per_simd: u32,
        /// Shader arrays.
        array_count: u32,
        /// Shader arrays in one engine.
        simd_arrays_per_engine: u32,
        /// Compute dies.
        num_xcc: u32,
        /// What it can do.
        capability: Capability,
        /// The low half of its [`DebugProperties`](crate::sysfs::DebugProperties).
        debug_prop: u32 as Hex,
        /// More that it can do.
        capability2: Capability2,
        pad: u32 as Reserved,
    }

    /// Attached the old debugger. The driver now refuses it.
    ioctl DbgRegisterDeprecated(
        DBG_REGISTER_DEPRECATED = write 0x0d, "struct kfd_ioctl_dbg_register_args", 8
    ) {
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Detached the old debugger. The driver now refuses it.
    ioctl DbgUnregisterDeprecated(
        DBG_UNREGISTER_DEPRECATED = write 0x0e, "struct kfd_ioctl_dbg_unregister_args", 8
    ) {
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Set the old debugger's watchpoints. The driver now refuses it.
    ioctl DbgAddressWatchDeprecated(
        DBG_ADDRESS_WATCH_DEPRECATED = write 0x0f, "struct kfd_ioctl_dbg_address_watch_args", 16
    ) {
        /// Address of the request.
        content_ptr: u64,
        /// The GPU.
        gpu_id: u32,
        /// Bytes in the request and this structure together.
        buf_size_in_bytes: u32 as Hex,
    }

    /// Halted and resumed waves for the old debugger. The driver now refuses it.
    ioctl DbgWaveControlDeprecated(
        DBG_WAVE_CONTROL_DEPRECATED = write 0x10, "struct kfd_ioctl_dbg_wave_control_args", 16
    ) {
        /// Address of the request.
        content_ptr: u64,
        /// The GPU.
        gpu_id: u32,
        /// Bytes in the request and this structure together.
        buf_size_in_bytes: u32 as Hex,
    }
}
