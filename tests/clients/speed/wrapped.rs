//! Runs `kfd-test barrier` from a Rust `main`. What it adds to the C program's start-up is the cost
//! of Rust's runtime, which no library can remove.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn c_main(count: c_int, arguments: *const *const c_char) -> c_int;
}

fn main() {
    let arguments = [c"kfd-test".as_ptr(), c"barrier".as_ptr()];
    // SAFETY: it reads only these two strings.
    std::process::exit(unsafe { c_main(2, arguments.as_ptr()) });
}
