//! AQL and SDMA queues.
#![allow(unsafe_code)]

mod batch;
mod create;
mod dispatch;
mod doorbell;
mod hardware;
mod packet;
mod ring;
mod schedule;
mod scratch;
mod sdma;
mod status;
mod work;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kfd_sys::aql::PACKET_BYTES;

use crate::driver::lock;
use crate::error::ensure;
use crate::memory::Allocation;
use crate::topology::Node;
use crate::wait::Wakers;
use crate::{Error, Gpu, Result, barrier};
pub use batch::Batch;
use doorbell::Doorbell;
use hardware::Hardware;
pub use packet::Packet;
use schedule::Schedule;
pub use sdma::{CopyBatch, CopyQueue};
use status::Status;
pub use work::{Completion, Dependency};

/// The choices in [`Gpu::queue_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct QueueOptions {
    packets: u32,
    priority: u32,
    timestamps: bool,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self {
            packets: 1024,
            priority: 7,
            timestamps: false,
        }
    }
}

impl QueueOptions {
    /// The ring's length: a power of two, 1024 by default. It is raised to fill one CPU page.
    pub fn packets(self, packets: u32) -> Self {
        Self { packets, ..self }
    }

    /// From 0, the lowest, to 15. The default is 7.
    pub fn priority(self, priority: u32) -> Self {
        Self { priority, ..self }
    }

    /// Whether the GPU records when work starts and ends, for [`Completion::timestamps`].
    pub fn timestamps(self, timestamps: bool) -> Self {
        Self { timestamps, ..self }
    }

    fn ring_bytes(self, gpu: &Gpu) -> Result<usize> {
        // ROCr's limit, which keeps the ring's size inside the hardware's field for it.
        const MOST_PACKETS: u32 = 1 << 17;
        let packets = self.packets;
        ensure!(
            packets.is_power_of_two() && packets <= MOST_PACKETS,
            "a ring holds a power of two of packets, up to {MOST_PACKETS}, not {packets}"
        );
        // Before 7.0, the driver refuses a ring that does not fill its last page.
        Ok((packets as usize * PACKET_BYTES).max(gpu.driver().page_size))
    }
}

/// A ring of AQL packets that the GPU runs. Any number of threads can submit to it at once.
///
/// Dropping it stops the GPU wherever it has got to, and only then frees what the work used.
pub struct Queue {
    hardware: Hardware,
    doorbell: Doorbell,
    kind: DoorbellKind,
    /// The highest index that a doorbell from before gfx9 has been given.
    legacy_index: Mutex<u64>,
    ring: Arc<Allocation>,
    status: Arc<Status>,
    schedule: Mutex<Schedule>,
    /// How many of the GPU's modules had been loaded when it last invalidated the code caches.
    fresh_modules: AtomicU64,
    timestamps: bool,
}

/// What an AQL doorbell takes.
#[derive(Clone, Copy)]
enum DoorbellKind {
    /// The offset of the next packet in the doubled ring, in dwords: gfx7 and gfx802.
    RingOffset,
    /// The index of the next packet: the rest of gfx8.
    NextPacket,
    /// The index of the last packet: gfx9 and later.
    LastPacket,
}

impl DoorbellKind {
    fn of(node: &Node) -> Self {
        match node.capability().doorbell_type() {
            0 => Self::RingOffset,
            1 => Self::NextPacket,
            _ => Self::LastPacket,
        }
    }
}

impl Queue {
    /// The GPU that runs it.
    pub fn gpu(&self) -> &Gpu {
        &self.hardware.gpu
    }

    /// The CREATE_QUEUE that made it, with the driver's answers filled in.
    pub fn arguments(&self) -> &kfd_sys::kfd::CreateQueue {
        &self.hardware.created
    }

    /// How many packets the ring holds.
    pub fn capacity(&self) -> usize {
        self.ring.bytes() / PACKET_BYTES
    }

    /// How many packets the GPU says that it has taken from the ring.
    pub fn read_index(&self) -> Result<u64> {
        self.status.word(status::READ_INDEX)
    }

    /// How many packets have been put into the ring.
    pub fn write_index(&self) -> Result<u64> {
        self.status.word(status::WRITE_INDEX)
    }

    /// Fails if the GPU has stopped this queue, or has had a memory fault or a reset.
    pub fn check(&self) -> Result<()> {
        self.status.check()?;
        self.gpu().check()
    }

    /// Puts packets into the ring, next to each other, and rings the doorbell once. Returns the
    /// index of the first, or [`Error::QueueFull`] if they do not all fit.
    ///
    /// It makes no system call and no allocation, and from gfx9 on it takes no lock.
    ///
    /// # Safety
    ///
    /// The GPU does what the packets say, anywhere in the memory that is mapped to it. Whatever
    /// they name or reach must be valid for that use, and stay so until they have completed or the
    /// queue has been destroyed.
    // Never inlined, so that `cross/barriers` can follow it in the disassembly.
    #[inline(never)]
    pub unsafe fn publish(&self, packets: &[Packet]) -> Result<u64> {
        let (count, capacity) = (packets.len(), self.capacity());
        ensure!(
            (1..=capacity).contains(&count),
            "this ring takes 1 to {capacity} packets at once, not {count}"
        );
        ring::push(&self.mapped()?, packets).ok_or(Error::QueueFull)
    }

    /// [`publish`](Self::publish), but it waits up to `timeout` for room.
    ///
    /// # Safety
    ///
    /// As for [`publish`](Self::publish).
    pub unsafe fn publish_within(&self, packets: &[Packet], timeout: Duration) -> Result<u64> {
        // SAFETY: the caller has the same duty.
        let attempt = || unsafe { self.publish(packets) };
        retry_while_full(self.gpu(), &self.status, timeout, attempt)
    }

    /// Does what dropping does, and says whether the driver could stop the queue. If it could
    /// not, everything that the queue may still use is leaked.
    pub fn destroy(mut self) -> Result<()> {
        self.hardware.destroy()
    }

    #[inline]
    fn mapped(&self) -> Result<Mapped<'_>> {
        let page = self.status.page.window()?;
        Ok(Mapped {
            queue: self,
            slots: self.ring.window()?.pointer(0)?,
            read_index: page.pointer(status::READ_INDEX)?,
            // SAFETY: the word is aligned, in system memory that `self` keeps mapped, and the GPU
            // only reads it.
            write_index: unsafe { AtomicU64::from_ptr(page.pointer(status::WRITE_INDEX)?) },
            legacy_write_index: page.pointer(status::LEGACY_WRITE_INDEX)?,
        })
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Queue({} on {:?})",
            self.arguments().queue_id,
            self.gpu()
        )
    }
}

/// Submits again until the ring has room. Nothing interrupts when it has, so this polls.
fn retry_while_full<T: Default>(
    gpu: &Gpu,
    status: &Status,
    timeout: Duration,
    mut submit: impl FnMut() -> Result<T>,
) -> Result<T> {
    let mut submitted = T::default();
    let attempt = || match submit() {
        Ok(value) => {
            submitted = value;
            Ok(true)
        }
        Err(Error::QueueFull) => status.check().map(|()| false),
        Err(error) => Err(error),
    };
    match gpu.wait_until(timeout, Wakers::default(), attempt) {
        Err(Error::Timeout(_)) => Err(Error::QueueFull),
        outcome => outcome.map(|()| submitted),
    }
}

/// The real ring. Its pointers are aligned, and good for as long as it borrows the queue.
struct Mapped<'q> {
    queue: &'q Queue,
    slots: *mut [u64; 8],
    read_index: *mut u64,
    write_index: &'q AtomicU64,
    legacy_write_index: *mut u64,
}

impl ring::Ring for Mapped<'_> {
    #[inline]
    fn capacity(&self) -> u64 {
        self.queue.capacity() as u64
    }

    #[inline]
    fn read_index(&self) -> u64 {
        // SAFETY: see the type.
        unsafe { self.read_index.read_volatile() }
    }

    #[inline]
    fn write_index(&self) -> u64 {
        self.write_index.load(Ordering::Relaxed)
    }

    #[inline]
    fn claim(&self, from: u64, to: u64) -> bool {
        (self.write_index)
            .compare_exchange_weak(from, to, Ordering::Relaxed, Ordering::Relaxed)
            .is_ok()
    }

    #[inline]
    fn write_body(&self, slot: usize, Packet(words): &Packet) {
        // SAFETY: `slot` is below the capacity, and this thread has claimed it.
        unsafe {
            let start = self.slots.add(slot).cast::<u64>();
            start
                .cast::<u32>()
                .add(1)
                .write_volatile((words[0] >> 32) as u32);
            for (index, &word) in words.iter().enumerate().skip(1) {
                start.add(index).write_volatile(word);
            }
        }
    }

    #[inline]
    fn write_header(&self, slot: usize, Packet(words): &Packet) {
        // SAFETY: `slot` is below the capacity, and this thread has claimed it.
        unsafe {
            self.slots
                .add(slot)
                .cast::<u32>()
                .write_volatile(words[0] as u32)
        };
    }

    #[inline]
    fn observe(&self) {
        barrier::observe();
    }

    #[inline]
    fn publish(&self) {
        barrier::publish();
    }

    #[inline]
    fn ring_doorbell(&self, last: u64) {
        match self.queue.kind {
            // SAFETY: `mapped` has checked the process, and the packets are in the ring.
            DoorbellKind::LastPacket => unsafe { self.queue.doorbell.ring(last) },
            _ => self.ring_legacy_doorbell(last + 1),
        }
    }
}

impl Mapped<'_> {
    /// These doorbells must never go backwards, and the GPU keeps its own copy of their value.
    #[cold]
    fn ring_legacy_doorbell(&self, next: u64) {
        let mut highest = lock(&self.queue.legacy_index);
        if next <= *highest {
            return;
        }
        *highest = next;
        let value = match self.queue.kind {
            DoorbellKind::RingOffset => {
                next % (2 * self.queue.capacity() as u64) * (PACKET_BYTES / 4) as u64
            }
            _ => next,
        };
        barrier::publish();
        // SAFETY: see the type; `mapped` has checked the process; the packets are in the ring.
        unsafe {
            self.legacy_write_index.write_volatile(next);
            self.queue.doorbell.ring(value);
        }
        // The next holder of the lock must not overtake this store on the bus.
        barrier::publish();
    }
}
