//! What a stream's unfinished kernels use.
//!
//! A batch gives each submission a signal and lists of its own, which costs allocations. A stream
//! has one submitter and runs in order, so here every submission counts one signal down, and what
//! they use is kept in rings.

use std::collections::VecDeque;
use std::mem;

use super::recording::Replay;
use crate::printf::Outputs;
use crate::{Buffer, Kernel, Launch, Memory, Queue, Result, Signal};

const ARGUMENT_BYTES: usize = 1 << 20;
/// So that no cache line has the arguments of two launches.
const LINE: usize = 64;

/// What a submission ran, which holds all that it uses.
#[expect(dead_code, reason = "it is only there to be dropped")]
pub(super) enum Work {
    Launch(Launch),
    Replay(Replay),
}

pub(super) struct Backlog {
    /// Minus the number of submissions that have completed. It raises no interrupt.
    counter: Signal,
    /// First, so that it is printed before what a destructor prints.
    pub printed: Outputs,
    submissions: VecDeque<Submission>,
    arguments: Buffer,
    /// The part of that ring which is in use, in a count of bytes that never wraps.
    used: (usize, usize),
    /// Where the arguments of the submission that has yet to be added end.
    open_end: usize,
}

struct Submission {
    _work: Work,
    arguments_end: usize,
}

impl Backlog {
    /// With the room that wrapping wastes, anything larger might never fit.
    pub(super) const LARGEST_ARGUMENTS: usize = ARGUMENT_BYTES / 4;

    pub(super) fn new(queue: &Queue) -> Result<Self> {
        let gpu = queue.gpu();
        Ok(Self {
            counter: gpu.signal_in(Memory::CONTROL, None, 0)?,
            submissions: VecDeque::with_capacity(queue.capacity()),
            printed: Outputs::default(),
            arguments: gpu.alloc(Memory::ARGUMENTS, ARGUMENT_BYTES)?,
            used: (0, 0),
            open_end: 0,
        })
    }

    /// The signal for a submission's last packet to complete.
    pub(super) fn counter(&self) -> u64 {
        self.counter.handle()
    }

    /// How many submissions there have been.
    pub(super) fn submitted(&self) -> u64 {
        self.printed.submission
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.submissions.is_empty()
    }

    /// Where arguments can go, if there is room for them.
    #[inline(always)]
    pub(super) fn place_for(&self, kernel: &Kernel) -> Option<usize> {
        let (bytes, mask) = (
            kernel.signature().room,
            LINE.max(kernel.info().argument_alignment as usize) - 1,
        );
        let mut start = (self.used.1 + mask) & !mask;
        if start % ARGUMENT_BYTES + bytes > ARGUMENT_BYTES {
            start = start.next_multiple_of(ARGUMENT_BYTES);
        }
        (start + bytes - self.used.0 <= ARGUMENT_BYTES).then_some(start)
    }

    /// Writes whole words there, and returns their address.
    #[inline(always)]
    pub(super) fn put_arguments(&mut self, place: usize, arguments: &[u8]) -> Result<u64> {
        self.open_end = place + arguments.len();
        let offset = place % ARGUMENT_BYTES;
        (self.arguments.window()?).write_words(offset, arguments.as_chunks().0)?;
        Ok(self.arguments.address() + offset as u64)
    }

    /// Takes charge of a submission that has been published.
    #[inline(always)]
    pub(super) fn add(&mut self, work: Work) {
        self.used.1 = self.open_end;
        self.printed.submission += 1;
        self.submissions.push_back(Submission {
            _work: work,
            arguments_end: self.open_end,
        });
    }

    /// Lets go of what completed submissions used.
    pub(super) fn reap(&mut self) -> Result<()> {
        let completed = self.counter.load()?.unsigned_abs();
        let oldest = self.submitted() - self.submissions.len() as u64;
        for number in oldest..completed {
            let Some(submission) = self.submissions.pop_front() else {
                break;
            };
            self.printed.finish(number);
            self.used.0 = submission.arguments_end;
            if self.submissions.is_empty() {
                self.rewind();
            }
        }
        Ok(())
    }

    /// Starts the empty rings again, in memory that is already in the caches.
    fn rewind(&mut self) {
        (self.used, self.open_end) = ((0, 0), 0);
        self.submissions.clear();
    }

    /// For a queue that may still be running.
    pub(super) fn leak(&mut self) {
        mem::forget((
            mem::take(&mut self.printed),
            mem::take(&mut self.submissions),
            self.counter.clone(),
            self.arguments.clone(),
        ));
    }
}
