//! Every function that AMD's library of ROCm 7.2 exports, which includes those of earlier releases.

#![allow(unsafe_code)]

/// Each function with its C arguments, and its work. That is usually a method of `Runtime`.
macro_rules! supported {
    ($runtime:ident; $($name:ident($($argument:ident: $type:ty),*) = $work:expr;)*) => {
        $(kfd_boundary::export!($name($($argument: $type),*) -> Status
            = crate::runtime::runtime().and_then(|$runtime| $work));)*

        /// Each function, with the sizes of its arguments.
        #[cfg(test)]
        pub(super) const SUPPORTED: &[(&str, &[usize])] =
            &[$((stringify!($name), &[$(size_of::<$type>()),*])),*];
    };
}

mod amd;
mod left_out;
mod loader;
mod standard;
mod statusless;

#[cfg(test)]
pub(crate) use left_out::LEFT_OUT;
pub(crate) use loader::LOADER;

use crate::abi::Status;
use crate::boundary::Ptr;
use crate::{runtime, status};

// These three need no open runtime.
kfd_boundary::export!(hsa_init() -> Status = runtime::init());
kfd_boundary::export!(hsa_shut_down() -> Status = runtime::shut_down());
kfd_boundary::export!(hsa_status_string(code: Status, text: Ptr<*const u8>) -> Status
    = status::status_string(code, text));

/// Each function that works, with the sizes of its arguments.
#[cfg(test)]
pub(crate) fn supported() -> Vec<(&'static str, &'static [usize])> {
    let own: &[(&str, &[usize])] = &[
        ("hsa_init", &[]),
        ("hsa_shut_down", &[]),
        ("hsa_status_string", &[4, 8]),
    ];
    [
        own,
        standard::SUPPORTED,
        amd::SUPPORTED,
        &statusless::supported(),
        loader::SUPPORTED,
    ]
    .concat()
}
