//! What `kfdprobe bench` measures. Each figure is the median of many samples.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use kfd_thunk::sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Error, Gpu, Launch, Memory, Packet};

use super::link::{self, step};
use super::protocol::Message;
use super::shader::StoreIndex;
use super::state::{Outcome, Worker};
use crate::model::{Measurement, Observation, Stage};

/// How long each figure is sampled for.
const SAMPLING: Duration = Duration::from_millis(500);
/// For one sample: a 16 MiB copy over a slow link, on a GPU that others are using.
const TIMEOUT: Duration = Duration::from_secs(10);
const FEWEST_SAMPLES: usize = 3;
/// Enough that submitting it is a small part of its time, at PCIe speeds.
const COPY_BYTES: usize = 16 << 20;

/// About as many as a small model launches for each token.
const KERNELS: u32 = 200;

/// Which of a stage's figures is being sampled, and how many it has.
type Part = (u32, u32);

fn time(work: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// The median time of `work`, in seconds.
fn median(part: Part, mut work: impl FnMut() -> Result<(), Error>) -> Result<f64, Error> {
    median_of(part, &mut || time(&mut work))
}

/// The same, for work that says how much of its time counts.
fn median_of(
    (part, parts): Part,
    work: &mut dyn FnMut() -> Result<Duration, Error>,
) -> Result<f64, Error> {
    // The first run grows pools, and each ioctl of that waits for the journal.
    work()?;
    link::send(&Message::Progress((100 * part / parts) as u8));
    let (start, mut samples, mut shown) = (Instant::now(), Vec::new(), None);
    while start.elapsed() < SAMPLING || samples.len() < FEWEST_SAMPLES {
        samples.push(work()?);

        let share = start.elapsed().div_duration_f64(SAMPLING).min(1.0);
        let percent = (100.0 * (f64::from(part) + share) / f64::from(parts)) as u8;
        // It also tells the parent that slow samples are no hang.
        if shown.replace(percent) != Some(percent) || share >= 1.0 {
            link::send(&Message::Progress(percent));
        }
    }
    samples.sort_unstable();
    Ok(samples[samples.len() / 2].as_secs_f64())
}

fn figure(name: &str, value: f64, unit: &str) -> Measurement {
    let (name, unit) = (name.to_owned(), unit.to_owned());
    Measurement { name, value, unit }
}

/// What a launch and a replay cost the thread that submits them, and how long a replay takes in all.
fn stream_figures(gpu: &Gpu, launch: &Launch) -> Result<[Measurement; 3], Error> {
    step(Stage::Latency, "time launches on a stream");
    let mut stream = gpu.stream()?;
    stream.set_timeout(TIMEOUT);
    let launches = median_of((2, 5), &mut || {
        // SAFETY: each thread writes one word at its index, and the buffer has more than that.
        let spent = time(|| (0..KERNELS).try_for_each(|_| unsafe { stream.launch(launch) }))?;
        stream.synchronize().map(|()| spent)
    })?;

    step(Stage::Latency, "time replays of a recording");
    let mut recording = stream.recording();
    // SAFETY: likewise.
    (0..KERNELS).try_for_each(|_| unsafe { recording.launch(launch) }.map(drop))?;
    let submission = median_of((3, 5), &mut || {
        let spent = time(|| stream.replay(&mut recording))?;
        stream.synchronize().map(|()| spent)
    })?;
    let whole = median((4, 5), || {
        stream.replay(&mut recording)?;
        stream.synchronize()
    })?;
    Ok([
        figure("launch call", launches * 1e6 / f64::from(KERNELS), "us"),
        figure("replay call", submission * 1e6, "us"),
        figure(&format!("replay of {KERNELS}"), whole * 1e6, "us"),
    ])
}

impl Worker {
    /// From submitting work to seeing it complete, and what the submission alone takes.
    pub(super) fn latency(&mut self) -> Outcome {
        let queue = self.running_queue()?;
        step(Stage::Latency, "time barrier packets");
        let barrier = median((0, 5), || queue.batch().submit()?.wait(TIMEOUT))?;
        let mut figures = vec![figure("barrier", barrier * 1e6, "us")];

        step(Stage::Latency, "load a kernel");
        let Some(kernel) = StoreIndex::load(queue.gpu())? else {
            let remark = "no dispatch: there is no built-in kernel for this chip";
            return Ok(Observation::Measured(figures, Some(remark.into())));
        };
        step(Stage::Latency, "time dispatches of the kernel");
        let dispatch = median((1, 5), || kernel.submit(queue)?.wait(TIMEOUT))?;
        // The time that it takes not to run a kernel is no dispatch latency.
        if kernel.wrong_output()?.is_some() {
            let remark = "no dispatch: the kernel's output is wrong, as `kfdprobe check` will show";
            return Ok(Observation::Measured(figures, Some(remark.into())));
        }
        figures.push(figure("dispatch", dispatch * 1e6, "us"));
        figures.extend(stream_figures(queue.gpu(), &kernel.launch)?);
        Ok(Observation::Measured(figures, None))
    }

    /// A ring's worth of packets that do nothing, each with a doorbell of its own.
    pub(super) fn rate(&mut self) -> Outcome {
        let queue = self.running_queue()?;
        let scope = FenceScope::NONE;
        let packet = Packet::from(Barrier {
            header: Header::new(PacketType::BARRIER_AND, false, scope, scope),
            ..Default::default()
        });
        step(Stage::Rate, "time a stream of barrier packets");
        let seconds = median((0, 1), || {
            for _ in 1..queue.capacity() {
                // SAFETY: the packet names no memory.
                unsafe { queue.publish_within(&[packet], TIMEOUT) }?;
            }
            queue.batch().submit_within(TIMEOUT)?.wait(TIMEOUT)
        })?;
        let rate = figure("barriers", queue.capacity() as f64 / seconds, "packets/s");
        Ok(Observation::Measured(vec![rate], None))
    }

    pub(super) fn bandwidth(&mut self) -> Outcome {
        self.with_copy_queue(Stage::Bandwidth, |queue| {
            step(Stage::Bandwidth, "allocate buffers to copy between");
            let alloc = |memory| queue.gpu().alloc(memory, COPY_BYTES);
            let gtt = alloc(Memory::GTT)?;
            let (vram, other) = (alloc(Memory::VRAM)?, alloc(Memory::VRAM)?);
            let copies = [
                ("to VRAM", &vram, &gtt),
                ("from VRAM", &gtt, &vram),
                ("within VRAM", &other, &vram),
            ];
            let mut figures = Vec::new();
            for (part, (name, to, from)) in (0..).zip(copies) {
                step(Stage::Bandwidth, format!("time copies {name}"));
                let seconds = median((part, 3), || {
                    queue.batch().copy(to, from)?.submit()?.wait(TIMEOUT)
                })?;
                figures.push(figure(name, COPY_BYTES as f64 / seconds / 1e9, "GB/s"));
            }
            Ok(Observation::Measured(figures, None))
        })
    }
}
