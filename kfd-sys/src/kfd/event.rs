//! Events: how a process sleeps until the GPU interrupts, and how it learns of faults.

use super::IOCTL_KIND;
use crate::Plain;

constants! {
    /// How many signal events a process can have: the `u64` slots in its event page.
    pub SIGNAL_EVENT_LIMIT: u32 = 4096 => "KFD_SIGNAL_EVENT_LIMIT";
}

abi! {
    /// What sets an event.
    enum EventType(u32, "KFD_IOC_EVENT_") {
        /// A packet that writes the event's slot and interrupts.
        SIGNAL = 0,
        /// A change in the topology.
        NODECHANGE = 1,
        /// A device that starts or stops.
        DEVICESTATECHANGE = 2,
        /// A GPU reset. Reports [`HwExceptionData`].
        HW_EXCEPTION = 3,
        /// Something that concerns the whole system.
        SYSTEM_EVENT = 4,
        /// As `SIGNAL`, for a debugger.
        DEBUG_EVENT = 5,
        /// A profiler.
        PROFILE_EVENT = 6,
        /// A queue that changes state.
        QUEUE_EVENT = 7,
        /// A GPU memory fault. Reports [`MemoryExceptionData`].
        MEMORY = 8,
    }

    /// Creates an event.
    ioctl CreateEvent(CREATE_EVENT = read_write 0x08, "struct kfd_ioctl_create_event_args", 32) {
        /// In and out: once in a process, the handle of a GTT buffer to be its event page, and
        /// otherwise zero; then the page's `mmap` offset.
        event_page_offset: u64,
        /// Out: what a packet sends with its interrupt to set the event.
        event_trigger_data: u32,
        /// What sets it.
        event_type: EventType,
        /// Nonzero if a wait that sees the event also clears it.
        auto_reset: u32,
        /// The topology node that it concerns, for the types that have one.
        node_id: u32,
        /// Out: the event's id.
        event_id: u32,
        /// Out: its slot in the event page.
        event_slot_index: u32,
    }

    /// Destroys an event, and fails any wait on it.
    ioctl DestroyEvent(DESTROY_EVENT = write 0x09, "struct kfd_ioctl_destroy_event_args", 8) {
        /// The event.
        event_id: u32,
        pad: u32 as Reserved,
    }

    /// Sets a signal event from the CPU.
    ioctl SetEvent(SET_EVENT = write 0x0a, "struct kfd_ioctl_set_event_args", 8) {
        /// The event.
        event_id: u32,
        pad: u32 as Reserved,
    }

    /// Clears a signal event.
    ioctl ResetEvent(RESET_EVENT = write 0x0b, "struct kfd_ioctl_reset_event_args", 8) {
        /// The event.
        event_id: u32,
        pad: u32 as Reserved,
    }

    /// How a wait ended.
    enum WaitResult(u32, "KFD_IOC_WAIT_RESULT_") {
        /// The events were set.
        COMPLETE = 0,
        /// Time ran out. The ioctl itself succeeds.
        TIMEOUT = 1,
        /// An event was unknown or destroyed, or the wait was interrupted.
        FAIL = 2,
    }

    /// Sleeps until events are set.
    ioctl WaitEvents(WAIT_EVENTS = read_write 0x0c, "struct kfd_ioctl_wait_events_args", 24) {
        /// Address of an array of [`EventData`].
        events_ptr: u64,
        /// Its length.
        num_events: u32,
        /// Nonzero to wait for all the events, zero for any.
        wait_for_all: u32,
        /// In and out: milliseconds, with `u32::MAX` for no limit; after an interruption, the rest.
        timeout: u32,
        /// Out: how the wait ended.
        wait_result: WaitResult,
    }

    /// One event of a [`WaitEvents`], and what it reports.
    struct EventData("struct kfd_event_data", 48) {
        /// A union, whose member depends on the event's type. The methods read and write it.
        data: [u64; 4] = "memory_exception_data",
        /// Address of an extension, which no event type has yet.
        kfd_event_data_ext: u64,
        /// The event.
        event_id: u32,
        pad: u32 as Reserved,
    }

    /// Whether failing hardware caused a memory fault.
    enum MemoryErrorType(u32, "KFD_MEM_ERR_") {
        /// No: the access itself was bad.
        NO_RAS = 0,
        /// An ECC error in on-chip memory.
        SRAM_ECC = 1,
        /// Data marked as corrupt was used.
        POISON_CONSUMED = 2,
        /// The GPU hung.
        GPU_HANG = 3,
    }

    /// What an [`EventType::MEMORY`] event reports.
    struct MemoryExceptionData("struct kfd_hsa_memory_exception_data", 32) {
        /// Nonzero if nothing was mapped there.
        not_present: u32 = "failure.NotPresent",
        /// Nonzero for a write to read-only memory.
        read_only: u32 = "failure.ReadOnly",
        /// Nonzero for a fetch from memory that is not executable.
        no_execute: u32 = "failure.NoExecute",
        /// Nonzero if `va` cannot be trusted.
        imprecise: u32 = "failure.imprecise",
        /// The address that faulted.
        va: u64,
        /// The GPU.
        gpu_id: u32,
        /// The hardware error behind it.
        error_type: MemoryErrorType = "ErrorType",
    }

    /// How much of a GPU was reset.
    enum ResetType(u32, "KFD_HW_EXCEPTION_") {
        /// All of it.
        WHOLE_GPU_RESET = 0,
        /// One engine.
        PER_ENGINE_RESET = 1,
    }

    /// Why a GPU was reset.
    enum ResetCause(u32, "KFD_HW_EXCEPTION_") {
        /// It hung.
        GPU_HANG = 0,
        /// It had an ECC error.
        ECC = 1,
    }

    /// What an [`EventType::HW_EXCEPTION`] event reports.
    struct HwExceptionData("struct kfd_hsa_hw_exception_data", 16) {
        /// How much was reset.
        reset_type: ResetType,
        /// Why.
        reset_cause: ResetCause,
        /// Nonzero if VRAM lost its contents.
        memory_lost: u32,
        /// The GPU.
        gpu_id: u32,
    }

    /// What an [`EventType::SIGNAL`] event reports. From version 1.14.
    struct SignalEventData("struct kfd_hsa_signal_event_data", 8) {
        /// In and out: the age last seen, or zero to ignore ages. An event ages each time that it
        /// is set, and a wait ends at once if the age has moved on.
        last_event_age: u64 as Decimal,
    }
}

impl EventData {
    /// The report of a memory event.
    pub fn memory_exception(&self) -> MemoryExceptionData {
        Plain::from_bytes(self.data.as_bytes())
    }

    /// Stores the report of a memory event.
    pub fn set_memory_exception(&mut self, report: MemoryExceptionData) {
        self.data = Plain::from_bytes(report.as_bytes());
    }

    /// The report of a hardware exception event.
    pub fn hw_exception(&self) -> HwExceptionData {
        Plain::from_bytes(self.data.as_bytes())
    }

    /// Stores the report of a hardware exception event, and zeroes the rest of the union.
    pub fn set_hw_exception(&mut self, report: HwExceptionData) {
        self.data = Plain::from_bytes(report.as_bytes());
    }

    /// The [age](SignalEventData::last_event_age) of a signal event.
    pub const fn last_event_age(&self) -> u64 {
        self.data[0]
    }

    /// Stores the age of a signal event, and zeroes the rest of the union.
    pub const fn set_last_event_age(&mut self, age: u64) {
        self.data = [age, 0, 0, 0];
    }
}
