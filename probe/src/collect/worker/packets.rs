//! The stages that have the GPU run a barrier packet. Each asks for one thing more.
#![allow(unsafe_code)]

use std::thread;
use std::time::{Duration, Instant};

use kfd_thunk::sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Completion, Error, Memory, Signal};

use super::link::{card_step, step};
use super::state::{Outcome, Worker};
use crate::model::observation::{Failure, Observation, Stall, VramSignal};
use crate::model::stage::Stage;

/// A barrier packet takes microseconds. This allows for a GPU that others are keeping busy.
const PATIENCE: Duration = Duration::from_secs(3);
const VRAM_SIGNAL_TIMEOUT: Duration = Duration::from_secs(2);

/// For one effect of a packet to catch up with another.
const GRACE: Duration = Duration::from_millis(100);
/// How often a wait asks the driver for faults. Each time is a step in the journal.
const FAULT_INTERVAL: Duration = Duration::from_millis(250);

const RING: &str = "ring the doorbell for a barrier packet";
const SLOW: &str = "the GPU ran a barrier packet, but only at the last moment";

/// A packet that has been submitted.
struct Sent {
    index: u64,
    signal: Signal,
}

impl Worker {
    /// Any sign that the GPU has taken the packet will do.
    pub(super) fn doorbell(&mut self) -> Outcome {
        let sent = self.send_polled(Stage::Doorbell)?;
        if self.poll(PATIENCE, || self.shows_life(&sent))? {
            return Ok(Observation::Worked("the GPU took a barrier packet".into()));
        }
        let stall = self.examine(Stage::Doorbell, &sent)?;
        Ok(match stall.vram_signal {
            VramSignal::Ran => {
                Observation::Worked("the GPU took a packet, as a signal in VRAM shows".into())
            }
            VramSignal::NotNeeded => Observation::Worked(SLOW.into()),
            _ => Observation::Stalled(stall),
        })
    }

    pub(super) fn signal(&mut self) -> Outcome {
        let sent = self.send_polled(Stage::Signal)?;
        if self.poll(PATIENCE, || Ok(sent.signal.load()? == 0))? {
            return Ok(Observation::Worked(
                "the GPU counted down a signal in system memory".into(),
            ));
        }
        Ok(match self.examine(Stage::Signal, &sent)? {
            Stall {
                completed: true, ..
            } => Observation::Worked(SLOW.into()),
            stall => Observation::Stalled(stall),
        })
    }

    pub(super) fn interrupt(&mut self) -> Outcome {
        step(Stage::Interrupt, "create a signal with an event");
        let gpu = self.gpu()?;
        let event = self.made.event.insert(gpu.event()?).clone();
        let signal = gpu.signal_in(Memory::GTT, Some(&event), 1)?;
        let sent = self.send(Stage::Interrupt, RING, signal)?;
        step(Stage::Interrupt, "sleep until the GPU interrupts");
        let fires = |patience| match event.wait(patience) {
            Err(Error::Timeout(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let mut fired = fires(PATIENCE)?;
        // Neither the signal nor the event is given up on just because the other came first.
        if self.poll(GRACE, || Ok(sent.signal.load()? == 0))? {
            fired = fired || fires(GRACE)?;
        }
        Ok(match self.examine(Stage::Interrupt, &sent)? {
            Stall {
                completed: true, ..
            } if fired => Observation::Worked("the GPU's interrupt woke a sleeping thread".into()),
            stall => Observation::Stalled(stall),
        })
    }

    /// The signal has no event, so that the first interrupt comes in a stage of its own.
    fn send_polled(&mut self, stage: Stage) -> Result<Sent, Failure> {
        step(stage, "create a signal in system memory");
        let signal = self.gpu()?.signal_in(Memory::GTT, None, 1)?;
        self.send(stage, RING, signal)
    }

    fn send(&mut self, stage: Stage, action: &str, signal: Signal) -> Result<Sent, Failure> {
        let packet = Barrier {
            header: Header::new(
                PacketType::BARRIER_AND,
                true,
                FenceScope::SYSTEM,
                FenceScope::SYSTEM,
            ),
            completion_signal: signal.handle(),
            ..Default::default()
        };
        self.made.signals.push(signal.clone());
        card_step(stage, action);
        // SAFETY: the packet names only the signal, which `Made` keeps until the queue is gone.
        let index = unsafe { self.running_queue()?.publish(&[packet.into()]) }?;
        Ok(Sent { index, signal })
    }

    fn shows_life(&self, sent: &Sent) -> Result<bool, Failure> {
        Ok(sent.signal.load()? == 0 || self.running_queue()?.read_index()? > sent.index)
    }

    /// Whether `done` came true in time. A fault that the driver reports ends the wait.
    fn poll(
        &self,
        patience: Duration,
        done: impl Fn() -> Result<bool, Failure>,
    ) -> Result<bool, Failure> {
        let (start, mut next_check) = (Instant::now(), FAULT_INTERVAL);
        loop {
            // Asked after the clock, so that a worker that was held up still looks once more.
            let late = start.elapsed() >= patience;
            if done()? {
                return Ok(true);
            }
            if start.elapsed() > next_check {
                self.running_queue()?.check()?;
                next_check = start.elapsed() + FAULT_INTERVAL;
            }
            if late {
                return Ok(false);
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits without relying on an interrupt.
    pub(super) fn complete(&self, work: &Completion) -> Result<(), Failure> {
        match self.poll(PATIENCE, || Ok(work.is_complete()?))? {
            true => Ok(()),
            false => Err(Error::Timeout(PATIENCE).into()),
        }
    }

    fn examine(&mut self, stage: Stage, sent: &Sent) -> Result<Stall, Failure> {
        self.running_queue()?.check()?;
        let (read_index, completed) = (
            self.running_queue()?.read_index()?,
            sent.signal.load()? == 0,
        );
        Ok(Stall {
            waited: PATIENCE,
            packet: sent.index,
            read_index,
            completed,
            vram_signal: match completed || read_index > sent.index {
                true => VramSignal::NotNeeded,
                false => self.signal_in_vram(stage, sent)?,
            },
        })
    }

    fn signal_in_vram(&mut self, stage: Stage, first: &Sent) -> Result<VramSignal, Failure> {
        if !self.job.may_write_vram {
            return Ok(VramSignal::Unavailable(
                "on this board, writing to VRAM needs --force".into(),
            ));
        }
        card_step(stage, "create a signal in VRAM");
        let gpu = self.gpu()?;
        let signal = match gpu.signal_in(Memory::WINDOWED_VRAM, None, 1) {
            Ok(signal) => signal,
            Err(error) => return Ok(VramSignal::Unavailable(error.to_string())),
        };
        let vram_signal = self.send(
            stage,
            "ring the doorbell again, and watch the signal in VRAM",
            signal,
        )?;
        let ran = self.poll(VRAM_SIGNAL_TIMEOUT, || Ok(vram_signal.signal.load()? == 0))?;
        // The GPU's writes to system memory may trail its write to VRAM.
        let late = self.poll(GRACE, || self.shows_life(first))?;
        Ok(match (late, ran) {
            (true, _) => VramSignal::FirstRanLate {
                requeued: gpu.node().has_large_bar() == Some(false),
            },
            (false, true) => VramSignal::Ran,
            (false, false) => VramSignal::Silent,
        })
    }
}
