//! Why a program found no GPU.

use kfd_thunk::Errno;

use super::case::{Case, facts};
use crate::findings::remedies::{ALLOW_DEVICES, BUILD_KFD, PASS_DEVICES};
use crate::knowledge::kernels;
use crate::model::finding::{Finding, Id};
use crate::model::log::{Record, Topic};

const KFD: &str = "/dev/kfd";

/// From its name, as strace has it, or from its description.
pub(super) fn errno(record: &Record) -> Option<Errno> {
    if record.fields.get("absent").is_some() {
        return Some(Errno::ENOENT);
    }
    let text = record.fields.text("error")?;
    (1..=libc::EHWPOISON).map(Errno).find(|&errno| {
        let described = std::io::Error::from_raw_os_error(errno.0).to_string();
        let words = described.split(" (").next().unwrap_or_default();
        format!("{errno:?}") == text || words.eq_ignore_ascii_case(text)
    })
}

pub(super) fn not_loaded(record: &Record) -> Finding {
    let finding = Finding::error(Id::DriverNotLoaded, "The amdgpu module is not loaded.");
    match record.fields.text("reason") {
        Some(reason) if reason.contains("Key was rejected") => finding
            .inferred("Secure Boot refuses a module that is not signed with a known key.")
            .remedy("Enrol the DKMS key with mokutil, or use the kernel's own amdgpu."),
        _ => finding
            .remedy("Run `sudo modprobe amdgpu` and read dmesg. Look for a blacklist in /etc/modprobe.d, and for nomodeset in /proc/cmdline.")
            .remedy("If the module is not found, install the kernel's extra modules, or rebuild amdgpu-dkms for this kernel."),
    }
}

pub(super) fn not_built() -> Finding {
    Finding::error(
        Id::KfdNotBuilt,
        "The kernel was built without KFD, the compute half of amdgpu.",
    )
    .remedy(BUILD_KFD)
}

pub(super) fn cannot_open(case: &Case<'_>, record: &Record) -> Finding {
    let (path, errno) = (record.fields.text("path").unwrap_or(KFD), errno(record));
    let finding = match errno {
        Some(Errno::EACCES) => Finding::error(Id::KfdPermission, format!("This user may not open {path}."))
            .remedies((!is_contained(case)).then(|| format!("Join the group that `ls -l {path}` shows, usually render, and log in again.")))
            .remedy("In a container, add that group by the host's number, with --group-add; with rootless Podman, --group-add keep-groups."),
        Some(Errno::EPERM) => Finding::error(Id::DeviceCgroupDenied, format!("A device cgroup or sandbox denies {path}."))
            .inferred("File permissions would give EACCES. EPERM comes from a rule on devices.")
            .remedy(ALLOW_DEVICES),
        Some(Errno::ENOENT) => Finding::error(Id::KfdDeviceMissing, format!("There is no {path}, and the input does not show why."))
            .remedy("Check that the kernel has CONFIG_HSA_AMD=y and that amdgpu is loaded. `kfdprobe` on the machine does both.")
            .remedies(record.fields.get("on_host").is_none().then(|| format!("In a container: {PASS_DEVICES}"))),
        _ => Finding::error(Id::KfdNoGpu, format!("{path} exists, but the driver will not open it."))
            .inferred("Neither permissions nor memory are the cause. The driver refuses when it has no usable GPU, and while one is being reset.")
            .remedy("Read amdgpu's errors on the host: sudo dmesg | grep -iE 'amdgpu|kfd'")
            .remedy("If the GPU has failed to reset, or has been lent to a virtual machine, reboot the host."),
    };
    finding
        .fact("path", path)
        .fact("errno", errno.map(|errno| -errno.0))
}

pub(super) fn runtime_failed(case: &Case<'_>, record: &Record) -> Finding {
    let summary = match (record.topic, record.fields.text("hsa_status")) {
        (Topic::NoDevice, _) => "The program found no GPU that it can use.".into(),
        (_, Some(status)) => format!("The runtime gave {status}."),
        (_, None) => "The runtime did not start.".into(),
    };
    let mut finding = Finding::error(Id::RuntimeFailed, summary)
        .inferred("The input does not show why. The runtime says \"out of resources\" for most of the driver's refusals.");
    if case.page_size() > Some(4096) && case.rocm().is_none_or(|rocm| rocm.assumes_4k_pages()) {
        finding = finding
            .inferred("ROCr before 6.2 does not start with pages as large as this kernel's.");
    }
    let finding = finding
        .remedy("Run `kfdprobe` on the machine, with the variables that the program gets.")
        .remedy("Or run `kfdprobe trace --failed -- PROGRAM`.");
    facts(finding, &record.fields, &["hsa_status"])
}

fn is_contained(case: &Case<'_>) -> bool {
    case.says("container_command") || case.says("container_prompt")
}

/// What the rest of the input makes of a missing device.
pub(super) fn causes(case: &Case<'_>, found: &[Id]) -> Vec<Finding> {
    let has_any = |ids: &[Id]| ids.iter().any(|id| found.contains(id));
    let kernel = case.text("kernel").unwrap_or_default();
    let kernel_is = || case.cite("kernel", &format!("the kernel is {kernel}"));

    let found_no_gpu = [Id::RuntimeFailed, Id::DriverNotLoaded, Id::KfdDeviceMissing];
    let in_wsl = case.says("wsl") || kernel.to_lowercase().contains("microsoft");
    // A program that has named a chip has reached it.
    if in_wsl && has_any(&found_no_gpu) && !case.says("gfx") {
        let finding = Finding::error(Id::WslNoGpu, "The runtime runs under WSL, which has no KFD, and found no GPU through Windows.")
            .observed_all(case.cite("wsl", "WSL environment detected").or_else(kernel_is))
            .remedy("Check that Windows has a supported AMD GPU and driver, and that the WSL build of the runtime is installed. Or boot Linux itself.");
        return vec![finding];
    }
    if !found.contains(&Id::KfdDeviceMissing) || has_any(&[Id::KfdNotBuilt, Id::DriverNotLoaded]) {
        return Vec::new();
    }

    let on_host = case
        .digest
        .of(Topic::Open)
        .any(|open| open.fields.get("on_host").is_some());
    let lacks_option = case.says("container_command")
        && !case
            .texts("container_command")
            .any(|options| options.contains(KFD) || options.contains("--privileged"));
    let host_has_kfd = case.says("kfd_added");
    let finding = if kernels::is_debians_without_kfd(kernel) && !host_has_kfd {
        Finding::error(
            Id::KfdNotBuilt,
            "The kernel was likely built without KFD, the compute half of amdgpu.",
        )
        .observed_all(kernel_is())
        .inferred("That is the name of one of Debian's own.")
        .remedy(BUILD_KFD)
    } else if !on_host
        && (lacks_option
            || host_has_kfd
            || case.says("container_prompt") && !case.says("container_command"))
    {
        let signs = [
            ("kfd_added", "the kernel's KFD added a GPU"),
            ("container_command", "a container is started"),
            ("container_prompt", "the shell's prompt is a container's"),
        ];
        Finding::error(
            Id::ContainerDeviceMissing,
            "The program likely runs in a container, into which /dev/kfd was not passed.",
        )
        .observed_all(
            signs
                .iter()
                .filter_map(|(setting, words)| case.cite(setting, words)),
        )
        .remedy(PASS_DEVICES)
    } else {
        return Vec::new();
    };
    vec![finding]
}
