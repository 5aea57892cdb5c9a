//! The counter from which a GPU takes its timestamps.
#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::thread;
use std::time::Duration;

use kfd_sys::kfd::GetClockCounters;

use crate::{Error, Gpu, Kfd, Result};

const NANOS_PER_SECOND: u128 = 1_000_000_000;
/// Long enough to measure a rate to about one part in ten thousand.
const MEASUREMENT: Duration = Duration::from_millis(20);

/// The GPU's clock and the CPU's, read one straight after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Clocks {
    /// In the ticks of [`Completion::timestamps`](crate::Completion::timestamps).
    pub gpu: u64,
    /// `CLOCK_MONOTONIC_RAW`.
    pub monotonic_raw: Duration,
    /// `CLOCK_BOOTTIME`.
    pub boot_time: Duration,
}

impl Kfd {
    /// Reads the CPU's clocks as [`Gpu::clocks`] does, with 0 for the GPU's.
    pub fn clocks(&self) -> Result<Clocks> {
        self.clocks_with(0)
    }

    fn clocks_with(&self, gpu_id: u32) -> Result<Clocks> {
        let args = GetClockCounters {
            gpu_id,
            ..Default::default()
        };
        // SAFETY: the call only fills in its argument.
        let counters = unsafe { self.driver().call(args) }?;
        Ok(Clocks {
            gpu: counters.gpu_clock_counter,
            monotonic_raw: Duration::from_nanos(counters.cpu_clock_counter),
            boot_time: Duration::from_nanos(counters.system_clock_counter),
        })
    }
}

impl Gpu {
    /// Reads the clocks, so that timestamps can be set beside the CPU's (GET_CLOCK_COUNTERS).
    pub fn clocks(&self) -> Result<Clocks> {
        self.kfd().clocks_with(self.id().0)
    }

    /// How long so many ticks of the GPU's clock take.
    ///
    /// The first call asks the render node for the rate (AMDGPU_INFO). If that will not say, it
    /// spends 20 ms measuring.
    pub fn duration_of(&self, ticks: u64) -> Result<Duration> {
        self.driver().check_process()?;
        let hertz = match self.0.clock_hertz.get() {
            Some(hertz) => hertz,
            None => {
                let hertz = self
                    .stated_rate()
                    .map_or_else(|| self.measured_rate(), Ok)?;
                self.0.clock_hertz.get_or_init(|| hertz)
            }
        };
        let nanos = u128::from(ticks % *hertz) * NANOS_PER_SECOND / u128::from(hertz.get());
        Ok(Duration::new(ticks / *hertz, nanos as u32))
    }

    fn stated_rate(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(u64::from(self.device_info().ok()?.gpu_counter_freq) * 1000)
    }

    fn measured_rate(&self) -> Result<NonZeroU64> {
        let start = self.steady_clocks()?;
        thread::sleep(MEASUREMENT);
        let end = self.steady_clocks()?;
        let ticks = u128::from(end.gpu.saturating_sub(start.gpu));
        let time = end.monotonic_raw.saturating_sub(start.monotonic_raw);
        ((ticks * NANOS_PER_SECOND).checked_div(time.as_nanos()))
            .and_then(|hertz| NonZeroU64::new(hertz.try_into().ok()?))
            .ok_or_else(|| Error::Unsupported("the GPU's clock does not advance".into()))
    }

    /// Of a few readings, the one that came soonest after the last, and so was not interrupted.
    fn steady_clocks(&self) -> Result<Clocks> {
        let mut last = self.clocks()?;
        let mut best = (Duration::MAX, last);
        for _ in 0..4 {
            let next = self.clocks()?;
            let gap = next.monotonic_raw.saturating_sub(last.monotonic_raw);
            if gap < best.0 {
                best = (gap, next);
            }
            last = next;
        }
        Ok(best.1)
    }
}
