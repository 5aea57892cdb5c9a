//! What `kfdprobe bench` measures. Each figure is the median of many samples.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use kfd_thunk::sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Error, Memory, Packet};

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

/// Which of a stage's figures is being sampled, and how many it has.
type Part = (u32, u32);

/// The median time of `work`, in seconds.
fn median((part, parts): Part, mut work: impl FnMut() -> Result<(), Error>) -> Result<f64, Error> {
    // The first run grows pools, and each ioctl of that waits for the journal.
    work()?;
    link::send(&Message::Progress((100 * part / parts) as u8));
    let (start, mut samples, mut shown) = (Instant::now(), Vec::new(), None);
    while start.elapsed() < SAMPLING || samples.len() < FEWEST_SAMPLES {
        let sample = Instant::now();
        work()?;
        samples.push(sample.elapsed());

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

impl Worker {
    /// From submitting one packet to seeing it complete.
    pub(super) fn latency(&mut self) -> Outcome {
        let queue = self.running_queue()?;
        step(Stage::Latency, "time barrier packets");
        let barrier = median((0, 2), || queue.batch().submit()?.wait(TIMEOUT))?;
        let mut figures = vec![figure("barrier", barrier * 1e6, "us")];

        step(Stage::Latency, "load a kernel");
        let Some(kernel) = StoreIndex::load(queue.gpu())? else {
            let remark = "no dispatch: there is no built-in kernel for this chip";
            return Ok(Observation::Measured(figures, Some(remark.into())));
        };
        step(Stage::Latency, "time dispatches of the kernel");
        let dispatch = median((1, 2), || kernel.submit(queue)?.wait(TIMEOUT))?;
        // The time that it takes not to run a kernel is no dispatch latency.
        if kernel.wrong_output()?.is_some() {
            let remark = "no dispatch: the kernel's output is wrong, as `kfdprobe check` will show";
            return Ok(Observation::Measured(figures, Some(remark.into())));
        }
        figures.push(figure("dispatch", dispatch * 1e6, "us"));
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
