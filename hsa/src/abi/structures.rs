//! Structures that cross the boundary. Handles and addresses are `u64`.

use super::{EventKind, LinkKind, Permission, PointerType, ResetCause, ResetType, Storage};

kfd_boundary::structures! {
    #![repr(C)]

    struct Dim3 = "hsa_dim3_t" {
        x: u32 = "x",
        y: u32 = "y",
        z: u32 = "z",
    }

    struct Pitched = "hsa_pitched_ptr_t" {
        base: u64 = "base",
        pitch: u64 = "pitch",
        slice: u64 = "slice",
    }

    /// `hsa_amd_profiling_async_copy_time_t` is the same.
    struct Times = "hsa_amd_profiling_dispatch_time_t" {
        start: u64 = "start",
        end: u64 = "end",
    }

    struct ClockCounters = "hsa_amd_clock_counters_t" {
        gpu: u64 = "gpu_clock_counter",
        cpu: u64 = "cpu_clock_counter",
        system: u64 = "system_clock_counter",
        system_hertz: u64 = "system_clock_frequency",
    }

    struct HdpFlush = "hsa_amd_hdp_flush_t" {
        memory: u64 = "HDP_MEM_FLUSH_CNTL",
        registers: u64 = "HDP_REG_FLUSH_CNTL",
    }

    struct LinkInfo = "hsa_amd_memory_pool_link_info_t" {
        least_latency: u32 = "min_latency",
        most_latency: u32 = "max_latency",
        least_bandwidth: u32 = "min_bandwidth",
        most_bandwidth: u32 = "max_bandwidth",
        atomics_32: bool = "atomic_support_32bit",
        atomics_64: bool = "atomic_support_64bit",
        coherent: bool = "coherent_support",
        kind: LinkKind = "link_type",
        distance: u32 = "numa_distance",
    }

    /// It grows with each release, and the caller says in `size` how much of it there is.
    struct PointerInfo = "hsa_amd_pointer_info_t" {
        size: u32 = "size",
        kind: PointerType = "type",
        agent_address: u64 = "agentBaseAddress",
        host_address: u64 = "hostBaseAddress",
        bytes: u64 = "sizeInBytes",
        user_data: u64 = "userData",
        owner: u64 = "agentOwner",
        grain: u32 = "global_flags",
        registered: bool = "registered",
    }

    struct IpcHandle = "hsa_amd_ipc_memory_t" {
        _bytes: [u32; 8] = "handle",
    }

    struct AccessRequest = "hsa_amd_memory_access_desc_t" {
        permission: Permission = "permissions",
        agent: u64 = "agent_handle",
    }

    struct SvmPair = "hsa_amd_svm_attribute_pair_t" {
        attribute: u64 = "attribute",
        value: u64 = "value",
    }

    /// An event as a memory fault.
    struct FaultEvent = "hsa_amd_event_t" {
        kind: EventKind = "event_type",
        agent: u64 = "memory_fault.agent",
        address: u64 = "memory_fault.virtual_address",
        reasons: u32 = "memory_fault.fault_reason_mask",
    }

    /// An event as a reset.
    struct ResetEvent = "hsa_amd_event_t" {
        kind: EventKind = "event_type",
        agent: u64 = "hw_exception.agent",
        reset: ResetType = "hw_exception.reset_type",
        cause: ResetCause = "hw_exception.reset_cause",
        _rest: u32 = "memory_fault.fault_reason_mask",
    }

    struct SegmentDescriptor = "hsa_ven_amd_loader_segment_descriptor_t" {
        agent: u64 = "agent",
        executable: u64 = "executable",
        storage: Storage = "code_object_storage_type",
        storage_address: u64 = "code_object_storage_base",
        storage_bytes: usize = "code_object_storage_size",
        storage_offset: usize = "code_object_storage_offset",
        address: u64 = "segment_base",
        bytes: u64 = "segment_size",
    }

    /// The earlier versions are its first three, five and six functions.
    struct LoaderTable = "hsa_ven_amd_loader_1_03_pfn_t" {
        host_address: *const () = "hsa_ven_amd_loader_query_host_address",
        segments: *const () = "hsa_ven_amd_loader_query_segment_descriptors",
        executable: *const () = "hsa_ven_amd_loader_query_executable",
        each_loaded: *const () = "hsa_ven_amd_loader_executable_iterate_loaded_code_objects",
        loaded_info: *const () = "hsa_ven_amd_loader_loaded_code_object_get_info",
        reader: *const () = "hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size",
        each_executable: *const () = "hsa_ven_amd_loader_iterate_executables",
    }
}
