//! Checkpoint and restore, for CRIU's amdgpu plugin.

use super::{AllocFlags, IOCTL_KIND};

abi! {
    /// A step of a checkpoint or a restore.
    enum CriuOperation(u32, "KFD_CRIU_OP_") {
        /// Pauses the queues, and counts what there is to save.
        PROCESS_INFO = 0,
        /// Saves it.
        CHECKPOINT = 1,
        /// Lets the queues run again.
        UNPAUSE = 2,
        /// Recreates what was saved.
        RESTORE = 3,
        /// Starts the restored queues.
        RESUME = 4,
    }

    /// Takes one step of a checkpoint or a restore. The counts are outputs of the first step.
    ioctl CriuOp(CRIU_OP = read_write 0x22, "struct kfd_ioctl_criu_args", 56) {
        /// Address of an array of [`CriuDeviceBucket`].
        devices: u64,
        /// Address of an array of [`CriuBoBucket`].
        bos: u64,
        /// Address of state that only the driver understands.
        priv_data: u64,
        /// Its size.
        priv_data_size: u64,
        /// How many GPUs there are.
        num_devices: u32,
        /// How many buffers.
        num_bos: u32,
        /// How many queues, events and SVM ranges.
        num_objects: u32,
        /// The process: an output of the first step, an input of the last.
        pid: u32,
        /// The step.
        op: CriuOperation,
        pad: u32 as Reserved = "",
    }

    /// One GPU of a checkpoint.
    struct CriuDeviceBucket("struct kfd_criu_device_bucket", 16) {
        /// The id by which the process knows the GPU.
        user_gpu_id: u32,
        /// Its id on this machine.
        actual_gpu_id: u32,
        /// Its open render node.
        drm_fd: u32,
        pad: u32 as Reserved,
    }

    /// One buffer of a checkpoint.
    struct CriuBoBucket("struct kfd_criu_bo_bucket", 48) {
        /// Its GPU address.
        addr: u64,
        /// Its size.
        size: u64,
        /// Its `mmap` offset when it was saved.
        offset: u64,
        /// Its `mmap` offset once restored.
        restored_offset: u64,
        /// The GPU that owns it, as the process knows it.
        gpu_id: u32,
        /// Its kind and attributes.
        alloc_flags: AllocFlags,
        /// A dma-buf through which to copy its contents.
        dmabuf_fd: u32,
        pad: u32 as Reserved,
    }
}
