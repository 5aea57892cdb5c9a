//! The tracer's own signals. Handlers only take note, and end the wait with `EINTR`.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::{process, ptr};

use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

/// The signals with which a person or a supervisor ends a program.
pub(super) const INTERRUPTS: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

/// A signal that comes just before a wait is noticed no later than this.
const TICK: libc::timeval = libc::timeval {
    tv_sec: 0,
    tv_usec: 100_000,
};

static TICKED: AtomicBool = AtomicBool::new(false);
/// The last signal, negated if a terminal sent it.
static CAUGHT: AtomicI32 = AtomicI32::new(0);

pub(super) struct Caught {
    pub signal: Signal,
    /// A terminal signals the whole job, so the program has it too.
    pub from_terminal: bool,
}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to a handler that has `SA_SIGINFO`.
    let from_kernel = unsafe { (*info).si_code } == libc::SI_KERNEL;
    match signal {
        libc::SIGALRM => TICKED.store(true, Relaxed),
        _ => CAUGHT.store(if from_kernel { -signal } else { signal }, Relaxed),
    }
}

/// To be called after the fork, so that the program inherits none of this.
pub(super) fn listen() {
    let action = SigAction::new(
        SigHandler::SigAction(note),
        SaFlags::empty(),
        SigSet::empty(),
    );
    let others = [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];
    for signal in INTERRUPTS.into_iter().chain(others) {
        // SAFETY: the handler only stores to atomics.
        _ = unsafe { signal::sigaction(signal, &action) };
    }
    _ = SigSet::from(Signal::SIGALRM).thread_unblock();
    let timer = libc::itimerval {
        it_interval: TICK,
        it_value: TICK,
    };
    // SAFETY: `timer` outlives the call, and the old value may be null.
    unsafe {
        libc::syscall(
            libc::SYS_setitimer,
            libc::ITIMER_REAL,
            &timer,
            ptr::null::<u8>(),
        )
    };
}

pub(super) fn ticked() -> bool {
    TICKED.swap(false, Relaxed)
}

pub(super) fn caught() -> Option<Caught> {
    let number = CAUGHT.swap(0, Relaxed);
    let signal = Signal::try_from(number.abs()).ok()?;
    Some(Caught {
        signal,
        from_terminal: number < 0,
    })
}

/// Ends this process as the program ended, but leaves no core to overwrite the program's.
pub(super) fn die_by(signal: i32) -> ! {
    _ = nix::sys::prctl::set_dumpable(false);
    _ = SigSet::all().thread_unblock();
    // SAFETY: the default action runs no code of ours, and neither call takes a pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    process::exit(128 + signal)
}
