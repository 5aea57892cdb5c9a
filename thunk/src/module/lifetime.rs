//! Constructors and destructors. LLVM gathers a module's into one kernel of each kind.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use crate::{Kernel, Launch, Module, Result};

const CONSTRUCTOR: &str = "amdgcn.device.init";
const DESTRUCTOR: &str = "amdgcn.device.fini";
/// Neither loading nor dropping takes a timeout, and neither may hang.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Runs when it is dropped. Its own handle on the module has none.
pub(crate) struct Destructor(Kernel);

impl Module {
    /// Runs the constructors, and only if they succeed, arranges for the destructors to run.
    pub(super) fn construct(mut self) -> Result<Self> {
        if let Ok(constructor) = self.kernel(CONSTRUCTOR) {
            run_alone(&constructor)?;
        }
        self.1 = (self.kernel(DESTRUCTOR).ok()).map(|kernel| Arc::new(Destructor(kernel)));
        Ok(self)
    }

    /// A handle that keeps the code, and does not hold its destructors back.
    pub(crate) fn without_destructor(&self) -> Self {
        Self(self.0.clone(), None)
    }
}

impl Drop for Destructor {
    fn drop(&mut self) {
        if let Err(error) = run_alone(&self.0) {
            tracing::warn!(%error, "a module's destructors did not finish");
        }
    }
}

fn run_alone(kernel: &Kernel) -> Result<()> {
    let gpu = &kernel.module().0.gpu;
    gpu.known_fault()?;
    let (queue, launch) = (gpu.queue()?, Launch::new(kernel, [1], [1]));
    // SAFETY: it is given no memory. Whatever else it can reach, the CPU holds no reference to,
    // unless the caller has lent it by an unsafe call.
    let batch = unsafe { queue.batch().launch(&launch) }?;
    batch.submit_within(TIMEOUT)?.wait(TIMEOUT)?;
    queue.destroy()
}
