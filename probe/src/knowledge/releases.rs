//! The table of ROCm's releases: what each does wrong, and which of them can use our thunk.

use itertools::Itertools;
use kfd_thunk::Gfx;
use kfd_thunk::rules::{Formula, QueueSizes};
use kfd_thunk::topology::Node;

use crate::model::trace::Runtime;
use crate::model::{Rocm, Swap, Version, is_thunk};
use Trait::*;

/// One series of ROCm.
#[derive(Debug)]
pub(crate) struct Release {
    series: (u32, u32),
    /// The second number in `libhsa-runtime64.so.1.N`, where that tells the series.
    rocr: Option<u32>,
    traits: &'static [Trait],
    /// Chips with a large register file that its thunk takes to have the small one.
    underestimates: &'static [Gfx],
}

/// The methods of [`Version`] say what each means.
#[derive(Debug, PartialEq)]
enum Trait {
    Assumes4kPages,
    AssertsAlignment,
    SizesByOverride,
    ReadsSysfs,
    FitsOurThunk,
    LacksNewChips,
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
const RELEASES: &[Release] = &[
    Release { series: (6, 1), rocr: Some(13), underestimates: &[GFX950, GFX1151, GFX1200, GFX1201],
                                                                                  traits: &[SizesByOverride, FitsOurThunk, Assumes4kPages, LacksNewChips] },
    Release { series: (6, 2), rocr: Some(14), underestimates: &[GFX950, GFX1151], traits: &[SizesByOverride, FitsOurThunk] },
    Release { series: (6, 3), rocr: Some(14), underestimates: &[GFX950, GFX1151], traits: &[] },
    Release { series: (6, 4), rocr: Some(15), underestimates: &[GFX1151],         traits: &[] },
    Release { series: (7, 0), rocr: None,     underestimates: &[GFX1151],         traits: &[AssertsAlignment] },
    Release { series: (7, 1), rocr: None,     underestimates: &[GFX1151],         traits: &[AssertsAlignment] },
    Release { series: (7, 2), rocr: None,     underestimates: &[GFX1151],         traits: &[AssertsAlignment, ReadsSysfs] },
];

/// The releases of which something holds, as advice names them: `7.2`, `6.1 or 6.2`, `6.3 to 7.2`.
/// They must be neighbours in the table.
pub(crate) fn span(holds: impl Fn(Version) -> bool) -> String {
    let all = (RELEASES.iter()).map(|row| Version::series(row.series.0, row.series.1));
    match Vec::from_iter(all.filter(|&version| holds(version)))[..] {
        [first, _, .., last] => format!("{first} to {last}"),
        ref few => few.iter().join(" or "),
    }
}

impl Version {
    /// Whether it has a row, so that its queue's sizes can be worked out.
    pub(crate) fn is_known(self) -> bool {
        Release::of(self).is_some()
    }

    /// Its ROCr allocates in units of 4096 bytes, so `hsa_init` aborts with larger pages.
    pub(crate) fn assumes_4k_pages(self) -> bool {
        self.has(Assumes4kPages)
    }

    /// Its ROCr aligns a queue to a CPU page, and asserts that no alignment is above 4096.
    pub(crate) fn asserts_alignment(self) -> bool {
        self.has(AssertsAlignment)
    }

    /// Its ROCr does neither.
    pub(crate) fn starts_with_large_pages(self) -> bool {
        !self.assumes_4k_pages() && !self.asserts_alignment()
    }

    /// Its thunk sizes a queue for the chip in the override, not for the real one.
    pub(crate) fn sizes_by_override(self) -> bool {
        self.has(SizesByOverride)
    }

    /// Its thunk takes a queue's sizes from sysfs, where the kernel has them there.
    pub(crate) fn reads_sysfs(self) -> bool {
        self.has(ReadsSysfs)
    }

    /// Its thunk has the structs that ours has.
    pub(crate) fn fits_our_thunk(self) -> bool {
        self.is_known() && self.has(FitsOurThunk)
    }

    /// Its ROCr is known to have no entry for the chip, without which it cannot start.
    pub(crate) fn lacks(self, chip: Gfx) -> bool {
        self.has(LacksNewChips) && (chip == GFX950 || chip > GFX1151)
    }

    /// A release without a row is taken to be like the last before it, or else like the first.
    fn has(self, wanted: Trait) -> bool {
        let nearest = RELEASES.iter().rfind(|row| row.series <= self.series);
        nearest.unwrap_or(&RELEASES[0]).traits.contains(&wanted)
    }

    /// The series of `libhsa-runtime64.so.1.NUMBER`. Of the two that share a number, only the later
    /// can override one node's version.
    pub(crate) fn of_rocr(number: u32, has_per_node_override: bool) -> Option<Self> {
        let mut rows = RELEASES.iter().filter(|row| row.rocr == Some(number));
        let row = match has_per_node_override {
            true => rows.next_back(),
            false => rows.next(),
        };
        row.map(|row| Self::series(row.series.0, row.series.1))
    }

    /// The first series that may have a number which is above every one in the table.
    pub(crate) fn earliest_of_rocr(number: u32) -> Option<Self> {
        let is_newer = RELEASES.iter().all(|row| row.rocr < Some(number));
        let row = RELEASES.iter().find(|row| is_newer && row.rocr.is_none())?;
        Some(Self::series(row.series.0, row.series.1))
    }

    /// The series of a `libhsakmt.so.1` that does not state it. Only up to 6.2 is the thunk a
    /// library of its own, and PC sampling came in 6.2.
    pub(crate) fn of_thunk(has_pc_sampling: bool, rocr: Option<Self>) -> Option<Self> {
        match has_pc_sampling {
            true => Some(Self::series(6, 2)),
            false => rocr.filter(|rocr| rocr.series < (6, 2)),
        }
    }
}

impl Release {
    pub(crate) fn of(version: Version) -> Option<&'static Self> {
        RELEASES.iter().find(|row| row.series == version.series)
    }

    /// The calculation that its thunk makes for a chip, under this override.
    pub(crate) fn formula(&self, real: Gfx, posing_as: Option<Gfx>, page_size: usize) -> Formula {
        let gfx = posing_as.filter(|_| self.traits.contains(&SizesByOverride));
        let mut formula = Formula::new(gfx.unwrap_or(real), page_size);
        if self.underestimates.contains(&formula.gfx) {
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
        (self.traits.contains(&ReadsSysfs) && size > 0).then_some(size)
    }
}

impl Swap {
    /// From no more than the release and the name of the file that holds the thunk.
    pub(crate) fn of(release: Option<Version>, library: Option<&str>) -> Self {
        match (library.map(is_thunk), release.map(Version::fits_our_thunk)) {
            (Some(false), Some(_)) => Self::LinkedIn,
            (_, Some(false)) => Self::OtherRelease,
            (Some(true), Some(true)) => Self::Possible,
            _ => Self::Unknown,
        }
    }
}

impl Runtime {
    pub(crate) fn swap(&self) -> Swap {
        (self.swap).unwrap_or_else(|| Swap::of(self.release(), Some(&self.library)))
    }
}

impl Rocm {
    /// Whether this runtime can use our thunk, whichever it has now.
    pub(crate) fn fit(&self) -> Swap {
        (self.fit).unwrap_or_else(|| Swap::of(self.thunk, self.library.as_deref()))
    }

    pub(crate) fn swap(&self) -> Swap {
        match self.is_ours() {
            true => Swap::Made,
            false => self.fit(),
        }
    }

    /// `HSA_OVERRIDE_GFX_VERSION_N` came with the release that stopped sizing by the override. A
    /// thunk that is not known may read it.
    pub(crate) fn reads_per_node_override(&self) -> bool {
        let is_too_old = |thunk: Version| thunk.is_known() && thunk.sizes_by_override();
        !self.is_ours() && !self.thunk.is_some_and(is_too_old)
    }

    /// A release of AMD's thunk in which an override does to a queue's sizes what it does here.
    pub(crate) fn sizes_as(&self) -> Option<Version> {
        match self.is_ours() {
            true => Some(Version::series(6, 3)),
            false => self.thunk,
        }
    }
}

/// Our runtime has no kernels of its own for older chips.
pub(crate) fn our_runtime_knows(chip: Gfx) -> bool {
    chip.major >= 8
}

/// Whether Debian 13's HIP 5.7 loads the code for one chip on another by itself.
pub(crate) fn debian_hip_falls_back(real: Gfx, code: Gfx) -> bool {
    let same_series = (real.major, real.minor) == (code.major, code.minor);
    match (code.major, code.minor, code.stepping) {
        (9, 0, 0 | 2 | 9 | 12) => same_series && matches!(real.stepping, 0 | 2 | 6 | 9 | 12),
        (10, 1, 0) | (10, 3, _) => same_series,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use kfd_thunk::topology::Properties;

    use super::*;

    fn sent(version: &str, chip: &str, cus: u32, posing_as: &str) -> Option<u32> {
        let mut node = Node::default();
        node.properties = Properties::parse(&format!("simd_count {}\nsimd_per_cu 2", 2 * cus));
        let thunk = Release::of(version.parse().unwrap())?;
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
    fn a_release_without_a_row_is_like_its_neighbour_but_cannot_use_our_thunk() {
        let [old, between, new] = [(5, 7), (6, 9), (8, 0)].map(|(a, b)| Version::series(a, b));
        assert!(old.assumes_4k_pages() && old.sizes_by_override() && old.lacks(GFX1200));
        assert!(!between.sizes_by_override() && !between.asserts_alignment());
        assert!(new.asserts_alignment() && new.reads_sysfs() && !new.lacks(GFX1200));
        assert!(!old.fits_our_thunk() && !new.fits_our_thunk());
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
            let thunk = Release::of(version.parse().unwrap()).unwrap();
            let formula = thunk.formula(GFX1151, None, 4096);
            let sizes = thunk.sizes(&node, &formula).unwrap();
            (sizes.context_save, thunk.underestimates(&node, GFX1151))
        };
        let stated = format!("cwsr_size {}", 0x124c000);
        assert_eq!(sent("7.2.4", &stated), (0x124c000, false));
        assert_eq!(sent("7.2.4", ""), (0xd4c000, true));
        assert_eq!(sent("7.2.4", "cwsr_size 0"), (0xd4c000, true));
        assert_eq!(sent("7.1.1", &stated), (0xd4c000, true));
    }
}
