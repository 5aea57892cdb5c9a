//! Structures. An address that the library never follows is a `u64`.

use kfd_sys::kfd::EventType;

use super::{Heap, MemFlags, PointerKind};
use crate::boundary::Ptr;

kfd_boundary::structures! {
    #![repr(C, packed(4))]

    struct VersionInfo = "HsaVersionInfo" {
        major: u32 = "KernelInterfaceMajorVersion",
        minor: u32 = "KernelInterfaceMinorVersion",
    }

    struct SystemProperties = "HsaSystemProperties" {
        nodes: u32 = "NumNodes",
        platform_oem: u32 = "PlatformOem",
        platform_id: u32 = "PlatformId",
        platform_revision: u32 = "PlatformRev",
    }

    struct NodeProperties = "HsaNodeProperties" {
        cpu_cores: u32 = "NumCPUCores",
        simds: u32 = "NumFComputeCores",
        memory_banks: u32 = "NumMemoryBanks",
        caches: u32 = "NumCaches",
        links: u32 = "NumIOLinks",
        first_cpu_core: u32 = "CComputeIdLo",
        first_simd: u32 = "FComputeIdLo",
        capability: u32 = "Capability",
        waves_per_simd: u32 = "MaxWavesPerSIMD",
        lds_kib: u32 = "LDSSizeInKB",
        gds_kib: u32 = "GDSSizeInKB",
        wave_size: u32 = "WaveFrontSize",
        shader_engines: u32 = "NumShaderBanks",
        arrays_per_engine: u32 = "NumArrays",
        cus_per_array: u32 = "NumCUPerArray",
        simds_per_cu: u32 = "NumSIMDPerCU",
        scratch_slots_per_cu: u32 = "MaxSlotsScratchCU",
        engine_id: u32 = "EngineId",
        vendor_id: u16 = "VendorId",
        device_id: u16 = "DeviceId",
        location_id: u32 = "LocationId",
        local_memory_bytes: u64 = "LocalMemSize",
        gpu_mhz: u32 = "MaxEngineClockMhzFCompute",
        cpu_mhz: u32 = "MaxEngineClockMhzCCompute",
        render_minor: u32 = "DrmRenderMinor",
        product_name: [u16; 64] = "MarketingName",
        chip_name: [u8; 64] = "AMDName",
        sdma_microcode: u32 = "uCodeEngineVersions",
        debug_properties: u64 = "DebugProperties",
        hive_id: u64 = "HiveID",
        sdma_engines: u32 = "NumSdmaEngines",
        sdma_xgmi_engines: u32 = "NumSdmaXgmiEngines",
        sdma_queues_per_engine: u8 = "NumSdmaQueuesPerEngine",
        compute_queues: u8 = "NumCpQueues",
        gws: u8 = "NumGws",
        integrated: u8 = "Integrated",
        domain: u32 = "Domain",
        unique_id: u64 = "UniqueID",
        vgpr_bytes_per_cu: u32 = "VGPRSizePerCU",
        sgpr_bytes_per_cu: u32 = "SGPRSizePerCU",
        xccs: u32 = "NumXcc",
        gpu_id: u32 = "KFDGpuID",
        family: u32 = "FamilyID",
    }

    struct MemoryProperties = "HsaMemoryProperties" {
        heap: Heap = "HeapType",
        bytes: u64 = "SizeInBytes",
        flags: u32 = "Flags",
        width: u32 = "Width",
        mhz: u32 = "MemoryClockMax",
        base: u64 = "VirtualBaseAddress",
    }

    struct CacheProperties = "HsaCacheProperties" {
        first_processor: u32 = "ProcessorIdLow",
        level: u32 = "CacheLevel",
        /// In bytes for a CPU, and in KiB for a GPU.
        size: u32 = "CacheSize",
        line_bytes: u32 = "CacheLineSize",
        lines_per_tag: u32 = "CacheLinesPerTag",
        ways: u32 = "CacheAssociativity",
        latency: u32 = "CacheLatency",
        kind: u32 = "CacheType",
        siblings: [u32; 256] = "SiblingMap",
    }

    struct LinkProperties = "HsaIoLinkProperties" {
        kind: u32 = "IoLinkType",
        major: u32 = "VersionMajor",
        minor: u32 = "VersionMinor",
        from: u32 = "NodeFrom",
        to: u32 = "NodeTo",
        weight: u32 = "Weight",
        least_latency: u32 = "MinimumLatency",
        most_latency: u32 = "MaximumLatency",
        least_bandwidth: u32 = "MinimumBandwidth",
        most_bandwidth: u32 = "MaximumBandwidth",
        transfer_bytes: u32 = "RecTransferSize",
        flags: u32 = "Flags",
    }

    struct ClockCounters = "HsaClockCounters" {
        gpu: u64 = "GPUClockCounter",
        cpu: u64 = "CPUClockCounter",
        system: u64 = "SystemClockCounter",
        system_hertz: u64 = "SystemClockFrequencyHz",
    }

    struct TileConfig = "HsaGpuTileConfig" {
        tile_modes: Ptr<u32> = "TileConfig",
        macro_tile_modes: Ptr<u32> = "MacroTileConfig",
        tile_mode_count: u32 = "NumTileConfigs",
        macro_tile_mode_count: u32 = "NumMacroTileConfigs",
        address_config: u32 = "GbAddrConfig",
        banks: u32 = "NumBanks",
        ranks: u32 = "NumRanks",
        reserved: [u32; 7] = "Reserved",
    }

    struct PointerInfo = "HsaPointerInfo" {
        kind: PointerKind = "Type",
        node: u32 = "Node",
        flags: MemFlags = "MemFlags",
        cpu_address: u64 = "CPUAddress",
        gpu_address: u64 = "GPUAddress",
        bytes: u64 = "SizeInBytes",
        registered_count: u32 = "NRegisteredNodes",
        mapped_count: u32 = "NMappedNodes",
        registered: Ptr<u32> = "RegisteredNodes",
        mapped: Ptr<u32> = "MappedNodes",
        user_data: u64 = "UserData",
    }

    struct GraphicsResource = "HsaGraphicsResourceInfo" {
        address: u64 = "MemoryAddress",
        bytes: u64 = "SizeInBytes",
        metadata: Ptr<u8> = "Metadata",
        metadata_bytes: u32 = "MetadataSizeInBytes",
        node: u32 = "NodeId",
    }

    struct QueueResource = "HsaQueueResource" {
        id: u64 = "QueueId",
        doorbell: u64 = "QueueDoorBell",
        write_pointer: u64 = "QueueWptrValue",
        read_pointer: u64 = "QueueRptrValue",
        error_word: u64 = "ErrorReason",
    }

    struct QueueInfo = "HsaQueueInfo" {
        error: u32 = "QueueDetailError",
        extended_kind: u32 = "QueueTypeExtended",
        cu_mask_bits: u32 = "NumCUAssigned",
        cu_mask: Ptr<u32> = "CUMaskInfo",
        state: u64 = "UserContextSaveArea",
        state_bytes: u64 = "SaveAreaSizeInBytes",
        control_stack_top: u64 = "ControlStackTop",
        control_stack_bytes: u64 = "ControlStackUsedInBytes",
        header: u64 = "SaveAreaHeader",
        reserved: u64 = "Reserved2",
    }

    struct SyncVar = "HsaSyncVar" {
        user_data: u64 = "SyncVar",
        bytes: u64 = "SyncVarSize",
    }

    struct EventDescriptor = "HsaEventDescriptor" {
        kind: EventType = "EventType",
        node: u32 = "NodeId",
        sync_var: SyncVar = "SyncVar",
    }

    struct Event = "HsaEvent" {
        id: u32 = "EventId",
        kind: EventType = "EventData.EventType",
        /// A [`SyncVar`], an [`AccessFault`] or a [`HardwareException`].
        details: [u32; 5] = "EventData.EventData",
        driver_id: u64 = "EventData.HWData1",
        mailbox: u64 = "EventData.HWData2",
        trigger: u32 = "EventData.HWData3",
    }

    struct AccessFault = "HsaMemoryAccessFault" {
        node: u32 = "NodeId",
        address: u64 = "VirtualAddress",
        failure: u32 = "Failure",
        severity: u32 = "Flags",
    }

    struct HardwareException = "HsaHwException" {
        node: u32 = "NodeId",
        reset_type: u32 = "ResetType",
        memory_lost: u32 = "MemoryLost",
        cause: u32 = "ResetCause",
    }
}
