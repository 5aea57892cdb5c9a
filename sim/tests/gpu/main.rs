//! What the simulated GPU does with packets that reach it through the door, with no thunk between.

mod elf;
mod faults;
mod rig;
mod shaders;
