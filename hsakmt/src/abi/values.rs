//! Enumerations and bit fields.

use kfd_sys::kfd::{MemoryErrorType, MemoryExceptionData};
use kfd_thunk::Gfx;

pub(crate) const INVALID_NODE: u32 = u32::MAX;
/// `HSA_EVENTID_MEMORY_FATAL_PROCESS`.
pub(crate) const FATAL_TO_PROCESS: u32 = 1;
/// The bits of a firmware's version that the engine fields have room for.
pub(crate) const MICROCODE_MASK: u32 = 0x3ff;

kfd_boundary::enumerations! {
    enum Status = "HSAKMT_STATUS_" {
        SUCCESS = 0,
        ERROR = 1,
        DRIVER_MISMATCH = 2,
        INVALID_PARAMETER = 3,
        INVALID_HANDLE = 4,
        INVALID_NODE_UNIT = 5,
        NO_MEMORY = 6,
        NOT_IMPLEMENTED = 10,
        NOT_SUPPORTED = 11,
        UNAVAILABLE = 12,
        OUT_OF_RESOURCES = 13,
        KERNEL_IO_CHANNEL_NOT_OPENED = 20,
        KERNEL_ALREADY_OPENED = 22,
        WAIT_TIMEOUT = 31,
        MEMORY_ALREADY_REGISTERED = 35,
        MEMORY_NOT_REGISTERED = 36,
    }

    /// The banks that the library adds to those of sysfs, whose types it shares.
    enum Heap = "HSA_HEAPTYPE_" {
        GPU_LDS = 4,
        GPU_SCRATCH = 5,
        DEVICE_SVM = 6,
        MMIO_REMAP = 7,
    }

    enum PointerKind = "HSA_POINTER_" {
        ALLOCATED = 1,
        REGISTERED_USER = 2,
        REGISTERED_GRAPHICS = 3,
        RESERVED_ADDR = 5,
    }

    enum QueueKind = "HSA_QUEUE_" {
        COMPUTE = 1,
        SDMA = 2,
        SDMA_XGMI = 5,
        COMPUTE_AQL = 21,
    }
}

bitflags::bitflags! {
    /// `HsaMemFlags`. The fields that are left out have no effect, in AMD's library either.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub(crate) struct MemFlags: u32 {
        const NON_PAGED = 1 << 0;
        const READ_ONLY = 1 << 3;
        const PAGE_SIZE = 3 << 4;
        const HOST_ACCESS = 1 << 6;
        const NO_SUBSTITUTE = 1 << 7;
        const SCRATCH = 1 << 9;
        const EXECUTE_ACCESS = 1 << 12;
        const COARSE_GRAIN = 1 << 13;
        const AQL_QUEUE_MEMORY = 1 << 14;
        const FIXED_ADDRESS = 1 << 15;
        const NO_NUMA_BIND = 1 << 16;
        const UNCACHED = 1 << 17;
        const NO_ADDRESS = 1 << 18;
        const ONLY_ADDRESS = 1 << 19;
        const EXTENDED_COHERENT = 1 << 20;
        const GTT_ACCESS = 1 << 21;
        const CONTIGUOUS = 1 << 22;
    }
}

impl MemFlags {
    /// What a size must be a multiple of.
    pub(crate) fn page_bytes(self) -> u64 {
        [4 << 10, 64 << 10, 2 << 20, 1 << 30][(self & Self::PAGE_SIZE).bits() as usize >> 4]
    }

    /// A GPU sees the memory of an AQL queue twice, end to end.
    pub(crate) fn copies(self) -> u64 {
        1 + u64::from(self.contains(Self::AQL_QUEUE_MEMORY))
    }
}

/// `HSA_ENGINE_ID`.
pub(crate) fn engine_id(gfx: Gfx, microcode: u32) -> u32 {
    let [major, minor, stepping] = [gfx.major & 0x3f, gfx.minor, gfx.stepping].map(u32::from);
    microcode & MICROCODE_MASK | major << 10 | minor << 16 | stepping << 24
}

/// `HsaAccessAttributeFailure`.
pub(crate) fn access_failure(report: &MemoryExceptionData) -> u32 {
    let ecc = [MemoryErrorType::SRAM_ECC, MemoryErrorType::POISON_CONSUMED];
    report.not_present & 1
        | (report.read_only & 1) << 1
        | (report.no_execute & 1) << 2
        | u32::from(ecc.contains(&report.error_type)) << 4
        | (report.imprecise & 1) << 5
        | (report.error_type.0 & 7) << 6
}

#[cfg(test)]
pub(super) fn bit_fields() -> Vec<(String, u64)> {
    let bits = |kind: &str, fields: &str, value: u32| {
        let word =
            format!("(union {{ {kind} fields; uint32_t word; }}){{ .fields = {{ {fields} }} }}");
        (format!("({word}).word"), u64::from(value))
    };
    let c_names = "NonPaged ReadOnly PageSize HostAccess NoSubstitute Scratch ExecuteAccess \
        CoarseGrain AQLQueueMemory FixedAddress NoNUMABind Uncached NoAddress OnlyAddress \
        ExtendedCoherent GTTAccess Contiguous";
    assert_eq!(c_names.split(' ').count(), MemFlags::all().iter().count());
    let flag = |(name, flag): (&str, MemFlags)| {
        let ones = flag.bits() >> flag.bits().trailing_zeros();
        bits(
            "HsaMemFlags",
            &format!(".ui32.{name} = {ones}"),
            flag.bits(),
        )
    };
    let mut claims: Vec<_> = c_names.split(' ').zip(MemFlags::all()).map(flag).collect();

    let engine = ".ui32 = { .uCode = 0x3ff, .Major = 11, .Minor = 5, .Stepping = 1 }";
    claims.push(bits(
        "HSA_ENGINE_ID",
        engine,
        engine_id(Gfx::new(11, 5, 1), u32::MAX),
    ));
    claims.push(bits(
        "HSA_ENGINE_VERSION",
        ".uCodeSDMA = 0x3ff",
        MICROCODE_MASK,
    ));
    let report = MemoryExceptionData::default();
    for (fields, report) in [
        (
            ".NotPresent = 1",
            MemoryExceptionData {
                not_present: 1,
                ..report
            },
        ),
        (
            ".ReadOnly = 1",
            MemoryExceptionData {
                read_only: 1,
                ..report
            },
        ),
        (
            ".NoExecute = 1",
            MemoryExceptionData {
                no_execute: 1,
                ..report
            },
        ),
        (
            ".Imprecise = 1",
            MemoryExceptionData {
                imprecise: 1,
                ..report
            },
        ),
        (
            ".ECC = 1, .ErrorType = 1",
            MemoryExceptionData {
                error_type: MemoryErrorType::SRAM_ECC,
                ..report
            },
        ),
    ] {
        claims.push(bits(
            "HsaAccessAttributeFailure",
            fields,
            access_failure(&report),
        ));
    }
    claims.push(("INVALID_NODEID".into(), INVALID_NODE.into()));
    claims.push((
        "HSA_EVENTID_MEMORY_FATAL_PROCESS".into(),
        FATAL_TO_PROCESS.into(),
    ));
    claims
}
