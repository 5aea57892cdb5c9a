//! Copies that wait for signals, and complete another.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use kfd_thunk::raw::{Order, Rows, Span};

use super::Lane;
use super::blocking::copy_on_cpu;
use crate::abi::{Dim3, Direction, Pitched, Status};
use crate::agent::Agent;
use crate::boundary::{Failure, Outcome, Ptr, refuse, require};
use crate::clock;
use crate::memory::Place;
use crate::runtime::Runtime;
use crate::signal::{Held, Timer};

/// The destination and the source, each as an address and an agent.
pub(crate) type Ends = [(u64, u64); 2];
/// Each as a pitched pointer and an offset.
pub(crate) type Rectangle = [(Ptr<Pitched>, Ptr<Dim3>); 2];

#[derive(Clone, Copy)]
enum Work {
    Span(Span),
    /// The destination, the source and the size. Only kernels do this.
    Box(Rows, Rows, [u32; 3]),
}

impl Runtime {
    /// Those of the signals that are not zero yet.
    pub(crate) fn gates(&'static self, (count, signals): (u32, Ptr<u64>)) -> Outcome<Vec<Held>> {
        let mut gates = Vec::new();
        for handle in signals.read_all(count as usize)? {
            let signal = self.signal(handle)?;
            if signal.load() != 0 {
                gates.push(signal.hold()?);
            }
        }
        Ok(gates)
    }

    /// The GPU that copies between two agents, and on which of its queues.
    fn route(&self, to: u64, from: u64) -> Outcome<Option<(&Agent, Lane)>> {
        let (to, from) = (self.agent(to)?, self.agent(from)?);
        Ok(match (&to.device, &from.device) {
            (None, None) => None,
            (_, None) => Some((to, Lane::ToGpu)),
            _ if to.handle == from.handle => Some((from, Lane::WithinGpu)),
            _ => Some((from, Lane::FromGpu)),
        })
    }

    /// `engine` is a mask of one, and whether a copy within a GPU must use it. The driver picks each
    /// queue's engine, so the direction decides all the same.
    pub(crate) fn copy_async(
        &'static self,
        [(to, writer), (from, reader)]: Ends,
        bytes: usize,
        after: (u32, Ptr<u64>),
        done: u64,
        engine: Option<(u32, bool)>,
    ) -> Outcome {
        require!(to != 0 && from != 0, "an address is null");
        let route = self.route(writer, reader)?;
        let (gates, done) = (self.gates(after)?, self.signal(done)?.hold()?);
        let span = Span::new(to, from, bytes);
        match (route, engine) {
            // As the header says, the signal is then left alone.
            _ if bytes == 0 => Ok(()),
            (Some((agent, lane)), None) => self.submit(agent, lane, Work::Span(span), &gates, done),
            (Some((agent, lane)), Some((engine, insists))) => {
                require!(
                    engine.is_power_of_two() && engine & engines(agent) != 0,
                    "the GPU has no such engine"
                );
                let lane = if insists && lane == Lane::WithinGpu {
                    Lane::FromGpu
                } else {
                    lane
                };
                self.submit(agent, lane, Work::Span(span), &gates, done)
            }
            (None, Some(_)) => refuse!(Status::INVALID_AGENT, "only a GPU has copy engines"),
            (None, None) => {
                // Locked memory may be named by the address that GPUs have for it.
                let own = |address| match self.place_of(address, bytes)? {
                    Place::Cpu { address, .. } => Outcome::Ok(address),
                    Place::Gpu(_) => refuse!(
                        Status::INVALID_AGENT,
                        "{address:#x} is a GPU's memory, and neither agent is a GPU"
                    ),
                };
                let span = Span::new(own(to)?, own(from)?, bytes);
                let is_timed = self.times_copies.load(Ordering::Relaxed);
                done.set_timer(if is_timed { Timer::Cpu } else { Timer::None });
                self.after(
                    gates,
                    Box::new(move || {
                        let start = clock::now();
                        // SAFETY: the C caller vouches for both ends until the signal is complete.
                        unsafe { copy_on_cpu(span) };
                        done.set_times([start, clock::now()]);
                        _ = done.complete();
                    }),
                )
            }
        }
    }

    pub(crate) fn copy_rectangle(
        &'static self,
        ends: Rectangle,
        range: Ptr<Dim3>,
        (agent, direction): (u64, Direction),
        after: (u32, Ptr<u64>),
        done: u64,
    ) -> Outcome {
        let [to, from] =
            ends.map(|(pitched, offset)| Outcome::Ok((pitched.read()?, offset.read()?)));
        let (to, from, range) = (to?, from?, range.read()?);
        let lane = match direction {
            Direction::HostToDevice => Lane::ToGpu,
            Direction::DeviceToHost | Direction::DeviceToDevice => Lane::FromGpu,
            _ => refuse!(
                Status::INVALID_ARGUMENT,
                "one end of a rectangle is on a GPU"
            ),
        };
        self.device(agent)?;
        let (gates, done) = (self.gates(after)?, self.signal(done)?.hold()?);
        let [width, height, depth] = [range.x, range.y, range.z].map(u64::from);
        if [width, height, depth].contains(&0) {
            return Ok(());
        }
        for (Pitched { base, pitch, slice }, offset) in [to, from] {
            require!(base != 0, "an address is null");
            require!(
                u64::from(offset.x) + width <= pitch,
                "a row is longer than its pitch"
            );
            require!(
                slice == 0 && depth == 1 || u64::from(offset.y) + height <= slice / pitch,
                "a layer has more rows than its slice"
            );
        }
        let [to, from] = [to, from].map(|(Pitched { base, pitch, slice }, offset)| {
            let [x, y, z] = [offset.x, offset.y, offset.z].map(u64::from);
            let steps = [x, y.wrapping_mul(pitch), z.wrapping_mul(slice)];
            Rows::new(
                steps.into_iter().fold(base, u64::wrapping_add),
                pitch,
                slice,
            )
        });
        let (lane, work) = match depth == 1 && (height == 1 || [to.pitch, from.pitch] == [width; 2])
        {
            true => (
                lane,
                Work::Span(Span::new(to.start, from.start, (width * height) as usize)),
            ),
            false => (
                Lane::WithinGpu,
                Work::Box(to, from, [range.x, range.y, range.z]),
            ),
        };
        self.submit(self.agent(agent)?, lane, work, &gates, done)
    }

    fn submit(
        &'static self,
        agent: &'static Agent,
        lane: Lane,
        work: Work,
        gates: &[Held],
        done: Held,
    ) -> Outcome {
        let copier = self.copier(agent, lane)?;
        let (is_sdma, is_timed) = (copier.is_sdma(), self.times_copies.load(Ordering::Relaxed));
        let after = Vec::from_iter(gates.iter().map(|gate| gate.handle));
        done.set_timer(if is_timed {
            Timer::Gpu {
                agent: agent.handle,
                is_sdma,
            }
        } else {
            Timer::None
        });

        // Without PCIe atomics a copy engine cannot subtract. It stores 0 in a signal that is 1. One
        // that counts several copies is left to the CPU, which hears of each through a relay.
        let stores = is_sdma && !self.has_atomics(agent);
        let needs_relay = stores && (done.load() != 1 || after.contains(&done.handle));
        let relay = needs_relay.then(|| self.new_signal(1, true)).transpose()?;
        let first = relay.as_ref().unwrap_or(&done);
        let mut order = Order::new(&after, first.handle);
        (order.event, order.is_one) = (first.event(), stores);
        order.times = is_timed.then(|| done.time_addresses(true));
        // SAFETY: signals are on every GPU for good, and the C caller vouches for both ends.
        unsafe {
            match work {
                Work::Span(span) => copier.copy(span, &order),
                Work::Box(to, from, size) => copier.copy_box(to, from, size, &order),
            }
        }?;
        relay.map_or(Ok(()), |relay| {
            self.after(vec![relay], Box::new(move || _ = done.complete()))
        })
    }

    /// A busy engine takes more work all the same, so each counts as free.
    pub(crate) fn free_engines(&self, to: u64, from: u64, mask: Ptr<u32>) -> Outcome {
        match self.route(to, from)? {
            Some((agent, _)) => mask.write(engines(agent)),
            // HIP asks about any pair.
            None => Err(Failure::answer(Status::ERROR)),
        }
    }

    /// One for each direction, where there are two.
    pub(crate) fn preferred_engine(&self, to: u64, from: u64, mask: Ptr<u32>) -> Outcome {
        mask.write(match self.route(to, from)? {
            Some((agent, Lane::FromGpu)) if engines(agent) > 1 => 0b10,
            Some((_, Lane::ToGpu | Lane::FromGpu)) => 0b1,
            _ => 0,
        })
    }

    pub(crate) fn time_copies(&self, enable: bool) -> Outcome {
        self.times_copies.store(enable, Ordering::Relaxed);
        Ok(())
    }
}

/// A bit for each of a GPU's copy engines.
fn engines(agent: &Agent) -> u32 {
    let count =
        (agent.word("num_sdma_engines")).saturating_add(agent.word("num_sdma_xgmi_engines"));
    u32::MAX >> (32 - count.clamp(1, 32))
}
