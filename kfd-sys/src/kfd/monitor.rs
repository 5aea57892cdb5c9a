//! Watching a GPU: system management events and the profiler.

use super::IOCTL_KIND;

constants! {
    /// The most bytes in one line of an [`SmiEvents`] stream.
    pub SMI_EVENT_MSG_SIZE: usize = 96 => "KFD_SMI_EVENT_MSG_SIZE";
    /// The version of the [`Profiler`] interface.
    pub PROFILER_VERSION: u32 = 1 => "KFD_IOC_PROFILER_VERSION_NUM";
}

abi! {
    /// Opens a stream of a GPU's events, one to a line of text.
    ioctl SmiEvents(SMI_EVENTS = read_write 0x1f, "struct kfd_ioctl_smi_events_args", 8) {
        /// The GPU.
        gpuid: u32,
        /// Out: the stream. Write it a `u64` with bit `n - 1` set for each [`SmiEvent`] `n` wanted.
        anon_fd: u32,
    }

    /// The number that starts a line of the stream, in hex.
    enum SmiEvent(u32, "KFD_SMI_EVENT_") {
        /// No event.
        NONE = 0,
        /// A GPU memory fault.
        VMFAULT = 1,
        /// The GPU slowed down to stay cool.
        THERMAL_THROTTLE = 2,
        /// A reset begins.
        GPU_PRE_RESET = 3,
        /// A reset ended.
        GPU_POST_RESET = 4,
        /// Pages begin to migrate.
        MIGRATE_START = 5,
        /// They have migrated.
        MIGRATE_END = 6,
        /// A retryable fault arrived.
        PAGE_FAULT_START = 7,
        /// It was resolved.
        PAGE_FAULT_END = 8,
        /// A process's queues were stopped.
        QUEUE_EVICTION = 9,
        /// They run again.
        QUEUE_RESTORE = 10,
        /// An SVM range was unmapped.
        UNMAP_FROM_GPU = 11,
        /// A process began to use the GPU.
        PROCESS_START = 12,
        /// It finished.
        PROCESS_END = 13,
        /// Not an event: asks for those of every process, which takes privilege.
        ALL_PROCESS = 64,
    }

    /// Why pages migrated.
    enum MigrateTrigger(u32, "KFD_MIGRATE_TRIGGER_") {
        /// The process asked.
        PREFETCH = 0,
        /// A GPU touched them.
        PAGEFAULT_GPU = 1,
        /// The CPU touched them.
        PAGEFAULT_CPU = 2,
        /// VRAM ran short.
        TTM_EVICTION = 3,
    }

    /// Why queues were stopped.
    enum QueueEvictionTrigger(u32, "KFD_QUEUE_EVICTION_TRIGGER_") {
        /// An SVM range changed.
        SVM = 0,
        /// The pages of a user-pointer buffer changed.
        USERPTR = 1,
        /// A buffer had to move.
        TTM = 2,
        /// The GPU is being suspended.
        SUSPEND = 3,
        /// The process is being saved.
        CRIU_CHECKPOINT as "KFD_QUEUE_EVICTION_CRIU_CHECKPOINT" = 4,
        /// It is being restored.
        CRIU_RESTORE as "KFD_QUEUE_EVICTION_CRIU_RESTORE" = 5,
    }

    /// Why an SVM range was unmapped.
    enum SvmUnmapTrigger(u32, "KFD_SVM_UNMAP_TRIGGER_") {
        /// The CPU's page tables changed.
        MMU_NOTIFY = 0,
        /// Its pages are migrating.
        MMU_NOTIFY_MIGRATE = 1,
        /// The process unmapped it.
        UNMAP_FROM_CPU = 2,
    }

    /// What [`Profiler`] does.
    enum ProfilerOp(u32, "KFD_IOC_PROFILER_") {
        /// Applies [`PmcSettings`].
        PMC = 0,
        /// Returns the interface's version, as a `u32`.
        VERSION = 2,
        /// Applies [`PtlControl`].
        PTL_CONTROL = 3,
    }

    /// Prepares a GPU for profiling. From version 1.23.
    ioctl Profiler(PROFILER = read_write 0x28, "struct kfd_ioctl_profiler_args", 16) {
        /// The operation.
        op: ProfilerOp,
        /// In and out: a union, which holds the bytes of the operation's argument.
        args: [u32; 3] = "pmc",
    }

    /// Access to a GPU's performance counters.
    struct PmcSettings("struct kfd_ioctl_pmc_settings", 12) {
        /// The GPU.
        gpu_id: u32,
        /// Nonzero takes the profiling lock, and zero releases it.
        lock: u32,
        /// Nonzero turns counting on for the GPU's queues.
        perfcount_enable: u32,
    }

    /// The switch of a GPU's PTL feature.
    struct PtlControl("struct kfd_ioctl_ptl_control", 8) {
        /// The GPU.
        gpu_id: u32,
        /// One for on, zero for off.
        enable: u32,
    }
}
