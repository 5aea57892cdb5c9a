//! AMD's cards on the PCI bus.

use std::path::{Path, PathBuf};

use kfd_thunk::door::Files;
use kfd_thunk::topology::PciAddress;
use serde::{Deserialize, Serialize};

use super::{Iommu, Look, file_name};

const DEVICES: &str = "/sys/bus/pci/devices";
const AMD: u64 = 0x1002;

// PCI base classes.
const DISPLAY: u64 = 0x03;
const BRIDGE: u64 = 0x06;
const ACCELERATOR: u64 = 0x12;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Card {
    /// Such as `0000:01:00.0`.
    pub address: String,
    pub device_id: Option<u16>,
    /// The driver that is bound to it.
    pub driver: Option<String>,
    /// `None` if its DMA goes through none.
    pub iommu: Option<Iommu>,
    /// What the device tree says of its DMA. ACPI does not tell a user.
    pub tree_says_coherent: Option<bool>,
}

impl Card {
    pub(super) fn all(files: &dyn Files) -> Option<Vec<Self>> {
        let cards = functions(files)
            .filter(|&(_, vendor, class)| vendor == AMD && matches!(class, DISPLAY | ACCELERATOR))
            .filter_map(|(folder, ..)| Self::read(files, &folder));
        files.has(DEVICES).then(|| cards.collect())
    }

    fn read(files: &dyn Files, link: &Path) -> Option<Self> {
        let address = file_name(link)?;
        let folder = files.resolve(link).ok()?;
        let tree_node = host_bridge_node(files, &folder);
        Some(Self {
            device_id: (files.hex(folder.join("device"))).and_then(|id| id.try_into().ok()),
            driver: (files.resolve(&folder.join("driver")).ok()).and_then(|path| file_name(&path)),
            iommu: Iommu::read(
                files,
                &folder,
                PciAddress::parse(&address)?,
                tree_node.as_deref(),
            ),
            tree_says_coherent: tree_node.map(|node| is_coherent(files, &node)),
            address,
        })
    }
}

pub(super) fn bridge_vendors(files: &dyn Files) -> Vec<u16> {
    let mut vendors: Vec<_> = functions(files)
        .filter_map(|(_, vendor, class)| (class == BRIDGE).then_some(vendor as u16))
        .collect();
    vendors.sort_unstable();
    vendors.dedup();
    vendors
}

/// Each function's folder, vendor and base class. None of these reads wakes a device.
fn functions(files: &dyn Files) -> impl Iterator<Item = (PathBuf, u64, u64)> {
    files.names(DEVICES).into_iter().filter_map(move |name| {
        let folder = Path::new(DEVICES).join(name);
        let (vendor, class) = (
            files.hex(folder.join("vendor"))?,
            files.hex(folder.join("class"))?,
        );
        Some((folder, vendor, class >> 16))
    })
}

/// The device-tree node of the controller, which is the folder above `pciDDDD:BB`.
fn host_bridge_node(files: &dyn Files, device: &Path) -> Option<PathBuf> {
    let is_root_bus = |folder: &&Path| {
        file_name(folder).is_some_and(|name| name.starts_with("pci") && name.contains(':'))
    };
    let controller = device.ancestors().find(is_root_bus)?.parent()?;
    files.resolve(&controller.join("of_node")).ok()
}

/// Going upward, the first node that says either decides. On arm64, silence means no.
fn is_coherent(files: &dyn Files, node: &Path) -> bool {
    let says = |node: &Path| match files.has(node.join("dma-coherent")) {
        true => Some(true),
        false => files.has(node.join("dma-noncoherent")).then_some(false),
    };
    node.ancestors().find_map(says).unwrap_or(false)
}
