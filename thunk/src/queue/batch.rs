//! Several packets, submitted with one doorbell.
#![allow(unsafe_code)]

use std::time::Duration;

use kfd_sys::aql::PacketType;

use super::dispatch::Needs;
use super::work::{Role, Uses};
use super::{Completion, Dependency, Packet, Queue};
use crate::error::ensure;
use crate::{Buffer, Result, Signal};

/// How many signals one barrier packet can name.
pub(super) const BARRIER_SIGNALS: usize = 5;

/// Work that is being put together for a [`Queue`].
///
/// Its steps run one after another, and after all earlier batches on the queue. Nothing reaches
/// the GPU before [`submit`](Self::submit).
#[derive(Debug)]
#[must_use = "a batch does nothing until it is submitted"]
pub struct Batch<'q> {
    pub(super) queue: &'q Queue,
    pub(super) packets: Vec<Packet>,
    pub(super) uses: Uses,
    pub(super) needs: Needs,
}

impl Queue {
    /// Starts an empty batch.
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            queue: self,
            packets: Vec::new(),
            uses: Uses::default(),
            needs: Needs::default(),
        }
    }
}

impl Batch<'_> {
    /// Holds the later steps back until all of these are zero or complete.
    pub fn after_all(mut self, all: impl IntoIterator<Item: Into<Dependency>>) -> Result<Self> {
        for handles in self.hold(Role::Gate, all)?.chunks(BARRIER_SIGNALS) {
            self.barrier(PacketType::BARRIER_AND, handles, 0);
        }
        Ok(self)
    }

    /// Holds the later steps back until any one of these, of which there are one to five, is.
    pub fn after_any(mut self, any: impl IntoIterator<Item: Into<Dependency>>) -> Result<Self> {
        let handles = self.hold(Role::Alternative(self.packets.len()), any)?;
        let count = handles.len();
        ensure!(
            (1..=BARRIER_SIGNALS).contains(&count),
            "a barrier can wait for any of 1 to {BARRIER_SIGNALS} signals, not of {count}"
        );
        self.barrier(PacketType::BARRIER_OR, &handles, 0);
        Ok(self)
    }

    /// Subtracts one from a signal once the earlier steps have completed.
    pub fn decrement(mut self, signal: &Signal) -> Result<Self> {
        let handle = self
            .uses
            .signal(self.queue.gpu(), Role::Output, signal.into())?;
        self.barrier(PacketType::BARRIER_AND, &[], handle);
        Ok(self)
    }

    /// Keeps a buffer alive and mapped on this GPU until the batch completes.
    pub fn keep(mut self, buffer: &Buffer) -> Result<Self> {
        self.uses.buffer(self.queue.gpu(), buffer)?;
        Ok(self)
    }

    /// Submits the batch. If the ring is full, it waits for room for as long as that takes, or
    /// fails as a wait for the queue's oldest batch would.
    pub fn submit(self) -> Result<Completion> {
        self.submit_within(Duration::MAX)
    }

    /// Submits the batch, or fails with [`Error::QueueFull`](crate::Error::QueueFull) if the ring
    /// has no room for it in time, or with [`Error::ScratchBusy`](crate::Error::ScratchBusy).
    pub fn submit_within(mut self, timeout: Duration) -> Result<Completion> {
        let queue = self.queue;
        queue.gpu().known_fault()?;
        let done = queue.gpu().signal(1)?;
        match self.packets.last_mut().map(Packet::completion_signal) {
            Some(unused @ 0) => *unused = done.handle(),
            _ => self.barrier(PacketType::BARRIER_AND, &[], done.handle()),
        }
        let start = self.start_signal(&done)?;
        // SAFETY: the queue keeps `uses` and `done` until the last packet, which follows all the
        // others, has completed.
        let position = unsafe { self.publish(&done, timeout) }?;
        Ok(Completion::of(
            &queue.in_flight,
            position,
            done,
            self.uses,
            start,
        ))
    }

    fn hold(
        &mut self,
        role: Role,
        signals: impl IntoIterator<Item: Into<Dependency>>,
    ) -> Result<Vec<u64>> {
        let hold = |signal| self.uses.signal(self.queue.gpu(), role, signal);
        signals.into_iter().map(Into::into).map(hold).collect()
    }

    pub(super) fn barrier(&mut self, kind: PacketType, handles: &[u64], completion: u64) {
        let handles = std::array::from_fn(|index| handles.get(index).copied().unwrap_or(0));
        self.packets
            .push(Packet::barrier(kind, handles, completion));
    }
}
