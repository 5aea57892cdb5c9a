//! Moving values between lanes, and between registers that M0 picks.

use std::array;

use super::{Step, Unit};
use crate::instruction::{Dpp, Operand, Operation, Pattern, Place};
use crate::wave::{Row, Write};
use crate::{bit, bits, join, ones};

/// Has each lane read the lane that `origin` names, if that is among the `readable`. Any other gets
/// zero, and is left out of the mask that is returned.
fn gather(values: &Row, readable: u32, origin: impl Fn(usize) -> Option<usize>) -> (Row, u32) {
    let (mut gathered, mut served) = ([0; 32], 0);
    for (lane, value) in gathered.iter_mut().enumerate() {
        if let Some(origin) = origin(lane).filter(|&origin| readable >> origin & 1 != 0) {
            (*value, served) = (values[origin], served | 1 << lane);
        }
    }
    (gathered, served)
}

/// Returns the lanes that are still to be written.
pub(super) fn apply_dpp(dpp: &Dpp, values: &mut Row, active: u32, half: usize) -> u32 {
    let origin = |lane: usize| {
        let own = lane % 16;
        let other = match dpp.pattern {
            Pattern::Eight(choices) => own & 8 | choices as usize >> (own % 8 * 3) & 7,
            Pattern::Quad(choices) => own & 12 | usize::from(choices) >> (own % 4 * 2) & 3,
            Pattern::ShiftLeft(by) => own + usize::from(by),
            Pattern::ShiftRight(by) => own.checked_sub(by.into())?,
            Pattern::RotateRight(by) => own.wrapping_sub(by.into()) % 16,
            Pattern::Mirror => own ^ 15,
            Pattern::HalfMirror => own ^ 7,
            Pattern::Share(lane) => lane.into(),
            Pattern::Xor(mask) => own ^ usize::from(mask),
        };
        (other < 16).then_some(lane & 16 | other)
    };
    let served;
    (*values, served) = gather(
        values,
        if dpp.fetches_inactive { !0 } else { active },
        origin,
    );
    let is_chosen = |&lane: &usize| {
        dpp.row_mask >> (2 * half + lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 != 0
    };
    let eligible = if dpp.bound_ctrl {
        active
    } else {
        active & served
    };
    ones(eligible).filter(is_chosen).map(|lane| 1 << lane).sum()
}

impl Unit<'_> {
    fn write(&mut self, operation: &Operation, half: usize, values: &Row, lanes: u32) {
        let write = Write::words(values, self.wave.active(half) & lanes);
        self.wave.set_row(&operation.result, half, 0, write);
    }

    /// It ignores EXEC. With no lane on, `v_readfirstlane` names lane 64, and so reads the first.
    pub(crate) fn read_lane(&mut self, operation: &Operation, lane: u32) -> Step {
        let lane = lane as usize % self.wave.lanes;
        let value = self.wave.row(&operation.sources[0], lane / 32, 0)[lane % 32];
        self.wave.set_scalar(&operation.result, value.into());
        Ok(())
    }

    /// It ignores EXEC.
    pub(crate) fn write_lane(&mut self, operation: &Operation) -> Step {
        let lane = self.wave.scalar(&operation.sources[1]) as usize % self.wave.lanes;
        let values = self.wave.row(&operation.sources[0], 0, 0);
        let write = Write::words(&values, 1 << (lane % 32));
        self.wave.set_row(&operation.result, lane / 32, 0, write);
        Ok(())
    }

    /// Two scalars hold four bits for each lane of a row. `across` is 16 to read the other row.
    pub(crate) fn permute_rows(&mut self, operation: &Operation, across: usize) -> Step {
        let [source, low, high, _] = &operation.sources;
        let choices = join(self.wave.scalar(low) as u32, self.wave.scalar(high) as u32);
        let origin =
            |lane: usize| Some(lane & 16 ^ across | (choices >> (lane % 16 * 4)) as usize & 15);
        // `op_sel` holds what DPP calls FI and BOUND_CTRL.
        let all_if =
            |index| u32::from(bit(operation.modifiers.op_sel.into(), index)).wrapping_neg();
        for half in self.wave.halves() {
            let readable = self.wave.active(half) | all_if(0);
            let (values, served) = gather(&self.wave.row(source, half, 0), readable, origin);
            self.write(operation, half, &values, served | all_if(1));
        }
        Ok(())
    }

    /// A wave of 32 does nothing.
    pub(crate) fn exchange_halves(&mut self, operation: &Operation) -> Step {
        if self.wave.lanes == 64 {
            let [low, high] = [0, 1].map(|half| self.wave.row(&operation.sources[0], half, 0));
            self.write(operation, 0, &high, !0);
            self.write(operation, 1, &low, !0);
        }
        Ok(())
    }

    pub(crate) fn swizzle(&mut self, operation: &Operation) -> Step {
        let offset = operation.immediate.cast_unsigned();
        let (mask, middle) = (bits(offset, 4, 0), bits(offset, 9, 5));
        let origin = |lane: usize| {
            let lane = lane as u32;
            let other = match offset {
                0xe000.. => lane.reverse_bits() >> 27 >> mask.count_ones() | lane & mask,
                0xc000.. if bit(offset, 10) => lane & mask | lane.wrapping_sub(middle) & !mask,
                0xc000.. => lane & mask | (lane + middle) & !mask,
                0x8000.. => lane & !3 | offset >> (lane % 4 * 2) & 3,
                _ => (lane & mask | middle) ^ bits(offset, 14, 10),
            };
            Some(other as usize % 32)
        };
        for half in self.wave.halves() {
            let source = self.wave.row(&operation.sources[0], half, 0);
            let (values, _) = gather(&source, self.wave.active(half), origin);
            self.write(operation, half, &values, !0);
        }
        Ok(())
    }

    /// The lane that each lane's address names, and the data. Neither permute leaves its half.
    fn permutation(&self, operation: &Operation, half: usize) -> ([usize; 32], Row) {
        let lane =
            |address: u32| address.wrapping_add_signed(operation.immediate) as usize / 4 % 32;
        let row = |index: usize| self.wave.row(&operation.sources[index], half, 0);
        (row(0).map(lane), row(1))
    }

    pub(crate) fn pull_from_lanes(&mut self, operation: &Operation) -> Step {
        for half in self.wave.halves() {
            let (origins, data) = self.permutation(operation, half);
            let (values, _) = gather(&data, self.wave.active(half), |lane| Some(origins[lane]));
            self.write(operation, half, &values, !0);
        }
        Ok(())
    }

    /// Of several lanes that push to one, the highest wins.
    pub(crate) fn push_to_lanes(&mut self, operation: &Operation) -> Step {
        for half in self.wave.halves() {
            let ((targets, data), mut values) = (self.permutation(operation, half), [0; 32]);
            for lane in ones(self.wave.active(half)) {
                values[targets[lane]] = data[lane];
            }
            self.write(operation, half, &values, !0);
        }
        Ok(())
    }

    /// A move whose registers are so many further on. Out of range, a source is v0, and a
    /// destination is not written.
    pub(crate) fn move_vector(&mut self, operation: &Operation, to: u32, from: u32) -> Step {
        let count = self.wave.vgpr_count;
        let shifted = |operand: &Operand, by: u32| {
            let Place::Vgpr(first) = operand.place else {
                return Some(*operand);
            };
            let number = by.wrapping_add(first.into()) as usize;
            (number < count).then(|| Operand::new(Place::Vgpr(number as u8), operand.kind, 1))
        };
        let v0 = Operand::new(Place::Vgpr(0), operation.result.kind, 1);
        let source = shifted(&operation.sources[0], from).unwrap_or(v0);
        let result = shifted(&operation.result, to).unwrap_or(Operand::ABSENT);
        for half in self.wave.halves() {
            let (values, active) = (self.wave.row(&source, half, 0), self.wave.active(half));
            self.wave
                .set_row(&result, half, 0, Write::words(&values, active));
        }
        Ok(())
    }

    pub(crate) fn swap(&mut self, operation: &Operation) -> Step {
        let operands = [&operation.result, &operation.sources[0]];
        for half in self.wave.halves() {
            let values: [Row; 2] = array::from_fn(|index| {
                let (operand, row) = (operands[index], self.wave.row(operands[index], half, 0));
                row.map(|word| word >> (16 * u32::from(operand.halves[0])))
            });
            for (to, mut values) in operands.into_iter().rev().zip(values) {
                let active = self.wave.active(half);
                let write = match to.kind.bits() {
                    16 => Write::halves(&mut values, active, to.halves[0]),
                    _ => Write::words(&values, active),
                };
                self.wave.set_row(to, half, 0, write);
            }
        }
        Ok(())
    }
}
