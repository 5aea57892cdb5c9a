//! An interpreter for gfx11 compute kernels, and the firmware's part in launching them.
//!
//! A model of a GPU makes a [`Dispatch`] of each AQL dispatch packet, and gives it turns until it is
//! done. The dispatch reaches memory and raises interrupts through the model's [`Bus`].
//! [`disassemble`] shows how an instruction is understood:
//!
//! ```
//! let (text, length) = kfd_shader::disassemble(&[0xd503_0100, 0x4002_0501], 32).unwrap();
//! assert_eq!((&*text, length), ("v_add_f32_e64 v0, |v1|, -v2", 2));
//! ```
//!
//! It was written from AMD's manual, and has never been compared with a GPU. `docs/shaders.md` says
//! what it models and how it is checked.

mod bus;
mod code;
mod decode;
mod dispatch;
mod execute;
mod float;
mod grid;
mod instruction;
mod isa;
mod launch;
mod text;
mod wave;

pub use bus::{Bus, Client, Fault};
pub use dispatch::{Dispatch, Gpu, Progress, Queue, Stop, TrapHandler};
pub use text::disassemble;

/// What registers and LDS hold before they are written. On hardware it is the last wave's data.
const LEFTOVER: u32 = 0xbaad_f00d;

/// Bits `high` down to `low`, as AMD's manuals write a field.
const fn bits(word: u32, high: u32, low: u32) -> u32 {
    word << (31 - high) >> (31 - high + low)
}

const fn bit(word: u32, index: u32) -> bool {
    word >> index & 1 != 0
}

const fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

/// The positions of a mask's ones, from the lowest.
fn ones(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}
