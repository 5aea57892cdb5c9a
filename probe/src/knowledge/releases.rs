//! How each release of AMD's thunk sizes a queue, and which of them ours can replace.

use std::ffi::CStr;

use kfd_thunk::Gfx;
use kfd_thunk::rules::{Formula, QueueSizes};
use kfd_thunk::topology::Node;
use memchr::memmem;

use crate::model::rocm::Version;

/// What one series of the thunk does.
#[derive(Debug)]
pub(crate) struct Thunk {
    series: (u32, u32),
    /// It sizes the queue for the chip in the override, not for the real one.
    pub sizes_by_override: bool,
    /// Chips with a large register file that it takes to have the small one.
    underestimates: &'static [Gfx],
    /// It takes the sizes from sysfs, and works them out only where the kernel has none there.
    pub reads_sysfs: bool,
}

/// The ring of the queue that ROCr makes for itself, in each release of the table: 64 packets.
pub(crate) const SMALLEST_RING: u32 = 4096;

const GFX950: Gfx = Gfx::new(9, 5, 0);
const GFX1151: Gfx = Gfx::new(11, 5, 1);
const GFX1200: Gfx = Gfx::new(12, 0, 0);
const GFX1201: Gfx = Gfx::new(12, 0, 1);

/// 6.2 and 6.4 are held against AMD's own libraries in the lab. 7.0 follows its source, 7.2
/// Debian's library, and the others the thunk's history of changes.
#[rustfmt::skip]
const THUNKS: &[Thunk] = &[
    Thunk { series: (6, 1), sizes_by_override: true,  reads_sysfs: false, underestimates: &[GFX950, GFX1151, GFX1200, GFX1201] },
    Thunk { series: (6, 2), sizes_by_override: true,  reads_sysfs: false, underestimates: &[GFX950, GFX1151] },
    Thunk { series: (6, 3), sizes_by_override: false, reads_sysfs: false, underestimates: &[GFX950, GFX1151] },
    Thunk { series: (6, 4), sizes_by_override: false, reads_sysfs: false, underestimates: &[GFX1151] },
    Thunk { series: (7, 0), sizes_by_override: false, reads_sysfs: false, underestimates: &[GFX1151] },
    Thunk { series: (7, 1), sizes_by_override: false, reads_sysfs: false, underestimates: &[GFX1151] },
    Thunk { series: (7, 2), sizes_by_override: false, reads_sysfs: true,  underestimates: &[GFX1151] },
];

impl Thunk {
    pub(crate) fn of(version: Version) -> Option<&'static Self> {
        THUNKS.iter().find(|thunk| thunk.series == version.series)
    }

    /// `HSA_OVERRIDE_GFX_VERSION_N` came with the release that stopped sizing by the override.
    pub(crate) fn reads_per_node_override(&self) -> bool {
        !self.sizes_by_override
    }

    /// The calculation that it makes for a chip, under this override.
    pub(crate) fn formula(&self, real: Gfx, posing_as: Option<Gfx>, page_size: usize) -> Formula {
        let gfx = posing_as.filter(|_| self.sizes_by_override).unwrap_or(real);
        let mut formula = Formula::new(gfx, page_size);
        if self.underestimates.contains(&gfx) {
            formula.vgpr_bytes_per_cu = 0x4_0000;
        }
        formula
    }

    /// What it sends, or `None` if that cannot be worked out.
    pub(crate) fn sizes(&self, node: &Node, formula: &Formula) -> Option<QueueSizes> {
        let mut sizes = formula.apply(node)?;
        sizes.control_stack = (self.takes(node, "ctl_stack_size")).unwrap_or(sizes.control_stack);
        sizes.context_save = self.takes(node, "cwsr_size").unwrap_or(sizes.context_save);
        Some(sizes)
    }

    /// Whether it sizes this node's save area for a smaller register file than the chip has.
    pub(crate) fn underestimates(&self, node: &Node, real: Gfx) -> bool {
        self.underestimates.contains(&real) && self.takes(node, "cwsr_size").is_none()
    }

    /// A size that it takes from the node's properties.
    fn takes(&self, node: &Node, key: &str) -> Option<u32> {
        let size = u32::try_from(node.properties.get(key)?).ok()?;
        (self.reads_sysfs && size > 0).then_some(size)
    }
}

/// The version of our `libhsakmt.so.1`, if this is its file.
pub(crate) fn our_version(file: &[u8]) -> Option<String> {
    const MARK: &[u8] = b"@(#)kfd-hsakmt ";
    let rest = &file[memmem::find(file, MARK)? + MARK.len()..];
    let version = CStr::from_bytes_until_nul(&rest[..rest.len().min(64)]).ok()?;
    Some(version.to_str().ok()?.to_owned())
}

/// Whether this ROCr is known to have no entry for the chip, without which it cannot start.
pub(crate) fn runtime_lacks(runtime: Version, gfx: Gfx) -> bool {
    runtime.series < (6, 2) && (gfx == GFX950 || gfx > GFX1151)
}

#[cfg(test)]
mod tests {
    use kfd_thunk::topology::Properties;

    use super::*;

    fn sent(version: &str, chip: &str, cus: u32, posing_as: &str) -> Option<u32> {
        let mut node = Node::default();
        node.properties = Properties::parse(&format!("simd_count {}\nsimd_per_cu 2", 2 * cus));
        let thunk = Thunk::of(version.parse().unwrap())?;
        let formula = thunk.formula(chip.parse().unwrap(), Gfx::from_override(posing_as), 4096);
        Some(thunk.sizes(&node, &formula)?.context_save)
    }

    #[test]
    fn the_override_sizes_queues_until_6_3() {
        assert_eq!(sent("6.1.2", "gfx1102", 32, "11.0.0"), Some(0xea4000));
        assert_eq!(sent("6.2.4+ds-1", "gfx1103", 12, "11.0.0"), Some(0x57e000));
        assert_eq!(sent("6.2.4", "gfx1102", 32, ""), Some(0xaa4000));
        assert_eq!(sent("6.3", "gfx1102", 32, "11.0.0"), Some(0xaa4000));
    }

    #[test]
    fn old_thunks_underestimate_new_chips() {
        assert_eq!(sent("6.4.3", "gfx1151", 40, ""), Some(0xd4c000));
        assert_eq!(sent("6.1.2", "gfx1200", 32, ""), Some(0xaa4000));
        assert_eq!(sent("6.2.0", "gfx1200", 32, ""), Some(0xea4000));
    }

    #[test]
    fn what_is_not_known_is_not_guessed() {
        assert_eq!(sent("5.2.3", "gfx1102", 32, ""), None);
        assert_eq!(sent("9.9", "gfx1102", 32, ""), None);
    }

    #[test]
    fn rocm_7_2_sizes_gfx1151_rightly_only_where_the_kernel_states_the_size() {
        let sent = |version: &str, stated: &str| {
            let mut node = Node::default();
            node.properties = Properties::parse(&format!("simd_count 80\nsimd_per_cu 2\n{stated}"));
            let thunk = Thunk::of(version.parse().unwrap()).unwrap();
            let sizes = thunk.sizes(&node, &thunk.formula(GFX1151, None, 4096));
            (
                sizes.unwrap().context_save,
                thunk.underestimates(&node, GFX1151),
            )
        };
        let stated = format!("cwsr_size {}", 0x124c000);
        assert_eq!(sent("7.2.4", &stated), (0x124c000, false));
        assert_eq!(sent("7.2.4", ""), (0xd4c000, true));
        assert_eq!(sent("7.2.4", "cwsr_size 0"), (0xd4c000, true));
        assert_eq!(sent("7.1.1", &stated), (0xd4c000, true));
    }
}
