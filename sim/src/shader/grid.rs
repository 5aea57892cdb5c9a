//! A dispatch in flight: the waves that each work-group starts with, and whose turn it is.

use std::array;

use kfd_sys::aql::{KernelCodeProperties, KernelDescriptor, KernelDispatch};

use super::access::Lds;
use super::wave::{State, Wave};
use super::{Outside, bits};
use crate::engine::Step;

/// How many instructions a wave runs before the next in its group has a turn.
const SLICE: usize = 64;

/// What the firmware tells the hardware of a dispatch that it has checked.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) packet: KernelDispatch,
    pub(crate) kernel: KernelDescriptor,
    pub(crate) user_sgprs: Vec<u32>,
    /// With room for at least one group on each engine.
    pub(crate) scratch: Option<Scratch>,
}

/// A queue's scratch: a slot for each wave that a shader engine may run at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scratch {
    pub(crate) base: u64,
    pub(crate) engines: u64,
    pub(crate) slots_per_engine: u64,
    pub(crate) slot_bytes: u64,
}

impl Launch {
    pub(crate) fn entry(&self) -> u64 {
        // The register has no place for the low byte.
        (self.packet.kernel_object).wrapping_add_signed(self.kernel.kernel_code_entry_byte_offset)
            & !0xff
    }

    pub(crate) fn lanes(&self) -> usize {
        let wave32 = KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32;
        match self.kernel.kernel_code_properties.contains(wave32) {
            true => 32,
            false => 64,
        }
    }

    pub(crate) fn group_size(&self) -> [u32; 3] {
        let packet = &self.packet;
        [
            packet.workgroup_size_x.into(),
            packet.workgroup_size_y.into(),
            packet.workgroup_size_z.into(),
        ]
    }

    fn grid_size(&self) -> [u32; 3] {
        let packet = &self.packet;
        [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z]
    }

    /// The id of the work-group that comes `number`th, if the grid has so many.
    fn group_id(&self, mut number: u64) -> Option<[u32; 3]> {
        let mut id = [0; 3];
        for (axis, id) in id.iter_mut().enumerate() {
            let groups = self.grid_size()[axis].div_ceil(self.group_size()[axis]);
            *id = number.checked_rem(groups.into())? as u32;
            number /= u64::from(groups);
        }
        (number == 0).then_some(id)
    }

    /// The waves of that work-group, as `COMPUTE_PGM_RSRC1` and `RSRC2` have them start.
    fn waves(&self, number: u64) -> Option<Vec<Wave>> {
        let (rsrc1, rsrc2) = (self.kernel.compute_pgm_rsrc1, self.kernel.compute_pgm_rsrc2);
        let (id, lanes) = (self.group_id(number)?, self.lanes());
        // A group at the grid's edge is smaller, and its work-items close ranks.
        let [width, height, depth] = array::from_fn(|axis| {
            let full = self.group_size()[axis];
            full.min(self.grid_size()[axis] - id[axis] * full)
        });
        let items = (width * height * depth) as usize;
        let count = items.div_ceil(lanes);
        let vgprs = (bits(rsrc1, 5, 0) as usize + 1) * (256 / lanes);
        let user_sgprs = bits(rsrc2, 5, 1) as usize;
        let id_bits = 10 * (bits(rsrc2, 12, 11).min(2) + 1);

        let wave = |index: usize| {
            let first = index * lanes;
            let mut wave = Wave::new(self.entry(), lanes, lanes.min(items - first), vgprs);
            wave.ieee_floats = bits(rsrc1, 13, 12) == 0 && bits(rsrc1, 17, 16) == 3;

            for (sgpr, &value) in wave.sgprs[..user_sgprs].iter_mut().zip(&self.user_sgprs) {
                *sgpr = value;
            }
            let info = u32::from(index == 0) << 31 | (index << 20 | count) as u32;
            let system = (7..).zip([id[0], id[1], id[2], info]);
            let enabled = system.filter(|&(bit, _)| bits(rsrc2, bit, bit) != 0);
            for (sgpr, (_, value)) in wave.sgprs[user_sgprs..].iter_mut().zip(enabled) {
                *sgpr = value;
            }

            for lane in wave.active_lanes() {
                let item = (first + lane) as u32;
                let (x, y, z) = (item % width, item / width % height, item / width / height);
                wave.vgprs[0][lane] = bits(z << 20 | y << 10 | x, id_bits - 1, 0);
            }

            if let Some(scratch) = self.scratch.filter(|_| bits(rsrc2, 0, 0) != 0) {
                // Every slot has its turn, so memory that is shorter than it was said to be faults.
                let (engine, round) = (number % scratch.engines, number / scratch.engines);
                let turn = round % scratch.slots_per_engine * count as u64 + index as u64;
                let slot = engine * scratch.slots_per_engine + turn % scratch.slots_per_engine;
                wave.scratch = scratch.base.wrapping_add(slot * scratch.slot_bytes);
                wave.scratch_per_lane = scratch.slot_bytes / lanes as u64;
            }
            wave
        };
        Some((0..count).map(wave).collect())
    }
}

#[derive(Debug)]
pub(crate) struct Grid {
    launch: Launch,
    groups_started: u64,
    /// The current group's, less those that have ended.
    waves: Vec<Wave>,
    lds: Lds,
}

impl Grid {
    pub(crate) fn new(launch: Launch) -> Self {
        Self {
            groups_started: 0,
            waves: Vec::new(),
            lds: Lds::new(launch.packet.group_segment_size as usize),
            launch,
        }
    }

    /// Runs about `budget` instructions, and returns whether the last group has ended.
    pub(crate) fn run(&mut self, outside: &mut dyn Outside, mut budget: usize) -> Step<bool> {
        while budget != 0 {
            if self.waves.is_empty() {
                let Some(waves) = self.launch.waves(self.groups_started) else {
                    return Ok(true);
                };
                self.waves = waves;
                self.groups_started += 1;
                self.lds.scramble();
            }
            for wave in &mut self.waves {
                for _ in 0..SLICE {
                    if wave.state != State::Running {
                        break;
                    }
                    wave.step(&mut self.lds, outside)?;
                    budget = budget.saturating_sub(1);
                }
            }
            // A barrier does not wait for a wave that has ended.
            self.waves.retain(|wave| wave.state != State::Ended);
            if self.waves.iter().all(|wave| wave.state == State::AtBarrier) {
                for wave in &mut self.waves {
                    wave.state = State::Running;
                }
            }
        }
        Ok(false)
    }
}
