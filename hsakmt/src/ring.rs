//! Growing an AQL ring that is smaller than a CPU page.
//!
//! ROCr's own queues have rings of 4096 bytes. The driver maps whole CPU pages, and from Linux 6.12
//! it wants a ring to fill its mapping, so with larger pages it refuses every one of them. But the
//! rest of the page is the ring's already, and ROCr and HIP take a queue's size from `amd_queue_t`
//! once the queue exists. So the ring can become the whole page.
//!
//! It stays so when the queue is destroyed: after `hsa_queue_inactivate`, other threads may still
//! be using that size.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ops::Range;
use std::ptr;

use kfd_sys::aql::{AmdQueue, Header, PACKET_BYTES};
use kfd_thunk::Gfx;
use kfd_thunk::raw::QueueRequest;

use crate::abi::MemFlags;
use crate::memory::Table;

const READ_INDEX: usize = offset_of!(AmdQueue, read_dispatch_id);

pub(crate) struct Growth {
    /// The address of the `amd_queue_t`.
    queue: u64,
    ring: u64,
    /// What the `amd_queue_t` said before.
    packets: u32,
    asked_bytes: u32,
    bytes: u32,
}

impl Growth {
    /// Grows the ring, if it is too small, the rest of its page is spare, and the read pointer is in
    /// an `amd_queue_t` that describes it.
    pub(crate) fn apply(
        request: &mut QueueRequest,
        gfx: Gfx,
        memory: &Table,
        page: usize,
    ) -> Option<Self> {
        let (ring, asked_bytes) = (request.ring, request.ring_bytes);
        // Before gfx9 the driver is told of twice the length.
        let copies = if gfx.major < 9 { 2 } else { 1 };
        let bytes = asked_bytes as usize / copies;
        (page > 4096 && asked_bytes.is_power_of_two() && (PACKET_BYTES..page).contains(&bytes))
            .then_some(())?;
        let (allocated, flags) = memory.one_host_page(ring, page)?;
        let (read_pointer, write_pointer) = request.pointers?;
        let address = read_pointer.checked_sub(READ_INDEX as u64)?;
        let queue = locate(address, memory)?;
        // SAFETY: `locate` found it mapped and aligned, and nothing else uses a queue being made.
        let described = unsafe { queue.read_volatile() };
        let is_this_queue = described.hsa_queue.base_address == ring
            && described.read_dispatch_id_field_base_byte_offset as usize == READ_INDEX;
        is_this_queue.then_some(())?;

        let packets = described.hsa_queue.size;
        // If it has grown for an earlier queue, every slot is the caller's to look after.
        if packets as usize * PACKET_BYTES != page {
            let rest = ring + bytes as u64..ring + page as u64;
            let words = [read_pointer, write_pointer, request.error_word];
            // ROCr 6.1 allocates just the ring, and 6.2 rounds that up to a page.
            let is_rounded = [bytes.max(4096), page].contains(&allocated);
            let may_be_padding = is_rounded && flags.contains(MemFlags::EXECUTE_ACCESS);
            // SAFETY: the range is whole slots of the ring's page, which the table keeps mapped.
            let is_spare = allocated == bytes || may_be_padding && unsafe { is_blank(&rest) };
            let holds_a_word = words.iter().any(|word| rest.contains(word));
            (packets as usize * PACKET_BYTES == bytes && is_spare && !holds_a_word).then_some(())?;

            // SAFETY: both are mapped, as above. The caller either did not ask for the rest of the
            // page, or allocated it as ROCr does a ring and has stored nothing there.
            unsafe {
                for slot in rest.step_by(PACKET_BYTES) {
                    ptr::with_exposed_provenance_mut::<u16>(slot as usize)
                        .write_volatile(Header::INVALID.0);
                }
                (&raw mut (*queue).hsa_queue.size).write_volatile((page / PACKET_BYTES) as u32);
            }
        }
        request.ring_bytes = (page * copies) as u32;
        tracing::debug!(target: "hsakmt", "the ring at {ring:#x} grows from {bytes} bytes to a page");
        Some(Self {
            queue: address,
            ring,
            packets,
            asked_bytes,
            bytes: request.ring_bytes,
        })
    }

    /// For a queue that the driver refused all the same, so that the caller can try again. It is safe
    /// after a timeout too: a GPU goes by the size that the driver gave it, and the slots stay invalid.
    pub(crate) fn undo(&self, memory: &Table) {
        if let Some(queue) = locate(self.queue, memory) {
            // SAFETY: as in `apply`.
            unsafe { (&raw mut (*queue).hsa_queue.size).write_volatile(self.packets) };
        }
    }

    /// ROCr goes on passing the size that it asked for.
    pub(crate) fn real_size(&self, ring: u64, bytes: u32) -> u32 {
        match (ring, bytes) == (self.ring, self.asked_bytes) {
            true => self.bytes,
            false => bytes,
        }
    }
}

/// Whether the slots are all as they were allocated, or all as a refused queue left them.
///
/// # Safety
///
/// The range is mapped, and is whole, aligned slots.
unsafe fn is_blank(slots: &Range<u64>) -> bool {
    type Slot = [u16; PACKET_BYTES / 2];
    [0, Header::INVALID.0].into_iter().any(|header| {
        let mut blank = Slot::default();
        blank[0] = header;
        slots.clone().step_by(PACKET_BYTES).all(|slot| {
            // SAFETY: the caller vouches for the slot, and any bits are a `Slot`.
            blank == unsafe { ptr::with_exposed_provenance::<Slot>(slot as usize).read_volatile() }
        })
    })
}

/// The pointer is good for as long as the table stays locked.
fn locate(address: u64, memory: &Table) -> Option<*mut AmdQueue> {
    let queue = ptr::with_exposed_provenance_mut::<AmdQueue>(address as usize);
    (queue.is_aligned() && memory.is_host_memory(address, size_of::<AmdQueue>())).then_some(queue)
}
