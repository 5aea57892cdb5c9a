//! How many waves of a kernel one SIMD can hold: the figure that LLVM 22 reports for it, or
//! LLVM 23 on a chip that only it knows.

use kfd_thunk::Gfx;
use kfd_thunk::code::{KernelInfo, Processor};

use crate::model::isa::{Limit, Occupancy};

/// In `COMPUTE_PGM_RSRC1`, from gfx10: a work-group may spread over two compute units.
const WGP_MODE: u32 = 1 << 29;
const LARGEST_GROUP: u32 = 1024;

/// The hardware that a kernel's work-groups share: a compute unit, or a pair of them.
struct Unit {
    simds: u32,
    slots_per_simd: u32,
    barriers: u32,
    lds_bytes: u32,
    /// Vector registers in a SIMD, at the kernel's wave size.
    vgprs: u32,
    /// A wave gets a multiple of this many.
    vgpr_granule: u32,
    /// The descriptor counts them in blocks of this many.
    vgpr_block: u32,
    /// From gfx10, every slot has scalar registers of its own.
    shares_sgprs: bool,
}

/// `None` for a processor whose shape is not known.
pub(crate) fn of(kernel: &KernelInfo, processor: Processor) -> Option<Occupancy> {
    let unit = Unit::of(least_member(processor)?, kernel)?;
    // The hardware allocates what the descriptor asks for, whatever the code uses.
    let rsrc1 = kernel.descriptor.compute_pgm_rsrc1;
    let claimed_vgprs = ((rsrc1 & 0x3f) + 1) * unit.vgpr_block;
    let claimed_sgprs = (rsrc1 >> 6 & 0xf) * 8 + 1;
    let by_vgprs = unit.waves_by_vgprs(claimed_vgprs);
    let by_sgprs = unit.waves_by_sgprs(claimed_sgprs.max(kernel.sgprs));
    let by_groups = unit.waves_by_groups(kernel, kernel.lds_bytes);

    let (waves, most) = (by_vgprs.min(by_sgprs).min(by_groups), unit.slots_per_simd);
    let causes = [
        (unit.waves_by_vgprs(kernel.vgprs), Limit::Vgprs),
        (unit.waves_by_groups(kernel, 0), Limit::GroupSize),
        (by_groups, Limit::Lds),
        (unit.waves_by_sgprs(kernel.sgprs), Limit::Sgprs),
    ];
    let cause = causes.into_iter().find(|&(allowed, _)| allowed <= waves);
    let limit = (waves < most).then_some(cause.map_or(Limit::Reserved, |(_, limit)| limit));
    Some(Occupancy { waves, most, limit })
}

/// Generic code is compiled for the least that its family has.
fn least_member(processor: Processor) -> Option<Gfx> {
    match processor {
        Processor::Chip(chip) => Some(chip),
        Processor::Generic { family, .. } => Gfx::known()
            .filter(|chip| chip.family() == Some(family))
            .min_by_key(|chip| chip.vgpr_bytes_per_cu()),
        _ => None,
    }
}

impl Unit {
    fn of(chip: Gfx, kernel: &KernelInfo) -> Option<Self> {
        let gcn = Self {
            simds: 4,
            slots_per_simd: 10,
            barriers: 16,
            lds_bytes: 64 << 10,
            vgprs: 256,
            vgpr_granule: 4,
            vgpr_block: 4,
            shares_sgprs: true,
        };
        let cdna = Self {
            slots_per_simd: 8,
            vgprs: 512,
            vgpr_granule: 8,
            vgpr_block: 8,
            ..gcn
        };
        let rdna = |slots_per_simd, wave32_granule: u32| {
            let paired = kernel.descriptor.compute_pgm_rsrc1 & WGP_MODE != 0;
            let (cus, lanes) = (1 + u32::from(paired), kernel.wave_size.max(32));
            Self {
                simds: 2 * cus,
                slots_per_simd,
                barriers: gcn.barriers * cus,
                lds_bytes: gcn.lds_bytes * cus,
                vgprs: chip.vgpr_bytes_per_cu() / 2 / (4 * lanes),
                vgpr_granule: wave32_granule * 32 / lanes,
                vgpr_block: 8 * 32 / lanes,
                shares_sgprs: false,
            }
        };
        Some(match (chip.major, chip.minor, chip.stepping) {
            (9, 5, _) => Self {
                lds_bytes: 160 << 10,
                ..cdna
            },
            (9, 0, 10) | (9, 4, _) => cdna,
            (8 | 9, ..) => gcn,
            (10, 1, _) => rdna(20, 8),
            (10 | 11, ..) | (12, 0, _) if chip.vgpr_bytes_per_cu() > 0x4_0000 => rdna(16, 24),
            (10 | 11, ..) => rdna(16, 16),
            (12, 0, _) if chip.family().is_some() => rdna(16, 16),
            (12, 5, _) => Self {
                slots_per_simd: 16,
                lds_bytes: 320 << 10,
                vgprs: 1024,
                vgpr_granule: 16,
                vgpr_block: 16,
                shares_sgprs: false,
                ..gcn
            },
            _ => return None,
        })
    }

    fn waves_by_vgprs(&self, vgprs: u32) -> u32 {
        let granules = vgprs.div_ceil(self.vgpr_granule).max(1);
        (self.vgprs / self.vgpr_granule / granules).clamp(1, self.slots_per_simd)
    }

    fn waves_by_sgprs(&self, sgprs: u32) -> u32 {
        match self.shares_sgprs {
            true => (800 / sgprs.max(1)).clamp(7, 10).min(self.slots_per_simd),
            false => self.slots_per_simd,
        }
    }

    /// A kernel that leaves its group's size open is taken at a size that suits it.
    fn waves_by_groups(&self, kernel: &KernelInfo, lds_bytes: u32) -> u32 {
        let slots = self.simds * self.slots_per_simd;
        let groups = |waves_each: u32| {
            // A group of one wave needs no barrier.
            let barriers = if waves_each > 1 { self.barriers } else { slots };
            let by_lds = self.lds_bytes / lds_bytes.max(1);
            (slots / waves_each).min(barriers).min(by_lds)
        };
        let items = match (kernel.required_group_size, kernel.max_group_size) {
            (Some(shape), _) => shape.into_iter().fold(1, u32::saturating_mul),
            (None, 0) => LARGEST_GROUP,
            (None, most) => most,
        };
        let largest = (items.clamp(1, LARGEST_GROUP)).div_ceil(kernel.wave_size.max(32));
        let mut waves = groups(largest) * largest;
        if kernel.required_group_size.is_none() && groups(1) > waves {
            waves = groups(1) * (slots / groups(1)).min(largest);
        }
        waves.div_ceil(self.simds).clamp(1, self.slots_per_simd)
    }
}
