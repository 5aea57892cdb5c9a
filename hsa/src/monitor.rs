//! The thread that stands by for a GPU. It supplies scratch, and tells the program of faults.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{mem, process, ptr};

use kfd_thunk::{Error, Gpu, GpuReset, MemoryFault};

use crate::abi::{EventKind, FaultEvent, FaultReason, ResetCause, ResetEvent, ResetType, Status};
use crate::agent::{Agent, Device};
use crate::boundary::{LOG, Outcome, lock, needed, refuse};
use crate::runtime::Runtime;

/// A system event handler, and its data.
pub(crate) type Listener = (extern "C" fn(*const FaultEvent, u64) -> Status, u64);

const NAME: &str = "hsa monitor";
const ABOVE_THE_APERTURE: &str = ". That is above the GPU's aperture. For registered memory, use \
    hipHostGetDevicePointer. A __managed__ variable needs the layout that `kfdprobe run` asks for.";
/// After a wait that fails for no fault of the GPU's, such as a lack of memory.
const RETRY: Duration = Duration::from_millis(10);

/// It starts with the GPU's first queue. The flag ends it.
#[derive(Default)]
pub(crate) struct Monitor(Mutex<Option<(JoinHandle<()>, Arc<AtomicBool>)>>);

impl Monitor {
    pub(crate) fn is_this_thread() -> bool {
        thread::current().name() == Some(NAME)
    }

    pub(crate) fn stop(&self, gpu: &Gpu) {
        let Some((thread, is_over)) = lock(&self.0).take() else {
            return;
        };
        is_over.store(true, Ordering::SeqCst);
        // A callback may shut the runtime down.
        if gpu.wake_watchers().is_ok() && thread.thread().id() != thread::current().id() {
            _ = thread.join();
        }
    }
}

impl Runtime {
    pub(crate) fn start_monitor(
        &'static self,
        agent: &'static Agent,
        device: &'static Device,
    ) -> Outcome {
        let mut running = lock(&device.monitor.0);
        if running.is_some() {
            return Ok(());
        }
        self.check_open()?;
        let is_over = Arc::new(AtomicBool::new(false));
        let (builder, flag) = (thread::Builder::new().name(NAME.into()), is_over.clone());
        match builder.spawn(move || self.monitor(agent, device, &flag)) {
            Ok(thread) => *running = Some((thread, is_over)),
            Err(error) => refuse!(Status::OUT_OF_RESOURCES, "cannot start a thread: {error}"),
        }
        Ok(())
    }

    fn monitor(&self, agent: &Agent, device: &Device, is_over: &AtomicBool) {
        let is_over = || is_over.load(Ordering::SeqCst);
        while !is_over() {
            let mut stopped = Vec::new();
            let watched = device.gpu.watch(Duration::MAX, || {
                stopped.extend(self.serve_queues(agent, device));
                is_over() || !stopped.is_empty()
            });
            let watched = stopped
                .into_iter()
                .try_for_each(|queue| queue.report(&device.gpu))
                .and(watched);
            match watched {
                // The driver runs nothing more of this process's on that GPU.
                Err(Error::MemoryFault(fault)) => return self.report_fault(agent, &fault),
                Err(Error::GpuReset(reset)) => return self.report_reset(agent, reset),
                Err(_) => thread::sleep(RETRY),
                Ok(()) => {}
            }
        }
    }

    pub(crate) fn add_listener(
        &self,
        listener: Option<extern "C" fn(*const FaultEvent, u64) -> Status>,
        data: u64,
    ) -> Outcome {
        lock(&self.listeners).push((needed(listener)?, data));
        Ok(())
    }

    /// Tells every listener, and returns whether any has dealt with it.
    fn announce(&self, event: *const FaultEvent) -> bool {
        let listeners = lock(&self.listeners).clone();
        let deals = |(listener, data): Listener| listener(event, data) == Status::SUCCESS;
        listeners
            .into_iter()
            .map(deals)
            .fold(false, |any, this| any | this)
    }

    pub(crate) fn announce_shutdown(&self) {
        let event = FaultEvent {
            kind: EventKind::SYSTEM_SHUTDOWN_EVENT,
            ..Default::default()
        };
        for (listener, data) in mem::take(&mut *lock(&self.listeners)) {
            listener(&raw const event, data);
        }
    }

    fn report_fault(&self, agent: &Agent, fault: &MemoryFault) {
        let reasons = [
            (
                fault.not_present,
                FaultReason::PAGE_NOT_PRESENT,
                "Page not present or supervisor privilege",
            ),
            (
                fault.read_only,
                FaultReason::READ_ONLY,
                "Write access to a read-only page",
            ),
            (
                fault.no_execute,
                FaultReason::NX,
                "Execute access to a page marked NX",
            ),
        ];
        let reasons = || reasons.iter().filter(|reason| reason.0);
        let event = FaultEvent {
            kind: EventKind::GPU_MEMORY_FAULT_EVENT,
            agent: agent.handle,
            address: fault.address,
            reasons: reasons().map(|reason| reason.1.0).sum(),
        };
        let hint = match fault.address >> 47 == 1 && self.kfd.aperture().contains(&(1 << 46)) {
            true => ABOVE_THE_APERTURE,
            false => "",
        };
        LOG.remark(format_args!("{fault}{hint}"));
        if !self.announce(&raw const event) {
            let (node, handle, address) = (agent.node.index, agent.handle, fault.address);
            let reason = reasons().next().map_or("Unknown", |reason| reason.2);
            abort(&format!(
                "Memory access fault by GPU node-{node} (Agent handle: {handle:#x}) on address {address:#x}. Reason: {reason}."
            ));
        }
    }

    fn report_reset(&self, agent: &Agent, reset: GpuReset) {
        let (cause, reason) = match reset.ecc {
            true => (ResetCause::ECC, "ECC"),
            false => (ResetCause::GPU_HANG, "GPU Hang"),
        };
        let event = ResetEvent {
            kind: EventKind::GPU_HW_EXCEPTION_EVENT,
            agent: agent.handle,
            reset: ResetType::OTHER,
            cause,
            ..Default::default()
        };
        LOG.remark(format_args!("{reset}"));
        if !self.announce(ptr::from_ref(&event).cast()) {
            let (node, handle) = (agent.node.index, agent.handle);
            abort(&format!(
                "HW Exception by GPU node-{node} (Agent handle: {handle:#x}) reason :{reason}"
            ));
        }
    }
}

/// Ends a program that has no handler, and whose waits would never return. The line is in the form
/// of AMD's runtime, which people and tools search for.
pub(crate) fn abort(line: &str) -> ! {
    let line = format!("{line}\n");
    // SAFETY: the line has that many bytes.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    process::abort()
}
