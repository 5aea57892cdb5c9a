//! Working out what a queue was running when it stopped.

use std::sync::{Arc, Mutex, Weak};

use kfd_sys::Plain;
use kfd_sys::aql::{Header, KernelDispatch, PACKET_BYTES, PacketType};

use super::status::{READ_INDEX, Status, WRITE_INDEX};
use crate::code::KernelInfo;
use crate::driver::lock;
use crate::memory::Allocation;
use crate::trap::Record;
use crate::{QueueFault, Result, Site, Trap, TrapCause, barrier, services};

/// Where the evidence about an AQL queue is.
pub(super) struct Watch {
    /// Once this is gone, the doorbell may be another queue's.
    ring: Weak<Allocation>,
    doorbell: usize,
}

/// A GPU's AQL queues.
#[derive(Default)]
pub(crate) struct Watched(Mutex<Vec<Weak<Status>>>);

impl Watched {
    /// What each is running.
    pub(crate) fn running(&self) -> Vec<Site> {
        let queues = Vec::from_iter(lock(&self.0).iter().filter_map(Weak::upgrade));
        let site = |status: &Arc<Status>| match status.trap_record() {
            // An earlier trap has halted it.
            Some(record) if !record.is_page_fault() => None,
            record => Some(status.site(record, Some(&status.launched()?))),
        };
        queues.iter().filter_map(site).collect()
    }
}

impl Status {
    pub(super) fn start_watching(
        self: &Arc<Self>,
        ring: &Arc<Allocation>,
        doorbell: usize,
    ) -> Result<()> {
        if let Some(handler) = self.gpu.0.trap_handler.get() {
            handler.erase(doorbell)?;
        }
        let ring = Arc::downgrade(ring);
        _ = self.watch.set(Watch { ring, doorbell });
        let mut all = lock(&self.gpu.0.watched.0);
        all.retain(|status| status.strong_count() > 0);
        all.push(Arc::downgrade(self));
        Ok(())
    }

    #[inline]
    pub(super) fn trap_record(&self) -> Option<Record> {
        let (handler, watch) = (self.gpu.0.trap_handler.get()?, self.watch.get()?);
        (handler.record(watch.doorbell)).filter(|_| watch.ring.strong_count() > 0)
    }

    /// The trap behind a fault, unless it was a packet that was at fault.
    #[cold]
    pub(super) fn explain(&self, queue: QueueFault, record: Option<Record>) -> Option<Trap> {
        // Waves may have stopped for several reasons, and the record's goes with its address.
        let mut cause = record.map_or(TrapCause::of(queue.exceptions), Record::cause)?;
        let launched = self.launched();
        let (site, mut lacking) = (self.site(record, launched.as_ref()), Vec::new());
        if cause == TrapCause::MemoryViolation {
            match (self.services.request(), &launched, &site.function) {
                (Some(request), ..) => cause = request,
                (_, Some(kernel), Some((function, _))) => {
                    lacking = services::lacking(kernel, function)
                }
                _ => {}
            }
        }
        Some(Trap {
            cause,
            site,
            lacking,
            queue,
        })
    }

    fn site(&self, record: Option<Record>, launched: Option<&KernelInfo>) -> Site {
        (self.gpu.0.symbols).site(record.map(Record::address), launched)
    }

    /// The kernel that is running, if only one can be.
    ///
    /// Waves read their packet from the ring, so it stays valid there until they end. The read
    /// index may lag behind it.
    fn launched(&self) -> Option<KernelInfo> {
        let mut packets = self.pending()?;
        let first = packets.next()?;
        let is_alone = packets.next().is_none_or(|next| next.header.barrier());
        if first.header.packet_type() != PacketType::KERNEL_DISPATCH || !is_alone {
            return None;
        }
        self.gpu.0.symbols.kernel(first.kernel_object)
    }

    /// The valid packets that the GPU has not finished with, each read as if it were a dispatch.
    pub(super) fn pending(&self) -> Option<impl Iterator<Item = KernelDispatch>> {
        let ring = self.watch.get()?.ring.upgrade()?;
        let capacity = ring.bytes() / PACKET_BYTES;
        let indices = self.word(READ_INDEX).ok()?..self.word(WRITE_INDEX).ok()?;
        let packet = move |index: u64| {
            let (window, slot) = (
                ring.window().ok()?,
                index as usize % capacity * PACKET_BYTES,
            );
            let header = Header(window.load(slot).ok()?);
            barrier::observe();
            let mut packet = KernelDispatch::default();
            window.read(slot, packet.as_bytes_mut()).ok()?;
            (header.packet_type() != PacketType::INVALID).then_some(packet)
        };
        Some(indices.take(capacity).filter_map(packet))
    }
}
