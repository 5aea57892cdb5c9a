//! Kernels and copies that reach the simulated GPU through the door, with no thunk between.

mod elf;
mod faults;
mod rig;
mod shaders;
