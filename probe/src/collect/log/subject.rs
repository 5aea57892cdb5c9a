//! Telling the kernel's lines that can bear on a GPU from those that only came at the same time.

const GPU: &[&str] = &["amdgpu", "kfd", "[drm", "smmu", "AMD-Vi", "DMAR", "AER"];

/// What a GPU depends on: its bus, interrupts, memory for DMA, and power.
#[rustfmt::skip]
const SUPPORT: &[&str] = &[
    "pci", "PCI", "iommu", "IOMMU", "translation fault",
    "ITS queue", "Disabling IRQ",
    "swiotlb", "cma:", "[TTM]",
    "Hardware Error", "voltage", "thermal",
];

/// How the kernel starts to report trouble of its own. The registers and frames that follow name no
/// subject.
#[rustfmt::skip]
const ALARMS: &[&str] = &[
    // A warning or a crash
    "[ cut here ]", "WARNING:", "BUG:", "kernel BUG", "Oops", "Unable to handle kernel", "Unhandled fault",
    "general protection fault", "Internal error", "SError", "Bad mode in", "Kernel panic",
    // Something is stuck
    "blocked for more than", "detected stall", "detected expedited stall", "hard LOCKUP", "nobody cared",
    // Memory has run out
    "invoked oom-killer", "page allocation failure",
];

fn has_any(line: &str, words: &[&str]) -> bool {
    words.iter().any(|word| line.contains(word))
}

/// Whether it is about the GPU, its driver, or the IOMMU.
pub(crate) fn is_on_gpu(line: &str) -> bool {
    has_any(line, GPU)
}

/// The lines on the GPU or on what it depends on, and everything from the first alarm on.
pub(crate) fn bearing_on_gpu(lines: &[String]) -> Vec<&String> {
    let mut is_alarmed = false;
    let bears = |line: &&String| {
        is_alarmed |= has_any(line, ALARMS);
        is_alarmed || is_on_gpu(line) || has_any(line, SUPPORT)
    };
    lines.iter().filter(bears).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHATTER: [&str; 5] = [
        "[    5.771688] hrtimer: interrupt took 12513264 ns",
        "[    6.000000] random: crng init done",
        "[    7.000000] usb 1-1: new high-speed USB device number 2 using xhci_hcd",
        "[    8.000000] [UFW BLOCK] IN=eth0 OUT= SRC=192.0.2.1 DST=192.0.2.2 PROTO=TCP",
        "[    9.000000] perf: interrupt took too long (2503 > 2500), lowering the sample rate",
    ];

    fn amid_chatter<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        CHATTER.into_iter().chain(lines).map(String::from).collect()
    }

    #[test]
    fn a_line_that_can_matter_is_picked_out_of_chatter() {
        for line in [
            "amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=ADD_QUEUE",
            "[drm:amdgpu_job_timedout] *ERROR* ring sdma0 timeout",
            "pcieport 0000:00:01.0: PCIe Bus Error: severity=Correctable",
            "cma: __cma_alloc: reserved: alloc failed, req-size: 512 pages, ret: -12",
            "Disabling IRQ #42",
            "ITS queue timeout (64 0)",
            "hwmon hwmon2: Undervoltage detected!",
            r#"audit: type=1400 apparmor="DENIED" operation="open" name="/dev/kfd""#,
        ] {
            let lines = amid_chatter([line].into_iter().chain(CHATTER));
            assert_eq!(bearing_on_gpu(&lines), [line]);
        }
    }

    #[test]
    fn an_oops_is_kept_whole() {
        let log = include_str!("../../../tests/data/svm-bug-16k.log");
        let oops: Vec<_> = log.lines().skip(2).collect();
        assert!(oops[0].contains("cut here"));
        assert_eq!(bearing_on_gpu(&amid_chatter(oops.clone())), oops);
    }
}
