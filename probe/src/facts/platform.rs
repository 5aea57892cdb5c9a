//! The board and its kernel.

use kfd_thunk::door::Files;
use serde::{Deserialize, Serialize};

use super::{Look, pci};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Platform {
    /// From the device tree or DMI.
    pub model: Option<String>,
    /// The device tree's root `compatible`.
    pub compatible: Vec<String>,
    /// The part number of the first CPU, if it is an Arm core.
    pub arm_core: Option<u16>,
    /// The makers of its PCI bridges.
    pub bridge_vendors: Vec<u16>,
    /// As `uname -m` has it.
    pub arch: Option<String>,
    /// As `uname -r` has it.
    pub kernel: Option<String>,
    pub page_size: Option<usize>,
    pub in_container: bool,
}

impl Platform {
    pub(crate) fn read(files: &dyn Files, page_size: Option<usize>) -> Self {
        let tree = |name: &str| files.line(format!("/sys/firmware/devicetree/base/{name}"));
        let midr = files.hex("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
        let markers = [
            "/.dockerenv",
            "/run/.containerenv",
            "/run/systemd/container",
        ];
        Self {
            model: tree("model").or_else(|| dmi_model(files)),
            compatible: (tree("compatible")
                .unwrap_or_default()
                .split_terminator('\0'))
            .map(str::to_owned)
            .collect(),
            arm_core: midr.map(|midr| (midr >> 4 & 0xfff) as u16),
            bridge_vendors: pci::bridge_vendors(files),
            arch: files.line("/proc/sys/kernel/arch"),
            kernel: files.line("/proc/sys/kernel/osrelease"),
            page_size,
            in_container: markers.iter().any(|marker| files.has(marker)),
        }
    }

    pub(crate) fn is_wsl(&self) -> bool {
        (self.kernel.as_ref()).is_some_and(|kernel| kernel.to_lowercase().contains("microsoft"))
    }
}

fn dmi_model(files: &dyn Files) -> Option<String> {
    let product = files.line("/sys/class/dmi/id/product_name")?;
    let vendor = files
        .line("/sys/class/dmi/id/sys_vendor")
        .unwrap_or_default();
    Some(match vendor.split_whitespace().next() {
        Some(brand) if !product.starts_with(brand) => format!("{vendor} {product}"),
        _ => product,
    })
}
