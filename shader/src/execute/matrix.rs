//! WMMA: D = A × B + C, on matrices of 16 × 16.
//!
//! A lane holds the row of A and the column of B that have its number, and each further 16 lanes
//! hold copies. The rows of C and D are dealt out in turn to those groups of 16, a register at a time.

use std::array;

use super::Unit;
use crate::float::{Brain, Float, Half};
use crate::instruction::{Operation, Place};
use crate::isa::Element;
use crate::wave::{Row, Write};

/// A double holds any element, and an integer sum, exactly.
fn value(element: Element, bits: u32, is_signed: bool) -> f64 {
    match element {
        Element::F32 => f32::from_bits(bits).into(),
        Element::F16 => Half(bits as u16).wide(),
        Element::Bf16 => Brain(bits as u16).wide(),
        Element::Integer(width) if is_signed => {
            ((bits << (32 - width)) as i32 >> (32 - width)).into()
        }
        Element::Integer(width) => (bits << (32 - width) >> (32 - width)).into(),
    }
}

impl Unit<'_> {
    /// It ignores EXEC. AMD does not say how the hardware rounds within a sum; this rounds at the end.
    pub(super) fn multiply(&mut self, operation: &Operation, factors: Element, sums: Element) {
        let (modifiers, addend) = (operation.modifiers, &operation.sources[2]);
        let (groups, is_high) = (self.wave.lanes / 16, modifiers.op_sel != 0);
        for half in self.wave.halves() {
            let [a, b] = [0, 1].map(|index| self.factor(operation, index, factors, half));
            for register in 0..operation.result.words.into() {
                let old = match addend.place {
                    Place::Vgpr(_) if is_high => {
                        self.wave.row(addend, half, register).map(|word| word >> 16)
                    }
                    Place::Vgpr(_) => self.wave.row(addend, half, register),
                    _ => self.wave.row(addend, half, 0),
                };
                let mut new: Row = array::from_fn(|lane| {
                    let row = register * groups + 2 * half + lane / 16;
                    let mut sum = value(sums, old[lane], true);
                    sum = if modifiers.neg_hi & 4 != 0 {
                        sum.abs()
                    } else {
                        sum
                    };
                    sum = if modifiers.neg & 4 != 0 { -sum } else { sum };
                    let terms = a[lane & 16 | row].iter().zip(&b[lane]);
                    sum += terms.map(|(a, b)| a * b).sum::<f64>();
                    match sums {
                        Element::F32 => (sum as f32).to_bits(),
                        Element::F16 => Half::nearest(sum).0.into(),
                        Element::Bf16 => Brain::nearest(sum).0.into(),
                        Element::Integer(_) if modifiers.clamp => (sum as i32).cast_unsigned(),
                        Element::Integer(_) => sum as i64 as u32,
                    }
                });
                let write = match sums.bits() {
                    16 => Write::halves(&mut new, !0, is_high),
                    _ => Write::words(&new, !0),
                };
                self.wave.set_row(&operation.result, half, register, write);
            }
        }
    }

    /// Each lane's row of A or column of B. For integers `neg` means signed. For floats it negates
    /// the even elements, and `neg_hi` the odd.
    fn factor(
        &self,
        operation: &Operation,
        index: usize,
        element: Element,
        half: usize,
    ) -> [[f64; 16]; 32] {
        let (width, modifiers) = (usize::from(element.bits()), operation.modifiers);
        let negated = [modifiers.neg, modifiers.neg_hi].map(|mask| mask >> index & 1 != 0);
        let mut vectors = [[0.0; 16]; 32];
        for k in 0..16 {
            let words = self
                .wave
                .row(&operation.sources[index], half, k * width / 32);
            let is_negated = negated[k % 2] && width == 16;
            for (vector, word) in vectors.iter_mut().zip(words) {
                let value = value(element, word >> (k * width % 32), negated[0]);
                vector[k] = if is_negated { -value } else { value };
            }
        }
        vectors
    }
}
