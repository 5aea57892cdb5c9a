//! The `platform`, `driver` and `topology` stages.

use super::{StageResult, access, cards, remarks};
use crate::findings::remedies::{BUILD_KFD, FORCE_ON_ALTRA};
use crate::knowledge::context::Context;
use crate::model::facts::Driver;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::stage::Status;
use crate::model::units;

const TRY_SIM: &str =
    "To see kfdprobe at work with no GPU, use a simulated board: kfdprobe --sim orion-o6";

pub(crate) fn platform(context: Context<'_>) -> StageResult {
    let platform = &context.host.platform;
    let incoherent = context
        .host
        .board()
        .is_some_and(|board| board.coherent == Some(false));
    let parts = [
        Some(platform.model.clone().unwrap_or("board unknown".into())),
        Some(context.kernel().map_or("kernel unknown".into(), |release| {
            format!("Linux {release}")
        })),
        platform.arch.clone(),
        platform.page_size.map(units::pages),
        (platform.address_bits).map(|bits| format!("{bits}-bit addresses")),
        incoherent.then(|| "PCIe not cache-coherent".into()),
        platform.is_wsl().then(|| "under WSL".into()),
        (platform.container.as_ref()).map(|kind| format!("in a container ({kind})")),
    ];
    StageResult::pass(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub(crate) fn driver(context: Context<'_>) -> StageResult {
    let driver = &context.host.driver;
    let log = match &driver.log_unreadable {
        None if context.host.process.page_size.is_none() => "the saved log was read".to_owned(),
        None => "watching the kernel log".to_owned(),
        Some(reason) => format!("kernel log unknown: {reason}"),
    };
    let verdict = match driver.device_node {
        Some(true) => StageResult::pass(format!("/dev/kfd is there; {log}")),
        None if driver.registered => {
            StageResult::skipped("sysfs has KFD, but these files have no /dev")
        }
        _ => {
            let finding = no_device_node(context)
                .fact("path", "/dev/kfd")
                .remedy(TRY_SIM);
            StageResult::fail("there is no /dev/kfd", finding)
        }
    };
    verdict.with(remarks::device_tree(context))
}

fn no_device_node(context: Context<'_>) -> Finding {
    let (platform, driver) = (&context.host.platform, &context.host.driver);
    if platform.is_wsl() {
        return Finding::error(Id::WslNoGpu, "This is WSL, which has no KFD.")
            .observed(format!("The kernel is {}.", context.kernel().unwrap_or_default()))
            .observed(match driver.has_dxg {
                true => "/dev/dxg, its way to a GPU of Windows's, is there.",
                false => "/dev/dxg, its way to a GPU of Windows's, is missing too.",
            })
            .remedy("Use AMD's ROCm for WSL, which reaches the GPU through Windows, or boot Linux itself.");
    }
    if driver.registered {
        return access::missing_node(context, "/dev/kfd")
            .observed("sysfs shows that the kernel has KFD.");
    }

    let not_built =
        |summary| Finding::error(Id::KfdNotBuilt, summary).fact("kernel", context.kernel());
    let finding = match (&driver.config, driver.amdgpu_loaded) {
        (Some(config), _) if !config.has_kfd => {
            not_built("This kernel was built without KFD, the compute half of amdgpu.")
                .observed(format!("{} does not have CONFIG_HSA_AMD=y.", config.path))
                .remedy(BUILD_KFD)
        }
        (None, Some(true)) => not_built("This kernel was probably built without KFD.")
            .observed("amdgpu is loaded, but there is no /sys/class/kfd.")
            .inferred("KFD registers as soon as amdgpu loads. The kernel's configuration could not be read to confirm.")
            .remedy(BUILD_KFD),
        (_, Some(false)) => not_loaded(context),
        _ => Finding::error(Id::KfdDeviceMissing, "There is no /dev/kfd, and nothing shows why.")
            .observed("sysfs has no KFD either.")
            .remedy("Read what the driver said as it loaded: sudo dmesg | grep -iE 'amdgpu|kfd'"),
    };
    with_cards(finding, driver)
}

fn not_loaded(context: Context<'_>) -> Finding {
    let finding = Finding::error(Id::DriverNotLoaded, "The amdgpu module is not loaded.")
        .observed("There is no /sys/module/amdgpu.");
    let Some(ban) = &context.host.driver.ban else {
        // A module whose start fails is unloaded again.
        let logged = cards::logged_at_start(context).into_iter();
        return finding
            .observed_all(logged.map(|fault| format!("Kernel log: {}", fault.summary)))
            .remedy("Run `sudo modprobe amdgpu`, and then `sudo kfdprobe`.");
    };
    let setting = &ban.setting;
    let (place, cure) = match &ban.file {
        Some(file) => (&**file, "and rebuild the initramfs".to_owned()),
        None => ("The kernel's command line", context.boot_arguments()),
    };
    finding
        .observed(format!("{place} has `{setting}`."))
        .remedy(format!("Remove `{setting}` {cure}, then reboot."))
        .fact("setting", setting.clone())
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
        Some(cards) => finding.observed_all(cards.iter().map(cards::describe)),
    }
}

pub(crate) fn topology(context: Context<'_>) -> StageResult {
    let gpus = &context.host.gpus;
    if let Some(reason) = &gpus.unreadable {
        let finding = Finding::error(Id::KfdNoGpu, "KFD's topology cannot be read.")
            .observed(reason)
            .remedy(
                "Check that sysfs is mounted, and that a container or sandbox does not mask it.",
            );
        return StageResult::fail(reason, finding);
    }
    let (hidden, visible): (Vec<_>, Vec<_>) = gpus.list.iter().partition(|gpu| gpu.hidden);
    if visible.is_empty() {
        return match hidden.len() {
            0 => no_gpu(context),
            count => StageResult::fail(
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
    let on_gpus = (0..gpus.list.len())
        .flat_map(|index| remarks::on_gpu(Context::new(context.host, Some(index))));
    StageResult::pass(line)
        .with(cards::without_nodes(context, Severity::Warning))
        .with(remarks::masked(context, visible.len()))
        .with((!hidden.is_empty()).then(|| access::hidden(Severity::Note, hidden.len())))
        .with(on_gpus)
}

fn no_gpu(context: Context<'_>) -> StageResult {
    let driver = &context.host.driver;
    let mut findings = match driver.cards {
        Some(_) => cards::without_nodes(context, Severity::Error),
        None => cards::logged_at_start(context),
    };
    if findings.is_empty() {
        let unknown =
            (driver.log_unreadable.iter()).map(|why| format!("Kernel log: unknown ({why})."));
        let finding = Finding::error(Id::KfdNoGpu, "KFD is there, but has no GPU.")
            .observed("Its topology lists only CPUs.")
            .observed_all(unknown)
            .remedy("Read amdgpu's first error: sudo dmesg | kfdprobe explain");
        findings.push(with_cards(finding, driver).remedy(TRY_SIM));
    }
    StageResult::new(Status::Fail, "KFD has no GPU").with(findings)
}

/// Why the `memory` stage kept the CPU away from VRAM.
pub(crate) fn write_combining(context: Context<'_>) -> Finding {
    let summary =
        "The CPU's writes to VRAM were not tried: on an Ampere Altra they can corrupt memory.";
    let model = context
        .host
        .platform
        .model
        .as_deref()
        .unwrap_or("This machine");
    Finding::new(Severity::Warning, Id::AltraWriteCombine, summary)
        .observed(format!("{model} is identified as an Ampere Altra."))
        .inferred("Under erratum 82288 (PCIE_65), write-combined stores can land at the wrong address. Whether this kernel has the workaround is unknown; mainline does not.")
        .caution(FORCE_ON_ALTRA)
        .remedy("Use a kernel with the workaround, and then run again with --force.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::host::fixture;
    use crate::knowledge::context::Host;

    /// The finding of the `driver` stage on a machine with only these files.
    fn missing_because(files: &[(&str, &[u8])]) -> Finding {
        let base: [(&str, &[u8]); 2] = [("/dev/null", b""), ("/sys/module/ext4/refcnt", b"1")];
        let (_folder, root) = fixture(&[&base, files].concat(), &[]);
        let (platform, driver) = (
            crate::collect::host::platform::read(&root, None),
            crate::collect::host::driver::read(&root),
        );
        let host = Host {
            platform,
            driver,
            ..Host::default()
        };
        super::driver(Context::new(&host, None)).findings.remove(0)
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
