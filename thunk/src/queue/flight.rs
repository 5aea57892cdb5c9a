//! Work that has been submitted and has not finished, and what becomes of it when a queue stops.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::status::Status;
use super::work::{Role, Uses};
use crate::driver::lock;
use crate::event::{RawEvent, Reset};
use crate::{Error, Gpu, Result, Signal};

pub(super) struct Work {
    /// Only the GPU can change it, so 0 proves that the work is over.
    pub done: Signal,
    uses: Mutex<Uses>,
}

impl Work {
    pub(super) fn is_over(&self) -> bool {
        self.done.load().is_ok_and(|value| value == 0)
    }

    /// The reason, if it waits for a signal that will never come.
    fn blocked_by(&self) -> Option<Error> {
        let uses = lock(&self.uses);
        let mut gates = uses
            .signals(Role::Gate)
            .filter(|gate| gate.load().is_ok_and(|v| v != 0));
        gates.find_map(|gate| gate.check_abandoned().err())
    }

    /// Tells the signals that it was to change. Returns whether that is news.
    fn abandon(&self, reason: &Error) -> bool {
        let news = self.done.check_abandoned().is_ok();
        if news {
            lock(&self.uses)
                .signals(Role::Output)
                .for_each(|signal| signal.abandon(reason));
            self.done.abandon(reason);
        }
        news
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
    list: Mutex<VecDeque<Arc<Work>>>,
}

impl InFlight {
    pub(super) fn new(gpu: &Gpu, status: Arc<Status>) -> Arc<Self> {
        let list = Mutex::default();
        let this = Arc::new(Self { status, list });
        let mut queues = lock(&gpu.kfd().0.queues.all);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&this));
        this
    }

    /// Takes charge of work that has just been submitted.
    pub(super) fn add(&self, done: Signal, uses: Uses) -> Arc<Work> {
        let uses = Mutex::new(uses);
        let work = Arc::new(Work { done, uses });
        // First, so that the work is safe even if a tracing subscriber panics in what follows.
        let mut list = lock(&self.list);
        let behind = list
            .back()
            .filter(|last| !last.is_over())
            .and_then(|last| last.done.check_abandoned().err());
        list.push_back(work.clone());
        drop(list);
        // Work that is hopeless from the start may have a sleeper on its signals already.
        if let Some(reason) = behind
            .or_else(|| self.status.check().err())
            .or_else(|| work.blocked_by())
        {
            work.abandon(&reason);
            _ = self.status.stopped.set();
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
    pub(super) fn end(&self, gpu: &Gpu) {
        if self.abandon_from(Some(Error::QueueDestroyed)) {
            gpu.kfd()
                .0
                .queues
                .any_abandoned
                .store(true, Ordering::SeqCst);
            // If this fails, a waiter finds out when its timeout ends.
            _ = self.status.stopped.set();
        }
        let list = mem::take(&mut *lock(&self.list));
        list.iter().for_each(|work| work.release());
    }

    /// Abandons all unfinished work, or with no reason given, all from the first that is blocked
    /// for good. Returns whether any of it is news.
    fn abandon_from(&self, mut reason: Option<Error>) -> bool {
        let mut news = false;
        for work in lock(&self.list).iter().filter(|work| !work.is_over()) {
            reason = reason.or_else(|| work.blocked_by());
            news |= reason.as_ref().is_some_and(|reason| work.abandon(reason));
        }
        news
    }
}

/// All of a process's queues, so that one's end can reach whoever waits for its work.
#[derive(Default)]
pub(crate) struct Queues {
    all: Mutex<Vec<Weak<InFlight>>>,
    /// Until then, no work can be blocked for good, and none is looked at.
    any_abandoned: AtomicBool,
    stopped: Mutex<Weak<RawEvent>>,
}

impl Queues {
    /// Abandons the work of every queue that has stopped, and all work that waits for such work.
    /// A waiter does this before each sleep.
    pub(crate) fn look_for_stops(&self) {
        let queues: Vec<_> = lock(&self.all).iter().filter_map(Weak::upgrade).collect();
        let mut news = true;
        while mem::take(&mut news) {
            for queue in &queues {
                let fault = queue.status.check().err();
                if fault.is_some() {
                    self.any_abandoned.store(true, Ordering::SeqCst);
                }
                news |= self.any_abandoned.load(Ordering::SeqCst) && queue.abandon_from(fault);
            }
        }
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
