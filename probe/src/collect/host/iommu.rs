//! The IOMMU that a card's DMA goes through, and the name by which it knows the card.

use std::path::Path;

use kfd_thunk::Errno;
use kfd_thunk::door::Files;
use kfd_thunk::topology::PciAddress;

use super::FilesExt;
use crate::model::{Iommu, file_name};

const IORT: &str = "/sys/firmware/acpi/tables/IORT";

/// `bridge` is the host bridge's node in the device tree.
pub(crate) fn read(
    files: &dyn Files,
    device: &Path,
    address: PciAddress,
    bridge: Option<&Path>,
) -> Option<Iommu> {
    files.has(device.join("iommu_group")).then_some(())?;
    // The link leads to …/NAME/iommu/smmu3.0x….
    let unit = files.resolve(&device.join("iommu")).unwrap_or_default();
    let is_smmu = file_name(&unit).is_some_and(|name| name.starts_with("smmu"));
    let table = iort(files);
    Some(Iommu {
        domain_type: files.line(device.join("iommu_group/type")),
        smmu: (unit.ancestors().nth(2).filter(|_| is_smmu)).and_then(file_name),
        stream_id_needs_root: needs_root(&table),
        stream_id: match bridge {
            Some(bridge) => stream_id_in_tree(files, bridge, address),
            None => stream_id_in_iort(table.as_deref().unwrap_or_default(), address),
        },
    })
}

pub(crate) fn iort(files: &dyn Files) -> Result<Vec<u8>, Errno> {
    files.read(Path::new(IORT))
}

pub(crate) fn needs_root(table: &Result<Vec<u8>, Errno>) -> bool {
    matches!(*table, Err(Errno::EACCES | Errno::EPERM))
}

/// `iommu-map` is rows of big-endian cells: first requester id, IOMMU, first stream id, count.
fn stream_id_in_tree(files: &dyn Files, bridge: &Path, address: PciAddress) -> Option<u32> {
    let cells = |name| {
        let bytes = files.read(&bridge.join(name)).unwrap_or_default();
        let (cells, _) = bytes.as_chunks();
        Vec::from_iter(cells.iter().copied().map(u32::from_be_bytes))
    };
    let mask = cells("iommu-map-mask").first().copied().unwrap_or(u32::MAX);
    let requester = u32::from(address.requester) & mask;
    let map = cells("iommu-map");
    let (rows, []) = map.as_chunks() else {
        return None;
    };
    rows.iter().find_map(|&[first, _, stream, count]| {
        let offset = requester.checked_sub(first)?;
        stream.checked_add(offset).filter(|_| offset < count)
    })
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The node of the segment's root complex, in ACPI's I/O Remapping Table.
fn root_complex(table: &[u8], address: PciAddress) -> Option<&[u8]> {
    const ROOT_COMPLEX: u8 = 2;
    let mut rest = table.get(word(table, 40)? as usize..)?;
    loop {
        let length = u16::from_le_bytes(*rest.get(1..)?.first_chunk()?);
        let (node, next) = rest.split_at_checked(usize::from(length).max(1))?;
        if node[0] == ROOT_COMPLEX && word(node, 28)? == address.domain {
            return Some(node);
        }
        rest = next;
    }
}

/// The root complex's cache-coherent attribute. Linux itself goes by `_CCA`, which is in AML.
pub(crate) fn coherent_in_iort(table: &[u8], address: PciAddress) -> Option<bool> {
    Some(word(root_complex(table, address)?, 16)? == 1)
}

/// Follows the root complex's id mappings.
fn stream_id_in_iort(table: &[u8], address: PciAddress) -> Option<u32> {
    const SMMU_V2: u8 = 3;
    const SMMU_V3: u8 = 4;
    const MAPPING_BYTES: usize = 20;
    let node = root_complex(table, address)?;
    let (first, count) = (word(node, 12)? as usize, word(node, 8)? as usize);
    let mappings = node.get(first..)?.chunks_exact(MAPPING_BYTES);
    mappings.take(count).find_map(|mapping| {
        let offset = u32::from(address.requester).checked_sub(word(mapping, 0)?)?;
        let to_smmu = matches!(*table.get(word(mapping, 12)? as usize)?, SMMU_V2 | SMMU_V3);
        // The count is stored less one.
        (to_smmu && offset <= word(mapping, 4)?).then(|| word(mapping, 8)?.checked_add(offset))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(address: &str) -> PciAddress {
        PciAddress::parse(address).unwrap()
    }

    /// An SMMUv3 at offset 48, and segment 4 mapped onto its streams from 0x40000.
    fn iort() -> Vec<u8> {
        let header = [0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 48, 0];
        let smmu = [4 | 16 << 8, 0, 0, 0];
        let root_complex = [2 | 56 << 8, 0, 1, 36, 1, 0, 0, 4, 0];
        let mapping = [0, 0x7fff, 0x4_0000, 48, 0];
        let words: Vec<u32> = [&header[..], &smmu, &root_complex, &mapping].concat();
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn the_iort_maps_a_segment_onto_streams() {
        let stream = |address| stream_id_in_iort(&iort(), at(address));
        assert_eq!(stream("0004:03:00.0"), Some(0x4_0300));
        assert_eq!(stream("0004:7f:1f.7"), Some(0x4_7fff));
        assert_eq!(stream("0004:80:00.0"), None);
        assert_eq!(stream("0000:03:00.0"), None);
    }

    #[test]
    fn the_iort_says_whether_a_segment_is_coherent() {
        assert_eq!(coherent_in_iort(&iort(), at("0004:03:00.0")), Some(true));
        assert_eq!(coherent_in_iort(&iort(), at("0000:03:00.0")), None);
    }

    #[test]
    fn a_cut_off_iort_gives_no_stream() {
        let (table, address) = (iort(), at("0004:03:00.0"));
        for length in 0..table.len() {
            assert_eq!(stream_id_in_iort(&table[..length], address), None);
        }
    }

    #[test]
    fn the_device_tree_maps_and_masks() {
        let map = [0x000, 1, 0x9000, 0x100, 0x100, 1, 0x1000, 0x200].map(u32::to_be_bytes);
        let mask = 0xff00u32.to_be_bytes();
        let files = [
            ("/p/iommu-map", map.as_flattened()),
            ("/p/iommu-map-mask", &mask),
        ];
        let (_folder, root) = crate::collect::host::fixture(&files, &[]);
        let stream = |address| stream_id_in_tree(&root, Path::new("/p"), at(address));
        assert_eq!(stream("0000:02:00.1"), Some(0x1100));
        assert_eq!(stream("0000:03:00.0"), None);
    }
}
