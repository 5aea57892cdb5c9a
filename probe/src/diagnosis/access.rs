//! Why a process cannot have a GPU that the kernel has.

use kfd_thunk::Errno;

use super::Scene;
use crate::catalogue::Id;
use crate::facts::Access;
use crate::finding::{Finding, Severity};
use crate::units;

const ALLOW_DEVICES: &str = "Allow /dev/kfd and the GPU's render node: --device for Docker and \
    Podman, lxc.cgroup2.devices.allow for LXC, DeviceAllow= for a systemd service.";

pub(super) fn cannot_open(
    scene: Scene<'_>,
    path: &str,
    errno: Errno,
    access: Option<&Access>,
) -> Finding {
    let finding = match errno {
        Errno::EACCES => denied(scene, path, access),
        Errno::EPERM => Finding::error(Id::DeviceCgroupDenied, format!("A device cgroup or sandbox denies {path}."))
            .inferred("File permissions would give EACCES. EPERM comes from a rule on devices.")
            .remedy(ALLOW_DEVICES),
        Errno::ENOENT => missing_node(scene, path),
        _ => Finding::error(Id::KfdNoGpu, format!("{path} exists, but the driver will not open it."))
            .inferred("Permissions are not the cause. The driver refuses while a GPU is being reset or resumed, and when it has no usable GPU.")
            .remedy("Read amdgpu's last errors: sudo dmesg | grep -iE 'amdgpu|kfd'")
            .remedy("If the GPU has failed to reset or resume, reboot."),
    };
    finding.fact("path", path)
}

fn denied(scene: Scene<'_>, path: &str, access: Option<&Access>) -> Finding {
    let finding = Finding::error(Id::KfdPermission, format!("This user may not open {path}."));
    let Some(access) = access else {
        return finding.remedy(format!(
            "Join the group that `ls -l {path}` shows, and log in again."
        ));
    };
    let Access {
        mode,
        group_id,
        user_id,
        ..
    } = *access;
    let group = access.group_name.clone().unwrap_or(group_id.to_string());
    let is = if access.in_group { "is" } else { "is not" };
    let finding = finding
        .observed(format!(
            "It has mode {mode:04o} and group {group}, and user {user_id} {is} in that group."
        ))
        .fact("group", group.clone());
    if mode & 0o060 != 0o060 || group_id == 0 && !access.in_group {
        finding
            .inferred("No udev rule has given the node to a group that users can join.")
            .remedy(format!("Add a udev rule with GROUP=\"render\", MODE=\"0660\". Until the next boot: sudo chgrp render {path} && sudo chmod 660 {path}"))
    } else if access.in_group {
        finding
            .inferred(
                "Its mode allows it, so an ACL, a security module or a nodev mount is refusing.",
            )
            .remedy(format!(
                "Look at `getfacl {path}`, and for denials by AppArmor or SELinux in the audit log."
            ))
    } else if scene.host.platform.in_container {
        finding.remedy(format!("Start the container with --group-add {group_id}; with rootless Podman, --group-add keep-groups."))
    } else {
        finding.remedy(format!(
            "Join the group, then log in again: sudo usermod -aG {group} $USER"
        ))
    }
}

pub(super) fn missing_node(scene: Scene<'_>, path: &str) -> Finding {
    if scene.host.platform.in_container {
        return Finding::error(
            Id::ContainerDeviceMissing,
            format!("{path} was not passed into this container."),
        )
        .remedy("Start the container with --device /dev/kfd --device /dev/dri.");
    }
    Finding::error(
        Id::KfdDeviceMissing,
        format!("The driver is there, but {path} is not."),
    )
    .inferred(
        "This /dev is probably not the kernel's own: a sandbox's, a chroot's or a container's.",
    )
    .remedy("Pass /dev/kfd and /dev/dri in, or mount a devtmpfs on /dev.")
}

pub(super) fn hidden(severity: Severity, count: usize) -> Finding {
    let summary = format!(
        "A device cgroup hides {} from this process.",
        units::count(count, "GPU")
    );
    Finding::new(severity, Id::DeviceCgroupDenied, summary)
        .observed("Reading such a GPU's node in KFD's topology gives EPERM.")
        .remedy(ALLOW_DEVICES)
}
