//! How the kernel's lines start that bear on a GPU, its bus, its memory or a crash.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern::{expand, regex};

/// In the notation of [`super::pattern`].
#[rustfmt::skip]
const STARTS: &[&str] = &[
    // The GPU
    r"(?:amdgpu|radeon|vfio-pci)(?: {bdf:p})?:|kfd(?: kfd|2kgd)?:|amd(?:kcl|ttm):|\[(?:drm[\]:]|TTM\])",
    r"ATOM BIOS:|workqueue: \w+ \[amdgpu\]|\w+: \d+ callbacks suppressed$",
    // The machine and its kernel
    r"Linux version \d|Booting Linux on |Machine model: |DMI: |(?:hwmon hwmon\d+: )?Under-?voltage",
    r"thermal thermal_zone\d+: |PM: (?:suspend|hibernation|Some devices failed)\b",
    r"Freezing (?:user space processes|remaining freezable tasks|of tasks) failed",
    // PCIe, and interrupts
    r"(?:pci|pcieport) {bdf:p}[\w:]*: |pci_bus \w+:\w+: |PCI: |PCI host bridge |acpi PNP0A0[38]:\d+: ",
    r"[\w-]+ [0-9a-f]+\.pcie?: |ITS(?: |@)|Disabling IRQ #|irq \d+: nobody cared",
    r"[\w-]+ {bdf:p}: (?:AER: |PCIe Bus Error: |device \[\w+:\w+\] error status|Adding to iommu group)",
    // The IOMMU
    r"(?:arm-smmu(?:-v3)?|rk_iommu|tegra-mc)(?: [\w.-]+)?: |iommu: |AMD-Vi: |DMAR(?:-IR)?: |ACPI: IORT",
    // Memory
    r"Memory: \d|cma: |software IO TLB: |DMA: preallocated |[\w-]+ {bdf:p}: swiotlb buffer is full",
    r"(?:Memory cgroup o|O)ut of memory: Kill|\S+ invoked oom-killer: |\S+: page allocation failure: ",
    // A crash: how it starts
    r"-+\[ (?:cut here|end )|WARNING: (?:CPU: \d|\S+:\d+ at )|(?:watchdog: )?BUG: |kernel BUG at |Oops: ",
    r"Unable to handle kernel |Unhandled fault: |Internal error: |SError Interrupt |Bad mode in ",
    r"general protection fault|Kernel panic - |SMP: stopping |Kernel Offset: |CPU features: 0x|Memory Limit: |Kernel attempted to |INFO: task .* blocked for more than ",
    r"rcu: INFO: |(?:NMI )?[Ww]atchdog.{0,24} hard LOCKUP|(?:mce: |\{\d+\})?\[Hardware Error\]: ",
    r"invalid opcode: \d{4} |UBSAN: |list_(?:add|del) corruption|(?:rcu: )?rcu_\w+ kthread starved",
    // and what it goes on with
    r"(?:Mem|Data) abort info:|(?:ESR|EC|SET|EA|FSC|ISV|CM|GCS) = |(?:swapper|user) pgtable: |#PF: ",
    r"CPU: \d+ [UP]ID: |Tainted: |Hardware name: |Workqueue: |Modules linked in:|task:\S+ +state:",
    r"pstate: |(?:pc|lr|sp) : |(?:RIP|RSP): \w{4}:|Code: (?:[0-9a-f]{2})+ |(?:NIP|LR) \[|[BL]E PAGE_SIZE=|Call [Tt]race:|</?(?:TASK|IRQ)>",
    r"(?:(?:x\d+ ?|R\w\w|CR\d): [0-9a-f]{16} ?)+$",
    r"(?:\? )?[\w.]+\+0x[0-9a-f]+/0x[0-9a-f]+(?: \[\w+(?: [0-9a-f]+)?\])?(?: \([A-Z]\))?$",
];

static KNOWN_START: LazyLock<Regex> =
    LazyLock::new(|| regex(&expand(&format!("^(?:{})", STARTS.join("|")))));

pub(super) fn is_known(message: &[u8]) -> bool {
    KNOWN_START.is_match(message)
}
