//! The `platform`, `driver` and `topology` stages.

use super::{Scene, Verdict, access};
use crate::catalogue::Id;
use crate::facts::{Card, Driver};
use crate::finding::{Finding, Severity};
use crate::log::{self, Rejection};
use crate::units;

const TRY_SIM: &str =
    "To see kfdprobe at work with no GPU, use a simulated board: kfdprobe --sim orion-o6";

pub(super) fn platform(scene: Scene<'_>) -> Verdict {
    let platform = &scene.host.platform;
    let incoherent = scene
        .host
        .board()
        .is_some_and(|board| board.coherent == Some(false));
    let parts = [
        Some(platform.model.clone().unwrap_or("board unknown".into())),
        Some(scene.kernel().map_or("kernel unknown".into(), |release| {
            format!("Linux {release}")
        })),
        platform.arch.clone(),
        platform.page_size.map(units::pages),
        incoherent.then(|| "PCIe not cache-coherent".into()),
        platform.in_container.then(|| "in a container".into()),
    ];
    Verdict::pass(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub(super) fn driver(scene: Scene<'_>) -> Verdict {
    let driver = &scene.host.driver;
    let log = match &driver.log_unreadable {
        None => "watching the kernel log".to_owned(),
        Some(reason) => format!("kernel log unknown: {reason}"),
    };
    match driver.device_node {
        Some(true) => Verdict::pass(format!("/dev/kfd is there; {log}")),
        None if driver.registered => {
            Verdict::skipped("sysfs has KFD, but these files have no /dev")
        }
        _ => {
            let finding = no_device_node(scene)
                .fact("path", "/dev/kfd")
                .remedy(TRY_SIM);
            Verdict::fail("there is no /dev/kfd", finding)
        }
    }
}

fn no_device_node(scene: Scene<'_>) -> Finding {
    let (platform, driver) = (&scene.host.platform, &scene.host.driver);
    if platform.is_wsl() {
        return Finding::error(Id::WslNoGpu, "This is WSL, which has no KFD.")
            .observed(format!("The kernel is {}.", scene.kernel().unwrap_or_default()))
            .remedy("Use AMD's ROCm for WSL, which reaches the GPU through Windows, or boot Linux itself.");
    }
    if driver.registered {
        return access::missing_node(scene, "/dev/kfd")
            .observed("sysfs shows that the kernel has KFD.");
    }

    let build = "Install or build a kernel with CONFIG_HSA_AMD=y. Debian's arm64 kernels 6.1 and \
                 6.12 lack it; 7.3, in trixie-backports, has it.";
    let not_built =
        |summary| Finding::error(Id::KfdNotBuilt, summary).fact("kernel", scene.kernel());
    let finding = match (&driver.config, driver.amdgpu_loaded) {
        (Some(config), _) if !config.has_kfd => {
            not_built("This kernel was built without KFD, the compute half of amdgpu.")
                .observed(format!("{} does not have CONFIG_HSA_AMD=y.", config.path))
                .remedy(build)
        }
        (None, Some(true)) => not_built("This kernel was probably built without KFD.")
            .observed("amdgpu is loaded, but there is no /sys/class/kfd.")
            .inferred("KFD registers as soon as amdgpu loads. The kernel's configuration could not be read to confirm.")
            .remedy(build),
        (_, Some(false)) => Finding::error(Id::DriverNotLoaded, "The amdgpu module is not loaded.")
            .observed("There is no /sys/module/amdgpu.")
            .remedy("Run `sudo modprobe amdgpu` and read dmesg. Look for a blacklist in /etc/modprobe.d, and for nomodeset in /proc/cmdline."),
        _ => Finding::error(Id::KfdDeviceMissing, "There is no /dev/kfd, and nothing shows why.")
            .observed("sysfs has no KFD either.")
            .remedy("Read what the driver said as it loaded: sudo dmesg | grep -iE 'amdgpu|kfd'"),
    };
    with_cards(finding, driver)
}

/// Says which cards there are. With none, that comes before any other remedy.
fn with_cards(mut finding: Finding, driver: &Driver) -> Finding {
    match driver.cards.as_deref() {
        None => finding,
        Some([]) => {
            let check = "Check that `lspci` shows the card. If not, look at its power, its slot or \
                         riser, and whether the firmware has that slot turned on.";
            finding.remedy.insert(0, check.into());
            finding.observed("There is no AMD GPU on the PCI bus.")
        }
        Some(cards) => finding.observed_all(cards.iter().map(describe)),
    }
}

fn describe(card: &Card) -> String {
    let id = card
        .device_id
        .map_or(String::new(), |id| format!(" (1002:{id:04x})"));
    let driver = card.driver.as_deref().unwrap_or("no driver");
    format!("The AMD GPU at {}{id} is bound to {driver}.", card.address)
}

pub(super) fn topology(scene: Scene<'_>) -> Verdict {
    let gpus = &scene.host.gpus;
    if let Some(reason) = &gpus.unreadable {
        let finding = Finding::error(Id::KfdNoGpu, "KFD's topology cannot be read.")
            .observed(reason)
            .remedy(
                "Check that sysfs is mounted, and that a container or sandbox does not mask it.",
            );
        return Verdict::fail(reason, finding);
    }
    let (hidden, visible): (Vec<_>, Vec<_>) = gpus.list.iter().partition(|gpu| gpu.hidden);
    if visible.is_empty() {
        return match hidden.len() {
            0 => Verdict::fail("KFD has no GPU", no_gpu(&scene.host.driver).remedy(TRY_SIM)),
            count => Verdict::fail(
                "every GPU is hidden",
                access::hidden(Severity::Error, count),
            ),
        };
    }

    let mut chips: Vec<_> = visible
        .iter()
        .map(|gpu| gpu.gfx.as_deref().unwrap_or("unknown"))
        .collect();
    chips.dedup();
    let mut line = format!(
        "{}: {}",
        units::count(visible.len(), "GPU"),
        chips.join(", ")
    );
    if gpus.gaps > 0 {
        line += &format!("; {} missing", units::count(gpus.gaps, "part"));
    }
    let small_bars = visible
        .iter()
        .filter(|gpu| gpu.large_bar == Some(false))
        .map(|gpu| {
            let summary = format!(
                "The CPU sees only part of the VRAM of the GPU at {}.",
                gpu.identity()
            );
            Finding::new(Severity::Note, Id::SmallBar, summary)
                .observed("KFD lists its VRAM as private, as it does when the BAR is smaller.")
                .inferred("Compute works. Data reaches VRAM by copies.")
                .fact("bdf", gpu.address.clone())
        });
    Verdict::pass(line)
        .with((!hidden.is_empty()).then(|| access::hidden(Severity::Note, hidden.len())))
        .with(small_bars)
}

fn no_gpu(driver: &Driver) -> Finding {
    let rejection = driver
        .rejections
        .iter()
        .find_map(|line| Some((log::rejection(line)?, line)));
    let finding = match rejection {
        Some((Rejection::NoAtomics, line)) => Finding::error(
            Id::PcieAtomicsMissing,
            "KFD skipped the GPU, because its PCIe path has no atomics.",
        )
        .observed(format!("Kernel log: {line}"))
        .remedy("Install current linux-firmware: from gfx10 on, newer MEC firmware does without atomics.")
        .remedy("Or move the card to a slot whose root port completes them. gfx8 cards have no other way."),
        Some((Rejection::UnsupportedChip, line)) => {
            Finding::error(Id::KfdUnsupportedGpu, "This kernel's KFD does not support the GPU.")
                .observed(format!("Kernel log: {line}"))
                .remedy("For a recent chip, use a newer kernel. Chips before gfx7 have no KFD support.")
        }
        None => {
            let finding = Finding::error(Id::KfdNoGpu, "KFD is there, but has no GPU.")
                .observed("Its topology lists only CPUs.")
                .remedy("Read amdgpu's first error: sudo dmesg | grep -iE 'amdgpu|kfd'");
            let unknown = driver.log_unreadable.iter().map(|why| format!("Kernel log: unknown ({why})."));
            finding.observed_all(unknown)
        }
    };
    with_cards(finding, driver)
}

/// Why the `memory` stage kept the CPU away from VRAM.
pub(crate) fn write_combining(scene: Scene<'_>) -> Finding {
    let summary =
        "The CPU's writes to VRAM were not tried: on an Ampere Altra they can corrupt memory.";
    let model = scene
        .host
        .platform
        .model
        .as_deref()
        .unwrap_or("This machine");
    Finding::new(Severity::Warning, Id::AltraWriteCombine, summary)
        .observed(format!("{model} is identified as an Ampere Altra."))
        .inferred("Under erratum 82288 (PCIE_65), write-combined stores can land at the wrong address. Whether this kernel has the workaround is unknown; mainline does not.")
        .remedy("Use a kernel with the workaround, and then run again with --force.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Host;
    use crate::facts::{Platform, fixture};

    /// The finding of the `driver` stage on a machine with only these files.
    fn missing_because(files: &[(&str, &[u8])]) -> Finding {
        let base: [(&str, &[u8]); 2] = [("/dev/null", b""), ("/sys/module/ext4/refcnt", b"1")];
        let (_folder, root) = fixture(&[&base, files].concat(), &[]);
        let (platform, driver) = (Platform::read(&root, None), Driver::read(&root));
        let host = Host {
            platform,
            driver,
            ..Host::default()
        };
        super::driver(Scene::new(&host, None)).findings.remove(0)
    }

    #[test]
    fn each_reason_for_a_missing_node_is_told_apart() {
        let release = |text: &'static [u8]| ("/proc/sys/kernel/osrelease", text);
        let (amdgpu, kfd) = (
            ("/sys/module/amdgpu/refcnt", &b"1"[..]),
            ("/sys/class/kfd/kfd/dev", &b""[..]),
        );
        let config = |text: &'static [u8]| ("/boot/config-6.12.1", text);
        let cases: [(&[_], Id); 7] = [
            (&[], Id::DriverNotLoaded),
            (&[amdgpu], Id::KfdNotBuilt),
            (
                &[release(b"6.12.1"), config(b"# CONFIG_HSA_AMD is not set\n")],
                Id::KfdNotBuilt,
            ),
            (
                &[release(b"6.12.1"), config(b"CONFIG_HSA_AMD=y\n"), amdgpu],
                Id::KfdDeviceMissing,
            ),
            (&[amdgpu, kfd], Id::KfdDeviceMissing),
            (
                &[amdgpu, kfd, ("/.dockerenv", b"")],
                Id::ContainerDeviceMissing,
            ),
            (
                &[release(b"6.6.87.2-microsoft-standard-WSL2")],
                Id::WslNoGpu,
            ),
        ];
        for (files, id) in cases {
            let finding = missing_because(files);
            assert_eq!(finding.id, id, "{files:?}");
            assert!(finding.remedy.last().unwrap().contains("--sim"));
        }
    }
}
