//! The types of `hsakmttypes.h`. The header packs everything to 4 bytes.
//!
//! Each item names its C counterpart, and `tests/headers.rs` has a C compiler compare the two.

#[allow(unsafe_code)]
mod structures;
mod values;

pub(crate) use structures::*;
pub(crate) use values::*;

/// Every expression in C whose value this module relies on, with that value.
#[cfg(test)]
pub(crate) fn claims() -> Vec<(String, u64)> {
    [
        structures::layouts(),
        values::constants(),
        values::bit_fields(),
    ]
    .concat()
}
