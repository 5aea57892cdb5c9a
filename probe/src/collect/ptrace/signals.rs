//! The tracer's own signals. Handlers only take note, and end the wait with `EINTR`.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::{mem, process, ptr};

use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal, Signal::*};
use nix::unistd::{Pid, getpgid, getpgrp};

/// The signals that are meant for the program.
const RELAYED: [Signal; 8] = [
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT,
];

/// A signal that comes just before a wait is noticed no later than this.
const TICK: libc::timeval = libc::timeval {
    tv_sec: 0,
    tv_usec: 100_000,
};

const NOBODY: i32 = -1;
const KERNEL: i32 = -2;

static TICKED: AtomicBool = AtomicBool::new(false);
/// By signal number, who has sent it since the last look.
static SENDERS: [AtomicI32; 32] = [const { AtomicI32::new(NOBODY) }; 32];
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sent {
    pub signal: Signal,
    /// `None` for the kernel, which speaks for the terminal.
    pub sender: Option<Pid>,
}

impl Sent {
    pub(crate) fn of(info: &libc::siginfo_t) -> Option<Self> {
        Some(Self::new(info.si_signo.try_into().ok()?, sender(info)))
    }

    /// A key signals the whole job. A hang-up may go to the session's leader alone.
    pub(crate) fn is_by_key(self) -> bool {
        self.sender.is_none() && matches!(self.signal, SIGINT | SIGQUIT | SIGTSTP)
    }

    /// Whether a process is known to have got it along with the tracer.
    pub(crate) fn has_reached(self, pid: Pid) -> bool {
        self.is_by_key() && getpgid(Some(pid)) == Ok(getpgrp())
    }

    fn new(signal: Signal, sender: i32) -> Self {
        let sender = (sender != KERNEL).then(|| Pid::from_raw(sender));
        Self { signal, sender }
    }
}

fn sender(info: &libc::siginfo_t) -> i32 {
    match info.si_code {
        libc::SI_KERNEL => KERNEL,
        // SAFETY: the kernel has written the whole union, and this member is an integer.
        _ => unsafe { info.si_pid() }.max(0),
    }
}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let set = |signal: c_int, sender| SENDERS[signal as usize].store(sender, Relaxed);
    match signal {
        libc::SIGALRM => return TICKED.store(true, Relaxed),
        // Each cancels the other, as in the kernel.
        libc::SIGTSTP => set(libc::SIGCONT, NOBODY),
        libc::SIGCONT => set(libc::SIGTSTP, NOBODY),
        _ => {}
    }
    // SAFETY: the kernel passes a valid `siginfo_t` to a handler that has `SA_SIGINFO`.
    set(signal, sender(unsafe { &*info }));
}

fn catch(signal: Signal) {
    let handler = SigHandler::SigAction(note);
    let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler only stores to atomics.
    _ = unsafe { signal::sigaction(signal, &action) };
    _ = SigSet::from(signal).thread_unblock();
}

/// To be called after the fork, so that the program inherits none of this.
pub(crate) fn listen() {
    RELAYED.into_iter().chain([SIGALRM]).for_each(catch);
    let timer = libc::itimerval {
        it_interval: TICK,
        it_value: TICK,
    };
    let old = ptr::null::<libc::itimerval>();
    // SAFETY: `timer` outlives the call, and the old value may be null.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, old) };
}

pub(crate) fn ticked() -> bool {
    TICKED.swap(false, Relaxed)
}

pub(crate) fn caught() -> impl Iterator<Item = Sent> {
    RELAYED.into_iter().filter_map(|signal| {
        let slot = &SENDERS[signal as usize];
        (slot.load(Relaxed) != NOBODY).then(|| Sent::new(signal, slot.swap(NOBODY, Relaxed)))
    })
}

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor sees what was inherited.
// SAFETY: the section holds pointers to C functions, and this one needs nothing of the runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn read_disposition() {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
        let handler = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &raw mut action);
            action.sa_sigaction
        };
        PIPE_WAS_IGNORED.store(handler == libc::SIG_IGN, Relaxed);
    }
    read_disposition
};

/// Makes SIGPIPE what it was when this process was started.
pub(crate) fn restore_pipe() {
    if !PIPE_WAS_IGNORED.load(Relaxed) {
        act_by_default(libc::SIGPIPE);
    }
}

fn act_by_default(signal: i32) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Stops this process as Ctrl-Z would have, and returns when it is continued.
pub(crate) fn suspend() {
    act_by_default(libc::SIGTSTP);
    _ = signal::raise(SIGTSTP);
    catch(SIGTSTP);
}

/// Ends this process as the program ended, but leaves no core to overwrite the program's.
pub(crate) fn die_by(signal: i32) -> ! {
    _ = nix::sys::prctl::set_dumpable(false);
    _ = SigSet::all().thread_unblock();
    act_by_default(signal);
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };
    process::exit(128 + signal)
}

#[test]
fn only_a_key_has_reached_the_rest_of_the_job() {
    assert!(Sent::new(SIGINT, KERNEL).has_reached(Pid::this()));
    assert!(!Sent::new(SIGINT, KERNEL).has_reached(Pid::from_raw(i32::MAX)));
    assert!(!Sent::new(SIGINT, 1).has_reached(Pid::this()));
    assert!(!Sent::new(SIGHUP, KERNEL).has_reached(Pid::this()));
}
