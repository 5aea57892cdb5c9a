//! Setting a process up on each GPU.

use super::IOCTL_KIND;

constants! {
    /// How many GPUs [`GetProcessApertures`] has room for.
    pub NUM_OF_SUPPORTED_GPUS: usize = 7 => "NUM_OF_SUPPORTED_GPUS";
}

abi! {
    /// Reads the version of the driver's interface.
    ioctl GetVersion(GET_VERSION = read 0x01, "struct kfd_ioctl_get_version_args", 8) {
        /// Out: see [`MAJOR_VERSION`](super::MAJOR_VERSION).
        major_version: u32,
        /// Out: rises as calls and flags are added.
        minor_version: u32,
    }

    /// Turns the context behind this descriptor into one of its own, apart from the process's
    /// primary context. From version 1.19.
    ioctl CreateProcess(CREATE_PROCESS = none 0x27, "", 0) {}

    /// The process's address ranges on one GPU. Each limit is the range's last byte.
    struct ProcessDeviceApertures("struct kfd_process_device_apertures", 56) {
        /// Start of the flat addresses that reach LDS.
        lds_base: u64,
        /// Their end.
        lds_limit: u64,
        /// Start of the flat addresses that reach scratch.
        scratch_base: u64,
        /// Their end.
        scratch_limit: u64,
        /// Start of the addresses at which memory can be mapped.
        gpuvm_base: u64,
        /// Their end.
        gpuvm_limit: u64,
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Reads the apertures of at most seven GPUs. [`GetProcessAperturesNew`] replaces it.
    ioctl GetProcessApertures(
        GET_PROCESS_APERTURES = read 0x06, "struct kfd_ioctl_get_process_apertures_args", 400
    ) {
        /// Out: one entry for each GPU.
        process_apertures: [ProcessDeviceApertures; NUM_OF_SUPPORTED_GPUS],
        /// Out: how many entries are filled.
        num_of_nodes: u32,
        pad: u32 as Reserved,
    }

    /// Reads the apertures of every GPU that the process may use.
    ioctl GetProcessAperturesNew(
        GET_PROCESS_APERTURES_NEW = read_write 0x14,
        "struct kfd_ioctl_get_process_apertures_new_args", 16
    ) {
        /// Address of an array of [`ProcessDeviceApertures`] to fill.
        kfd_process_device_apertures_ptr: u64,
        /// In and out: the array's length, then the entries filled. Zero asks for the count.
        /// Newer drivers refuse a length above the number of topology nodes.
        num_of_nodes: u32,
        pad: u32 as Reserved,
    }

    /// Makes a render node's GPU address space the process's. Memory and queues need this first.
    ioctl AcquireVm(ACQUIRE_VM = write 0x15, "struct kfd_ioctl_acquire_vm_args", 8) {
        /// The open render node. Memory is later mapped through this same open file.
        drm_fd: u32,
        /// The GPU.
        gpu_id: u32,
    }

    /// How the GPU caches an aperture.
    enum CachePolicy(u32, "KFD_IOC_CACHE_POLICY_") {
        /// Coherent with the CPU.
        COHERENT = 0,
        /// Cached without regard to the CPU.
        NONCOHERENT = 1,
    }

    /// Options for the whole process.
    flags ProcessFlags(u32, "KFD_PROC_FLAG_") {
        /// Matrix instructions use their high-precision mode.
        MFMA_HIGH_PRECISION = 1 << 0,
    }

    /// Sets cache policies. Newer drivers also program the LDS and scratch bases only here, so
    /// call it before creating a queue.
    ioctl SetMemoryPolicy(
        SET_MEMORY_POLICY = write 0x04, "struct kfd_ioctl_set_memory_policy_args", 32
    ) {
        /// Start of the range under the alternate policy, 64 KiB-aligned. For gfx7 and gfx8.
        alternate_aperture_base: u64,
        /// Its size, or zero for none.
        alternate_aperture_size: u64,
        /// The GPU.
        gpu_id: u32,
        /// The policy outside that range.
        default_policy: CachePolicy,
        /// The policy inside it.
        alternate_policy: CachePolicy,
        /// Padding before version 1.18.
        misc_process_flag: ProcessFlags,
    }

    /// Tells the driver where scratch memory lies.
    ioctl SetScratchBackingVa(
        SET_SCRATCH_BACKING_VA = read_write 0x11, "struct kfd_ioctl_set_scratch_backing_va_args", 16
    ) {
        /// The address, shifted right by 16 bits.
        va_addr: u64,
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Installs a trap handler, behind the driver's own where that saves and restores waves.
    ioctl SetTrapHandler(
        SET_TRAP_HANDLER = write 0x13, "struct kfd_ioctl_set_trap_handler_args", 24
    ) {
        /// GPU address of the handler's code.
        tba_addr: u64,
        /// GPU address of its data.
        tma_addr: u64,
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Samples the GPU's and the CPU's clocks together.
    ioctl GetClockCounters(
        GET_CLOCK_COUNTERS = read_write 0x05, "struct kfd_ioctl_get_clock_counters_args", 40
    ) {
        /// Out: the counter that GPU timestamps use.
        gpu_clock_counter: u64 as Decimal,
        /// Out: `CLOCK_MONOTONIC_RAW`, in nanoseconds.
        cpu_clock_counter: u64 as Decimal,
        /// Out: `CLOCK_BOOTTIME`.
        system_clock_counter: u64 as Decimal,
        /// Out: ticks of the system clock in a second.
        system_clock_freq: u64 as Decimal,
        /// The GPU.
        gpu_id: u32,
        pad: u32 as Reserved,
    }

    /// Reads the tiling tables that image layouts depend on.
    ioctl GetTileConfig(
        GET_TILE_CONFIG = read_write 0x12, "struct kfd_ioctl_get_tile_config_args", 40
    ) {
        /// Address of a `u32` array for the tile modes.
        tile_config_ptr: u64,
        /// Address of a `u32` array for the macro-tile modes.
        macro_tile_config_ptr: u64,
        /// In and out: the first array's length, then the entries filled.
        num_tile_configs: u32,
        /// In and out: the same for the second.
        num_macro_tile_configs: u32,
        /// The GPU.
        gpu_id: u32,
        /// Out: the `GB_ADDR_CONFIG` register.
        gb_addr_config: u32 as Hex,
        /// Out: the memory controller's bank setting.
        num_banks: u32,
        /// Out: its rank setting.
        num_ranks: u32,
    }

    /// Sets or reads whether the GPU retries after a page fault. Setting fails once a queue exists.
    ioctl SetXnackMode(
        SET_XNACK_MODE = read_write 0x21, "struct kfd_ioctl_set_xnack_mode_args", 4
    ) {
        /// In and out: positive for on, zero for off, negative to read the mode.
        xnack_enabled: i32,
    }

    /// What [`RuntimeEnable`] asks for. No flag at all disables the runtime.
    flags RuntimeMode(u32, "") {
        /// Enable the runtime.
        ENABLE as "KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK" = 1 << 0,
        /// Have waves start with the trap temporaries that a debugger reads.
        TTMP_SAVE as "KFD_RUNTIME_ENABLE_MODE_TTMP_SAVE_MASK" = 1 << 1,
    }

    /// Announces a runtime, before its first queue, so that queue exceptions reach it. Blocks
    /// until an attached debugger answers. From version 1.13.
    ioctl RuntimeEnable(
        RUNTIME_ENABLE = read_write 0x25, "struct kfd_ioctl_runtime_enable_args", 16
    ) {
        /// Address of the loader's `r_debug`, for a debugger.
        r_debug: u64,
        /// What to do.
        mode_mask: RuntimeMode,
        /// Out: optional abilities of the driver, of which the header defines none.
        capabilities_mask: u32 as Hex,
    }
}
