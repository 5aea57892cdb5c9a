//! Whoever signals the tracer means the program, which is to get the signal exactly once.
//!
//! A signal to the whole job reaches both, and the tracer cannot tell it from one for itself alone.
//! So it waits a moment to see whether the program gets the same signal from the same sender.

use std::mem;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGCONT, SIGTSTP};

use super::signals::Sent;

/// How long a program may take over Ctrl-Z. A later stop is someone else's doing.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Relay {
    /// Each with whether a tick has passed since.
    owed: Vec<(Sent, bool)>,
    asked_to_stop: Option<Instant>,
}

impl Relay {
    /// The tracer has got a signal. What a traced process sends has reached whom it was meant for.
    pub(crate) fn caught(&mut self, sent: Sent, from_inside: bool) {
        if let SIGTSTP | SIGCONT = sent.signal {
            self.asked_to_stop = (sent.signal == SIGTSTP).then(Instant::now);
            self.owed
                .retain(|(owed, _)| !matches!(owed.signal, SIGTSTP | SIGCONT));
        }
        if !sent.is_by_key() && !from_inside && self.owed.iter().all(|(owed, _)| *owed != sent) {
            self.owed.push((sent, false));
        }
    }

    pub(crate) fn owes(&self) -> bool {
        !self.owed.is_empty()
    }

    /// The program has got a signal.
    pub(crate) fn delivered(&mut self, sent: Sent) {
        self.owed.retain(|(owed, _)| *owed != sent);
    }

    /// The signals to pass on at this tick, which is their second. Between the two, every thread
    /// has been served. So a copy that was not seen is still pending, and another merges with it.
    pub(crate) fn due(&mut self) -> impl Iterator<Item = Signal> {
        let due = self.owed.extract_if(.., |(_, old)| mem::replace(old, true));
        due.map(|(sent, _)| sent.signal)
    }

    /// Whether the tracer should stop too, given that the program has. It does so only if it was
    /// asked, since whoever stops the program alone will continue the program alone.
    pub(crate) fn follows_stop(&mut self) -> bool {
        (self.asked_to_stop.take()).is_some_and(|at| at.elapsed() < TIME_TO_STOP)
    }
}
