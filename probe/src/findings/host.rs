//! The host platform and PCIe.

section! {
    "The host platform and PCIe"

    SmmuFault "smmu-fault" {
        "An Arm SMMU refused a device's DMA",
        "The SMMU logs each refused access with a stream id, which says whose it was. It is a fault \
         of the GPU only if the kernel names the GPU, or the id is the one that the device tree or \
         ACPI gives it. Other devices' events are a note: some boards have storms of them. An SMMU \
         fault makes a queue stall; it cannot make the driver refuse one with EINVAL.",
        "Update the board's firmware and the kernel. iommu.passthrough=1 avoids translation faults, \
         at the cost of DMA isolation.",
        example: "kfdprobe --sim orion-o6 --inject smmu-fault"
    }
    IommuFault "iommu-fault" {
        "An x86 IOMMU refused a device's DMA",
        "AMD-Vi and DMAR name the device in each event. It is a fault of the GPU only if that is \
         the GPU's PCI address.",
        "Update the firmware and the kernel. iommu.passthrough=1 avoids translation faults, at the \
         cost of DMA isolation.",
        example: "kfdprobe --sim x86-desktop --inject smmu-fault"
    }
    BarUnassigned "bar-unassigned" {
        "A memory BAR got no address, so the driver cannot reach the card",
        "The host bridge's windows have no room for one of the card's BARs. A failure to assign \
         an I/O window, or a BAR that is assigned afterwards, is no fault.",
        "Widen the PCIe controller's ranges in the device tree, or turn on 64-bit decoding in the \
         firmware."
    }
    SmallBar "small-bar" {
        "The CPU sees only part of VRAM",
        "The card's BAR could not grow to cover its memory. The card works, but the driver refuses \
         VRAM that the CPU must always be able to reach, so data gets there by copies.",
        "Turn on Resizable BAR and 64-bit decoding in the firmware, if the board has a PCIe window \
         that is large enough.",
        example: "kfdprobe --sim rk3588 --until memory"
    }
    PcieAtomicsMissing "pcie-atomics-missing" {
        "The PCIe path has no atomics, and the GPU needs them",
        "The root port must complete 32- and 64-bit AtomicOps, and each switch must route them. \
         Without that, KFD skips gfx8 cards, and gfx10 and later ones whose firmware is old. The \
         line \"PCIE atomic ops is not supported\" is no fault by itself.",
        "Install current linux-firmware, or move the card to a slot that is wired to the CPU."
    }
    PcieNotCoherent "pcie-not-coherent" {
        "The host's PCIe does not snoop the CPU's caches",
        "amdgpu assumes coherent DMA and never checks. On a Raspberry Pi or an RK3588 the GPU reads \
         stale packets and the CPU stale results, so a queue seems dead. When a queue stalls on \
         such a board, this is given as the likely cause. The coherence stage shows it directly: \
         fresh patterns repeatably arrive as the old ones, with the GPU's caches and the HDP buffer \
         ruled out.",
        "Use a kernel that maps the GPU's system memory uncached. No barrier and no option of \
         ROCm's helps.",
        example: "kfdprobe --sim rpi5"
    }
    DeviceTreeNotCoherent "device-tree-not-coherent" {
        "The device tree omits dma-coherent on a board that is reported to be coherent",
        "Mainline's device tree for the Orion O6 does not mark its PCIe controllers as coherent, so \
         Linux treats them as if they were not. It is a warning about the device tree, and no \
         verdict on the hardware.",
        "Add dma-coherent to the controller's node, or boot with ACPI.",
        example: "kfdprobe --sim orion-o6-dt --until topology"
    }
    DeviceMemoryAlignment "device-memory-alignment" {
        "An unaligned access hit Device memory",
        "arm64 allows only aligned accesses to memory that is mapped as Device, and no \
         cache-zeroing store. A plain memset or memcpy makes both. In the kernel that is an oops \
         with fault status 0x21; in a program it is SIGBUS.",
        "Use a kernel with your board's amdgpu patches, which copy such buffers with memcpy_toio \
         or emulate the access."
    }
    Serror "serror" {
        "An arm64 CPU took an asynchronous bus error",
        "A device or the bus answered an access with an error. The report comes late, so the code \
         that it names is near the access and need not be the access itself.",
        "Use a current kernel and board firmware, and rule out link power saving."
    }
    AltraWriteCombine "altra-write-combine" {
        "Ampere Altra erratum 82288 can corrupt the CPU's writes to VRAM",
        "Write-combined stores to PCIe memory can land at the wrong address, and mainline Linux maps \
         VRAM write-combined. The probe cannot see whether a kernel has the workaround, so on an \
         Altra it writes to VRAM only with --force.",
        "Use a kernel with the workaround for PCIE_65, which maps such memory as Device memory.",
        example: "kfdprobe --sim altra"
    }
    PageSizeMismatch "page-size-mismatch" {
        "The driver or the runtime assumes 4K pages",
        "With 16K or 64K pages, ACQUIRE_VM can oops kernels from 6.9 until 6.12.81, 6.18.22, 6.19.12 \
         and 7.0. Before 7.0, SVM maps ranges at the wrong address and can oops too; HSA_USE_SVM=0 keeps \
         ROCm's own memory out of it. \
         ROCr before 6.2 aborts in hsa_init. Later ones make a 4096-byte ring, which kernels from \
         6.12 to 6.19 refuse, and round the control stack in a way that 6.18.24, 6.19.14 and 7.0 can \
         refuse. From 7.0, a ROCr that is built with assertions, as Debian's is, aborts in \
         hsa_queue_create. ROCr 6.1 and 6.4 misplace scratch memory and SVM ranges, and a thunk before 6.2 maps doorbells \
         for the CPU alone, so a GPU that rings one faults.",
        "Boot a kernel with 4K pages. Where the fault is the runtime's, build ROCr 6.1 or 6.4 with cross/rocm; \
         or, if ROCr 6.1 or 6.2 loads its thunk as a library, use `kfdprobe run -- PROGRAM`.",
        example: "kfdprobe --sim rpi5 --rocm 6.4.3 --until rocm"
    }
    VaSpaceTooSmall "va-space-too-small" {
        "The process has no free addresses that the GPU can use",
        "A buffer needs the same address on the CPU and the GPU, inside the GPU's aperture. No such \
         range could be reserved.",
        "Lift any limit on address space (ulimit -v), or use a kernel with 48-bit addresses."
    }
    GpuUnreachable "gpu-unreachable" {
        "The GPU dropped off the bus, or its link reports fatal errors",
        "Its registers read as all ones, it cannot be woken, or AER logs a fatal error on its \
         link. Whatever the driver says afterwards follows from that.",
        "Check the card's power and riser, rule out link power saving, and try a lower link \
         speed."
    }
}
