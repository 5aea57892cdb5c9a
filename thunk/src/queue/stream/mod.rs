//! Streams: launches, copies and fills that run in the order of the calls.
#![allow(unsafe_code)]

mod backlog;
mod copies;
mod recording;

use std::time::Duration;
use std::{fmt, mem};

use super::{Packet, Queue};
use crate::driver::report_leak;
use crate::{Completion, Dependency, Gpu, Launch, Memory, Module, QueueOptions, Result};
use backlog::{Backlog, Work};
use copies::Copies;
pub use recording::{Recording, Slot, Step};

/// Room for every kernel of a large model's step, as one [`Recording`].
const PACKETS: u32 = 4096;
const LAUNCHES_PER_REAP: u64 = 8;

/// Work that runs in the order of the calls, which return without waiting for it.
///
/// It has an AQL queue for kernels and an SDMA queue for copies, and makes each wait for the other
/// where it must. The work keeps its modules and arrays alive.
///
/// Dropping a stream stops the GPU wherever it has got to, so [`synchronize`](Self::synchronize)
/// first. The crate's front page has an example.
pub struct Stream {
    queue: Queue,
    copies: Copies,
    backlog: Backlog,
    tail: Tail,
    timeout: Duration,
    /// The scratch that each wave has.
    wave_scratch: u64,
    /// Where a launch's arguments are put together.
    encoded: Vec<u8>,
}

/// The latest work, which follows all the rest.
enum Tail {
    /// There has been none.
    Empty,
    /// Kernels, which have no [`Completion`] until something needs one.
    Launched,
    Barrier(Completion),
    /// On the SDMA queue.
    Copy(Completion),
}

/// What kernels ask of their queue's scratch. More compares greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Scratch {
    wave_bytes: u64,
    lane_bytes: u32,
    lanes: u32,
}

impl Scratch {
    fn new(lane_bytes: u32, lanes: u32) -> Self {
        Self {
            wave_bytes: u64::from(lane_bytes) * u64::from(lanes),
            lane_bytes,
            lanes,
        }
    }
}

impl Gpu {
    /// Makes a stream whose ring holds 4096 packets.
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with(QueueOptions::default().packets(PACKETS))
    }

    /// Makes a stream with these options for its AQL queue.
    pub fn stream_with(&self, options: QueueOptions) -> Result<Stream> {
        let queue = self.queue_with(options)?;
        Ok(Stream {
            backlog: Backlog::new(&queue)?,
            queue,
            copies: Copies::default(),
            tail: Tail::Empty,
            timeout: Duration::MAX,
            wave_scratch: 0,
            encoded: Vec::new(),
        })
    }
}

impl Stream {
    /// The GPU that runs it.
    pub fn gpu(&self) -> &Gpu {
        self.queue.gpu()
    }

    /// Limits each later wait, whether for a result or for room. At first there is no limit.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Runs a kernel after the stream's earlier work. It takes a launch, or copies one that is lent.
    ///
    /// Once the stream is warm, a launch that follows another makes no system call and no
    /// allocation. It waits only if the stream is full, must [grow its scratch](Self::reserve_scratch),
    /// or lets go of a module that has destructors.
    ///
    /// # Safety
    ///
    /// As for [`Batch::launch`](crate::Batch::launch). [`Launch::keep`] holds a buffer that the
    /// kernel reaches through a stored pointer.
    pub unsafe fn launch(&mut self, launch: impl Into<Launch>) -> Result<()> {
        let mut room = mem::take(&mut self.encoded);
        // SAFETY: the caller has the same duty.
        let outcome = unsafe { self.launch_with(launch.into(), &mut room) };
        self.encoded = room;
        outcome
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    unsafe fn launch_with(&mut self, mut launch: Launch, room: &mut Vec<u8>) -> Result<()> {
        self.gpu().driver().check_process()?;
        // The GPU keeps writing the counter, so reading it is a cache miss.
        if self.backlog.submitted().is_multiple_of(LAUNCHES_PER_REAP) {
            self.reap()?;
        }
        let (module, info) = (launch.kernel.module(), launch.kernel.info());
        let on = self.queue.status.surroundings();
        let (mut packet, arguments) = launch.encode(on, &mut self.backlog.printed, room)?;
        for buffer in launch.buffers() {
            buffer.map_on(self.gpu())?;
        }
        self.prepare(
            module,
            Scratch::new(packet.private_segment_size, info.wave_size),
        )?;

        let (bytes, mut apart) = (launch.kernel.signature().room, None);
        packet.kernarg_address = if bytes <= Backlog::LARGEST_ARGUMENTS {
            let place = self.wait_until(|backlog| backlog.place_for(&launch.kernel))?;
            self.backlog.put_arguments(place, arguments)?
        } else {
            let memory = apart.insert(self.gpu().alloc(Memory::ARGUMENTS, bytes)?);
            memory.write(0, arguments)?;
            memory.address()
        };
        packet.completion_signal = self.backlog.counter();
        // SAFETY: the caller vouches for the kernel, and the backlog keeps what the packet names.
        unsafe { self.publish(&[packet.into()]) }?;

        if let Some(arguments) = &apart {
            launch = launch.keep(arguments);
        }
        self.backlog.add(Work::Launch(launch));
        Ok(())
    }

    /// The end of the work so far, for the CPU or [another stream](Self::wait_for) to wait for.
    pub fn event(&mut self) -> Result<Completion> {
        self.reap()?;
        match &self.tail {
            Tail::Barrier(done) => Ok(done.clone()),
            // Only the AQL queue records times.
            Tail::Copy(done) if !self.queue.timestamps => Ok(done.clone()),
            _ => self.barrier(None),
        }
    }

    /// Holds later work back until another stream's [event](Self::event) or a batch has completed,
    /// or a signal is zero. The CPU does not wait.
    ///
    /// ```
    /// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
    /// let (mut producer, mut consumer) = (gpu.stream()?, gpu.stream()?);
    /// let array = producer.upload(&[1u32, 2, 3])?;
    /// consumer.wait_for(&producer.event()?)?;
    /// assert_eq!(consumer.read(&array)?, [1, 2, 3]);
    /// # Ok::<(), kfd_thunk::Error>(())
    /// ```
    pub fn wait_for(&mut self, event: impl Into<Dependency>) -> Result<()> {
        self.reap()?;
        self.barrier(Some(event.into())).map(drop)
    }

    /// Waits for all of the work so far, and lets go of what it used.
    ///
    /// It fails as [`Completion::wait`] does. After a trap the stream runs nothing more, and
    /// other streams go on.
    pub fn synchronize(&mut self) -> Result<()> {
        let outcome = self.event()?.wait(self.timeout);
        self.reap()?;
        self.queue.in_flight.reap();
        if self.backlog.is_empty() {
            // A launch that was refused may have claimed a share of a buffer.
            self.backlog.printed.finish(u64::MAX);
        }
        outcome
    }

    /// Gives it scratch for kernels that need up to `bytes` for each work-item.
    ///
    /// A launch does this itself, but to do so it waits for the earlier launches. So call this
    /// first if those may be waiting for a signal that your thread stores later.
    pub fn reserve_scratch(&mut self, bytes: u32) -> Result<()> {
        self.grow_scratch(Scratch::new(bytes, 64))
    }

    /// Lets go of what finished work used, and prints what it printed.
    #[inline(always)]
    fn reap(&mut self) -> Result<()> {
        self.gpu().driver().check_process()?;
        if !self.backlog.is_empty() {
            self.backlog.reap()?;
        }
        self.copies.reap();
        Ok(())
    }

    /// Gets the AQL queue ready for kernels, of which this module's are the newest.
    #[inline(always)]
    fn prepare(&mut self, module: &Module, scratch: Scratch) -> Result<()> {
        self.gpu().known_fault()?;
        self.queue.status.known_trap()?;
        self.grow_scratch(scratch)?;
        if matches!(self.tail, Tail::Copy(_)) {
            self.barrier(None)?;
        }
        self.queue.refresh_code(module, self.timeout)
    }

    #[inline(always)]
    fn grow_scratch(&mut self, need: Scratch) -> Result<()> {
        if need.wave_bytes > self.wave_scratch {
            if self.wave_scratch > 0 {
                self.wait_until(|backlog| backlog.is_empty().then_some(()))?;
            }
            // If this fails, the queue may have none.
            self.wave_scratch = 0;
            self.wave_scratch =
                (self.queue).grow_scratch(need.lane_bytes, need.lanes, self.timeout)?;
        }
        Ok(())
    }

    /// Puts a barrier on the AQL queue, after all of the work so far and one thing more.
    fn barrier(&mut self, also: Option<Dependency>) -> Result<Completion> {
        let copy = match &self.tail {
            Tail::Copy(done) => Some(done.into()),
            _ => None,
        };
        let batch = self.queue.batch().after_all(copy.into_iter().chain(also))?;
        let done = batch.submit_within(self.timeout)?;
        self.tail = Tail::Barrier(done.clone());
        Ok(done)
    }

    /// # Safety
    ///
    /// As for [`Queue::publish`]. The last packet decrements the backlog's counter, and the caller
    /// goes on to add the submission there.
    #[inline(always)]
    unsafe fn publish(&mut self, packets: &[Packet]) -> Result<()> {
        // SAFETY: the caller has the same duty.
        unsafe { self.queue.publish_within(packets, self.timeout) }?;
        self.tail = Tail::Launched;
        Ok(())
    }

    /// Lets go of finished work until something is found in the backlog.
    #[inline]
    fn wait_until<T: Default>(&mut self, find: impl Fn(&Backlog) -> Option<T>) -> Result<T> {
        let mut found = find(&self.backlog);
        if found.is_none() {
            let Self { queue, backlog, .. } = self;
            let prospects = || queue.in_flight.check_progress();
            (queue.gpu()).wait_until(self.timeout, None, prospects, || {
                backlog.reap()?;
                found = find(backlog);
                Ok(found.is_some() || queue.status.check().map(|()| false)?)
            })?;
        }
        Ok(found.unwrap_or_default())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let destroyed = self.queue.hardware.destroy();
        if destroyed.is_err() {
            self.backlog.leak();
        }
        report_leak("a stream's memory", destroyed);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:?})", self.queue)
    }
}
