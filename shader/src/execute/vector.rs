//! The vector ALU: it gathers the sources, has the opcode's row work on 32 lanes, and writes back
//! those that are on. Modifiers and the rules for denormals are applied here, for every row alike.

use std::array;

use super::Unit;
use crate::float::{Float, Format, Half, Mode};
use crate::instruction::{Operand, Operation, VCC};
use crate::isa::{Action, Context, Kind, Output};
use crate::wave::{Row, Write};
use crate::{bit, join};

/// The low and the high word of a value in each lane.
type Rows = [Row; 2];

/// What a row of the table works on.
#[derive(Debug, Default)]
pub(crate) struct Lanes {
    sources: [Rows; 3],
    result: Rows,
    flags: u32,
    context: Context,
    clamp: bool,
}

impl Lanes {
    /// Lanes that are off are computed too, so that the loop has no branch.
    #[inline(always)]
    pub(crate) fn each<O: Output>(&mut self, body: impl Fn(Context, [u64; 3]) -> O::Computed) {
        let (first, clamp, mut flags) = (self.context, self.clamp, 0);
        for lane in 0..32 {
            let context = Context {
                lane: first.lane + lane as u32,
                ..first
            };
            let source =
                |index: usize| join(self.sources[index][0][lane], self.sources[index][1][lane]);
            let (value, flag) = O::finish(body(context, [source(0), source(1), source(2)]), clamp);
            self.result[0][lane] = value as u32;
            if O::KIND.bits() == 64 {
                self.result[1][lane] = (value >> 32) as u32;
            }
            flags |= u32::from(flag) << lane;
        }
        self.flags = flags;
    }

    /// Applies `omod`, `clamp` and the rule for denormals to a result.
    #[inline]
    fn finish(&mut self, operation: &Operation) {
        let (kind, mode, modifiers) = (
            operation.opcode.result,
            self.context.mode,
            operation.modifiers,
        );
        if kind == Kind::Halves && modifiers.clamp {
            let clamp = |half: u32| adjust::<Half>(half.into(), mode, 0, true) as u32;
            self.result[0] = self.result[0].map(|pair| clamp(pair) | clamp(pair >> 16) << 16);
        }
        let Some(format) = kind.format() else { return };
        let flushes = mode.flushes_outputs(format);
        if modifiers.omod != 0 || modifiers.clamp {
            // `omod` is ignored in the modes that it would break.
            let omod = if flushes && !mode.is_ieee() {
                modifiers.omod
            } else {
                0
            };
            let adjust = match kind {
                Kind::F16 => adjust::<Half>,
                Kind::F32 => adjust::<f32>,
                _ => adjust::<f64>,
            };
            for lane in 0..32 {
                let [low, high] = &mut self.result;
                let bits = adjust(join(low[lane], high[lane]), mode, omod, modifiers.clamp);
                (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
            }
        }
        if flushes {
            flush(&mut self.result, format);
        }
    }
}

fn adjust<F: Float>(bits: u64, mode: Mode, omod: u8, clamp: bool) -> u64 {
    let mut value = F::of_bits(bits);
    if omod != 0 {
        value = mode
            .ldexp(value, [0, 1, 2, -1][usize::from(omod)])
            .map(|value| value + 0.0);
    }
    match value.wide() {
        wide if !clamp || wide.is_nan() && !mode.clamps_nan() => value.bits(),
        1.0.. => F::nearest(1.0).bits(),
        0.0.. => value.magnitude(),
        _ => 0,
    }
}

/// Halves are flushed in both ends of their words.
fn flush([low, high]: &mut Rows, format: Format) {
    let flush = |bits: u64, shift: u32| match bits >> shift & format.infinity() {
        0 => bits & !((format.sign() - 1) << shift),
        _ => bits,
    };
    for (low, high) in low.iter_mut().zip(high) {
        let mut bits = flush(join(*low, *high), 0);
        if format == Half::FORMAT {
            bits = flush(bits, 16);
        }
        (*low, *high) = (bits as u32, (bits >> 32) as u32);
    }
}

impl Unit<'_> {
    pub(super) fn compute_vector(&mut self, operation: &Operation) {
        let mut flags = 0;
        for half in self.wave.halves() {
            if self.wave.active(half) != 0 {
                let enabled = self.compute(operation, half);
                self.commit(operation, half, enabled);
                flags |= u64::from(self.lanes.flags & enabled) << (32 * half);
            }
        }
        self.wave.set_scalar(&operation.flag, flags);
    }

    /// Both halves of a VOPD pair read before either writes.
    pub(super) fn compute_pair(&mut self, first: &Operation, second: &Operation) {
        let enabled = self.compute(first, 0);
        let result = self.lanes.result[0];
        self.compute(second, 0);
        self.commit(second, 0, enabled);
        (self.wave).set_row(&first.result, 0, 0, Write::words(&result, enabled));
    }

    /// Leaves the result in `self.lanes`, and returns the lanes to write.
    fn compute(&mut self, operation: &Operation, half: usize) -> u32 {
        let mut enabled = self.wave.active(half);
        for index in 0..3 {
            let source = &operation.sources[index];
            if source.kind == Kind::None {
                break;
            }
            self.gather(source, index, half);
            if let (0, Some(dpp)) = (index, &operation.dpp) {
                enabled =
                    super::lanes::apply_dpp(dpp, &mut self.lanes.sources[0][0], enabled, half);
            }
            self.modify(source, index, operation.opcode.sources[index].0);
        }
        let lanes = &mut *self.lanes;
        lanes.clamp = operation.modifiers.clamp;
        lanes.context = Context {
            mode: self.wave.mode,
            lane: 32 * half as u32,
            vcc: self.wave.sgprs[usize::from(VCC) + half],
            variant: operation.variant,
        };
        match operation.opcode.action {
            Action::Packed(function) => {
                function(lanes);
                lanes.finish(operation);
                let lows = lanes.result[0];
                for [source, _] in &mut lanes.sources {
                    *source = source.map(|word| word >> 16);
                }
                function(lanes);
                lanes.finish(operation);
                lanes.result[0] = array::from_fn(|lane| lanes.result[0][lane] << 16 | lows[lane]);
            }
            Action::Vector(function) => {
                function(lanes);
                lanes.finish(operation);
            }
            _ => {}
        }
        enabled
    }

    #[inline]
    fn gather(&mut self, source: &Operand, index: usize, half: usize) {
        let [low, high] = &mut self.lanes.sources[index];
        if source.kind == Kind::Mask {
            let mask = (self.wave.scalar(source) >> (32 * half)) as u32;
            *low = array::from_fn(|lane| bit(mask, lane as u32).into());
            return;
        }
        *low = self.wave.row(source, half, 0);
        if source.words == 2 {
            *high = self.wave.row(source, half, 1);
        }
    }

    /// `wanted` is the kind that the row takes.
    #[inline]
    fn modify(&mut self, source: &Operand, index: usize, wanted: Kind) {
        let rows = &mut self.lanes.sources[index];
        if source.halves != Operand::STRAIGHT {
            let [low, high] = source.halves.map(|is_high| 16 * u32::from(is_high));
            rows[0] = rows[0].map(|word| word >> low & 0xffff | word >> high << 16);
        }
        if source.cleared | source.flipped != 0 {
            for word in &mut rows[usize::from(source.words == 2)] {
                *word = *word & !source.cleared ^ source.flipped;
            }
        }
        if let Some(format) = source.kind.format() {
            if self.wave.mode.flushes_inputs(format) {
                flush(rows, format);
            }
            if wanted == Kind::Mixed && source.kind == Kind::F16 {
                rows[0] = rows[0].map(|word| (Half(word as u16).wide() as f32).to_bits());
            }
        }
    }

    #[inline]
    fn commit(&mut self, operation: &Operation, half: usize, enabled: u32) {
        let (result, [low, high]) = (&operation.result, &mut self.lanes.result);
        let is_packed = matches!(operation.opcode.action, Action::Packed(_));
        let write = match result.kind.bits() {
            16 if !is_packed => Write::halves(low, enabled, result.halves[0]),
            _ => Write::words(low, enabled),
        };
        self.wave.set_row(result, half, 0, write);
        if result.words == 2 {
            self.wave
                .set_row(result, half, 1, Write::words(high, enabled));
        }
    }
}
