//! Access and containers.

section! {
    "Access and containers"

    KfdDeviceMissing "kfd-device-missing" {
        "A device node does not exist, and nothing shows why",
        "/dev/kfd or a render node is missing, although nothing says that the driver is.",
        "Check that /dev is a devtmpfs, and read amdgpu's lines in dmesg."
    }
    KfdPermission "kfd-permission" {
        "File permissions deny /dev/kfd or a render node",
        "Opening the node gave EACCES. Both nodes usually belong to the group render.",
        "Join the node's group and log in again. In a container, add the group by its number."
    }
    ContainerDeviceMissing "container-device-missing" {
        "The device nodes were not passed into the container",
        "sysfs shows that the host's kernel has KFD, but this container's /dev lacks the node.",
        "Start the container with --device /dev/kfd --device /dev/dri."
    }
    DeviceCgroupDenied "device-cgroup-denied" {
        "A device cgroup or sandbox denies the GPU",
        "The node exists, but opening it gives EPERM, or KFD hides the GPU's files in sysfs. Even \
         root is denied.",
        "Allow /dev/kfd and the GPU's render node in the container or the service."
    }
    GpusMasked "gpus-masked" {
        "A variable hides every GPU from ROCm",
        "ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES list the GPUs that a program sees. A list \
         that starts with a GPU which is not there leaves none.",
        "Unset the variable.",
        example: "ROCR_VISIBLE_DEVICES=1 kfdprobe --sim x86-desktop --until topology"
    }
    WslNoGpu "wsl-no-gpu" {
        "This is WSL, which has no KFD",
        "Under WSL the GPU belongs to Windows, and Linux has neither amdgpu nor /dev/kfd.",
        "Use AMD's ROCm for WSL, which goes through /dev/dxg, or boot Linux itself."
    }
}
