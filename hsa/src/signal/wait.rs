//! Waiting for signals: spin, and then sleep until an interrupt.

use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::Signal;
use crate::abi::{Condition, Status, WaitState};
use crate::boundary::{Outcome, Ptr, lock, refuse, require};
use crate::handle::Tag;
use crate::runtime::Runtime;

/// As long as AMD's runtime spins, which HIP's own waits are tuned to.
const SPIN: Duration = Duration::from_micros(200);
/// An active wait polls to its end. But after this it naps between looks, each time for so small a
/// part of the wait that nobody would notice, and frees a core.
const ACTIVE_SPIN: Duration = Duration::from_millis(4);
/// The longest sleep when no interrupt will end it.
const NAP: Duration = Duration::from_millis(1);
/// The driver counts a timeout in ticks of up to this, so a shorter one is napped away.
const TICK: Duration = Duration::from_millis(10);

/// A signal, and what is wanted of it.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub signal: Signal,
    condition: Condition,
    value: i64,
}

impl Wish {
    pub(crate) fn new(signal: Signal, condition: Condition, value: i64) -> Outcome<Self> {
        require!(condition <= Condition::GTE, "there is no such condition");
        Ok(Self {
            signal,
            condition,
            value,
        })
    }

    #[inline]
    fn accepts(&self, value: i64) -> bool {
        match self.condition {
            Condition::EQ => value == self.value,
            Condition::NE => value != self.value,
            Condition::LT => value < self.value,
            _ => value >= self.value,
        }
    }

    /// The signal's value, if it is as wanted.
    #[inline]
    pub(super) fn granted(&self) -> Option<i64> {
        Some(self.signal.load()).filter(|&value| self.accepts(value))
    }
}

/// The three arrays of a function that waits for several signals.
pub(crate) type Wishes = (Ptr<u64>, Ptr<Condition>, Ptr<i64>);

impl Runtime {
    /// Returns once `done` says so, which only a change in one of the signals can make it do, or
    /// the time is up.
    pub(super) fn wait_until(
        &self,
        signals: &[Signal],
        timeout: Duration,
        state: WaitState,
        mut done: impl FnMut() -> bool,
    ) {
        if done() {
            return;
        }
        let (start, is_active) = (Instant::now(), state == WaitState::ACTIVE);
        loop {
            hint::spin_loop();
            match start.elapsed() {
                waited if done() || waited >= timeout => return,
                waited if waited < SPIN => {}
                // There may be more threads that spin than there are cores.
                waited if is_active && waited < ACTIVE_SPIN => thread::yield_now(),
                _ => break,
            }
        }
        let events: Option<Vec<_>> = signals
            .iter()
            .map(|signal| signal.event().filter(|_| !is_active))
            .collect();
        let mut events = events.unwrap_or_default();
        events.sort_unstable_by_key(|event| event.id());
        events.dedup_by_key(|event| event.id());

        let sleepers = || signals.iter().map(|signal| &signal.slot.sleepers);
        sleepers().for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        fence(Ordering::SeqCst);
        loop {
            let waited = start.elapsed();
            let left = timeout.saturating_sub(waited);
            let sleeps = !events.is_empty() && left > TICK;
            match sleeps.then(|| self.kfd.sleep_unless(&events, left - TICK, &mut done)) {
                Some(Ok(true)) => break,
                Some(Ok(false)) => {}
                _ if done() || left.is_zero() => break,
                _ => thread::sleep((waited / if is_active { 64 } else { 8 }).min(NAP).min(left)),
            }
        }
        sleepers().for_each(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
    }

    /// Returns the value that it saw last.
    #[inline]
    pub(crate) fn wait(
        &'static self,
        signal: u64,
        condition: Condition,
        value: i64,
        ticks: u64,
        state: WaitState,
    ) -> Outcome<i64> {
        let (wish, mut seen) = (Wish::new(self.slot(signal)?, condition, value)?, 0);
        self.wait_until(&[wish.signal], Duration::from_nanos(ticks), state, || {
            seen = wish.signal.load();
            wish.accepts(seen)
        });
        Ok(seen)
    }

    /// Each with its index. A null signal is left out.
    fn wishes(
        &'static self,
        signals: &[u64],
        conditions: Ptr<Condition>,
        values: Ptr<i64>,
    ) -> Outcome<Vec<(usize, Wish)>> {
        let (conditions, values) = (
            conditions.read_all(signals.len())?,
            values.read_all(signals.len())?,
        );
        let wish = |index: usize| {
            Ok((
                index,
                Wish::new(self.slot(signals[index])?, conditions[index], values[index])?,
            ))
        };
        (0..signals.len())
            .filter(|&index| signals[index] != 0)
            .map(wish)
            .collect()
    }

    fn wait_for_first(
        &self,
        wishes: &[(usize, Wish)],
        timeout: Duration,
        state: WaitState,
    ) -> Option<(usize, i64)> {
        let (signals, mut found) = (
            Vec::from_iter(wishes.iter().map(|(_, wish)| wish.signal)),
            None,
        );
        self.wait_until(&signals, timeout, state, || {
            found = wishes
                .iter()
                .find_map(|(index, wish)| Some((*index, wish.granted()?)));
            found.is_some() || wishes.is_empty()
        });
        found
    }

    /// Returns the index of the signal, or all ones.
    pub(crate) fn wait_any(
        &'static self,
        count: u32,
        (signals, conditions, values): Wishes,
        ticks: u64,
        state: WaitState,
        result: Ptr<i64>,
    ) -> Outcome<u32> {
        let wishes = self.wishes(&signals.read_all(count as usize)?, conditions, values)?;
        let Some((index, value)) = self.wait_for_first(&wishes, Duration::from_nanos(ticks), state)
        else {
            return Ok(u32::MAX);
        };
        result
            .optional()
            .map_or(Ok(()), |result| result.write(value))?;
        Ok(index as u32)
    }

    /// Returns 0 once each signal has been as wanted, or all ones.
    pub(crate) fn wait_all(
        &'static self,
        count: u32,
        (signals, conditions, values): Wishes,
        ticks: u64,
        state: WaitState,
        results: Ptr<i64>,
    ) -> Outcome<u32> {
        let mut pending = self.wishes(&signals.read_all(count as usize)?, conditions, values)?;
        let signals = Vec::from_iter(pending.iter().map(|(_, wish)| wish.signal));
        let mut seen = vec![0; count as usize];
        self.wait_until(&signals, Duration::from_nanos(ticks), state, || {
            pending
                .retain(|(index, wish)| wish.granted().map(|value| seen[*index] = value).is_none());
            pending.is_empty()
        });
        results
            .optional()
            .map_or(Ok(()), |results| results.write_all(seen))?;
        Ok(if pending.is_empty() { 0 } else { u32::MAX })
    }

    pub(crate) fn create_group(
        &'static self,
        signals: (u32, Ptr<u64>),
        consumers: (u32, Ptr<u64>),
        result: Ptr<u64>,
    ) -> Outcome {
        require!(signals.0 > 0, "a group cannot be empty");
        let handles = signals.1.read_all(signals.0 as usize)?.into_iter();
        let members = handles
            .map(|handle| self.signal(handle)?.hold())
            .collect::<Outcome<_>>()?;
        self.agents_in(consumers.1, consumers.0)?;
        result
            .required()?
            .write(lock(&self.signals.groups).add(Tag::Group, members))
    }

    pub(crate) fn destroy_group(&self, group: u64) -> Outcome {
        if lock(&self.signals.groups).live.remove(&group).is_none() {
            refuse!(
                Status::INVALID_SIGNAL_GROUP,
                "{group:#x} is no signal group"
            );
        }
        Ok(())
    }

    pub(crate) fn wait_for_group(
        &'static self,
        group: u64,
        (conditions, values): (Ptr<Condition>, Ptr<i64>),
        state: WaitState,
        (signal, value): (Ptr<u64>, Ptr<i64>),
    ) -> Outcome {
        let handles =
            |members: &Vec<super::Held>| Vec::from_iter(members.iter().map(|it| it.handle));
        let Some(members) = lock(&self.signals.groups).live.get(&group).map(handles) else {
            refuse!(
                Status::INVALID_SIGNAL_GROUP,
                "{group:#x} is no signal group"
            );
        };
        let (signal, value) = (signal.required()?, value.required()?);
        let wishes = self.wishes(&members, conditions, values)?;
        let Some((index, seen)) = self.wait_for_first(&wishes, Duration::MAX, state) else {
            refuse!(Status::ERROR, "the wait ended with no signal");
        };
        signal.write(members[index]).and(value.write(seen))
    }
}
