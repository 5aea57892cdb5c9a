//! SDMA queues, which move memory without a shader.
#![allow(unsafe_code)]

mod batch;
mod unchecked;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kfd_sys::kfd::{self, CreateQueue, QueueType};

use super::doorbell::Doorbell;
use super::flight::InFlight;
use super::hardware::Hardware;
use super::status::{self, Status};
use super::{QueueOptions, retry_while_full};
use crate::driver::lock;
use crate::error::ensure;
use crate::memory::Allocation;
use crate::{Error, Gpu, Memory, Result, barrier};
pub use batch::CopyBatch;

/// A ring of work for one of the GPU's copy engines. Any number of threads can submit to it.
///
/// It is how data reaches VRAM when the BAR is small, and the fast way when it is not.
///
/// ```
/// use std::time::Duration;
/// use kfd_thunk::Memory;
///
/// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
/// let (copies, vram) = (gpu.copy_queue()?, gpu.alloc(Memory::VRAM, 12)?);
/// copies.upload(&vram, &[1u32, 2, 3], Duration::from_secs(10))?;
/// copies.batch().fill(&vram.slice(4, 4)?, 7)?.submit()?;
///
/// let mut back = [0u32; 3];
/// copies.download(&vram, &mut back, Duration::from_secs(10))?;
/// assert_eq!(back, [1, 7, 3]);
/// # Ok::<(), kfd_thunk::Error>(())
/// ```
pub struct CopyQueue {
    hardware: Hardware,
    doorbell: Doorbell,
    /// How many bytes have been put into the ring. Its lock is the right to put more.
    written: Mutex<u64>,
    ring: Arc<Allocation>,
    status: Arc<Status>,
    pub(super) in_flight: Arc<InFlight>,
}

impl Gpu {
    /// Makes an SDMA queue with a ring of 256 KiB.
    ///
    /// A GPU has only a few, for all processes together. When they are used up, the errno is `ENOMEM`.
    /// On some chips one may hang: see [`Gfx::has_reliable_sdma`](crate::Gfx::has_reliable_sdma).
    pub fn copy_queue(&self) -> Result<CopyQueue> {
        self.copy_queue_with(QueueOptions::default().packets(4096))
    }

    /// Makes an SDMA queue (CREATE_QUEUE), whose ring has 64 bytes for each of the options' packets.
    pub fn copy_queue_with(&self, options: QueueOptions) -> Result<CopyQueue> {
        ensure!(!options.timestamps, "a copy queue records no timestamps");
        let memory = Memory::CONTROL.label("copy queue ring");
        let ring = Arc::new(Allocation::new(self, memory, options.ring_bytes(self)?)?);
        let status = Status::new(self)?;
        let args = CreateQueue {
            gpu_id: self.id().0,
            queue_type: QueueType::SDMA,
            queue_percentage: kfd::MAX_QUEUE_PERCENTAGE,
            queue_priority: options.priority,
            ring_base_address: ring.address(),
            ring_size: ring.bytes() as u32,
            write_pointer_address: status.page.address() + status::WRITE_INDEX as u64,
            read_pointer_address: status.page.address() + status::READ_INDEX as u64,
            ..Default::default()
        };
        // SAFETY: the addresses are in these two buffers, and both pointers start at zero.
        let mut hardware =
            unsafe { Hardware::create(self, args, vec![ring.clone(), status.page.clone()], &[]) }?;
        let in_flight = InFlight::new(self, status.clone());
        Ok(CopyQueue {
            doorbell: hardware.attach(&in_flight)?,
            in_flight,
            hardware,
            written: Mutex::new(0),
            ring,
            status,
        })
    }
}

impl CopyQueue {
    /// The GPU that runs it.
    pub fn gpu(&self) -> &Gpu {
        &self.hardware.gpu
    }

    /// Does what dropping does, and says whether the driver could stop the queue. If it could
    /// not, everything that the queue may still use is leaked.
    pub fn destroy(mut self) -> Result<()> {
        self.hardware.destroy()
    }

    /// Puts whole packets into the ring, and rings the doorbell. Returns how many bytes came before.
    ///
    /// # Safety
    ///
    /// As for [`Queue::publish`](crate::Queue::publish).
    unsafe fn publish_within(&self, packets: &[u8], timeout: Duration) -> Result<u64> {
        // With the padding that it may need, anything longer might never fit.
        let (bytes, most) = (packets.len(), self.ring.bytes() / 2);
        ensure!(
            bytes <= most,
            "this ring takes {most} bytes of packets at once, not {bytes}"
        );
        // SAFETY: the caller has the same duty.
        retry_while_full(&self.in_flight, timeout, || unsafe {
            self.publish(packets)
        })
    }

    /// # Safety
    ///
    /// As for [`Queue::publish`](crate::Queue::publish).
    unsafe fn publish(&self, packets: &[u8]) -> Result<u64> {
        let (ring, size) = (self.ring.window()?, self.ring.bytes());
        let mut written = lock(&self.written);
        // Before gfx9 the read pointer wraps, so only its place in the ring is used.
        let unread = written.wrapping_sub(self.status.word(status::READ_INDEX)?) as usize % size;
        let offset = *written as usize % size;
        // A packet must not straddle the end. Zero is a NOP.
        let padding = if offset + packets.len() > size {
            size - offset
        } else {
            0
        };
        // A ring that was completely full would look empty.
        if unread + padding + packets.len() >= size {
            return Err(Error::QueueFull);
        }
        ring.write(offset, &vec![0; padding])?;
        ring.write((offset + padding) % size, packets)?;
        *written += (padding + packets.len()) as u64;

        let pointer = match self.gpu().gfx().major {
            ..=8 => *written % size as u64,
            _ => *written,
        };
        barrier::publish();
        self.status
            .page
            .window()?
            .store(status::WRITE_INDEX, pointer)?;
        // SAFETY: `window` has checked the process, and the packets are in the ring.
        unsafe { self.doorbell.ring(pointer) };
        // The next holder of the lock must not overtake this store on the bus.
        barrier::publish();
        Ok(*written - packets.len() as u64)
    }
}

impl fmt::Debug for CopyQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "CopyQueue({} on {:?})",
            self.hardware.created.queue_id,
            self.gpu()
        )
    }
}
