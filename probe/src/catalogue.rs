//! Every finding that the probe can give. Ids are stable: add new ones, and never rename one.

use serde::{Deserialize, Serialize, Serializer};

/// A finding in general, as `kfdprobe findings` shows it.
#[derive(Debug, Serialize)]
pub(crate) struct Entry {
    pub id: &'static str,
    /// One line.
    pub title: &'static str,
    /// What goes wrong, and how the probe tells.
    pub explanation: &'static str,
    /// What usually helps. A finding's own remedies are fitted to the machine.
    pub cure: &'static str,
    /// The arguments of a simulated run that shows it.
    pub example: Option<&'static str>,
}

macro_rules! catalogue {
    ($($name:ident $id:literal {
        $title:literal, $explanation:literal, $cure:literal $(, example: $example:literal)?
    })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        pub(crate) enum Id { $(#[serde(rename = $id)] $name),+ }

        /// In the order of [`Id`].
        pub(crate) const ENTRIES: &[Entry] = &[$(Entry {
            id: $id,
            title: $title,
            explanation: $explanation,
            cure: $cure,
            example: [$(Some($example),)? None][0],
        }),+];
    };
}

impl Id {
    pub(crate) fn name(self) -> &'static str {
        ENTRIES[self as usize].id
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

catalogue! {
    // ---- Host platform and PCIe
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
        "With 16K or 64K pages, ACQUIRE_VM can oops kernels from 6.9 until 6.12.81, 6.19.12 and 7.0. \
         ROCr before 6.2 aborts in hsa_init. Later ones make a 4096-byte ring, which kernels from \
         6.12 to 6.19 refuse, and round the control stack in a way that 7.0 can refuse.",
        "Boot a kernel with 4K pages.",
        example: "kfdprobe --sim rpi5 --rocm 6.4.3 --until rocm"
    }
    VaSpaceTooSmall "va-space-too-small" {
        "The process has no free addresses that the GPU can use",
        "A buffer needs the same address on the CPU and the GPU, inside the GPU's aperture. No such \
         range could be reserved.",
        "Lift any limit on address space (ulimit -v), or use a kernel with 48-bit addresses."
    }

    // ---- Kernel driver
    DriverNotLoaded "driver-not-loaded" {
        "The amdgpu module is not loaded",
        "KFD is a part of amdgpu, which the kernel loads when it finds an AMD GPU on the PCI bus.",
        "Check that lspci shows the card, then run `sudo modprobe amdgpu` and read dmesg."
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

    // ---- Access and containers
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
    WslNoGpu "wsl-no-gpu" {
        "This is WSL, which has no KFD",
        "Under WSL the GPU belongs to Windows, and Linux has neither amdgpu nor /dev/kfd.",
        "Use AMD's ROCm for WSL, which goes through /dev/dxg, or boot Linux itself."
    }

    // ---- Queues and execution
    CwsrSizeMismatch "cwsr-size-mismatch" {
        "Runtime and kernel disagree on the size of a queue's context-save area",
        "Each queue has an area in which preempted waves are saved, and its size follows from the \
         chip's register file. Thunks up to ROCm 6.2 compute it for the chip in \
         HSA_OVERRIDE_GFX_VERSION. Since Linux 6.12 the driver refuses an area that is too small, \
         and until 6.12.59 and 6.17.9 one that is too large. ROCm then says only \"Queue create \
         failed at hsaKmtCreateQueue\". Older kernels accept a small area, and the GPU overruns it.",
        "Drop the override and build for the real chip, or use ROCm 6.3 or later, or a kernel that \
         accepts a larger area.",
        example: "HSA_OVERRIDE_GFX_VERSION=11.0.0 kfdprobe --sim orion-o6"
    }
    GfxOverrideMismatch "gfx-override-mismatch" {
        "HSA_OVERRIDE_GFX_VERSION names no target that this GPU can stand in for",
        "A GPU cannot run the code of another generation. And the thunk wants three decimal numbers: \
         with anything else, even an empty value, it finds no GPU at all.",
        "Unset the variable and build for the real chip, or name a chip of the same generation, as \
         MAJOR.MINOR.STEPPING: gfx90a is 9.0.10.",
        example: "HSA_OVERRIDE_GFX_VERSION=10.3.0 kfdprobe --sim x86-desktop"
    }
    RocmTooOld "rocm-too-old" {
        "The installed runtime does not know this chip",
        "ROCr has a table of chips, and does not start on one that is not in it. ROCr 6.1 lacks \
         gfx950, and everything after gfx1151.",
        "Use a newer ROCm."
    }
    QueueRuleBroken "queue-rule-broken" {
        "The driver refused a queue for a known reason",
        "CREATE_QUEUE broke one of the driver's rules, other than those on the save area's size and \
         the page size. The finding names the rule, the value sent and the value wanted.",
        "Turn on the driver's debug messages to confirm the rule, and report it."
    }
    QueueCreateFailed "queue-create-failed" {
        "A queue could not be created, and nothing shows why",
        "CREATE_QUEUE failed, although its arguments break no rule that is known.",
        "Turn on the driver's debug messages, and run the check again."
    }
    DoorbellLost "doorbell-lost" {
        "The doorbell was rung, but the GPU shows no sign of having fetched the packet",
        "Neither the read pointer nor a signal in system memory changed, and nor did a signal in \
         VRAM, which the GPU can write without crossing the bus. Either the doorbell write does not \
         reach the GPU, or the GPU cannot read the ring.",
        "Rule out link power saving and the IOMMU, one at a time.",
        example: "kfdprobe --sim orion-o6 --inject dead-doorbell"
    }
    DmaWritesLost "dma-writes-lost" {
        "The GPU ran the packet, but its writes to system memory never arrived",
        "A signal in VRAM changed, so the GPU heard the doorbell and read the ring. The read pointer \
         and a signal in system memory did not.",
        "Rule out the IOMMU, and check that the host's PCIe is cache-coherent.",
        example: "kfdprobe --sim orion-o6 --inject lost-writes"
    }
    DmaMismatch "dma-mismatch" {
        "A copy completed, but delivered the wrong data",
        "A copy engine moved a pattern between VRAM and system memory, and something else arrived. \
         It was not repeatably the old contents, or the GPU could not read back its own writes \
         either, so it is not put down to the CPU's caches.",
        "Rule out the IOMMU, and then the link."
    }
    ShaderWrongResult "shader-wrong-result" {
        "A kernel was reported complete, but its output is missing or wrong",
        "Sixteen threads each store their index, and the CPU checks the buffer. If nothing at all \
         was written, the packet was consumed and no wave ran, as on a virtual GPU.",
        "Update linux-firmware and the kernel together, and report the output.",
        example: "kfdprobe --sim orion-o6 --inject dead-shader"
    }
    QueueException "queue-exception" {
        "The GPU stopped a queue over one of its packets",
        "The driver or the firmware reported a malformed packet, an illegal instruction or a trap.",
        "Update linux-firmware and the kernel together, and report the output."
    }
    InterruptLost "interrupt-lost" {
        "The packet completed, but its event never fired",
        "The signal reached zero, so the GPU and its DMA work. A thread that slept on the signal's \
         event was not woken.",
        "Check that amdgpu's count in /proc/interrupts rises. HSA_ENABLE_INTERRUPT=0 makes ROCm poll.",
        example: "kfdprobe --sim orion-o6 --inject dead-interrupt"
    }
    QueueStalled "queue-stalled" {
        "A packet did not complete, and the evidence does not say where it was lost",
        "What was seen fits more than one of doorbell-lost, dma-writes-lost and a GPU that is busy \
         or stopped. The finding says which experiment would decide.",
        "Stop other GPU programs, and run the check again as root.",
        example: "kfdprobe --sim altra --inject dead-doorbell"
    }
    MesTimeout "mes-timeout" {
        "The MES scheduler firmware stopped answering",
        "From gfx11, the driver asks MES to add and remove queues. The arguments had been accepted \
         by then. MES reads its requests from system memory, so broken DMA looks the same as a \
         firmware hang.",
        "Update linux-firmware and the kernel together, and reboot.",
        example: "kfdprobe --sim orion-o6 --inject mes-timeout"
    }
    HiqTimeout "hiq-timeout" {
        "The hardware scheduler could not preempt its queues",
        "Before gfx11, the driver waits 9 seconds for the scheduler's fence and then gives ETIME. \
         The fence is in system memory, so broken DMA looks the same as a hang.",
        "Update linux-firmware and the kernel together, and reboot."
    }
    GpuPageFault "gpu-page-fault" {
        "The GPU's own MMU refused an access",
        "The driver raised the memory-fault event and stopped the process's queues. A trace \
         names the buffer at the address. A check's own packets name only mapped memory, so there \
         the GPU saw other page tables or other packets than the CPU wrote.",
        "Mend a traced program's access. After a check, update the kernel and linux-firmware, and \
         report the log.",
        example: "kfdprobe --sim orion-o6 --inject gpu-fault"
    }
    GpuReset "gpu-reset" {
        "The GPU was reset during a step",
        "The driver raised the hardware-exception event. Any process's hang can cause a reset.",
        "Stop other GPU programs, and read what dmesg has before \"GPU reset begin\".",
        example: "kfdprobe --sim orion-o6 --inject gpu-reset"
    }

    // ---- Memory
    MemoryMismatch "memory-mismatch" {
        "The CPU read back something other than it wrote",
        "A buffer that no GPU work had touched did not keep a pattern. In VRAM, that points at the \
         BAR's mapping or the link; all ones means that the card is not answering.",
        "Check the link with lspci -vv, and reseat the card or its riser."
    }

    MemoryInUse "memory-in-use" {
        "The driver would not unmap or free a buffer that is in use",
        "A traced call gave EBUSY. Since Linux 6.12 a queue's buffers cannot be unmapped while the \
         queue exists, and no buffer can be freed while it is mapped.",
        "Destroy a queue before unmapping its buffers, and unmap a buffer before freeing it."
    }
    OutOfMemory "out-of-memory" {
        "The driver has no more memory of one kind to give",
        "A traced allocation gave ENOMEM. The limits on VRAM, GTT and userptr memory are shared by \
         all processes. It is a fault only if no second try succeeds and the program fails.",
        "Use less memory, or stop other programs that use the GPU."
    }

    // ---- Traces
    CallRefused "call-refused" {
        "The driver refused a traced call",
        "The finding has the arguments, and the cause if they or the errno show one. It is a fault \
         only if no second try succeeds, and the program fails or cannot work without the call.",
        "Turn on the driver's debug messages, and trace again as root."
    }
    ProgramStopped "program-stopped" {
        "A traced program timed out or was interrupted, and no queue is to blame",
        "The finding has each queue's pointers and the call that each thread was in. It is a fault \
         only if the program timed out with a thread stuck in the driver.",
        "Look at what the program's threads wait for, with a debugger."
    }
    TraceCutOff "trace-cut-off" {
        "A saved trace stops before its program ended",
        "The tracer was killed, the machine locked, or the file was shortened. A trace made with \
         --sync shows which calls were under way.",
        "If the machine locked, trace again with --sync -o FILE, with a file on a disk."
    }

    // ---- The probe's own steps
    StepFailed "step-failed" {
        "A step failed, and nothing shows why",
        "A call gave an error for which the probe has no rule. The finding has the call, its errno \
         and the kernel log of that stage.",
        "Run the check again as root with -v, and report the output."
    }
    StepHung "step-hung" {
        "A step did not return",
        "The step was still running after 12 seconds, which is longer than any of the driver's own \
         timeouts. A thread that is stuck in the driver cannot be killed, so the probe leaves it.",
        "Save dmesg, then reboot.",
        example: "kfdprobe --sim orion-o6 --inject lockup"
    }
    StepCrashed "step-crashed" {
        "The process that took a step was killed",
        "A signal ended the probe's worker. SIGBUS at an access to the card means that the bus \
         refused it; SIGKILL may be the kernel's, when memory runs out.",
        "Read dmesg, and report the output."
    }
    PreviousRunDied "previous-run-died" {
        "The journal shows that an earlier run never finished a step",
        "Each step is synced to the journal before it is taken. If the boot id is the same, the run \
         was killed, and this is a warning. If the machine has restarted, the step may have locked \
         it, so its stage is not repeated until a run with --force has survived it.",
        "Read the last boot's kernel log, or capture it with a serial console, and use --force."
    }
    JournalVolatile "journal-volatile" {
        "The journal is in memory, and will not survive a reboot",
        "The journal's file system is tmpfs or ramfs. If a step locks the machine, the next run \
         cannot say which.",
        "Pass --journal FILE, with a file on a disk."
    }
    JournalUnavailable "journal-unavailable" {
        "No journal could be kept",
        "The default journal cannot be written, so the check runs without one. If a step locks the \
         machine, the next run cannot say which.",
        "Pass --journal FILE, with a file on a disk."
    }
}
