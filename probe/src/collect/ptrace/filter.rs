//! The seccomp filter, which decides at which system calls the program stops.
//!
//! A filter sees only registers, so it cannot know whose a descriptor is. It rules out what cannot
//! be a call to the GPU, and everything that it rules out runs at full speed. It is not built with
//! seccompiler, whose filters kill a program of another architecture, such as a 32-bit child.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W,
    SECCOMP_RET_ALLOW as RUN, SECCOMP_RET_TRACE as STOP, sock_filter,
};

/// `AUDIT_ARCH_*`: the ELF machine, 64-bit and little-endian. KFD admits no 32-bit process.
const ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_0000 | libc::EM_X86_64 as u32)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xc000_0000 | libc::EM_AARCH64 as u32)
} else {
    None
};

/// Only x86-64 still has `open`.
#[cfg(target_arch = "x86_64")]
pub(crate) const OPEN: Option<i64> = Some(libc::SYS_open);
#[cfg(not(target_arch = "x86_64"))]
pub(crate) const OPEN: Option<i64> = None;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// `None` on an architecture that cannot be traced.
pub(crate) fn program() -> Option<Vec<sock_filter>> {
    let opening = (libc::O_ACCMODE | libc::O_CREAT) as u32;
    let read_write = libc::O_RDWR as u32;
    let (letter, terminal) = (0xff00, u32::from(b'T') << 8);
    let anonymous = libc::MAP_ANONYMOUS as u32;
    // (call, argument, mask, value, verdict if they match, verdict if not)
    let rules = [
        // KFD ignores a request's letter, so only the terminal's, which are common, are let by.
        (Some(libc::SYS_ioctl), 1, letter, terminal, RUN, STOP),
        (Some(libc::SYS_mmap), 3, anonymous, 0, STOP, RUN),
        (Some(libc::SYS_openat), 2, opening, read_write, STOP, RUN),
        (OPEN, 1, opening, read_write, STOP, RUN),
    ];
    let mut program = vec![
        load(ARCHITECTURE),
        equal(ARCH?, 1, 0),
        ret(RUN),
        load(NUMBER),
    ];
    for (call, argument, mask, value, matching, otherwise) in rules {
        let Some(call) = call else { continue };
        program.extend([
            equal(call as u32, 0, 5),
            load(ARGUMENTS + 8 * argument),
            instruction(BPF_ALU | BPF_AND | BPF_K, mask),
            equal(value, 0, 1),
            ret(matching),
            ret(otherwise),
        ]);
    }
    program.push(ret(RUN));
    Some(program)
}

fn instruction(code: u32, k: u32) -> sock_filter {
    let (code, jt, jf) = (code as u16, 0, 0);
    sock_filter { code, jt, jf, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// Skips `jt` instructions if the loaded word is `value`, and otherwise `jf`.
fn equal(value: u32, jt: u8, jf: u8) -> sock_filter {
    let (code, k) = ((BPF_JMP | BPF_JEQ | BPF_K) as u16, value);
    sock_filter { code, jt, jf, k }
}

fn ret(verdict: u32) -> sock_filter {
    instruction(BPF_RET | BPF_K, verdict)
}
