//! What a process holds of the kernel's.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::fd::RawFd;
use std::path::PathBuf;

use kfd_sys::kfd::CreateQueue;

/// Everything that has been got through an [`Audit`](super::Audit) and not given back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ledger {
    /// Open devices.
    pub descriptors: BTreeMap<RawFd, PathBuf>,
    /// The length of each reservation, by its address.
    pub reservations: BTreeMap<u64, u64>,
    /// The addresses of each buffer, by its handle.
    pub handles: BTreeMap<u64, Range<u64>>,
    /// A handle, and a GPU that it is mapped on.
    pub mappings: BTreeSet<(u64, u32)>,
    /// Event ids.
    pub events: BTreeSet<u32>,
    /// The arguments of each queue, by its id.
    pub queues: BTreeMap<u32, CreateQueue>,
    /// The handle that was offered as the event page.
    pub event_page: Option<u64>,
    /// Releases that the door allowed although they came out of order, or twice.
    pub misuses: Vec<String>,
}

impl Ledger {
    /// What is left after taking out what a process keeps for good: one descriptor for each device,
    /// and the event page. If nothing leaked and nothing was misused, it equals the default.
    #[must_use]
    pub fn leaks(mut self) -> Self {
        let mut devices = BTreeSet::new();
        (self.descriptors).retain(|_, path| !devices.insert(path.clone()));
        if let Some(page) = self.event_page.take()
            && let Some(addresses) = self.handles.remove(&page)
        {
            self.reservations.remove(&addresses.start);
            self.mappings.retain(|&(handle, _)| handle != page);
        }
        self
    }

    pub(super) fn close(&mut self, fd: RawFd) {
        if self.descriptors.remove(&fd).is_none() {
            (self.misuses).push(format!("closed {fd}, which was not open"));
        }
    }

    pub(super) fn release(&mut self, address: u64, bytes: u64) {
        if self.reservations.remove(&address) != Some(bytes) {
            (self.misuses).push(format!("released {address:#x}, which was no reservation"));
        }
        let released = address..address + bytes;
        if (self.handles.values()).any(|buffer| released.contains(&buffer.start)) {
            (self.misuses).push(format!("released {address:#x} before its buffer"));
        }
    }

    pub(super) fn unmap(&mut self, handle: u64, gpu: u32) {
        self.mappings.remove(&(handle, gpu));
        let buffer = self.handles.get(&handle).cloned().unwrap_or_default();
        for (id, queue) in &self.queues {
            let parts = [
                queue.ring_base_address,
                queue.read_pointer_address,
                queue.write_pointer_address,
                queue.eop_buffer_address,
                queue.ctx_save_restore_address,
            ];
            if queue.gpu_id == gpu && parts.iter().any(|part| buffer.contains(part)) {
                (self.misuses).push(format!("unmapped {buffer:#x?} under queue {id}"));
            }
        }
    }

    pub(super) fn free(&mut self, handle: u64) {
        if self.handles.remove(&handle).is_none() {
            (self.misuses).push(format!("freed {handle:#x}, which was not allocated"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_a_buffer() -> Ledger {
        Ledger {
            reservations: [(0x1000, 0x2000)].into(),
            handles: [(7, 0x1000..0x3000)].into(),
            mappings: [(7, 1)].into(),
            ..Ledger::default()
        }
    }

    #[test]
    fn only_the_event_page_and_one_descriptor_for_each_device_are_forgiven() {
        let mut ledger = with_a_buffer();
        ledger.descriptors = [(3, "/dev/kfd".into())].into();
        assert_eq!(ledger.clone().leaks(), with_a_buffer());

        ledger.event_page = Some(7);
        assert_eq!(ledger.clone().leaks(), Ledger::default());

        ledger.descriptors.insert(4, "/dev/kfd".into());
        assert_eq!(ledger.leaks().descriptors.len(), 1);
    }

    #[test]
    fn releases_out_of_order_are_noted() {
        let mut ledger = with_a_buffer();
        let queue = CreateQueue {
            gpu_id: 1,
            ring_base_address: 0x2000,
            ..Default::default()
        };
        ledger.queues.insert(0, queue);
        ledger.unmap(7, 1);
        ledger.release(0x1000, 0x2000);
        ledger.free(7);
        assert_eq!(ledger.misuses.len(), 2, "{:?}", ledger.misuses);

        ledger.free(7);
        ledger.close(3);
        assert_eq!(ledger.misuses.len(), 4, "{:?}", ledger.misuses);
    }
}
