//! The types of `hsa.h`, `hsa_ext_amd.h` and `hsa_ven_amd_loader.h`, as of ROCm 7.2.
//!
//! Each item names its C counterpart, and `tests/headers.rs` has a C compiler compare the two. What
//! the GPU reads too, such as a signal or a queue, is in [`kfd_sys::aql`].

mod attributes;
#[allow(unsafe_code)]
mod structures;
mod values;

pub(crate) use attributes::*;
pub(crate) use structures::*;
pub(crate) use values::*;

/// Every expression in C whose value this module relies on, with that value.
#[cfg(test)]
pub(crate) fn claims() -> Vec<(String, u64)> {
    [
        structures::layouts(),
        attributes::constants(),
        values::constants(),
    ]
    .concat()
}
