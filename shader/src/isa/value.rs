//! The types that a row may give its sources and its result.

use std::marker::PhantomData;

use crate::float::{Brain, Float, Format, Half};

/// What the decoder and the ALU must know of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    None,
    /// A bit for each lane.
    Mask,
    B16,
    B32,
    B64,
    /// A literal has its sign extended.
    I64,
    /// Results that `clamp` saturates.
    Sat16,
    Sat32,
    F16,
    F32,
    F64,
    Bf16,
    /// Bits that take `abs` and `neg`, and are never flushed.
    Raw16,
    Raw32,
    Raw64,
    /// Two floats in a word.
    Halves,
    Brains,
    /// An `f32`, or a half that is widened to one.
    Mixed,
}

impl Kind {
    pub(crate) const fn bits(self) -> u32 {
        match self {
            Self::None => 0,
            Self::B16 | Self::Sat16 | Self::F16 | Self::Bf16 | Self::Raw16 => 16,
            Self::B64 | Self::I64 | Self::F64 | Self::Raw64 => 64,
            _ => 32,
        }
    }

    /// Its format, if the mode's rule for denormals applies to it.
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::F16 => Some(Half::FORMAT),
            Self::F32 | Self::Mixed => Some(f32::FORMAT),
            Self::F64 => Some(f64::FORMAT),
            _ => None,
        }
    }

    pub(crate) fn takes_sign(self) -> bool {
        use Kind::*;
        !matches!(self, None | Mask | B16 | B32 | B64 | I64 | Sat16 | Sat32)
    }

    pub(crate) fn takes_clamp(self) -> bool {
        self.format().is_some() || matches!(self, Self::Sat16 | Self::Sat32 | Self::Halves)
    }
}

pub(crate) trait Value: Copy {
    const KIND: Kind;

    /// From the low bits.
    fn unpack(bits: u64) -> Self;
    fn pack(self) -> u64;
}

/// A float that the instruction takes as it is, whatever the mode says of denormals.
#[derive(Clone, Copy)]
pub(crate) struct Raw<F>(pub(crate) F);

macro_rules! values {
    ($($type:ty, $kind:ident, |$bits:ident| $unpack:expr, |$value:ident| $pack:expr;)*) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            #[inline(always)]
            fn unpack($bits: u64) -> Self {
                $unpack
            }

            #[inline(always)]
            fn pack(self) -> u64 {
                let $value = self;
                $pack
            }
        }
    )*};
}

/// For `v_fma_mix`.
#[derive(Clone, Copy)]
pub(crate) struct Mixed(pub(crate) f32);

/// A lane's bit of a mask, or SCC.
#[derive(Clone, Copy)]
pub(crate) struct Bit(pub(crate) bool);

values! {
    Bit,        Mask,   |bits| Bit(bits & 1 != 0),        |value| value.0.into();
    u16,        B16,    |bits| bits as u16,               |value| value.into();
    i16,        B16,    |bits| bits as i16,               |value| (value as u16).into();
    u32,        B32,    |bits| bits as u32,               |value| value.into();
    i32,        B32,    |bits| bits as i32,               |value| (value as u32).into();
    u64,        B64,    |bits| bits,                      |value| value;
    i64,        I64,    |bits| bits as i64,               |value| value as u64;
    Half,       F16,    |bits| Half::of_bits(bits),       |value| value.bits();
    Brain,      Bf16,   |bits| Brain::of_bits(bits),      |value| value.bits();
    f32,        F32,    |bits| f32::of_bits(bits),        |value| value.bits();
    f64,        F64,    |bits| f64::of_bits(bits),        |value| value.bits();
    Raw<Half>,  Raw16,  |bits| Raw(Half::of_bits(bits)),  |value| value.0.bits();
    Raw<f32>,   Raw32,  |bits| Raw(f32::of_bits(bits)),   |value| value.0.bits();
    Raw<f64>,   Raw64,  |bits| Raw(f64::of_bits(bits)),   |value| value.0.bits();
    Mixed,      Mixed,  |bits| Mixed(f32::of_bits(bits)), |value| value.0.bits();
    [Half; 2],  Halves, |bits| [Half::of_bits(bits), Half::of_bits(bits >> 16)],
                        |pair| pair[0].bits() | pair[1].bits() << 16;
    [Brain; 2], Brains, |bits| [Brain::of_bits(bits), Brain::of_bits(bits >> 16)],
                        |pair| pair[0].bits() | pair[1].bits() << 16;
}

pub(crate) trait Output {
    const KIND: Kind;
    const HAS_FLAG: bool = false;
    /// What a row's body gives.
    type Computed;

    /// The value and the flag.
    fn finish(computed: Self::Computed, clamp: bool) -> (u64, bool);
}

impl<T: Value> Output for T {
    const KIND: Kind = T::KIND;
    type Computed = T;

    #[inline(always)]
    fn finish(computed: T, _: bool) -> (u64, bool) {
        (computed.pack(), false)
    }
}

/// A comparison.
impl Output for bool {
    const KIND: Kind = Kind::None;
    const HAS_FLAG: bool = true;
    type Computed = bool;

    #[inline(always)]
    fn finish(computed: bool, _: bool) -> (u64, bool) {
        (0, computed)
    }
}

/// A result with a carry.
impl<T: Output> Output for (T, bool) {
    const KIND: Kind = T::KIND;
    const HAS_FLAG: bool = true;
    type Computed = (T::Computed, bool);

    #[inline(always)]
    fn finish((computed, flag): Self::Computed, clamp: bool) -> (u64, bool) {
        (T::finish(computed, clamp).0, flag)
    }
}

/// A result that sets SCC unless it is zero.
pub(crate) struct Tested<T>(PhantomData<T>);

impl<T: Value> Output for Tested<T> {
    const KIND: Kind = T::KIND;
    const HAS_FLAG: bool = true;
    type Computed = T;

    #[inline(always)]
    fn finish(computed: T, _: bool) -> (u64, bool) {
        (computed.pack(), computed.pack() != 0)
    }
}

/// An exact result, which wraps into a `T`, or with `clamp` saturates.
pub(crate) struct Sat<T>(PhantomData<T>);

macro_rules! saturating {
    ($($type:ident $kind:ident),*) => {$(
        impl Output for Sat<$type> {
            const KIND: Kind = Kind::$kind;
            type Computed = i64;

            #[inline(always)]
            fn finish(exact: i64, clamp: bool) -> (u64, bool) {
                let nearest = exact.max($type::MIN.into()).min($type::MAX.into());
                ((if clamp { nearest } else { exact } as $type).pack(), false)
            }
        }
    )*};
}

saturating!(u16 Sat16, i16 Sat16, u32 Sat32, i32 Sat32);

/// For the body of a [`Sat`] row.
#[inline(always)]
pub(crate) fn exact(value: impl Into<i64>) -> i64 {
    value.into()
}
