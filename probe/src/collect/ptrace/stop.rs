//! The stops of a seized thread, and the ways to end them.
//!
//! Signals are plain numbers here, because `nix` has no names for the real-time ones.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::signals::Sent;
use crate::model::trace::Outcome;

pub(crate) enum Stop {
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

/// In a burst of calls the next stop comes within this time, and sleeping would cost more.
const SPIN: Duration = Duration::from_micros(60);
/// The most waits in a row that go without a spin, after spins that were in vain.
const MOST_BACKOFF: u32 = 1024;

#[derive(Default)]
pub(crate) struct Stops {
    /// The statuses that have not been looked at yet.
    collected: VecDeque<(Pid, i32)>,
    /// How many waits the last vain spin cost their spin, and how many of those are left.
    backoff: u32,
    backoff_left: u32,
}

impl Stops {
    pub(crate) fn all_served(&self) -> bool {
        self.collected.is_empty()
    }

    /// The next stop of any thread. `ECHILD` means that none is left, and `EIO` that the kernel
    /// cannot describe a call.
    ///
    /// The kernel always reports the youngest thread that is ready, so a few busy ones would starve
    /// the rest. If there are `several`, all that are ready are served before any is served again.
    pub(crate) fn next(&mut self, several: bool) -> Result<(Pid, Stop), Errno> {
        let (tid, status) = match self.collected.pop_front() {
            Some(collected) => collected,
            None => {
                let first = self.spin().unwrap_or_else(|| wait(0))?;
                while several
                    && let Ok((tid, status)) = wait(libc::WNOHANG)
                    && tid.as_raw() != 0
                {
                    self.collected.push_back((tid, status));
                }
                first
            }
        };
        // A thread that is reported again was killed at this stop.
        if libc::WIFSTOPPED(status) && self.collected.iter().any(|&(other, _)| other == tid) {
            return self.next(several);
        }
        Ok((tid, stop(tid, status)?))
    }

    /// Polls for a stop. That is in vain if the program is busy with something else, or needs this
    /// processor, so each miss doubles the time until the next try.
    fn spin(&mut self) -> Option<Result<(Pid, i32), Errno>> {
        if self.backoff_left > 0 {
            self.backoff_left -= 1;
            return None;
        }
        let started = Instant::now();
        while started.elapsed() < SPIN {
            let status = wait(libc::WNOHANG);
            if !status.is_ok_and(|(tid, _)| tid.as_raw() == 0) {
                self.backoff /= 2;
                return Some(status);
            }
        }
        self.backoff = (2 * self.backoff + 1).min(MOST_BACKOFF);
        self.backoff_left = self.backoff;
        None
    }
}

fn wait(flags: i32) -> Result<(Pid, i32), Errno> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let tid = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | flags) })?;
    Ok((Pid::from_raw(tid), status))
}

fn stop(tid: Pid, status: i32) -> Result<Stop, Errno> {
    if libc::WIFEXITED(status) {
        return Ok(Stop::Ended(Outcome::Exited(libc::WEXITSTATUS(status))));
    }
    if libc::WIFSIGNALED(status) {
        return Ok(Stop::Ended(Outcome::Killed(libc::WTERMSIG(status))));
    }
    Ok(match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_SECCOMP, _) => system_call(tid)?,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => system_call(tid)?,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => {
            let former = ptrace::getevent(tid).map_or(tid, |id| Pid::from_raw(id as i32));
            Stop::Exec { former }
        }
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Suspended,
        _ => Stop::Other,
    })
}

/// The signal at which a thread has stopped, with its sender.
pub(crate) fn signal(tid: Pid) -> Option<Sent> {
    Sent::of(&ptrace::getsiginfo(tid).ok()?)
}

fn system_call(tid: Pid) -> Result<Stop, Errno> {
    // SAFETY: the structure is all integers, so zeros are valid and so is every member of its
    // union. The kernel writes no more than the size that it is given.
    unsafe {
        let mut info: libc::ptrace_syscall_info = mem::zeroed();
        let (request, size) = (libc::PTRACE_GET_SYSCALL_INFO, size_of_val(&info));
        let result = libc::ptrace(request, tid.as_raw(), size, &raw mut info);
        if Errno::result(result) == Err(Errno::EIO) {
            return Err(Errno::EIO);
        }
        Ok(match info.op {
            libc::PTRACE_SYSCALL_INFO_SECCOMP => Stop::Entry {
                number: info.u.seccomp.nr as i64,
                arguments: info.u.seccomp.args,
            },
            libc::PTRACE_SYSCALL_INFO_EXIT => Stop::Exit(info.u.exit.sval),
            _ => Stop::Other,
        })
    }
}

// These fail only if the thread has been killed meanwhile, which the next wait reports.

/// Lets a thread run on, with this signal or with 0.
pub(crate) fn resume(tid: Pid, signal: i32) {
    // SAFETY: the request takes no pointer.
    unsafe { libc::ptrace(libc::PTRACE_CONT, tid.as_raw(), 0usize, signal as usize) };
}

/// Lets a thread make its call, and stops it on the way out.
pub(crate) fn await_exit(tid: Pid) {
    _ = ptrace::syscall(tid, None);
}

/// Leaves a thread stopped until it gets SIGCONT, as it would be untraced.
pub(crate) fn await_continue(tid: Pid) {
    // SAFETY: the request takes no pointer.
    unsafe { libc::ptrace(libc::PTRACE_LISTEN, tid.as_raw(), 0usize, 0usize) };
}
