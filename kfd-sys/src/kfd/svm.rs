//! Shared virtual memory: ordinary CPU memory that the driver maps and migrates by range.

use super::IOCTL_KIND;

constants! {
    /// The location that is system memory. Any other is a GPU id.
    pub SVM_LOCATION_SYSMEM: u32 = 0 => "KFD_IOCTL_SVM_LOCATION_SYSMEM";
    /// No location, or not the same one throughout the range.
    pub SVM_LOCATION_UNDEFINED: u32 = u32::MAX => "KFD_IOCTL_SVM_LOCATION_UNDEFINED";
}

abi! {
    /// How a range is mapped.
    flags SvmFlags(u32, "KFD_IOCTL_SVM_FLAG_") {
        /// The CPU can always reach it.
        HOST_ACCESS = 1 << 0,
        /// Fine-grained coherence among all that can reach it.
        COHERENT = 1 << 1,
        /// Any GPU in the preferred one's XGMI hive may hold it.
        HIVE_LOCAL = 1 << 2,
        /// GPUs only read it.
        GPU_RO = 1 << 3,
        /// GPUs may fetch instructions from it.
        GPU_EXEC = 1 << 4,
        /// GPUs seldom write it.
        GPU_READ_MOSTLY = 1 << 5,
        /// Kept mapped, as if faults could not be retried. A queue's save area needs this.
        GPU_ALWAYS_MAPPED = 1 << 6,
        /// Coherent for system-scope atomics between devices too.
        EXT_COHERENT = 1 << 7,
    }

    /// What [`Svm`] does with its attributes.
    enum SvmOp(u32, "KFD_IOCTL_SVM_OP_") {
        /// Applies them.
        SET_ATTR = 0,
        /// Fills them in.
        GET_ATTR = 1,
    }

    /// What an [`SvmAttribute`]'s value means.
    enum SvmAttributeType(u32, "KFD_IOCTL_SVM_ATTR_") {
        /// The location where the range should live.
        PREFERRED_LOC = 0,
        /// A location to move it to now.
        PREFETCH_LOC = 1,
        /// A GPU that may use it, and migrate it on a fault.
        ACCESS = 2,
        /// A GPU that may use it where it lies.
        ACCESS_IN_PLACE = 3,
        /// A GPU that may not use it.
        NO_ACCESS = 4,
        /// [`SvmFlags`] to set.
        SET_FLAGS = 5,
        /// [`SvmFlags`] to clear.
        CLR_FLAGS = 6,
        /// Log2 of the pages that migrate together.
        GRANULARITY = 7,
    }

    /// One attribute of a range.
    struct SvmAttribute("struct kfd_ioctl_svm_attribute", 8) {
        /// Which attribute. A query about a GPU's access is answered here.
        kind: SvmAttributeType = "type",
        /// Its value.
        value: u32 as Hex,
    }

    /// Sets or reads the attributes of a range. From version 1.5.
    ///
    /// The [`SvmAttribute`]s follow this structure directly, and the request's size must count
    /// them: see [`Request::with_size`](crate::Request::with_size).
    ioctl Svm(SVM = read_write 0x20, "struct kfd_ioctl_svm_args", 24) {
        /// The range's start, aligned to a CPU page.
        start_addr: u64,
        /// Its size, aligned likewise.
        size: u64,
        /// Set or get.
        op: SvmOp,
        /// How many attributes follow.
        nattr: u32,
    }
}
