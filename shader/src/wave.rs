//! A wave's registers.

use crate::float::Mode;
use crate::instruction::{EXEC, M0, Operand, Place, VCC};
use crate::{LEFTOVER, join};

/// A vector register's value in 32 lanes. As on hardware, a wave of 64 works in two such halves.
pub(crate) type Row = [u32; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Running,
    /// It gives up the rest of its turn.
    Sleeping,
    /// It has asked for the code to be fetched again.
    Refetching,
    AtBarrier,
    /// Only a debugger could wake it.
    Halted,
    Ended,
}

#[derive(Debug)]
pub(crate) struct Wave {
    pub(crate) state: State,
    pub(crate) pc: u64,
    pub(crate) scc: bool,
    pub(crate) mode: Mode,
    pub(crate) lanes: usize,
    /// By operand code, so VCC and EXEC are among them.
    pub(crate) sgprs: [u32; 128],
    /// All of the first half's, and then the second's.
    vgprs: Vec<Row>,
    pub(crate) vgpr_count: usize,
    /// Where its scratch is, and how many bytes of that each lane has.
    pub(crate) scratch: u64,
    pub(crate) scratch_per_lane: u32,
    /// What `HW_ID1` reads.
    pub(crate) hardware_id: u32,
    /// TRAPSTS.
    pub(crate) exceptions: u32,
    pub(crate) is_in_handler: bool,
    /// STATUS.HALT, which takes effect once the wave has left the trap handler.
    pub(crate) will_halt: bool,
}

impl Wave {
    /// A wave with its first `active` lanes on, and no scratch.
    pub(crate) fn new(pc: u64, lanes: usize, active: usize, vgpr_count: usize) -> Self {
        let mut wave = Self {
            state: State::Running,
            pc,
            scc: false,
            mode: Mode::default(),
            lanes,
            sgprs: [LEFTOVER; 128],
            vgprs: vec![[LEFTOVER; 32]; vgpr_count * lanes / 32],
            vgpr_count,
            scratch: 0,
            scratch_per_lane: 0,
            hardware_id: 0,
            exceptions: 0,
            is_in_handler: false,
            will_halt: false,
        };
        wave.set_pair(EXEC, u64::MAX >> (64 - active));
        wave
    }

    pub(crate) fn halves(&self) -> std::ops::Range<usize> {
        0..self.lanes / 32
    }

    pub(crate) fn pair(&self, first: u8) -> u64 {
        let first = usize::from(first);
        join(self.sgprs[first], self.sgprs[first + 1])
    }

    pub(crate) fn set_pair(&mut self, first: u8, value: u64) {
        let first = usize::from(first);
        (self.sgprs[first], self.sgprs[first + 1]) = (value as u32, (value >> 32) as u32);
    }

    pub(crate) fn exec(&self) -> u64 {
        self.pair(EXEC) & u64::MAX >> (64 - self.lanes)
    }

    pub(crate) fn vcc(&self) -> u64 {
        self.pair(VCC) & u64::MAX >> (64 - self.lanes)
    }

    pub(crate) fn m0(&self) -> u32 {
        self.sgprs[usize::from(M0)]
    }

    /// The lanes of one half that are on.
    pub(crate) fn active(&self, half: usize) -> u32 {
        self.sgprs[usize::from(EXEC) + half]
    }

    /// The first one or two words of anything but a vector register.
    #[inline]
    pub(crate) fn scalar(&self, operand: &Operand) -> u64 {
        match operand.place {
            Place::Sgpr(first) if operand.words > 1 => self.pair(first),
            Place::Sgpr(first) => self.sgprs[usize::from(first)].into(),
            Place::Scc => self.scc.into(),
            _ => operand.constant,
        }
    }

    #[inline]
    pub(crate) fn set_scalar(&mut self, operand: &Operand, value: u64) {
        match operand.place {
            Place::Sgpr(first) if operand.words > 1 => self.set_pair(first, value),
            Place::Sgpr(first) => self.sgprs[usize::from(first)] = value as u32,
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn vgpr(&self, half: usize, number: usize) -> &Row {
        &self.vgprs[half * self.vgpr_count + number]
    }

    #[inline]
    pub(crate) fn vgpr_mut(&mut self, half: usize, number: usize) -> &mut Row {
        &mut self.vgprs[half * self.vgpr_count + number]
    }

    /// One word of any operand, in each lane.
    #[inline]
    pub(crate) fn row(&self, operand: &Operand, half: usize, word: usize) -> Row {
        match operand.place {
            Place::Vgpr(first) => *self.vgpr(half, usize::from(first) + word),
            _ => [(self.scalar(operand) >> (32 * word)) as u32; 32],
        }
    }

    /// Writes the `bits` of one word of a vector register, in the lanes that are given.
    #[inline]
    pub(crate) fn set_row(&mut self, to: &Operand, half: usize, word: usize, write: Write) {
        let Place::Vgpr(first) = to.place else { return };
        let register = self.vgpr_mut(half, usize::from(first) + word);
        if write.lanes & write.bits == u32::MAX {
            *register = *write.values;
            return;
        }
        for (lane, (old, new)) in register.iter_mut().zip(write.values).enumerate() {
            let taken = write.bits & (write.lanes >> lane & 1).wrapping_neg();
            *old = *old & !taken | new & taken;
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub(crate) values: &'a Row,
    pub(crate) lanes: u32,
    pub(crate) bits: u32,
}

impl<'a> Write<'a> {
    pub(crate) fn words(values: &'a Row, lanes: u32) -> Self {
        let bits = u32::MAX;
        Self {
            values,
            lanes,
            bits,
        }
    }

    /// Takes values in their low halves, and moves them if they are for the high halves.
    pub(crate) fn halves(values: &'a mut Row, lanes: u32, is_high: bool) -> Self {
        let shift = 16 * u32::from(is_high);
        *values = values.map(|value| value << shift);
        let bits = 0xffff << shift;
        Self {
            values,
            lanes,
            bits,
        }
    }
}
