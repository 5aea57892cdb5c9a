//! The board, its kernel, and the container that this process is in.

use kfd_thunk::door::Files;

use super::{FilesExt, config, kernel_release, parameters, pci};
use crate::model::Platform;

/// Where boot loaders and their tools keep the kernel's arguments.
const BOOT_FILES: [&str; 5] = [
    "/boot/firmware/cmdline.txt",
    "/boot/armbianEnv.txt",
    "/etc/kernel/cmdline",
    "/etc/default/grub",
    "/boot/extlinux/extlinux.conf",
];

/// Files that give a container away, and its kind.
const CONTAINERS: [(&str, &str); 8] = [
    ("/run/secrets/kubernetes.io", "Kubernetes"),
    ("/run/.containerenv", "Podman"),
    ("/.dockerenv", "Docker"),
    ("/.singularity.d", "Apptainer"),
    ("/dev/.lxc-boot-id", "LXC"),
    ("/dev/.lxc", "LXC"),
    ("/dev/.lxd-mounts", "LXC"),
    ("/dev/.incus-mounts", "LXC"),
];

pub(crate) fn read(files: &dyn Files, page_size: Option<usize>) -> Platform {
    let tree = |name: &str| files.line(format!("/sys/firmware/devicetree/base/{name}"));
    let midr = files.hex("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    let compatible = tree("compatible").unwrap_or_default();
    let compatible = compatible.split_terminator('\0').take(16);
    let (container, id_map) = (container(files), files.line("/proc/self/uid_map"));
    let is_in_use = |file: &&str| files.has(file) && container.is_none();
    let boot_files = BOOT_FILES.into_iter().filter(is_in_use);
    Platform {
        model: tree("model").or_else(|| dmi_model(files)),
        compatible: compatible.map(str::to_owned).collect(),
        has_acpi: files.has("/sys/firmware/acpi"),
        bios: files.line("/sys/class/dmi/id/bios_version"),
        arm_core: midr.map(|midr| (midr >> 4 & 0xfff) as u16),
        bridge_vendors: pci::bridge_vendors(files),
        memory_bytes: memory_bytes(files),
        arch: files.line("/proc/sys/kernel/arch"),
        kernel: kernel_release(files),
        page_size,
        address_bits: stack_bits(files).or_else(|| config::read(files)?.address_bits),
        arguments: arguments(files),
        boot_files: boot_files.map(str::to_owned).collect(),
        in_container: container.is_some(),
        container,
        in_user_namespace: id_map
            .is_some_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"])),
    }
}

fn dmi_model(files: &dyn Files) -> Option<String> {
    let named = |vendor: &str, product: &str| {
        let dmi = |name| files.line(format!("/sys/class/dmi/id/{name}"));
        let (vendor, product) = (dmi(vendor).unwrap_or_default(), dmi(product)?);
        Some(match vendor.split_whitespace().next() {
            Some(brand) if !product.starts_with(brand) => format!("{vendor} {product}"),
            _ => product,
        })
    };
    // A board that is sold without a case often has the firmware vendor's blank for a product.
    let is_blank = |name: &String| {
        let blanks = ["system product name", "to be filled", "default string"];
        (blanks.iter()).any(|blank| name.to_lowercase().contains(blank))
    };
    match named("sys_vendor", "product_name") {
        Some(system) if !is_blank(&system) => Some(system),
        system => named("board_vendor", "board_name").or(system),
    }
}

fn memory_bytes(files: &dyn Files) -> Option<u64> {
    let text = files.line("/proc/meminfo")?;
    let total = text.lines().find_map(|l| l.strip_prefix("MemTotal:"))?;
    let kib: u64 = total.split_whitespace().next()?.parse().ok()?;
    kib.checked_mul(1024)
}

/// The stack is at the top of the address space, whatever the configuration and the CPU make that.
fn stack_bits(files: &dyn Files) -> Option<u32> {
    let maps = files.line("/proc/self/maps")?;
    let stack = maps.lines().find(|line| line.ends_with(" [stack]"))?;
    let start = u64::from_str_radix(stack.split_once('-')?.0, 16).ok()?;
    Some(start.checked_ilog2()? + 1)
}

pub(crate) fn arguments(files: &dyn Files) -> Vec<String> {
    let line = files.line("/proc/cmdline").unwrap_or_default();
    (parameters::on_gpu(&line).take(64).map(str::to_owned)).collect()
}

fn container(files: &dyn Files) -> Option<String> {
    if let Some((_, kind)) = CONTAINERS.iter().find(|(marker, _)| files.has(marker)) {
        return Some((*kind).to_owned());
    }
    match &*files.line("/run/systemd/container")? {
        // systemd counts it as one, but it has a kernel of its own.
        "wsl" => None,
        "docker" => Some("Docker".into()),
        "podman" => Some("Podman".into()),
        "lxc" | "lxc-libvirt" => Some("LXC".into()),
        other => Some(other.to_owned()),
    }
}
