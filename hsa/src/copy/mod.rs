//! Copies and fills, and the queues that the library keeps for them.

mod asynchronous;
mod blocking;

use std::sync::{Arc, Mutex};

use kfd_thunk::raw::Copier;

use crate::abi::Status;
use crate::agent::Agent;
use crate::boundary::{Or, Outcome, lock};
use crate::runtime::Runtime;

/// A queue for one kind of work, so that none waits behind another kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    ToGpu,
    /// To the CPU, or to another GPU.
    FromGpu,
    /// Kernels are faster at this than a copy engine. They copy boxes too.
    WithinGpu,
    /// For what a caller waits for. Nothing here waits for a signal of the program's.
    Chores,
}

/// Each is made when it is first needed.
#[derive(Default)]
pub(crate) struct Copiers([Mutex<Option<Arc<Copier>>>; 4]);

impl Copiers {
    pub(crate) fn clear(&self) {
        self.0.iter().for_each(|copier| *lock(copier) = None);
    }
}

impl Runtime {
    pub(crate) fn copier(&'static self, agent: &'static Agent, lane: Lane) -> Outcome<Arc<Copier>> {
        let device = self.device(agent.handle)?;
        let mut place = lock(&device.copiers.0[lane as usize]);
        if let Some(copier) = &*place {
            return Ok(copier.clone());
        }
        let (gpu, is_transfer) = (&device.gpu, matches!(lane, Lane::ToGpu | Lane::FromGpu));
        let wants_sdma = is_transfer && self.settings.sdma && gpu.gfx().has_reliable_sdma();
        // Other processes may have all of the GPU's few SDMA queues.
        let copier = match wants_sdma.then(|| gpu.sdma_copier()) {
            Some(Ok(copier)) => copier,
            _ => gpu.kernel_copier().or_status(Status::OUT_OF_RESOURCES)?,
        };
        self.start_monitor(agent, device)?;
        Ok(place.insert(Arc::new(copier)).clone())
    }
}
