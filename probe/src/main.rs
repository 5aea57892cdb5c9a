//! The `kfdprobe` command.

fn main() -> std::process::ExitCode {
    kfdprobe::main()
}

/// `cross/build` leaves out the unwind tables and the symbols, so a backtrace can have no frames.
/// Saying so here, in place of libgcc, lets LTO drop the standard library's DWARF reader.
#[cfg(no_unwind_tables)]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_each_frame: *const (), _state: *mut ()) -> std::ffi::c_int {
    const END_OF_STACK: std::ffi::c_int = 5;
    END_OF_STACK
}
