//! Launches that are checked and encoded once, and submitted many times.
//!
//! A replay copies only packets. Their arguments stay where they are, so a step that is replaced
//! gets new memory, and its old memory is kept for as long as a replay may read it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use kfd_sys::Plain;

use super::backlog::Work;
use super::{Scratch, Stream};
use crate::blit::{Blit, Pattern};
use crate::driver::lock;
use crate::error::ensure;
use crate::printf::Outputs;
use crate::queue::scratch::Layout;
use crate::queue::status::Status;
use crate::{Array, Buffer, Launch, Memory, Module, Packet, Result};

/// A sequence of launches, copies and fills, for [`Stream::replay`]. It keeps their modules and
/// arrays alive, and so does a replay that has not completed.
///
/// Its copies and fills are kernels too, so that a replay needs only one queue.
///
/// ```
/// use kfd_thunk::Launch;
///
/// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
/// let add = gpu.load(include_bytes!("../../../examples/kernels/vector_add.hsaco"))?.kernel("vector_add")?;
/// let mut stream = gpu.stream()?;
/// let (sum, ones, tens) = (stream.zeros::<f32>(4)?, stream.upload(&[1f32; 4])?, stream.upload(&[10f32; 4])?);
/// let plus = |term| Launch::new(&add, [4], [4]).array(&sum).array(term).array(&sum).value(4u32);
///
/// let mut recording = stream.recording();
/// // SAFETY: the kernel touches four floats of each array.
/// let step = unsafe { recording.launch(&plus(&ones)) }?;
/// stream.replay(&mut recording)?;
/// stream.replay(&mut recording)?;
/// // SAFETY: likewise.
/// unsafe { recording.replace(step).launch(&plus(&tens)) }?;
/// stream.replay(&mut recording)?;
/// assert_eq!(stream.read(&sum)?, [12.0; 4]);
/// # Ok::<(), kfd_thunk::Error>(())
/// ```
pub struct Recording {
    /// No other recording in the process has the same.
    id: u64,
    queue: Arc<Status>,
    capacity: usize,
    packets: Vec<Packet>,
    shared: Arc<Shared>,
    /// The most that any step has needed.
    scratch: Scratch,
    /// Of all its steps' modules, the one that was loaded last.
    newest: Option<Module>,
    blit: Blit,
    encoded: Vec<u8>,
}

/// One step of a [`Recording`], for [`Recording::replace`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    recording: u64,
    index: usize,
}

/// The place of a step in a [`Recording`]. What is put there runs from the next replay on.
#[derive(Debug)]
#[must_use = "a step is replaced only when something is put in its place"]
pub struct Slot<'r> {
    recording: &'r mut Recording,
    step: Step,
}

/// What a recording shares with its replays.
struct Shared {
    /// How many there have been. Only a call that has both the stream and the recording changes it.
    submitted: AtomicU64,
    store: Mutex<Store>,
}

/// What the GPU may use of it.
#[derive(Default)]
struct Store {
    printed: Outputs,
    steps: Vec<Encoded>,
    /// Steps that were replaced, each with the number of replays that there had been.
    replaced: VecDeque<(u64, Encoded)>,
    /// These hold nothing but their memory for arguments.
    spare: Vec<Encoded>,
    finished: u64,
}

struct Encoded {
    arguments: Buffer,
    buffers: Vec<Buffer>,
    module: Option<Module>,
}

/// A replay that has been submitted. It is dropped once the GPU is done with it.
pub(super) struct Replay(Arc<Shared>);

impl Store {
    fn release_replaced(&mut self) {
        let unused = (self.replaced).partition_point(|(replays, _)| *replays <= self.finished);
        if unused == 0 {
            return;
        }
        // First, so that a module's text is printed before what its destructor prints.
        let waiting = self.replaced.range(unused..).map(|(_, step)| step);
        let modules = (self.steps.iter().chain(waiting)).flat_map(|step| &step.module);
        let printers = modules.map(|module| &module.0.printer);
        (self.printed).retain(|printer| printers.clone().any(|p| Arc::ptr_eq(p, printer)));

        for (_, mut step) in self.replaced.drain(..unused) {
            step.buffers.clear();
            step.module = None;
            self.spare.push(step);
        }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        let mut store = lock(&self.0.store);
        store.finished += 1;
        if store.finished == self.0.submitted.load(Ordering::Relaxed) {
            store.printed.flush();
        }
        store.release_replaced();
    }
}

impl Stream {
    /// Starts an empty recording, which only this stream can replay.
    pub fn recording(&self) -> Recording {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Recording {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            queue: self.queue.status.clone(),
            capacity: self.queue.capacity(),
            packets: Vec::new(),
            shared: Arc::new(Shared {
                submitted: AtomicU64::new(0),
                store: Mutex::new(Store {
                    printed: Outputs::one_per_module(),
                    ..Store::default()
                }),
            }),
            scratch: Scratch::default(),
            newest: None,
            blit: Blit::default(),
            encoded: Vec::new(),
        }
    }

    /// Runs a recording after the stream's earlier work, with one doorbell.
    ///
    /// Once it is warm, a replay that follows a launch or a replay makes no system call and no
    /// allocation.
    pub fn replay(&mut self, recording: &mut Recording) -> Result<()> {
        ensure!(
            Arc::ptr_eq(&recording.queue, &self.queue.status),
            "the recording belongs to another stream than {self:?}"
        );
        let Some(newest) = &recording.newest else {
            return Ok(());
        };
        self.reap()?;
        self.prepare(newest, recording.scratch)?;

        let complete = |packets: &mut [Packet], signal| {
            if let Some(last) = packets.last_mut() {
                *last.completion_signal() = signal;
            }
        };
        complete(&mut recording.packets, self.backlog.counter());
        // SAFETY: whoever recorded each kernel vouched for it, and the backlog keeps the store.
        let published = unsafe { self.publish(&recording.packets) };
        complete(&mut recording.packets, 0);
        published?;

        let submitted = &recording.shared.submitted;
        submitted.store(submitted.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        let replay = Work::Replay(Replay(recording.shared.clone()));
        self.backlog.add(replay);
        Ok(())
    }
}

impl Recording {
    /// Adds a launch. It is checked here, and not again.
    ///
    /// # Safety
    ///
    /// As for [`Batch::launch`](crate::Batch::launch), at every replay.
    pub unsafe fn launch(&mut self, launch: &Launch) -> Result<Step> {
        // SAFETY: the caller has the same duty.
        unsafe { self.end().launch(launch) }
    }

    /// Adds a copy, as [`Stream::copy`] makes it.
    pub fn copy<T: Plain>(&mut self, to: &Array<T>, from: &Array<T>) -> Result<Step> {
        self.end().copy(to, from)
    }

    /// Adds a fill, as [`Stream::fill`] makes it.
    pub fn fill<T: Plain>(&mut self, array: &Array<T>, value: T) -> Result<Step> {
        self.end().fill(array, value)
    }

    /// The place of a step, in which to put other arguments, another grid or other work.
    ///
    /// Replays that have been submitted are not affected, and are not waited for.
    pub fn replace(&mut self, step: Step) -> Slot<'_> {
        let recording = self;
        Slot { recording, step }
    }

    fn end(&mut self) -> Slot<'_> {
        self.replace(Step {
            recording: self.id,
            index: self.packets.len(),
        })
    }

    /// If this fails, the recording is as it was.
    fn put(&mut self, step: Step, launch: &Launch) -> Result<()> {
        let (gpu, module, info) = (
            &self.queue.gpu,
            launch.kernel.module(),
            launch.kernel.info(),
        );
        gpu.driver().check_process()?;
        ensure!(
            step.recording == self.id,
            "the step belongs to another recording"
        );
        ensure!(
            step.index < self.capacity,
            "a recording can have as many steps as its stream has packets, which is {}",
            self.capacity
        );
        let mut store = lock(&self.shared.store);
        let (mut packet, arguments) = launch.encode(
            self.queue.surroundings(),
            &mut store.printed,
            &mut self.encoded,
        )?;
        launch
            .buffers()
            .iter()
            .try_for_each(|buffer| buffer.map_on(gpu))?;
        let scratch = Scratch::new(packet.private_segment_size, info.wave_size);
        if scratch > self.scratch {
            Layout::new(gpu, scratch.lane_bytes, scratch.lanes)?;
        }

        let bytes = launch.kernel.signature().room.next_power_of_two();
        let mut encoded = match store.spare.iter().rposition(|s| s.arguments.len() == bytes) {
            Some(index) => store.spare.swap_remove(index),
            None => Encoded {
                arguments: gpu.alloc(Memory::ARGUMENTS, bytes)?,
                buffers: Vec::new(),
                module: None,
            },
        };
        encoded.arguments.write(0, arguments)?;
        packet.kernarg_address = encoded.arguments.address();
        encoded.buffers.extend_from_slice(launch.buffers());
        encoded.module = Some(module.clone());

        if let Some(current) = store.steps.get_mut(step.index) {
            let old = mem::replace(current, encoded);
            let replays = self.shared.submitted.load(Ordering::Relaxed);
            store.replaced.push_back((replays, old));
            store.release_replaced();
            self.packets[step.index] = packet.into();
        } else {
            store.steps.push(encoded);
            self.packets.push(packet.into());
        }
        self.scratch = self.scratch.max(scratch);
        if module.is_newer_than(self.newest.as_ref()) {
            self.newest = Some(module.without_destructor());
        }
        Ok(())
    }
}

impl Slot<'_> {
    /// Puts a launch there.
    ///
    /// # Safety
    ///
    /// As for [`Recording::launch`].
    pub unsafe fn launch(self, launch: &Launch) -> Result<Step> {
        self.put(launch)
    }

    /// Puts a copy there.
    pub fn copy<T: Plain>(self, to: &Array<T>, from: &Array<T>) -> Result<Step> {
        let Recording { blit, queue, .. } = self.recording;
        to.check_len(from.len())?;
        let launch = blit.copy(&queue.gpu, to.buffer(), from.buffer())?;
        self.put(&launch)
    }

    /// Puts a fill there.
    pub fn fill<T: Plain>(self, array: &Array<T>, value: T) -> Result<Step> {
        let Recording { blit, queue, .. } = self.recording;
        let launch = blit.fill(&queue.gpu, array.buffer(), Pattern::of(value.as_bytes())?)?;
        self.put(&launch)
    }

    fn put(self, launch: &Launch) -> Result<Step> {
        self.recording.put(self.step, launch).map(|()| self.step)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({} steps)", self.packets.len())
    }
}
