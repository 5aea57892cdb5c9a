//! Why a process cannot have a GPU that the kernel has.

use kfd_thunk::Errno;

use crate::findings::remedies::{ALLOW_DEVICES, PASS_DEVICES};
use crate::knowledge::context::Context;
use crate::model::facts::Access;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::units;

/// What a group of the host's looks like in a user namespace that does not map it.
const UNMAPPED: u32 = 65534;

fn container(context: Context<'_>) -> &str {
    context
        .host
        .platform
        .container
        .as_deref()
        .unwrap_or_default()
}

fn allow_devices(context: Context<'_>) -> &'static str {
    match container(context) {
        "Docker" | "Podman" => {
            "Start the container with --device /dev/kfd --device /dev/dri. Mounting them as a volume does not allow them."
        }
        "LXC" => {
            "Add a line `lxc.cgroup2.devices.allow: c MAJOR:* rwm` for /dev/kfd and for /dev/dri. KFD's major number can change at each boot; Proxmox's `dev0:` and Incus's unix-char devices follow it."
        }
        "Kubernetes" => {
            "Request the resource amd.com/gpu, from AMD's device plugin. A hostPath volume does not allow a device."
        }
        _ => ALLOW_DEVICES,
    }
}

pub(crate) fn cannot_open(
    context: Context<'_>,
    path: &str,
    errno: Errno,
    access: Option<&Access>,
) -> Finding {
    let finding = match errno {
        Errno::EACCES => denied(context, path, access),
        Errno::EPERM => Finding::error(Id::DeviceCgroupDenied, format!("A device cgroup or sandbox denies {path}."))
            .inferred("File permissions would give EACCES. EPERM comes from a rule on devices.")
            .remedy(allow_devices(context)),
        Errno::ENOENT => missing_node(context, path),
        _ => Finding::error(Id::KfdNoGpu, format!("{path} exists, but the driver will not open it."))
            .inferred("Permissions are not the cause. The driver refuses while a GPU is being reset or resumed, and when it has no usable GPU.")
            .remedy("Read amdgpu's last errors: sudo dmesg | grep -iE 'amdgpu|kfd'")
            .remedy("If the GPU has failed to reset or resume, reboot."),
    };
    finding.fact("path", path)
}

fn denied(context: Context<'_>, path: &str, access: Option<&Access>) -> Finding {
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
    let platform = &context.host.platform;
    if group_id == UNMAPPED && (platform.in_container || platform.in_user_namespace) {
        finding
            .inferred("That is how a group of the host's looks when this user namespace does not map it. Joining it here does nothing.")
            .remedy(match container(context) {
                "LXC" => "Map the host's render group with lxc.idmap, or pass the node with a gid: `dev0: /dev/kfd,gid=N` on Proxmox.",
                _ => "Join the node's group on the host, and keep it inside: --group-add keep-groups with Podman and crun.",
            })
    } else if mode & 0o060 != 0o060 || group_id == 0 && !access.in_group {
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
    } else if context.host.platform.in_container {
        finding.remedy(format!("Start the container with --group-add {group_id}; with rootless Podman, --group-add keep-groups."))
    } else {
        finding.remedy(format!(
            "Join the group, then log in again: sudo usermod -aG {group} $USER"
        ))
    }
}

pub(crate) fn missing_node(context: Context<'_>, path: &str) -> Finding {
    if context.host.platform.in_container {
        return Finding::error(
            Id::ContainerDeviceMissing,
            format!("{path} was not passed into this container."),
        )
        .remedy(match container(context) {
            "LXC" => "Pass /dev/kfd and the render node in: `dev0: /dev/kfd` on Proxmox, a unix-char device on Incus and LXD, or else lxc.mount.entry with lxc.cgroup2.devices.allow.",
            "Kubernetes" => allow_devices(context),
            "Apptainer" => "Start the container with --rocm.",
            _ => PASS_DEVICES,
        })
        .fact("container", context.host.platform.container.clone());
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

pub(crate) fn hidden(severity: Severity, count: usize) -> Finding {
    let summary = format!(
        "A device cgroup hides {} from this process.",
        units::count(count, "GPU")
    );
    Finding::new(severity, Id::DeviceCgroupDenied, summary)
        .observed("Reading such a GPU's node in KFD's topology gives EPERM.")
        .remedy(ALLOW_DEVICES)
}

#[test]
fn an_unmapped_group_is_not_one_to_join() {
    let remedy = |container: Option<&str>, group_id| {
        let mut host = crate::knowledge::context::Host::default();
        host.platform.in_container = container.is_some();
        host.platform.container = container.map(str::to_owned);
        let access = Access {
            mode: 0o660,
            group_id,
            ..Access::default()
        };
        denied(Context::new(&host, None), "/dev/kfd", Some(&access))
            .remedy
            .remove(0)
    };
    assert!(remedy(None, 105).contains("usermod -aG 105"));
    assert!(remedy(Some("Docker"), 105).contains("--group-add 105"));
    assert!(remedy(Some("Podman"), UNMAPPED).contains("on the host"));
    assert!(remedy(Some("LXC"), UNMAPPED).contains("lxc.idmap"));
}
