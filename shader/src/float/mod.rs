//! Floating-point formats, and arithmetic that follows a wave's MODE register.
//!
//! Rounding to nearest is left to the host, so a NaN's sign and payload are the host's too.

mod exact;
pub(crate) mod math;

use crate::{bit, bits};
pub(crate) use exact::Rounding;

/// An IEEE binary format, by the widths of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent: u32,
    pub(crate) fraction: u32,
}

impl Format {
    const fn new(exponent: u32, fraction: u32) -> Self {
        Self { exponent, fraction }
    }

    pub(crate) const fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    /// Also the mask of the exponent.
    pub(crate) const fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    const fn quiet(self) -> u64 {
        1 << (self.fraction - 1)
    }

    const fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }
}

/// IEEE's binary16.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Half(pub(crate) u16);

/// The upper half of an `f32`: bfloat16.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Brain(pub(crate) u16);

pub(crate) trait Float: Copy {
    const FORMAT: Format;

    fn bits(self) -> u64;
    fn of_bits(bits: u64) -> Self;
    /// Exactly.
    fn wide(self) -> f64;

    fn nearest(value: f64) -> Self {
        Self::rounded(value, Rounding::Nearest)
    }

    fn rounded(value: f64, rounding: Rounding) -> Self {
        Self::of_bits(exact::scale(Self::FORMAT, rounding, value, 0))
    }

    /// `self * b + c`, rounded once, to nearest.
    fn fused(self, b: Self, c: Self) -> Self {
        // For 16 bits, an `f64` holds the sum wherever a tie could be at stake.
        Self::nearest(self.wide() * b.wide() + c.wide())
    }

    /// As it is stored, with its bias.
    fn exponent(self) -> i32 {
        ((self.bits() & Self::FORMAT.infinity()) >> Self::FORMAT.fraction) as i32
    }

    fn magnitude(self) -> u64 {
        self.bits() & (Self::FORMAT.sign() - 1)
    }

    fn has_sign(self) -> bool {
        self.bits() & Self::FORMAT.sign() != 0
    }

    fn is_not_a_number(self) -> bool {
        self.magnitude() > Self::FORMAT.infinity()
    }

    fn is_signalling(self) -> bool {
        self.is_not_a_number() && self.bits() & Self::FORMAT.quiet() == 0
    }

    fn quieted(self) -> Self {
        Self::of_bits(self.bits() | Self::FORMAT.quiet())
    }

    /// A denormal becomes a zero of its sign.
    fn flushed(self) -> Self {
        match self.exponent() {
            0 => Self::of_bits(self.bits() & Self::FORMAT.sign()),
            _ => self,
        }
    }

    /// A function of the value, rounded to nearest.
    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::nearest(function(self.wide()))
    }
}

impl Float for Half {
    const FORMAT: Format = Format::new(5, 10);

    fn bits(self) -> u64 {
        self.0.into()
    }

    fn of_bits(bits: u64) -> Self {
        Self(bits as u16)
    }

    fn wide(self) -> f64 {
        const DENORMAL_UNIT: f64 = 1.0 / (1 << 24) as f64;
        let magnitude = match self.exponent() {
            0 => (self.magnitude() as f64 * DENORMAL_UNIT).to_bits(),
            31 => self.magnitude() << 42 | f64::FORMAT.infinity(),
            _ => (self.magnitude() << 42) + ((1023 - 15) << 52),
        };
        f64::from_bits(self.bits() >> 15 << 63 | magnitude)
    }
}

impl Float for Brain {
    const FORMAT: Format = Format::new(8, 7);

    fn bits(self) -> u64 {
        self.0.into()
    }

    fn of_bits(bits: u64) -> Self {
        Self(bits as u16)
    }

    fn wide(self) -> f64 {
        f32::from_bits(u32::from(self.0) << 16).into()
    }
}

macro_rules! native {
    ($($float:ident $format:expr;)*) => {$(
        impl Float for $float {
            const FORMAT: Format = $format;

            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            fn of_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn wide(self) -> f64 {
                self.into()
            }

            fn nearest(value: f64) -> Self {
                value as Self
            }

            fn fused(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }
        }
    )*};
}

native! {
    f32 Format::new(8, 23);
    f64 Format::new(11, 52);
}

/// The MODE register. Denormals are flushed around an operation, and not by these functions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mode(pub(crate) u32);

impl Mode {
    /// As `COMPUTE_PGM_RSRC1` and `RSRC2` have a wave start.
    pub(crate) fn initial(rsrc1: u32, rsrc2: u32) -> Self {
        let flag = |from, to: u32| bits(rsrc1, from, from) << to;
        let traps = bits(rsrc2, 30, 24) << 12;
        Self(bits(rsrc1, 19, 12) | flag(21, 8) | flag(23, 9) | traps | flag(26, 23))
    }

    /// Of two fields side by side, the first is for `f32` and the second for the other formats.
    fn field(self, first: u32, format: Format) -> u32 {
        self.0 >> (first + 2 * u32::from(format != f32::FORMAT)) & 3
    }

    pub(crate) fn rounding<F: Float>(self) -> Rounding {
        use Rounding::*;
        [Nearest, Up, Down, TowardZero][self.field(0, F::FORMAT) as usize]
    }

    pub(crate) fn flushes_inputs(self, format: Format) -> bool {
        self.field(4, format) & 1 == 0
    }

    pub(crate) fn flushes_outputs(self, format: Format) -> bool {
        self.field(4, format) & 2 == 0
    }

    /// DX10_CLAMP.
    pub(crate) fn clamps_nan(self) -> bool {
        bit(self.0, 8)
    }

    pub(crate) fn is_ieee(self) -> bool {
        bit(self.0, 9)
    }

    /// Traps on floating-point exceptions, and FP16_OVFL, are not.
    pub(crate) fn is_modelled(self) -> bool {
        bits(self.0, 18, 12) == 0 && !bit(self.0, 23)
    }

    #[inline]
    pub(crate) fn convert<F: Float>(self, value: impl Into<f64>) -> F {
        match self.rounding::<F>() {
            Rounding::Nearest => F::nearest(value.into()),
            rounding => F::rounded(value.into(), rounding),
        }
    }

    /// An `f64` has over twice the digits of the narrower formats, so rounding twice does no harm.
    #[inline]
    pub(crate) fn add<F: Float>(self, a: F, b: F) -> F {
        match self.rounding::<F>() {
            Rounding::Nearest => F::nearest(a.wide() + b.wide()),
            _ => self.scaled_fma(a, F::nearest(1.0), Some(b), 0),
        }
    }

    #[inline]
    pub(crate) fn sub<F: Float>(self, a: F, b: F) -> F {
        self.add(a, F::of_bits(b.bits() ^ F::FORMAT.sign()))
    }

    #[inline]
    pub(crate) fn mul<F: Float>(self, a: F, b: F) -> F {
        match self.rounding::<F>() {
            Rounding::Nearest => F::nearest(a.wide() * b.wide()),
            _ => self.scaled_fma(a, b, None, 0),
        }
    }

    #[inline]
    pub(crate) fn fma<F: Float>(self, a: F, b: F, c: F) -> F {
        match self.rounding::<F>() {
            Rounding::Nearest => a.fused(b, c),
            _ => self.scaled_fma(a, b, Some(c), 0),
        }
    }

    /// `(a * b + c) * 2^power`, rounded once.
    fn scaled_fma<F: Float>(self, a: F, b: F, c: Option<F>, power: i32) -> F {
        let (rounding, terms) = (self.rounding::<F>(), (a.wide(), b.wide(), c.map(F::wide)));
        F::of_bits(exact::fused(F::FORMAT, rounding, terms, power))
    }

    pub(crate) fn ldexp<F: Float>(self, a: F, power: i32) -> F {
        let rounding = self.rounding::<F>();
        F::of_bits(exact::scale(F::FORMAT, rounding, a.wide(), power))
    }

    pub(crate) fn min<F: Float>(self, a: F, b: F) -> F {
        self.extreme(a, b, false)
    }

    pub(crate) fn max<F: Float>(self, a: F, b: F) -> F {
        self.extreme(a, b, true)
    }

    /// A quiet NaN is passed over, and -0 is less than +0.
    fn extreme<F: Float>(self, a: F, b: F, greater: bool) -> F {
        match (a.is_not_a_number(), b.is_not_a_number()) {
            (false, false) if a.wide().total_cmp(&b.wide()).is_gt() == greater => a,
            (false, false) => b,
            _ if self.is_ieee() && a.is_signalling() => a.quieted(),
            _ if self.is_ieee() && b.is_signalling() => b.quieted(),
            (_, true) => a,
            (true, false) => b,
        }
    }

    pub(crate) fn median<F: Float>(self, a: F, b: F, c: F) -> F {
        match [a, b, c].into_iter().any(F::is_not_a_number) {
            true => self.min(self.min(a, b), c),
            false => self.max(self.min(a, b), self.min(self.max(a, b), c)),
        }
    }
}
