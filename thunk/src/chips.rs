//! The table of chips. A new chip is one row here, and one in the probe's table.

use std::ops::RangeInclusive;

use crate::Gfx;

/// What this crate knows of one chip. The rest follows from its generation.
#[derive(Clone, Copy)]
pub(crate) struct Chip {
    pub gfx: Gfx,
    /// Its `EF_AMDGPU_MACH`.
    mach: u8,
    /// The one of [`FAMILIES`] whose code it runs. It is empty if there is none.
    pub family: &'static str,
    /// One compute unit's vector register file.
    pub vgpr_kib: u32,
    flags: u8,
    /// Its PCI device ids, for a card that has no node, or a kernel with no `gfx_target_version`.
    device_ids: &'static [RangeInclusive<u16>],
}

/// It has a mode in which on-chip memory has ECC.
pub(crate) const SRAMECC: u8 = 1;
/// It has a mode in which an access is retried after a page fault.
pub(crate) const XNACK: u8 = 2;
/// AMD's runtime does not use its SDMA queues.
pub(crate) const NO_SDMA: u8 = 4;
/// An SDMA poll can end early.
pub(crate) const EARLY_POLL: u8 = 8;
/// SDMA can hang on a short submission.
pub(crate) const SHORT_HANGS: u8 = 16;
/// An erratum of its TLB: it needs a larger EOP buffer, and cannot map doorbells.
pub(crate) const TLB_ERRATUM: u8 = 32;
/// A save area has room for the LDS that its node states, and not for 64 KiB.
pub(crate) const LARGE_LDS: u8 = 64;
/// Both of SDMA's errata.
const VEGA_SDMA: u8 = EARLY_POLL | SHORT_HANGS;

/// As of LLVM 23, which has dropped gfx940 and gfx941.
#[rustfmt::skip]
pub(crate) static CHIPS: &[Chip] = &[
    //   version     mach  family           VGPRs  flags                         device ids
    chip((6, 0, 0),  0x20, "",                256, 0,                            &[]),
    chip((6, 0, 1),  0x21, "",                256, 0,                            &[]),
    chip((6, 0, 2),  0x3a, "",                256, 0,                            &[]),
    chip((7, 0, 0),  0x22, "",                256, 0,                            &[]),
    chip((7, 0, 1),  0x23, "",                256, 0,                            &[]),
    chip((7, 0, 2),  0x24, "",                256, 0,                            &[]),
    chip((7, 0, 3),  0x25, "",                256, 0,                            &[]),
    chip((7, 0, 4),  0x26, "",                256, 0,                            &[]),
    chip((7, 0, 5),  0x3b, "",                256, 0,                            &[]),
    chip((8, 0, 1),  0x28, "",                256, NO_SDMA | XNACK,              &[0x9870..=0x9877]), // Carrizo
    chip((8, 0, 2),  0x29, "",                256, NO_SDMA | TLB_ERRATUM,        &[0x6920..=0x6939]), // Tonga
    chip((8, 0, 3),  0x2a, "",                256, NO_SDMA,                      FIJI_POLARIS_VEGA_M),
    chip((8, 0, 5),  0x3c, "",                256, NO_SDMA,                      &[]),
    chip((8, 1, 0),  0x2b, "",                256, NO_SDMA | XNACK,              &[]),
    chip((9, 0, 0),  0x2c, "gfx9-generic",    256, XNACK | VEGA_SDMA,            &[0x6860..=0x687f]), // Vega 10
    chip((9, 0, 2),  0x2d, "gfx9-generic",    256, XNACK | VEGA_SDMA,            &[0x15d8..=0x15dd]), // Raven, Picasso
    chip((9, 0, 4),  0x2e, "gfx9-generic",    256, XNACK | VEGA_SDMA,            &[0x69a0..=0x69af]), // Vega 12
    chip((9, 0, 6),  0x2f, "gfx9-generic",    256, XNACK | SRAMECC | EARLY_POLL, &[0x66a0..=0x66af]), // Vega 20
    chip((9, 0, 8),  0x30, "",                512, XNACK | SRAMECC | EARLY_POLL, &[0x7388..=0x7390]), // Arcturus
    chip((9, 0, 9),  0x31, "gfx9-generic",    256, XNACK | EARLY_POLL,           &[]),
    chip((9, 0, 10), 0x3f, "",                512, XNACK | SRAMECC,              &[0x7408..=0x7410]), // Aldebaran
    chip((9, 0, 12), 0x32, "gfx9-generic",    256, XNACK | VEGA_SDMA,            &[0x1636..=0x1638]), // Renoir, Cezanne
    chip((9, 4, 0),  0x40, "gfx9-4-generic",  512, XNACK | SRAMECC,              &[]),
    chip((9, 4, 1),  0x4b, "gfx9-4-generic",  512, XNACK | SRAMECC,              &[]),
    chip((9, 4, 2),  0x4c, "gfx9-4-generic",  512, XNACK | SRAMECC,              &[0x74a0..=0x74bf]), // MI300
    chip((9, 5, 0),  0x4f, "gfx9-4-generic",  512, XNACK | SRAMECC | LARGE_LDS,  &[0x75a0..=0x75bf]), // MI350
    chip((10, 1, 0), 0x33, "gfx10-1-generic", 256, XNACK,                        &[0x7310..=0x731f]), // Navi 10
    chip((10, 1, 1), 0x34, "gfx10-1-generic", 256, XNACK,                        &[0x7360..=0x7362]), // Navi 12
    chip((10, 1, 2), 0x35, "gfx10-1-generic", 256, XNACK,                        &[0x7340..=0x734f]), // Navi 14
    chip((10, 1, 3), 0x42, "gfx10-1-generic", 256, NO_SDMA | XNACK,              &[]),
    chip((10, 3, 0), 0x36, "gfx10-3-generic", 256, 0,                            &[0x73a0..=0x73bf]), // Navi 21
    chip((10, 3, 1), 0x37, "gfx10-3-generic", 256, 0,                            &[0x73c0..=0x73df]), // Navi 22
    chip((10, 3, 2), 0x38, "gfx10-3-generic", 256, 0,                            &[0x73e0..=0x73ef, 0x73ff..=0x73ff]), // Navi 23
    chip((10, 3, 3), 0x39, "gfx10-3-generic", 256, 0,                            &[]),
    chip((10, 3, 4), 0x3e, "gfx10-3-generic", 256, 0,                            &[0x7420..=0x743f]), // Navi 24
    chip((10, 3, 5), 0x3d, "gfx10-3-generic", 256, 0,                            &[]),
    chip((10, 3, 6), 0x45, "gfx10-3-generic", 256, 0,                            &[]),
    chip((11, 0, 0), 0x41, "gfx11-generic",   384, 0,                            &[0x7440..=0x745f]), // Navi 31
    chip((11, 0, 1), 0x46, "gfx11-generic",   384, 0,                            &[0x7460..=0x747f]), // Navi 32
    chip((11, 0, 2), 0x47, "gfx11-generic",   256, 0,                            &[0x73f0..=0x73f0, 0x7480..=0x749f]), // Navi 33
    chip((11, 0, 3), 0x44, "gfx11-generic",   256, 0,                            &[]),
    chip((11, 5, 0), 0x43, "gfx11-generic",   256, 0,                            &[]),
    chip((11, 5, 1), 0x4a, "gfx11-generic",   384, 0,                            &[]),
    chip((11, 5, 2), 0x55, "gfx11-generic",   256, 0,                            &[]),
    chip((11, 5, 3), 0x58, "gfx11-generic",   256, 0,                            &[]),
    chip((11, 5, 4), 0x57, "gfx11-generic",   256, 0,                            &[]),
    chip((11, 7, 0), 0x5d, "gfx11-7-generic", 256, 0,                            &[]),
    chip((11, 7, 1), 0x5e, "gfx11-7-generic", 256, 0,                            &[]),
    chip((11, 7, 2), 0x5c, "gfx11-7-generic", 256, 0,                            &[]),
    chip((12, 0, 0), 0x48, "gfx12-generic",   384, 0,                            &[0x7590..=0x7590]), // Navi 44
    chip((12, 0, 1), 0x4e, "gfx12-generic",   384, 0,                            &[0x7550..=0x7551]), // Navi 48
    chip((12, 5, 0), 0x49, "gfx12-5-generic", 512, XNACK | SRAMECC,              &[]),
    chip((12, 5, 1), 0x5a, "gfx12-5-generic", 512, XNACK | SRAMECC,              &[]),
    chip((13, 1, 0), 0x50, "gfx13-generic",   256, 0,                            &[]),
];

const FIJI_POLARIS_VEGA_M: &[RangeInclusive<u16>] = &[
    0x7300..=0x730f,
    0x67c0..=0x67ff,
    0x6fdf..=0x6fdf,
    0x6980..=0x699f,
    0x694c..=0x694f,
];

/// Each generic target's `EF_AMDGPU_MACH`.
pub(crate) const FAMILIES: [(u8, &str); 9] = [
    (0x51, "gfx9-generic"),
    (0x5f, "gfx9-4-generic"),
    (0x52, "gfx10-1-generic"),
    (0x53, "gfx10-3-generic"),
    (0x54, "gfx11-generic"),
    (0x62, "gfx11-7-generic"),
    (0x59, "gfx12-generic"),
    (0x5b, "gfx12-5-generic"),
    (0x63, "gfx13-generic"),
];

const fn chip(
    (major, minor, stepping): (u8, u8, u8),
    mach: u8,
    family: &'static str,
    vgpr_kib: u32,
    flags: u8,
    device_ids: &'static [RangeInclusive<u16>],
) -> Chip {
    Chip {
        gfx: Gfx::new(major, minor, stepping),
        mach,
        family,
        vgpr_kib,
        flags,
        device_ids,
    }
}

impl Chip {
    /// Its row. A chip that has none is taken to be like the rest of its series.
    pub(crate) const fn of(gfx: Gfx) -> Self {
        let mut rest = CHIPS;
        while let [row, others @ ..] = rest {
            let known = row.gfx;
            if known.major == gfx.major
                && known.minor == gfx.minor
                && known.stepping == gfx.stepping
            {
                return *row;
            }
            rest = others;
        }
        let (vgpr_kib, flags) = match (gfx.major, gfx.minor) {
            (8, 1) => (256, NO_SDMA | XNACK),
            (8, _) => (256, NO_SDMA),
            (9, 0) => (256, XNACK | EARLY_POLL),
            (9, 4 | 5) | (12, 5) => (512, XNACK | SRAMECC),
            (9, _) | (10, 1) => (256, XNACK),
            _ => (256, 0),
        };
        let version = (gfx.major, gfx.minor, gfx.stepping);
        chip(version, 0, "", vgpr_kib, flags, &[])
    }

    pub(crate) fn with_mach(mach: u8) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.mach == mach)
    }

    pub(crate) fn with_device_id(id: u16) -> Option<&'static Self> {
        (CHIPS.iter()).find(|chip| chip.device_ids.iter().any(|ids| ids.contains(&id)))
    }

    pub(crate) const fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

#[test]
fn each_chip_has_one_row_and_a_number_of_its_own() {
    assert!(CHIPS.is_sorted_by(|a, b| a.gfx < b.gfx));
    for chip in CHIPS {
        assert_eq!(Chip::with_mach(chip.mach).unwrap().gfx, chip.gfx);
        assert!(FAMILIES.iter().all(|&(mach, _)| mach != chip.mach));
        assert!(chip.family.is_empty() || FAMILIES.iter().any(|&(_, name)| name == chip.family));
    }
}
