//! The floating-point instructions that are more than a line.

use std::f64::consts::TAU;

use super::{Float, Mode, Rounding, exact};

/// The fraction of 2/π.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_6bab,
];

/// The bit that stands for it in the mask of `v_cmp_class`.
pub(crate) fn class<F: Float>(a: F) -> u32 {
    let distance = match a.magnitude() {
        _ if a.is_not_a_number() => return u32::from(!a.is_signalling()),
        0 => 0,
        _ if a.exponent() == 0 => 1,
        magnitude => 2 + u32::from(magnitude == F::FORMAT.infinity()),
    };
    match a.has_sign() {
        true => 5 - distance,
        false => 6 + distance,
    }
}

/// A function of the transcendental unit, which has no `f32` denormals in any mode.
pub(crate) fn approximate(a: f32, function: impl Fn(f64) -> f64) -> f32 {
    a.flushed().map(function).flushed()
}

pub(crate) fn rsqrt(a: f64) -> f64 {
    a.sqrt().recip()
}

/// Exact at each quarter of a turn.
pub(crate) fn sin_of_turns(turns: f64) -> f64 {
    let within = turns.abs() - turns.abs().round();
    let folded = match within.abs() > 0.25 {
        true => 0.5f64.copysign(within) - within,
        false => within,
    };
    // Within a quarter of a turn a short series does, where the C library's sine is 40 KB of code.
    let angle = folded * TAU;
    let term =
        |rest: f64, n: u8| 1.0 - rest * angle * angle / f64::from(2 * n) / f64::from(2 * n + 1);
    angle * (1..=8).rev().fold(1.0, term) * 1f64.copysign(turns)
}

pub(crate) fn cos_of_turns(turns: f64) -> f64 {
    sin_of_turns(0.25 - (turns - turns.round()).abs())
}

/// It never rounds up to 1.
pub(crate) fn fract<F: Float>(a: F) -> F {
    let (rest, one) = (a.map(|a| a - a.floor()), F::nearest(1.0).bits());
    F::of_bits(rest.bits() - u64::from(rest.bits() == one))
}

/// C's `frexp`.
pub(crate) fn frexp<F: Float>(a: F) -> (F, i32) {
    if a.magnitude() == 0 || a.magnitude() >= F::FORMAT.infinity() {
        return (a, 0);
    }
    let missing_digits = (F::FORMAT.fraction).saturating_sub(a.magnitude().ilog2());
    let power = a.exponent().max(1) - missing_digits as i32 - F::FORMAT.bias() + 1;
    (Mode::default().ldexp(a, -power), power)
}

/// A value from -1 or 0 to 1, in units of `1 / one`.
pub(crate) fn normalised(a: impl Float, least: f64, one: f64) -> u32 {
    ((a.wide().clamp(least, 1.0) * one).round_ties_even() as i32 & 0xffff) as u32
}

/// The 53 bits of 2/π that step number `segment` needs, to reduce an angle as large as `a`.
pub(crate) fn trig_preop(a: f64, segment: u32) -> f64 {
    let skipped = 53 * (segment as i32 & 31) + (a.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(*TWO_OVER_PI.get(index as usize).unwrap_or(&0));
    let digits = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> 75;
    let power = -53 - skipped + if a.exponent() >= 1968 { 128 } else { 0 };
    let bits = exact::scale(
        f64::FORMAT,
        Rounding::TowardZero,
        digits as u64 as f64,
        power,
    );
    f64::from_bits(bits)
}

/// The face of a cube map that a direction meets, its two coordinates there, and twice the
/// direction's major axis.
pub(crate) fn cube(x: f32, y: f32, z: f32) -> [f32; 4] {
    let face = |first: u8, axis: f32| f32::from(first + u8::from(axis < 0.0));
    let mirrored = |value: f32, axis: f32| if axis < 0.0 { -value } else { value };
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        [face(4, z), mirrored(x, z), -y, 2.0 * z]
    } else if y.abs() >= x.abs() {
        [face(2, y), x, mirrored(z, y), 2.0 * y]
    } else {
        [face(0, x), mirrored(-z, x), -y, 2.0 * x]
    }
}

/// The power of two by which a division's terms are scaled, and the gap between their exponents
/// from which the quotient could overflow.
fn division_limits<F: Float>() -> (i32, i32) {
    match F::FORMAT == f64::FORMAT {
        true => (128, 768),
        false => (64, 96),
    }
}

/// Scales `term`, which is one of the other two, so that Newton's method meets no denormal. The flag
/// tells [`div_fmas`] that only one of them is scaled.
///
/// AMD's manual scales a huge denominator up when the quotient is tiny, which would overflow it.
pub(crate) fn div_scale<F: Float>(term: F, denominator: F, numerator: F) -> (F, bool) {
    let (step, gap) = division_limits::<F>();
    let scaled = |power| Mode::default().ldexp(term, power);
    let only = |other: F, power| match term.bits() == other.bits() {
        true => (scaled(power), true),
        false => (term, true),
    };
    let is_tiny = |over: f64| F::nearest(over / denominator.wide()).exponent() == 0;
    if numerator.magnitude() == 0 || denominator.magnitude() == 0 {
        return (F::nearest(f64::NAN), false);
    } else if numerator.exponent() - denominator.exponent() >= gap {
        return only(denominator, step);
    } else if denominator.exponent() == 0 {
        return (scaled(step), false);
    }
    match (is_tiny(1.0), is_tiny(numerator.wide())) {
        (true, true) => only(denominator, -step),
        (true, false) => (scaled(-step), false),
        (false, true) => only(numerator, step),
        _ if numerator.exponent() <= F::FORMAT.fraction as i32 + 1 => (scaled(step), false),
        _ => (term, false),
    }
}

/// The last step of Newton's method, which undoes [`div_scale`] before it rounds. A scaled quotient
/// was either huge or tiny, and is still on the same side of 1.
pub(crate) fn div_fmas<F: Float>(mode: Mode, a: F, b: F, quotient: F, is_scaled: bool) -> F {
    let (step, _) = division_limits::<F>();
    match (is_scaled, quotient.exponent() >= F::FORMAT.bias()) {
        (false, _) => mode.fma(a, b, quotient),
        (true, true) => mode.scaled_fma(a, b, Some(quotient), step),
        (true, false) => mode.scaled_fma(a, b, Some(quotient), -step),
    }
}

/// Gives a quotient its sign, and replaces it where a term is zero, infinite or far out of range.
pub(crate) fn div_fixup<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let format = F::FORMAT;
    let (infinity, least) = (format.infinity(), -format.bias() - format.fraction as i32);
    let magnitude = match (numerator.magnitude(), denominator.magnitude()) {
        _ if numerator.is_not_a_number() => return numerator.quieted(),
        _ if denominator.is_not_a_number() => return denominator.quieted(),
        (over, under) if over == under && [0, infinity].contains(&over) => {
            return F::of_bits(format.sign() | infinity).quieted();
        }
        (over, under) if under == 0 || over == infinity => infinity,
        (over, under) if over == 0 || under == infinity => 0,
        _ if numerator.exponent() - denominator.exponent() < least => 0,
        // An overflow on the way leaves a NaN.
        _ => quotient.magnitude().min(infinity),
    };
    F::of_bits((numerator.bits() ^ denominator.bits()) & format.sign() | magnitude)
}
