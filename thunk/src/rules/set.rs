//! The ways in which kernels differ about CREATE_QUEUE.

use std::fmt;

use crate::{KernelChange, KernelVersion, fixes};

/// One respect in which a driver may have the newer behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Switch {
    /// Only the low byte of `queue_percentage` is a percentage.
    PercentageInLowByte,
    /// A ring below 1024 bytes is taken to be 1024 bytes.
    SmallRingRaised,
    /// `metadata_ring_size` is a field, not padding.
    MetadataRing,
    /// There is a queue type for a chosen SDMA engine.
    SdmaByEngine,
    /// The queue's buffers are held against the GPU's mappings and the node's sizes.
    BuffersChecked,
    /// The doubly mapped AQL ring of gfx7 and gfx8 counts as half its size.
    LegacyRingHalved,
    /// The ring's size is rounded up to a CPU page before it is compared with its mapping.
    RingRoundedToPage,
    /// The EOP buffer may be larger than the node's size, and is rounded up to a CPU page.
    LargerEopAllowed,
    /// The context-save area may be larger than the node's size.
    LargerCwsrAllowed,
    /// The control stack is rounded up to 4096 bytes, not to a CPU page.
    StackInGpuPages,
    /// gfx1151 is known to have the large register file.
    Gfx1151LargeRegisterFile,
}

/// The change that turned each switch on. Where its exact series is not known, the last column has
/// the first that may have it.
#[rustfmt::skip]
const HISTORY: [(Switch, KernelChange, Option<KernelVersion>); 11] = {
    use {KernelVersion as V, Switch::*};
    [
        (PercentageInLowByte,      fixes::PERCENTAGE_IN_LOW_BYTE,   Some(V(6, 2, 0))),
        (SmallRingRaised,          fixes::SMALL_RING_RAISED,        Some(V(6, 13, 0))),
        (MetadataRing,             fixes::METADATA_RING,            None),
        (SdmaByEngine,             fixes::SDMA_BY_ENGINE,           None),
        (BuffersChecked,           fixes::BUFFERS_CHECKED,          None),
        (LegacyRingHalved,         fixes::LEGACY_RING_HALVED,       Some(V(6, 13, 0))),
        (RingRoundedToPage,        fixes::RING_ROUNDED_UP,          None),
        (LargerEopAllowed,         fixes::EOP_BUFFER,               None),
        (LargerCwsrAllowed,        fixes::LARGER_SAVE_AREA,         None),
        (StackInGpuPages,          fixes::STACK_IN_GPU_PAGES,       None),
        (Gfx1151LargeRegisterFile, fixes::GFX1151_REGISTERS,        None),
    ]
};

/// A driver's behaviour: each [`Switch`] on, off or unknown. By default all are unknown.
///
/// ```
/// use kfd_thunk::KernelVersion;
/// use kfd_thunk::rules::{RuleSet, Switch};
///
/// let allowed = |version| RuleSet::of_kernel(version).get(Switch::LargerCwsrAllowed);
/// assert_eq!(allowed(KernelVersion(6, 17, 8)), Some(false));
/// assert_eq!(allowed(KernelVersion(6, 17, 9)), Some(true));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RuleSet {
    known: u32,
    on: u32,
}

impl RuleSet {
    /// What an unpatched kernel of this version does.
    pub fn of_kernel(version: KernelVersion) -> Self {
        let mut rules = Self::default();
        for (switch, change, unknown_from) in HISTORY {
            let on = change.is_in(version);
            let known = on || unknown_from.is_none_or(|first| version < first);
            rules = rules.with(switch, known.then_some(on));
        }
        rules
    }

    /// The state of one switch, or `None` if it is unknown.
    pub fn get(self, switch: Switch) -> Option<bool> {
        (self.known & bit(switch) != 0).then_some(self.is_on(switch))
    }

    /// The same rules with one switch changed.
    #[must_use]
    pub fn with(self, switch: Switch, state: Option<bool>) -> Self {
        let put = |bits: u32, set: bool| bits & !bit(switch) | if set { bit(switch) } else { 0 };
        Self {
            known: put(self.known, state.is_some()),
            on: put(self.on, state == Some(true)),
        }
    }

    /// The same rules with every unknown switch given this state.
    #[must_use]
    pub fn assuming(self, on: bool) -> Self {
        HISTORY.iter().fold(self, |rules, &(switch, ..)| {
            rules.with(switch, self.get(switch).or(Some(on)))
        })
    }

    pub(super) fn is_on(self, switch: Switch) -> bool {
        self.on & bit(switch) != 0
    }

    /// Every fully known rule set, with how many of these switches it contradicts.
    pub(super) fn neighbours(self) -> impl Iterator<Item = (Self, u32)> {
        let known = (1 << HISTORY.len()) - 1;
        (0..=known).rev().map(move |on| {
            (
                Self { known, on },
                ((on ^ self.on) & self.known).count_ones(),
            )
        })
    }
}

fn bit(switch: Switch) -> u32 {
    1 << switch as u32
}

impl fmt::Debug for RuleSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |(switch, _, _)| Some((switch, self.get(switch)?));
        f.debug_map()
            .entries(HISTORY.into_iter().filter_map(known))
            .finish()
    }
}
