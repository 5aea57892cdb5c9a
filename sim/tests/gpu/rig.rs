//! A queue that is fed by hand, on any generation of GPU.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*, fence};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use kfd_sim::{Board, Gpu, Sim};
use kfd_sys::Plain;
use kfd_sys::aql::{Barrier, Header, PacketType};
use kfd_sys::kfd::*;
use kfd_thunk::door::Files;
use kfd_thunk::rules::{QueueSizes, RuleSet};

use crate::common::{Client, GTT, VRAM, entry};

/// Only a failing test waits this long.
pub(crate) const PATIENCE_MS: u32 = 120_000;
pub(crate) const RING_BYTES: u64 = 1 << 16;

/// A healthy board with these GPUs.
pub(crate) fn board(targets: &[&str]) -> Board {
    let mut board = Board::named("x86-desktop").unwrap();
    board.gpus = targets
        .iter()
        .map(|gfx| Gpu::of(gfx.parse().unwrap()).unwrap())
        .collect();
    board
}

pub(crate) fn log(sim: &Sim) -> String {
    sim.text("/dev/kmsg".as_ref()).unwrap()
}

pub(crate) fn word(address: u64) -> &'static AtomicU64 {
    // SAFETY: tests pass aligned addresses that they have mapped, and use the result at once.
    unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(address as usize)) }
}

pub(crate) fn half(address: u64) -> &'static AtomicU32 {
    // SAFETY: as in `word`.
    unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(address as usize)) }
}

pub(crate) fn put(address: u64, bytes: &[u8]) {
    for (offset, chunk) in (0..).step_by(4).zip(bytes.chunks(4)) {
        half(address + offset).store(u32::from_bytes(chunk), Relaxed);
    }
}

/// The value of the signal at this address.
pub(crate) fn value(signal: u64) -> i64 {
    word(signal + 8).load(Acquire).cast_signed()
}

#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_millis(PATIENCE_MS.into());
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::yield_now();
    }
}

pub(crate) fn barrier(completion_signal: u64) -> Barrier {
    Barrier {
        header: Header(PacketType::BARRIER_AND.0.into()),
        completion_signal,
        ..Default::default()
    }
}

/// A new signal, which holds `value`.
pub(crate) fn signal(client: &mut Client<'_>, flags: AllocFlags, value: u64) -> u64 {
    let address = client.shared(4096, flags).address;
    put(address, [1, value].as_bytes());
    address
}

/// A new signal of 1 that interrupts, with its event.
pub(crate) fn interrupting_signal(client: &mut Client<'_>, flags: AllocFlags) -> (u64, u32) {
    let ((page, event), signal) = (client.first_event(), signal(client, flags, 1));
    put(
        signal + 16,
        [page.address + 8 * u64::from(event), event.into()].as_bytes(),
    );
    (signal, event)
}

/// Waits for an event, and returns what it reports.
pub(crate) fn await_event(client: &Client<'_>, event: u32) -> EventData {
    let mut entries = [entry(event, 0)];
    assert_eq!(
        client.wait(&mut entries, false, PATIENCE_MS),
        Ok(WaitResult::COMPLETE)
    );
    entries[0]
}

pub(crate) struct Rig {
    pub(crate) args: CreateQueue,
    /// The address of the `amd_queue_t`.
    pub(crate) state: u64,
    pub(crate) major: u32,
    doorbell: u64,
    doorbell_type: u32,
    reserved: AtomicU64,
}

impl Rig {
    pub(crate) fn aql(client: &mut Client<'_>) -> Self {
        Self::new(client, QueueType::COMPUTE_AQL, GTT)
    }

    pub(crate) fn sdma(client: &mut Client<'_>) -> Self {
        Self::new(client, QueueType::SDMA, GTT)
    }

    /// `home` is the kind of memory that the ring and its pointers are in.
    pub(crate) fn new(client: &mut Client<'_>, queue_type: QueueType, home: AllocFlags) -> Self {
        let args = Self::request(client, queue_type, home);
        let (args, node) = (client.call(args).unwrap(), client.node());
        let (major, doorbell_type) = (
            node.gfx().unwrap().major.into(),
            node.capability().doorbell_type(),
        );
        let (slice, offset) = match major {
            8 => (4096, 4 * u64::from(args.queue_id)),
            _ => (8192, args.doorbell_offset % 8192),
        };
        let doorbell = client
            .mmap_device(client.kfd, args.doorbell_offset & !8191, slice)
            .unwrap()
            + offset;
        Self {
            args,
            state: args.read_pointer_address - 128,
            major,
            doorbell,
            doorbell_type,
            reserved: 0.into(),
        }
    }

    pub(crate) fn request(
        client: &mut Client<'_>,
        queue_type: QueueType,
        home: AllocFlags,
    ) -> CreateQueue {
        let (node, page) = (client.node(), client.page as usize);
        let sizes = QueueSizes::of(node, page, RuleSet::default()).unwrap();
        let total = sizes.total(node.xccs(), page);
        // Before gfx9 an AQL ring is mapped twice, and declared at twice its size.
        let aql = queue_type == QueueType::COMPUTE_AQL;
        let legacy = aql && node.gfx().unwrap().major == 8;
        let (ring_size, twice) = match legacy {
            true => (2 * RING_BYTES, AllocFlags::AQL_QUEUE_MEM),
            false => (RING_BYTES, AllocFlags::empty()),
        };
        let (ring, state) = (
            client.shared(ring_size, home | twice).address,
            client.shared(4096, home).address,
        );
        for slot in (0..RING_BYTES).step_by(64).filter(|_| aql) {
            half(ring + slot).store(Header::INVALID.0.into(), Relaxed);
        }
        half(state + 136).store(128, Relaxed);
        CreateQueue {
            ring_base_address: ring,
            ring_size: ring_size as u32,
            write_pointer_address: state + if legacy { 80 } else { 56 },
            read_pointer_address: state + 128,
            eop_buffer_address: client.mapped(sizes.eop.into(), VRAM).address,
            eop_buffer_size: sizes.eop.into(),
            ctx_save_restore_address: client.shared(total, GTT).address,
            ctx_save_restore_size: sizes.context_save,
            ctl_stack_size: sizes.control_stack,
            gpu_id: client.gpu_id,
            queue_type,
            queue_percentage: 100,
            ..CreateQueue::default()
        }
    }

    pub(crate) fn read_index(&self) -> u64 {
        word(self.args.read_pointer_address).load(Acquire)
    }

    /// Publishes an AQL packet without ringing, and returns its index.
    pub(crate) fn write(&self, packet: &impl Plain) -> u64 {
        let index = self.reserved.fetch_add(1, Relaxed);
        while index >= self.read_index() + RING_BYTES / 64 {
            thread::yield_now();
        }
        let (slot, bytes) = (
            self.args.ring_base_address + index * 64 % RING_BYTES,
            packet.as_bytes(),
        );
        word(self.args.write_pointer_address).fetch_max(index + 1, Release);
        // SAFETY: the slot is mapped, and the GPU reads only its first word until that changes.
        unsafe { ptr::copy(bytes[4..].as_ptr(), half(slot + 4).as_ptr().cast(), 60) };
        half(slot).store(u32::from_bytes(bytes), Release);
        index
    }

    pub(crate) fn ring(&self, index: u64) {
        match self.doorbell_type {
            2 => word(self.doorbell).store(index, Release),
            1 => half(self.doorbell).store(index as u32 + 1, Release),
            _ => {
                half(self.doorbell).store(((index + 1) * 16 % (2 * RING_BYTES / 4)) as u32, Release)
            }
        }
    }

    pub(crate) fn submit(&self, packet: &impl Plain) {
        self.ring(self.write(packet));
    }

    /// Submits SDMA packets, which wrap where the ring ends.
    pub(crate) fn send(&self, packets: &[&[u8]]) {
        let bytes = packets.concat();
        let mut end = self.reserved.fetch_add(bytes.len() as u64, Relaxed);
        for chunk in bytes.chunks(4) {
            put(self.args.ring_base_address + end % RING_BYTES, chunk);
            end += 4;
        }
        fence(Release);
        for address in [self.args.write_pointer_address, self.doorbell] {
            match self.major {
                8 => half(address).store((end % RING_BYTES) as u32, Release),
                _ => word(address).store(end, Release),
            }
        }
    }
}

/// Returns once the GPU has done all that it can, so that a test can assert what did not happen.
///
/// Queues take turns, so after two round trips through a new one, every other has had a whole
/// turn. That one lives in VRAM, to work however broken the bus is.
pub(crate) fn settle(client: &mut Client<'_>) {
    let rig = Rig::new(client, QueueType::COMPUTE_AQL, VRAM);
    for count in 1..=3 {
        rig.submit(&barrier(0));
        eventually(|| rig.read_index() == count);
    }
}

/// As [`settle`], for a GPU that runs nothing: it returns when this queue's doorbell has been seen.
pub(crate) fn await_doorbell(client: &Client<'_>, rig: &Rig, index: u64) {
    eventually(|| word(rig.doorbell).load(Acquire) != index);
    // A call waits for the turn in which that happened to end.
    client.call(GetClockCounters::default()).unwrap();
}
