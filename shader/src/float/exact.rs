//! Arithmetic in integers, for the formats and the ways of rounding that the host lacks.

use super::{Float, Format};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

/// `digits * 2^power`. The lowest digit may stand for lost ones that were not all zero.
#[derive(Clone, Copy)]
struct Number {
    is_negative: bool,
    digits: u128,
    power: i32,
}

impl Number {
    /// `value` is finite.
    #[inline]
    fn new(value: f64) -> Self {
        let hidden = u64::from(value.exponent() != 0) << 52;
        Self {
            is_negative: value.has_sign(),
            digits: (value.bits() & ((1 << 52) - 1) | hidden).into(),
            power: value.exponent().max(1) - 1075,
        }
    }

    /// The power of its leading digit.
    #[inline]
    fn top(self) -> i32 {
        self.power + 127 - self.digits.leading_zeros() as i32
    }

    /// Its digits in units of `2^power`, where they must fit.
    #[inline]
    fn digits_at(self, power: i32) -> u128 {
        match u32::try_from(power - self.power) {
            Ok(shift) => {
                let kept = self.digits.unbounded_shr(shift);
                kept | u128::from(kept.unbounded_shl(shift) != self.digits)
            }
            Err(_) => self.digits.unbounded_shl((self.power - power) as u32),
        }
    }

    fn plus(self, other: Self, rounding: Rounding) -> Self {
        let top = |term: Self| (term.digits != 0).then(|| term.top());
        // A product has 106 digits, so any are lost only where there is little to cancel.
        let power = top(self).max(top(other)).unwrap_or(0) - 125;
        let signed = |term: Self| match term.is_negative {
            true => -term.digits_at(power).cast_signed(),
            false => term.digits_at(power).cast_signed(),
        };
        let sum = signed(self) + signed(other);
        let is_negative = match sum {
            0 if self.is_negative == other.is_negative => self.is_negative,
            0 => rounding == Rounding::Down,
            _ => sum < 0,
        };
        Self {
            is_negative,
            digits: sum.unsigned_abs(),
            power,
        }
    }

    #[inline]
    fn round(mut self, format: Format, rounding: Rounding, power: i32) -> u64 {
        let sign = if self.is_negative { format.sign() } else { 0 };
        if self.digits == 0 {
            return sign;
        }
        self.power += power.clamp(-5000, 5000);
        let top = self.top().max(1 - format.bias());
        // Two more digits than the format has: the half, and whether anything lies below it.
        let digits = self.digits_at(top - format.fraction as i32 - 2) as u64;
        let is_outward = match rounding {
            Rounding::Nearest => true,
            Rounding::Up => !self.is_negative,
            Rounding::Down => self.is_negative,
            Rounding::TowardZero => false,
        };
        let nudge = match rounding {
            Rounding::Nearest => 1 + (digits >> 2 & 1),
            _ => 3 * u64::from(is_outward),
        };
        // The leading digit adds one to the exponent, and so does a carry out of the fraction.
        let exponent = (top.min(format.bias() + 1) + format.bias() - 1) as u64;
        let magnitude = (exponent << format.fraction) + ((digits + nudge) >> 2);
        sign | magnitude.min(format.infinity() - u64::from(!is_outward))
    }
}

/// The bits of `value * 2^power`.
pub(super) fn scale(format: Format, rounding: Rounding, value: f64, power: i32) -> u64 {
    if value.is_finite() {
        return Number::new(value).round(format, rounding, power);
    }
    let payload = value.bits() >> (52 - format.fraction) & (format.quiet() - 1) | format.quiet();
    let sign = u64::from(value.has_sign()) * format.sign();
    sign | format.infinity() | if value.is_nan() { payload } else { 0 }
}

/// The bits of `(a * b + c) * 2^power`.
pub(super) fn fused(
    format: Format,
    rounding: Rounding,
    (a, b, c): (f64, f64, Option<f64>),
    power: i32,
) -> u64 {
    if !(a.is_finite() && b.is_finite() && c.is_none_or(f64::is_finite)) {
        return scale(format, rounding, a.mul_add(b, c.unwrap_or(0.0)), 0);
    }
    let (a, b) = (Number::new(a), Number::new(b));
    let product = Number {
        is_negative: a.is_negative != b.is_negative,
        digits: a.digits * b.digits,
        power: a.power + b.power,
    };
    let sum = c.map_or(product, |c| product.plus(Number::new(c), rounding));
    sum.round(format, rounding, power)
}

#[cfg(test)]
mod tests {
    use super::Rounding::*;
    use super::*;
    use crate::float::Half;

    /// Doubles of every size, which often have few digits so that sums tie and cancel.
    fn samples() -> impl Iterator<Item = [f64; 3]> {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64;
        let mut next = move || {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            let short = state & !0 << (state % 53);
            let near_one = short & !(0x7f8 << 52) | 0x3f8 << 52;
            f64::from_bits(if state & 64 == 0 { short } else { near_one })
        };
        let triples = (0..200_000).map(move |_| [next(), next(), next()]);
        triples.filter(|triple| triple.iter().all(|value| value.is_finite()))
    }

    #[test]
    fn rounding_to_nearest_is_the_hosts() {
        for [a, b, c] in samples() {
            for c in [c, -(a * b)].into_iter().filter(|c| c.is_finite()) {
                let ours = fused(f64::FORMAT, Nearest, (a, b, Some(c)), 0);
                assert_eq!(ours, a.mul_add(b, c).to_bits(), "{a:e} * {b:e} + {c:e}");
            }
            assert_eq!(scale(f32::FORMAT, Nearest, a, 0), (a as f32).bits());
        }
    }

    #[test]
    fn directed_rounding_gives_the_neighbours() {
        for [a, b, _] in samples() {
            // The product of two floats is exact in a double.
            let (a, b) = (f64::from(a as f32), f64::from(b as f32));
            let (true, product) = ((a * b).is_finite(), a * b) else {
                continue;
            };
            let [down, up, short] = [Down, Up, TowardZero]
                .map(|rounding| f32::of_bits(fused(f32::FORMAT, rounding, (a, b, None), 0)));
            assert!(down.wide() <= product && product <= up.wide());
            let is_exact = down.wide() == product;
            assert_eq!(up, if is_exact { down } else { down.next_up() });
            assert_eq!(short, if product < 0.0 { up } else { down });
        }
    }

    #[test]
    fn a_sum_that_cancels_is_negative_only_when_rounding_down() {
        let zero = |rounding| fused(f32::FORMAT, rounding, (1.0, 1.0, Some(-1.0)), 0);
        assert_eq!([Nearest, Up, Down].map(zero), [0, 0, 1 << 31]);
        assert_eq!(fused(f32::FORMAT, Down, (0.0, 1.0, None), 0), 0);
    }

    #[test]
    fn every_half_survives_widening_and_ties_go_to_even() {
        for bits in 0..0x7c00 {
            let (value, next) = (Half(bits).wide(), Half(bits + 1).wide().min(65536.0));
            assert_eq!(Half::nearest(-value).0, bits | 0x8000);
            assert_eq!(Half::nearest((value + next) / 2.0).0, bits + bits % 2);
        }
        assert_eq!(Half(0x3555).wide(), 1365.0 / 4096.0);
    }
}
