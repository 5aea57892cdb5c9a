//! The kernel driver.

section! {
    "The kernel driver"

    DriverNotLoaded "driver-not-loaded" {
        "The amdgpu module is not loaded",
        "KFD is a part of amdgpu, which the kernel loads when it finds an AMD GPU on the PCI bus.",
        "Check that lspci shows the card, then run `sudo modprobe amdgpu` and read dmesg."
    }
    FirmwareMissing "firmware-missing" {
        "A firmware file that the driver needs is absent",
        "amdgpu loads several files from /lib/firmware/amdgpu as it starts. It also tries \
         optional ones, so a failed load counts only if the driver then gives up.",
        "Install current linux-firmware (firmware-amd-graphics on Debian), and rebuild the \
         initramfs."
    }
    PspLoadFailed "psp-load-failed" {
        "The GPU's security processor failed to load its firmware",
        "The files were found. The PSP reads them from system memory, in the GPU's first DMA, so \
         this is where a host with non-coherent PCIe fails.",
        "On a Raspberry Pi or a Rockchip board, use a kernel with its amdgpu patches. Elsewhere, \
         cut the power and update linux-firmware."
    }
    RingTestFailed "ring-test-failed" {
        "An engine did not run its first test packet",
        "The driver puts a packet in a ring in system memory and waits for its effect. On a host \
         with non-coherent PCIe the GPU reads the ring stale.",
        "Check that the host's PCIe is cache-coherent. Then cut the power, and update \
         linux-firmware."
    }
    ResumeFailed "resume-failed" {
        "The GPU did not come back from power saving or suspend",
        "An idle GPU is powered down, and started again when a program opens it. The lines \"PSP \
         is resuming\" and \"SMU is resuming\" are normal; a block that then fails is not.",
        "Boot with amdgpu.runpm=0, which keeps the GPU powered, and update linux-firmware."
    }
    DriverInitFailed "driver-init-failed" {
        "amdgpu gave up on the card, and nothing shows why",
        "The driver's start failed in a block for which there is no rule, or the first error is \
         not in the input.",
        "Read amdgpu's first error in the whole boot log, and try a current kernel and \
         linux-firmware."
    }
    KernelOops "kernel-oops" {
        "The kernel crashed, and nothing shows why",
        "No rule explains the oops. It is a fault only if amdgpu is in its call trace. The kernel's state is in doubt \
         from then on.",
        "Reboot, try a current kernel, and report the oops to the driver's maintainers."
    }
    KfdNotBuilt "kfd-not-built" {
        "The kernel was built without CONFIG_HSA_AMD",
        "Graphics works, but there is no /dev/kfd. Debian's own arm64 kernels 6.1 and 6.12 are built \
         this way.",
        "Install or build a kernel with CONFIG_HSA_AMD=y."
    }
    KfdUnsupportedGpu "kfd-unsupported-gpu" {
        "KFD does not support this chip",
        "amdgpu drives the card, but logged \"not supported in kfd\" and gave it no node.",
        "For a recent chip, use a newer kernel. Chips before gfx7 have no KFD support."
    }
    KfdNoGpu "kfd-no-gpu" {
        "KFD is there, but has no usable GPU",
        "Its topology lists no GPU, or /dev/kfd fails to open for a reason other than permission. \
         The card is missing from the bus, belongs to another driver, or failed to start.",
        "Check that lspci -k shows the card with amdgpu, and read amdgpu's first error in dmesg."
    }
    ApuMemoryShared "apu-memory-shared" {
        "An APU's memory is a share of RAM, not the firmware's carve-out",
        "KFD serves an APU's VRAM requests from system memory, and reports the limit on that, which \
         is half of RAM by default. So rocminfo and HIP show a size that matches neither the \
         firmware's setup nor amdgpu's \"VRAM\". It is expected.",
        "None is needed. The kernel argument ttm.pages_limit sets another limit."
    }
    GpuLoadStuck "gpu-load-stuck" {
        "A gfx12 GPU is at 100% load, perhaps with nothing to do",
        "These cards are reported to stay at full load and clock while an idle process holds \
         several queues. The probe sees the load, and cannot tell whether it is real work.",
        "GPU_MAX_HW_QUEUES=1 is a reported workaround. Update linux-firmware too."
    }
}
