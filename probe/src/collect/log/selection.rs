//! The kernel's lines that may be shared.
//!
//! A line is known by who wrote it, which is how it starts, and never by a word further on: that
//! may be in the name of a document or a network.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern::{expand, regex, words};
use super::scan;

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

/// Lines that name a program or its files, of which only the groups are kept: its crash, the library
/// in which that was if it is ROCm's, and its being denied a device.
#[rustfmt::skip]
const IN_PART: [&str; 2] = [
    concat!(
        r"^(?:traps: )?.{1,16}\[\d+\]:? (segfault at [0-9a-f]+ ip [0-9a-f]+ sp [0-9a-f]+ error \d+",
        r"|(?:general protection|trap)[a-z ]* ip:[0-9a-f]+ sp:[0-9a-f]+ error:\d+",
        r"|unhandled exception: \w+ \(lower EL\), ESR 0x[0-9a-f]+, [a-z0-9 ]*?(?:fault|abort))",
        r"( in lib(?:hsa-runtime64|hsakmt|amdhip64|amd_comgr|amdocl64|drm_amdgpu|MIOpen|rccl|ggml-hip",
        r"|(?:torch|c10)_hip|(?:hip|roc)(?:blas|blaslt|fft|rand|solver|sparse|rtc))\.so[\d.]*)?",
    ),
    r#"^(?:audit|program\[0\]): .*(apparmor="DENIED").*( name="/dev/(?:kfd|dri/[a-zD]+\d+)")"#,
];

static KNOWN_IN_PART: LazyLock<[Regex; 2]> = LazyLock::new(|| IN_PART.map(regex));

/// A time, and on some kernels the thread.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:^\[[\w :.+-]*\d\]|\[ *\d+\.\d+\]) ?(?:\[ *[TC]\d+\]|\[pid:\d+,cpu\d+,[\w/-]*\])?\s*")
});

pub(crate) fn has_known_start(message: &[u8]) -> bool {
    KNOWN_START.is_match(message)
}

fn in_part(message: &str) -> Option<String> {
    let found = (KNOWN_IN_PART.iter()).find_map(|line| line.captures(message.as_bytes()))?;
    let groups = found.iter().skip(1).flatten();
    let kept = String::from_iter(groups.map(|group| words(group.as_bytes())));
    Some(format!("program[0]: {kept}"))
}

/// What is kept of a line: all of it, nothing, or the known messages in it, each on a line.
pub(crate) fn of(line: &str) -> Vec<String> {
    // A saved log may have lines run together.
    let stamps = Vec::from_iter(STAMP.find_iter(line.as_bytes()).map(|stamp| stamp.range()));
    let unstamped = (stamps.first().is_none_or(|first| first.start > 0)).then_some(0..0);
    let stamps = Vec::from_iter(unstamped.into_iter().chain(stamps));
    let ends = stamps.iter().skip(1).map(|next| next.start);
    let (mut kept, mut is_known) = (Vec::new(), true);
    for (stamp, end) in stamps.iter().zip(ends.chain([line.len()])) {
        let (time, message) = (&line[stamp.clone()], line[stamp.end..end].trim_end());
        // What looks like a time inside an unknown line may be part of a name.
        is_known &= has_known_start(message.as_bytes());
        let whole = is_known.then(|| message.to_owned());
        let parts = (whole.or_else(|| in_part(message)))
            .map_or_else(|| scan::known_parts(message), |line| vec![line]);
        // A bundle's log is read again, and there a line needs a time.
        let time = if time.is_empty() { "[0.0] " } else { time };
        kept.extend(parts.iter().map(|part| format!("{time}{part}")));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_oops_and_real_events_are_kept_whole() {
        let logs = [
            include_str!("../../../tests/data/svm-bug-16k.log"),
            include_str!("../../../tests/data/edu-7.3.log"),
            include_str!("../../../tests/data/field-reports/pi5-w7700-oops.log"),
            include_str!("../../../tests/data/field-reports/honeycomb-polaris12-boot.log"),
        ];
        let lines = logs.iter().flat_map(|log| log.lines());
        for line in lines.filter(|line| line.starts_with('[')) {
            assert_eq!(of(line), [line.trim_end()]);
        }
    }

    #[test]
    fn a_word_of_the_trade_lets_no_line_through() {
        for line in [
            "[1.0] usb 1-1: Product: amdgpu: PCI: kfd",
            r#"[1.0] audit: type=1400 apparmor="DENIED" operation="open" name="/srv/amdgpu/kfd.pdf" comm="x""#,
            "[1.0] ath11k_pci 0000:01:00.0: joined iommu-home",
            "[1.0] Kernel command line: amdgpu.ras_enable=0 token=x",
            "[1.0] Unknown kernel command line parameters \"x=y\", will be passed to user space.",
            "[1.0] usb 1-1: Product: [1.0] amdgpu: private",
            "[1.0] Code: private",
            "[1.0] $ TOKEN=x ./job; docker run -e TOKEN=x image",
            "[private] [UFW BLOCK] IN=eth0",
        ] {
            assert_eq!(of(line), [""; 0], "{line}");
        }
    }

    #[test]
    fn a_programs_crash_is_kept_without_its_names() {
        let segfault = "segfault at 0 ip 1 sp 2 error 4";
        let abort =
            "unhandled exception: DABT (lower EL), ESR 0x92000006, level 2 translation fault";
        let trap = "general protection fault ip:1 sp:2 error:0";
        let library = " in libhsa-runtime64.so.1";
        for (line, kept) in [
            (
                format!("private[9]: {segfault} in libhipster.so[1+2]"),
                segfault.into(),
            ),
            (
                format!("private[9]: {abort}{library}[1+2]"),
                format!("{abort}{library}"),
            ),
            (
                format!("traps: private[9] {trap}{library}[1+2]"),
                format!("{trap}{library}"),
            ),
        ] {
            let expected = [format!("[1.0] program[0]: {kept}")];
            assert_eq!(of(&format!("[1.0] {line}")), expected);
            assert_eq!(of(&expected[0]), expected);
        }
        let denial = r#"[1.0] audit: apparmor="DENIED" profile="private" name="/dev/kfd" comm="x""#;
        assert_eq!(
            of(denial),
            [r#"[1.0] program[0]: apparmor="DENIED" name="/dev/kfd""#]
        );
    }

    #[test]
    fn of_a_mixed_line_only_what_is_known_is_kept() {
        assert_eq!(
            of(
                "[ 1.5] amdgpu: Topology: Add CPU node [ 1.7] cma: Reserved [ 1.8] usb 1-1: private"
            ),
            [
                "[ 1.5] amdgpu: Topology: Add CPU node",
                "[ 1.7] cma: Reserved"
            ]
        );
        let uname = of("[1.0] job[9]: Linux private 6.1.0 #1 SMP");
        assert_eq!(uname, ["[1.0] 6.1.0 #1"]);
        let event = "nvme 0000:01:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT address=0x1000]";
        assert_eq!(
            of(&format!("[ 2.0] private: {event} private")),
            [format!("[ 2.0] {event}")]
        );
    }
}
