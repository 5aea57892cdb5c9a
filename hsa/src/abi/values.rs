//! Statuses, and the values of arguments and answers.

// `Direction` has the header's names.
#![allow(non_upper_case_globals)]

kfd_boundary::enumerations! {
    /// `hsa_status_t`.
    enum Status = "HSA_STATUS_" {
        SUCCESS = 0,
        INFO_BREAK = 1,
        ERROR = 0x1000,
        CU_MASK_REDUCED = 44,
    } = "HSA_STATUS_ERROR_" {
        INVALID_ARGUMENT = 0x1001,
        INVALID_QUEUE_CREATION = 0x1002,
        INVALID_ALLOCATION = 0x1003,
        INVALID_AGENT = 0x1004,
        INVALID_REGION = 0x1005,
        INVALID_SIGNAL = 0x1006,
        INVALID_QUEUE = 0x1007,
        OUT_OF_RESOURCES = 0x1008,
        INVALID_PACKET_FORMAT = 0x1009,
        RESOURCE_FREE = 0x100a,
        NOT_INITIALIZED = 0x100b,
        REFCOUNT_OVERFLOW = 0x100c,
        INCOMPATIBLE_ARGUMENTS = 0x100d,
        INVALID_INDEX = 0x100e,
        INVALID_ISA = 0x100f,
        INVALID_ISA_NAME = 0x1017,
        INVALID_CODE_OBJECT = 0x1010,
        INVALID_EXECUTABLE = 0x1011,
        FROZEN_EXECUTABLE = 0x1012,
        INVALID_SYMBOL_NAME = 0x1013,
        VARIABLE_ALREADY_DEFINED = 0x1014,
        VARIABLE_UNDEFINED = 0x1015,
        EXCEPTION = 0x1016,
        INVALID_CODE_SYMBOL = 0x1018,
        INVALID_EXECUTABLE_SYMBOL = 0x1019,
        INVALID_FILE = 0x1020,
        INVALID_CODE_OBJECT_READER = 0x1021,
        INVALID_CACHE = 0x1022,
        INVALID_WAVEFRONT = 0x1023,
        INVALID_SIGNAL_GROUP = 0x1024,
        INVALID_RUNTIME_STATE = 0x1025,
        FATAL = 0x1026,
        INVALID_MEMORY_POOL = 40,
        MEMORY_APERTURE_VIOLATION = 41,
        ILLEGAL_INSTRUCTION = 42,
        MEMORY_FAULT = 43,
        OUT_OF_REGISTERS = 45,
        RESOURCE_BUSY = 46,
        NOT_SUPPORTED = 47,
    }

    /// `hsa_extension_t`.
    enum Extension = "HSA_EXTENSION_" {
        FINALIZER = 0,
        IMAGES = 1,
        PERFORMANCE_COUNTERS = 2,
        PROFILING_EVENTS = 3,
        AMD_PROFILER = 0x200,
        AMD_LOADER = 0x201,
        AMD_AQLPROFILE = 0x202,
        AMD_PC_SAMPLING = 0x203,
    }

    /// `hsa_endianness_t`.
    enum Endianness = "HSA_ENDIANNESS_" {
        LITTLE = 0,
    }

    /// `hsa_machine_model_t`.
    enum MachineModel = "HSA_MACHINE_MODEL_" {
        LARGE = 1,
    }

    /// `hsa_profile_t`.
    enum Profile = "HSA_PROFILE_" {
        BASE = 0,
        FULL = 1,
    }

    /// `hsa_device_type_t`.
    enum DeviceType = "HSA_DEVICE_TYPE_" {
        CPU = 0,
        GPU = 1,
    }

    /// `hsa_agent_feature_t`.
    enum Feature = "HSA_AGENT_FEATURE_" {
        KERNEL_DISPATCH = 1,
    }

    /// `hsa_default_float_rounding_mode_t`.
    enum Rounding = "HSA_DEFAULT_FLOAT_ROUNDING_MODE_" {
        DEFAULT = 0,
        ZERO = 1,
        NEAR = 2,
    }

    /// `hsa_round_method_t`.
    enum RoundMethod = "HSA_ROUND_METHOD_" {
        SINGLE = 1,
    }

    /// `hsa_fp_type_t`.
    enum FloatType = "HSA_FP_" {
        TYPE_16 = 1,
        TYPE_32 = 2,
        TYPE_64 = 4,
    }

    /// `hsa_flush_mode_t`.
    enum FlushMode = "HSA_FLUSH_MODE_" {
        FTZ = 1,
        NON_FTZ = 2,
    }

    /// `hsa_amd_coherency_type_t`.
    enum Coherency = "HSA_AMD_COHERENCY_TYPE_" {
        COHERENT = 0,
        NONCOHERENT = 1,
    }

    /// `hsa_signal_condition_t`.
    enum Condition = "HSA_SIGNAL_CONDITION_" {
        EQ = 0,
        NE = 1,
        LT = 2,
        GTE = 3,
    }

    /// `hsa_wait_state_t`.
    enum WaitState = "HSA_WAIT_STATE_" {
        BLOCKED = 0,
        ACTIVE = 1,
    }

    /// The bits of `hsa_amd_signal_attribute_t`.
    enum SignalFlag = "HSA_AMD_SIGNAL_" {
        AMD_GPU_ONLY = 1,
        IPC = 2,
    }

    /// `hsa_queue_type_t`.
    enum QueueType = "HSA_QUEUE_TYPE_" {
        MULTI = 0,
        SINGLE = 1,
        COOPERATIVE = 2,
    }

    /// `hsa_amd_queue_priority_t`.
    enum Priority = "HSA_AMD_QUEUE_PRIORITY_" {
        LOW = 0,
        NORMAL = 1,
        HIGH = 2,
    }

    /// `hsa_amd_segment_t`.
    enum Segment = "HSA_AMD_SEGMENT_" {
        GLOBAL = 0,
        GROUP = 3,
    }

    /// The bits of `hsa_amd_memory_pool_global_flag_t`.
    enum Grain = "HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_" {
        KERNARG_INIT = 1,
        FINE_GRAINED = 2,
        COARSE_GRAINED = 4,
        EXTENDED_SCOPE_FINE_GRAINED = 8,
    }

    /// The bits of `hsa_amd_memory_pool_flag_t`.
    enum PoolFlag = "HSA_AMD_MEMORY_POOL_" {
        PCIE_FLAG = 1,
        CONTIGUOUS_FLAG = 2,
        EXECUTABLE_FLAG = 4,
        UNCACHED_FLAG = 8,
    }

    /// `hsa_amd_memory_pool_location_t`.
    enum Location = "HSA_AMD_MEMORY_POOL_LOCATION_" {
        CPU = 0,
        GPU = 1,
    }

    /// `hsa_amd_memory_pool_access_t`.
    enum Access = "HSA_AMD_MEMORY_POOL_ACCESS_" {
        NEVER_ALLOWED = 0,
        ALLOWED_BY_DEFAULT = 1,
        DISALLOWED_BY_DEFAULT = 2,
    }

    /// `hsa_amd_link_info_type_t`.
    enum LinkKind = "HSA_AMD_LINK_INFO_TYPE_" {
        HYPERTRANSPORT = 0,
        QPI = 1,
        PCIE = 2,
        INFINBAND = 3,
        XGMI = 4,
    }

    /// `hsa_access_permission_t`.
    enum Permission = "HSA_ACCESS_PERMISSION_" {
        NONE = 0,
        RO = 1,
        WO = 2,
        RW = 3,
    }

    /// `hsa_amd_pointer_type_t`.
    enum PointerType = "HSA_EXT_POINTER_TYPE_" {
        UNKNOWN = 0,
        HSA = 1,
        LOCKED = 2,
        IPC = 4,
        RESERVED_ADDR = 5,
        HSA_VMEM = 6,
    }

    /// `hsa_amd_memory_type_t`.
    enum MemoryType = "MEMORY_TYPE_" {
        NONE = 0,
        PINNED = 1,
    }

    /// The bits of `hsa_amd_vmem_address_reserve_flag_t`.
    enum ReserveFlag = "HSA_AMD_VMEM_ADDRESS_" {
        NO_REGISTER = 1,
    }

    /// `hsa_amd_dma_buf_mapping_type_t`.
    enum DmabufMapping = "HSA_AMD_DMABUF_MAPPING_TYPE_" {
        PCIE = 1,
    }

    /// `hsa_amd_svm_model_t`.
    enum SvmModel = "HSA_AMD_SVM_GLOBAL_FLAG_" {
        FINE_GRAINED = 0,
        COARSE_GRAINED = 1,
        INDETERMINATE = 2,
    }

    /// `hsa_executable_state_t`.
    enum ExecutableState = "HSA_EXECUTABLE_STATE_" {
        UNFROZEN = 0,
        FROZEN = 1,
    }

    /// `hsa_symbol_kind_t`.
    enum SymbolKind = "HSA_SYMBOL_KIND_" {
        VARIABLE = 0,
        KERNEL = 1,
    }

    /// `hsa_symbol_linkage_t`.
    enum Linkage = "HSA_SYMBOL_LINKAGE_" {
        PROGRAM = 1,
    }

    /// `hsa_variable_allocation_t`.
    enum VariableAllocation = "HSA_VARIABLE_ALLOCATION_" {
        AGENT = 0,
        PROGRAM = 1,
    }

    /// `hsa_variable_segment_t`.
    enum VariableSegment = "HSA_VARIABLE_SEGMENT_" {
        GLOBAL = 0,
        READONLY = 1,
    }

    /// `hsa_ven_amd_loader_code_object_storage_type_t`.
    enum Storage = "HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_" {
        NONE = 0,
        MEMORY = 2,
    }

    /// `hsa_ven_amd_loader_loaded_code_object_kind_t`.
    enum LoadedKind = "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_" {
        AGENT = 2,
    }

    /// `hsa_amd_event_type_t`.
    enum EventKind = "HSA_AMD_" {
        GPU_MEMORY_FAULT_EVENT = 0,
        GPU_HW_EXCEPTION_EVENT = 1,
        SYSTEM_SHUTDOWN_EVENT = 3,
    }

    /// The bits of `hsa_amd_memory_fault_reason_t`.
    enum FaultReason = "HSA_AMD_MEMORY_FAULT_" {
        PAGE_NOT_PRESENT = 1,
        READ_ONLY = 2,
        NX = 4,
    }

    /// `hsa_amd_hw_exception_reset_type_t`.
    enum ResetType = "HSA_AMD_HW_EXCEPTION_RESET_TYPE_" {
        OTHER = 1,
    }

    /// `hsa_amd_hw_exception_reset_cause_t`.
    enum ResetCause = "HSA_AMD_HW_EXCEPTION_CAUSE_" {
        GPU_HANG = 1,
        ECC = 2,
    }

    /// `hsa_amd_copy_direction_t`.
    enum Direction = "hsa" {
        HostToHost = 0,
        HostToDevice = 1,
        DeviceToHost = 2,
        DeviceToDevice = 3,
    }
}
