//! How kernels differ, apart from [`kfd_thunk::rules`] and [`kfd_thunk::fixes`].

use kfd_thunk::{KernelChange as Change, KernelVersion as V};

/// sysfs has `num_xcc` and `debug_prop`.
pub(crate) const XCC_KEYS: Change = Change::new((6, 5), &[]);
/// A GPU's addresses start at 64 KiB, not at four CPU pages.
pub(crate) const APERTURE_FROM_64K: Change = Change::new((6, 9), &[]);
/// The SMMU driver spells an event out, after its raw words.
pub(crate) const SMMU_EVENTS_DECODED: Change = Change::new((6, 14), &[]);
/// Log lines name a process by its pid, not by its PASID.
pub(crate) const PID_IN_LOG: Change = Change::new((6, 15), &[]);
/// An unknown call is `ENOTTY`, not `EINVAL`.
pub(crate) const UNKNOWN_CALL_ENOTTY: Change =
    Change::new((6, 18), &[V(6, 1, 159), V(6, 12, 58), V(6, 17, 8)]);
/// An event page below 32 KiB is refused.
pub(crate) const EVENT_PAGE_SIZE_CHECKED: Change = Change::new(
    (7, 0),
    &[
        V(6, 1, 165),
        V(6, 6, 128),
        V(6, 12, 75),
        V(6, 18, 16),
        V(6, 19, 6),
    ],
);
/// `/dev/kfd` does not open without a GPU.
pub(crate) const OPEN_NEEDS_GPU: Change = Change::new((7, 0), &[]);
/// A device's log lines no longer say `amdgpu:` a second time.
pub(crate) const LOG_PREFIX_DROPPED: Change = Change::new((7, 0), &[]);
/// A MES queue's descriptor takes a GPU page, not a CPU page. It lies between 6.12 and 7.3.
pub(crate) const DESCRIPTOR_IN_GPU_PAGE: Change = Change::new((7, 0), &[]);
/// Room for more apertures than there are nodes is refused.
pub(crate) const APERTURE_COUNT_CHECKED: Change = Change::new(
    (7, 1),
    &[
        V(6, 1, 191),
        V(6, 6, 140),
        V(6, 12, 90),
        V(6, 18, 32),
        V(7, 0, 9),
    ],
);
/// The driver no longer makes an event page of its own.
pub(crate) const OWN_EVENT_PAGE_REMOVED: Change = Change::new((7, 3), &[]);

/// The oldest kernel that is modelled.
pub(crate) const OLDEST: V = V(6, 1, 0);

/// From which series on the driver reports which minor version, and its last call's number.
#[rustfmt::skip]
const INTERFACES: [((u32, u32), Interface); 9] = [
    ((6, 1),  Interface { minor: 11, last_call: 0x23 }),
    ((6, 4),  Interface { minor: 12, last_call: 0x24 }),
    ((6, 5),  Interface { minor: 14, last_call: 0x26 }),
    ((6, 8),  Interface { minor: 15, last_call: 0x26 }),
    ((6, 11), Interface { minor: 16, last_call: 0x26 }),
    ((6, 12), Interface { minor: 17, last_call: 0x26 }),
    ((6, 15), Interface { minor: 18, last_call: 0x26 }),
    ((7, 0),  Interface { minor: 22, last_call: 0x27 }),
    ((7, 2),  Interface { minor: 23, last_call: 0x28 }),
];

/// One version of `kfd_ioctl.h`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interface {
    pub(crate) minor: u32,
    pub(crate) last_call: u8,
}

impl Interface {
    pub(crate) fn of(version: V) -> Self {
        let newest = INTERFACES
            .iter()
            .rfind(|(series, _)| (version.0, version.1) >= *series);
        newest.unwrap_or(&INTERFACES[0]).1
    }

    pub(crate) fn has_runtime_enable(self) -> bool {
        self.minor >= 13
    }

    /// The same version began to copy out a hardware exception's data.
    pub(crate) fn has_event_age(self) -> bool {
        self.minor >= 14
    }
}
