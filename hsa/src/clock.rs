//! The system's timestamps, and the times of dispatches and copies in them.

#![allow(unsafe_code)]

use std::time::Duration;

use kfd_thunk::Clocks;

use crate::abi::{Status, Times};
use crate::agent::Device;
use crate::boundary::{Failure, Outcome, Ptr, lock};
use crate::runtime::Runtime;
use crate::signal::Timer;

pub(crate) const HERTZ: u64 = 1_000_000_000;

/// The clocks are read together again after this. Crystals that are 50 in a million apart drift by
/// 3 microseconds meanwhile.
const FRESH: Duration = Duration::from_millis(60);

/// `CLOCK_BOOTTIME`, which the driver reads beside the GPU's clock.
pub(crate) fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a local. Linux has had this clock since 2.6.39, so it cannot fail.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
    time.tv_sec.cast_unsigned() * HERTZ + time.tv_nsec.cast_unsigned()
}

impl Device {
    /// From the GPU's ticks to the system's. Ticks that are converted together keep their distances.
    fn convert<const N: usize>(&self, ticks: [u64; N]) -> Outcome<[u64; N]> {
        let (mut anchor, latest) = (lock(&self.clocks), ticks.into_iter().max().unwrap_or(0));
        let is_fresh = |clocks: &Clocks| {
            (self.gpu.duration_of(latest.saturating_sub(clocks.gpu))).is_ok_and(|age| age < FRESH)
        };
        let clocks = match anchor.filter(is_fresh) {
            Some(clocks) => clocks,
            None => *anchor.insert(self.gpu.clocks()?),
        };
        let mut converted = [0; N];
        for (time, tick) in converted.iter_mut().zip(ticks) {
            let distance = self.gpu.duration_of(tick.abs_diff(clocks.gpu))?;
            let moment = match tick >= clocks.gpu {
                true => clocks.boot_time.saturating_add(distance),
                false => clocks.boot_time.saturating_sub(distance),
            };
            *time = moment.as_nanos() as u64;
        }
        Ok(converted)
    }
}

impl Runtime {
    pub(crate) fn convert_tick(&self, agent: u64, tick: u64, result: Ptr<u64>) -> Outcome {
        result.required()?;
        result.write_all(self.device(agent)?.convert([tick])?)
    }

    pub(crate) fn dispatch_time(
        &'static self,
        agent: u64,
        signal: u64,
        result: Ptr<Times>,
    ) -> Outcome {
        result.required()?;
        self.agent(agent)?;
        let ticks = self.signal(signal)?.times(false);
        let [start, end] = self.device(agent)?.convert(ticks)?;
        result.write(Times { start, end })
    }

    pub(crate) fn copy_time(&'static self, signal: u64, result: Ptr<Times>) -> Outcome {
        result.required()?;
        let signal = self.signal(signal)?;
        let [start, end] = match signal.timer() {
            // HIP asks after every copy.
            Timer::None => return Err(Failure::answer(Status::ERROR)),
            Timer::Cpu => signal.times(false),
            Timer::Gpu { agent, is_sdma } => self.device(agent)?.convert(signal.times(is_sdma))?,
        };
        result.write(Times { start, end })
    }
}
