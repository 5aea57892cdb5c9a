//! Where a program's mappings lie.

use std::ptr;

use nix::sys::personality::{self, Persona};

/// No GPU's aperture goes higher.
const APERTURE_END: u64 = 1 << 47;

/// Has `mmap` give the next program addresses that a GPU can have too, as `setarch -L` does.
///
/// With 48-bit addresses it starts at the top, and HIP 7 hands kernels such addresses for
/// `__managed__` variables. Going up, it starts at 2^46. The stack and `brk` stay where they were.
/// A container's seccomp filter usually refuses this.
pub(crate) fn map_inside_the_aperture() -> nix::Result<()> {
    let local = 0u8;
    if ptr::from_ref(&local).addr() as u64 >= APERTURE_END {
        personality::set(personality::get()? | Persona::ADDR_COMPAT_LAYOUT)?;
    }
    Ok(())
}
