//! An interpreter for the part of gfx11's instruction set that small compute kernels use.
//!
//! Work-groups run one after another, and the waves of a group take turns. An instruction is over
//! before the next starts, so a missing `s_waitcnt` goes unnoticed.

mod access;
mod decode;
mod grid;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod wave;

use kfd_sys::kfd::ExceptionCode;

use crate::engine::{Client, Step, Stop};
pub(crate) use grid::{Grid, Launch, Scratch};

/// What registers and LDS hold before they are written. On hardware it is the last wave's data.
const LEFTOVER: u32 = 0xbaad_f00d;

/// What lies outside a compute unit.
pub(crate) trait Outside {
    fn load(&mut self, client: Client, address: u64, into: &mut [u8]) -> Step;
    fn store(&mut self, address: u64, from: &[u8]) -> Step;
    /// Takes a line for the log.
    fn remark(&mut self, text: String);
}

/// Why an instruction cannot be carried out.
#[derive(Debug)]
enum Trap {
    Memory(Stop),
    /// The text goes on from the instruction's.
    Exception(ExceptionCode, String),
}

impl Trap {
    fn illegal(reason: impl Into<String>) -> Self {
        Self::Exception(ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION, reason.into())
    }
}

impl From<Stop> for Trap {
    fn from(stop: Stop) -> Self {
        Self::Memory(stop)
    }
}

/// Bits `high` down to `low`, as AMD's manuals write a field.
const fn bits(word: u32, high: u32, low: u32) -> u32 {
    word << (31 - high) >> (31 - high + low)
}
