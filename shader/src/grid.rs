//! A dispatch in flight: which work-groups are resident, and whose turn it is.
//!
//! Groups run one after another, so a grid of any size takes the memory of one. Only while waves poll
//! memory and no group ends are more let in, up to what the GPU holds. So a group can wait for a later
//! one wherever hardware would let it.

use std::collections::VecDeque;

use crate::code::Code;
use crate::execute::{Lanes, Lds, Unit};
use crate::launch::Launch;
use crate::wave::{State, Wave};
use crate::{Bus, Queue, Stop};

/// How many instructions a wave runs before the next has a turn.
const SLICE: u64 = 256;
/// After so many turns of each group in which one polled and none ended, twice as many are let in.
const PATIENCE: usize = 16;

struct Group {
    /// Less those that have ended.
    waves: Vec<Wave>,
    lds: Lds,
    slots: Vec<u32>,
}

pub(crate) struct Grid {
    launch: Launch,
    code: Code,
    lanes: Lanes,
    started: u64,
    /// The next to have a turn is first.
    resident: VecDeque<Group>,
    /// How many groups should be resident.
    wanted: usize,
    most_groups: usize,
    /// The longest unused is first. So every slot of scratch has its turn, and memory that is
    /// shorter than it was said to be faults.
    free_slots: VecDeque<u32>,
    polling_turns: usize,
    is_lds_overrun: bool,
}

impl Grid {
    /// `most_groups` is how many the GPU holds at once.
    pub(crate) fn new(launch: Launch, most_groups: usize) -> Self {
        let waves = (most_groups * launch.group_waves()) as u32;
        let slots = launch.scratch.map_or(waves, |scratch| scratch.slots);
        Self {
            launch,
            code: Code::default(),
            lanes: Lanes::default(),
            started: 0,
            resident: VecDeque::new(),
            wanted: 1,
            most_groups,
            free_slots: (0..slots).collect(),
            polling_turns: 0,
            is_lds_overrun: false,
        }
    }

    /// Runs until `count` has reached `limit`, and returns whether the last group has ended.
    pub(crate) fn run(
        &mut self,
        bus: &mut dyn Bus,
        queue: &Queue,
        count: &mut u64,
        limit: u64,
    ) -> Result<bool, Stop> {
        let mut stalled = 0;
        while *count < limit {
            self.admit();
            let Some(group) = self.resident.front_mut() else {
                return Ok(true);
            };
            let (before, mut has_polled) = (*count, false);
            group.lds.is_overrun = self.is_lds_overrun;
            for wave in &mut group.waves {
                let mut unit = Unit {
                    wave,
                    lds: &mut group.lds,
                    bus,
                    queue,
                    lanes: &mut self.lanes,
                    has_polled: false,
                };
                *count += unit.run(&mut self.code, SLICE)?;
                has_polled |= unit.has_polled;
            }
            self.is_lds_overrun = group.lds.is_overrun;

            // A barrier does not wait for a wave that has ended.
            group.waves.retain(|wave| wave.state != State::Ended);
            if group
                .waves
                .iter()
                .all(|wave| wave.state == State::AtBarrier)
            {
                (group.waves.iter_mut()).for_each(|wave| wave.state = State::Running);
            }
            if group.waves.is_empty() {
                self.free_slots.extend(&group.slots);
                self.resident.pop_front();
                (self.wanted, self.polling_turns) = (self.resident.len().max(1), 0);
            } else {
                self.resident.rotate_left(1);
                self.polling_turns += usize::from(has_polled);
            }
            stalled = if *count == before { stalled + 1 } else { 0 };
            if stalled > self.resident.len() {
                return Err(Stop::Halted);
            }
        }
        Ok(false)
    }

    fn admit(&mut self) {
        if self.polling_turns > PATIENCE * self.resident.len() {
            (self.wanted, self.polling_turns) = (2 * self.resident.len(), 0);
        }
        let waves = self.launch.group_waves();
        while self.resident.len() < self.wanted.min(self.most_groups)
            && self.free_slots.len() >= waves
            && let Some(id) = self.launch.group_id(self.started)
        {
            let slots = Vec::from_iter(self.free_slots.drain(..waves));
            self.resident.push_back(Group {
                waves: self.launch.waves(id, &slots),
                lds: Lds::new(self.launch.packet.group_segment_size),
                slots,
            });
            self.started += 1;
        }
    }
}
