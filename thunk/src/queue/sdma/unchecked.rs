//! The work of a [`Copier`](crate::raw::Copier) that has a copy engine.

use std::time::Duration;

use kfd_sys::sdma::{self, Atomic, Fence, Poll, Timestamp};
use kfd_sys::sysfs::Capability;

use super::{CopyBatch, CopyQueue};
use crate::raw::{Order, Span};
use crate::{Result, signal};

/// Packets go into the ring whenever there are this many bytes of them.
const BATCH_BYTES: usize = 16 << 10;

impl CopyQueue {
    /// # Safety
    ///
    /// As for [`Copier::copy`](crate::raw::Copier::copy).
    pub(crate) unsafe fn copy_in_order(&self, span: Span, order: &Order<'_>) -> Result<()> {
        self.gpu().known_fault()?;
        let publish = |batch: &mut CopyBatch<'_>, least| match batch.packets.len() >= least {
            // SAFETY: the caller vouches for every address.
            true => unsafe { batch.publish(Duration::MAX) }.map(drop),
            false => Ok(()),
        };
        let batch = &mut self.batch();
        for &gate in order.after {
            batch.push_poll(gate);
            publish(batch, BATCH_BYTES)?;
        }
        if let Some([start, _]) = order.times {
            batch.push(Timestamp::new(start));
        }
        if self.flushes_hdp() {
            batch.push(Poll::FLUSH_HDP);
        }
        batch.start_moving();
        for piece in span.pieces(sdma::MAX_COPY_BYTES as usize) {
            batch.push_copy(piece.to, piece.from, piece.bytes);
            publish(batch, BATCH_BYTES)?;
        }
        batch.finish_moving();
        if let Some([_, end]) = order.times {
            batch.push(Timestamp::new(end));
        }
        let value = order.done + signal::VALUE as u64;
        match order.is_one {
            true => batch.push_sync(Fence::new(batch.major(), value, 0)),
            false => batch.push(Atomic::add(value, -1)),
        }
        if let Some((mailbox, id)) = order.event.and_then(|it| Some((it.mailbox()?, it.id()))) {
            batch.push_interrupt(mailbox, id);
        }
        publish(batch, 0)
    }

    /// As in ROCr, which holds it to be faulty on gfx10.1, and needless on a coherent link.
    fn flushes_hdp(&self) -> bool {
        let (gfx, capability) = (self.gpu().gfx(), self.gpu().node().capability());
        gfx.major >= 9
            && (gfx.major, gfx.minor) != (10, 1)
            && !capability.contains(Capability::FLAGS_COHERENTHOSTACCESS)
    }
}
