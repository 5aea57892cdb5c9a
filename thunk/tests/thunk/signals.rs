//! Signals, events and timeouts.

use std::thread;
use std::time::Duration;

use kfd_thunk::{Errno, Error, Memory};

use crate::harness::{MOMENT, PATIENCE, Rig, assert_fails, eventually, everywhere};

/// Runs `wait` on another thread, and `wake` once that has gone into the driver.
pub(crate) fn wake_a_sleeper<T: Send>(
    rig: &Rig,
    wait: impl FnOnce() -> T + Send,
    wake: impl FnOnce(),
) -> T {
    let before = rig.audit.calls().len();
    thread::scope(|scope| {
        let sleeper = scope.spawn(wait);
        eventually(|| rig.audit.calls()[before..].contains(&"WAIT_EVENTS"));
        wake();
        sleeper.join().unwrap()
    })
}

#[test]
fn a_signal_holds_any_value_and_is_done_at_zero_or_less() {
    everywhere(|rig| {
        let signal = rig.gpu().signal(i64::MAX).unwrap();
        assert_eq!(signal.load().unwrap(), i64::MAX);
        for value in [0, -1, i64::MIN] {
            signal.store(value).unwrap();
            assert_eq!(signal.clone().load().unwrap(), value);
            signal.wait(Duration::ZERO).unwrap();
        }
    });
}

#[test]
fn a_wait_that_runs_out_says_how_long_it_was_given() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (signal, event) = (gpu.signal(1).unwrap(), gpu.event().unwrap());
        let polled = gpu.signal_in(Memory::GTT, None, 1).unwrap();
        for timeout in [Duration::ZERO, Duration::from_nanos(1), MOMENT] {
            assert_fails!(signal.wait(timeout), Error::Timeout(t) if t == timeout);
            assert_fails!(polled.wait(timeout), Error::Timeout(t) if t == timeout);
            assert_fails!(event.wait(timeout), Error::Timeout(t) if t == timeout);
        }
    });
}

// These wait for ever, since a waiter that missed its wake-up would find the value at a timeout.

#[test]
fn a_store_wakes_a_sleeper() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        for signal in [gpu.signal(1), gpu.signal_in(Memory::GTT, None, 1)] {
            let signal = signal.unwrap();
            let wait = || signal.wait_for(Duration::MAX, |value| value == 42);
            wake_a_sleeper(rig, wait, || signal.store(42).unwrap()).unwrap();
            assert_eq!(signal.load().unwrap(), 42);
        }
    });
}

#[test]
fn the_gpu_wakes_every_sleeper() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (queue, signal) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let wait = || {
            thread::scope(|scope| {
                let sleepers = [(); 3].map(|()| scope.spawn(|| signal.wait(Duration::MAX)));
                sleepers.map(|sleeper| sleeper.join().unwrap().is_ok())
            })
        };
        let wake = || _ = queue.batch().decrement(&signal).unwrap().submit().unwrap();
        assert_eq!(wake_a_sleeper(rig, wait, wake), [true; 3]);
    });
}

#[test]
fn an_event_stays_set_until_one_wait_or_a_reset() {
    everywhere(|rig| {
        let event = rig.gpu().event().unwrap();
        event.set().unwrap();
        event.wait(Duration::ZERO).unwrap();
        assert_fails!(event.wait(Duration::ZERO), Error::Timeout(_));

        event.set().unwrap();
        event.reset().unwrap();
        assert_fails!(event.wait(Duration::ZERO), Error::Timeout(_));

        wake_a_sleeper(rig, || event.wait(PATIENCE), || event.set().unwrap()).unwrap();
    });
}

#[test]
fn the_gpu_sets_a_signals_own_event_and_no_other() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let (event, other) = (gpu.event().unwrap(), gpu.event().unwrap());
        let signal = gpu.signal_in(Memory::GTT, Some(&event), 1).unwrap();
        let queue = gpu.queue().unwrap();
        queue.batch().decrement(&signal).unwrap().submit().unwrap();
        event.wait(PATIENCE).unwrap();
        assert_eq!(signal.load().unwrap(), 0);
        assert_fails!(other.wait(Duration::ZERO), Error::Timeout(_));
    });
}

#[test]
fn signals_outnumber_events() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let signals: Vec<_> = (0..5000).map(|n| gpu.signal(n).unwrap()).collect();
        assert!((0..).zip(&signals).all(|(n, s)| s.load().unwrap() == n));
        assert!(rig.live().events.len() < 64);
    });
}

#[test]
fn events_run_out_cleanly_and_the_last_one_works() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let queue = gpu.queue().unwrap();
        // Submitting takes a signal, whose event must exist by then.
        drop([(); 64].map(|()| gpu.signal(0).unwrap()));
        let mut events = Vec::new();
        let error = loop {
            match gpu.event() {
                Ok(event) => events.push(event),
                Err(error) => break error,
            }
        };
        assert_eq!(error.errno(), Some(Errno::ENOSPC), "{error}");
        assert!((4000..4096).contains(&events.len()), "{}", events.len());

        let last = events.pop().unwrap();
        let signal = gpu.signal_in(Memory::GTT, Some(&last), 1).unwrap();
        queue.batch().decrement(&signal).unwrap().submit().unwrap();
        last.wait(PATIENCE).unwrap();

        events.pop();
        gpu.event().unwrap();
    });
}

#[test]
fn an_interrupted_call_is_made_again() {
    everywhere(|rig| {
        let event = rig.gpu().event().unwrap();
        event.set().unwrap();
        rig.audit.fail_next("WAIT_EVENTS", Errno::EINTR);
        let calls = rig.calls_of(|| event.wait(PATIENCE).unwrap());
        assert_eq!(calls[..2], ["WAIT_EVENTS"; 2]);
    });
}

mod simulated {
    use kfd_sim::Fault;

    use super::*;
    use crate::harness::simulate;
    use crate::machines::desktop;

    #[test]
    fn without_interrupts_a_signal_changes_and_its_event_stays_clear() {
        simulate(&desktop(), &[Fault::DeadInterrupt], |rig| {
            let gpu = rig.gpu();
            let (queue, event) = (gpu.queue().unwrap(), gpu.event().unwrap());
            let signal = gpu.signal_in(Memory::GTT, Some(&event), 1).unwrap();
            queue.batch().decrement(&signal).unwrap().submit().unwrap();
            eventually(|| signal.load().unwrap() == 0);
            assert_fails!(event.wait(MOMENT), Error::Timeout(_));
        });
    }
}

#[test]
fn a_signals_memory_is_reused_only_for_signals() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let signal = || gpu.signal_in(Memory::GTT, None, 1).unwrap().handle();
        let freed = signal();
        gpu.trim().unwrap();
        let buffer = gpu.alloc(Memory::GTT.uncached(), 64).unwrap();
        assert_ne!(buffer.address(), freed);
        assert_eq!(signal(), freed);
    });
}
