//! Following every thread of the program, and turning their stops into records.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::capture::Capture;
use super::output::Output;
use super::ptrace::{self, Stop};
use super::record::{Call, Cause, Device, Outcome, Record, Snapshot};
use super::tracee::{Runtimes, Tracee};
use super::{queues, signals};
use crate::diagnosis::trace::Analysis;

/// How long a queue is watched, to tell a slow one from a stuck one.
const WATCH: Duration = Duration::from_millis(200);
/// One Ctrl-C reaches the tracer and every process. Within this time they count as one.
const SAME_INTERRUPT: Duration = Duration::from_secs(1);
/// A thread that is stuck in the driver cannot be killed. After this long it is left.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Thread {
    /// Looked up at its first call to the GPU.
    pid: Option<i32>,
    /// The call that it is in, and the kernel log's position when that began.
    call: Option<(Call, u64)>,
}

pub(super) struct Engine<'a> {
    program: Pid,
    capture: Capture,
    analysis: &'a mut Analysis,
    output: &'a mut Output,
    threads: BTreeMap<Pid, Thread>,
    /// The processes that have a `Process` record, and have not ended.
    introduced: BTreeSet<i32>,
    runtimes: Runtimes,
    outcome: Option<Outcome>,
    interrupted: Option<Instant>,
    killed: Option<Instant>,
}

impl<'a> Engine<'a> {
    pub(super) fn new(
        program: Pid,
        capture: Capture,
        analysis: &'a mut Analysis,
        output: &'a mut Output,
    ) -> Self {
        Self {
            program,
            capture,
            analysis,
            output,
            threads: BTreeMap::from([(program, Thread::default())]),
            introduced: BTreeSet::new(),
            runtimes: Runtimes::default(),
            outcome: None,
            interrupted: None,
            killed: None,
        }
    }

    /// Returns when the program and all its descendants have ended.
    pub(super) fn run(mut self, timeout: Option<Duration>) -> Outcome {
        let started = Instant::now();
        signals::listen();
        loop {
            let stop = ptrace::wait();
            if let Some(caught) = signals::caught() {
                self.relay(&caught);
            }
            match stop {
                Ok((tid, stop)) => self.handle(tid, stop),
                Err(Errno::EINTR) => {}
                Err(_) => break,
            }
            if signals::ticked() {
                self.output.flush();
                match self.killed {
                    None if timeout.is_some_and(|limit| started.elapsed() >= limit) => {
                        self.expire()
                    }
                    Some(when) if when.elapsed() >= TIME_TO_DIE => break,
                    _ => {}
                }
            }
        }
        for thread in mem::take(&mut self.threads).into_values() {
            self.abandon(thread);
        }
        let outcome = self.outcome.unwrap_or(Outcome::TimedOut);
        self.emit(Record::End(outcome));
        outcome
    }

    fn handle(&mut self, tid: Pid, stop: Stop) {
        self.threads.entry(tid).or_default();
        match stop {
            Stop::Ended(outcome) => {
                self.forget(tid);
                if tid == self.program {
                    self.outcome.get_or_insert(outcome);
                }
            }
            // It was born while the others were being killed, or has not died yet.
            _ if self.killed.is_some() => _ = kill(tid, Signal::SIGKILL),
            Stop::Entry { number, arguments } => self.enter(tid, number, arguments),
            Stop::Exit(result) => self.leave(tid, result),
            Stop::Exec { former } => {
                self.forget(former);
                self.forget(tid);
                self.threads.insert(tid, Thread::default());
                ptrace::resume(tid, 0);
            }
            Stop::Signal(signal) => {
                // Now, while the process still has its memory.
                if self.introduced.contains(&tid.as_raw())
                    && signals::INTERRUPTS.iter().any(|&s| s as i32 == signal)
                {
                    self.interrupt();
                }
                ptrace::resume(tid, signal);
            }
            Stop::Suspended => ptrace::await_continue(tid),
            Stop::Other => ptrace::resume(tid, 0),
        }
    }

    fn enter(&mut self, tid: Pid, number: i64, arguments: [u64; 6]) {
        let tracee = Tracee(tid);
        let Some(mut call) = self.capture.begin(tracee, number, arguments) else {
            return ptrace::resume(tid, 0);
        };
        let thread = self.threads.entry(tid).or_default();
        call.pid = *thread.pid.get_or_insert_with(|| tracee.process_id());
        // It may have used a render node for graphics before it loaded ROCm.
        let opens_kfd = call.device == Device::Kfd && call.fd.is_none();
        if self.introduced.insert(call.pid) || opens_kfd {
            let process = tracee.describe(call.pid, &mut self.runtimes);
            self.emit(Record::Process(process));
        }
        if self.output.is_synchronous() {
            let mut begun = call.clone();
            Capture::follow_pointers(tracee, &mut begun);
            self.emit(Record::Begin(begun));
        }
        let mark = self.capture.mark_log();
        call.time_ns = self.capture.now();
        self.threads.entry(tid).or_default().call = Some((call, mark));
        ptrace::await_exit(tid);
    }

    fn leave(&mut self, tid: Pid, result: i64) {
        let Some((mut call, mark)) = self.threads.get_mut(&tid).and_then(|t| t.call.take()) else {
            return ptrace::resume(tid, 0);
        };
        self.capture.finish(Tracee(tid), &mut call, result);
        let notable = call.refusal().is_some() || self.analysis.reports_exception(&call);
        // Of a call that it does not have, a driver has nothing to say.
        if notable && call.error() != Some(kfd_thunk::Errno::ENOTTY) {
            call.log = self.capture.log_since(mark);
        }
        if notable && self.output.is_shared() {
            // Its line goes out ahead of whatever the program says about it.
            self.emit(Record::Call(call));
            self.output.flush();
            ptrace::resume(tid, 0);
        } else {
            ptrace::resume(tid, 0);
            self.emit(Record::Call(call));
        }
    }

    /// A process's first thread is reported last, so its end is the process's.
    fn forget(&mut self, tid: Pid) {
        if let Some(thread) = self.threads.remove(&tid) {
            self.abandon(thread);
        }
        if self.introduced.remove(&tid.as_raw()) {
            self.emit(Record::Gone(tid.as_raw()));
        }
    }

    fn abandon(&mut self, thread: Thread) {
        if let Some((call, _)) = thread.call {
            self.emit(Record::Call(call));
        }
    }

    /// A signal to the tracer is meant for the program, or else for what it has left running.
    fn relay(&mut self, caught: &signals::Caught) {
        if signals::INTERRUPTS.contains(&caught.signal) {
            self.interrupt();
        }
        if self.outcome.is_some() {
            let processes = self.threads.keys().map(|&tid| Tracee(tid).process_id());
            for pid in processes.collect::<BTreeSet<_>>() {
                _ = kill(Pid::from_raw(pid), caught.signal);
            }
        } else if !caught.from_terminal {
            _ = kill(self.program, caught.signal);
        }
    }

    fn interrupt(&mut self) {
        if self
            .interrupted
            .is_none_or(|when| when.elapsed() > SAME_INTERRUPT)
        {
            self.snapshot(Cause::Interrupt);
            self.interrupted = Some(Instant::now());
        }
    }

    fn expire(&mut self) {
        self.snapshot(Cause::Timeout);
        self.outcome.get_or_insert(Outcome::TimedOut);
        self.killed = Some(Instant::now());
        for &tid in self.threads.keys() {
            _ = kill(tid, Signal::SIGKILL);
        }
    }

    fn snapshot(&mut self, cause: Cause) {
        let look = || {
            let states = self.analysis.queues().map(|(pid, queue)| {
                // The first thread may have left, and taken its view of memory with it.
                let threads = self.threads.iter().filter(|(_, t)| t.pid == Some(pid));
                let tid = threads.map(|(&tid, _)| tid).next_back();
                queues::read(Tracee(tid.unwrap_or(Pid::from_raw(pid))), pid, queue)
            });
            states.collect::<Vec<_>>()
        };
        let before = look();
        if !before.is_empty() {
            thread::sleep(WATCH);
        }
        let mut queues = look();
        for (queue, before) in queues.iter_mut().zip(before) {
            // A queue that was empty at first has not been seen to stand still.
            queue.moving = queue.read != before.read || before.read == before.write;
        }
        let now = self.capture.now();
        let calls = self
            .threads
            .values()
            .filter_map(|thread| thread.call.as_ref());
        let blocked = calls.map(|(call, _)| call.blocked(now)).collect();
        let watched_ms = WATCH.as_millis() as u64;
        self.emit(Record::Snapshot(Snapshot {
            cause,
            watched_ms,
            queues,
            blocked,
        }));
        self.output.flush();
    }

    fn emit(&mut self, record: Record) {
        let reason = self.analysis.take(&record);
        self.output.record(&record, reason.as_ref(), self.analysis);
    }
}
