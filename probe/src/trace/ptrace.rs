//! The stops of a seized thread, and the ways to end them.
//!
//! Signals are plain numbers here, because `nix` has no names for the real-time ones.

#![allow(unsafe_code)]

use std::mem;

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::record::Outcome;

pub(super) enum Stop {
    /// The filter has picked out a call, which has not been made yet.
    Entry {
        number: i64,
        arguments: [u64; 6],
    },
    /// The call has returned this: a negative errno, if it failed.
    Exit(i64),
    /// The process has a new image. The thread that made the call had this id.
    Exec {
        former: Pid,
    },
    /// A signal is about to be delivered.
    Signal(i32),
    /// Job control has stopped the process.
    Suspended,
    /// A fork, a new thread's first stop, or a thread that was killed while it was stopped.
    Other,
    Ended(Outcome),
}

/// The next stop of any thread. `ECHILD` means that none is left.
pub(super) fn wait() -> Result<(Pid, Stop), Errno> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let tid = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::__WALL) })?;
    let tid = Pid::from_raw(tid);
    if libc::WIFEXITED(status) {
        return Ok((tid, Stop::Ended(Outcome::Exited(libc::WEXITSTATUS(status)))));
    }
    if libc::WIFSIGNALED(status) {
        return Ok((tid, Stop::Ended(Outcome::Killed(libc::WTERMSIG(status)))));
    }
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_SECCOMP, _) => system_call(tid),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => system_call(tid),
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => {
            let former = ptrace::getevent(tid).map_or(tid, |id| Pid::from_raw(id as i32));
            Stop::Exec { former }
        }
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Suspended,
        _ => Stop::Other,
    };
    Ok((tid, stop))
}

fn system_call(tid: Pid) -> Stop {
    // SAFETY: the structure is all integers, so zeros are valid and so is every member of its
    // union. The kernel writes no more than the size that it is given.
    unsafe {
        let mut info: libc::ptrace_syscall_info = mem::zeroed();
        let size = size_of_val(&info);
        libc::ptrace(
            libc::PTRACE_GET_SYSCALL_INFO,
            tid.as_raw(),
            size,
            &raw mut info,
        );
        match info.op {
            libc::PTRACE_SYSCALL_INFO_SECCOMP => Stop::Entry {
                number: info.u.seccomp.nr as i64,
                arguments: info.u.seccomp.args,
            },
            libc::PTRACE_SYSCALL_INFO_EXIT => Stop::Exit(info.u.exit.sval),
            _ => Stop::Other,
        }
    }
}

// These fail only if the thread has been killed meanwhile, which the next wait reports.

/// Lets a thread run on, with this signal or with 0.
pub(super) fn resume(tid: Pid, signal: i32) {
    // SAFETY: the request takes no pointer.
    unsafe { libc::ptrace(libc::PTRACE_CONT, tid.as_raw(), 0usize, signal as usize) };
}

/// Lets a thread make its call, and stops it on the way out.
pub(super) fn await_exit(tid: Pid) {
    _ = ptrace::syscall(tid, None);
}

/// Leaves a thread stopped until it gets SIGCONT, as it would be untraced.
pub(super) fn await_continue(tid: Pid) {
    // SAFETY: the request takes no pointer.
    unsafe { libc::ptrace(libc::PTRACE_LISTEN, tid.as_raw(), 0usize, 0usize) };
}
