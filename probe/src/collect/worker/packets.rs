//! The stages that have the GPU run a barrier packet. Each asks for one thing more.
#![allow(unsafe_code)]

use std::thread;
use std::time::{Duration, Instant};

use kfd_thunk::sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Completion, Error, Memory, Signal};

use super::link::{card_step, step};
use super::state::{Outcome, Worker, worked};
use crate::model::{Failure, Observation, Stage, Stall, VramSignal};

/// A barrier packet takes microseconds. This allows for a GPU that others are keeping busy.
const TIMEOUT: Duration = Duration::from_secs(3);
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
        if self.poll(TIMEOUT, || self.has_progressed(&sent))? {
            return worked("the GPU took a barrier packet");
        }
        let stall = self.examine(Stage::Doorbell, &sent)?;
        match stall.vram_signal {
            VramSignal::Ran => worked("the GPU took a packet, as a signal in VRAM shows"),
            VramSignal::NotNeeded => worked(SLOW),
            _ => Ok(Observation::Stalled(stall)),
        }
    }

    pub(super) fn signal(&mut self) -> Outcome {
        let sent = self.send_polled(Stage::Signal)?;
        if self.poll(TIMEOUT, || Ok(sent.signal.load()? == 0))? {
            return worked("the GPU counted down a signal in system memory");
        }
        match self.examine(Stage::Signal, &sent)? {
            stall if stall.completed => worked(SLOW),
            stall => Ok(Observation::Stalled(stall)),
        }
    }

    pub(super) fn interrupt(&mut self) -> Outcome {
        step(Stage::Interrupt, "create a signal with an event");
        let gpu = self.gpu()?;
        let event = self.resources.event.insert(gpu.event()?).clone();
        let signal = gpu.signal_in(Memory::GTT, Some(&event), 1)?;
        let sent = self.send(Stage::Interrupt, RING, signal)?;
        step(Stage::Interrupt, "sleep until the GPU interrupts");
        let fires = |timeout| match event.wait(timeout) {
            Err(Error::Timeout(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let mut fired = fires(TIMEOUT)?;
        // Neither the signal nor the event is given up on just because the other came first.
        if self.poll(GRACE, || Ok(sent.signal.load()? == 0))? {
            fired = fired || fires(GRACE)?;
        }
        let stall = self.examine(Stage::Interrupt, &sent)?;
        match stall.completed && fired {
            true => worked("the GPU's interrupt woke a sleeping thread"),
            false => Ok(Observation::Stalled(stall)),
        }
    }

    /// The signal has no event, so that the first interrupt comes in a stage of its own.
    fn send_polled(&mut self, stage: Stage) -> Result<Sent, Failure> {
        step(stage, "create a signal in system memory");
        let signal = self.gpu()?.signal_in(Memory::GTT, None, 1)?;
        self.send(stage, RING, signal)
    }

    fn send(&mut self, stage: Stage, action: &str, signal: Signal) -> Result<Sent, Failure> {
        let scope = FenceScope::SYSTEM;
        let packet = Barrier {
            header: Header::new(PacketType::BARRIER_AND, true, scope, scope),
            completion_signal: signal.handle(),
            ..Default::default()
        };
        self.resources.signals.push(signal.clone());
        card_step(stage, action);
        // SAFETY: the packet names only the signal, which `Resources` keeps until the queue is gone.
        let index = unsafe { self.running_queue()?.publish(&[packet.into()]) }?;
        Ok(Sent { index, signal })
    }

    fn has_progressed(&self, sent: &Sent) -> Result<bool, Failure> {
        Ok(sent.signal.load()? == 0 || self.running_queue()?.read_index()? > sent.index)
    }

    /// Whether `done` came true in time. A fault that the driver reports ends the wait.
    fn poll(
        &self,
        timeout: Duration,
        done: impl Fn() -> Result<bool, Failure>,
    ) -> Result<bool, Failure> {
        let (start, mut next_check) = (Instant::now(), FAULT_INTERVAL);
        loop {
            // Asked after the clock, so that a worker that was held up still looks once more.
            let late = start.elapsed() >= timeout;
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
        match self.poll(TIMEOUT, || Ok(work.is_complete()?))? {
            true => Ok(()),
            false => Err(Error::Timeout(TIMEOUT).into()),
        }
    }

    fn examine(&mut self, stage: Stage, sent: &Sent) -> Result<Stall, Failure> {
        self.running_queue()?.check()?;
        let read_index = self.running_queue()?.read_index()?;
        let completed = sent.signal.load()? == 0;
        Ok(Stall {
            waited: TIMEOUT,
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
            let why = "on this board, writing to VRAM needs --force";
            return Ok(VramSignal::Unavailable(why.into()));
        }
        card_step(stage, "create a signal in VRAM");
        let gpu = self.gpu()?;
        let signal = match gpu.signal_in(Memory::WINDOWED_VRAM, None, 1) {
            Ok(signal) => signal,
            Err(error) => return Ok(VramSignal::Unavailable(error.to_string())),
        };
        let action = "ring the doorbell again, and watch the signal in VRAM";
        let second = self.send(stage, action, signal)?;
        let ran = self.poll(VRAM_SIGNAL_TIMEOUT, || Ok(second.signal.load()? == 0))?;
        // The GPU's writes to system memory may trail its write to VRAM.
        let late = self.poll(GRACE, || self.has_progressed(first))?;
        Ok(match (late, ran) {
            (true, _) => VramSignal::FirstRanLate {
                requeued: gpu.node().has_large_bar() == Some(false),
            },
            (false, true) => VramSignal::Ran,
            (false, false) => VramSignal::Silent,
        })
    }
}
