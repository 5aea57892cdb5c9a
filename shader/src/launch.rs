//! How a dispatch's waves start: what the hardware makes of `COMPUTE_PGM_RSRC1` and `RSRC2`.

use std::array;

use kfd_sys::aql::{KernelCodeProperties, KernelDescriptor, KernelDispatch};

use crate::float::Mode;
use crate::instruction::TTMP;
use crate::wave::Wave;
use crate::{bit, bits};

/// What the firmware tells the hardware of a dispatch that it has checked.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) packet: KernelDispatch,
    pub(crate) kernel: KernelDescriptor,
    pub(crate) user_sgprs: Vec<u32>,
    /// With room for at least one group.
    pub(crate) scratch: Option<Scratch>,
}

/// A queue's scratch: a slot for each wave that may run at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scratch {
    pub(crate) base: u64,
    pub(crate) slots: u32,
    pub(crate) slot_bytes: u32,
}

impl Launch {
    pub(crate) fn entry(&self) -> u64 {
        let offset = self.kernel.kernel_code_entry_byte_offset;
        // The register has no place for the low byte.
        self.packet.kernel_object.wrapping_add_signed(offset) & !0xff
    }

    pub(crate) fn lanes(&self) -> usize {
        let wave32 = KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32;
        match self.kernel.kernel_code_properties.contains(wave32) {
            true => 32,
            false => 64,
        }
    }

    pub(crate) fn vgprs(&self) -> usize {
        let granules = bits(self.kernel.compute_pgm_rsrc1, 5, 0) as usize + 1;
        (granules * 256 / self.lanes()).min(256)
    }

    fn group_size(&self) -> [u32; 3] {
        let packet = &self.packet;
        [
            packet.workgroup_size_x,
            packet.workgroup_size_y,
            packet.workgroup_size_z,
        ]
        .map(u32::from)
    }

    pub(crate) fn group_items(&self) -> u64 {
        self.group_size().map(u64::from).iter().product()
    }

    pub(crate) fn group_waves(&self) -> usize {
        (self.group_items() as usize).div_ceil(self.lanes())
    }

    fn grid_size(&self) -> [u32; 3] {
        let packet = &self.packet;
        [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z]
    }

    /// The id of the work-group that comes `number`th, if the grid has so many.
    pub(crate) fn group_id(&self, mut number: u64) -> Option<[u32; 3]> {
        let mut id = [0; 3];
        for (axis, id) in id.iter_mut().enumerate() {
            let groups = self.grid_size()[axis].div_ceil(self.group_size()[axis]);
            *id = number.checked_rem(groups.into())? as u32;
            number /= u64::from(groups);
        }
        (number == 0).then_some(id)
    }

    /// A group's waves, in the slots that are given.
    pub(crate) fn waves(&self, id: [u32; 3], slots: &[u32]) -> Vec<Wave> {
        let (rsrc1, rsrc2) = (self.kernel.compute_pgm_rsrc1, self.kernel.compute_pgm_rsrc2);
        // A group at the grid's edge is smaller, and its work-items close ranks.
        let [width, height, depth] = array::from_fn(|axis| {
            let full = self.group_size()[axis];
            full.min(self.grid_size()[axis] - id[axis] * full)
        });
        let (items, lanes) = ((width * height * depth) as usize, self.lanes());
        let count = items.div_ceil(lanes);
        let user_sgprs = bits(rsrc2, 5, 1) as usize;
        let id_bits = 10 * (bits(rsrc2, 12, 11).min(2) + 1);

        let wave = |index: usize| {
            let (first, active) = (index * lanes, lanes.min(items - index * lanes));
            let mut wave = Wave::new(self.entry(), lanes, active, self.vgprs());
            wave.mode = Mode::initial(rsrc1, rsrc2);
            // Only the wave's id is filled in: every group is on the first WGP.
            wave.hardware_id = index as u32;

            for (sgpr, &value) in wave.sgprs[..user_sgprs].iter_mut().zip(&self.user_sgprs) {
                *sgpr = value;
            }
            let info = u32::from(index == 0) << 31 | (index << 20 | count) as u32;
            let system = (7..).zip([id[0], id[1], id[2], info]);
            let enabled = system.filter(|&(flag, _)| bit(rsrc2, flag));
            for (sgpr, (_, value)) in wave.sgprs[user_sgprs..].iter_mut().zip(enabled) {
                *sgpr = value;
            }
            // For the trap handler, there are the group's id and the wave's place in it.
            let ttmps = &mut wave.sgprs[TTMP.into()..][..16];
            ttmps.fill(0);
            ttmps[8..12].copy_from_slice(&[id[0], id[1], id[2], index as u32]);

            for lane in 0..active {
                let item = (first + lane) as u32;
                let (x, y, z) = (item % width, item / width % height, item / width / height);
                wave.vgpr_mut(lane / 32, 0)[lane % 32] =
                    bits(z << 20 | y << 10 | x, id_bits - 1, 0);
            }

            if let Some(scratch) = self.scratch.filter(|_| bit(rsrc2, 0)) {
                let offset = u64::from(slots[index]) * u64::from(scratch.slot_bytes);
                wave.scratch = scratch.base.wrapping_add(offset);
                wave.scratch_per_lane = scratch.slot_bytes / lanes as u32;
            }
            wave
        };
        (0..count).map(wave).collect()
    }
}
