//! The functions that ask or tell the driver one thing, about a GPU or about the process.
#![allow(unsafe_code)]

use std::os::fd::IntoRawFd;
use std::sync::atomic::Ordering;

use kfd_sys::Errno;
use kfd_sys::kfd::RuntimeMode;
use kfd_thunk::Kfd;

use crate::abi::{ClockCounters, Status, TileConfig};
use crate::boundary::{Explain, Failure, Outcome, Ptr, refuse};
use crate::library::Library;

/// The driver's CPU clocks count nanoseconds.
const SYSTEM_HERTZ: u64 = 1_000_000_000;

impl Library {
    pub(crate) fn clocks(&self, node: u32, counters: Ptr<ClockCounters>) -> Outcome {
        let system = self.system_with(&[node])?;
        let clocks = match system.device(node) {
            Some(device) => device.gpu.clocks()?,
            None => system.kfd.clocks()?,
        };
        counters.write(ClockCounters {
            gpu: clocks.gpu,
            cpu: clocks.monotonic_raw.as_nanos() as u64,
            system: clocks.boot_time.as_nanos() as u64,
            system_hertz: SYSTEM_HERTZ,
        })
    }

    pub(crate) fn tile_config(&self, node: u32, config: Ptr<TileConfig>) -> Outcome {
        let system = self.system_with(&[node])?;
        let (asked, tiling) = (config.read()?, system.gpu_at(node)?.gpu.tile_config()?);
        let fill = |array: Ptr<u32>, room: u32, modes: &[u32]| -> Outcome<u32> {
            let mode = |index| modes.get(index).copied().unwrap_or(0);
            array.write_all((0..room as usize).map(mode))?;
            Ok(room.min(modes.len() as u32))
        };
        config.write(TileConfig {
            tile_mode_count: fill(asked.tile_modes, asked.tile_mode_count, &tiling.tile_modes)?,
            macro_tile_mode_count: fill(
                asked.macro_tile_modes,
                asked.macro_tile_mode_count,
                &tiling.macro_tile_modes,
            )?,
            address_config: tiling.address_config,
            banks: tiling.banks,
            ranks: tiling.ranks,
            ..asked
        })
    }

    pub(crate) fn libdrm_handle(&self, node: u32, handle: Ptr<usize>) -> Outcome {
        let system = self.system_with(&[node])?;
        let device =
            (system.gpu_at(node)).map_err(|why| why.with_status(Status::INVALID_NODE_UNIT))?;
        let Some(libdrm) = self.connection()?.libdrm(&device.gpu) else {
            refuse!(
                Status::INVALID_HANDLE,
                "libdrm_amdgpu.so.1 is missing, or would not take node {node}"
            );
        };
        handle.write(libdrm.handle)
    }

    pub(crate) fn available_memory(&self, node: u32, bytes: Ptr<u64>) -> Outcome {
        bytes.write(
            self.system_with(&[node])?
                .gpu_at(node)?
                .gpu
                .available_memory()?,
        )
    }

    pub(crate) fn open_smi(&self, node: u32, fd: Ptr<i32>) -> Outcome {
        let system = self.system_with(&[node])?;
        let stream = system.gpu_at(node)?.gpu.smi_events()?;
        fd.required()?.write(stream.into_raw_fd())
    }

    pub(crate) fn set_trap_handler(&self, node: u32, code: u64, data: u64) -> Outcome {
        let system = self.system_with(&[node])?;
        // SAFETY: the handler, and what it does, are the C caller's.
        Ok(unsafe { system.gpu_at(node)?.gpu.set_trap_handler(code, data) }?)
    }

    /// Only Kaveri ever let a program choose. ROCr asks at every start, and expects this answer.
    pub(crate) fn set_memory_policy(&self, node: u32) -> Outcome {
        self.system_with(&[node])?;
        Err(Failure::answer(Status::NOT_IMPLEMENTED))
    }

    /// As in the ioctl, a negative mode only asks.
    pub(crate) fn set_xnack(&self, mode: i32) -> Outcome {
        if mode < 0 {
            return self.query_xnack().map(drop);
        }
        match self.kfd()?.set_xnack(mode > 0) {
            Err(error) if error.errno() == Some(Errno::EPERM) => {
                let meaning = "a GPU, or the kernel's configuration, does not allow that mode";
                Err(Failure::of(Status::NOT_SUPPORTED, &error, Some(meaning)))
            }
            result => {
                result.meaning(&[(Errno::EBUSY, "the mode cannot change once there is a queue")])
            }
        }
    }

    pub(crate) fn xnack(&self, mode: Ptr<i32>) -> Outcome {
        mode.write(-1)?;
        mode.write(self.query_xnack()?.into())
    }

    fn query_xnack(&self) -> Outcome<bool> {
        match self.kfd()?.xnack() {
            // A kernel without SVM. ROCr asks at every start.
            Err(error) if error.errno() == Some(Errno::EPERM) => {
                Err(Failure::answer(Status::NOT_SUPPORTED))
            }
            result => Ok(result?),
        }
    }

    pub(crate) fn check_runtime_mode(&self) -> Outcome {
        self.with_runtime_mode().map(drop)
    }

    pub(crate) fn enable_runtime(&self, r_debug: u64, save_ttmp: bool) -> Outcome {
        let mut mode = RuntimeMode::ENABLE;
        mode.set(RuntimeMode::TTMP_SAVE, save_ttmp);
        let capabilities = match self.with_runtime_mode()?.set_runtime_mode(mode, r_debug) {
            Err(error) if error.errno() == Some(Errno::EBUSY) => {
                return Err(Failure::of(
                    Status::UNAVAILABLE,
                    &error,
                    Some("it is enabled already"),
                ));
            }
            result => result.meaning(&[(Errno::EEXIST, "it must come before the first queue")])?,
        };
        (self.runtime_capabilities).store(capabilities, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn disable_runtime(&self) -> Outcome {
        self.with_runtime_mode()?
            .set_runtime_mode(RuntimeMode::empty(), 0)?;
        Ok(())
    }

    pub(crate) fn runtime_capabilities(&self, mask: Ptr<u32>) -> Outcome {
        mask.write(self.runtime_capabilities.load(Ordering::Relaxed))
    }

    /// As in AMD's library, this acquires the topology.
    fn with_runtime_mode(&self) -> Outcome<&Kfd> {
        let acquired = self.connection().and_then(|_| self.acquire_system());
        acquired.map_err(|why| why.with_status(Status::ERROR))?;
        let kfd = Some(self.kfd()?).filter(|kfd| kfd.has_runtime_mode());
        kfd.ok_or(Failure::answer(Status::NOT_SUPPORTED))
    }
}
