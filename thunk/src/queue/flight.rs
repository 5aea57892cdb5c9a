//! Work that has been submitted and has not finished, and what becomes of it when a queue stops.
//!
//! The work of a queue that has stopped is *abandoned*, which is final, and is written on its
//! signals. Work that waits for such a signal is only *blocked*: the CPU or another queue can still
//! make the signal zero. So that is worked out afresh whenever somebody asks.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::status::Status;
use super::work::Uses;
use crate::driver::lock;
use crate::event::{RawEvent, Reset};
use crate::{Error, Gpu, Result, Signal};

pub(super) struct Work {
    /// Only the GPU can change it, so 0 proves that the work is over.
    pub done: Signal,
    /// Where it starts in the ring, in a count that never wraps.
    position: u64,
    uses: Mutex<Uses>,
    /// What it was last found to be blocked by. Its signals are told once for each reason, so that
    /// a store can take one over.
    blocked_by: Mutex<Option<Arc<Error>>>,
}

impl Work {
    pub(super) fn is_over(&self) -> bool {
        self.done.load().is_ok_and(|value| value == 0)
    }

    /// Visits the signals that it is to change.
    fn each_output(&self, mut visit: impl FnMut(&Signal)) {
        lock(&self.uses).outputs().for_each(&mut visit);
        visit(&self.done);
    }

    /// Whether a signal that it waits for is abandoned.
    fn names_abandoned(&self) -> bool {
        (lock(&self.uses).barriers().flatten()).any(Signal::is_abandoned)
    }

    /// The GPU is finished with what it used.
    pub(super) fn release(&self) {
        // Freed outside the lock, since freeing makes system calls.
        let uses = mem::take(&mut *lock(&self.uses));
        drop(uses);
    }
}

/// A queue's hold on its unfinished work.
///
/// It is the queue that holds it, not the [`Completion`](crate::Completion), so forgetting or
/// dropping that, or giving up on a wait, frees nothing.
pub(super) struct InFlight {
    pub status: Arc<Status>,
    /// In the order of the ring.
    list: Mutex<VecDeque<Arc<Work>>>,
    pub gpu: Gpu,
}

impl InFlight {
    pub(super) fn new(gpu: &Gpu, status: Arc<Status>) -> Arc<Self> {
        let (list, gpu) = (Mutex::default(), gpu.clone());
        let this = Arc::new(Self { status, list, gpu });
        let mut queues = lock(&this.queues().all);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&this));
        drop(queues);
        this
    }

    fn queues(&self) -> &Queues {
        &self.gpu.kfd().0.queues
    }

    /// Fails if the GPU is known to have stopped the queue.
    fn check(&self) -> Result<()> {
        self.status.check().and_then(|()| self.gpu.known_fault())
    }

    /// Fails if the queue cannot get through its oldest batch.
    pub(super) fn check_progress(&self) -> Result<()> {
        let oldest = lock(&self.list).iter().find(|w| !w.is_over()).cloned();
        oldest.map_or(Ok(()), |work| work.done.check_prospects())
    }

    /// Takes charge of work that has just been submitted.
    pub(super) fn add(&self, position: u64, done: Signal, uses: Uses) -> Arc<Work> {
        let has_outputs = uses.outputs().next().is_some();
        let work = Arc::new(Work {
            done,
            position,
            uses: Mutex::new(uses),
            blocked_by: Mutex::new(None),
        });
        // First, so that the work is safe even if a tracing subscriber panics in what follows.
        let mut list = lock(&self.list);
        // Another thread may have published after this one, and yet have got here before it.
        let overtaken = (list.iter().rev())
            .take_while(|other| other.position > position)
            .count();
        let index = list.len() - overtaken;
        list.insert(index, work.clone());
        drop(list);

        let hints = &self.queues().hints;
        if work.names_abandoned() {
            hints.fetch_add(1, Ordering::SeqCst);
        }
        // Work that is hopeless from the start may have a sleeper on its signals, or behind it.
        if let Err(reason) = self.check() {
            self.abandon(&reason);
            self.queues().wake_sleepers();
        } else if (has_outputs || overtaken > 0)
            && hints.load(Ordering::SeqCst) > 0
            && work.done.check_prospects().is_err()
        {
            self.queues().wake_sleepers();
        }
        self.reap();
        work
    }

    /// Lets go of the work that has finished.
    pub(super) fn reap(&self) {
        let finished = || lock(&self.list).pop_front_if(|oldest| oldest.is_over());
        while let Some(work) = finished() {
            work.release();
        }
    }

    /// The driver has confirmed that the queue is destroyed.
    pub(super) fn end(&self) {
        // The last chance to describe a trap.
        _ = self.status.check();
        if self.abandon(&Error::QueueDestroyed) {
            self.queues().wake_sleepers();
        }
        let list = mem::take(&mut *lock(&self.list));
        list.iter().for_each(|work| work.release());
    }

    /// Abandons all unfinished work. Returns whether any of it is news.
    fn abandon(&self, reason: &Error) -> bool {
        let mut shared = None;
        for work in lock(&self.list).iter() {
            if !work.done.is_abandoned() && !work.is_over() {
                let reason = shared.get_or_insert_with(|| Arc::new(reason.clone()));
                work.each_output(|signal| signal.abandon(reason));
            }
        }
        if shared.is_some() {
            self.queues().hints.fetch_add(1, Ordering::SeqCst);
        }
        shared.is_some()
    }
}

/// The signals that blocked work is to change, by handle, each with what stopped the first queue.
#[derive(Default)]
struct Blocked(BTreeMap<u64, Arc<Error>>);

impl Blocked {
    /// Why work that was to change the signal will not, as things stand.
    fn reason(&self, signal: &Signal) -> Option<Arc<Error>> {
        let blocked = self.0.get(&signal.handle()).filter(|_| signal.is_held_up());
        signal.abandoned().or_else(|| blocked.cloned())
    }

    /// The reason, if it has a barrier at which every signal is hopeless.
    fn obstacle(&self, work: &Work) -> Option<Arc<Error>> {
        let hopeless =
            |signal: &Signal| (self.reason(signal)).filter(|_| signal.load().is_ok_and(|v| v != 0));
        let uses = lock(&work.uses);
        let mut barriers = uses.barriers();
        barriers.find_map(|barrier| barrier.map(hopeless).reduce(Option::and).flatten())
    }

    /// Adds a queue's work from the first that is blocked. Returns whether any of it is news.
    fn extend(&mut self, queue: &InFlight) -> bool {
        let (mut ahead, mut news) = (None, false);
        for work in lock(&queue.list).iter().filter(|work| !work.is_over()) {
            if let Some(known) = self.reason(&work.done) {
                ahead = Some(known);
                continue;
            }
            ahead = ahead.or_else(|| self.obstacle(work));
            let Some(reason) = &ahead else { continue };
            let before = lock(&work.blocked_by).replace(reason.clone());
            let told = before.is_some_and(|before| Arc::ptr_eq(&before, reason));
            work.each_output(|signal| {
                if !told {
                    signal.hold_up();
                }
                self.0.insert(signal.handle(), reason.clone());
            });
            news = true;
        }
        news
    }
}

/// All of a process's queues, so that one's end can reach whoever waits for its work.
#[derive(Default)]
pub(crate) struct Queues {
    /// Its lock comes before those of any queue.
    all: Mutex<Vec<Weak<InFlight>>>,
    /// Counts hints that some work waits for an abandoned signal. At 0 no work is blocked, and none
    /// is looked at.
    hints: AtomicU64,
    stopped: Mutex<Weak<RawEvent>>,
}

impl Queues {
    /// Fails if work that was to change the signal is abandoned or blocked. Unless a queue has
    /// stopped, this makes no allocation.
    pub(crate) fn check(&self, signal: &Signal) -> Result<()> {
        let all = lock(&self.all);
        let queues = || all.iter().filter_map(Weak::upgrade);
        for queue in queues() {
            if let Err(reason) = queue.check() {
                queue.abandon(&reason);
            }
        }
        let mut blocked = Blocked::default();
        let is_troubled = |queue: Arc<InFlight>| {
            (lock(&queue.list).iter()).any(|work| !work.is_over() && work.names_abandoned())
        };
        match self.hints.load(Ordering::SeqCst) {
            0 => {}
            _ if queues().any(is_troubled) => {
                while queues().fold(false, |news, queue| blocked.extend(&queue) | news) {}
            }
            // Any that have come meanwhile stay.
            spent => _ = self.hints.fetch_sub(spent, Ordering::SeqCst),
        }
        (blocked.reason(signal)).map_or(Ok(()), |reason| Err(Error::clone(&reason)))
    }

    /// Has every sleeper [`check`](Self::check) again.
    pub(crate) fn wake_sleepers(&self) {
        let event = lock(&self.stopped).upgrade();
        // If this fails, a waiter finds out when its timeout ends.
        _ = event.map(|event| event.set());
    }
}

impl Gpu {
    /// The process's one event for a queue that stops, on which every sleeper also sleeps.
    pub(crate) fn stop_event(&self) -> Result<&Arc<RawEvent>> {
        if let Some(event) = self.0.stop_event.get() {
            return Ok(event);
        }
        self.driver().check_process()?;
        let mut shared = lock(&self.kfd().0.queues.stopped);
        let event = match shared.upgrade() {
            Some(event) => self.kfd().0.event_page.map_on(self).map(|()| event)?,
            None => Arc::new(RawEvent::signal(self, Reset::ByWaiting)?),
        };
        *shared = Arc::downgrade(&event);
        Ok(self.0.stop_event.get_or_init(|| event))
    }
}
