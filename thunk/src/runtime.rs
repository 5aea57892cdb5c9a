//! Telling the driver that a runtime lives here. Without that, queue exceptions never reach it.
#![allow(unsafe_code)]

use kfd_sys::Errno;
use kfd_sys::kfd::{RuntimeEnable, RuntimeMode};
use kfd_sys::sysfs::Capability;

use crate::driver::{Since, lock};
use crate::topology::Node;
use crate::{Kfd, Result};

impl Kfd {
    /// Whether the driver, and the firmware of every GPU, can do RUNTIME_ENABLE.
    pub fn has_runtime_mode(&self) -> bool {
        let able =
            |node: &Node| (node.capability()).contains(Capability::TRAP_DEBUG_FIRMWARE_SUPPORTED);
        self.driver().has(Since::RuntimeEnable) && self.gpus().all(able)
    }

    /// Keeps [`acquire`](Self::acquire) from making RUNTIME_ENABLE, which the driver allows only
    /// once, so that the caller can with [`set_runtime_mode`](Self::set_runtime_mode).
    pub fn defer_runtime_mode(&self) -> Result<()> {
        self.driver().check_process()?;
        *lock(&self.0.runtime_settled) = true;
        Ok(())
    }

    /// Enables the runtime, or with an empty mode disables it (RUNTIME_ENABLE), and returns the
    /// driver's `capabilities_mask`. `r_debug` is where a debugger finds the loaded code, or 0.
    ///
    /// Enabling must precede the first queue (`EEXIST`), and cannot be repeated (`EBUSY`).
    pub fn set_runtime_mode(&self, mode: RuntimeMode, r_debug: u64) -> Result<u32> {
        (self.driver()).require(Since::RuntimeEnable, "RUNTIME_ENABLE")?;
        let args = RuntimeEnable {
            mode_mask: mode,
            r_debug,
            capabilities_mask: 0,
        };
        // SAFETY: the driver only passes the one address on to a debugger.
        Ok(unsafe { self.driver().call(args) }?.capabilities_mask)
    }

    pub(crate) fn settle_runtime(&self) -> Result<()> {
        let mut settled = lock(&self.0.runtime_settled);
        if *settled || !self.has_runtime_mode() {
            return Ok(());
        }
        match self.set_runtime_mode(RuntimeMode::ENABLE, 0) {
            // Another library in this process got there first.
            Err(error) if !matches!(error.errno(), Some(Errno::EBUSY | Errno::EEXIST)) => {
                Err(error)
            }
            _ => {
                *settled = true;
                Ok(())
            }
        }
    }
}
