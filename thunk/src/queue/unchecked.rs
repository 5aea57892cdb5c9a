//! The work of a [`Copier`](crate::raw::Copier) that runs kernels.

#![allow(unsafe_code)]

use std::time::Duration;

use kfd_sys::aql::PacketType;

use super::batch::BARRIER_SIGNALS;
use super::{Packet, Queue};
use crate::raw::Order;
use crate::{Launch, Result};

/// The most packets that go into the ring at once.
const BATCH: usize = 64;

impl Queue {
    /// # Safety
    ///
    /// As for [`Copier::copy`](crate::raw::Copier::copy), with the launch in place of its span.
    pub(crate) unsafe fn launch_in_order(&self, launch: &Launch, order: &Order<'_>) -> Result<()> {
        for gates in order.after.chunks(BARRIER_SIGNALS * BATCH) {
            let mut batch = self.batch();
            for handles in gates.chunks(BARRIER_SIGNALS) {
                batch.barrier(PacketType::BARRIER_AND, handles, 0);
            }
            batch.submit()?;
        }
        // SAFETY: the caller vouches for what it touches.
        let mut batch = unsafe { self.batch().launch(launch) }?;
        match batch.packets.last_mut().map(Packet::completion_signal) {
            Some(signal) => *signal = order.done,
            None => batch.barrier(PacketType::BARRIER_AND, &[], order.done),
        }
        batch.submit().map(drop)
    }

    /// Invalidates the caches through which the GPU reads code, and waits for that.
    pub(crate) fn invalidate_code_caches(&self, timeout: Duration) -> Result<()> {
        let mut batch = self.batch();
        let packet = batch.pm4(&self.gpu().cache_commands()?)?;
        batch.packets.push(packet);
        // The commands may still run when their own packet has completed.
        batch.barrier(PacketType::BARRIER_AND, &[], 0);
        batch.submit_within(timeout)?.wait(timeout)
    }
}
