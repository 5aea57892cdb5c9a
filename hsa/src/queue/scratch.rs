//! The VRAM that queues' scratch comes from.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use kfd_sys::kfd::AllocFlags;
use kfd_thunk::raw::Object;
use kfd_thunk::{Gpu, Queue};

use crate::agent::{Agent, Device};
use crate::boundary::{Outcome, lock, require};
use crate::runtime::Runtime;

/// A queue keeps this much unless the program says otherwise, as on AMD's runtime.
const KEPT: usize = 140 << 20;
/// Enough for one group of 256 work-items with 16 KiB each, in each of 8 shader engines.
const RESERVE: usize = 32 << 20;

pub(crate) struct Scratch {
    limit: AtomicUsize,
    /// Held back from the program, so that its kernels still run when it has filled the VRAM.
    reserve: Mutex<Option<Object>>,
    /// Queues are being given the reserve, so no allocation may take it back.
    pub(super) is_short: AtomicBool,
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            limit: AtomicUsize::new(KEPT),
            reserve: Mutex::default(),
            is_short: AtomicBool::new(false),
        }
    }
}

impl Scratch {
    /// The most that a queue keeps.
    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    /// It comes before each allocation of VRAM for the program, which can go ahead without it.
    pub(crate) fn hold_reserve(&self, gpu: &Gpu) {
        let mut reserve = lock(&self.reserve);
        if reserve.is_none() && !self.is_short.load(Ordering::Relaxed) {
            let flags = AllocFlags::VRAM | AllocFlags::NO_SUBSTITUTE;
            *reserve = gpu.object(flags, RESERVE, None).ok();
        }
    }

    /// What the next allocation would hold back.
    pub(crate) fn owed(&self) -> u64 {
        lock(&self.reserve).as_ref().map_or(RESERVE as u64, |_| 0)
    }

    pub(super) fn release_reserve(&self) {
        *lock(&self.reserve) = None;
    }

    pub(crate) fn reset(&self) {
        self.limit.store(KEPT, Ordering::Relaxed);
        self.release_reserve();
    }
}

impl Device {
    pub(crate) fn most_scratch(&self) -> usize {
        let gibibytes = if self.gpu.gfx().major >= 12 { 8 } else { 4 };
        (gibibytes * self.gpu.node().xccs() as usize) << 30
    }
}

impl Runtime {
    pub(crate) fn set_scratch_limit(&self, agent: u64, bytes: usize) -> Outcome {
        let device = self.device(agent)?;
        let most = device.most_scratch();
        require!(bytes <= most, "this GPU can have {most} bytes of scratch");
        device.scratch.limit.store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Asks each of a GPU's queues that is still running.
    pub(super) fn ask_queues<T>(&self, agent: &Agent, ask: impl Fn(&Queue) -> T) -> Vec<T> {
        let queues = lock(&self.queues);
        let running = (queues.gpu.values()).filter(|it| it.agent == agent.handle && !it.is_stopped);
        (running.flat_map(|it| it.doorbell.with_queue(|queue| Ok(ask(queue))))).collect()
    }

    pub(crate) fn idle_scratch(&self, agent: &Agent) -> usize {
        self.ask_queues(agent, Queue::idle_scratch).iter().sum()
    }

    pub(crate) fn free_idle_scratch(&self) {
        for (agent, _) in self.devices() {
            self.ask_queues(agent, Queue::free_idle_scratch);
        }
    }
}
