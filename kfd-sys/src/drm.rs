//! The render-node calls that a compute client needs, as in `drm/drm.h` and `drm/amdgpu_drm.h`.

use crate::Call;

constants! {
    /// The letter in every DRM request code.
    pub IOCTL_KIND: u8 = b'd' => "DRM_IOCTL_BASE";
}

abi! {
    /// Reads which driver is behind a node. Strings are cut to fit and are not terminated.
    ioctl Version(VERSION = read_write 0x00, "struct drm_version", 64) {
        /// Out: the major version of the driver's interface.
        version_major: i32,
        /// Out: its minor version.
        version_minor: i32,
        /// Out: its patch level.
        version_patchlevel: i32,
        pad: u32 as Reserved = "",
        /// In and out: the room at `name`, then the name's whole length.
        name_len: u64 as Decimal,
        /// Address of room for the driver's name.
        name: u64,
        /// In and out: the same for `date`.
        date_len: u64 as Decimal,
        /// Address of room for its date.
        date: u64,
        /// In and out: the same for `desc`.
        desc_len: u64 as Decimal,
        /// Address of room for its description.
        desc: u64,
    }

    /// Drops a GEM handle.
    ioctl GemClose(GEM_CLOSE = write 0x09, "struct drm_gem_close", 8) {
        /// The handle.
        handle: u32 as Hex,
        pad: u32 as Reserved,
    }

    /// What [`AmdgpuInfo`] asks.
    enum InfoQuery(u32, "AMDGPU_INFO_") {
        /// A `u32`, nonzero if the GPU's engines came up.
        ACCEL_WORKING = 0x00,
        /// A [`DeviceInfo`].
        DEV_INFO = 0x16,
        /// A [`MemoryInfo`].
        MEMORY = 0x19,
    }

    /// Asks amdgpu about its GPU.
    ioctl AmdgpuInfo(AMDGPU_INFO = write 0x45, "struct drm_amdgpu_info", 32) {
        /// Address of room for the answer.
        return_pointer: u64,
        /// The size of that room. A longer answer is cut to fit.
        return_size: u32 as Hex,
        /// The question.
        query: InfoQuery,
        /// A union of parameters, which none of the named queries has.
        args: [u32; 4] as Hex = "read_mmr_reg",
    }

    /// Traits of a GPU. Bits 9:8 tell whether it is virtualised.
    flags DeviceFlags(u64, "AMDGPU_IDS_FLAGS_") {
        /// It is part of an APU.
        FUSION = 1 << 0,
        /// It can be preempted within a command buffer.
        PREEMPTION = 1 << 1,
        /// It has encrypted memory.
        TMZ = 1 << 2,
    }

    /// The leading part of the answer to [`InfoQuery::DEV_INFO`].
    struct DeviceInfo("struct drm_amdgpu_info_device", 192) {
        /// PCI device.
        device_id: u32 as Hex,
        /// The chip's internal revision.
        chip_rev: u32 as Hex,
        /// Its external revision, which tells the chips of a family apart.
        external_rev: u32 as Hex,
        /// PCI revision.
        pci_rev: u32 as Hex,
        /// One of the `AMDGPU_FAMILY_` numbers.
        family: u32,
        /// Shader engines.
        num_shader_engines: u32,
        /// Shader arrays in one engine.
        num_shader_arrays_per_engine: u32,
        /// The rate of the GPU's timestamp counter, in kHz.
        gpu_counter_freq: u32,
        /// The highest shader clock, in kHz.
        max_engine_clock: u64 as Decimal,
        /// The highest memory clock, in kHz.
        max_memory_clock: u64 as Decimal,
        /// Compute units that work.
        cu_active_number: u32,
        /// Compute units that stay powered.
        cu_ao_mask: u32 as Hex,
        /// The working compute units of each engine and array.
        cu_bitmap: [[u32; 4]; 4] as Hex,
        /// Render back ends that work.
        enabled_rb_pipes_mask: u32 as Hex,
        /// Render back ends in all.
        num_rb_pipes: u32,
        /// Graphics contexts.
        num_hw_gfx_contexts: u32,
        /// The PCIe generation that both GPU and slot support. Zero from older drivers.
        pcie_gen: u32,
        /// Its traits.
        ids_flags: DeviceFlags,
        /// The lowest GPU address that a process may use.
        virtual_address_offset: u64,
        /// The end of the lower range of GPU addresses.
        virtual_address_max: u64,
        /// The alignment that GPU addresses need.
        virtual_address_alignment: u32 as Hex,
        /// Bytes that one page-table fragment covers.
        pte_fragment_size: u32 as Hex,
        /// Bytes in a GART page.
        gart_page_size: u32 as Hex,
        /// Bytes of constant-engine memory.
        ce_ram_size: u32 as Hex,
        /// One of the `AMDGPU_VRAM_TYPE_` numbers.
        vram_type: u32,
        /// The width of the memory bus.
        vram_bit_width: u32,
        /// Video encoders that are fused off.
        vce_harvest_config: u32 as Hex,
        /// Nonzero if off-chip LDS buffers are doubled.
        gc_double_offchip_lds_buf: u32,
    }

    /// One heap, in bytes.
    struct HeapInfo("struct drm_amdgpu_heap_info", 32) {
        /// Its size.
        total_heap_size: u64,
        /// What is neither pinned nor kept for the kernel.
        usable_heap_size: u64,
        /// What is allocated, by all processes.
        heap_usage: u64,
        /// The largest buffer worth asking for.
        max_allocation: u64,
    }

    /// The answer to [`InfoQuery::MEMORY`].
    struct MemoryInfo("struct drm_amdgpu_memory_info", 96) {
        /// All of VRAM.
        vram: HeapInfo,
        /// The part of VRAM behind the BAR.
        cpu_accessible_vram: HeapInfo,
        /// System memory that the GPU may map.
        gtt: HeapInfo,
    }
}

/// The calls that have a structure here.
pub(crate) const CALLS: &[Call] = &[
    Call::of::<Version>(),
    Call::of::<GemClose>(),
    Call::of::<AmdgpuInfo>(),
];

/// The calls that ROCm and libdrm make on a render node. Those from 0x40 to 0x9f are amdgpu's own.
pub(crate) const NAMES: &[(u8, &str)] = &[
    (0x00, "VERSION"),
    (0x02, "GET_MAGIC"),
    (0x05, "GET_CLIENT"),
    (0x09, "GEM_CLOSE"),
    (0x0a, "GEM_FLINK"),
    (0x0b, "GEM_OPEN"),
    (0x0c, "GET_CAP"),
    (0x0d, "SET_CLIENT_CAP"),
    (0x11, "AUTH_MAGIC"),
    (0x2d, "PRIME_HANDLE_TO_FD"),
    (0x2e, "PRIME_FD_TO_HANDLE"),
    (0x40, "AMDGPU_GEM_CREATE"),
    (0x41, "AMDGPU_GEM_MMAP"),
    (0x42, "AMDGPU_CTX"),
    (0x43, "AMDGPU_BO_LIST"),
    (0x44, "AMDGPU_CS"),
    (0x45, "AMDGPU_INFO"),
    (0x46, "AMDGPU_GEM_METADATA"),
    (0x47, "AMDGPU_GEM_WAIT_IDLE"),
    (0x48, "AMDGPU_GEM_VA"),
    (0x49, "AMDGPU_WAIT_CS"),
    (0x50, "AMDGPU_GEM_OP"),
    (0x51, "AMDGPU_GEM_USERPTR"),
    (0x52, "AMDGPU_WAIT_FENCES"),
    (0x53, "AMDGPU_VM"),
    (0x54, "AMDGPU_FENCE_TO_HANDLE"),
    (0x55, "AMDGPU_SCHED"),
    (0x56, "AMDGPU_USERQ"),
    (0x57, "AMDGPU_USERQ_SIGNAL"),
    (0x58, "AMDGPU_USERQ_WAIT"),
    (0x59, "AMDGPU_GEM_LIST_HANDLES"),
    (0x5a, "AMDGPU_PROC_OPTIONS"),
    (0xbf, "SYNCOBJ_CREATE"),
    (0xc0, "SYNCOBJ_DESTROY"),
    (0xc1, "SYNCOBJ_HANDLE_TO_FD"),
    (0xc2, "SYNCOBJ_FD_TO_HANDLE"),
    (0xc3, "SYNCOBJ_WAIT"),
    (0xc4, "SYNCOBJ_RESET"),
    (0xc5, "SYNCOBJ_SIGNAL"),
    (0xca, "SYNCOBJ_TIMELINE_WAIT"),
    (0xcb, "SYNCOBJ_QUERY"),
    (0xcc, "SYNCOBJ_TRANSFER"),
    (0xcd, "SYNCOBJ_TIMELINE_SIGNAL"),
    (0xcf, "SYNCOBJ_EVENTFD"),
    (0xd1, "SET_CLIENT_NAME"),
];

/// The call with this [number](crate::Request::number), if it has a structure here.
pub fn call(number: u8) -> Option<&'static Call> {
    CALLS.iter().find(|call| call.request.number() == number)
}

/// The name of the call with this [number](crate::Request::number) on an amdgpu render node, such
/// as `"AMDGPU_GEM_VA"`.
pub fn name_of(number: u8) -> Option<&'static str> {
    NAMES
        .iter()
        .find(|entry| entry.0 == number)
        .map(|entry| entry.1)
}
