//! Queues and execution.

section! {
    "Queues and execution"

    CwsrSizeMismatch "cwsr-size-mismatch" {
        "Runtime and kernel disagree on the size of a queue's context-save area",
        "Each queue has an area in which preempted waves are saved, and its size follows from the \
         chip's register file. Thunks up to ROCm 6.2 compute it for the chip in \
         HSA_OVERRIDE_GFX_VERSION. Since Linux 6.12 the driver refuses an area that is too small, \
         and until 6.12.59 and 6.17.9 one that is too large. ROCm then says only \"Queue create \
         failed at hsaKmtCreateQueue\". Older kernels accept a small area, and the GPU overruns it. \
         Thunks also get some chips wrong with no override, such as gfx1151. ROCm 7.2 takes the size \
         from the kernel instead, but only from Linux 6.12.64, 6.18.4 and 6.19 on.",
        "Drop the override and build for the real chip, or use ROCm 6.3 to 7.2, or a kernel that \
         accepts a larger area. Where ROCr 6.1 or 6.2 loads its thunk as a library, `kfdprobe run \
         -- PROGRAM` cures it with no change to the system.",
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
    RingTimeout "ring-timeout" {
        "A job on a kernel ring did not finish in time",
        "The GPU had started, and a graphics, compute or copy job that the kernel scheduled then \
         hung. The driver resets the ring or the GPU. ROCm's own queues are not kernel rings, but \
         they suffer the reset.",
        "Look at the process that the log names, and update Mesa, linux-firmware and the kernel."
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
}
