//! Memory.

section! {
    "Memory"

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
    ResidentMemoryLimit "resident-memory-limit" {
        "KFD refused to map more system memory",
        "KFD limits how much system memory all processes together may give to GPUs, to somewhat \
         less than RAM.",
        "Use less memory, or boot with amdgpu.no_system_mem_limit=1 and risk the OOM killer."
    }
    SvmEvictionStorm "svm-eviction-storm" {
        "KFD keeps evicting and restoring host pages",
        "When the kernel moves a page that a GPU uses, KFD stops the process's queues and maps it \
         again. Under memory pressure that repeats, and work crawls.",
        "Free system memory, and stop memory-mapping large files that the GPU reads."
    }
    ApuMemorySmall "apu-memory-small" {
        "An APU's memory looks too small, though RAM is not",
        "An APU has a carve-out that the firmware calls VRAM, and shares the rest of RAM as GTT, \
         by default up to half. Programs that count only the carve-out turn it down.",
        "Raise the UMA frame buffer in the firmware setup, or the GTT limit with ttm.pages_limit."
    }
}
